import numpy as np
import pytest
import soxr

from callrouter.asr.audio import decode
from callrouter.asr.echo import FRAME_SIZE, EchoSuppressor
from callrouter.asr.endpointing import Endpointer
from harness.speech import synthesize_speech

PROMPT = "Hello. In a few words, how can I help you?"


def synthesize_samples(text, voice="slt"):
    return soxr.resample(decode(synthesize_speech(text, voice)), 16_000, 8000)


def simulate_echo(prompt, attenuation_db, delay_seconds):
    """Return `prompt` as a room with 8 ms of reverberation returns it, followed by silence."""
    response = np.random.default_rng(1).normal(size=400) * np.exp(-np.arange(400) / 60)
    echo = np.convolve(prompt, response)
    echo *= 10 ** (-attenuation_db / 20) * prompt.std() / echo.std()
    return np.pad(echo, (int(delay_seconds * 8000), 8000)).astype(np.float32)


def find_speech_onset(prompt, inbound):
    """Return the second at which the endpointer detects speech in `inbound`, or None."""
    suppressor, endpointer = EchoSuppressor(), Endpointer(8000)
    suppressor.start_prompt(prompt)
    for start in range(0, len(inbound) - FRAME_SIZE, FRAME_SIZE):
        if endpointer.append_audio(suppressor.process_frame(inbound[start : start + FRAME_SIZE])):
            return start / 8000
    return None


@pytest.mark.parametrize(("attenuation_db", "delay_seconds"), [(20, 0.2), (35, 0.7), (50, 0.2)])
def test_echo_suppressor_mutes_echo_and_passes_caller(attenuation_db, delay_seconds):
    prompt = synthesize_samples(PROMPT)
    echo = simulate_echo(prompt, attenuation_db, delay_seconds)
    assert find_speech_onset(prompt[:0], echo) is not None  # without the prompt, echo is speech
    assert find_speech_onset(prompt, echo) is None
    caller = np.pad(synthesize_samples("I lost my card", "rms"), (8000, len(echo)))[: len(echo)]
    expected = find_speech_onset(prompt[:0], caller)
    assert find_speech_onset(prompt, echo + caller) == pytest.approx(expected, abs=0.15)
