"""Variable frame rate: adjacent frames with nearly the same scores are searched as one frame.

A search costs the same for each frame, and over a fifth of them only continue a phone or a pause.
"""

from dataclasses import dataclass, replace

import numpy as np

from callrouter.asr.kaldi.acoustic.layers import Layer
from callrouter.asr.kaldi.arrays import FloatArray, IntArray
from callrouter.asr.recognition import Word

MIN_SIMILARITY = 0.88
"""The Bhattacharyya coefficient of two frames' posteriors. At 0.75, quiet words are lost."""
SCORE_SCALE = 3
"""Sharpens the posteriors: a chain model's scores are flat."""
MAX_RUN_FRAMES = 3
WEIGHT_EXPONENT = 0.7
"""A run of n frames weighs n to this power, because its frames are correlated."""
FRAME_SECONDS = 0.03
_MIN_LOG_ROOT = -30
"""Keeps products out of the subnormal range, where arithmetic is slow."""


@dataclass(frozen=True)
class MergedFrames:
    activations: FloatArray
    """One row for each run of frames."""
    boundaries: IntArray
    """The index of each run's first frame, and then the frame count."""

    def restore_timestamps(self, words: tuple[Word, ...]) -> tuple[Word, ...]:
        """Return `words`, which were decoded from `activations`, with times in the audio."""
        runs = np.array([(word.start, word.end) for word in words]) / FRAME_SECONDS
        times = np.interp(runs, np.arange(len(self.boundaries)), self.boundaries) * FRAME_SECONDS
        return tuple(
            replace(word, start=start, end=end)
            for word, (start, end) in zip(words, times.round(3).tolist(), strict=True)
        )


def merge_frames(activations: FloatArray, last_layer: Layer) -> MergedFrames:
    """Return `activations`, the input of `last_layer`, with one row per run of similar rows."""
    # The square roots of the posteriors are the unit vectors along exp(scores / 2).
    roots = (SCORE_SCALE / 2 * activations) @ last_layer.weights[0]
    roots -= roots.max(axis=1, keepdims=True)
    np.exp(np.maximum(roots, _MIN_LOG_ROOT, out=roots), out=roots)
    norms = np.sqrt(np.vecdot(roots, roots))
    similarities = np.vecdot(roots[:-1], roots[1:]) / (norms[:-1] * norms[1:])
    starts = [0]
    for index, similarity in enumerate(similarities.tolist(), 1):
        if similarity < MIN_SIMILARITY or index - starts[-1] == MAX_RUN_FRAMES:
            starts.append(index)
    boundaries = np.array([*starts, len(activations)])
    scales = np.diff(boundaries)[:, None] ** (WEIGHT_EXPONENT - 1)
    return MergedFrames(np.add.reduceat(activations, starts) * scales, boundaries)
