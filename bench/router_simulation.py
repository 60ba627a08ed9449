"""Simulates a router with noisy caller feedback, which is given only on offered options."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from callrouter.learner.model import RoutingModel
from callrouter.learner.replay import LabelledUtterance, ReplayOutcome
from callrouter.learner.trial import Policy, Trial


@dataclass
class RouterSimulation:
    policy: Policy
    noise_rate: float = 0.0
    """The fraction of callers who answer "the first" or "none" at random, ignoring the options."""
    answer_rejected: bool = False
    model: RoutingModel = field(default_factory=RoutingModel)
    known: dict[str, None] = field(default_factory=dict)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def copy(self) -> "RouterSimulation":
        return deepcopy(self)

    def train_examples(self, examples: Iterable[LabelledUtterance]) -> "RouterSimulation":
        for utterance, destination in examples:
            self.known[destination] = None
            self.model.learn(Trial(utterance, destination), self.policy.k)
        return self

    def predict_calls(self, calls: Iterable[LabelledUtterance]) -> list[ReplayOutcome]:
        """Return the outcomes of `calls` without training."""
        candidates = list(self.known)
        return [
            ReplayOutcome(
                destination,
                self.model.decide(utterance, self.policy, candidates, self.random.random()),
            )
            for utterance, destination in calls
        ]

    def simulate_calls(self, calls: Iterable[LabelledUtterance]) -> list[ReplayOutcome]:
        """Return the outcomes of `calls`, training on feedback.

        A destination's first call becomes its example.
        """
        steps = []
        for utterance, destination in calls:
            [step] = self.predict_calls([(utterance, destination)])
            steps.append(step)
            if destination not in self.known:
                self.train_examples([(utterance, destination)])
            elif step.decision.action == "offer" or self.answer_rejected:
                trial = Trial(
                    utterance, self._simulate_choice(step), step.offered, step.decision.weight
                )
                self.model.learn(trial, self.policy.k)
        return steps

    def _simulate_choice(self, step: ReplayOutcome) -> str | None:
        draw = self.random.random()
        if draw < self.noise_rate:
            return step.offered[0] if draw < self.noise_rate / 2 else None
        return step.destination if step.destination in step.offered else None


def compute_accuracy(steps: Sequence[ReplayOutcome]) -> float:
    return float(np.mean([step.correct for step in steps]))


def compute_action_rate(steps: Sequence[ReplayOutcome], action: str) -> float:
    return float(np.mean([step.decision.action == action for step in steps]))
