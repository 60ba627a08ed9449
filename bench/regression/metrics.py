"""Metrics with noise tolerances. Values and tolerances are in percentage points."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Direction = Literal["higher", "lower"]

TOLERANCE_STANDARD_ERRORS = 2
BOOTSTRAP_RESAMPLE_COUNT = 500
CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class Metric:
    value: float
    tolerance: float
    better: Direction
    sample_count: int

    def get_gain(self, value: float) -> float:
        """Return the improvement of `value` over this metric, negative if it is worse."""
        return round(value - self.value if self.better == "higher" else self.value - value, 2)


NamedMetrics = AsyncIterator[tuple[str, Metric]]


def estimate_proportion(*runs: Sequence[bool], better: Direction = "higher") -> Metric:
    """Return the proportion of true outcomes in `runs`, each of which had its own seed.

    The standard error is the binomial one or the one between runs, whichever is larger.
    """
    outcomes = np.concatenate(runs)
    # The Agresti-Coull adjustment keeps the tolerance above zero at 0% and 100%.
    adjusted = (outcomes.sum() + 2) / (len(outcomes) + 4)
    standard_error = np.sqrt(adjusted * (1 - adjusted) / (len(outcomes) + 4))
    if len(runs) > 1:
        deviation = np.std([np.mean(run) for run in runs], ddof=1)
        standard_error = max(standard_error, deviation / np.sqrt(len(runs)))
    return _create_metric(outcomes.mean(), standard_error, better, len(outcomes))


def estimate_word_error_rate(counts: Sequence[tuple[int, int]]) -> Metric:
    """Return the word error rate, from each utterance's edit distance and reference length."""
    return _bootstrap_error(counts, lambda errors, lengths: errors.sum() / lengths.sum())


def estimate_calibration_error(predictions: Sequence[tuple[float, bool]]) -> Metric:
    """Return the expected calibration error of (confidence, is_correct) pairs."""

    def compute_error(confidences: NDArray, outcomes: NDArray) -> float:
        bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1)
        return np.abs(np.bincount(bins.astype(int), confidences - outcomes)).sum() / len(bins)

    return _bootstrap_error(predictions, compute_error)


def estimate_brier_score(predictions: Sequence[tuple[float, bool]]) -> Metric:
    """Return the mean squared error of (confidence, is_correct) pairs."""
    return _bootstrap_error(predictions, lambda claimed, actual: np.mean((claimed - actual) ** 2))


def _bootstrap_error(pairs: ArrayLike, statistic: Callable[[NDArray, NDArray], float]) -> Metric:
    samples, generator = np.array(pairs, float), np.random.default_rng(0)
    resampled = [
        statistic(*generator.choice(samples, len(samples)).T)
        for _ in range(BOOTSTRAP_RESAMPLE_COUNT)
    ]
    return _create_metric(statistic(*samples.T), np.std(resampled), "lower", len(samples))


def _create_metric(
    value: float, standard_error: float, better: Direction, sample_count: int
) -> Metric:
    tolerance = TOLERANCE_STANDARD_ERRORS * float(standard_error)
    return Metric(round(100 * float(value), 2), round(100 * tolerance, 2), better, sample_count)
