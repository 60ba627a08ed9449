"""CPU time, memory and disk usage of speech recognition.

python -m bench.asr_cost routers|memory|length|speed CALLS_DIR MODEL_DIR EXAMPLES_CSV
"""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import typer
import vosk

from bench.learning_data import print_row
from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import SAMPLE_RATE, Recognition, RecognizerSpec, Samples
from callrouter.asr.text_normalization import normalize_text
from callrouter.service.importers import SourceFile, read_path
from callrouter.service.offline.recognition_cache import decode_recording

ROUTER_KEY = "router"

app = typer.Typer(help=__doc__, add_completion=False)


def list_recordings(directory: Path) -> list[SourceFile]:
    return [row.audio for row in read_path(directory / "calls.csv").rows if row.audio]


def read_sentences(examples: Path) -> list[list[str]]:
    return [normalize_text(row.text) for row in read_path(examples).rows]


@dataclass(frozen=True)
class BlockingRecognizerPool:
    """A synchronous wrapper around a recognizer pool with one worker."""

    pool: RecognizerPool
    runner: asyncio.Runner

    def transcribe_audio(
        self, samples: Samples, vocabulary: str | None = ROUTER_KEY
    ) -> Recognition:
        return self.runner.run(self.pool.transcribe_audio(samples, vocabulary))

    def adapt_language_models(self, text: Sequence[Sequence[str]], *keys: str) -> None:
        async def build_all() -> None:
            await asyncio.gather(
                *(self.pool.set_language_model(key, text) for key in keys or [ROUTER_KEY])
            )

        self.runner.run(build_all())

    def measure_disk_megabytes(self) -> float:
        files = self.pool._temporary_directory.rglob("*")
        return sum(file.lstat().st_size for file in files) / 1e6


@contextmanager
def open_pool(model: Path, kind: str = "vosk") -> Iterator[BlockingRecognizerPool]:
    pool = RecognizerPool(RecognizerSpec(kind, str(model)), workers=1)
    with asyncio.Runner() as runner:
        runner.run(pool.start())
        try:
            yield BlockingRecognizerPool(pool, runner)
        finally:
            runner.run(pool.close())


@app.command("memory")
def measure_memory(
    calls: Path,
    model: Path,
    examples: Path,
    count: int = 5000,
    routers: int = 100,
    recognizer: str = "vosk",
) -> None:
    """Measure a worker's RSS. Routers rotate every ten calls, and every tenth call is generic."""
    rows, text = list_recordings(calls), read_sentences(examples)
    with open_pool(model, recognizer) as blocking_pool:
        (worker,) = psutil.Process().children()
        blocking_pool.adapt_language_models(text, *map(str, range(routers)))
        print_row(["calls", "most MB since the row before"], header=True)
        peak_rss = 0
        for call_count, row in enumerate(islice(cycle(rows), count), 1):
            blocking_pool.transcribe_audio(
                decode_recording(row), str(call_count // 10 % routers) if call_count % 10 else None
            )
            peak_rss = max(peak_rss, worker.memory_info().rss)
            if call_count % max(1, count // 10) == 0:
                print_row([call_count, peak_rss // 10**6])
                peak_rss = 0


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its workers, including exited ones."""
    processes = [psutil.Process(), *psutil.Process().children()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure_cpu_seconds(function: Callable[[Samples], object], clips: Sequence[Samples]) -> float:
    started = get_cpu_seconds()
    for clip in clips:
        function(clip)
    return get_cpu_seconds() - started


@app.command("routers")
def measure_router_switching(calls: Path, model: Path, examples: Path, count: int = 100) -> None:
    """Measure CPU time per call with routers in rotation, and the disk usage of 200 routers."""
    clips, text = (
        list(map(decode_recording, list_recordings(calls)[:count])),
        read_sentences(examples),
    )
    with open_pool(model) as blocking_pool:
        blocking_pool.adapt_language_models(text, *map(str, range(200)))
        print(
            f"200 routers before any call: {blocking_pool.measure_disk_megabytes():.0f} MB on disk."
        )
        for key in range(50):
            blocking_pool.transcribe_audio(clips[0], str(key))
        print(f"After calls to 50 of them: {blocking_pool.measure_disk_megabytes():.0f} MB.")
        key_cycles = {routers: cycle(map(str, range(routers))) for routers in (1, 5, 50)}
        elapsed_seconds = dict.fromkeys(key_cycles, 0.0)
        for start in range(0, count, 25):  # interleaved, to cancel drift in machine speed
            for routers, keys in key_cycles.items():
                for _ in range(min(routers, 5)):
                    blocking_pool.transcribe_audio(clips[0], next(keys))
                batch = clips[start : start + 25]
                elapsed_seconds[routers] += measure_cpu_seconds(
                    lambda clip, keys=keys: blocking_pool.transcribe_audio(clip, next(keys)), batch
                )
    print_row(["routers taking turns", "ms a call", "times one router's"], header=True)
    for routers, total in elapsed_seconds.items():
        print_row([routers, f"{1000 * total / count:.0f}", f"{total / elapsed_seconds[1]:.2f}"])


@app.command("length")
def measure_call_length(calls: Path, model: Path, examples: Path, minutes: int = 3) -> None:
    """The time for the same audio, cut into calls of different lengths."""
    rows, text = list_recordings(calls), read_sentences(examples)
    audio = np.concatenate([decode_recording(row) for row in rows[: 30 * minutes]])
    audio = np.resize(audio, minutes * 60 * SAMPLE_RATE)
    with open_pool(model) as blocking_pool:
        blocking_pool.adapt_language_models(text)
        blocking_pool.transcribe_audio(decode_recording(rows[0]))
        print_row(["seconds a call", "ms for each second of audio"], header=True)
        for call_s in (1, 4, 15, 60):
            elapsed_seconds = measure_cpu_seconds(
                blocking_pool.transcribe_audio, list(audio.reshape(-1, call_s * SAMPLE_RATE))
            )
            print_row([call_s, f"{1000 * elapsed_seconds / (60 * minutes):.1f}"])


@app.command("speed")
def measure_speed(calls: Path, model: Path, examples: Path, count: int = 30) -> None:
    """One worker's words and phones, beside stock Vosk's words, on the same calls."""
    clips, text = (
        list(map(decode_recording, list_recordings(calls)[:count])),
        read_sentences(examples),
    )
    vosk.SetLogLevel(-1)
    stock_model = vosk.Model(model_path=str(model))

    def transcribe_with_stock_vosk(clip: Samples) -> object:
        recognizer = vosk.KaldiRecognizer(stock_model, SAMPLE_RATE)
        recognizer.AcceptWaveform((clip * 32767).astype("<i2").tobytes())
        return json.loads(recognizer.FinalResult())

    with open_pool(model) as blocking_pool:
        blocking_pool.adapt_language_models(text)
        blocking_pool.transcribe_audio(clips[0])
        elapsed_seconds = {
            "stock, a new recognizer for each call": measure_cpu_seconds(
                transcribe_with_stock_vosk, clips
            ),
            "generic": measure_cpu_seconds(
                lambda clip: blocking_pool.transcribe_audio(clip, None), clips
            ),
            "adaptive": measure_cpu_seconds(blocking_pool.transcribe_audio, clips),
        }
    print_row(["recognizer", "ms a call", "times stock's speed"], header=True)
    for name, total in elapsed_seconds.items():
        print_row(
            [
                name,
                f"{1000 * total / len(clips):.0f}",
                f"{next(iter(elapsed_seconds.values())) / total:.1f}",
            ]
        )


if __name__ == "__main__":
    app()
