"""The Genesys AudioHook adapter."""

import base64
import socket
import time

import pytest
from websockets.exceptions import InvalidStatus

from callrouter.service.domain.errors import Unauthorized
from callrouter.service.telephony.genesys.session import PROBE_CONVERSATION_ID
from callrouter.service.telephony.genesys.signature import verify_signature
from harness.servers import OPERATOR_KEY, wait_until
from tests.telephony.genesys_simulator import MEDIA, GenesysSimulator
from tests.telephony.router_helpers import FALLBACK, TARGETS
from tests.telephony.stream_helpers import LOST_CARD

# The worked example in Genesys's AudioHook specification.
URL = "wss://audiohook.example.com/api/v1/voicebiometrics/ws"
KEY, SECRET = "SGVsbG8sIEkgYW0gdGhlIEFQSSBrZXkh", b"MySuperSecretKeyTellNo-1!2@3#4$5"
HEADERS = {
    "audiohook-organization-id": "d7934305-0972-4844-938e-9060eef73d05",
    "audiohook-correlation-id": "e160e428-53e2-487c-977d-96989bf5c99d",
    "audiohook-session-id": "30b0e395-84d3-4570-ac13-9a62d8f514c0",
    "x-api-key": KEY,
    "signature": "sig1=:NZBwyBHRRyRoeLqy1IzOa9VYBuI8TgMFt2GRDkDuJh4=:",
    "signature-input": (
        'sig1=("@request-target" "@authority" "audiohook-organization-id" "audiohook-session-id" '
        f'"audiohook-correlation-id" "x-api-key");keyid="{KEY}";nonce="VGhpc0lzQVVuaXF1ZU5vbmNl"'
        ';alg="hmac-sha256";created=1641013200;expires=3282026430'
    ),
}


def test_signature_accepts_only_unmodified_specification_example(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1641013201)
    verify_signature(HEADERS, URL, [b"a former secret", SECRET])
    for name, value in HEADERS.items():
        for changed in ("", "a", "a=1", "sig1=(1)", "sig1=()", value[:-1], value.replace("1", "2")):
            if changed != value:
                with pytest.raises(Unauthorized):
                    verify_signature(HEADERS | {name: changed}, URL, [SECRET])
    with pytest.raises(Unauthorized):
        verify_signature(HEADERS, f"{URL}?a", [SECRET])


@pytest.mark.parametrize(
    ("signing", "status"),
    [
        ({"key": "wrong"}, 401),
        ({"key": OPERATOR_KEY}, 403),
        ({"secret": base64.b64encode(b"wrong").decode()}, 401),
        ({"host": "other.example.com"}, 401),
        ({"age": 600}, 401),
        ({"leave_out": "@request-target"}, 401),
    ],
    ids=str,
)
def test_genesys_requires_key_and_signature_of_exact_request(telephony_router, signing, status):
    with pytest.raises(InvalidStatus, match=str(status)):
        GenesysSimulator(telephony_router).connect_client(**signing)


def test_genesys_probe_records_no_call(telephony_router):
    client, calls = (
        GenesysSimulator(telephony_router).connect_client(),
        telephony_router.get("/calls")["total"],
    )
    assert client.open_session(PROBE_CONVERSATION_ID)["type"] == "opened"
    ping = client.send_message("ping")
    pong = client.receive_message()
    assert (pong["type"], pong["clientseq"]) == ("pong", ping)
    client.close_session("end")
    assert telephony_router.get("/calls")["total"] == calls


def test_genesys_answers_ping_during_final_prompt(telephony_router):
    client = GenesysSimulator(telephony_router).connect_client()
    client.open_session(
        "conversation", media=[MEDIA | {"channels": ["external", "internal"]}, MEDIA]
    )
    assert isinstance(client.receive_message(), bytes)
    client.send_message("dtmf", digit="0")
    client.wait_for_message("event")
    assert isinstance(client.receive_message(), bytes)
    client.send_message("playback_completed")  # of the greeting
    ping = client.send_message("ping")
    assert client.receive_message()["clientseq"] == ping
    client.send_message("playback_started")
    completed = client.send_message("playback_completed")
    disconnect = client.receive_message()
    assert disconnect["clientseq"] == completed
    assert disconnect["parameters"]["outputVariables"]["target"] == FALLBACK
    client.close_session("disconnect")


def test_genesys_barge_in_stops_prompt(telephony_router):
    genesys = GenesysSimulator(telephony_router)
    assert genesys.place_call(LOST_CARD, "1").dialled_targets == [TARGETS["lost_card"]]
    assert genesys.barge_in_count == 2


@pytest.mark.parametrize(
    ("open_parameters", "cause"),
    [({"media": [MEDIA | {"format": "L16"}]}, "PCMU"), ({"state": "damaged"}, "`state`")],
)
def test_genesys_invalid_session_disconnects_with_cause(telephony_router, open_parameters, cause):
    client = GenesysSimulator(telephony_router).connect_client()
    first = client.open_session("conversation", **open_parameters)
    disconnect = (
        first if first["type"] == "disconnect" else client.wait_for_message("disconnect")
    )["parameters"]
    assert disconnect["reason"] == "error" and cause in disconnect["info"]
    client.close_session("disconnect")


@pytest.mark.parametrize(
    "final_messages", [[], ["ping"], ["dtmf"], ["dtmf", "ping"], ["dtmf", "close"]], ids=str
)
def test_genesys_releases_stream_after_dropped_connection(telephony_router, final_messages):
    client = GenesysSimulator(telephony_router).connect_client()
    client.open_session("conversation")
    for type in final_messages:
        client.send_message(type, digit="0")
    client.socket.socket.shutdown(socket.SHUT_RDWR)
    client.socket.close()
    wait_until(
        lambda: (
            "callrouter_open_streams 0.0" in telephony_router.server.client().get("/metrics").text
        )
    )
    assert "Traceback" not in telephony_router.server.log
