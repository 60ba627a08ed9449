"""Feedback counts and example labels for identical text.

Repeats of a text accumulate here, and count as one sample in the rest of the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.ranker import Float64Array, IndexArray

CAPACITY = 10_000
"""Feedback is kept for this many most recent distinct texts. Examples are never evicted."""

_DECAY = 1 - 1 / 40
"""Factor applied to a text's earlier confirmations on each answer."""
_MIN_COUNT = 0.05
"""A smaller count is set to 0, or its logit bonus would never end."""
_PRIOR_VOTES = 2.0
"""Weight of the similarity-based ranking as a prior, in confirmations."""
_REFUSAL_PENALTY = 2.5
"""Logit penalty per refusal in excess of confirmations, so that every option is tried in turn."""
_CORRECTION_VOTES = 5.0
"""More than the feedback of one known caller, and few enough for later callers to outvote."""


@dataclass(slots=True)
class FeedbackCount:
    """The feedback on one class for one text."""

    confirmed: float = 0.0
    refused: float = 0.0
    """Refusals since the last confirmation."""


FeedbackCounts = dict[int, FeedbackCount]
"""The feedback on one text, by class index."""


def compute_logit_bonus(feedback: FeedbackCounts, log_probabilities: Float64Array) -> Float64Array:
    """Return the logit bonus from confirmations: the posterior mean under a Dirichlet prior."""
    bonus = np.zeros(len(log_probabilities))
    for destination, count in feedback.items():
        if count.confirmed:
            odds = np.log(count.confirmed / _PRIOR_VOTES) - log_probabilities[destination]
            bonus[destination] = np.logaddexp(0, odds)
    return bonus


def compute_logit_penalty(feedback: FeedbackCounts, size: int) -> Float64Array:
    """Return `size` logit penalties from `feedback`: 0 until refusals exceed confirmations."""
    penalty = np.zeros(size)
    for destination, count in feedback.items():
        penalty[destination] = _REFUSAL_PENALTY * max(0, count.refused - count.confirmed)
    return penalty


def select_retry(feedback: FeedbackCounts, likely_classes: Sequence[int]) -> tuple[int, ...]:
    """Return the class to offer again, if one is due, of `likely_classes` and the first answered.

    Refusals keep a class from being offered, so without a retry nobody could confirm it again. A
    class is due if it has feedback, with fewer refusals than the others together.
    """
    total_refusals = sum(count.refused for count in feedback.values())
    candidates = (index for index in (*likely_classes, next(iter(feedback))) if index in feedback)
    least_refused = min(candidates, key=lambda index: feedback[index].refused)
    return (least_refused,) if 2 * feedback[least_refused].refused < total_refusals else ()


class ExactMatchFeedback:
    """Feedback and example labels, keyed by text hash."""

    def __init__(self) -> None:
        self._feedback: dict[int, FeedbackCounts] = {}
        self._examples: dict[int, tuple[int, ...]] = {}

    def get_counts(self, text_hash: int) -> FeedbackCounts:
        return self._feedback.get(text_hash, {})

    def get_example_classes(self, text_hash: int) -> tuple[int, ...]:
        """Return the classes that have an example with `text_hash`."""
        return self._examples.get(text_hash, ())

    def add_example(self, text_hash: int, destination: int) -> None:
        if destination not in self.get_example_classes(text_hash):
            self._examples[text_hash] = (*self.get_example_classes(text_hash), destination)

    def add_answer(self, text_hash: int, chosen: int | None, offered: Sequence[int]) -> None:
        feedback = self._touch_and_decay(text_hash, _DECAY)
        if chosen is None:
            for destination in offered:
                feedback.setdefault(destination, FeedbackCount()).refused += 1
        else:
            feedback[chosen] = FeedbackCount(feedback.get(chosen, FeedbackCount()).confirmed + 1)

    def add_correction(self, text_hash: int, destination: int) -> None:
        """Assign `text_hash` to `destination`, clearing earlier confirmations of other classes."""
        before = self.get_counts(text_hash).get(destination, FeedbackCount()).confirmed
        self._touch_and_decay(text_hash, 0)[destination] = FeedbackCount(
            max(before, _CORRECTION_VOTES)
        )

    def remap_classes(self, class_indices: IndexArray) -> None:
        new: list[int] = class_indices.tolist()
        merged = np.bincount(class_indices[class_indices >= 0]) > 1
        old_feedback, examples, self._feedback, self._examples = (
            self._feedback,
            self._examples,
            {},
            {},
        )
        for text_hash, feedback in old_feedback.items():
            for old, count in feedback.items():
                if new[old] >= 0:
                    total = self._feedback.setdefault(text_hash, {}).setdefault(
                        new[old], FeedbackCount()
                    )
                    total.confirmed += count.confirmed
                    # Drop refusals of merged classes: the caller may have meant the other one.
                    total.refused = 0 if merged[new[old]] else count.refused
        for text_hash, destinations in examples.items():
            for old in destinations:
                if new[old] >= 0:
                    self.add_example(text_hash, new[old])

    def save(self) -> Arrays:
        feedback_pairs = [
            (text_hash, d) for text_hash, feedback in self._feedback.items() for d in feedback
        ]
        counts = [
            (c.confirmed, c.refused)
            for feedback in self._feedback.values()
            for c in feedback.values()
        ]
        example_pairs = [
            (text_hash, d) for text_hash, classes in self._examples.items() for d in classes
        ]
        return {
            "votes": np.array(counts, np.float64).reshape(-1, 2),
            **_save_pairs("voted", feedback_pairs),
            **_save_pairs("taught", example_pairs),
        }

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        feedback_pairs = _load_pairs("voted", checkpoint, class_count)
        counts = checkpoint.read_array(
            "votes", np.float64, (len(feedback_pairs), 2), 0, 1e15
        ).tolist()
        for (text_hash, destination), count in zip(feedback_pairs, counts, strict=True):
            self._feedback.setdefault(text_hash, {})[destination] = FeedbackCount(*count)
        for text_hash, destination in _load_pairs("taught", checkpoint, class_count):
            self.add_example(text_hash, destination)

    def _touch_and_decay(self, text_hash: int, decay: float) -> FeedbackCounts:
        """Mark `text_hash` as most recently used, and multiply its confirmations by `decay`."""
        feedback = self._feedback[text_hash] = self._feedback.pop(text_hash, {})
        if len(self._feedback) > CAPACITY:
            del self._feedback[next(iter(self._feedback))]
        for count in feedback.values():
            count.confirmed *= decay if count.confirmed > _MIN_COUNT else 0
        return feedback


def _save_pairs(name: str, pairs: list[tuple[int, int]]) -> Arrays:
    return {
        f"{name} requests": np.array([text_hash for text_hash, _ in pairs], np.uint64),
        f"{name} destinations": np.array([destination for _, destination in pairs], np.int32),
    }


def _load_pairs(name: str, checkpoint: CheckpointReader, class_count: int) -> list[tuple[int, int]]:
    text_hashes = checkpoint.read_array(f"{name} requests", np.uint64, (None,))
    classes = checkpoint.read_array(
        f"{name} destinations", np.int32, (len(text_hashes),), 0, class_count - 1
    )
    return list(zip(text_hashes.tolist(), classes.tolist(), strict=True))
