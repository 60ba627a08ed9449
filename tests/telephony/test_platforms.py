"""End-to-end calls on every platform simulator, with barge-in wherever it is supported."""

import base64
import json

import pytest

from harness import stores
from harness.routers import RouterClient, assert_success
from harness.servers import IVR_KEY, wait_until
from tests.telephony.callers import HANG_UP, SILENCE, DelayedSpeech, TruncatedSpeech
from tests.telephony.router_helpers import FALLBACK, TARGETS, sync_replicas
from tests.telephony.stream_helpers import LOST_CARD
from tests.telephony.twilio_simulator import TOKEN
from tests.telephony.webhooks import SECRETS

BALANCE, BILL = "what is my balance", "I want to pay a bill"
ACCOUNT = {"name": "account", "prompt": "Number?", "min_digits": 6, "max_digits": 6}
SPOKEN_ANSWER_PLATFORMS = [
    "twilio",
    "twilio-duplex",
    "voicexml",
    "audiosocket",
    "genesys",
    "amazon-connect",
]


def parametrize_platforms(*names):
    return pytest.mark.parametrize("simulator", names, indirect=True)


def list_outcomes(simulator):
    return [(call["outcome"], call["destination"]) for call in simulator.list_calls()]


def test_dtmf_selects_option_and_sends_agent_context(simulator, shared_redis):
    caller = simulator.place_call(BILL, "1")
    assert caller.dialled_targets == [TARGETS["pay_bill"]]
    assert list_outcomes(simulator) == [("chosen", "pay_bill")]
    [call] = simulator.list_calls()
    assert call["transcript"].endswith("bill")
    transfer_data = {name: value for name, value in caller.transfer_data.items() if value}
    assert transfer_data == {
        "call_id": call["call_id"],
        "destination": "pay_bill",
        "transcript": call["transcript"],
    }
    assert stores.read_trials(shared_redis.client, simulator.router.name)[-1].caller
    assert caller.number[1:] not in stores.dump_router_state(
        shared_redis.client, simulator.router.name
    )


@parametrize_platforms(*SPOKEN_ANSWER_PLATFORMS)
def test_spoken_answer_selects_option_without_new_record(simulator):
    assert simulator.place_call(BALANCE, "yes").dialled_targets == [TARGETS["balance"]]
    assert list_outcomes(simulator) == [("chosen", "balance")]


@parametrize_platforms("twilio", "twilio-duplex", "voicexml", "genesys", "amazon-connect")
def test_answer_can_contain_new_request(simulator):
    caller = simulator.place_call(BALANCE, "no I want to pay a bill", "1", allow_unused_turns=True)
    assert caller.dialled_targets == [TARGETS["pay_bill"]]


@parametrize_platforms("twilio", "asterisk-record", "freeswitch", "genesys")
def test_delayed_speech_is_recognized(simulator):
    assert simulator.place_call(DelayedSpeech(5, LOST_CARD), "1").dialled_targets == [
        TARGETS["lost_card"]
    ]


def test_no_input_leads_to_dtmf_menu_and_overflow(simulator, update_hours_destination):
    target, overflow = "tel:+15550102;ext=42", "sips:desk@pbx.example.com;transport=tls"
    update_hours_destination(target=target, overflow=overflow)
    caller = simulator.place_call(SILENCE, "7", "3", busy_count=2)
    assert caller.dialled_targets == [target, overflow, FALLBACK]


def test_agent_digit_transfers_without_training(simulator):
    trials = simulator.router.get()["trials"]
    assert simulator.place_call(LOST_CARD, "0").dialled_targets == [FALLBACK]
    assert simulator.router.get()["trials"] == trials


@pytest.mark.parametrize("outcome", ["hang_up", "return"])
def test_call_can_end_without_transfer(simulator, update_hours_destination, outcome):
    update_hours_destination(outcome=outcome, message="At nine.")
    caller = simulator.place_call("3")
    assert (caller.final_step, caller.dialled_targets) == (outcome, [])
    assert outcome == "hang_up" or caller.transfer_data["destination"] == "hours"


@parametrize_platforms("twilio", "voicexml", "amazon-connect")  # those that are sent text
@pytest.mark.parametrize("outcome", ["hang_up", "return"])
def test_message_is_played_before_call_ends(simulator, update_hours_destination, outcome):
    update_hours_destination(outcome=outcome, message="At nine.")
    assert simulator.place_call("3").prompts[-1].startswith("At nine.")


def test_keyed_number_and_attributes_reach_agent(simulator, update_hours_destination, receiver):
    update_hours_destination(target=TARGETS["pay_bill"], collect=[ACCOUNT])
    simulator.attributes = [("attribute_tier", "gold")]
    caller = simulator.place_call("3", "012345#")
    assert caller.transfer_data["fields"] == "account=012345"
    assert caller.transfer_data["attributes"] == "tier=gold"
    event = json.loads(receiver.wait_for_request(caller.id)[2])["data"]
    assert (event["fields"], event["attributes"]) == ({"account": "012345"}, {"tier": "gold"})


@pytest.fixture(scope="class")
def person_target(shared_telephony_router, replicas):
    """The target of the only person in the router's directory, which is indexed once per class."""
    router = shared_telephony_router

    def put_entries(*entries):
        assert_success(router.request("PUT", "/directory", json={"entries": entries}))
        for server in replicas:
            RouterClient(server, router.name).wait_until_idle()

    put_entries(entry := {"name": "Mary Snow", "extension": "4217", "target": "tel:+15550142"})
    yield entry["target"]
    put_entries()


class TestDirectory:
    def test_extension_keyed_at_greeting_loses_no_key(self, simulator, person_target):
        assert simulator.place_call("4217#").dialled_targets == [person_target]

    def test_spoken_name_reaches_person(self, simulator, person_target):
        caller = simulator.place_call("can I speak to Mary Snow", "1")
        assert caller.dialled_targets == [person_target]


@parametrize_platforms("twilio", "voicexml", "genesys")
def test_spoken_number_is_confirmed(simulator, update_hours_destination):
    update_hours_destination(target=TARGETS["pay_bill"], collect=[ACCOUNT])
    caller = simulator.place_call("3", "four two seven, nine one five", "1")
    assert caller.transfer_data["fields"] == "account=427915"


@parametrize_platforms("twilio", "voicexml", "audiosocket", "genesys")
def test_call_continues_in_linked_router(simulator, update_hours_destination, replicas):
    branch = RouterClient(replicas[0]).update_settings(
        fallback="tel:+15550177", dialogue={"to_fallback": "Bye."}
    )
    sync_replicas(branch, replicas)
    update_hours_destination(outcome="router", next_router=branch.name)
    assert simulator.place_call("3", "0").dialled_targets == ["tel:+15550177"]
    assert_success(branch.request("DELETE"))


@pytest.mark.parametrize(
    "turns", [[HANG_UP], [LOST_CARD, TruncatedSpeech("one")]], ids=["first", "answer"]
)
def test_hang_up_records_no_choice(simulator, turns):
    assert simulator.place_call(*turns).dialled_targets == []
    assert list_outcomes(simulator) == [("unanswered", None)] * (len(turns) - 1)


@parametrize_platforms("twilio", "twilio-duplex", "audiosocket", "genesys")
def test_closed_stream_ends_session_as_abandoned(simulator):
    reference = simulator.place_call(LOST_CARD, HANG_UP).id
    query = {"reference": reference, "outcome": "abandoned"}
    # The wait is shorter than the inactivity timeout, which would also end the session.
    [session] = wait_until(lambda: simulator.router.get("/sessions", **query)["sessions"], 60)
    assert (session["turn_count"], len(session["call_ids"])) == (1, 1)


@parametrize_platforms("twilio", "voicexml", "audiosocket", "asterisk-record", "freeswitch")
def test_busy_fallback_is_retried(simulator):
    assert simulator.place_call("0", busy_count=1).dialled_targets == [FALLBACK, FALLBACK]


@parametrize_platforms("twilio")  # its streams save their results in Redis
def test_credentials_and_pii_are_not_logged_stored_or_forwarded(
    simulator, replicas, shared_redis, receiver
):
    caller = simulator.place_call("I want to pay a bill with 4 7 7 1 7 7 3 3", "1")
    client = shared_redis.client
    keys = list(client.scan_iter("*handover:outcome:*"))
    assert keys and all(client.ttl(key) != -1 for key in keys)
    states = b"".join(base64.urlsafe_b64decode((client.get(key) or b"") + b"==") for key in keys)
    assert caller.id.encode() in states
    outputs = [
        simulator.router.request("GET", "/archive").content,
        caller.transfer_data["transcript"].encode(),
        receiver.wait_for_request(caller.id)[2],
    ]
    assert all(b"bill" in output for output in outputs)
    exposed = b"".join([states, *outputs])
    for server in replicas:
        exposed += server.log.encode() + server.operator.get("/v1/service").content
        assert "service/telephony/" not in server.log
    for secret in (TOKEN, IVR_KEY, *SECRETS, "in-the-address", "seven", "47717733"):
        assert secret.encode() not in exposed
