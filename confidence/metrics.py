"""Word alignment labels and evaluation metrics for confidence scores (section 5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from callrouter.confidence.arrays import BoolArray, FloatingArray


def label_correct_words(hypothesis: Sequence[str], reference: Sequence[str]) -> BoolArray:
    """Return whether each word of `hypothesis` aligns with an equal word of `reference`.

    The alignment has minimum edit distance, with ties broken by the most matches.
    """
    edit_cost = len(hypothesis) + 1  # One edit outweighs any number of matches.

    def compute_diagonal_cost(i: int, j: int) -> int:
        return costs[i - 1][j - 1] + (-1 if hypothesis[i - 1] == reference[j - 1] else edit_cost)

    costs = [[edit_cost * j for j in range(len(reference) + 1)]]
    for i in range(1, len(hypothesis) + 1):
        costs.append([edit_cost * i])
        for j in range(1, len(reference) + 1):
            costs[i].append(
                min(
                    compute_diagonal_cost(i, j),
                    costs[i - 1][j] + edit_cost,
                    costs[i][j - 1] + edit_cost,
                )
            )

    is_correct = np.zeros(len(hypothesis), dtype=bool)
    i, j = len(hypothesis), len(reference)
    while i and j:
        if costs[i][j] == compute_diagonal_cost(i, j):
            i, j = i - 1, j - 1
            is_correct[i] = hypothesis[i] == reference[j]
        elif costs[i][j] == costs[i - 1][j] + edit_cost:
            i -= 1
        else:
            j -= 1
    return is_correct


@dataclass(frozen=True, eq=False)
class RocCurve:
    """ROC curve: acceptance rates of incorrect and correct words as the threshold decreases.

    Many words share a score, so the curve is interpolated linearly across ties.
    """

    false_acceptance: FloatingArray
    correct_acceptance: FloatingArray

    @classmethod
    def from_scores(cls, scores: FloatingArray, is_correct: BoolArray) -> RocCurve:
        require_both_classes(is_correct)
        return cls(*roc_curve(is_correct, scores)[:2])

    def interpolate_correct_acceptance(self, false_acceptance: float) -> float:
        return float(np.interp(false_acceptance, self.false_acceptance, self.correct_acceptance))

    @property
    def equal_error_rate(self) -> float:
        excess = self.false_acceptance - (1 - self.correct_acceptance)
        return float(np.interp(0, excess, self.false_acceptance))


def compute_calibration_error(confidences: FloatingArray, is_correct: BoolArray) -> float:
    """Return the expected calibration error (ECE) of `confidences`, over ten equal-width bins."""
    bins = np.minimum(confidences * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(is_correct))


def require_both_classes(is_correct: BoolArray) -> None:
    """Raise ValueError unless `is_correct` contains both True and False."""
    if is_correct.all() or not is_correct.any():
        raise ValueError(
            f"{is_correct.sum()} of {len(is_correct)} words were recognized correctly:"
            " both right and wrong words are needed, so give more calls"
        )
