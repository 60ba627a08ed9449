"""Reranking: a larger sentence encoder corrects the scores of an uncertain request.

Both encoders compare the request with a few texts of each shortlisted destination, and a linear
model turns their disagreement into offsets to the scorer's logits. What feedback contributes to a
logit is unchanged, and nothing is stored.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from callrouter.learner.attribution import WordSequence
from callrouter.learner.default.class_statistics import compute_cosines
from callrouter.learner.default.off_topic import BACKGROUND_COUNT
from callrouter.learner.encoder import Encoder
from callrouter.learner.features import hash_text
from callrouter.learner.priors import ScoreCorrection, load_background_sentences
from callrouter.learner.ranker import Float64Array
from callrouter.learner.trial import Vector
from callrouter.learner.weights import load_weights

MAX_CONFIDENCE = 0.8
"""Reranking surer requests gains under a point, and the larger encoder takes nine times as long."""
SHORTLIST_SIZE, MAX_TEXT_COUNT = 6, 5
"""These bound the texts that one call may have to encode. More of either gain under a point."""
MIN_COVERAGE = 0.5
"""The texts must be this share of their destinations' samples, or reranking gains nothing."""
MAX_WORD_COUNT = 64
"""The larger encoder takes time in proportion, so it reads only a longer text's last words."""
_TEXT_CACHE_SIZE, _REQUEST_CACHE_SIZE = 10_000, 2_000
"""Requests recur in checks and streams. They have their own cache, or would evict the texts."""


class RerankingFeature(IntEnum):
    """Cosines of the request to one destination's texts, less their means over the shortlist."""

    SMALL_CENTROID = 0
    SMALL_NEAREST = auto()
    LARGE_CENTROID = auto()
    LARGE_NEAREST = auto()


class RerankingDomainFeature(IntEnum):
    """Cosines of the request to the nearest centroid, and to the nearest background requests."""

    INTERCEPT = 0
    SMALL_CENTROID = auto()
    SMALL_BACKGROUND = auto()
    LARGE_CENTROID = auto()
    LARGE_BACKGROUND = auto()


WEIGHTS = load_weights("reranking", RerankingFeature)
DOMAIN_WEIGHTS = load_weights("reranking_off_topic", RerankingDomainFeature)


class Shortlist(NamedTuple):
    """The likeliest destinations of a request."""

    texts: Mapping[str, Sequence[WordSequence]]
    """A title and some examples of each destination."""
    coverage: float
    """The share of those destinations' samples that is in `texts`. It scales the correction."""

    @classmethod
    def select(
        cls, texts: Mapping[str, Sequence[WordSequence]], sample_count: float
    ) -> "Shortlist | None":
        """Return the shortlist of destinations with `texts` and `sample_count` samples in all.

        It is None if the texts are too few of the samples to correct the scorer.
        """
        selected = {name: entries[:MAX_TEXT_COUNT] for name, entries in texts.items() if entries}
        coverage = sum(map(len, selected.values())) / max(sample_count, 1)
        return cls(selected, min(coverage, 1)) if coverage >= MIN_COVERAGE else None


class Reranker:
    """Corrects the scores of routers that use `small_encoder`. Instances are thread-safe."""

    def __init__(self, small_encoder: Encoder, large_encoder: Encoder) -> None:
        self._encoders = small_encoder, large_encoder
        sentences = load_background_sentences()
        self._backgrounds = [encoder.encode_cached(sentences) for encoder in self._encoders]
        # Keyed by hash, so that the words of an erased call or example do not stay in memory.
        self._encode_text, self._encode_request = (
            cached(LRUCache(size), hash_text, Lock())(self._encode_words)
            for size in (_TEXT_CACHE_SIZE, _REQUEST_CACHE_SIZE)
        )

    def compute_correction(self, words: WordSequence, shortlist: Shortlist) -> ScoreCorrection:
        """Return the offsets to the scores of the request `words`."""
        values, domain_values = self.compute_features(words, shortlist)
        offsets = dict(zip(shortlist.texts, (WEIGHTS @ values).tolist(), strict=True))
        return ScoreCorrection(offsets, float(DOMAIN_WEIGHTS @ domain_values))

    def compute_features(
        self, words: WordSequence, shortlist: Shortlist
    ) -> tuple[Float64Array, Float64Array]:
        """Return each `RerankingFeature` by destination, and each `RerankingDomainFeature`."""
        rows, domain_values = [], [1.0]
        for index, request in enumerate(self._encode_request(words)):
            groups = [
                np.array([self._encode_text(text)[index] for text in texts])
                for texts in shortlist.texts.values()
            ]
            cosines = compute_cosines(np.array([group.mean(axis=0) for group in groups]), request)
            rows += [cosines, np.array([(group @ request).max() for group in groups])]
            background_cosines = np.sort(self._backgrounds[index] @ request)[-BACKGROUND_COUNT:]
            domain_values += [cosines.max(), background_cosines.mean()]
        values = np.array(rows, np.float64)
        values -= values.mean(axis=1, keepdims=True)
        return shortlist.coverage * values, shortlist.coverage * np.array(domain_values)

    def _encode_words(self, words: WordSequence) -> list[Vector]:
        return [encoder.encode(words[-MAX_WORD_COUNT:]) for encoder in self._encoders]
