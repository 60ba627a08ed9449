"""Robustness of the default learner to noise, skew and drift. In percent, on one call order.

python -m bench.learning_robustness DATA banking77 hwu64 [--only skew,careless]
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import typer
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from bench.learning_data import (
    format_percent,
    load_dataset,
    print_row,
    shuffle_calls,
    take_per_destination,
)
from bench.router_simulation import RouterSimulation, compute_accuracy, compute_action_rate
from callrouter.learner.default.embedding import BUCKET_COUNT, hash_text_ngrams
from callrouter.learner.replay import TAIL_SIZE, LabelledUtterance, ReplayOutcome
from callrouter.learner.trial import Policy

MetricRows = Iterator[tuple[str, str]]


class RobustnessBenchmark:
    """Each `measure_` method yields metrics. By default, rejected calls get no feedback."""

    def __init__(self, calls: list[LabelledUtterance], off_topic: list[LabelledUtterance]) -> None:
        self._calls, self._off_topic = calls, off_topic
        self._names = list(dict.fromkeys(name for _, name in calls))
        self._get_simulation = cache(self._simulate_calls)

    def measure_careless(self) -> MetricRows:
        """Measure label noise over three call orders, whose variance is as large as the effect."""
        orders = [shuffle_calls(self._calls, seed)[: 2 * TAIL_SIZE] for seed in range(3)]
        for k in 1, 3:
            for noise_rate in 0.0, 0.1:
                runs = [
                    RouterSimulation(Policy(k), noise_rate).simulate_calls(calls)
                    for calls in orders
                ]
                means = np.mean(
                    [(compute_accuracy(run), compute_accuracy(run[-TAIL_SIZE:])) for run in runs],
                    axis=0,
                )
                label = f"k={k}, {noise_rate:.0%} careless: first 4,000 calls / their last 2,000"
                yield label, format_percent(*means)

    def measure_calibration(self) -> MetricRows:
        for k in 1, 3:
            steps = self._get_simulation(k)[1]
            errors = map(_compute_calibration_error, (steps, steps[:1000], steps[-TAIL_SIZE:]))
            yield (
                f"k={k}, calibration error: whole / first 1,000 / last 2,000",
                format_percent(*errors),
            )

    def measure_newcomer(self) -> MetricRows:
        """Ten destinations are held back, and each joins a copy of the grown router."""
        sizes = Counter(name for _, name in self._calls)
        held_out_names = [name for name in self._names if sizes[name] > 60][-10:]
        others = [call for call in self._calls if call[1] not in held_out_names]
        for k in 1, 3:
            trained, metrics = RouterSimulation(Policy(k)), []
            trained.simulate_calls(others[:-400][:5_000])
            for name in held_out_names:
                destination_calls, simulation = (
                    self._get_calls(name),
                    trained.copy().train_examples(self._get_calls(name)[:1]),
                )
                early = []
                for i, call in enumerate(destination_calls[1:21]):
                    early += simulation.simulate_calls(
                        [call, *others[-400:][20 * i : 20 * i + 20]]
                    )[:1]
                asked = [s.decision.action == "offer" and name in s.offered for s in early]
                metrics.append(
                    [
                        float(np.mean(asked)),
                        compute_accuracy(simulation.predict_calls(destination_calls[21:])),
                    ]
                )
            offered, recall = np.transpose(metrics)
            yield (
                f"k={k}, new destination offered on its first 20 calls",
                format_percent(offered.mean()),
            )
            yield (
                f"k={k}, its recall after them: mean / worst",
                format_percent(recall.mean(), min(recall)),
            )

    def measure_skew(self) -> MetricRows:
        """Traffic follows Zipf's law, without repeats, and its order reverses halfway."""
        rng, half = np.random.default_rng(0), len(self._calls) // 2
        phases = []
        for pool, names in (
            (self._calls[:half], self._names),
            (self._calls[half:], self._names[::-1]),
        ):
            probability = {name: min(1, 8 / rank) for rank, name in enumerate(names, 1)}
            phases.append([call for call in pool if rng.random() < probability[call[1]]])
        for k in 1, 3:
            simulation = RouterSimulation(Policy(k))
            before, after = map(simulation.simulate_calls, phases)
            metrics = map(compute_accuracy, (before[-500:], after[:500], after[-500:]))
            label = "500 calls before it shifts / just after / at the end"
            yield f"k={k}, skewed traffic: {label}", format_percent(*metrics)

    def measure_examples(self) -> MetricRows:
        held_out, pool = self._calls[-TAIL_SIZE:], self._calls[:-TAIL_SIZE]
        # No destination of these sets has 500 rows, so the last case joins them in fives.
        group = {name: str(i // 5) for i, name in enumerate(self._names)}
        grouped, grouped_out = ([(u, group[name]) for u, name in c] for c in (pool, held_out))
        for label, examples, tests in [
            ("5 examples each", take_per_destination(pool, 5), held_out),
            ("50 examples each", take_per_destination(pool, 50), held_out),
            (
                "500 examples each, destinations joined in fives",
                take_per_destination(grouped, 500),
                grouped_out,
            ),
        ]:
            orders = sorted(examples, key=lambda call: call[1]), examples
            metrics = [
                compute_accuracy(
                    RouterSimulation(Policy()).train_examples(order).predict_calls(tests)
                )
                for order in orders
            ]
            batch = _compute_batch_accuracy(examples, tests)
            yield f"{label}: sorted / shuffled / batch classifier", format_percent(*metrics, batch)

    def measure_scope(self) -> MetricRows:
        simulation, steps = self._get_simulation(3)
        few_shot = RouterSimulation(Policy()).train_examples(
            take_per_destination(self._calls[:-TAIL_SIZE], 5)
        )
        for label, router, in_domain_steps in [
            ("grown router", simulation, steps[-TAIL_SIZE:]),
            ("5 examples each", few_shot, few_shot.predict_calls(self._calls[-TAIL_SIZE:])),
        ]:
            rates = (
                compute_action_rate(router.predict_calls(self._off_topic), "reject"),
                compute_action_rate(in_domain_steps, "reject"),
            )
            yield f"{label}, rejected: off-topic / good", format_percent(*rates)
        yield (
            "good calls rejected among the first 1,000",
            format_percent(compute_action_rate(steps[100:1000], "reject")),
        )
        for k in 1, 3:
            yield (
                f"k={k}, whole / last 2,000",
                _format_overall_and_recent(self._get_simulation(k)[1]),
            )
            steps = RouterSimulation(Policy(k), answer_rejected=True).simulate_calls(self._calls)
            yield (
                f"k={k}, were rejected calls answered: whole / last 2,000",
                _format_overall_and_recent(steps),
            )

    def measure_routing(self) -> MetricRows:
        for precision in 0.97, 0.99:
            steps = RouterSimulation(Policy(precision=precision)).simulate_calls(self._calls)
            routed = [step for step in steps if step.decision.action == "route"]
            metrics = (
                compute_accuracy(routed),
                compute_action_rate(steps[-TAIL_SIZE:], "route"),
                compute_accuracy(steps[-TAIL_SIZE:]),
            )
            label = "routed right / routed of last 2,000 / first option of last 2,000"
            yield f"precision {precision}: {label}", format_percent(*metrics)

    def _get_calls(self, name: str) -> list[LabelledUtterance]:
        return [call for call in self._calls if call[1] == name]

    def _simulate_calls(self, k: int) -> tuple[RouterSimulation, list[ReplayOutcome]]:
        simulation = RouterSimulation(Policy(k))
        return simulation, simulation.simulate_calls(self._calls)


MEASUREMENTS = ",".join(
    name.removeprefix("measure_") for name in vars(RobustnessBenchmark) if name[0] != "_"
)


def _compute_batch_accuracy(
    examples: list[LabelledUtterance], tests: list[LabelledUtterance]
) -> float:
    """Logistic regression on the same vectors and n-grams, at its best of two penalties."""

    def build_feature_matrix(calls: list[LabelledUtterance]) -> sparse.csr_matrix:
        grams = [hash_text_ngrams(utterance.words) for utterance, _ in calls]
        sizes = [len(row) for row in grams]
        values = np.repeat(0.5 / np.sqrt(sizes), sizes)
        bags = sparse.csr_matrix(
            (values, np.concatenate(grams), np.cumsum([0, *sizes])), (len(calls), BUCKET_COUNT)
        )
        return sparse.hstack([np.array([u.vector for u, _ in calls]), bags], "csr", np.float32)

    train, test = build_feature_matrix(examples), build_feature_matrix(tests)
    return max(
        float(
            LogisticRegression(C=c, max_iter=500, tol=1e-3 / c**0.5)
            .fit(train, [name for _, name in examples])
            .score(test, [name for _, name in tests])
        )
        for c in (10, 100)
    )


def _compute_calibration_error(steps: Sequence[ReplayOutcome]) -> float:
    """Expected calibration error of the first option, over ten bins of equal width."""
    confidences = np.array([step.decision.confidence for step in steps])
    gaps = confidences - [step.correct for step in steps]
    return float(
        np.abs(np.bincount(np.minimum(confidences * 10, 9).astype(int), gaps)).sum() / len(steps)
    )


def _format_overall_and_recent(steps: list[ReplayOutcome]) -> str:
    return format_percent(compute_accuracy(steps), compute_accuracy(steps[-TAIL_SIZE:]))


def main(
    data: Path,
    name: str,
    off_topic: str,
    only: str = MEASUREMENTS,
    order: int = 0,
) -> None:
    benchmark = RobustnessBenchmark(
        shuffle_calls(load_dataset(data, name), order),
        shuffle_calls(load_dataset(data, off_topic), 0)[:1000],
    )
    print_row(["measure", name], header=True)
    for measure in only.split(","):
        for row in getattr(benchmark, f"measure_{measure}")():
            print_row(row)


if __name__ == "__main__":
    typer.run(main)
