"""Audio helpers for the decoding and recognition tests."""

import io

import av
import numpy as np
import soxr

RATE = 16_000


def encode_with_ffmpeg(samples, container, codec, rate, **options):
    """Return mono `samples` encoded by FFmpeg with `codec` in `container`."""
    file = io.BytesIO()
    frame = av.AudioFrame.from_ndarray(soxr.resample(samples, RATE, rate)[None], "flt", "mono")
    frame.sample_rate = rate
    with av.open(file, "w", container, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def generate_dtmf_tones(seconds, low=770, high=1336):
    time = np.arange(int(seconds * RATE)) / RATE
    tones = np.sin(2 * np.pi * low * time) + np.sin(2 * np.pi * high * time)
    return (0.3 * tones * (time % 0.2 < 0.1)).astype(np.float32)
