"""Signal levels: gain normalization and clipping detection."""

import numpy as np

from callrouter.asr.recognition import Samples

_TARGET_PEAK = 0.5
_MAX_GAIN = 300
_CLIPPED_FRACTION = 0.3
"""Unclipped speech has at most a sixth of its samples near its peak."""


def normalize_gain(samples: Samples) -> Samples:
    """Return `samples` scaled to `_TARGET_PEAK`. The peak is a quantile, which ignores clicks."""
    peak = float(np.quantile(np.abs(samples[::4]), 0.999)) if len(samples) else 0
    return (samples * compute_gain(peak)).clip(-1, 1)


def is_clipped(speech: Samples) -> bool:
    """Return whether `speech` is heavily clipped.

    Codecs and resampling round off clipped peaks, so samples above 60% of the peak count.
    """
    frames = np.abs(np.pad(speech, (0, -len(speech) % 512)).reshape(-1, 512))
    energy = np.square(frames).mean(axis=1)
    loud = frames[energy >= 0.03 * energy.max(), ::4]
    return bool((loud > 0.6 * np.quantile(loud, 0.999)).mean() > _CLIPPED_FRACTION)


def compute_gain(peak: float) -> float:
    """Return the factor that scales `peak` to `_TARGET_PEAK`, at most `_MAX_GAIN`."""
    return _TARGET_PEAK / max(peak, _TARGET_PEAK / _MAX_GAIN)
