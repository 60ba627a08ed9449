"""Contextual biasing (shallow fusion) of Whisper with a trigram model of a router's text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from callrouter.kneser_ney import count_trigrams, discount_counts

TokenIds = NDArray[np.int64]
TokenScores = NDArray[np.float64]

_FILE = "trigrams.safetensors"
_BASE = 1 << 16
"""An n-gram is one integer, with its tokens as digits in this base."""
_DISCOUNT = 0.8
_WEIGHT = 0.55
_MAX_INTERPOLATION_WEIGHT = 0.7
"""The fraction of tokens expected to be in-domain. The rest follow the background model."""
_HALF_WEIGHT_TRIGRAMS = 300
_END_PROBABILITY = 0.08


class BiasingModel:
    """Interpolated Kneser-Ney over tokens. The end token also stands before each sentence."""

    def __init__(self, tables: dict[str, TokenIds]) -> None:
        self._tables = tables
        self._end = int(tables["end"][0])
        size = len(tables["grams3"])
        self._interpolation_weight = (
            _MAX_INTERPOLATION_WEIGHT * size / (size + _HALF_WEIGHT_TRIGRAMS)
        )

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[int]], end: int) -> Self:
        """Return a model of the tokenized `sentences`, where `end` is the end-of-text token."""
        tables = {"end": np.array([end], np.int64)}
        for order, level in enumerate(count_trigrams(sentences, end, _BASE), 1):
            tables[f"grams{order}"], tables[f"counts{order}"] = level
        return cls(tables)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(load_file(directory / _FILE))

    def save(self, directory: Path) -> None:
        save_file(self._tables, directory / _FILE)

    def compute_bonus(self, history: Sequence[int], tokens: TokenIds) -> TokenScores:
        """Return the log-probability bonus of each of `tokens` after `history`.

        It grows with the ratio of in-domain to background probability. It has a lower bound, so
        that a clearly spoken out-of-domain word is still recognized.
        """
        first, second = (self._end, self._end, *history)[-2:]
        # Tokens are numbered roughly by frequency, after 256 single bytes: apply Zipf's law.
        background = np.where(
            tokens == self._end, _END_PROBABILITY, 1 / (8 * (tokens - 240).clip(16))
        )
        in_domain = background
        for order, context in enumerate((0, second, first * _BASE + second), 1):
            in_domain = self._interpolate(order, context * _BASE, tokens, in_domain)
        bonus: TokenScores = _WEIGHT * np.log(
            1 - self._interpolation_weight + self._interpolation_weight * in_domain / background
        )
        return bonus

    def _interpolate(
        self, order: int, context: int, tokens: TokenIds, lower: TokenScores
    ) -> TokenScores:
        grams = self._tables[f"grams{order}"]
        start, stop = grams.searchsorted((context, context + _BASE))
        if start == stop:
            return lower
        successors, counts = grams[start:stop] - context, self._tables[f"counts{order}"][start:stop]
        discounted, (backoff_weight,) = discount_counts(counts, np.zeros_like(counts), _DISCOUNT)
        indices = successors.searchsorted(tokens).clip(max=len(successors) - 1)
        mixed: TokenScores = discounted[indices] * (successors[indices] == tokens)
        return mixed + float(backoff_weight) * lower
