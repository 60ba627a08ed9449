"""Picovoice's speech-to-intent test, in kitchen noise and on degraded telephone channels.

    python -m bench.noise_robustness DATA MODEL_DIR [--only NAME] [--half tuning]

DATA holds real-voices/ and kitchen-noise.wav. An order counts only if each of its slots is among
the reply's concepts. Settings were tuned on the even-numbered orders; the odd ones are scored.
"""

import io
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import av
import numpy as np
import soundfile
import soxr
import typer

from bench.asr_harness import build_trained_router, make_blocking, open_vosk_models
from bench.learning_data import format_percent, print_row
from callrouter.asr.audio import decode, to_wav
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.service.importers import read_path
from callrouter.service.offline.recognition_cache import decode_recording
from callrouter.service.pipeline.pipeline import Recording

PACKET_SAMPLES = SAMPLE_RATE // 50
ChannelSimulator = Callable[[Samples, np.random.Generator], bytes]


def compute_peak_frame_energy(samples: Samples) -> float:
    return float(np.square(samples[: len(samples) // 2048 * 2048]).reshape(-1, 2048).sum(1).max())


def add_noise(noise: Samples, decibels: float, speech: Samples, rng: np.random.Generator) -> bytes:
    """Return a WAV of `speech` plus `noise` at an SNR of `decibels`, measured on the loudest frames
    as Picovoice does.
    """
    start = rng.integers(len(noise) - len(speech))
    noise_segment = noise[start : start + len(speech)]
    mixed = speech + noise_segment * (
        compute_peak_frame_energy(speech) / compute_peak_frame_energy(noise_segment)
    ) ** 0.5 / 10 ** (decibels / 20)
    return to_wav(mixed / 2 / np.abs(mixed).max())


def to_narrowband(speech: Samples) -> Samples:
    return soxr.resample(speech / 2 / np.abs(speech).max(), SAMPLE_RATE, 8000)


def encode_gsm(speech: Samples, _: np.random.Generator) -> bytes:
    soundfile.write(file := io.BytesIO(), to_narrowband(speech), 8000, "GSM610", format="WAV")
    return file.getvalue()


def encode_with_codec(
    container: str, codec: str, bit_rate: int, speech: Samples, _: np.random.Generator
) -> bytes:
    frame = av.AudioFrame.from_ndarray(to_narrowband(speech)[None], "flt", "mono")
    frame.sample_rate = 8000
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, 8000, layout="mono", bit_rate=bit_rate)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def drop_packets(loss_rate: float, speech: Samples, rng: np.random.Generator) -> bytes:
    """Return a WAV of `speech` with pairs of 20 ms packets zeroed at `loss_rate`, unconcealed."""
    kept = rng.random(len(speech) // (2 * PACKET_SAMPLES) + 1) >= loss_rate
    return to_wav(speech * kept.repeat(2 * PACKET_SAMPLES)[: len(speech)])


def clip_audio(decibels: float, speech: Samples, _: np.random.Generator) -> bytes:
    overdriven = (to_narrowband(speech) * 2 * 10 ** (decibels / 20)).clip(-1, 1)
    soundfile.write(file := io.BytesIO(), overdriven, 8000, "ULAW", format="WAV")
    return file.getvalue()


def build_channels(data: Path) -> dict[str, ChannelSimulator]:
    kitchen = decode((data / "kitchen-noise.wav").read_bytes(), max_seconds=600)
    return {
        "clean": lambda speech, _: to_wav(speech),
        **{f"kitchen {db} dB": partial(add_noise, kitchen, db) for db in (15, 6)},
        "GSM": encode_gsm,
        "G.726 16 kbit/s": partial(encode_with_codec, "wav", "g726", 16_000),
        "Opus 6 kbit/s": partial(encode_with_codec, "ogg", "libopus", 6000),
        "10% lost": partial(drop_packets, 0.1),
        **{f"clipped {db} dB": partial(clip_audio, db) for db in (12, 24)},
    }


@make_blocking
async def main(
    data: Path,
    model: Path,
    only: list[str] | None = None,
    half: Literal["scoring", "tuning"] = "scoring",
) -> None:
    directory = data / "real-voices"
    slots, terms = (
        json.loads((directory / f"{name}.json").read_bytes()) for name in ("slots", "terms")
    )
    slots = {Path(path).name: expected for path, expected in slots.items()}
    rows = read_path(directory / "calls.csv").rows[half == "scoring" :: 2]
    print_row(["line", "every slot right", "first option right", "rejected"], header=True)
    async with open_vosk_models(model) as models:
        router = await build_trained_router(
            models, read_path(directory / "typed.csv").rows, terms=terms
        )
        for name, channel in build_channels(data).items():
            if only and name not in only:
                continue
            rng, scores = np.random.default_rng(0), []
            for row in rows:
                assert row.audio
                recording = Recording(channel(decode_recording(row.audio), rng))
                call = (await router.pipeline.route_utterance(recording)).response
                found = {(concept.label, concept.text) for concept in call.concepts}
                expected = slots[Path(row.audio.name).name].items()
                first = [option.destination for option in call.options[:1]]
                has_all_slots = all((label, text.strip()) in found for label, text in expected)
                scores.append((has_all_slots, first == [row.destination], call.action == "reject"))
            print_row([name, *map(format_percent, np.mean(scores, axis=0))])


if __name__ == "__main__":
    typer.run(main)
