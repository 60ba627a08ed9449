"""Spelling of compounds, such as "checkbook", that sound the same as two words.

Only the language model can choose between the spellings. Adaptation favours the router's words,
and so would split every compound that is made of them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.ngrams import NgramModel
from callrouter.asr.kaldi.pronouncer import Pronouncer
from callrouter.asr.recognition import Sentences, Word

FILENAME = "compounds.txt"
MIN_PART_LETTERS = 3
MIN_PROBABILITY_RATIO = 3
"""The probability of the compound over that of its two parts in a row."""

WordPair = tuple[str, str]


def find_compounds(language_model: NgramModel, pronouncer: Pronouncer) -> list[WordPair]:
    """Return the word pairs that `language_model` clearly prefers as one word."""
    tokens = pronouncer.tokens
    pairs = [pair for word in tokens for pair in _split_word(word, tokens)]
    rows = np.array([(tokens[a], tokens[b], tokens[a + b]) for a, b in pairs], np.int64)
    first, second, compound = rows.reshape(-1, 3).T
    compute = language_model.compute_probabilities
    apart = compute(first, 0) * compute(first * language_model.radix + second, 1)
    is_preferred = compute(compound, 0) > MIN_PROBABILITY_RATIO * apart
    return [pairs[i] for i in np.flatnonzero(is_preferred) if _is_homophone(pairs[i], pronouncer)]


def select_compounds(
    compounds: Collection[WordPair], sentences: Sentences, pronouncer: Pronouncer
) -> set[WordPair]:
    """Return the pairs to join for a router: its spelling in `sentences` overrules `compounds`."""
    words = set(chain.from_iterable(sentences))
    affected = {pair for pair in compounds if not words.isdisjoint(pair)}
    own_pairs = (pair for word in words for pair in _split_word(word, words))
    affected.update(pair for pair in own_pairs if _is_homophone(pair, pronouncer))
    return affected.difference(*map(pairwise, sentences))


def write_compounds(directory: Path, compounds: Collection[WordPair]) -> None:
    (directory / FILENAME).write_text("\n".join(map(" ".join, sorted(compounds))), "utf-8")


def read_compounds(directory: Path) -> set[WordPair]:
    """Return the pairs that were written to `directory`, if any."""
    path = directory / FILENAME
    words = path.read_text("utf-8").split() if path.exists() else []
    return set(zip(words[::2], words[1::2], strict=True))


def join_compounds(words: Sequence[Word], compounds: Collection[WordPair]) -> tuple[Word, ...]:
    """Return `words` with each adjacent pair that is in `compounds` as one word."""
    joined: list[Word] = []
    for word in words:
        if joined and (joined[-1].text, word.text) in compounds:
            first = joined.pop()
            posterior = min(first.posterior, word.posterior)
            word = replace(first, text=first.text + word.text, end=word.end, posterior=posterior)
        joined.append(word)
    return tuple(joined)


def _split_word(word: str, vocabulary: Collection[str]) -> Iterator[WordPair]:
    for index in range(MIN_PART_LETTERS, len(word) - MIN_PART_LETTERS + 1):
        if word[:index] in vocabulary and word[index:] in vocabulary:
            yield word[:index], word[index:]


def _is_homophone(pair: WordPair, pronouncer: Pronouncer) -> bool:
    variants = pronouncer.get_variants("".join(pair))
    return any(a + b in variants for a, b in product(*map(pronouncer.get_variants, pair)))
