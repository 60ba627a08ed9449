"""Runs a complete load test against one router."""

import itertools
import math
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

import aiohttp

from callrouter.service.importers import Row
from callrouter.service.load.callers import LoadCaller, LoadCallResult, post_call, preload_audio
from callrouter.service.load.dialogues import DialogueCaller
from callrouter.service.load.report import LoadReport
from callrouter.service.load.streaming import decode_to_pcm, stream_call
from callrouter.service.load.traffic import (
    CallSender,
    RunLimit,
    find_max_rate,
    run_closed_loop,
    run_open_loop,
)
from callrouter.service.terminal import create_progress_bar


@dataclass(frozen=True)
class LoadTestPlan:
    limit: RunLimit
    rate: float | None = None
    """Calls per second. If None, `concurrency` callers run in a closed loop."""
    concurrency: int = 4
    interval_seconds: float = 0
    budget_ms: float | None = None
    """If set, search for the highest rate within this latency. `limit` applies per step."""
    stream: bool = False
    dialogue: bool = False
    """Whether each call is a whole dialogue, and not one request and its choice."""


@dataclass(frozen=True)
class LoadTestResult:
    runs: list[LoadReport]
    highest_rate: float | None = None


async def run_load_test(
    url: str, headers: Mapping[str, str], rows: Sequence[Row], plan: LoadTestPlan
) -> LoadTestResult:
    """Run `plan` with the calls in `rows` against the router at `url`, and return the reports.

    The rows are shuffled with a fixed seed, and repeat when exhausted.
    """
    rows = [*map(decode_to_pcm if plan.stream else preload_audio, rows)]
    row_cycle = itertools.cycle(random.Random(0).sample(rows, len(rows)))
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
        caller = (
            DialogueCaller(session, url)
            if plan.dialogue
            else LoadCaller(session, url, stream_call if plan.stream else post_call)
        )

        async def run_step(
            title: str, generate_traffic: Callable[[CallSender], Awaitable[LoadReport]]
        ) -> LoadReport:
            async def send_call(scheduled_time: float) -> LoadCallResult:
                outcome = await caller.place_call(next(row_cycle), scheduled_time)
                progress.advance(task)
                return outcome

            with create_progress_bar() as progress:
                has_time_limit = math.isfinite(plan.limit.max_seconds)
                task = progress.add_task(
                    title, total=None if has_time_limit else plan.limit.max_calls
                )
                return await generate_traffic(send_call)

        async def run_at_rate(rate: float) -> LoadReport:
            return await run_step(
                f"{rate:.3g} a second", lambda send_call: run_open_loop(send_call, rate, plan.limit)
            )

        first_report = await (
            run_at_rate(plan.rate)
            if plan.rate
            else run_step(
                "Calling",
                lambda send_call: run_closed_loop(
                    send_call,
                    plan.concurrency,
                    plan.limit,
                    plan.interval_seconds,
                    plan.stream or plan.dialogue,
                ),
            )
        )
        if plan.budget_ms is None or not first_report.throughput:
            return LoadTestResult([first_report])
        max_rate, steps = await find_max_rate(run_at_rate, first_report.throughput, plan.budget_ms)
        return LoadTestResult([first_report, *steps], max_rate)
