"""Drift detection: alerts the operator when a destination's acceptance rate drops.

Each destination has a cumulative sum (CUSUM) test: Page, "Continuous inspection schemes", 1954. It
does not affect rankings.
"""

import math

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.ranker import IndexArray, remap_rows

_ALARM_THRESHOLD = 9.0
"""The log likelihood ratio at which an alert is raised."""
_MAX_CUSUM = _ALARM_THRESHOLD + 3
"""Ends an alert about ten answers after a recovery, and not after hundreds."""
_DRIFT_ACCEPTANCE_RATIO = 0.4
"""Alternative hypothesis: the acceptance rate is this fraction of the baseline."""
_MAX_BASELINE_RATE = 0.9
"""Without this bound, a few declines of a nearly perfect destination would raise an alert."""
_BASELINE_DECAY, _RECENT_DECAY = 0.995, 0.85
"""The baseline follows about 200 answers, and the reported decline rate about 7."""
_CUSUM_LEAK = 0.002
"""Subtracted from every sum on each answer, so that an alert clears without further traffic."""

_COLUMN_COUNT = 5
_ACCEPTED, _CALLS, _CUSUM, _RECENT_DECLINED, _RECENT_CALLS = range(_COLUMN_COUNT)


class CusumDriftDetector:
    def __init__(self) -> None:
        self._state = np.zeros((0, _COLUMN_COUNT))

    def resize(self, class_count: int) -> None:
        if class_count > len(self._state):
            self._state = np.pad(self._state, ((0, class_count - len(self._state)), (0, 0)))

    def add_answer(self, destination: int, accepted: bool) -> None:
        """Update the test of `destination` with whether a request on its topic was `accepted`."""
        self._state[:, _CUSUM] = np.maximum(self._state[:, _CUSUM] - _CUSUM_LEAK, 0)
        row = self._state[destination]
        # Laplace's rule of succession.
        baseline_rate = min(_MAX_BASELINE_RATE, (row[_ACCEPTED] + 1) / (row[_CALLS] + 2))
        ratio = (
            _DRIFT_ACCEPTANCE_RATIO
            if accepted
            else (1 - _DRIFT_ACCEPTANCE_RATIO * baseline_rate) / (1 - baseline_rate)
        )
        row[_CUSUM] = min(max(row[_CUSUM] + math.log(ratio), 0), _MAX_CUSUM)
        row[_RECENT_DECLINED:] = _RECENT_DECAY * row[_RECENT_DECLINED:] + (not accepted, 1)
        # Downweight updates during a drop, so that the baseline does not follow it.
        weight = 1 / (1 + row[_CUSUM])
        row[:_CUSUM] = _BASELINE_DECAY**weight * row[:_CUSUM] + (weight * accepted, weight)

    def has_drifted(self, destination: int) -> bool:
        return bool(self._state[destination, _CUSUM] >= _ALARM_THRESHOLD)

    def get_decline_rate(self, destination: int) -> float:
        """Return the fraction of recent callers on the topic of `destination` who declined it."""
        row = self._state[destination]
        return float(row[_RECENT_DECLINED] / max(row[_RECENT_CALLS], 1))

    def remap_classes(self, class_indices: IndexArray) -> None:
        self._state = remap_rows(self._state, class_indices)
        self._state[np.bincount(class_indices[class_indices >= 0]) > 1, _CUSUM:] = 0

    def save(self) -> Arrays:
        return {"declines": self._state}

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        self._state = checkpoint.read_array(
            "declines", np.float64, (class_count, _COLUMN_COUNT), 0, 1e15
        )
