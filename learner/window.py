"""A sliding window of statistics about recent calls."""

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.ranker import Float64Array

WINDOW_SIZE = 2_000
MIN_CALLS = 100
"""Minimum sample size for estimating a threshold."""


class RingBuffer:
    """A ring buffer of the latest `WINDOW_SIZE` rows. `rows` is not in chronological order."""

    def __init__(self, name: str, width: int) -> None:
        self._name = name
        self.rows = np.zeros((0, width))
        self.total_count = 0

    def add(self, *row: float) -> None:
        if len(self.rows) < WINDOW_SIZE:
            self.rows = np.concatenate([self.rows, [row]])
        else:
            self.rows[self.total_count % WINDOW_SIZE] = row
        self.total_count += 1

    def get_latest(self, count: int) -> Float64Array:
        """Return the latest `count` rows, oldest first."""
        return self.rows[
            np.arange(max(0, self.total_count - count), self.total_count) % WINDOW_SIZE
        ]

    def save(self) -> Arrays:
        return {
            self._name: self.rows,
            f"{self._name} added": np.array([self.total_count], np.int64),
        }

    def load(self, checkpoint: CheckpointReader, low: float, high: float) -> None:
        self.total_count = checkpoint.read_count(f"{self._name} added")
        shape = (min(self.total_count, WINDOW_SIZE), self.rows.shape[1])
        self.rows = checkpoint.read_array(self._name, np.float64, shape, low, high)
