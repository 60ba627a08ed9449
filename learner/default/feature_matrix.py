"""Feature extraction: compares a request with the statistics of each class."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from callrouter.learner.default.class_statistics import ClassStatistics, compute_cosines
from callrouter.learner.default.embedding import EncodedUtterance
from callrouter.learner.default.exemplars import CAPACITY
from callrouter.learner.default.neighbours import Neighbours, compute_refusal_odds
from callrouter.learner.ranker import Float64Array, IndexArray, IndexedPriors
from callrouter.learner.trial import Vector

SHORTLIST_SIZE = 12
"""Exemplars are searched in this many classes with the nearest centroids, which bounds the cost."""
_RARITY_EXPONENT = -0.25
"""A steeper one starves a new class, and a flatter one penalizes frequent classes."""


class Feature(IntEnum):
    """Row indices of the feature matrix."""

    CENTROID = 0
    """The whitened cosine to the class centroid."""
    MEMBERSHIP = auto()
    """The regression of class membership on the nearest exemplars."""
    REFUSALS = auto()
    """The change in `MEMBERSHIP` once the class's nearest refusals are observed."""
    TEXT_NGRAMS = auto()
    """The naive Bayes score of the words and their letters, which the embedding blurs."""
    REFUSAL_ODDS = auto()
    """Rises as "none of these" outweighs acceptances among the nearest requests."""
    PHONE_KEYWORD = auto()
    """The most discriminative phone n-gram, which survives a misrecognized word."""
    RARITY = auto()
    """Falls with the sample count, which offsets the lower similarities of a small class."""
    COHESION = auto()
    """The norm of the centroid. A class whose requests differ more has lower similarities."""


class FeatureMatrix(NamedTuple):
    values: Float64Array
    """One row per `Feature` and one column per class in `trained_classes`."""
    trained_classes: IndexArray
    """The classes that have a sample or a label."""
    centroids: Vector
    counts: Float64Array
    centroid_cosines: Vector
    """These three have one row per class in `trained_classes`."""
    neighbours: Neighbours
    """The nearest examples, labels and confirmed calls."""

    @property
    def topic(self) -> int:
        """The class with the nearest centroid, which changes slowly with feedback."""
        return int(self.trained_classes[self.centroid_cosines.argmax()])


def compute_features(
    request: EncodedUtterance, statistics: ClassStatistics, priors: IndexedPriors | None
) -> FeatureMatrix | None:
    """Return the feature matrix of `request`, or None if no class has samples or labels."""
    centroids, counts = _add_labels(statistics, priors)
    trained_classes, embedding = counts.nonzero()[0], request.embedding
    if not (class_count := len(trained_classes)):
        return None
    if class_count < len(counts):
        centroids, counts = centroids[trained_classes], counts[trained_classes]
    centroid_cosines = compute_cosines(centroids, embedding)
    shortlist = np.argsort(-centroid_cosines, kind="stable")[:SHORTLIST_SIZE]

    accepted_buffers, refused_buffers = [], []
    for column, class_index in zip(
        shortlist.tolist(), trained_classes[shortlist].tolist(), strict=True
    ):
        if priors and class_index in priors.labels:
            accepted_buffers.append((column, priors.labels[class_index]))
        if class_index < len(statistics.exemplars):
            store = statistics.exemplars[class_index]
            accepted_buffers += [(column, store.examples), (column, store.confirmed)]
            if store.refused and not (priors and class_index in priors.protected):
                refused_buffers.append((column, store.refused))
    neighbours = Neighbours.find_nearest(accepted_buffers, embedding)

    values = np.zeros((len(Feature), class_count))
    values[Feature.CENTROID] = neighbours.compute_whitened_cosines(centroids, embedding)
    refused = Neighbours.find_nearest(refused_buffers, embedding) if refused_buffers else None
    values[[Feature.MEMBERSHIP, Feature.REFUSALS]] = neighbours.predict_membership(
        refused, class_count
    )
    if refused:
        values[Feature.REFUSAL_ODDS] = compute_refusal_odds(neighbours, refused, class_count)
    values[Feature.TEXT_NGRAMS] = statistics.text_ngrams.compute_log_likelihood_ratios(
        request.text_ngrams, trained_classes
    )
    values[Feature.PHONE_KEYWORD, shortlist] = statistics.phone_ngrams.compute_keyword_scores(
        request.phone_ngrams, trained_classes[shortlist]
    )
    values[Feature.RARITY] = np.minimum(counts, CAPACITY) ** _RARITY_EXPONENT
    values[Feature.COHESION] = np.sqrt(np.vecdot(centroids, centroids))
    return FeatureMatrix(values, trained_classes, centroids, counts, centroid_cosines, neighbours)


def _add_labels(
    statistics: ClassStatistics, priors: IndexedPriors | None
) -> tuple[Vector, Float64Array]:
    """Return the centroids and counts of all classes. A class's labels count as one example."""
    if not (priors and priors.labels):
        return statistics.centroids, statistics.counts
    learned_count, labelled = len(statistics.counts), np.array(list(priors.labels))
    counts = np.zeros(max(learned_count, labelled.max() + 1))
    sums = np.zeros((len(counts), priors.label_centroids.shape[1]), np.float32)
    counts[labelled], sums[labelled] = 1, priors.label_centroids
    if learned_count:
        counts[:learned_count] += statistics.counts
        sums[:learned_count] += statistics.centroids * statistics.counts[:, None].astype(np.float32)
    sums *= (1 / np.maximum(counts, 1))[:, None].astype(np.float32)
    return sums, counts
