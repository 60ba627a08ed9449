"""Decoding, resampling and channel selection for recordings from telephony platforms."""

from typing import Literal

import numpy as np
import soxr
from numpy.typing import NDArray

from callrouter.asr import codecs
from callrouter.asr.codecs import AudioError as AudioError
from callrouter.asr.codecs import AudioTooLong as AudioTooLong
from callrouter.asr.codecs import UnsupportedAudio as UnsupportedAudio
from callrouter.asr.formats import AUDIO_SUFFIXES as AUDIO_SUFFIXES
from callrouter.asr.formats import detect_format
from callrouter.asr.recognition import SAMPLE_RATE, Samples

ChannelSelection = Literal["auto", "left", "right", "mix"]


def decode(
    data: bytes,
    content_type: str | None = None,
    filename: str | None = None,
    channel: ChannelSelection = "auto",
    max_seconds: float = 60,
) -> Samples:
    """Return `data` as mono samples at `SAMPLE_RATE`, using `channel` if it is stereo.

    The format comes from the header, else `content_type`, else the extension of `filename`. Raises
    `UnsupportedAudio`, or `AudioTooLong` beyond `max_seconds`.
    """
    channels, rate = codecs.read_samples(*detect_format(data, content_type, filename), max_seconds)
    if len(channels) == 1 or channel == "mix":
        return resample(channels.mean(axis=0), rate)
    return _select_channel(resample(channels[0], rate), resample(channels[1], rate), channel)


def resample(samples: NDArray[np.float32], rate: int) -> Samples:
    """Return mono `samples` resampled from `rate` to `SAMPLE_RATE`."""
    resampled: Samples = soxr.resample(samples, rate, SAMPLE_RATE).clip(-1, 1)
    return resampled


def to_wav(samples: Samples) -> bytes:
    """Return `samples` as an 8 kHz mu-law WAV file (8 kB/s), which browsers can play."""
    return codecs.encode_mulaw_wav(
        soxr.resample(samples, SAMPLE_RATE, codecs.TELEPHONE_RATE).clip(-1, 1)
    )


def _select_channel(left: Samples, right: Samples, channel: ChannelSelection) -> Samples:
    """Return the selected `channel` with crosstalk removed.

    `auto` selects `left`, where platforms put the caller, unless it has neither speech nor
    crosstalk. Crosstalk shows that the channel is connected, even if the caller is silent.
    """
    # Slow to import, and only stereo needs them.
    from callrouter.asr.crosstalk import remove_crosstalk
    from callrouter.asr.segmentation import get_speech_timestamps

    near, far = (right, left) if channel == "right" else (left, right)
    if (cleaned := remove_crosstalk(near, far)) is not None:
        return cleaned
    return far if channel == "auto" and not get_speech_timestamps(near) else near
