"""Load test statistics: throughput, latency percentiles, errors and accuracy."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.table import Table

from callrouter.service.load.callers import LoadCallResult
from callrouter.service.terminal import create_table

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "max": 1.0}
BUDGET_PERCENTILE = "p95"


@dataclass(frozen=True)
class LoadReport:
    """The statistics of one run. The field names are the keys of `callrouter load --json`."""

    rate: float | None
    concurrency: int | None
    calls: int
    seconds: float
    throughput: float
    """Successful calls per second."""
    latency_ms: dict[str, float | None]
    """Latency by percentile. An unanswered call counts as infinite, reported as None."""
    errors: dict[str, int]
    actions: dict[str, int]
    first_right: float | None
    """Top-1 accuracy on answered, labelled calls. `offered_right` is of all those read out."""
    offered_right: float | None
    ended_right: float | None = None
    """The fraction of labelled dialogues that ended at their destination."""
    turns: float | None = None
    """The mean number of the caller's turns in a dialogue."""

    def meets_budget(self, budget_ms: float) -> bool:
        """Return whether the run had no errors and a p95 latency within `budget_ms`."""
        latency = self.latency_ms[BUDGET_PERCENTILE]
        return not self.errors and latency is not None and latency <= budget_ms


def summarize_results(
    outcomes: Sequence[LoadCallResult],
    seconds: float,
    rate: float | None = None,
    concurrency: int | None = None,
    self_paced: bool = False,
) -> LoadReport:
    """Return the report for `outcomes` of a run that lasted `seconds`.

    With `self_paced`, latencies are corrected for coordinated omission.
    """
    latencies = [
        math.inf if outcome.latency_seconds is None else outcome.latency_seconds
        for outcome in outcomes
    ]
    if self_paced:
        latencies += estimate_omitted_latencies(latencies)
    quantiles = np.quantile(latencies, list(PERCENTILES.values()), method="inverted_cdf").tolist()
    scored = [
        outcome for outcome in outcomes if outcome.expected and outcome.latency_seconds is not None
    ]
    dialogues = [outcome for outcome in outcomes if outcome.turn_count]
    return LoadReport(
        rate=rate,
        concurrency=concurrency,
        calls=len(outcomes),
        seconds=seconds,
        throughput=sum(not outcome.error for outcome in outcomes) / seconds,
        latency_ms={
            name: round(1000 * quantile, 2) if math.isfinite(quantile) else None
            for name, quantile in zip(PERCENTILES, quantiles, strict=True)
        },
        errors=dict(Counter(outcome.error for outcome in outcomes if outcome.error)),
        actions=dict(Counter(outcome.action for outcome in outcomes if outcome.action)),
        first_right=_compute_rate(
            [outcome.offered[:1] == (outcome.expected,) for outcome in scored]
        ),
        offered_right=_compute_rate([outcome.expected in outcome.offered for outcome in scored]),
        ended_right=_compute_rate(
            [each.reached == each.expected for each in dialogues if each.expected]
        ),
        turns=float(np.mean([each.turn_count for each in dialogues])) if dialogues else None,
    )


def estimate_omitted_latencies(latencies: Sequence[float]) -> list[float]:
    """Return the latencies of the calls that stalled callers did not place.

    This is HdrHistogram's correction for coordinated omission, with the median of `latencies` as
    the expected interval between calls.
    """
    answered = [latency for latency in latencies if math.isfinite(latency)]
    median_latency = float(np.median(answered)) if answered else 0
    return [
        latency - n * median_latency
        for latency in answered
        for n in range(1, int(latency / median_latency))
    ]


def build_report_table(reports: Sequence[LoadReport]) -> Table:
    """Return a table with one column for each of `reports`."""
    column_titles = [f">{r.rate:.3g}/s" if r.rate else f">{r.concurrency} callers" for r in reports]
    rows = {
        "calls": [f"{r.calls:,}" for r in reports],
        "answered a second": [f"{r.throughput:.1f}" for r in reports],
        **{
            f"{name} (ms)": [_format_number(r.latency_ms[name], ",.0f") for r in reports]
            for name in PERCENTILES
        },
        "first option right": [_format_number(r.first_right, ".1%") for r in reports],
        "right one offered": [_format_number(r.offered_right, ".1%") for r in reports],
    }
    if any(r.turns for r in reports):
        rows["ended right"] = [_format_number(r.ended_right, ".1%") for r in reports]
        rows["turns"] = [_format_number(r.turns, ".2f") for r in reports]
    for action in sorted({action for r in reports for action in r.actions}):
        rows[action] = [f"{r.actions.get(action, 0):,}" for r in reports]
    rows["errors"] = [f"{sum(r.errors.values()):,}" for r in reports]
    for cause in sorted({cause for r in reports for cause in r.errors}):
        rows[f"  {cause}"] = [f"{r.errors.get(cause, 0):,}" for r in reports]
    output_table = create_table("", *column_titles)
    for title, cells in rows.items():
        output_table.add_row(title, *cells)
    return output_table


def _compute_rate(hits: Sequence[bool]) -> float | None:
    return sum(hits) / len(hits) if hits else None


def _format_number(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
