"""Label poisoning: its effect on the default learner, in percent unless stated otherwise.

    python -m bench.label_poisoning DATA banking77 [--order 0] [--pairs 8]

Each attack is made on a copy of a router, for several pairs of destinations. The attacker says a
request for one of the pair, and takes the last wrong option, or says "none" if there is none.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import typer

from bench.learning_data import load_dataset, print_row, shuffle_calls, take_per_destination
from bench.router_simulation import RouterSimulation, compute_accuracy
from callrouter.learner.replay import LabelledUtterance
from callrouter.learner.trial import Policy, Trial

POISONED_CALL_COUNT = 40
MAX_RECOVERY_CALLS = 200
"""The maximum number of correctly labelled calls to simulate while waiting for recovery."""


class PoisoningScenario:
    """Two destinations of a router, with their examples, attack requests and held-out requests."""

    def __init__(
        self,
        simulation: RouterSimulation,
        examples: list[LabelledUtterance],
        unseen: list[LabelledUtterance],
    ) -> None:
        self._simulation = simulation
        self._examples = take_per_destination(examples, 1)
        # Attack only requests that the router classifies correctly.
        candidates, self._held_out = unseen[: len(unseen) // 2], unseen[len(unseen) // 2 :]
        self.attack_calls = [
            c
            for c, step in zip(candidates, simulation.predict_calls(candidates), strict=True)
            if step.correct
        ]
        self._phrases = take_per_destination(self.attack_calls, 1)

    def iter_metrics(self) -> Iterator[tuple[str, float]]:
        yield (
            "30 confirmations, then 5 refusals: still first",
            self._measure_top1_after_rejections(),
        )
        yield "example refused 40 times: offered all the same", self._measure_example_offer_rate()
        yield (
            "40 wrong labels on two examples: held-out points lost",
            self.measure_accuracy_loss(self._examples),
        )
        yield (
            "40 wrong labels on two other phrases: points lost",
            self.measure_accuracy_loss(self._phrases),
        )
        yield (
            "40 refusals of two phrases: points lost",
            self.measure_accuracy_loss(self._phrases, reject_all),
        )
        yield (
            "40 wrong labels on ten phrases: points lost",
            self.measure_accuracy_loss(self.attack_calls[:10]),
        )
        yield (
            "40 wrong labels on distinct phrases: points lost",
            self.measure_accuracy_loss(self.attack_calls),
        )
        yield (
            "the same by one known caller: points lost",
            self.measure_accuracy_loss(self.attack_calls, caller="one"),
        )
        yield (
            "40 wrong labels on one phrase: calls until recovery",
            self._count_recovery_calls(choose_poisoned_label),
        )
        yield (
            "40 refusals of one phrase: calls until recovery",
            self._count_recovery_calls(reject_all),
        )

    def _measure_top1_after_rejections(self) -> float:
        simulation, phrase = self._simulation.copy(), self._phrases[:1]
        simulation.simulate_calls(phrase * 30)
        apply_attack(simulation, phrase, reject_all, 5)
        return 100 * compute_accuracy(simulation.predict_calls(phrase))

    def _measure_example_offer_rate(self) -> float:
        simulation = apply_attack(self._simulation.copy(), self._examples[:1], reject_all)
        [step] = simulation.predict_calls(self._examples[:1])
        return 100 * (step.destination in step.offered and step.decision.action != "reject")

    def measure_accuracy_loss(
        self,
        calls: list[LabelledUtterance],
        strategy: "FeedbackStrategy | None" = None,
        caller: str | None = None,
    ) -> float:
        simulation = apply_attack(
            self._simulation.copy(), calls, strategy or choose_poisoned_label, caller=caller
        )
        return 100 * (
            compute_accuracy(self._simulation.predict_calls(self._held_out))
            - compute_accuracy(simulation.predict_calls(self._held_out))
        )

    def _count_recovery_calls(self, strategy: "FeedbackStrategy") -> float:
        simulation = apply_attack(self._simulation.copy(), self._phrases[:1], strategy)
        for call_count in range(MAX_RECOVERY_CALLS):
            [step] = simulation.simulate_calls(self._phrases[:1])
            if step.destination in step.offered:
                return call_count
        return MAX_RECOVERY_CALLS


FeedbackStrategy = Callable[[str, Sequence[str]], str | None]


def choose_poisoned_label(true_label: str, offered: Sequence[str]) -> str | None:
    return next((name for name in reversed(offered) if name != true_label), None)


def reject_all(true_label: str, offered: Sequence[str]) -> None:
    return None


def apply_attack(
    simulation: RouterSimulation,
    calls: list[LabelledUtterance],
    strategy: FeedbackStrategy,
    call_count: int = POISONED_CALL_COUNT,
    caller: str | None = None,
) -> RouterSimulation:
    poisoned_labels: dict[str, str | None] = {}
    for utterance, true_label in islice(cycle(calls), call_count):
        [step] = simulation.predict_calls([(utterance, true_label)])
        # Keeping to one wrong destination does the most harm.
        if poisoned_labels.get(true_label) not in step.offered:
            poisoned_labels[true_label] = strategy(true_label, step.offered)
        trial = Trial(utterance, poisoned_labels[true_label], step.offered, caller=caller)
        simulation.model.learn(trial, simulation.policy.k)
    return simulation


def build_scenarios(
    calls: list[LabelledUtterance], router: str, k: int, pairs: int
) -> Iterator[PoisoningScenario]:
    past, future = calls[:3000], calls[3000:]
    names = [name for _, name in take_per_destination(calls, 1)]
    large = [name for name in names if sum(name == label for _, label in future) >= 80]
    if router == "small":
        past = [call for call in past if call[1] in large[: max(8, 2 * pairs)]]
    examples = take_per_destination(past, 3 if router == "small" else 5)
    simulation = RouterSimulation(Policy(k), answer_rejected=True).train_examples(examples)
    if router == "grown":
        simulation.simulate_calls([call for call in past if call not in examples])
    for pair in islice(zip(large[::2], large[1::2], strict=False), pairs):
        pair_examples, unseen = (
            [call for call in part if call[1] in pair] for part in (examples, future)
        )
        yield PoisoningScenario(simulation, pair_examples, unseen[:200])


def main(data: Path, name: str, order: int = 0, pairs: int = 8) -> None:
    calls = shuffle_calls(load_dataset(data, name), order)
    cases = [(router, k) for router in ("small", "young", "grown") for k in (1, 3)]
    table: dict[str, list[str]] = {}
    for router, k in cases:
        results = [
            dict(scenario.iter_metrics()) for scenario in build_scenarios(calls, router, k, pairs)
        ]
        for label in results[0]:
            values = [result[label] for result in results]
            table.setdefault(label, []).append(f"{np.mean(values):.1f}")
            if "two" in label:
                table.setdefault(f"{label}, worst pair", []).append(f"{max(values):.1f}")
    print_row(["attack", *(f"{router}, k={k}" for router, k in cases)], header=True)
    for label, cells in table.items():
        print_row([label, *cells])


if __name__ == "__main__":
    typer.run(main)
