"""Off-topic detection: one logistic regression that predicts whether a request fits any class.

It holds no state. The features that describe the router adapt it to the router's size and spread.
"""

import math
from enum import IntEnum, auto

import numpy as np

from callrouter.learner.default.class_statistics import compute_cosines
from callrouter.learner.default.feature_matrix import FeatureMatrix
from callrouter.learner.ranker import Float64Array
from callrouter.learner.trial import Policy, Vector
from callrouter.learner.weights import load_weights

_EXEMPLAR_COUNT, BACKGROUND_COUNT = 10, 5
"""Cosines are averaged over this many nearest requests, since one may match by accident."""


class DomainFeature(IntEnum):
    INTERCEPT = 0
    CENTROID = auto()
    """The cosine to the nearest centroid."""
    NEAREST = auto()
    """The mean cosine to the nearest exemplars."""
    LIST_PROBABILITY = auto()
    """The scorer's probability for a default list of options. A flat ranking suggests none fits."""
    INVERSE_LENGTH = auto()
    LOG_LENGTH = auto()
    """These two offset the low cosines of keywords and of long requests."""
    COHESION = auto()
    """The mean squared norm of the centroids: how alike the requests of one class are."""
    RARITY = auto()
    """The mean inverse square root of the sample counts."""
    BACKGROUND = auto()
    """The mean cosine to the nearest background requests."""
    BACKGROUND_SERVED = auto()
    """Their mean cosine to their nearest centroids. It is high if the router serves them."""


WEIGHTS = load_weights("off_topic", DomainFeature)
WEIGHTS_WITHOUT_BACKGROUND = load_weights("off_topic_without_background", DomainFeature)


def compute_domain_features(
    embedding: Vector,
    word_count: int,
    features: FeatureMatrix,
    logits: Float64Array,
    background_embeddings: Vector | None,
) -> Float64Array:
    """Return the value of each `DomainFeature` for a request with these `features` and `logits`."""
    centroids = features.centroids
    values = np.zeros(len(DomainFeature))
    values[DomainFeature.INTERCEPT] = 1
    values[DomainFeature.CENTROID] = features.centroid_cosines.max()
    nearest_cosines = features.neighbours.cosines[:_EXEMPLAR_COUNT]
    values[DomainFeature.NEAREST] = nearest_cosines.sum() / max(len(nearest_cosines), 1)
    values[DomainFeature.LIST_PROBABILITY] = _compute_list_probability(logits)
    values[DomainFeature.INVERSE_LENGTH] = 1 / max(word_count, 1)
    values[DomainFeature.LOG_LENGTH] = math.log(max(word_count, 1))
    values[DomainFeature.COHESION] = np.vdot(centroids, centroids) / len(centroids)
    values[DomainFeature.RARITY] = (features.counts**-0.5).sum() / len(centroids)
    if background_embeddings is not None:
        cosines = background_embeddings @ embedding
        nearest = np.argsort(-cosines, kind="stable")[:BACKGROUND_COUNT]
        served = compute_cosines(centroids, background_embeddings[nearest]).max(axis=1)
        values[DomainFeature.BACKGROUND] = cosines[nearest].sum() / BACKGROUND_COUNT
        values[DomainFeature.BACKGROUND_SERVED] = served.sum() / BACKGROUND_COUNT
    return values


def _compute_list_probability(logits: Float64Array) -> float:
    """Return the softmax mass of the top `Policy.k` classes.

    The last class is repeated up to twice that count, or a small router would always score 1.
    """
    odds = np.sort(np.exp(logits - logits.max()))
    missing_count = max(0, 2 * Policy.k - len(odds)) if len(odds) > 1 else 0
    odds = np.append(np.full(missing_count, odds[0]), odds)
    return float(odds[-Policy.k :].sum() / odds.sum())


def predict_in_domain_probability(values: Float64Array, logit_offset: float = 0.0) -> float:
    """Return the probability that a request with these `DomainFeature` `values` fits a class."""
    weights = WEIGHTS if values[DomainFeature.BACKGROUND] else WEIGHTS_WITHOUT_BACKGROUND
    return (1 + math.tanh((weights @ values + logit_offset) / 2)) / 2
