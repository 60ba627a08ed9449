"""Silence removal before recognition, with timestamps mapped back to the original audio."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from callrouter.asr.dtmf import remove_dtmf_tones
from callrouter.asr.levels import is_clipped
from callrouter.asr.recognition import SAMPLE_RATE, Phone, Recognition, Recognizer, Samples, Word
from callrouter.asr.segmentation import get_speech_timestamps

Timed = TypeVar("Timed", Word, Phone)

_SHORT_AUDIO_SAMPLES = 3 * SAMPLE_RATE // 2
_PADDING_SAMPLES = SAMPLE_RATE // 4


def transcribe_speech(
    recognizer: Recognizer, samples: Samples, language_model: Path | None, n_best: bool = False
) -> Recognition:
    """Run `recognizer` with `language_model` and `n_best` on the speech segments of `samples`.

    Silence is removed because it costs CPU time and causes hallucinated words. Timestamps in the
    result refer to `samples`.
    """
    samples = remove_dtmf_tones(samples)
    # Pad short audio: recognizers expect silence around a word, and it may have been trimmed.
    margin = _PADDING_SAMPLES if len(samples) < _SHORT_AUDIO_SAMPLES else 0
    padded = np.pad(samples, margin)
    spans = get_speech_timestamps(padded)
    if not spans:
        return Recognition()
    speech = np.concatenate([padded[a:b] for a, b in spans])
    recognition = recognizer.transcribe_audio(speech, language_model, n_best)
    starts, ends = (np.array(spans).T - margin) / SAMPLE_RATE
    splice_times = np.cumsum(ends - starts)

    def restore_timestamps(items: tuple[Timed, ...]) -> tuple[Timed, ...]:
        times = np.array([(item.start, item.end) for item in items]).reshape(-1, 2)
        # Assign by midpoint, so that a word that crosses a splice does not span the removed pause.
        span = np.searchsorted(splice_times[:-1], times.mean(axis=1, keepdims=True))
        times = (times + (ends - splice_times)[span]).clip(starts[span], ends[span])
        edges = times.clip(0, len(samples) / SAMPLE_RATE).round(3).tolist()
        return tuple(replace(i, start=a, end=b) for i, (a, b) in zip(items, edges, strict=True))

    words, phones = restore_timestamps(recognition.words), restore_timestamps(recognition.phones)
    return replace(recognition, words=words, phones=phones, distorted=is_clipped(speech))
