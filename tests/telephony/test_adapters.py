"""Platform-specific adapter behaviour."""

import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from callrouter.service.telephony.asterisk.routes import build_dial_fields
from harness.routers import RouterClient, assert_success
from harness.servers import OPERATOR_KEY
from harness.speech import synthesize_speech
from tests.telephony.asterisk_simulator import AsteriskRecordSimulator, AsteriskSimulator
from tests.telephony.audiosocket import AudioSocketClient
from tests.telephony.connect_simulator import AmazonConnectSimulator
from tests.telephony.freeswitch_simulator import FreeSwitchSimulator
from tests.telephony.router_helpers import FALLBACK, TARGETS, apply_settings
from tests.telephony.stream_helpers import LOST_CARD, synthesize_audio
from tests.telephony.twilio_simulator import (
    HOST,
    DuplexTwilioSimulator,
    TwilioSimulator,
    compute_signature,
)
from tests.telephony.voicexml_simulator import VoiceXmlSimulator


def test_simulator_signature_matches_twilio_example():
    fields = {"CallSid": "CA1234567890ABCDE", "Digits": "1234", "To": "+18005551212"}
    fields |= {"Caller": "+14158675310", "From": "+14158675310"}
    url = "https://example.com/myapp.php?foo=1&bar=2"
    assert compute_signature(url, fields, "12345") == "L/OH5YylLD5NRKLltdqwSvS0BnU="


def test_twilio_requires_signature_of_exact_request(telephony_router, replicas):
    path, fields = f"{telephony_router.path}/twilio", {"CallSid": "CA1", "Empty": ""}
    url = f"https://{HOST}{path}"

    def get_status(request_signature, server=replicas[0], **headers):
        headers |= {"X-Twilio-Signature": request_signature}
        return server.client().post(path, data=fields, headers=headers).status_code

    assert get_status(compute_signature(url, fields), Host=HOST) == 200
    assert get_status(compute_signature(f"https://{HOST}:443{path}", fields), Host=HOST) == 200
    assert get_status(compute_signature(url, fields, "former"), Host=HOST) == 200
    assert get_status(compute_signature(replicas[0].url + path, fields)) == 200
    assert get_status(compute_signature(url, fields), replicas[1]) == 200
    assert get_status(compute_signature(url, fields)) == 401
    assert get_status(compute_signature(url, fields), Host="a:b") == 401
    assert get_status(compute_signature(url, fields, "wrong"), Host=HOST) == 401
    assert get_status(compute_signature(url, {"CallSid": "CA1"}), Host=HOST) == 401
    assert get_status(compute_signature(f"{url}?state=x", fields), Host=HOST) == 401
    assert get_status("", Host=HOST, Authorization=f"Bearer {OPERATOR_KEY}") == 401
    headers = {"X-Twilio-Signature": compute_signature(f"wss://{HOST}{path}/stream/other", {})}
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws{replicas[1].url[4:]}{path}/stream/x", additional_headers=headers, proxy=None)


class RetryingTwilioSimulator(TwilioSimulator):
    """Sends every webhook to both replicas at once, and then again."""

    def post_webhook(self, url, **fields):
        with ThreadPoolExecutor() as threads:
            copies = [
                threads.submit(TwilioSimulator.post_webhook, self, url, **fields) for _ in range(2)
            ]
        return [copy.result() for copy in copies] and super().post_webhook(url, **fields)


@pytest.mark.parametrize("recognition_mode", ["stream", "transcript"])
def test_twilio_webhook_is_idempotent(telephony_router, replicas, recognition_mode):
    apply_settings(telephony_router, replicas, dialogue={"twilio_hearing": recognition_mode})
    trials, twilio = (
        telephony_router.get()["trials"],
        RetryingTwilioSimulator(telephony_router, replicas),
    )
    assert twilio.place_call(LOST_CARD, "1").dialled_targets == [TARGETS["lost_card"]]
    assert (len(twilio.list_calls()), telephony_router.get()["trials"]) == (1, trials + 1)


@pytest.mark.parametrize("number", ["client:alice", "anonymous", "+266696687", "+1555", "sip:a@b"])
def test_twilio_caller_id_defaults_to_called_number(twilio, number):
    twilio.number = number
    assert twilio.place_call("0").dialled_targets == [FALLBACK] and twilio.caller_id == "+15550199"


def test_twilio_caller_id_prefers_caller_number(twilio, replicas):
    apply_settings(twilio.router, replicas, dialogue={"twilio_caller_id": "+15550188"})
    assert twilio.place_call("0").number == twilio.caller_id
    twilio.number = "client:alice"
    assert twilio.place_call("0").dialled_targets and twilio.caller_id == "+15550188"


def test_twilio_queue_times_out_at_hold_seconds(twilio, replicas):
    dialogue = {"twilio_hearing": "transcript", "hold_seconds": 25}
    apply_settings(twilio.router, replicas, dialogue=dialogue)
    assert twilio.place_call("what is my balance", "1", busy_count=1).dialled_targets == [
        TARGETS["balance"],
        FALLBACK,
    ]
    assert twilio.queued_seconds == 25


def test_twilio_without_return_url_dials_fallback(twilio, update_hours_destination):
    update_hours_destination(outcome="return")
    twilio.query = ""
    assert twilio.place_call("3").dialled_targets == [FALLBACK]


def test_twilio_duplex_barge_in_clears_prompt(telephony_router, replicas):
    apply_settings(telephony_router, replicas, dialogue={"twilio_hearing": "duplex"})
    twilio = DuplexTwilioSimulator(telephony_router)
    caller = twilio.place_call(LOST_CARD, "1")
    assert (caller.dialled_targets, caller.prompts, twilio.clear_count) == (
        [TARGETS["lost_card"]],
        [],
        2,
    )


@pytest.mark.parametrize(
    ("requested", "supported", "expected"),
    [
        ("bridge", ["blind"], "blind"),
        ("blind", ["bridge"], "bridge"),
        ("blind", ["bridge", "blind"], "blind"),
        ("consultation", ["consultation", "blind"], "consultation"),
    ],
)
def test_voicexml_uses_supported_transfer_type(
    telephony_router, replicas, requested, supported, expected
):
    apply_settings(telephony_router, replicas, dialogue={"voicexml_transfer": requested})
    browser = VoiceXmlSimulator(telephony_router)
    browser.transfer_types = supported
    assert (
        browser.place_call("0").dialled_targets == [FALLBACK] and browser.transfer_type == expected
    )


def test_multipart_audio_without_filename_is_recognized(telephony_router):
    browser = VoiceXmlSimulator(telephony_router)
    browser.filename = None
    assert browser.place_call(LOST_CARD, "1").dialled_targets == [TARGETS["lost_card"]]
    reply = telephony_router.request(
        "POST", "/calls?test=true", files={"audio": (None, synthesize_speech(LOST_CARD))}
    )
    assert assert_success(reply)["options"][0]["destination"] == "lost_card"


class BridgeOnlyVoiceXmlSimulator(VoiceXmlSimulator):
    transfer_types = ("bridge",)


@pytest.mark.parametrize(
    ("platform", "target"),
    [
        (VoiceXmlSimulator, FALLBACK),
        (BridgeOnlyVoiceXmlSimulator, FALLBACK),
        (AsteriskRecordSimulator, "tel:100"),
        (FreeSwitchSimulator, "tel:100"),
    ],
)
def test_platform_transfers_after_service_error(replicas, platform, target):
    router = RouterClient(replicas[0]).update_settings(fallback=FALLBACK)
    assert platform(router).place_call(
        lambda: router.request("DELETE"), LOST_CARD
    ).dialled_targets == [target]


@given(st.sampled_from(["tel:1", "sip:a@b", "queue:a"]), st.text("a1;=?&,()$^/", max_size=8))
def test_asterisk_dial_fields_exclude_metacharacters(start, rest):
    assert not set("&,()$^/") & set("".join(build_dial_fields(start + rest).values()))


def test_twilio_retries_after_agent_hangs_up_during_whisper(twilio, replicas):
    dialogue = {"twilio_hearing": "transcript", "whisper": "{prompt}"}
    apply_settings(twilio.router, replicas, dialogue=dialogue)
    caller = twilio.place_call(LOST_CARD, "1", busy_count=1)
    assert caller.dialled_targets == [TARGETS["lost_card"], FALLBACK]


def test_amazon_connect_gets_timeouts_and_pauses_between_retries(telephony_router, replicas):
    apply_settings(telephony_router, replicas, dialogue={"wait_seconds": 9, "hold": "A <b> & c."})
    flow = AmazonConnectSimulator(telephony_router, replicas)
    flow.place_call("0", busy_count=1)
    assert (flow.wait_ms, flow.pauses) == (9000, ["0s", "5s"])


def register_audiosocket(telephony_router):
    return dict(parse_qsl(telephony_router.request("POST", "/asterisk/audiosocket").text))


def test_audiosocket_accepts_registered_id_once(telephony_router, replicas):
    id = register_audiosocket(telephony_router)["id"]
    for server, connection_id, admitted in [
        (0, str(uuid.uuid4()), False),
        (1, id, True),
        (0, id, False),
    ]:
        with AudioSocketClient(replicas[server], connection_id) as channel:
            assert channel.wait_for_playback(is_playing=True) == admitted
    with socket.create_connection(("127.0.0.1", replicas[0].audiosocket_port), 120) as unregistered:
        unregistered.sendall(b"\x10\x00\x02ab")
        assert unregistered.recv(1) == b""


def test_audiosocket_plays_in_real_time_until_barge_in(telephony_router, replicas):
    apply_settings(
        telephony_router, replicas, dialogue={"greeting": "Hello and welcome " * 8, "end_ms": 5000}
    )
    started = time.monotonic()
    with AudioSocketClient(replicas[0], register_audiosocket(telephony_router)["id"]) as channel:
        channel.wait_for_playback(is_playing=True)
        played = [channel.receive_audio() for _ in range(50)]
        assert any(map(any, played)) and time.monotonic() - started > 0.9
        channel.send_frame(0x10, synthesize_audio(LOST_CARD))
        played = [channel.receive_audio() for _ in range(100)]
        assert not any(map(any, played[-25:]))


def test_audiosocket_detects_endpoint_with_silence_suppression(telephony_router, replicas):
    class Suppressing(AsteriskSimulator):
        def run_dialogue(self, channel):
            channel.wait_for_playback(is_playing=True)
            channel.send_frame(0x10, synthesize_audio("I want an operator"))
            while channel.receive_audio():
                pass

    simulator = Suppressing(telephony_router, replicas)
    assert simulator.place_call().dialled_targets == [FALLBACK]
    assert [call["reason"] for call in simulator.list_calls()] == ["person"]


@pytest.mark.parametrize("path", ["voicexml", "asterisk"])
def test_form_rejects_corrupt_state_and_falls_back_on_corrupt_audio(telephony_router, path):
    assert telephony_router.request("POST", f"/{path}?state=e30").status_code == 422
    state = register_audiosocket(telephony_router)["state"]
    reply = telephony_router.request(
        "POST", f"/{path}?state={state}", files={"a": ("a.wav", b"RIFF...")}
    )
    assert "connecttimeout" in reply.text or reply.text.startswith("step=transfer")
