"""Holds back runs of feedback that contradict what the router knows about one topic.

Honest disagreement is scattered and mostly concerns close calls. Poisoning, like a real change in
what callers want, is concentrated. Each class has a cumulative sum (CUSUM) of the log likelihood
ratio of "its callers answer wrongly" to "the scorer is calibrated". Once the sum reaches a
threshold, and until it is back at 0, surprising answers that pass over the class are held for
review, as are those that led up to the run.
"""

import math
from collections import Counter
from collections.abc import Set

import numpy as np
from pydantic import BaseModel, Field

from callrouter.learner.checkpoint import Arrays, CheckpointError, CheckpointReader, pack_json
from callrouter.learner.default.embedding import EncodedUtterance, load_requests, save_requests
from callrouter.learner.ranker import Feedback, Float64Array, HeldRun, IndexArray

_RUN_RATIO_PER_CLASS = 5
"""The likelihood ratio that starts a run grows with the class count, as false alarms would."""
_POISONED_FRACTION = 0.5
"""The alternative hypothesis: this fraction of the answers on one topic is false."""
_CARELESS_RATE = 0.02
"""The probability of any honest answer is at least this, so one answer cannot start a run."""
_UNCERTAINTY_LOGITS = 4.5
"""Divided by a class's sample count, and added to its logit under the honest hypothesis. A few
samples say little of where a class lies, and its callers contradict the scorer in a run too.
"""
_MAX_EXCESS_EVIDENCE = 5.0
"""Bounds the evidence above the threshold: how long a run lasts, and how much it holds."""
MIN_ALERT_COUNT = 5
"""Held answers that raise the alert: more than one known caller is allowed to give."""
RECENT_CAPACITY = 64
"""This many recent answers can still be retracted."""
HELD_CAPACITY = 3_000
"""Calls listed per class. Older ones stay unlearned."""


class _Topic(BaseModel):
    evidence: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    is_in_run: bool = False
    held_ids: list[str] = []

    def add_evidence(self, log_ratio: float, threshold: float) -> None:
        self.evidence = min(max(self.evidence + log_ratio, 0.0), threshold + _MAX_EXCESS_EVIDENCE)
        self.is_in_run = self.evidence >= threshold or (self.is_in_run and self.evidence > 0)


class _Answer(BaseModel):
    trial_id: str
    surprises: dict[int, float] = {}
    """For each class that it passed over, the log odds of that class against the answer."""


class _State(BaseModel):
    topics: dict[int, _Topic] = {}
    recent_answers: list[_Answer] = []


class ContradictionMonitor:
    def __init__(self) -> None:
        self._state = _State()
        self._recent_requests: list[EncodedUtterance] = []
        """The request of each of the recent answers."""

    def add_feedback(
        self, request: EncodedUtterance, feedback: Feedback, odds: Float64Array, declined: Set[int]
    ) -> list[EncodedUtterance]:
        """Record `feedback` on `request`, and return the requests that are held as of now.

        These are `request` itself, and earlier ones that the caller of this method must unlearn.
        `odds` are from `compute_odds_against_answer`. Only the `declined` classes gain evidence:
        those that were offered for this text, in this call or in an earlier refusal.
        """
        topics, threshold = self._state.topics, _compute_run_threshold(len(odds))
        if feedback.chosen is not None and feedback.chosen in topics:
            topics[feedback.chosen].add_evidence(math.log1p(-_POISONED_FRACTION), threshold)
        surprises = {}
        for index in np.flatnonzero(odds > math.exp(-_MAX_EXCESS_EVIDENCE)).tolist():
            if odds[index] > 1 and index in declined:
                log_ratio = math.log1p(_POISONED_FRACTION * (odds[index] - 1))
                topics.setdefault(index, _Topic()).add_evidence(log_ratio, threshold)
            if index in topics and topics[index].evidence:
                surprises[index] = math.log(odds[index])
        if not surprises:
            return []
        self._state.recent_answers.append(_Answer(trial_id=feedback.trial_id, surprises=surprises))
        self._recent_requests.append(request)
        return self._hold_recent_answers(threshold)

    def is_retractable(self, request: EncodedUtterance) -> bool:
        """Return whether a run could still retract an earlier answer to the text of `request`."""
        return any(recent.text_hash == request.text_hash for recent in self._recent_requests)

    def get_held_runs(self) -> dict[int, HeldRun]:
        return {
            index: HeldRun(
                topic.held_ids, topic.is_in_run and len(topic.held_ids) >= MIN_ALERT_COUNT
            )
            for index, topic in self._state.topics.items()
            if topic.held_ids
        }

    def remap_classes(self, class_indices: IndexArray) -> None:
        """Remap as `Ranker.remap_classes` does. A merge ends the runs of the merged classes."""
        new: list[int] = class_indices.tolist()
        sizes = Counter(index for index in new if index >= 0)
        unmerged = {old: index for old, index in enumerate(new) if sizes[index] == 1}
        old_topics, self._state.topics = self._state.topics, {}
        for old, topic in old_topics.items():
            if old in unmerged:
                self._state.topics[new[old]] = topic
            elif new[old] >= 0:
                self._state.topics.setdefault(new[old], _Topic()).held_ids += topic.held_ids
        for answer in self._state.recent_answers:
            answer.surprises = {
                unmerged[old]: value for old, value in answer.surprises.items() if old in unmerged
            }

    def save(self) -> Arrays:
        return {"contradictions": pack_json(self._state), **save_requests(self._recent_requests)}

    def load(self, checkpoint: CheckpointReader, class_count: int, dimension: int) -> None:
        state = self._state = checkpoint.read_json("contradictions", _State)
        if not all(0 <= index < class_count for index in state.topics):
            raise CheckpointError("the model's 'contradictions' name an unknown class")
        self._recent_requests = load_requests(checkpoint, len(state.recent_answers), dimension)

    def _hold_recent_answers(self, threshold: float) -> list[EncodedUtterance]:
        """Move the recent answers that pass over a class in a run to that run, and return them.

        The further a run's evidence exceeds `threshold`, the less surprising an answer need be.
        Each false answer that is learned would make the next one look honest.
        """
        runs = {index: topic for index, topic in self._state.topics.items() if topic.is_in_run}
        answers, requests, held_requests = [], [], []
        for answer, request in zip(self._state.recent_answers, self._recent_requests, strict=True):
            scores = {
                i: runs[i].evidence + value for i, value in answer.surprises.items() if i in runs
            }
            if scores and max(scores.values()) > threshold:
                run = runs[max(scores, key=scores.__getitem__)]
                run.held_ids.append(answer.trial_id)
                del run.held_ids[:-HELD_CAPACITY]
                held_requests.append(request)
            else:
                answers.append(answer)
                requests.append(request)
        self._state.recent_answers = answers[-RECENT_CAPACITY:]
        self._recent_requests = requests[-RECENT_CAPACITY:]
        return held_requests


def _compute_run_threshold(class_count: int) -> float:
    """Return the evidence that starts a run, which is more than one answer can give."""
    return math.log(_POISONED_FRACTION / _CARELESS_RATE + _RUN_RATIO_PER_CLASS * class_count)


def compute_odds_against_answer(
    feedback: Feedback, logits: Float64Array, counts: Float64Array, in_domain_probability: float
) -> Float64Array:
    """Return each class's probability over that of `feedback`, or 0 if the caller may mean it.

    `logits` and `counts` have each class's score for the request and its sample count. A refusal
    is no surprise to the extent that `in_domain_probability` is below 1.
    """
    probabilities = in_domain_probability * np.exp(logits - np.logaddexp.reduce(logits))
    is_consistent = np.full(len(logits), feedback.chosen is None)
    is_consistent[list(feedback.offered)] = False
    if feedback.chosen is not None:
        is_consistent[feedback.chosen] = True
    optimistic = probabilities * np.exp(_UNCERTAINTY_LOGITS / np.maximum(counts, 1))
    honest_probability = (
        optimistic[is_consistent].sum() + 1 - in_domain_probability + _CARELESS_RATE
    )
    return np.where(is_consistent, 0, probabilities / honest_probability)
