"""Top-k selection and one-vs-rest odds over a ranker's scores."""

import math
from collections.abc import Sequence

import numpy as np

from callrouter.learner.ranker import Float64Array, IndexArray


def select_top_k(
    values: Float64Array, class_indices: IndexArray, required_classes: Sequence[int], k: int
) -> list[int]:
    """Return the indices of the `k` highest `values`, always including `required_classes`."""
    order: list[int] = np.argsort(-values, kind="stable").tolist()
    if not required_classes:
        return order[:k]
    required_indices = [
        int(i)
        for class_index in required_classes
        for i in np.flatnonzero(class_indices == class_index)
    ]
    selected = list(dict.fromkeys(required_indices + order))[:k]
    return [i for i in order if i in selected]


def compute_one_vs_rest_odds(logits: Float64Array, first: int) -> tuple[float, Float64Array]:
    """Return the log odds of class `first`, and the softmax of the other `logits`."""
    rest = logits.copy()
    rest[first] = -np.inf
    max_logit = rest.max()
    if max_logit == -np.inf:
        return 0.0, np.zeros(1)
    odds = np.exp(rest - max_logit)
    total = odds.sum()
    return min(max(float(logits[first] - max_logit) - math.log(total), -1e6), 1e6), odds / total
