"""Synthetic telephone speech for tests. Needs the `flite` program."""

import io
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr


@cache
def synthesize_speech(text: str, voice: str = "slt") -> bytes:
    """Return `text` as an 8 kHz mu-law WAV. Suitable values of `voice`: slt, rms, awb, kal16."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "speech.wav"
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", path], check=True)
        samples, rate = soundfile.read(path)
    wav = io.BytesIO()
    soundfile.write(wav, soxr.resample(samples, rate, 8000), 8000, "ULAW", format="WAV")
    return wav.getvalue()


def trim_silence(samples):
    """Return `samples` without leading and trailing audio more than 20 dB below the peak."""
    energy = np.convolve(samples**2, np.ones(160), "same")
    loud = np.flatnonzero(energy > energy.max() / 100)
    return samples[loud[0] : loud[-1]]
