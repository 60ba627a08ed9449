"""DTMF detection and removal. The tones can be a hundred times louder than the speech."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.asr.vad import FRAME_MS

_GROUPS_HZ = np.array([[697, 770, 852, 941], [1209, 1336, 1477, 1633]])
"""A DTMF digit is one frequency from each group (ITU-T Q.23)."""
_BINS = np.rint(_GROUPS_HZ * FRAME_MS / 1000).astype(int)[..., None] + [-1, 0, 1]
_MIN_POWER_FRACTION = 0.9
"""The fraction of a frame's power that must be in the two tones."""
_MIN_POWER_RATIO = 0.1
"""The weaker tone's power over the stronger's."""
_EDGE_HOPS = 2


def remove_dtmf_tones(samples: Samples) -> Samples:
    """Return `samples` with DTMF tones zeroed.

    Frames overlap by half, so that the shortest tone fills one.
    """
    hop = SAMPLE_RATE * FRAME_MS // 2000
    halves = np.pad(samples, (0, hop + -len(samples) % hop)).reshape(-1, hop)
    tones = is_dtmf_tone(np.hstack((halves[:-1], halves[1:])))
    if not tones.any():
        return samples
    silenced = ndimage.binary_dilation(tones, iterations=_EDGE_HOPS).repeat(hop)
    return np.where(silenced[: len(samples)], np.float32(0), samples)


def is_dtmf_tone(frames: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return, for each VAD frame in `frames`, whether a DTMF tone fills nearly all of it."""
    window, basis = _build_tone_basis(frames.shape[-1])
    windowed = frames * window
    power = np.square(windowed @ basis).reshape(*frames.shape[:-1], *_BINS.shape, 2)
    tones = power.sum(axis=(-1, -2)).max(axis=-1)
    # By Parseval's theorem, the power of all positive frequencies.
    total_power = np.vecdot(windowed, windowed) * len(window) / 2
    pure = tones.sum(axis=-1) > _MIN_POWER_FRACTION * total_power
    balanced = tones.min(axis=-1) > _MIN_POWER_RATIO * tones.max(axis=-1)
    return np.asarray(pure & balanced)


@cache
def _build_tone_basis(length: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the window for frames of `length`, and the DFT's cosines and sines at `_BINS`."""
    phases = 2 * np.pi * np.arange(length)[:, None] * _BINS.ravel() / length
    basis = np.stack([np.cos(phases), np.sin(phases)], axis=-1).reshape(length, -1)
    return np.hanning(length).astype(np.float32), basis.astype(np.float32)
