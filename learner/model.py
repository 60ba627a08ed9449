"""A router's model: the ranker, its calibration and its decision thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, Self, get_args

import numpy as np
from pydantic import BaseModel

from callrouter.learner.alshawi import AlshawiRanker, assign_credit
from callrouter.learner.checkpoint import (
    FORMAT_VERSION,
    CheckpointError,
    CheckpointReader,
    pack_json,
    serialize_arrays,
)
from callrouter.learner.decision_policy import SPOT_CHECK_RATE, DecisionPolicy
from callrouter.learner.default.kernel_ranker import KernelRanker
from callrouter.learner.drift_detection import CusumDriftDetector
from callrouter.learner.migration import migrate_checkpoint
from callrouter.learner.priors import Priors
from callrouter.learner.ranker import Feedback, Ranker, RankerTraits, Scores
from callrouter.learner.rate_limiting import CallerFeedback, FeedbackRateLimiter
from callrouter.learner.spelling import SpellingCorrector
from callrouter.learner.trial import Decision, Policy, Trial, Utterance
from callrouter.learner.window import MIN_CALLS, WINDOW_SIZE

__all__ = [
    "ALGORITHMS",
    "DEFAULT_ALGORITHM",
    "EMBEDDING_ALGORITHMS",
    "MIN_CALLS",
    "SPOT_CHECK_RATE",
    "WINDOW_SIZE",
    "Algorithm",
    "CheckpointError",
    "RoutingModel",
    "assign_credit",
    "get_ranker_traits",
]

Algorithm = Literal[
    "default", "additive", "modified_additive", "multiplicative", "modified_multiplicative"
]
ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
DEFAULT_ALGORITHM: Algorithm = "default"

_RANKER_FACTORIES: dict[Algorithm, Callable[[], Ranker]] = {
    "default": KernelRanker,
    "additive": lambda: AlshawiRanker(multiplicative=False, modified=False),
    "modified_additive": lambda: AlshawiRanker(multiplicative=False, modified=True),
    "multiplicative": lambda: AlshawiRanker(multiplicative=True, modified=False),
    "modified_multiplicative": lambda: AlshawiRanker(multiplicative=True, modified=True),
}


@cache
def get_ranker_traits(algorithm: Algorithm) -> RankerTraits:
    """Return the traits of the ranker that implements `algorithm`."""
    return _RANKER_FACTORIES[algorithm]().traits


EMBEDDING_ALGORITHMS = tuple(name for name in ALGORITHMS if get_ranker_traits(name).uses_embeddings)
"""The algorithms whose models and rankings are valid for one encoder only."""


class _Header(BaseModel):
    algorithm: Algorithm
    destinations: list[str]


class RoutingModel:
    """An online classifier whose state is a deterministic function of the trial sequence.

    Concurrent `decide` calls are safe; `learn` needs exclusive access.
    """

    def __init__(self, algorithm: Algorithm = DEFAULT_ALGORITHM) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"unknown algorithm {algorithm!r}: use one of {', '.join(ALGORITHMS)}")
        self.algorithm = algorithm
        self.traits = get_ranker_traits(algorithm)
        self.migrated = False
        """Whether it was loaded from an older format, which omits some of the trials' data."""
        self._ranker = _RANKER_FACTORIES[algorithm]()
        self._class_indices: dict[str, int] = {}
        self._decision_policy = DecisionPolicy()
        self._spelling_corrector = SpellingCorrector()
        self._rate_limiter = FeedbackRateLimiter()
        self._drift_detector = CusumDriftDetector()

    def decide(
        self,
        utterance: Utterance,
        policy: Policy,
        candidates: Sequence[str],
        random_draw: float = 1.0,
        priors: Priors | None = None,
    ) -> Decision:
        """Rank `candidates` for `utterance` and return the decision. Ties keep their order.

        Other destinations keep their probability mass, so a call for a paused destination is not
        routed to the runner-up. `random_draw` is uniform on [0, 1] and selects spot checks.
        Alshawi's rules ignore `priors` and always present all k options.
        """
        if not candidates:
            return Decision("reject", 0.0, (), reason="unsure")
        scores, known = self._score(utterance, policy.k, priors)
        candidate_indices = {name: known.get(name, len(known)) for name in candidates}
        if self.traits.presents_all_options:
            policy = replace(policy, fixed_k=True)
        return self._decision_policy.decide(scores, candidate_indices, policy, random_draw)

    def count_options_to_present(self, probabilities: Sequence[float]) -> int:
        """Return how many options to present, given their descending `probabilities`."""
        return self._decision_policy.option_threshold.count_options_to_present(probabilities)

    def count_samples(self, destinations: Sequence[str]) -> float:
        """Return the total weight of the examples and confirmed calls of `destinations`."""
        indices = self._class_indices
        return self._ranker.count_samples([indices[d] for d in destinations if d in indices])

    def correct_spelling(
        self, words: Sequence[str], is_common: Callable[[str], bool]
    ) -> tuple[str, ...]:
        """Return `words` with typos of example words corrected, skipping those that `is_common`."""
        return self._spelling_corrector.correct_spelling(
            words, [word for word in words if not is_common(word)]
        )

    def learn(self, trial: Trial, k: int) -> None:
        """Update the model from `trial`. `k` is the option count in Alshawi's update rules."""
        if trial.chosen is None and not trial.offered:
            raise ValueError("an example needs a destination")
        # `self._class_indices` is replaced only once the ranker has accepted the utterance.
        class_indices = self._class_indices
        for name in (*trial.offered, trial.chosen):
            if name is not None and name not in class_indices:
                class_indices = class_indices | {name: len(class_indices)}
        chosen = None if trial.chosen is None else class_indices[trial.chosen]
        offered = [class_indices[name] for name in trial.offered]
        if trial.correction and chosen is not None and chosen not in offered:
            self._ranker.learn_correction(trial.utterance, chosen, k)
            self._set_class_indices(class_indices)
        elif offered:
            self._learn_call(trial, chosen, offered, class_indices, k)
        elif chosen is not None:
            self._ranker.learn_example(trial.utterance, chosen, k)
            self._set_class_indices(class_indices)
            self._spelling_corrector.add_words(trial.utterance.words, chosen)

    def compute_centered_logits(
        self, utterance: Utterance, priors: Priors | None = None
    ) -> dict[str, float]:
        """Return each destination's logit for `utterance`, minus the mean logit."""
        scores, known = self._score(utterance, Policy().k, priors)
        logits = scores.logits[:-1]
        return dict(zip(known, (logits - logits.sum() / max(1, len(known))).tolist(), strict=True))

    def remove_destination(self, destination: str) -> None:
        self._replace_destination(destination, None)

    def merge_destinations(self, source: str, into: str) -> None:
        """Merge what was learned for `source` into the destination `into`."""
        if into not in self._class_indices:
            self._class_indices = {
                into if n == source else n: i for n, i in self._class_indices.items()
            }
        elif source != into:
            self._replace_destination(source, into)

    def compute_coverage(self, precisions: Sequence[float]) -> list[float]:
        """Return the fraction of recent calls that could be routed at each of `precisions`."""
        return [
            self._decision_policy.calibration.find_precision_threshold(precision)[1]
            for precision in precisions
        ]

    def get_decline_alerts(self) -> dict[str, float]:
        """Return the recent decline rate of each destination with drift or an ongoing held run."""
        runs = self._ranker.get_held_runs()
        return {
            name: self._drift_detector.get_decline_rate(index)
            for name, index in self._class_indices.items()
            if self._drift_detector.has_drifted(index)
            or (index in runs and runs[index].is_alerting)
        }

    def get_held_trial_ids(self) -> dict[str, list[str]]:
        """Return the ids of the trials held for review, by the destination that they contradict."""
        names, runs = list(self._class_indices), self._ranker.get_held_runs()
        return {names[index]: list(run.trial_ids) for index, run in runs.items()}

    def to_bytes(self) -> bytes:
        header = _Header(algorithm=self.algorithm, destinations=list(self._class_indices))
        arrays = {"header": pack_json(header)}
        for component in (
            self._ranker,
            self._decision_policy,
            self._rate_limiter,
            self._drift_detector,
            self._spelling_corrector,
        ):
            arrays |= component.save()
        return serialize_arrays(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Load `data` in this or an older format. Raises CheckpointError if it is invalid."""
        checkpoint = CheckpointReader(data)
        header = checkpoint.read_json("header", _Header)
        model = cls(header.algorithm)
        model._class_indices = {
            name: class_index for class_index, name in enumerate(header.destinations)
        }
        if len(model._class_indices) < len(header.destinations):
            raise CheckpointError("the model names a destination twice")
        class_count = len(model._class_indices)
        model.migrated = checkpoint.version < FORMAT_VERSION
        migrate_checkpoint(checkpoint, class_count, model.traits)
        model._ranker.load(checkpoint, class_count)
        model._drift_detector.load(checkpoint, class_count)
        model._spelling_corrector.load(checkpoint, class_count)
        model._decision_policy.load(checkpoint)
        model._rate_limiter.load(checkpoint)
        return model

    def _learn_call(
        self,
        trial: Trial,
        chosen: int | None,
        offered: list[int],
        class_indices: dict[str, int],
        k: int,
    ) -> None:
        caller = None if trial.correction else trial.caller
        caller_feedback = CallerFeedback(caller, trial.utterance.words, chosen == offered[0])
        is_allowed = self._rate_limiter.is_allowed(caller_feedback)
        if self.traits.filters_feedback and not is_allowed:
            return
        caller_weight = 1 - self._rate_limiter.get_spent_fraction(caller)
        feedback = Feedback(chosen, offered, trial.id, caller_weight, trial.correction)
        scores = self._ranker.learn_call(trial.utterance, feedback, k)
        self._set_class_indices(class_indices)
        if is_allowed:
            novelty_weight = self._rate_limiter.add_feedback(caller_feedback)
            self._decision_policy.update_calibration(
                scores, chosen, offered, trial.weight, novelty_weight
            )
            topic = offered[0] if scores.topic is None else scores.topic
            if topic in offered:
                self._drift_detector.add_answer(topic, topic == chosen)

    def _score(
        self, utterance: Utterance, k: int, priors: Priors | None
    ) -> tuple[Scores, dict[str, int]]:
        """Return the scores, and the class index of each destination that has its own score."""
        known = dict(self._class_indices)
        indexed_priors = (
            priors.index_by_class(known) if priors and self.traits.uses_embeddings else None
        )
        return self._ranker.score(utterance, k, indexed_priors), known

    def _set_class_indices(self, class_indices: dict[str, int]) -> None:
        self._class_indices = class_indices
        self._drift_detector.resize(len(class_indices))

    def _replace_destination(self, removed: str, merge_target: str | None) -> None:
        if removed not in self._class_indices:
            return
        previous_names = list(self._class_indices)
        self._class_indices = {
            name: i for i, name in enumerate(n for n in previous_names if n != removed)
        }
        target_index = -1 if merge_target is None else self._class_indices[merge_target]
        class_indices = np.array(
            [self._class_indices.get(name, target_index) for name in previous_names]
        )
        self._ranker.remap_classes(class_indices)
        self._drift_detector.remap_classes(class_indices)
        self._spelling_corrector.remap_classes(class_indices)
