"""Synthesize a CSV's sentences through a telephone channel, into a directory of calls.

    python -m harness.synthesize SENTENCES.csv DIRECTORY --voices kal16,awb,rms,john

The file needs a `text` column, and may have `destination`. Voices take turns, so one that is
named twice speaks twice as often. Flite's voices need the `flite` program; Piper's need the
`piper-tts` package and are downloaded on first use.
"""

import csv
import json
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import soundfile
import soxr
import typer
from numpy.typing import NDArray
from scipy import signal

FLITE_VOICES = ("kal16", "awb", "rms", "slt")
PIPER_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
PIPER_VOICES = {
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
}
VOICES = (*FLITE_VOICES, *PIPER_VOICES)

TELEPHONE_SAMPLE_RATE = 8_000
TELEPHONE_BANDPASS = signal.butter(
    4, (300, 3400), "bandpass", fs=TELEPHONE_SAMPLE_RATE, output="sos"
)
SIGNAL_TO_NOISE_DB = (10, 25)
PAUSE_SECONDS = 0.25

Waveform = NDArray[np.floating[Any]]


def synthesize_with_flite(text: str, voice: str) -> tuple[Waveform, int]:
    with tempfile.TemporaryDirectory() as output_directory:
        path = Path(output_directory, "speech.wav")
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", path], check=True)
        speech, rate = soundfile.read(path)
    return speech, rate


@cache
def load_piper_voice(name: str, seed: int) -> Any:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    model, config = (
        hf_hub_download(
            "rhasspy/piper-voices", PIPER_VOICES[name] + suffix, revision=PIPER_REVISION
        )
        for suffix in ("", ".json")
    )
    onnxruntime.set_seed(seed)  # The model draws its own noise.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return PiperVoice(
        session=onnxruntime.InferenceSession(model, options),
        config=PiperConfig.from_dict(json.loads(Path(config).read_bytes())),
    )


def synthesize_with_piper(text: str, voice: str, seed: int) -> tuple[Waveform, int]:
    chunks = list(load_piper_voice(voice, seed).synthesize(text))
    return np.concatenate([chunk.audio_float_array for chunk in chunks]), chunks[0].sample_rate


def generate_room_noise(length: int, rng: np.random.Generator) -> Waveform:
    """Noise of unit power, from pink to brown."""
    hertz = np.fft.rfftfreq(length, 1 / TELEPHONE_SAMPLE_RATE).clip(min=50)
    spectrum = np.fft.rfft(rng.standard_normal(length)) / hertz ** rng.uniform(0.5, 1)
    noise = np.fft.irfft(spectrum, length)
    return noise / float(noise.std())


def apply_telephone_channel(speech: Waveform, rate: int, rng: np.random.Generator) -> Waveform:
    """Return `speech` resampled from `rate` to 8 kHz, with room noise, bandpass filtered."""
    voice = soxr.resample(speech, rate, TELEPHONE_SAMPLE_RATE)
    padded = np.pad(voice, int(PAUSE_SECONDS * TELEPHONE_SAMPLE_RATE))
    noise_level = voice.std() / 10 ** (rng.uniform(*SIGNAL_TO_NOISE_DB) / 20)
    filtered: Waveform = signal.sosfilt(
        TELEPHONE_BANDPASS, padded + noise_level * generate_room_noise(len(padded), rng)
    )
    return filtered * (0.7 / float(np.abs(filtered).max()))


def synthesize_calls(
    rows: Iterable[Mapping[str, str]], output_directory: Path, voices: Sequence[str], seed: int = 0
) -> None:
    """Write one 8 kHz mu-law recording for each row, and list them in `calls.csv`."""
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    calls = []
    for index, row in enumerate(rows):
        text, voice = row["text"], voices[index % len(voices)]
        speech, rate = (
            synthesize_with_piper(text, voice, seed)
            if voice in PIPER_VOICES
            else synthesize_with_flite(text, voice)
        )
        filtered = apply_telephone_channel(speech, rate, np.random.default_rng([seed, index]))
        audio = f"audio/{index:04}.wav"
        soundfile.write(output_directory / audio, filtered, TELEPHONE_SAMPLE_RATE, subtype="ULAW")
        calls.append((audio, row.get("destination", ""), text, voice))
    with (output_directory / "calls.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("audio", "destination", "text", "voice"), *calls])


def main(
    sentences: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    directory: Path,
    voices: str = ",".join(VOICES),
    seed: int = 0,
) -> None:
    names = voices.split(",")
    if unknown := set(names) - set(VOICES):
        raise typer.BadParameter(f"no voice {min(unknown)!r}: choose from {', '.join(VOICES)}")
    with sentences.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        if "text" not in (rows.fieldnames or ()):
            raise typer.BadParameter(f"{sentences} has no `text` column")
        synthesize_calls(rows, directory, names, seed)


if __name__ == "__main__":
    typer.run(main)
