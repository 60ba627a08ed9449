"""Preprocessing that brings telephone audio closer to Vosk's wideband training data."""

from functools import cache

import numpy as np

from callrouter.asr.levels import normalize_gain
from callrouter.asr.recognition import SAMPLE_RATE, Samples

FULL_SCALE = 16_000
HIGH_BAND_NOISE_GAIN = 6
"""In 16-bit steps. Low-level noise above the telephone band is recognized better than none."""
HIGH_BAND_START_HZ = 3900


def preprocess_audio(samples: Samples) -> Samples:
    """Return `samples` gain-normalized and dithered, on the 16-bit scale.

    The dither is fixed, because Kaldi's random dither would make results nondeterministic. There
    is no noise suppression: spectral subtraction raised the word error rate, even in noise.
    """
    return normalize_gain(samples) * FULL_SCALE + np.resize(_generate_dither(), len(samples))


@cache
def _generate_dither() -> Samples:
    length = 4 * SAMPLE_RATE
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(length))
    spectrum[np.fft.rfftfreq(length, 1 / SAMPLE_RATE) > HIGH_BAND_START_HZ] *= HIGH_BAND_NOISE_GAIN
    return np.fft.irfft(spectrum).astype(np.float32)
