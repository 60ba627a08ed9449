"""The service's speed through HTTP, beside stock Vosk and the bare encoder in the same run.

    python -m bench.speed DATA --model VOSK_DIR [--only calls|text|import|restart|idle]

DATA holds phone-calls/, spoken-banking/ and text/banking77.csv. Run it on a quiet machine.
`--speech` selects the spoken calls and their router: human by default, or synthetic.
`idle` takes five minutes, and so runs only if it is named.
"""

import argparse
import asyncio
import http.client
import json
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import vosk

from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.encoder import Encoder
from callrouter.service.cli.client import RouterApiClient, ServiceClient
from callrouter.service.domain.options import count_usable_cores
from callrouter.service.importers import Row, read_path
from callrouter.service.load.report import LoadReport
from callrouter.service.load.session import LoadTestPlan, run_load_test
from callrouter.service.load.traffic import RunLimit
from callrouter.service.maintenance.jobs import IDLE_SWEEP_INTERVAL, POLL_SECONDS, POLLS_PER_SWEEP
from callrouter.service.offline.recognition_cache import decode_recording
from callrouter.service.terminal import create_plain_console, create_table
from harness.servers import OPERATOR_KEY, Server, wait_until

CORES = count_usable_cores()
IDLE_SECONDS = 30
WARM_UP_CALLS = 4 * CORES
CHUNK_BYTES = 2 * SAMPLE_RATE // 5  # the 0.2 s that vosk-server's own client sends


class SpeedBenchmark:
    def __init__(self, server: Server, data: Path, speech: str) -> None:
        self.speech = speech
        self.server = server
        self.client = ServiceClient(server.url, server.data, OPERATOR_KEY)
        self.examples = read_path(data / "spoken-banking" / "examples.csv").rows
        self.call_examples = read_path(data / speech / "examples.csv").rows
        self.calls = _shuffle_rows(read_path(data / speech / "calls.csv").rows)
        sentences = read_path(data / "text" / "banking77.csv").rows
        self.sentences = _shuffle_rows(
            [row for row in sentences if row.extra_columns["split"] == "train"]
        )

    @contextmanager
    def create_router(self, examples: Sequence[Row], **settings: str) -> Iterator[RouterApiClient]:
        router = self.client.get_router("bench")
        router.request("PUT", json=settings)
        if examples:
            router.import_rows(examples)
        wait_until(lambda: not router.request("GET")["missing"])  # all recognizers have loaded
        router.wait_for_rebuild()
        yield router
        router.request("DELETE")

    def run_load(
        self, router: RouterApiClient, rows: Sequence[Row], rate: float | None = None
    ) -> LoadReport:
        """Send `rows` at `rate` calls per second, or in a saturating closed loop if it is None."""
        plan = LoadTestPlan(RunLimit(len(rows)), rate, concurrency=3 * CORES)
        url = self.client.url + router.path
        [report] = asyncio.run(run_load_test(url, self.client.headers, rows, plan)).runs
        if report.errors:
            raise SystemExit(f"Calls failed: {report.errors}")
        return report

    def measure_audio_calls(self, count: int, stock_count: int, model: Path) -> None:
        warm_up = [replace(row, destination="") for row in self.calls[:WARM_UP_CALLS]]
        rows = self.calls[WARM_UP_CALLS:][:count]

        def measure_throughput(rate: float | None) -> LoadReport:
            with self.create_router(self.call_examples) as router:
                self.run_load(router, warm_up)
                return self.run_load(router, rows, rate)

        saturated = measure_throughput(None)
        # Stock Vosk is slow, so it transcribes a subset, and its rate is scaled by mean length.
        vosk.SetLogLevel(-1)
        loaded, subset = vosk.Model(str(model)), rows[:stock_count]
        scale = _compute_mean_length(subset) / _compute_mean_length(rows)
        new = _measure_stock_vosk(loaded, warm_up, subset, reuse=False)
        reused = _measure_stock_vosk(loaded, warm_up, subset, reuse=True)
        stock = {"a new recognizer for each call": new * scale, "a reused one": reused * scale}
        half = measure_throughput(saturated.throughput / 2)

        result_table = create_table(
            "", ">calls/s", ">x new", ">x reused", ">p95 ms", ">first option right"
        )
        for name, report in ("saturated", saturated), ("at half that rate", half):
            ratios = (f"{report.throughput / rate:.1f}" for rate in stock.values())
            latency, accuracy = f"{report.latency_ms['p95']:.0f}", f"{report.first_right:.1%}"
            result_table.add_row(
                f"callrouter, {name}", f"{report.throughput:.2f}", *ratios, latency, accuracy
            )
        for name, rate in stock.items():
            result_table.add_row(f"stock Vosk, {name}", f"{rate:.2f}")
        create_plain_console().print(result_table)
        print(
            f"{len(rows)} calls of {self.speech} on {CORES} cores. Stock Vosk is timed on "
            f"{len(subset)} of them, for words alone and without HTTP."
        )

    def measure_idle_cpu(self, count: int) -> None:
        """Print the CPU usage of the service and its Redis with `count` idle routers."""
        routers = [self.client.get_router(f"idle-{number}") for number in range(count)]
        for router in routers:
            router.request("PUT", json={})
            router.import_rows(self.examples[:2])
        for router in routers:
            router.wait_for_rebuild()
        time.sleep(IDLE_SWEEP_INTERVAL * POLLS_PER_SWEEP * POLL_SECONDS)
        service = psutil.Process(self.server.process.pid)

        def get_cpu_seconds() -> float:
            return sum(sum(p.cpu_times()[:2]) for p in [service, *service.children(recursive=True)])

        before = get_cpu_seconds()
        time.sleep(IDLE_SECONDS)
        print(f"{count} idle routers: {(get_cpu_seconds() - before) / IDLE_SECONDS:.1%} of a core.")
        for router in routers:
            router.request("DELETE")

    def measure_text_calls(self, count: int) -> None:
        """Time `count` text calls, interleaved with the bare encoder to cancel machine drift."""
        encoder, encoder_seconds, service_seconds = Encoder(), [], []
        connection = http.client.HTTPConnection(self.client.url.removeprefix("http://"))
        headers = {**self.client.headers, "Content-Type": "application/json"}

        def post(body: str) -> None:
            connection.request("POST", f"{router.path}/calls", body.encode(), headers)
            reply = connection.getresponse()
            if not json.loads(reply.read()).get("recorded"):
                raise SystemExit(f"A text call was not recorded: status {reply.status}")

        with self.create_router(self.examples) as router, closing(connection):
            for start in range(0, count, 20):
                texts = [row.text for row in self.sentences[start : min(start + 20, count)]]
                encoder_seconds += [
                    _measure_seconds(encoder.encode, normalize_text(text)) for text in texts
                ]
                service_seconds += [
                    _measure_seconds(post, json.dumps({"text": text})) for text in texts
                ]
        call, baseline_seconds = (
            statistics.median(service_seconds),
            statistics.median(encoder_seconds),
        )
        print(
            f"A text call: {1000 * call:.2f} ms, {call / baseline_seconds:.2f}x the encoder's "
            f"{1000 * baseline_seconds:.2f} ms (medians of {len(service_seconds)})."
        )

    def measure_import(self, count: int) -> None:
        rows, encoder = self.sentences[:count], Encoder()
        baseline_seconds = sum(
            _measure_seconds(encoder.encode, normalize_text(row.text)) for row in rows
        )
        with self.create_router([]) as router:
            import_seconds, rebuilt = (
                _measure_seconds(router.import_rows, rows),
                _measure_seconds(router.wait_for_rebuild),
            )
        print(
            f"Importing {len(rows):,} examples: {import_seconds:.1f} s, "
            f"{import_seconds / baseline_seconds:.2f}x the encoder's "
            f"{baseline_seconds:.1f} s on one core. The background rebuild took "
            f"{rebuilt:.1f} s more."
        )

    def measure_restart(self) -> None:
        with self.create_router(self.examples) as router:
            self.server.stop()
            self.server.env["CALLROUTER_PORT"] = self.client.url.rpartition(":")[2]
            ready, rebuilt = (
                _measure_seconds(self.server.start),
                _measure_seconds(router.wait_for_rebuild),
            )
        print(
            f"A restart takes calls after {ready:.1f} s, and has the vocabulary of "
            f"{len(self.examples)} examples {rebuilt:.1f} s later."
        )


def _measure_stock_vosk(
    model: vosk.Model, warm_up: Sequence[Row], rows: Sequence[Row], reuse: bool
) -> float:
    """Return calls per second. As in vosk-server, one thread per core shares `model`."""
    thread_state = threading.local()

    def transcribe_audio(audio: bytes) -> str:
        if not reuse or not hasattr(thread_state, "recognizer"):
            thread_state.recognizer = vosk.KaldiRecognizer(model, SAMPLE_RATE)
            thread_state.recognizer.SetWords(True)
        results = [
            thread_state.recognizer.Result()
            for start in range(0, len(audio), CHUNK_BYTES)
            if thread_state.recognizer.AcceptWaveform(audio[start : start + CHUNK_BYTES])
        ]
        results.append(thread_state.recognizer.FinalResult())
        return " ".join(json.loads(result)["text"] for result in results)

    def to_pcm16(subset: Sequence[Row]) -> list[bytes]:
        return [
            (decode_recording(r.audio) * 32767).astype(np.int16).tobytes()
            for r in subset
            if r.audio
        ]

    with ThreadPoolExecutor(CORES) as threads:
        list(threads.map(transcribe_audio, to_pcm16(warm_up if reuse else warm_up[:1])))
        audio, start = to_pcm16(rows), time.perf_counter()
        list(threads.map(transcribe_audio, audio))
        return len(rows) / (time.perf_counter() - start)


def _compute_mean_length(rows: Sequence[Row]) -> float:
    return statistics.mean(len(decode_recording(row.audio)) for row in rows if row.audio)


def _shuffle_rows(rows: Sequence[Row]) -> list[Row]:
    return random.Random(0).sample(rows, len(rows))


def _measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, required=True, help="Vosk's small English model")
    parser.add_argument(
        "--only", choices=["calls", "text", "import", "restart", "idle"], action="append"
    )
    parser.add_argument(
        "--speech", choices=["phone-calls", "spoken-banking"], default="phone-calls"
    )
    parser.add_argument("--calls", type=int, default=300, help="spoken calls at each load")
    parser.add_argument("--stock-calls", type=int, default=30, help="of those, for stock Vosk")
    parser.add_argument("--routers", type=int, default=200, help="idle routers")
    parser.add_argument("--texts", type=int, default=500, help="text calls")
    parser.add_argument("--examples", type=int, default=10_000, help="examples to import")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(
            directory,
            "--model",
            arguments.model,
            "--workers",
            CORES,
            "--second-hearing",
            "--reranking",
        ) as server,
    ):
        bench = SpeedBenchmark(server, arguments.data, arguments.speech)
        measurements: dict[str, Callable[[], None]] = {
            "calls": lambda: bench.measure_audio_calls(
                arguments.calls, arguments.stock_calls, arguments.model
            ),
            "text": lambda: bench.measure_text_calls(arguments.texts),
            "import": lambda: bench.measure_import(arguments.examples),
            "restart": bench.measure_restart,
            "idle": lambda: bench.measure_idle_cpu(arguments.routers),
        }
        for name in arguments.only or [name for name in measurements if name != "idle"]:
            measurements[name]()


if __name__ == "__main__":
    main()
