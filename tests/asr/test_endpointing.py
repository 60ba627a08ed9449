import hashlib

import numpy as np
import pytest
import soxr

from callrouter.asr.audio import decode
from callrouter.asr.batch_vad import compute_speech_probabilities
from callrouter.asr.endpointing import Endpointer
from callrouter.asr.segmentation import get_speech_timestamps
from callrouter.asr.vad import VoiceActivityDetector, get_vad_model_path
from harness.speech import synthesize_speech
from tests.asr.audio_helpers import generate_dtmf_tones

RATE = 16_000
TIME = np.arange(3 * RATE) / RATE


def generate_tone(*frequencies_hz):
    return sum(0.2 * np.sin(2 * np.pi * frequency * TIME) for frequency in frequencies_hz)


def generate_noise(seconds):
    return np.random.default_rng(0).normal(0, 3e-4, int(seconds * RATE)).astype(np.float32)


NOT_SPEECH = {
    "nothing": np.zeros(0),
    "silence": np.zeros(RATE),
    "faint hiss": generate_noise(3),
    "loud hiss": generate_noise(3) * 500,
    "hum": generate_tone(50, 100, 150),
    "dial tone": generate_tone(350, 440),
    "busy tone": generate_tone(480, 620) * (TIME % 1 < 0.5),
    "ringing": generate_tone(440, 480) * (TIME < 2),
    "key presses": generate_tone(770, 1336) * (TIME % 0.3 < 0.12),
    "beep": generate_tone(1000) * (abs(TIME - 1) < 0.2),
    "fax": generate_tone(2100),
    "clicks": 1.0 * (np.arange(len(TIME)) % 5000 == 0),
}


@pytest.fixture(scope="module")
def speech():
    return decode(synthesize_speech("I have lost my card"))


def run_endpointer(samples, rate=RATE, chunk_ms=20, **settings):
    """Return (event, time, utterance length) for each endpointer event in `samples`."""
    endpointer = Endpointer(rate, **settings)
    stream, size = soxr.resample(samples.astype(np.float32), RATE, rate), rate * chunk_ms // 1000
    return [
        (event, (start + size) / rate, len(endpointer.get_utterance()) / RATE)
        for start in range(0, len(stream), size)
        for event in endpointer.append_audio(stream[start : start + size])
    ]


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_vad_rejects_non_speech(name):
    assert get_speech_timestamps(NOT_SPEECH[name].astype(np.float32)) == []
    assert run_endpointer(NOT_SPEECH[name], 8000) == run_endpointer(NOT_SPEECH[name]) == []


@pytest.mark.parametrize("gain", [0.003, 1, 30])
def test_vad_finds_speech_at_any_gain_and_omits_pauses(speech, gain):
    call = (
        np.concatenate([generate_noise(2), speech, generate_noise(4), speech, generate_noise(2)])
        * gain
    ).clip(-1, 1)
    starts = np.array([2 * RATE, 6 * RATE + len(speech)])
    expected = np.column_stack([starts, starts + len(speech)])
    np.testing.assert_allclose(get_speech_timestamps(call), expected, atol=0.4 * RATE)
    assert [event for event, *_ in run_endpointer(call, 8000)] == ["began", "paused", "ended"]


@pytest.mark.parametrize("word", ["yes", "no", "two", "eight"])
def test_vad_detects_short_word(word):
    call = np.concatenate(
        [generate_noise(1), decode(synthesize_speech(word, "rms")), generate_noise(1.2)]
    )
    assert len(get_speech_timestamps(call)) == 1
    assert run_endpointer(call, 8000)[-1][0] == "ended"


@pytest.mark.parametrize(("rate", "chunk_ms"), [(8000, 20), (16_000, 7), (8000, 100)])
def test_endpointer_reports_pause_resume_and_end(speech, rate, chunk_ms):
    call = np.concatenate(
        [generate_noise(3), speech, generate_noise(0.3), speech, generate_noise(2), speech]
    )
    events, times, lengths = zip(
        *run_endpointer(call, rate, chunk_ms, end_of_speech_timeout_ms=1200), strict=True
    )
    assert events == ("began", "paused", "resumed", "paused", "ended")
    assert 3 < times[0] < 3.6
    assert times[-1] - times[-2] == pytest.approx(0.93, abs=0.1)
    assert lengths[-1] == lengths[-2] == pytest.approx(2 * len(speech) / RATE + 0.5, abs=0.5)


@pytest.mark.parametrize(
    "loud", [generate_dtmf_tones(1), generate_tone(1000)[:RATE]], ids=["keys", "beep"]
)
def test_vad_detects_quiet_speech_after_loud_tone(speech, loud):
    call = np.concatenate([loud, speech / 300, generate_noise(1.5) / 10]).astype(np.float32)
    ((start, end),) = get_speech_timestamps(call)
    assert start < 1.3 * RATE and end > 0.7 * RATE + len(speech)
    events, times, _ = zip(*run_endpointer(call, 8000), strict=True)
    assert events == ("began", "paused", "ended") and 1 < times[0] < 1.6


def test_vad_model_matches_silero_6_2_1_checksum():
    digest = hashlib.sha256(get_vad_model_path().read_bytes()).hexdigest()
    assert digest == "1a153a22f4509e292a94e67d6f9b85e8deb25b4988682b7e174c65279d8788e3"


def test_endpointer_instances_are_independent(speech):
    call = np.concatenate([generate_noise(1), speech, generate_noise(2)])
    expected = run_endpointer(call)
    speech_stream, silent_stream = Endpointer(RATE), Endpointer(RATE)
    for chunk in np.array_split(speech[:RATE], 50):
        speech_stream.append_audio(chunk)
        silent_stream.append_audio(generate_noise(0.02))
    assert (speech_stream.state, silent_stream.state) == ("began", None)
    assert run_endpointer(call) == expected


def test_endpointer_enforces_max_seconds(speech):
    event, _, length = run_endpointer(np.tile(speech, 4), max_seconds=2)[-1]
    assert event == "ended" and 1.5 < length <= 2


def test_endpointer_rejects_unsupported_rate():
    with pytest.raises(ValueError, match="44100"):
        Endpointer(44_100)


def test_batch_vad_matches_onnx_model():
    speech = decode(synthesize_speech("i lost my card", "rms"))
    frames = np.pad(speech, (4096, 4096 + -len(speech) % 512)).reshape(-1, 512)
    detector, expected = VoiceActivityDetector(RATE), []
    for frame in frames:
        detector.process_frame(frame)
        expected.append(detector.probability)
    assert min(expected) < 0.1 and max(expected) > 0.9
    np.testing.assert_allclose(compute_speech_probabilities(frames), expected, atol=1e-3)
