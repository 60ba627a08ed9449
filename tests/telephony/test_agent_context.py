"""Agent context in SIP headers, channel variables, whispers and webhooks."""

import json
import re
import threading
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from callrouter.service.dialogue_manager.agent_context import AgentConcept, AgentContext
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.options import ServeOptions
from callrouter.service.telephony.transfer_headers import (
    SIP_HEADERS,
    build_transfer_headers,
    encode_query,
)
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from tests.telephony.asterisk_simulator import AsteriskRecordSimulator
from tests.telephony.router_helpers import TARGETS, apply_settings
from tests.telephony.stream_helpers import LOST_CARD
from tests.telephony.webhooks import SECRETS

WORDS = st.text() | st.text("ab é界\r\n\"'$`;&,{}()<>%", max_size=400)


@settings(max_examples=40)
@given(WORDS, WORDS, st.integers(0, 1023))
def test_transfer_headers_are_sanitized_and_truncated(transcript, concept, max_bytes):
    known = {
        "router": "r",
        "call_id": "c" * 32,
        "destination": "界" * 200,
        "transcript": transcript,
    }
    unknown = dict.fromkeys(("reference", "prompt", "reason", "caller_name")) | {
        "fields": {},
        "attributes": {},
    }
    transfer_headers = build_transfer_headers(
        AgentContext(**known, **unknown, concepts=[AgentConcept(label="A", text=concept)])
    )
    assert not re.search(
        r"""[\0-\x1f"'$`;&,{}()<>%|\\]""",
        transfer_headers["transcript"] + transfer_headers["concepts"],
    )
    headers = {SIP_HEADERS[name]: value for name, value in transfer_headers.items() if value}
    assert dict(parse_qsl(encode_query(headers, 1023))) == headers
    assert len(query := encode_query(transfer_headers, max_bytes)) <= max_bytes
    assert all(transfer_headers[name].startswith(value) for name, value in parse_qsl(query))


def test_twilio_client_receives_concepts(twilio, replicas):
    terms, dialogue = {"CARD": ["gold saver"]}, {"twilio_hearing": "transcript"}
    path = "/destinations/lost_card"
    assert_success(twilio.router.request("PUT", path, json={"target": "client:alice"}))
    apply_settings(twilio.router, replicas, terms=terms, dialogue=dialogue)
    try:
        for server in replicas:
            router = RouterClient(server, twilio.router.name)
            wait_until(
                lambda router=router: router.post_call("my gold saver", test=True)["concepts"]
            )
        caller = twilio.place_call("I've lost my gold saver card", "1")
    finally:
        assert_success(twilio.router.request("PUT", path, json={"target": TARGETS["lost_card"]}))
        twilio.router.update_settings(terms={})
    assert caller.dialled_targets == ["client:alice"]
    assert caller.transfer_data["concepts"] == "CARD=gold saver"
    assert caller.transfer_data["transcript"] == "ive lost my gold saver card"


def test_transfer_carries_introduction_but_no_secret(twilio, replicas, receiver):
    path = "/destinations/lost_card"
    assert_success(twilio.router.request("PUT", path, json={"target": "sip:cards@example.com"}))
    apply_settings(twilio.router, replicas, dialogue={"twilio_hearing": "transcript"})
    try:
        text = "Hi, my name is Aisha Okoro. I lost my card with gazebo as its password"
        caller = twilio.place_call(text, "1")
    finally:
        assert_success(twilio.router.request("PUT", path, json={"target": TARGETS["lost_card"]}))
    transcript = "hi my name is aisha okoro. i lost my card with # as its password"
    assert caller.transfer_data["transcript"] == transcript
    [(_, _, body)] = wait_until(lambda: receiver.find_requests(caller.id))
    data = json.loads(body)["data"]
    assert (data["transcript"], data["caller_name"]) == (transcript, "aisha okoro")
    assert twilio.list_calls()[0]["transcript"] == transcript.partition(". ")[2]


def test_whisper_plays_only_to_agent(twilio, replicas):
    assert twilio.place_call(LOST_CARD, "1").whisper is None
    dialogue = {"twilio_hearing": "transcript", "whisper": "{prompt}: {transcript}"}
    apply_settings(twilio.router, replicas, dialogue=dialogue)
    caller = twilio.place_call(LOST_CARD, "1")
    assert caller.whisper == "lost card: i lost my card" and caller.whisper not in caller.prompts
    assert AsteriskRecordSimulator(twilio.router).place_call(LOST_CARD, "1").whisper > 1  # seconds


def test_webhook_is_signed_retried_and_non_blocking(twilio, receiver, monkeypatch):
    transferred, statuses = threading.Event(), iter([500])

    def get_response_status(body):
        transferred.wait(120)
        return next(statuses, 204) if twilio.caller.id.encode() in body else 204

    monkeypatch.setattr(receiver, "get_response_status", get_response_status)
    caller = twilio.place_call(LOST_CARD, "1")
    transferred.set()
    wait_until(lambda: len(receiver.find_requests(caller.id)) == 2)
    (path, headers, body), (_, later_headers, later_body) = receiver.find_requests(caller.id)
    assert path == f"/{twilio.router.name}?token=in-the-address"
    assert (headers["webhook-id"], body) == (later_headers["webhook-id"], later_body)
    for secret in SECRETS:
        assert Webhook(secret).verify(later_body, later_headers)["type"] == "call.transfer"
    assert json.loads(body)["data"] == {
        "router": twilio.router.name,
        "call_id": twilio.list_calls()[0]["call_id"],
        "reference": caller.id,
        "destination": "lost_card",
        "prompt": "lost card",
        "target": TARGETS["lost_card"],
        "transcript": "i lost my card",
        "caller_name": None,
        "concepts": [],
        "fields": {},
        "attributes": {},
        "reason": "chosen",
    }


def test_webhook_fires_on_overflow_but_not_on_hold(twilio, receiver):
    caller = twilio.place_call(LOST_CARD, "1", busy_count=3)
    receiver.wait_for_request(twilio.place_call("0").id)
    wait_until(lambda: len(receiver.find_requests(caller.id)) >= 2)
    assert len({headers["webhook-id"] for _, headers, _ in receiver.find_requests(caller.id)}) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"webhook_url": "http://127.0.0.1/pop"}, "needs --webhook-secret"),
        ({"webhook_url": "127.0.0.1/pop", "webhook_secret": SECRETS[0]}, "begins with https"),
        ({"webhook_secret": "c2hvcnQ="}, "at least 24 bytes"),
        ({"genesys_secret": "not base64!"}, "--genesys-secret must be"),
    ],
)
def test_serve_options_reject_invalid_secret_or_url(tmp_path, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        ServeOptions(tmp_path, **options)
