"""The paper's experiment: progressive validation on labelled utterances with simulated feedback."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Decision, Policy, Trial, Utterance

LabelledUtterance = tuple[Utterance, str]

TAIL_SIZE = 2_000
REJECTION_RATE = 0.3


@dataclass(frozen=True)
class ReplayOutcome:
    destination: str
    """The true label."""
    decision: Decision

    @property
    def correct(self) -> bool:
        return self.offered[:1] == (self.destination,)

    @property
    def offered(self) -> tuple[str, ...]:
        """The options presented, or all options if the caller was not prompted."""
        options = self.decision.options[: self.decision.prompt_option_count or None]
        return tuple(option.destination for option in options)


@dataclass(frozen=True)
class ReplaySummary:
    """Accuracy metrics from 0 to 1. The `last` metrics cover the final `tail_size` trials."""

    whole: float
    """Top-1 accuracy over the whole sequence: the paper's Tables 1 and 2."""
    last: float
    """Top-1 accuracy over the last trials: Tables 3 and 4."""
    last_accepted: float
    """The same after rejecting the 30% with the lowest margin: Tables 5 and 6."""
    last_offered: float
    """Top-k accuracy over the last trials."""
    last_options: float
    """Mean number of options presented over the last trials (a count, not a fraction)."""


def replay_calls(
    model: RoutingModel,
    calls: Iterable[LabelledUtterance],
    k: int | None,
    examples: Iterable[LabelledUtterance] = (),
) -> Iterator[ReplayOutcome]:
    """Train `model` on `examples`, then yield the outcome of each of `calls` before learning it.

    A `k` of None offers every destination. A destination's first appearance in `calls` is a
    definitional trial and counts as an error.
    """
    known: dict[str, None] = {}
    for utterance, destination in examples:
        known[destination] = None
        model.learn(Trial(utterance, destination), k or len(known))
    for utterance, destination in calls:
        policy = Policy(k or max(1, len(known)), fixed_k=True)
        outcome = ReplayOutcome(destination, model.decide(utterance, policy, list(known)))
        yield outcome
        if destination in known:
            chosen = destination if destination in outcome.offered else None
            model.learn(Trial(utterance, chosen, outcome.offered), policy.k)
        else:
            known[destination] = None
            model.learn(Trial(utterance, destination), policy.k)


def summarize_outcomes(
    outcomes: Sequence[ReplayOutcome], tail_size: int = TAIL_SIZE
) -> ReplaySummary:
    """Return accuracy metrics over all `outcomes` and over the last `tail_size`."""
    if not outcomes:
        raise ValueError("there are no trials to summarize")
    tail = outcomes[-tail_size:]
    by_margin = sorted(tail, key=lambda outcome: outcome.decision.margin)
    accepted = by_margin[int(REJECTION_RATE * len(tail)) :]
    return ReplaySummary(
        whole=_compute_accuracy(outcomes),
        last=_compute_accuracy(tail),
        last_accepted=_compute_accuracy(accepted),
        last_offered=sum(outcome.destination in outcome.offered for outcome in tail) / len(tail),
        last_options=sum(len(step.offered) for step in tail) / len(tail),
    )


def compute_learning_curve(
    outcomes: Sequence[ReplayOutcome], point_count: int = 100
) -> list[tuple[int, float]]:
    """Return (trial count, cumulative accuracy) at `point_count` even steps: Figures 1-8."""
    correct_counts = np.cumsum([outcome.correct for outcome in outcomes])
    ends = sorted(
        {
            -(-len(outcomes) * point_index // point_count)
            for point_index in range(1, point_count + 1)
        }
        - {0}
    )
    return [(end, float(correct_counts[end - 1] / end)) for end in ends]


def _compute_accuracy(outcomes: Sequence[ReplayOutcome]) -> float:
    return sum(outcome.correct for outcome in outcomes) / len(outcomes)
