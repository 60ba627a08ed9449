import io

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.asr.audio import (
    AUDIO_SUFFIXES,
    AudioError,
    AudioTooLong,
    UnsupportedAudio,
    decode,
    to_wav,
)
from callrouter.asr.segmentation import get_speech_timestamps
from harness.speech import synthesize_speech
from tests.asr.audio_helpers import encode_with_ffmpeg

CONTAINERS = [
    *(("WAV", subtype, 8000) for subtype in ("ULAW", "ALAW", "GSM610", "PCM_U8", "IMA_ADPCM")),
    ("WAV", "PCM_16", 16_000),
    ("WAV", "FLOAT", 44_100),
    ("WAVEX", "PCM_24", 48_000),
    ("AU", "ULAW", 8000),
    ("AIFF", "PCM_16", 8000),
    ("FLAC", "PCM_16", 8000),
    ("OGG", "OPUS", 8000),
    ("OGG", "VORBIS", 16_000),
    *(("MP3", "MPEG_LAYER_III", rate) for rate in (8000, 22_050, 44_100)),
]


@pytest.fixture(scope="module")
def reference():
    return decode(synthesize_speech("I have lost my card"))


def encode_audio(samples, format, subtype, rate=8000, endian=None):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(samples, 16_000, rate), rate, subtype, endian, format)
    return file.getvalue()


def assert_similar_audio(decoded, reference):
    count = min(len(decoded), len(reference))
    assert decoded.dtype == np.float32
    assert abs(len(decoded) - len(reference)) < 2000
    assert np.corrcoef(decoded[:count], reference[:count])[0, 1] > 0.9


@pytest.mark.parametrize("form", CONTAINERS, ids=str)
def test_decode_prefers_header_to_content_type_and_filename(reference, form):
    assert_similar_audio(
        decode(encode_audio(reference, *form), "audio/basic", "call.alaw"), reference
    )


@pytest.mark.parametrize(
    ("content_type", "filename", "form"),
    [
        ("audio/basic", None, ("ULAW",)),
        ("audio/x-mulaw; rate=16000", None, ("ULAW", 16_000)),
        ("audio/x-alaw-basic", "call.ulaw", ("ALAW",)),
        ("audio/gsm", None, ("GSM610",)),
        ("audio/L16;rate=8000", None, ("PCM_16", 8000, "BIG")),
        ('Audio/l16; Rate="16000"', None, ("PCM_16", 16_000, "LITTLE")),
        ("audio/lpcm; sample-rate=8000; channel-count=1", None, ("PCM_16",)),
        ("application/octet-stream", "call.pcm", ("ULAW",)),
        (None, "CALL.AL", ("ALAW",)),
        (None, "call.gsm", ("GSM610",)),
        (None, "call.sln", ("PCM_16",)),
        (None, "call.sln16", ("PCM_16", 16_000)),
    ],
)
def test_decode_reads_headerless_audio(reference, content_type, filename, form):
    assert_similar_audio(
        decode(encode_audio(reference, "RAW", *form), content_type, filename), reference
    )
    assert filename is None or filename[4:].lower() in AUDIO_SUFFIXES


@pytest.mark.parametrize(
    ("form", "content_type"),
    [
        (("webm", "libopus", 48_000), None),
        (("ipod", "aac", 44_100), None),
        (("ipod", "alac", 16_000), None),
        (("adts", "aac", 16_000), None),
        (("wav", "g722", 16_000), None),
        (("g722", "g722", 16_000), "audio/G722;rate=8000"),  # RTP's clock, not the audio's
    ],
    ids=str,
)
def test_decode_reads_browser_and_phone_formats(reference, form, content_type):
    decoded = decode(encode_with_ffmpeg(reference, *form), content_type)
    delay = np.correlate(decoded[:12_000], reference[:10_000]).argmax()
    assert_similar_audio(decoded[delay:], reference)


def test_decode_reads_whole_vbr_mp3_without_xing_header(reference):
    file = io.BytesIO()
    soundfile.write(file, reference, 16_000, format="MP3", bitrate_mode="VARIABLE")
    data = file.getvalue()
    assert b"Xing" in data
    assert len(decode(data.replace(b"Xing", bytes(4)))) >= len(reference)


def test_decode_rejects_playlists_and_unlisted_codecs(reference, tmp_path):
    (path := tmp_path / "other.wav").write_bytes(to_wav(reference))
    for playlist in f"#EXTM3U\n#EXTINF:1,\n{path}\n", f"ffconcat version 1.0\nfile {path}\n":
        for tag in b"", b"ID3\4" + bytes(6):
            with pytest.raises(UnsupportedAudio):
                decode(tag + playlist.encode(), "audio/mpegurl", "call.mp3")
    with pytest.raises(UnsupportedAudio, match=r"codec \(ac3\)"):
        decode(encode_with_ffmpeg(reference, "matroska", "ac3", 48_000))


@pytest.mark.parametrize(("gain", "delay", "codec"), [(0.01, 0, "ULAW"), (-0.1, 2900, "GSM610")])
def test_decode_removes_crosstalk(reference, gain, delay, codec):
    agent = np.pad(
        decode(synthesize_speech("Would you like to pay a bill or make a transfer?", "rms")),
        (0, 48_000),
    )
    crosstalk = decode(encode_audio(gain * np.roll(agent, delay), "WAV", codec))[: len(agent)]

    def decode_stereo(caller, channel="auto"):
        channels = np.column_stack([crosstalk + caller, agent][:: -1 if channel == "right" else 1])
        return decode(encode_audio(channels, "WAV", "ULAW"), channel=channel)

    assert get_speech_timestamps(crosstalk)
    assert (
        get_speech_timestamps(decode_stereo(0))
        == get_speech_timestamps(decode_stereo(0, "right"))
        == []
    )
    for start in 16_000, len(agent) - len(reference):  # over the agent, and after them
        caller = np.pad(reference / 4, (start, len(agent) - len(reference) - start))
        assert_similar_audio(decode_stereo(caller), caller)
        np.testing.assert_allclose(
            get_speech_timestamps(decode_stereo(caller)), get_speech_timestamps(caller), atol=4000
        )


@pytest.mark.parametrize("gain", [1, 0.5])
def test_decode_keeps_duplicated_channel(reference, gain):
    assert_similar_audio(
        decode(encode_audio(np.column_stack([reference * gain, reference]), "WAV", "ULAW")),
        reference,
    )


@pytest.mark.parametrize("endian", ["BIG", "LITTLE"])
def test_decode_detects_byte_order_in_quiet_stereo(reference, endian):
    data = encode_audio(
        np.column_stack([reference, -reference]) / 100, "RAW", "PCM_16", endian=endian
    )
    assert_similar_audio(decode(data, "audio/L16;rate=8000;channels=2"), reference)


def test_decode_reads_mulaw_with_mp3_sync_word(reference):
    assert_similar_audio(
        decode(b"\xff\xfb\x70\x7e" + encode_audio(reference, "RAW", "ULAW")[4:], "audio/basic"),
        reference,
    )


@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "GSM610"])
@pytest.mark.parametrize("size", [b"\0" * 4, b"\xff" * 4])
def test_decode_reads_wav_with_invalid_size(reference, subtype, size):
    wav = encode_audio(reference, "WAV", subtype)
    offset = wav.index(b"data") + 4
    assert_similar_audio(
        decode(wav[:4] + size + wav[8:offset] + size + wav[offset + 4 :]), reference
    )


@pytest.mark.parametrize("form", CONTAINERS, ids=str)
def test_decode_reads_truncated_file(reference, form):
    long = np.tile(reference, 4)
    data = encode_audio(long, *form)
    decoded = decode(data[: len(data) * 3 // 4 + 1])
    assert len(long) / 3 < len(decoded) < len(long)
    assert_similar_audio(decoded, long[: len(decoded)])


def test_decode_reads_flac_without_length(reference):
    flac = encode_audio(reference, "FLAC", "PCM_16")
    assert_similar_audio(decode(flac[:22] + bytes(4) + flac[26:]), reference)


def test_decode_selects_channel(reference):
    other = reference[::-1]
    stereo = encode_audio(np.column_stack([reference / 20, other]), "WAV", "PCM_16")
    assert_similar_audio(decode(stereo), reference)
    assert_similar_audio(decode(stereo, channel="left"), reference)
    assert_similar_audio(decode(stereo, channel="right"), other)
    assert_similar_audio(decode(stereo, channel="mix"), reference / 20 + other)
    assert_similar_audio(
        decode(encode_audio(np.column_stack([reference * 0, reference]), "WAV", "ULAW")),
        reference,
    )


@pytest.mark.parametrize(
    ("data", "content_type", "cause"),
    [
        (b"", "audio/basic", "empty"),
        (b"hello there", "text/plain", "no known header"),
        (b"RIFF and nothing more", None, "cannot be read"),
        (bytes(100), "audio/L16", "must give its rate"),
        (bytes(100), "audio/L16;rate=fast", "whole numbers"),
        (bytes(100), "audio/L16;rate=1", "sample rate is 1 Hz"),
        (bytes(100), "audio/L16;rate=8000;channels=0", "0 channels"),
        (bytes(99), "audio/gsm", "GSM frames"),
        (b"\0\0\0\x20ftypM4A " + bytes(100), "audio/basic", "(cannot be read|no audio)"),
        (b"\x1aE\xdf\xa3" + bytes(100), "audio/webm", "cannot be read"),
        (encode_audio(np.full(100, np.nan), "WAV", "FLOAT"), None, "not numbers"),
    ],
    ids=range(11),
)
def test_decode_error_names_cause_and_formats(data, content_type, cause):
    with pytest.raises(UnsupportedAudio, match=f"{cause}.*Send WAV"):
        decode(data, content_type)


def test_decode_enforces_max_seconds():
    assert len(decode(b"\xff" * 16_000, "audio/basic", max_seconds=2)) == 32_000
    with pytest.raises(AudioTooLong, match="2 seconds"):
        decode(b"\xff" * 16_001, "audio/basic", max_seconds=2)
    with pytest.raises(AudioTooLong):
        decode(encode_audio(np.zeros(16_000 * 300, np.float32), "FLAC", "PCM_16"))


def test_to_wav_is_compact_and_handles_full_scale(reference):
    loud = (reference * 5).clip(-1, 1)
    assert len(to_wav(loud)) < len(loud) / 2 + 100
    assert_similar_audio(decode(to_wav(loud)), loud)


@settings(max_examples=300)
@given(
    form=st.sampled_from(CONTAINERS),
    corruptions=st.dictionaries(st.integers(0, 90) | st.integers(0, 3000), st.integers(0, 255)),
    length=st.integers(0, 20_000),
    content_type=st.none() | st.text() | st.text().map("audio/L16;rate={}".format),
    filename=st.none() | st.text() | st.sampled_from(sorted(AUDIO_SUFFIXES)).map("a{}".format),
)
def test_decode_reads_or_rejects_corrupt_audio(
    reference, form, corruptions, length, content_type, filename
):
    data = bytearray(encode_audio(reference[:8000], *form))
    for index, value in corruptions.items():
        data[index % len(data)] = value
    try:
        samples = decode(bytes(data[: length or None]), content_type, filename, max_seconds=2)
    except AudioError:
        return
    assert samples.dtype == np.float32 and samples.ndim == 1 and len(samples) <= 32_000
    assert (np.abs(samples) <= 1).all()
