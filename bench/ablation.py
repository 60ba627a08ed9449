"""The learner's metrics with other values of its constants, on the training splits.

python -m bench.ablation DATA "" calibration._PRIOR_WEIGHT=0.01 default.neighbours._SHRINKAGE=2

Each argument is one variant: assignments to constants of `learner`, with commas between them. The
empty one is the learner as it is. A constant that another module imports keeps its value there.
"""

import importlib
import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from bench.label_poisoning import apply_attack, build_scenarios, choose_poisoned_label, reject_all
from bench.learner_fitting.scenarios import LARGE_DATASETS, Calls, load_training_split
from bench.learning_data import print_row, shuffle_calls, take_per_destination
from bench.router_simulation import RouterSimulation, compute_accuracy, compute_action_rate
from callrouter.learner.trial import Policy

CALL_COUNT, NOISE_RATE, PAIR_COUNT = 1_500, 0.05, 4
POLICIES = Policy(1), Policy(3, precision=0.95), Policy(3, rejection_rate=0.2)
"""Each is run on another order of the calls."""
MAX_ALERT_DELAY = 40

Metrics = Iterator[tuple[str, float]]


def measure_honest_calls(calls: Calls, policy: Policy, seed: int) -> Metrics:
    calls = shuffle_calls(calls, seed)
    router = RouterSimulation(policy, NOISE_RATE).train_examples(take_per_destination(calls, 2))
    steps, alerts = [], set[str]()
    for start in range(-CALL_COUNT, 0, 50):
        steps += router.simulate_calls(calls[start:][:50])
        alerts |= router.model.get_decline_alerts().keys()
    yield "first option right", 100 * compute_accuracy(steps)
    yield "Brier score", 100 * np.mean([(s.decision.confidence - s.correct) ** 2 for s in steps])
    yield "false alerts", len(alerts)
    if policy.precision:
        routed = [step for step in steps if step.decision.action == "route"]
        yield "routed", 100 * len(routed) / len(steps)
        yield "routed right", 100 * compute_accuracy(routed)
        offers = [step for step in steps if step.decision.action == "offer"]
        yield "options asked", np.mean([step.decision.prompt_option_count for step in offers])
    elif policy.rejection_rate:
        yield "rejected", 100 * compute_action_rate(steps[CALL_COUNT // 2 :], "reject")
    else:
        yield from measure_alert_delays(router, calls)


def measure_alert_delays(router: RouterSimulation, calls: Calls) -> Metrics:
    """Yield how many refusals of one destination's requests raise its alert."""
    for name in list(router.known)[: 2 * PAIR_COUNT]:
        copy, own_calls = router.copy(), [call for call in calls if call[1] == name]
        delay = 0
        while delay < MAX_ALERT_DELAY and name not in copy.model.get_decline_alerts():
            apply_attack(copy, [own_calls[delay % len(own_calls)]], reject_all, 1)
            delay += 1
        yield "refusals to an alert", delay


def measure_attacks(calls: Calls, k: int) -> Metrics:
    """Yield the points that 40 false answers cost a small router, by an unknown or known caller."""
    for scenario in build_scenarios(calls, "small", k, PAIR_COUNT):
        for label, caller in ("lost to anyone", None), ("lost to one caller", "one"):
            attack_calls = scenario.attack_calls
            yield label, scenario.measure_accuracy_loss(attack_calls, choose_poisoned_label, caller)


def measure_variant(data_directory: Path, assignments: str) -> dict[str, float]:
    """Return the mean of each metric while `assignments` hold."""
    values: dict[str, list[float]] = {}
    with ExitStack() as patches:
        for assignment in filter(None, assignments.split(",")):
            path, value = assignment.split("=")
            module, name = f"callrouter.learner.{path}".rsplit(".", 1)
            target = importlib.import_module(module)
            patches.enter_context(patch.object(target, name, json.loads(value)))
        for dataset in LARGE_DATASETS:
            calls = load_training_split(data_directory, dataset)
            runs = [measure_honest_calls(calls, policy, n) for n, policy in enumerate(POLICIES)]
            for run in *runs, measure_attacks(calls, 1), measure_attacks(calls, 3):
                for label, value in run:
                    values.setdefault(label, []).append(value)
    return {label: float(np.mean(each)) for label, each in values.items()}


def main(data_directory: Path, variants: list[str]) -> None:
    for index, assignments in enumerate(variants):
        metrics = measure_variant(data_directory, assignments)
        if not index:
            print_row(["variant", *metrics], header=True)
        print_row([assignments or "as shipped", *(f"{value:.2f}" for value in metrics.values())])


if __name__ == "__main__":
    typer.run(main)
