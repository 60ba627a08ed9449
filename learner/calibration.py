"""Probability calibration and decision thresholds, fitted to recent caller feedback.

Calibration is Platt scaling: a logistic regression on the ranker's log odds.
"""

import math

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointError, CheckpointReader
from callrouter.learner.ranker import Float64Array
from callrouter.learner.window import MIN_CALLS, RingBuffer

_REJECTION_WINDOW_SIZE = 500
"""The rejection quantile uses a shorter window, because margins grow during training."""
_REFIT_INTERVAL_CALLS = 25
"""Bounds the cost: each refit reads the whole window."""
_MAX_LOG_ODDS = 10.0
"""Bounds the influence of one confident error on the slope."""
_PRECISION_Z_SCORE = 1.0
"""Standard errors by which measured precision must exceed the target precision."""


class Calibration:
    """Maps the ranker's log odds to the probability that the first option is correct."""

    def __init__(self) -> None:
        self._calls = RingBuffer("audit", 5)
        self._coefficients = np.array([1.0, 0.0])

    def add_outcome(
        self,
        log_odds: float,
        margin: float,
        is_correct: bool,
        sampling_weight: float,
        novelty_weight: float,
    ) -> None:
        """Record whether a first option with `log_odds` and `margin` was correct.

        `sampling_weight` is the number of calls it represents; `novelty_weight` discounts repeats.
        """
        self._calls.add(log_odds, math.log1p(margin), is_correct, sampling_weight, novelty_weight)
        if self._calls.total_count % _REFIT_INTERVAL_CALLS == 0:
            self._update_coefficients()

    def predict_probability(self, log_odds: float) -> float:
        """Return the calibrated probability for the ranker's `log_odds`."""
        slope, intercept = self._coefficients.tolist()
        return 1 / (
            1 + math.exp(-slope * min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS) - intercept)
        )

    def find_precision_threshold(self, precision: float) -> tuple[float, float]:
        """Return the lowest log odds that meets `precision`, and the coverage at that threshold."""
        if len(self._calls.rows) < MIN_CALLS:
            return math.inf, 0.0
        rows = self._calls.rows
        log_odds, _, is_correct, sampling_weight, novelty_weight = rows[
            np.argsort(-rows[:, 0], kind="stable")
        ].T
        weight = sampling_weight * novelty_weight
        total = weight.cumsum()
        measured = (is_correct * weight).cumsum() / total
        # Score test on the effective sample size of the weighted calls.
        standard_error = np.sqrt(precision * (1 - precision) * (weight**2).cumsum()) / total
        meets_precision = measured - _PRECISION_Z_SCORE * standard_error >= precision
        meets_precision[:-1] &= log_odds[:-1] > log_odds[1:]  # A threshold cannot split ties.
        if precision >= 1 or not meets_precision.any():
            return math.inf, 0.0
        last = meets_precision.nonzero()[0][-1]
        return float(log_odds[last]), float(
            sampling_weight[: last + 1].sum() / sampling_weight.sum()
        )

    def is_margin_below_quantile(self, margin: float, quantile: float) -> bool:
        """Return whether `margin` is below the `quantile` of recent calls' margins."""
        _, margins, _, weight, _ = self._calls.get_latest(_REJECTION_WINDOW_SIZE).T
        below = weight @ (margins <= math.log1p(margin))
        return len(margins) >= MIN_CALLS and bool(below < quantile * weight.sum())

    def save(self) -> Arrays:
        return {"calibration": self._coefficients, **self._calls.save()}

    def load(self, checkpoint: CheckpointReader) -> None:
        self._coefficients = checkpoint.read_array("calibration", np.float64, (2,), -20, 20)
        self._calls.load(checkpoint, -1e6, 1e6)
        if not (self._calls.rows[:, 3:] > 0).all():
            raise CheckpointError("the model's 'audit' has a call without weight")

    def _update_coefficients(self) -> None:
        """Take a bounded Newton step of Platt scaling, with a unit normal prior at the identity."""
        log_odds, _, is_correct, sampling_weight, novelty_weight = self._calls.rows.T
        weight = sampling_weight * novelty_weight
        inputs: Float64Array = np.stack(
            [log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS), np.ones(len(is_correct))]
        )
        probabilities = 1 / (1 + np.exp(-self._coefficients @ inputs))
        gradient = inputs @ (weight * (is_correct - probabilities)) + (1, 0) - self._coefficients
        hessian = (inputs * (weight * probabilities * (1 - probabilities))) @ inputs.T
        step = np.linalg.solve(hessian + np.eye(2), gradient)
        coefficients = self._coefficients + step / max(1, 4 * abs(step[0]), abs(step[1]))
        self._coefficients = coefficients.clip((0.01, -20), 20)
