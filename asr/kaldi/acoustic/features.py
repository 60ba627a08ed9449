"""Kaldi-compatible mel-frequency cepstral coefficients (MFCC)."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from callrouter.asr.kaldi.acoustic.files import read_settings
from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.kaldi.fst import UnsupportedModel
from callrouter.asr.recognition import SAMPLE_RATE, Samples

_FRAME_LENGTH, _FRAME_SHIFT, _FFT_SIZE = 400, 160, 512
_WINDOW = (np.hanning(_FRAME_LENGTH) ** 0.85).astype(np.float32)
_PREEMPHASIS = 0.97
_LIFTER = 22
_DEFAULTS = {
    "sample-frequency": "16000",
    "use-energy": "true",
    "num-mel-bins": "23",
    "num-ceps": "13",
    "low-freq": "20",
    "high-freq": "0",
    **dict.fromkeys(("allow-downsample", "allow-upsample", "dither"), ""),
}


class MfccExtractor:
    def __init__(self, model: Path) -> None:
        settings = read_settings(model / "conf/mfcc.conf", _DEFAULTS)
        if float(settings["sample-frequency"]) != SAMPLE_RATE or settings["use-energy"] != "false":
            raise UnsupportedModel("its MFCC options are unsupported")
        band_count, coefficient_count = int(settings["num-mel-bins"]), int(settings["num-ceps"])
        low, high = float(settings["low-freq"]), float(settings["high-freq"])
        high += SAMPLE_RATE / 2 if high <= 0 else 0
        frequencies_hz = fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
        self._filters = build_mel_filters(frequencies_hz, band_count, low, high).astype(np.float32)
        lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(coefficient_count) / _LIFTER)
        self._dct_matrix = (
            fft.dct(np.eye(band_count), norm="ortho")[:, :coefficient_count] * lifter
        ).astype(np.float32)

    def __call__(self, pcm: Samples) -> FloatArray:
        """Return one row of MFCCs per 10 ms of `pcm`, which is on the 16-bit integer scale."""
        pcm = np.pad(pcm, (0, max(0, _FRAME_LENGTH - len(pcm))))
        # The window is zero at a frame's first sample, so all frames can be emphasized at once.
        emphasized = pcm - _PREEMPHASIS * np.roll(pcm, 1)
        offsets = sliding_window_view(pcm, _FRAME_LENGTH)[::_FRAME_SHIFT].mean(
            axis=1, keepdims=True
        )
        frames = (
            sliding_window_view(emphasized, _FRAME_LENGTH)[::_FRAME_SHIFT]
            - (1 - _PREEMPHASIS) * offsets
        )
        spectra = fft.rfft(frames * _WINDOW, _FFT_SIZE)
        energies = (spectra.real**2 + spectra.imag**2) @ self._filters
        return np.asarray(np.log(energies.clip(np.finfo(np.float32).eps)) @ self._dct_matrix)


def build_mel_filters(
    frequencies_hz: FloatArray, band_count: int, low: float, high: float
) -> FloatArray:
    """Return triangular mel filters from `low` to `high` Hz, as [frequencies, bands]."""
    edges, step = np.linspace(
        np.log1p(low / 700), np.log1p(high / 700), band_count + 2, retstep=True
    )
    return np.asarray(
        (1 - np.abs(np.log1p(frequencies_hz / 700)[:, None] - edges[1:-1]) / step).clip(0)
    )
