"""FFmpeg's decoders, through PyAV, restricted to an allowlist of demuxers and codecs."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

TELEPHONE_RATE = 8000
_RATES = range(4000, 192_001)

_CODECS = (
    *("pcm_u8", "pcm_s8", "pcm_mulaw", "pcm_alaw"),
    *(
        f"pcm_{kind}{order}"
        for kind in ("s16", "s24", "s32", "f32", "f64")
        for order in ("le", "be")
    ),
    *("adpcm_ima_wav", "adpcm_ima_qt", "adpcm_ms", "g722", "g726", "g726le", "gsm", "gsm_ms"),
    *("aac", "alac", "amrnb", "amrwb", "flac", "mp3float", "opus", "libopus", "vorbis"),
)
_RAW_DEMUXERS = ("mulaw", "alaw", "s16le", "s16be")
_MAX_PACKETS_PER_SECOND = 1000
"""Above any codec's packet rate. Bounds the work on a file of empty packets."""
_MAX_CORRUPT_FRACTION = 0.05
"""The fraction of packets that may be corrupt, besides a truncated last one."""


class AudioError(ValueError):
    """A recording cannot be decoded. The message is written for the API client."""


class UnsupportedAudio(AudioError):
    """The audio is corrupt or in an unsupported format."""

    def __str__(self) -> str:
        return (
            f"{self.args[0].rstrip('.')}. Send WAV, AU, AIFF, FLAC, Ogg, WebM, M4A, AAC, AMR or "
            "MP3, or headerless audio named by its content type (audio/basic, audio/x-alaw-basic, "
            "audio/gsm, audio/G722, audio/L16;rate=8000) or file extension (.ulaw, .alaw, .gsm, "
            ".g722, .sln, .sln16)."
        )


class AudioTooLong(AudioError):
    """Audio that lasts longer than the limit."""


@dataclass(frozen=True)
class InputFormat:
    """An FFmpeg demuxer name, plus the sample rate and channel count of headerless audio."""

    demuxer: str
    rate: int = TELEPHONE_RATE
    channels: int = 1


def read_samples(
    data: bytes, input_format: InputFormat, max_seconds: float
) -> tuple[NDArray[np.float32], int]:
    """Return the samples of `data` as [channels, samples], and their rate.

    `max_seconds` is checked against the decoded length, because a header's length may be wrong.
    """
    _check_layout(input_format.rate, input_format.channels)
    chunks: list[NDArray[np.float32]] = []
    layouts, sample_count, rate = set(), 0, input_format.rate
    try:
        with _open_container(data, input_format) as container:
            for frame in _decode_frames(container, max_seconds):
                rate = frame.sample_rate
                _check_layout(rate, frame.layout.nb_channels)
                layouts.add((rate, frame.layout.nb_channels))
                if len(layouts) > 1:
                    raise UnsupportedAudio("The audio changes its rate or its channels midway")
                if (sample_count := sample_count + frame.samples) > max_seconds * rate:
                    raise _build_too_long_error(max_seconds)
                chunks.append(_to_float_samples(frame))
    except av.FFmpegError as error:
        raise UnsupportedAudio(f"The audio cannot be read: {error.strerror}") from error
    samples = np.concatenate(chunks or [np.zeros((1, 0), np.float32)], axis=1)
    if not np.isfinite(samples).all():
        raise UnsupportedAudio("The audio holds samples that are not numbers")
    samples /= np.abs(samples).max(initial=1)  # floating-point files can exceed full scale
    return samples, rate


@cache
def build_g711_table(law: Literal["mulaw", "alaw"]) -> NDArray[np.float32]:
    """Return the G.711 decoding table for `law`: the sample value of each byte."""
    samples, _ = read_samples(bytes(range(256)), InputFormat(law), max_seconds=1)
    return samples.ravel()


def encode_mulaw_wav(samples: NDArray[np.float32]) -> bytes:
    """Return mono `samples` at `TELEPHONE_RATE` as a mu-law WAV file."""
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = TELEPHONE_RATE
    file = io.BytesIO()
    with av.open(file, "w", "wav", container_options={"fflags": "bitexact"}) as container:
        stream = container.add_stream("pcm_mulaw", TELEPHONE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


class _SafeSeekBuffer(io.BytesIO):
    def seek(self, offset: int, whence: int = 0, /) -> int:
        """Return -1 for an invalid `offset` from a corrupt header: FFmpeg expects an error code."""
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1


def _open_container(data: bytes, input_format: InputFormat) -> InputContainer:
    """Open `data` with the given demuxer only, and no access to files, URLs or unlisted codecs."""
    options = {
        "format_whitelist": input_format.demuxer,
        "codec_whitelist": ",".join(_CODECS),
        "protocol_whitelist": "none",
        "probesize": "32",  # or seconds of audio are decoded twice
    }
    if input_format.demuxer == "wav":
        options["max_size"] = "16384"  # bytes per packet: the default makes 15 packets a second
    if input_format.demuxer in _RAW_DEMUXERS:
        options |= {"sample_rate": str(input_format.rate), "ch_layout": f"{input_format.channels}c"}
    return av.open(_SafeSeekBuffer(data), "r", input_format.demuxer, container_options=options)


def _decode_frames(container: InputContainer, max_seconds: float) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        raise UnsupportedAudio("The file has no audio")
    stream = container.streams.audio[0]
    codec = stream.codec_context.name if stream.codec_context else "unknown"
    if codec not in _CODECS:
        raise UnsupportedAudio(f"The audio's codec ({codec}) is not supported")
    stream.codec_context.thread_count = 1
    packet_count = corrupt_count = 0
    for packet in container.demux(stream):
        if (packet_count := packet_count + 1) > _MAX_PACKETS_PER_SECOND * (max_seconds + 1):
            raise _build_too_long_error(max_seconds)
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            corrupt_count += 1
    if corrupt_count > 1 + _MAX_CORRUPT_FRACTION * packet_count:
        raise UnsupportedAudio("The audio cannot be read: too much of it is damaged")


def _to_float_samples(frame: av.AudioFrame) -> NDArray[np.float32]:
    samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(-1, frame.layout.nb_channels).T
    if samples.dtype.kind == "f":
        return samples.clip(-1e30, 1e30).astype(np.float32)
    zero_level = 128 if samples.dtype == np.uint8 else 0
    return np.asarray((samples.astype(np.float32) - zero_level) / 2 ** (frame.format.bits - 1))


def _check_layout(rate: int, channels: int) -> None:
    if rate not in _RATES:
        raise UnsupportedAudio(f"The sample rate is {rate} Hz, outside {_RATES[0]} to {_RATES[-1]}")
    if channels not in (1, 2):
        raise UnsupportedAudio(f"The audio has {channels} channels, and must be mono or stereo")


def _build_too_long_error(max_seconds: float) -> AudioTooLong:
    return AudioTooLong(f"The audio is longer than the limit of {max_seconds:g} seconds.")
