"""Compare a run with the committed baseline, and exit with status 1 if a metric is worse.

python -m bench.regression DATA [--model MODEL] [--only text] [--only phone-calls] [--update]
"""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter

from bench.learning_data import print_row
from bench.regression.answer_suites import measure_spoken_answers, measure_typed_answers
from bench.regression.metrics import Metric, NamedMetrics
from bench.regression.poisoning_suite import measure_poisoning
from bench.regression.routing_suites import (
    measure_calibration,
    measure_first_day,
    measure_new_destination,
    measure_off_topic,
    measure_online,
)
from bench.regression.speech_suite import measure_phone_calls
from bench.regression.workloads import Workloads
from callrouter.asr.models import DEFAULT_VOSK

Suite = Callable[[Workloads], NamedMetrics]
Results = dict[str, dict[str, Metric]]
"""Metrics by suite and name."""

TEXT_SUITES: dict[str, Suite] = {
    "first-day": measure_first_day,
    "online": measure_online,
    "new-destination": measure_new_destination,
    "off-topic": measure_off_topic,
    "calibration": measure_calibration,
    "poisoning": measure_poisoning,
    "typed-answers": measure_typed_answers,
}
SPEECH_SUITES: dict[str, Suite] = {
    "spoken-answers": measure_spoken_answers,
    "phone-calls": measure_phone_calls,
}
SUITES = TEXT_SUITES | SPEECH_SUITES
SELECTORS = {name: [name] for name in SUITES} | {
    "text": [*TEXT_SUITES],
    "speech": [*SPEECH_SUITES],
    "answers": ["typed-answers", "spoken-answers"],
}
BASELINE_PATH = Path(__file__).with_name("baseline.json")
PASSING_STATUSES = ("ok", "better")

_RESULTS_ADAPTER = TypeAdapter(Results)


def get_status(baseline: Metric | None, current: Metric | None) -> str:
    """Return how `current` compares with `baseline`, by the baseline's tolerance."""
    if baseline is None:
        return "NO BASELINE"
    if current is None:
        return "NOT MEASURED"
    if current.sample_count != baseline.sample_count:
        return "DIFFERENT SAMPLE COUNT"
    gain = baseline.get_gain(current.value)
    if abs(gain) <= baseline.tolerance:
        return "ok"
    return "better" if gain > 0 else "WORSE"


def select_suites(selectors: list[str]) -> list[str]:
    """Return the suites that `selectors` name, or all of them if it is empty."""
    names = [name for selector in selectors for name in selector.split(",")]
    if unknown := [name for name in names if name not in SELECTORS]:
        raise typer.BadParameter(f"--only takes {', '.join(SELECTORS)}; got {unknown[0]!r}.")
    return [suite for suite in SUITES if not names or any(suite in SELECTORS[n] for n in names)]


def read_baseline(path: Path) -> Results:
    return _RESULTS_ADAPTER.validate_json(path.read_bytes()) if path.exists() else {}


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its terminated recognizer workers."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def print_comparison(baseline: dict[str, Metric], current: dict[str, Metric]) -> int:
    """Print one suite's table, and return the number of metrics that fail."""
    print_row(["metric", "baseline", "tolerance", "better", "current", "status"], header=True)
    failure_count = 0
    for name in current | baseline:
        old, new = baseline.get(name), current.get(name)
        status = get_status(old, new)
        failure_count += status not in PASSING_STATUSES
        cells = [f"{old.value:.1f}", f"{old.tolerance:.1f}", old.better] if old else ["-"] * 3
        print_row([name, *cells, f"{new.value:.1f}" if new else "-", status])
    return failure_count


async def run_suites(
    suites: list[str], workloads: Workloads, baseline: Results
) -> tuple[Results, int]:
    """Return the metrics of `suites` and the number that fail against `baseline`."""
    results, failure_count = {}, 0
    for suite in suites:
        start_seconds = get_cpu_seconds()
        results[suite] = {name: metric async for name, metric in SUITES[suite](workloads)}
        print(f"\n## {suite} ({get_cpu_seconds() - start_seconds:.0f} CPU seconds)\n")
        failure_count += print_comparison(baseline.get(suite, {}), results[suite])
    return results, failure_count


def main(
    data_directory: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    model: Annotated[str, typer.Option(help="A Vosk model's name or directory.")] = DEFAULT_VOSK,
    only: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(SELECTORS)}.")] = None,
    update: Annotated[bool, typer.Option(help="Store the suites run as the baseline.")] = False,
    baseline: Annotated[Path, typer.Option(help="The baseline file.")] = BASELINE_PATH,
) -> None:
    suites, workloads = select_suites(only or []), Workloads(data_directory, model)
    results, failure_count = asyncio.run(run_suites(suites, workloads, read_baseline(baseline)))
    if update:
        merged = read_baseline(baseline) | results
        ordered = {suite: merged[suite] for suite in SUITES if suite in merged}
        baseline.write_bytes(_RESULTS_ADAPTER.dump_json(ordered, indent=2) + b"\n")
        print(f"\nUpdated {baseline}.")
    else:
        print(f"\nFailing metrics: {failure_count}.")
        raise typer.Exit(1 if failure_count else 0)


if __name__ == "__main__":
    typer.run(main)
