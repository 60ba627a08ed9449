"""Streaming: latency from the endpoint to the response, and accuracy versus posted files.

    python -m bench.streams DATA --model MODEL [--only wait|accuracy] [--second-hearing]

DATA holds spoken-banking/ and real-voices/. Measure latency on a quiet machine.
"""

import argparse
import asyncio
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import soxr
from websockets.sync.client import connect

from bench.speed import CORES, WARM_UP_CALLS, SpeedBenchmark
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.service.cli.client import RouterApiClient
from callrouter.service.importers import Row, read_path
from callrouter.service.load.report import build_report_table
from callrouter.service.load.session import LoadTestPlan, run_load_test
from callrouter.service.load.traffic import RunLimit
from callrouter.service.offline.recognition_cache import decode_recording
from callrouter.service.terminal import create_plain_console, create_table
from harness.servers import Server

TELEPHONE_SAMPLE_RATE = 8000
CALL_INTERVAL_SECONDS = 10


def measure_latency(bench: SpeedBenchmark, callers: int, count: int) -> None:
    warm_up = [replace(row, destination="") for row in bench.calls[:WARM_UP_CALLS]]
    plan = LoadTestPlan(
        RunLimit(count), concurrency=callers, interval_seconds=CALL_INTERVAL_SECONDS, stream=True
    )
    with bench.create_router(bench.examples) as router:
        bench.run_load(router, warm_up)
        url, rows = bench.client.url + router.path, bench.calls[WARM_UP_CALLS:][:count]
        findings = asyncio.run(run_load_test(url, bench.client.headers, rows, plan))
    create_plain_console().print(build_report_table(findings.runs))
    print(f"Synthetic speech. Waits count from the endpoint. The callers share the {CORES} cores.")


def measure_accuracy(bench: SpeedBenchmark, data: Path, count: int) -> None:
    """Post and stream each of `count` calls without feedback, for a paired comparison."""
    voices = read_path(data / "real-voices" / "calls.csv").rows
    voices = random.Random(0).sample(voices, len(voices))
    voice_examples = {row.destination: row for row in voices}.values()
    sets = {
        "spoken-banking (synthetic)": (bench.examples, bench.calls),
        "real-voices": (list(voice_examples), [row for row in voices if row not in voice_examples]),
    }
    result_table = create_table(
        "", ">calls", ">posted", ">streamed", ">only posted", ">only streamed"
    )
    for name, (examples, rows) in sets.items():
        with bench.create_router(examples) as router:
            pairs = [
                (
                    _is_correct(_post_call(router, row), row),
                    _is_correct(_stream_call(bench, router, row), row),
                )
                for row in rows[:count]
            ]
        accuracies = (f"{sum(hits) / len(pairs):.1%}" for hits in zip(*pairs, strict=True))
        discordant_counts = (str(pairs.count(pair)) for pair in ((True, False), (False, True)))
        result_table.add_row(name, str(len(pairs)), *accuracies, *discordant_counts)
    create_plain_console().print(result_table)
    print("First option right. The last two columns count the calls that one way alone got right.")


def _post_call(router: RouterApiClient, row: Row) -> Any:
    assert row.audio
    return router.request("POST", "/calls", content=row.audio.read())


def _stream_call(bench: SpeedBenchmark, router: RouterApiClient, row: Row) -> Any:
    """Stream `row` at 8 kHz without pacing: endpointing uses audio time, not wall-clock time."""
    assert row.audio
    samples = soxr.resample(decode_recording(row.audio), SAMPLE_RATE, TELEPHONE_SAMPLE_RATE).clip(
        -1, 1
    )
    url = f"ws{bench.client.url.removeprefix('http')}{router.path}/stream"
    with connect(url, additional_headers=bench.client.headers, proxy=None) as socket:
        socket.send(
            (samples * 32767).astype("<i2").tobytes() + bytes(2 * TELEPHONE_SAMPLE_RATE * 10)
        )
        return json.loads(list(socket)[-1])


def _is_correct(call: dict[str, Sequence[Any]], row: Row) -> bool:
    return [option["destination"] for option in call["options"][:1]] == [row.destination]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, required=True, help="Vosk's small English model")
    parser.add_argument("--only", choices=["wait", "accuracy"])
    parser.add_argument("--callers", type=int, default=40)
    parser.add_argument("--calls", type=int, default=200, help="for each measurement")
    parser.add_argument("--second-hearing", action="store_true")
    arguments = parser.parse_args()
    second_pass_flags = ["--second-hearing"] * arguments.second_hearing
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(
            directory, "--model", arguments.model, "--workers", CORES, *second_pass_flags
        ) as server,
    ):
        bench = SpeedBenchmark(server, arguments.data, "spoken-banking")
        if arguments.only != "accuracy":
            measure_latency(bench, arguments.callers, arguments.calls)
        if arguments.only != "wait":
            measure_accuracy(bench, arguments.data, arguments.calls)


if __name__ == "__main__":
    main()
