"""Throughput at three times capacity, and the latency of 503s, choices and health checks."""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import uvloop

from callrouter.service.domain.options import count_usable_cores
from callrouter.service.importers import ImportOptions, read_path
from callrouter.service.load.callers import LoadCaller, post_call, preload_audio
from callrouter.service.load.traffic import RunLimit, run_closed_loop, run_open_loop
from harness.routers import RouterClient, assert_success
from harness.servers import OPERATOR_KEY, Server


async def measure_overload(router, rows, seconds):
    row_cycle, latencies = itertools.cycle(rows), defaultdict(list)
    url = router.server.url

    async def on_request_start(session, context, request):
        context.wait_for_start = time.perf_counter()

    async def on_request_end(session, context, request):
        kind = "refusal" if request.response.status == 503 else request.url.name
        latencies[kind].append(time.perf_counter() - context.wait_for_start)

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(on_request_start)
    trace.on_request_end.append(on_request_end)
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {OPERATOR_KEY}"},
        connector=aiohttp.TCPConnector(limit=0),
        trace_configs=[trace],
    ) as session:
        caller = LoadCaller(session, url + router.path, post_call)

        async def place_call(due):
            return await caller.place_call(next(row_cycle), due)

        async def check_health():
            while True:
                async with session.get(f"{url}/healthz"):
                    await asyncio.sleep(0.1)

        bound, callers = RunLimit(max_seconds=seconds), 4 * count_usable_cores()
        await run_closed_loop(place_call, callers, RunLimit(max_seconds=3))  # warm up
        peak = (await run_closed_loop(place_call, callers, bound)).throughput
        latencies.clear()
        checks = asyncio.create_task(check_health())
        overload_report = await run_open_loop(place_call, 3 * peak, bound)
        checks.cancel()
    print(f"peak {peak:.1f} calls/s; at three times that, {overload_report.throughput:.1f} calls/s")
    print(f"ratio {overload_report.throughput / peak:.2f}; errors {overload_report.errors}")
    for kind, samples in latencies.items():
        p95 = statistics.quantiles(samples, n=20)[-1]
        print(f"{kind}: median {statistics.median(samples) * 1e3:.0f} ms, p95 {p95 * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help="a Vosk model directory")
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    banking = arguments.data / "spoken-banking"
    rows = [*map(preload_audio, read_path(banking / "calls.csv", ImportOptions()).rows)]
    options = "--model", arguments.model, "--workers", count_usable_cores()
    with tempfile.TemporaryDirectory() as data, Server(data, *options) as server:
        router = RouterClient(server).update_settings()
        examples = (banking / "examples.csv").read_bytes()
        assert_success(router.request("POST", "/imports?filename=examples.csv", content=examples))
        uvloop.run(measure_overload(router.wait_until_idle(), rows, arguments.seconds))


if __name__ == "__main__":
    main()
