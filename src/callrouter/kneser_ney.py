"""Interpolated Kneser-Ney smoothing, shared by the language models of `asr` and `confidence`.

An n-gram is one integer whose digits, in base `radix`, are its tokens, oldest first. Then

    P(token | history) = discounted probability + back-off weight * P(token | shorter history)

R. Kneser and H. Ney, "Improved backing-off for m-gram language modeling", ICASSP 1995.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.integer[Any]]
_Floats = NDArray[np.floating[Any]]


class NgramCounts(NamedTuple):
    keys: NDArray[np.int64]
    """Sorted and distinct."""
    counts: NDArray[np.int64]


def count_ngrams(occurrences: Sequence[_Integers], radix: int) -> list[NgramCounts]:
    """Return the Kneser-Ney counts of each order, unigrams first.

    `occurrences[n]` lists the tokens whose full history has length n, as n-grams. Every distinct
    longer n-gram also adds 1 to its suffix (the continuation count).
    """
    levels: list[NgramCounts] = []
    longer = np.zeros(0, np.int64)
    for n in reversed(range(len(occurrences))):
        ngrams = np.append(longer % radix ** (n + 1), occurrences[n])
        longer, counts = np.unique(ngrams, return_counts=True)
        levels.insert(0, NgramCounts(longer, counts))
    return levels


def count_trigrams(
    sentences: Iterable[Sequence[int]], boundary: int, radix: int
) -> list[NgramCounts]:
    """Return `count_ngrams` for `sentences`, each with two `boundary` tokens before and one after.

    Empty sentences are ignored.
    """
    padded = [token for tokens in sentences for token in (boundary, boundary, *tokens, boundary)]
    text = np.array(padded, np.int64)
    trigrams = (text[:-2] * radix + text[1:-1]) * radix + text[2:]
    is_padding = (text[1:-1] == boundary) & (text[2:] == boundary)
    return count_ngrams([text[:0], text[:0], trigrams[~is_padding]], radix)


def discount_counts(
    counts: _Integers | _Floats, history_indices: _Integers, discount: float, history_count: int = 0
) -> tuple[_Floats, _Floats]:
    """Return each n-gram's discounted probability, and each history's back-off weight.

    `history_indices` gives the history of each of `counts`. The weights cover at least
    `history_count` histories, and are 1 for a history without n-grams.
    """
    totals = np.bincount(history_indices, counts, history_count)
    successor_counts = np.bincount(history_indices, minlength=history_count)
    weights = np.where(successor_counts, discount * successor_counts / np.maximum(totals, 1), 1)
    return (counts - discount) / totals[history_indices], weights
