"""Traffic generators: open loop (fixed arrival rate) and closed loop (fixed concurrency)."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from callrouter.service.load.callers import LoadCallResult, sleep_until
from callrouter.service.load.report import LoadReport, summarize_results

CallSender = Callable[[float], Awaitable[LoadCallResult]]
"""Places the next call. The argument is its scheduled `time.perf_counter()` value."""

SEARCH_STEPS = 5


@dataclass(frozen=True)
class RunLimit:
    """No call starts after either limit is reached."""

    max_calls: int | None = None
    max_seconds: float = math.inf

    def iter_call_indices(self) -> Iterator[int]:
        return itertools.islice(itertools.count(), self.max_calls)


async def run_open_loop(send_call: CallSender, rate: float, limit: RunLimit) -> LoadReport:
    """Place calls at random times, `rate` per second until `limit`, and return the report.

    Arrivals do not wait for responses. The call count is fixed, so that a short run offers exactly
    `rate`.
    """
    count = max(1, round(min(limit.max_calls or math.inf, rate * limit.max_seconds)))
    duration_seconds, start = count / rate, time.perf_counter()
    rng = random.Random(0)
    outcomes: list[LoadCallResult] = []

    async def place_call(scheduled_time: float) -> None:
        outcomes.append(await send_call(scheduled_time))

    async with asyncio.TaskGroup() as callers:
        for offset in sorted(rng.uniform(0, duration_seconds) for _ in range(count)):
            await sleep_until(start + offset)
            callers.create_task(place_call(start + offset))
    return summarize_results(
        outcomes, max(duration_seconds, time.perf_counter() - start), rate=rate
    )


async def run_closed_loop(
    send_call: CallSender,
    concurrency: int,
    limit: RunLimit,
    interval_seconds: float = 0,
    has_long_calls: bool = False,
) -> LoadReport:
    """Run `concurrency` callers until `limit`, and return the report.

    Each calls again on its response, or once per `interval_seconds`. With `has_long_calls`, a
    call's duration is not its latency, so coordinated omission is not corrected.
    """
    start, call_indices = time.perf_counter(), limit.iter_call_indices()
    rng = random.Random(0)
    outcomes: list[LoadCallResult] = []

    async def run_caller(scheduled_time: float) -> None:
        while scheduled_time - start < limit.max_seconds and next(call_indices, None) is not None:
            await sleep_until(scheduled_time)
            outcomes.append(await send_call(scheduled_time))
            scheduled_time = (
                scheduled_time + interval_seconds if interval_seconds else time.perf_counter()
            )

    phases = sorted(
        rng.uniform(0, min(interval_seconds, limit.max_seconds)) for _ in range(concurrency)
    )
    await asyncio.gather(*(run_caller(start + phase) for phase in phases))
    seconds = time.perf_counter() - start
    return summarize_results(
        outcomes,
        seconds,
        concurrency=concurrency,
        self_paced=not interval_seconds and not has_long_calls,
    )


async def find_max_rate(
    run_at_rate: Callable[[float], Awaitable[LoadReport]], initial_rate: float, budget_ms: float
) -> tuple[float | None, list[LoadReport]]:
    """Return the highest rate within `budget_ms` (None if none is), and each step's report.

    The rate doubles from `initial_rate` until a run exceeds the budget, and is then bisected.
    """
    passing_rate, failing_rate, reports = 0.0, math.inf, []
    rate, remaining_steps = initial_rate, SEARCH_STEPS
    while remaining_steps:
        reports.append(report := await run_at_rate(rate))
        passing_rate, failing_rate = (
            (rate, failing_rate) if report.meets_budget(budget_ms) else (passing_rate, rate)
        )
        remaining_steps -= failing_rate < math.inf
        rate = min(2 * rate, (passing_rate + failing_rate) / 2)
    return passing_rate or None, reports
