"""Classifies single words as personal names or other words, from their embeddings."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.encoder import Encoder
from callrouter.service.redaction.triggers import load_introduction_lexicon

RIDGE_PENALTY = 1.0
CACHE_SIZE = 4096

Embedding = NDArray[np.float32]


class NameClassifier:
    """Ridge regression on the language's sample of names and other words.

    No list holds every name, but the sentence encoder embeds unlisted names near listed ones.
    """

    def __init__(self, encoder: Encoder, language: str) -> None:
        self._encoder = encoder
        self._lexicon = load_introduction_lexicon(language)
        self.score_word = lru_cache(CACHE_SIZE)(self._score_word)

    def _score_word(self, word: str) -> float:
        """Return about 1 if the accent-folded `word` is a name, and about -1 if it is not."""
        weights, bias = self._parameters
        return float(self._encoder.encode([word]) @ weights + bias)

    @cached_property
    def _parameters(self) -> tuple[Embedding, float]:
        names, other_words = list(self._lexicon.names), list(self._lexicon.other_words)
        features = self._encoder.encode_cached(names + other_words)
        labels = np.repeat([1.0, -1.0], [len(names), len(other_words)])
        mean = features.mean(axis=0)
        features -= mean
        gram = features @ features.T + RIDGE_PENALTY * np.eye(len(labels))
        weights = features.T @ np.linalg.solve(gram, labels - labels.mean())
        return weights, float(labels.mean() - mean @ weights)
