"""Endpointing, echo and barge-in. All times are audio times, sent faster than real time."""

import base64
import json

import numpy as np
import pytest

from callrouter.service.streaming.utterance_collector import StreamAudioFormat
from callrouter.service.telephony.channel import encode_mulaw
from tests.telephony.callers import is_dtmf_digit
from tests.telephony.router_helpers import TARGETS, apply_settings
from tests.telephony.stream_helpers import (
    LOST_CARD,
    exchange_messages,
    open_stream,
    split_frames,
    synthesize_audio,
)
from tests.telephony.twilio_simulator import TwilioSimulator

ECHO = "(the prompt's echo)"


class BargeInSimulator(TwilioSimulator):
    """Twilio in `duplex` mode. A turn lists texts, digits and pauses from the start of a prompt."""

    def run_stream(self):
        self.prompt_count = 0
        while True:
            message = json.loads(self.socket.recv(120))
            if message["event"] == "media":
                self.prompt = base64.b64decode(message["media"]["payload"])
            elif message["event"] == "clear":
                continue
            elif self.caller.turns:
                self.prompt_count += 1
                for part in self.caller.pop_turn():
                    self.send_part(part)
            else:
                self.send_event("mark", **message["mark"])

    def send_part(self, part):
        if is_dtmf_digit(part):
            return self.send_event("dtmf", track="inbound_track", digit=part)
        if part == ECHO:
            echo = StreamAudioFormat("mulaw").decode_samples(self.prompt) * 0.1
            audio = encode_mulaw((echo * 32767).astype("<i2").tobytes())
        else:
            audio = synthesize_audio(part, encoding="mulaw")
        for frame in split_frames(audio, 160):
            self.send_event("media", track="inbound", payload=base64.b64encode(frame).decode())
        return None


@pytest.fixture
def duplex(telephony_router, replicas):
    apply_settings(telephony_router, replicas, dialogue={"twilio_hearing": "duplex"})
    return BargeInSimulator(telephony_router, replicas[:1])


def stream_audio(router, audio, **query):
    """Return the second of the endpoint, and the call."""
    _, ended, call = exchange_messages(open_stream(router, test=True, **query), split_frames(audio))
    return ended["seconds"], call


@pytest.mark.parametrize(
    ("opening", "pause_seconds"),
    [
        ("hi my name is Robin", 4.5),
        ("I was checking my balance and", 1.5),
    ],
)
def test_stream_keeps_listening_after_unfinished_utterance(
    telephony_router, opening, pause_seconds
):
    audio = synthesize_audio(opening, pause_seconds, LOST_CARD, 4)
    _, call = stream_audio(telephony_router, audio)
    assert call["transcript"].endswith("lost my card")


def test_stream_ends_early_after_complete_request_unless_end_ms_is_set(telephony_router, replicas):
    audio = synthesize_audio(LOST_CARD, 3)
    adaptive_seconds, call = stream_audio(telephony_router, audio)
    fixed_seconds, _ = stream_audio(telephony_router, audio, end_ms=800)
    assert adaptive_seconds - call["words"][-1]["end"] < 0.8
    assert fixed_seconds - adaptive_seconds == pytest.approx(0.416)
    apply_settings(telephony_router, replicas, dialogue={"end_ms": 800})
    assert stream_audio(telephony_router, audio)[0] == fixed_seconds


def test_stream_ends_despite_background_talkers(telephony_router):
    caller = np.frombuffer(synthesize_audio(LOST_CARD), "<i2")
    talker = np.frombuffer(synthesize_audio("the weather was lovely all along the coast"), "<i2")
    background = np.tile(talker[1600:-1600] // 10, 4)
    audio = np.concatenate([caller, background]).tobytes()
    seconds, call = stream_audio(telephony_router, audio)
    assert seconds < len(caller) / 8000 + 2
    assert call["options"][0]["destination"] == "lost_card"


def test_duplex_ignores_echo_of_prompt(duplex):
    caller = duplex.place_call((0.2, ECHO, 1, LOST_CARD, 1), (0.2, ECHO, 1, "yes", 1))
    assert caller.dialled_targets == [TARGETS["lost_card"]]
    assert [call["transcript"] for call in duplex.list_calls()] == ["i lost my card"]


def test_duplex_replays_question_after_premature_answer(duplex):
    caller = duplex.place_call((LOST_CARD, 1), ("okay", 1.5), (3, "0"))
    assert caller.dialled_targets != [TARGETS["lost_card"]]
    assert duplex.list_calls()[0]["outcome"] == "unanswered"


def test_duplex_counts_duplicate_digit_once(duplex):
    # Without debouncing, the second 2 would end the next turn, and the 0 would answer a third.
    duplex.place_call((LOST_CARD, 1), (3, "2"), (0.2, "2", 3, "0"))
    assert duplex.prompt_count == 3 and duplex.caller.dialled_targets


def test_duplex_continues_request_during_next_prompt(duplex):
    duplex.place_call((LOST_CARD, 0.6), ("somebody stole it from my car", 3), (3, "1"))
    confirmed = duplex.list_calls()[-1]
    assert confirmed["transcript"].startswith("i lost my card somebody")
    assert confirmed["outcome"] == "chosen"
