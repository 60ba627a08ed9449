"""Crosstalk (line echo) removal: subtracts the far channel's leakage from the near channel."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from callrouter.asr.recognition import SAMPLE_RATE, Samples

_WINDOW_SIZE = 1024
_LAGS = np.arange(-SAMPLE_RATE // 10, SAMPLE_RATE * 6 // 10)
"""Candidate delays in samples. Negative ones cover channels that were recorded out of sync."""
_MAX_POWER_RATIO = 0.1
"""Crosstalk power over far-channel power. Above this, the channels are duplicates."""
_ACTIVE_POWER_RATIO = 0.01
"""A far-channel frame is active above this fraction of the 98th-percentile power."""
_MIN_EXPLAINED_FRACTION = 0.2
"""The fraction of active frames in which crosstalk must dominate the near channel."""
_GATE_POWER_RATIO = 2.0
_TAIL_FRAMES = 5


def remove_crosstalk(near: Samples, far: Samples) -> Samples | None:
    """Return `near` without the crosstalk from `far`, or None if there is none.

    The crosstalk is modelled as a delay and a gain per frequency, and subtracted. Codecs leave a
    nonlinear residual, so frames that contain little else are zeroed.
    """
    if len(near) < 4 * _WINDOW_SIZE or not (near.any() and far.any()):
        return None
    transform = signal.ShortTimeFFT(
        signal.windows.hann(_WINDOW_SIZE, False), _WINDOW_SIZE // 2, SAMPLE_RATE
    )
    observed, source = transform.stft(near), transform.stft(_align_far_channel(far, near))
    power, source_power = _compute_frame_power(observed), _compute_frame_power(source)
    active = source_power > _ACTIVE_POWER_RATIO * np.quantile(source_power, 0.98)
    # Down-weight double-talk frames, which say little about the crosstalk.
    weight = active / (power + 1e-9)
    spectrum = np.abs(source) ** 2 @ weight
    gain = (observed * source.conj()) @ weight / (spectrum + 1e-6 * spectrum.max() + 1e-20)
    crosstalk = gain[:, None] * source
    residual = observed - crosstalk
    crosstalk_power, residual_power = (
        _compute_frame_power(crosstalk),
        _compute_frame_power(residual),
    )
    explained = (residual_power < power / 2)[active].sum()
    if explained <= _MIN_EXPLAINED_FRACTION * active.sum():
        return None
    if crosstalk_power.sum() > _MAX_POWER_RATIO * source_power.sum():
        return None
    residual[
        :,
        residual_power
        < _GATE_POWER_RATIO * ndimage.maximum_filter1d(crosstalk_power, _TAIL_FRAMES),
    ] = 0
    cleaned: Samples = transform.istft(residual, k1=len(near)).clip(-1, 1).astype(np.float32)
    return cleaned


def _compute_frame_power(spectra: NDArray[np.complex128]) -> NDArray[np.float64]:
    return np.asarray((np.abs(spectra) ** 2).sum(axis=0))


def _align_far_channel(far: Samples, near: Samples) -> Samples:
    """Return `far` delayed to match its crosstalk in `near`.

    Only signs are correlated, because the crosstalk's amplitude is small.
    """
    size = fft.next_fast_len(len(near) + len(_LAGS), real=True)
    cross = fft.rfft(np.sign(near), size) * fft.rfft(np.sign(far), size).conj()
    correlation = fft.irfft(cross / np.sqrt(np.abs(cross) + 1e-12), size)
    lag = int(_LAGS[np.abs(correlation[_LAGS]).argmax()])
    return np.pad(far, (max(lag, 0), max(-lag, 0)))[max(-lag, 0) :][: len(near)]
