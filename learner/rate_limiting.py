"""Rate limiting of feedback, so that one caller or one repeated request cannot dominate
training.
"""

import math
from typing import NamedTuple

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.features import hash_text

CALLER_BUDGET = 4.0
"""Maximum total cost of a caller's recent answers. Declining the first option costs 1."""
_AGREEMENT_COST = 0.05
"""Minimum cost of accepting the first option, which changes the model little."""
_MAX_ANSWERS_PER_REQUEST = 2
"""Per caller and text. The second answer may correct a mistaken first one."""
_CALLER_TIME_CONSTANT = 2_000
_REQUEST_TIME_CONSTANT = 200
"""Decay time constants of the per-caller and per-request counts, in answers."""
_MAX_FULL_WEIGHT_REPEATS = 3
"""Further repeats of a text weigh less in calibration, since their errors are not independent."""
CAPACITY = 4_000


class CallerFeedback(NamedTuple):
    caller: str | None
    words: tuple[str, ...]
    """The words of the request."""
    accepted_first: bool
    """Whether the caller took the first option."""


class DecayingCounter:
    """Exponentially decaying counts for the `CAPACITY` most recently updated keys."""

    def __init__(self, name: str, time_constant: int) -> None:
        self._name, self._time_constant = name, time_constant
        self._counts: dict[int, tuple[float, float]] = {}  # With the time of the last addition.

    def get(self, key: int, now: int) -> float:
        count, updated_at = self._counts.get(key, (0.0, now))
        return count * math.exp(min(updated_at - now, 0) / self._time_constant)

    def add(self, key: int, amount: float, now: int) -> float:
        count = self.get(key, now) + amount
        self._counts.pop(key, None)
        self._counts[key] = count, now
        if len(self._counts) > CAPACITY:
            del self._counts[next(iter(self._counts))]
        return count

    def save(self) -> Arrays:
        return {
            self._name: np.array(list(self._counts), np.uint64),
            f"{self._name} counts": np.array(list(self._counts.values()), float).reshape(-1, 2),
        }

    def load(self, checkpoint: CheckpointReader) -> None:
        keys = checkpoint.read_array(self._name, np.uint64, (None,))
        rows = checkpoint.read_array(f"{self._name} counts", np.float64, (len(keys), 2), 0, 2**60)
        self._counts = dict(zip(keys.tolist(), map(tuple, rows.tolist()), strict=True))


class FeedbackRateLimiter:
    """Per-caller rate limiter. Its clock counts admitted answers, so waiting does not reset it."""

    def __init__(self) -> None:
        self._now = 0
        self._callers = DecayingCounter("callers", _CALLER_TIME_CONSTANT)
        self._requests = DecayingCounter("requests", _REQUEST_TIME_CONSTANT)

    def is_allowed(self, feedback: CallerFeedback) -> bool:
        """Return whether `feedback` is within its caller's budget."""
        return all(
            self._callers.get(key, self._now) + cost <= limit
            for key, cost, limit in self._get_costs(feedback)
        )

    def get_spent_fraction(self, caller: str | None) -> float:
        """Return the fraction of the budget that the recent answers of `caller` have spent."""
        if caller is None:
            return 0.0
        return self._callers.get(hash_text([caller]), self._now) / CALLER_BUDGET

    def add_feedback(self, feedback: CallerFeedback) -> float:
        """Record `feedback` and return its novelty weight: 1, or less for recently
        frequent text.
        """
        self._now += 1
        for key, cost, _ in self._get_costs(feedback):
            self._callers.add(key, cost, self._now)
        return min(
            1.0,
            _MAX_FULL_WEIGHT_REPEATS / self._requests.add(hash_text(feedback.words), 1, self._now),
        )

    def save(self) -> Arrays:
        clock = {"answers": np.array([self._now], np.int64)}
        return clock | self._callers.save() | self._requests.save()

    def load(self, checkpoint: CheckpointReader) -> None:
        self._now = checkpoint.read_count("answers")
        self._callers.load(checkpoint)
        self._requests.load(checkpoint)

    def _get_costs(self, feedback: CallerFeedback) -> list[tuple[int, float, float]]:
        """Return (key, cost, limit) for each counter that `feedback` increments."""
        caller, words, accepted_first = feedback
        if caller is None:
            return []
        # The cost of agreeing rises, since the caller's refusals may have ranked that option first.
        cost = max(_AGREEMENT_COST, self.get_spent_fraction(caller)) if accepted_first else 1
        return [
            (hash_text([caller]), cost, CALLER_BUDGET),
            (hash_text([caller, "said", *words]), 1, _MAX_ANSWERS_PER_REQUEST),
        ]
