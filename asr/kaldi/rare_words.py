"""Pronunciations and biasing for rare words: brand names, surnames and acronyms."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress

import numpy as np

from callrouter.asr.kaldi.compiled_model import BackgroundModel
from callrouter.asr.kaldi.decoder import PHRASE_SEPARATOR
from callrouter.asr.kaldi.g2p import PhoneSequence
from callrouter.asr.recognition import Pronunciations, Sentences

MAX_ACRONYM_PROBABILITY = 5e-5
MAX_NAME_PROBABILITY = 2e-6
SHORT_NAME_PHONES, BONUS_PER_PHONE, MAX_BONUS = 5, 0.8, 4.0
MIN_TYPO_LETTERS, MAX_TYPO_COUNT = 5, 2
"""Bounds on the length and the occurrence count of a word that is treated as a typo."""


def join_phrases(sentences: Sentences, phrases: Iterable[str]) -> Iterator[list[str]]:
    """Yield copies of `sentences` with each multi-word entry of `phrases` as one token.

    A lexicon entry covers one token, so a phrase needs this to have a custom pronunciation.
    """
    lines = [f" {' '.join(sentence)} " for sentence in sentences]
    for phrase in phrases:
        if (joined := phrase.replace(" ", PHRASE_SEPARATOR)) != phrase:
            found = (line for line in lines if f" {phrase} " in line)
            yield from (line.replace(f" {phrase} ", f" {joined} ").split() for line in found)


def build_extra_pronunciations(
    background: BackgroundModel, sentences: Sentences, pronunciations: Pronunciations
) -> dict[str, list[PhoneSequence]]:
    """Return lexicon additions by word: `pronunciations` first, then by count in `sentences`."""
    pronouncer, extra = background.pronouncer, {}
    counts = Counter(chain.from_iterable(sentences))
    intentional_words = _get_term_words(sentences).union(pronunciations)
    for phrase, respellings in pronunciations.items():
        given = chain.from_iterable(map(pronouncer.parse_respelling, respellings))
        extra[phrase.replace(" ", PHRASE_SEPARATOR)] = list(given)
    rare = _find_rare_words(MAX_ACRONYM_PROBABILITY, background, counts)
    deletion_index = _build_deletion_index(word for word in counts if word in pronouncer.tokens)
    for word, count in counts.most_common():
        if word in pronouncer.tokens:  # the lexicon has "atm" rhyme with "atom"
            variants = pronouncer.spell_acronym(word) if word in rare else []
        elif word not in intentional_words and any(
            counts[w] > 2 * count for w in _find_corrections(word, count, deletion_index)
        ):
            variants = []  # a typo, which would compete with the correct word
        else:
            variants = pronouncer.get_variants(word) + pronouncer.spell_acronym(word)
        extra[word] = [*dict.fromkeys(extra.get(word, []) + variants)]
    return {word: variants for word, variants in extra.items() if variants}


def compute_name_bonuses(
    background: BackgroundModel, sentences: Sentences, extra: dict[str, list[PhoneSequence]]
) -> Iterator[tuple[str, float]]:
    """Yield (word, bonus) for the rare terms in `sentences`.

    The bonus offsets their missing n-gram context and inexact pronunciations. Short terms get none,
    because they would cause false positives.
    """
    for word in _find_rare_words(MAX_NAME_PROBABILITY, background, _get_term_words(sentences)):
        if variants := extra.get(word) or background.pronouncer.get_variants(word):
            length = min(map(len, variants))
            yield (
                word,
                float(np.clip(BONUS_PER_PHONE * (length - SHORT_NAME_PHONES), 0, MAX_BONUS)),
            )


def _get_term_words(sentences: Sentences) -> set[str]:
    """Return the words of one- and two-word `sentences`, which are treated as terms."""
    return {word for sentence in sentences if len(sentence) <= 2 for word in sentence}


def _find_rare_words(
    max_probability: float, background: BackgroundModel, words: Collection[str]
) -> set[str]:
    """Return the `words` with a `background` unigram probability below `max_probability`."""
    tokens = np.array([background.pronouncer.tokens.get(word, -1) for word in words], np.int64)
    return set(
        compress(
            words, background.language_model.compute_probabilities(tokens, 0) < max_probability
        )
    )


def _generate_deletions(word: str) -> set[str]:
    """Return `word` and its one-letter deletions. Words one edit apart share an element."""
    return {word[:position] + word[position + 1 :] for position in range(len(word) + 1)}


def _build_deletion_index(words: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for word in words:
        for deletion in _generate_deletions(word):
            index.setdefault(deletion, []).append(word)
    return index


def _find_corrections(word: str, count: int, index: dict[str, list[str]]) -> Iterator[str]:
    """Yield the words in `index` that `word` may be a typo of.

    Short words are excluded, because most are one edit from another word.
    """
    if len(word) >= MIN_TYPO_LETTERS and count <= MAX_TYPO_COUNT:
        yield from chain.from_iterable(
            index.get(deletion, ()) for deletion in _generate_deletions(word)
        )
