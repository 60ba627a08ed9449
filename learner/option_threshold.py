"""Adaptive probability threshold that limits how many options are presented."""

from collections.abc import Sequence

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.window import MIN_CALLS, RingBuffer

_MAX_MISS_RATE = 0.015
"""Maximum expected fraction of callers whose destination is in the top 3 but is not presented."""
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.03, 0.2
"""A less likely option is not worth its seconds, and a likelier one is never omitted."""
_RUNNER_UP_COUNT = 2


class OptionThreshold:
    """The minimum probability at which an option is presented.

    It is the highest threshold that keeps the omitted probability mass of recent calls within
    `_MAX_MISS_RATE`. Probabilities replace labels here, because an omitted option gets no feedback.
    """

    def __init__(self) -> None:
        self._runners_up = RingBuffer("runners-up", _RUNNER_UP_COUNT)

    def add_probabilities(self, probabilities: Sequence[float]) -> None:
        """Record one call's calibrated `probabilities`, in descending order."""
        self._runners_up.add(*[*probabilities[1:], *[0.0] * _RUNNER_UP_COUNT][:_RUNNER_UP_COUNT])

    def count_options_to_present(self, probabilities: Sequence[float]) -> int:
        """Return how many of the descending `probabilities` to present. The first always counts."""
        threshold = self._compute_threshold()
        return max(
            (n for n, p in enumerate(probabilities, 1) if n == 1 or p >= threshold), default=0
        )

    def save(self) -> Arrays:
        return self._runners_up.save()

    def load(self, checkpoint: CheckpointReader) -> None:
        self._runners_up.load(checkpoint, 0, 1)

    def _compute_threshold(self) -> float:
        calls = self._runners_up.rows
        if len(calls) < MIN_CALLS:
            return _MIN_THRESHOLD
        ascending = np.sort(calls, axis=None)
        over_budget = ascending[ascending.cumsum() > _MAX_MISS_RATE * len(calls)]
        return max(float(over_budget.min(initial=_MAX_THRESHOLD)), _MIN_THRESHOLD)
