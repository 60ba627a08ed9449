"""Speech segmentation of recordings, using the Silero VAD."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from callrouter.asr.batch_vad import compute_speech_probabilities
from callrouter.asr.endpointing import MIN_SPEECH_FRAMES, PADDING_FRAMES, AutoGainDetector
from callrouter.asr.levels import normalize_gain
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.asr.vad import FRAME_MS, OFFSET_THRESHOLD, ONSET_THRESHOLD


def get_speech_timestamps(samples: Samples) -> list[tuple[int, int]]:
    """Return the padded, disjoint (start, end) sample ranges of speech in `samples`."""
    if not len(samples):
        return []
    size = SAMPLE_RATE * FRAME_MS // 1000
    frames = np.pad(normalize_gain(samples), (0, -len(samples) % size)).reshape(-1, size)
    detected = _detect_speech_frames(frames)
    if not detected.any():  # a loud transient may have set the gain too low for quiet speech
        auto_gain_detector = AutoGainDetector(SAMPLE_RATE)
        ends = (
            np.array([auto_gain_detector.process_frame(frame) for frame in frames])
            >= MIN_SPEECH_FRAMES
        )
        detected = ends | np.roll(ends, -1) | np.roll(ends, -2)
    if not detected.any():
        return []
    # The VAD misses frames of distorted speech, so extend segments over adjacent high-energy
    # frames.
    energy = np.square(frames).mean(axis=1)
    loud = energy > max(np.median(energy[detected]) / 4, np.quantile(energy, 0.1) * 10)
    bridged = ndimage.binary_closing(detected | loud, [1] * PADDING_FRAMES)
    speech = ndimage.binary_propagation(detected, mask=detected | bridged)
    padded = ndimage.binary_dilation(speech, iterations=PADDING_FRAMES)
    edges = np.flatnonzero(np.diff(padded, prepend=False, append=False)) * size
    return [(start, end) for start, end in edges.clip(max=len(samples)).reshape(-1, 2).tolist()]


def _detect_speech_frames(frames: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return a mask of the `frames` in runs of at least `MIN_SPEECH_FRAMES` of speech."""
    is_speech = [False]
    for probability in compute_speech_probabilities(frames).tolist():
        is_speech.append(probability >= (OFFSET_THRESHOLD if is_speech[-1] else ONSET_THRESHOLD))
    return np.asarray(ndimage.binary_opening(is_speech[1:], [1] * MIN_SPEECH_FRAMES))
