"""Audio format detection: by header, else by content type, else by file extension."""

import re
import struct
from dataclasses import replace
from email.message import Message
from pathlib import PurePath

import numpy as np

from callrouter.asr.codecs import TELEPHONE_RATE, InputFormat, UnsupportedAudio

_SIGNATURES = {
    "wav": rb"RIFF|RIFX|RF64",
    "au": rb"\.snd",
    "aiff": rb"FORM",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "matroska": rb"\x1aE\xdf\xa3",
    "mov": rb"....ftyp",
    "amr": rb"#!AMR",
}
_LINEAR = "s16le"
_RAW_TYPES = {
    f"audio/{prefix}{name}": demuxer
    for demuxer, names in {
        "mulaw": ("basic", "pcmu", "mulaw", "ulaw"),
        "alaw": ("alaw-basic", "pcma", "alaw"),
        "gsm": ("gsm",),
        "g722": ("g722",),
        _LINEAR: ("l16", "lpcm", "pcm"),
    }.items()
    for name in names
    for prefix in ("", "x-")
}
_RAW_SUFFIXES = {
    **dict.fromkeys((".ulaw", ".mulaw", ".pcm", ".ul", ".mu", ".ulw"), InputFormat("mulaw")),
    **dict.fromkeys((".alaw", ".al", ".alw"), InputFormat("alaw")),
    **dict.fromkeys((".sln", ".slin", ".raw"), InputFormat(_LINEAR)),
    **{f".sln{khz}": InputFormat(_LINEAR, khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": InputFormat(_LINEAR, 44_100),
    ".gsm": InputFormat("gsm"),
    ".g722": InputFormat("g722"),
}
AUDIO_SUFFIXES = frozenset(_RAW_SUFFIXES).union(
    (".wav", ".wav16", ".wav49", ".au", ".aif", ".aiff", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    (".webm", ".weba", ".mka", ".m4a", ".mp4", ".3gp", ".aac", ".amr"),
)
"""The lower-case file extensions of recordings that can be read."""
_GSM_FRAME_BYTES = 33
_MIN_CONSECUTIVE_FRAMES = 5
"""Quiet mu-law often starts like an MP3 or AAC frame, so several must parse in a row."""


def detect_format(
    data: bytes, content_type: str | None, filename: str | None
) -> tuple[bytes, InputFormat]:
    """Return `data` prepared for the demuxer, and its format.

    `content_type` and then `filename` identify headerless audio. Raises `UnsupportedAudio`.
    """
    if not data:
        raise UnsupportedAudio("The audio is empty")
    body = _strip_id3_tag(data)
    for demuxer, signature in _SIGNATURES.items():
        if re.match(signature, body, re.DOTALL):
            return _repair_wav_size(body), InputFormat(demuxer)
    if _is_aac(body):
        return body, InputFormat("aac")
    if body is not data or _is_mp3(body):
        return body, InputFormat("mp3")
    raw = _parse_content_type(content_type or "") or _RAW_SUFFIXES.get(
        PurePath(filename or "").suffix.lower()
    )
    if raw is None:
        raise UnsupportedAudio(
            "The audio has no known header, and neither its content type nor its file name "
            "gives an encoding"
        )
    if raw.demuxer == "gsm" and any(first >> 4 != 0xD for first in data[::_GSM_FRAME_BYTES]):
        raise UnsupportedAudio("The audio is named as GSM but does not consist of GSM frames")
    if raw.demuxer == _LINEAR and _is_big_endian(data, max(raw.channels, 1)):
        return data, replace(raw, demuxer="s16be")
    return data, raw


def _strip_id3_tag(data: bytes) -> bytes:
    """Return `data` without its ID3 tag, whose size is stored in four 7-bit bytes."""
    if not data.startswith(b"ID3"):
        return data
    return data[10 + sum(byte << 7 * position for position, byte in enumerate(data[9:5:-1])) :]


def _parse_content_type(content_type: str) -> InputFormat | None:
    header = Message()
    header["Content-Type"] = content_type[:256]
    demuxer = _RAW_TYPES.get(header.get_content_type())
    if demuxer is None:
        return None
    rate = header.get_param("rate") or header.get_param("sample-rate")
    if not rate and demuxer == _LINEAR:
        raise UnsupportedAudio("The content type of linear audio must give its rate")
    channels = header.get_param("channels") or header.get_param("channel-count")
    try:
        return InputFormat(demuxer, int(str(rate or TELEPHONE_RATE)), int(str(channels or 1)))
    except ValueError:
        raise UnsupportedAudio(
            "The content type's rate and channels must be whole numbers"
        ) from None


def _is_big_endian(data: bytes, channels: int) -> bool:
    """Return whether `data` is smoother when read as big-endian 16-bit samples.

    Vendors do not all follow the RFC's byte order, and the wrong order decodes as noise.
    """

    def compute_total_variation(dtype: str) -> float:
        samples = np.frombuffer(data, dtype, count=min(len(data) // 2, 1_000_000))
        return float(np.abs(np.diff(samples[::channels].astype(np.int32))).sum())

    return compute_total_variation(">i2") < compute_total_variation("<i2")


def _repair_wav_size(data: bytes) -> bytes:
    """Return `data` with correct chunk sizes if its recorder left the data size at 0."""
    start = data.find(b"data\0\0\0\0", 12, 4096) + 8
    if not data.startswith(b"RIFF") or start < 8 or data.find(b"data", 12) + 8 != start:
        return data
    riff_size, audio_size = (struct.pack("<I", len(data) - skipped) for skipped in (8, start))
    return b"RIFF" + riff_size + data[8 : start - 4] + audio_size + data[start:]


def _is_aac(data: bytes) -> bool:
    start = 0
    for _ in range(_MIN_CONSECUTIVE_FRAMES):
        header = int.from_bytes(data[start : start + 6])
        length = header >> 5 & 0x1FFF
        if header >> 32 & 0xFFF6 != 0xFFF0 or not length:
            return False
        start += length
    return True


def _is_mp3(data: bytes) -> bool:
    start = 0
    for _ in range(_MIN_CONSECUTIVE_FRAMES):
        header = int.from_bytes(data[start : start + 4])
        version, bitrate, rate = header >> 19 & 3, header >> 12 & 15, header >> 10 & 3
        if header & 0xFFE60000 != 0xFFE20000 or version == 1 or bitrate in (0, 15) or rate == 3:
            return False
        if version == 3:
            kbps = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
        else:
            kbps = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
        sample_rate = (44_100, 48_000, 32_000)[rate] // (2 if version == 0 else 1)
        start += 144_000 * kbps[bitrate - 1] // sample_rate + (header >> 9 & 1)
    return True
