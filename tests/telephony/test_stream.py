import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from websockets.exceptions import InvalidStatus

from harness.routers import assert_success
from harness.servers import IVR_KEY, OPERATOR_KEY
from harness.speech import synthesize_speech
from tests.telephony.stream_helpers import (
    LOST_CARD,
    exchange_messages,
    open_stream,
    split_frames,
    synthesize_audio,
)


def get_top_destination(call):
    return call["options"][0]["destination"]


def test_stream_result_at_endpoint_matches_upload(telephony_router):
    audio = synthesize_audio(0.5, LOST_CARD, 3)
    began, ended, call = exchange_messages(open_stream(telephony_router), split_frames(audio))
    assert [began["event"], ended["event"], call["event"]] == ["began", "ended", "call"]
    speech_end_seconds = len(audio) / 16_000 - 3
    assert 0.5 < began["seconds"] < speech_end_seconds < ended["seconds"] < speech_end_seconds + 1
    posted = telephony_router.post_call(synthesize_speech(LOST_CARD))
    assert (call["transcript"], get_top_destination(call)) == (posted["transcript"], "lost_card")
    assert call.keys() == {"event", *posted}
    assert_success(telephony_router.post_choice(call, "lost_card"))


@pytest.mark.parametrize(
    "audio_format", [{"encoding": "mulaw"}, {"encoding": "alaw"}, {"rate": 44_100, "channels": 2}]
)
def test_stream_decodes_unaligned_chunks(telephony_router, audio_format):
    *_, call = exchange_messages(
        open_stream(telephony_router, **audio_format),
        split_frames(synthesize_audio(LOST_CARD, 1.5, **audio_format), 333),
    )
    assert get_top_destination(call) == "lost_card"


def test_stream_pause_does_not_split_utterance(telephony_router):
    before = telephony_router.get("/calls")["total"]
    audio = synthesize_audio("I want to", 1, "pay a bill", 3)
    *_, call = exchange_messages(open_stream(telephony_router, end_ms=2000), split_frames(audio))
    assert {"want", "bill"} <= set(call["transcript"].split())
    assert telephony_router.get("/calls")["total"] == before + 1


def test_stream_ends_on_stop_or_no_input(telephony_router):
    *_, call = exchange_messages(
        open_stream(telephony_router), [synthesize_audio(LOST_CARD), {"event": "stop"}]
    )
    assert get_top_destination(call) == "lost_card"
    ended, call = exchange_messages(
        open_stream(telephony_router, wait_seconds=1), split_frames(synthesize_audio(2))
    )
    assert (round(ended["seconds"]), call["action"], call["options"]) == (1, "no_speech", [])


def test_example_client_prints_events(telephony_router, tmp_path):
    (wav := tmp_path / "call.wav").write_bytes(synthesize_speech(LOST_CARD))
    example = Path(__file__).parents[2] / "examples" / "stream.py"
    command = [
        sys.executable,
        example,
        wav,
        f"ws{telephony_router.server.url[4:]}{telephony_router.path}",
    ]
    printed = subprocess.check_output(command, env={"CALLROUTER_IVR_KEY": IVR_KEY}, text=True)
    assert [row.split()[0] for row in printed.splitlines()[:4]] == [
        "began",
        "ended",
        "call",
        "lost_card",
    ]


def test_stream_disconnect_records_no_call(telephony_router):
    with open_stream(telephony_router, reference="gone") as socket:
        socket.send(synthesize_audio(LOST_CARD, 0.3))
        assert json.loads(socket.recv())["event"] == "began"
    assert telephony_router.request("GET", "/references/gone?wait=1").status_code == 404


JAMBONZ = {"callSid": "j-1", "sampleRate": 16_000, "mixType": "stereo", "from": "+15550123"}
VONAGE = {"event": "websocket:connected", "content-type": "audio/l16;rate=16000", "uuid": "v-1"}
START_MESSAGES = {
    "j-1": (JAMBONZ, "audio.jambonz.org", {}, {"rate": 16_000, "channels": 2}),
    "v-1": (VONAGE, None, {}, {"rate": 16_000}),
    "f-1": ("any text {", None, {"reference": "f-1", "rate": 16_000}, {"rate": 16_000}),
    "f-2": ({"uuid": "f-2"}, "audio.drachtio.org", {}, {}),
}


@pytest.mark.parametrize("reference", START_MESSAGES)
def test_stream_parses_platform_start_messages(telephony_router, reference):
    start_message, subprotocol, query, audio_format = START_MESSAGES[reference]
    socket = open_stream(telephony_router, subprotocols=subprotocol and [subprotocol], **query)
    assert socket.subprotocol == subprotocol
    key_press = {"event": "dtmf", "dtmf": "5", "duration": "160"}
    replies = exchange_messages(
        socket,
        [
            start_message,
            key_press,
            *split_frames(synthesize_audio(LOST_CARD, 1.5, **audio_format), 640),
        ],
    )
    if reference == "j-1":
        assert replies.pop() == {"type": "disconnect"}
    call = replies[-1]
    if subprotocol:
        assert [reply["type"] for reply in replies] == ["transcription"]
        call = call["data"]
    assert get_top_destination(call) == "lost_card"
    assert telephony_router.get(f"/references/{reference}")["call_id"] == call["call_id"]


def test_stream_implements_jambonz_recognizer_protocol(telephony_router):
    start = {"type": "start", "format": "raw", "encoding": "LINEAR16", "sampleRateHz": 8000}
    [reply] = exchange_messages(
        open_stream(telephony_router), [start, synthesize_audio(LOST_CARD, 1.5), {"type": "stop"}]
    )
    assert (reply["type"], reply["is_final"]) == ("transcription", True)
    assert "card" in reply["alternatives"][0]["transcript"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"key": None}, 401),
        ({"key": "wrong"}, 401),
        ({"key": "wrong", "rate": 1}, 401),
        ({"rate": 1}, 422),
        ({"encoding": "opus"}, 422),
    ],
)
def test_stream_handshake_rejects_invalid_requests(telephony_router, arguments, status):
    with pytest.raises(InvalidStatus) as refusal:
        open_stream(telephony_router, **arguments)
    assert refusal.value.response.status_code == status
    assert json.loads(refusal.value.response.body)["error"]["message"]


def test_basic_auth_accepts_only_ivr_key(telephony_router):
    def build_basic_auth(key):
        return {"Authorization": "Basic " + base64.b64encode(f"ivr:{key}".encode()).decode()}

    assert exchange_messages(
        open_stream(telephony_router, headers=build_basic_auth(IVR_KEY)), [{"event": "stop"}]
    )
    with pytest.raises(InvalidStatus, match="403"):
        open_stream(telephony_router, headers=build_basic_auth(OPERATOR_KEY))


def test_stream_reports_invalid_start_message(telephony_router):
    socket = open_stream(telephony_router)
    [reply] = exchange_messages(socket, [{"sampleRate": 11}])
    assert (reply["error"]["code"], socket.close_code) == ("invalid", 1008)
    assert "rate" in reply["error"]["message"]


def test_lookup_returns_latest_call_as_json_and_kv(telephony_router):
    reference = "SIP/7 a&b=c%41"
    path = f"{telephony_router.path}/references/{quote(reference, safe='')}"
    telephony_router.post_call("what is my balance", reference=reference)
    call = telephony_router.post_call("I lost card 4821 7733 9012", reference=reference)
    assert assert_success(telephony_router.server.ivr.get(path))["call_id"] == call["call_id"]
    text = telephony_router.server.ivr.get(path, params={"format": "kv"}).text
    fields = {name: unquote(value) for name, value in (p.split("=") for p in text.split("&"))}
    assert (fields["call_id"], fields["options"]) == (call["call_id"], "3")
    assert (fields["destination1"], fields["target1"]) == ("lost_card", "tel:+15550101")
    assert (fields["transcript"], fields["reference"]) == ("i lost card #", reference)


def test_lookup_waits_for_pending_call(telephony_router):
    with ThreadPoolExecutor() as threads:
        pending_lookup = threads.submit(telephony_router.get, "/references/later", wait=30)
        *_, call = exchange_messages(
            open_stream(telephony_router, reference="later"), [synthesize_audio(LOST_CARD, 1.5)]
        )
        assert pending_lookup.result()["call_id"] == call["call_id"]
