"""Helpers that synthesize and stream live audio in the platforms' formats."""

import io
import json
from contextlib import suppress
from urllib.parse import urlencode

import numpy as np
import soundfile
import soxr
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from harness.servers import IVR_KEY
from harness.speech import synthesize_speech
from tests.telephony.callers import HANG_UP, SILENCE, DelayedSpeech, TruncatedSpeech

SUBTYPES = {"pcm": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}
LOST_CARD = "I lost my card"


def synthesize_audio(*parts, rate=8000, encoding="pcm", channels=1):
    """Return headerless audio for `parts`: texts, or pauses in seconds. Channel 2 is silent."""
    segments = [
        soundfile.read(io.BytesIO(synthesize_speech(part)))[0]
        if isinstance(part, str)
        else np.zeros(int(part * 8000))
        for part in parts
    ]
    samples = soxr.resample(np.concatenate(segments), 8000, rate).clip(-1, 1)
    channel_samples = np.stack([samples, 0 * samples][:channels], axis=1)
    raw = io.BytesIO()
    soundfile.write(raw, channel_samples, rate, SUBTYPES[encoding], "LITTLE", "RAW")
    return raw.getvalue()


def synthesize_turn(turn, prompt_seconds=0, encoding="pcm"):
    """Return the caller's audio for a `turn` that is not a DTMF digit."""
    if isinstance(turn, TruncatedSpeech):
        return synthesize_audio(turn.text, encoding=encoding)
    if isinstance(turn, DelayedSpeech):
        return synthesize_audio(prompt_seconds + turn.seconds, turn.text, 1.2, encoding=encoding)
    pauses = {SILENCE: [prompt_seconds + 6.5], HANG_UP: [0.1]}
    return synthesize_audio(*pauses.get(turn, [turn, 1.2]), encoding=encoding)


def synthesize_recording(text, seconds, rate=8000):
    """Return a WAV file of `text` followed by `seconds` of silence, as a PBX records it."""
    wav = io.BytesIO()
    samples = np.frombuffer(synthesize_audio(*[text][: bool(text)], seconds, rate=rate), "<i2")
    soundfile.write(wav, samples, rate, "PCM_16", format="WAV")
    return wav.getvalue()


def split_frames(audio, size=320):
    return [audio[start : start + size] for start in range(0, len(audio), size)]


def open_stream(router, key=IVR_KEY, subprotocols=None, headers=None, **query):
    url = f"{router.server.url.replace('http', 'ws')}{router.path}/stream?{urlencode(query)}"
    headers = headers or ({"Authorization": f"Bearer {key}"} if key else {})
    return connect(
        url, additional_headers=headers, subprotocols=subprotocols, proxy=None, legacy=True
    )


def exchange_messages(socket, messages):
    """Send `messages`, and return all replies received until the service closes `socket`."""
    replies = []
    with socket:
        with suppress(ConnectionClosed):
            for message in messages:
                socket.send(json.dumps(message) if isinstance(message, dict) else message)
        with suppress(ConnectionClosed):
            while True:
                replies.append(json.loads(socket.recv(120)))
    return replies
