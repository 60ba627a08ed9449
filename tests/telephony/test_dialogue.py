"""Platform-independent dialogue behaviour."""

import pytest

from callrouter.learner.model import MIN_CALLS
from harness.routers import BANK_EXAMPLES, RouterClient, assert_success
from harness.servers import wait_until
from tests.telephony.callers import SILENCE
from tests.telephony.router_helpers import FALLBACK, TARGETS, apply_settings, sync_replicas
from tests.telephony.stream_helpers import LOST_CARD
from tests.telephony.twilio_simulator import TwilioSimulator

TRANSCRIPT_MODE = {"twilio_hearing": "transcript"}


@pytest.fixture
def isolated_twilio(replicas):
    """Twilio on a new router that has no destinations."""
    router = RouterClient(replicas[0]).update_settings(fallback=FALLBACK, dialogue=TRANSCRIPT_MODE)
    yield TwilioSimulator(router)
    router.request("DELETE")


def test_prompts_list_all_options_with_fixed_k(twilio, replicas):
    apply_settings(twilio.router, replicas, fixed_k=True, dialogue=TRANSCRIPT_MODE)
    greeting, offer, repeat, transfer = twilio.place_call(LOST_CARD, "one or two", "2").prompts
    [call] = twilio.list_calls()
    options = [f"For {o['prompt']}, press or say {n}." for n, o in enumerate(call["options"], 1)]
    assert offer == "Is that about {}, {}, or {}?".format(*(o["prompt"] for o in call["options"]))
    assert repeat == f"Sorry, I did not get that. {' '.join(options)} For none of these, press 9."
    assert greeting.startswith("Hello") and transfer
    assert call["destination"] == call["options"][1]["destination"]
    assert_success(twilio.router.request("DELETE", f"/calls/{call['call_id']}"))
    apply_settings(twilio.router, replicas, fixed_k=False)


@pytest.mark.parametrize("yes", ["Yes please", "1"])
def test_single_option_takes_yes_or_no(twilio, replicas, yes):
    apply_settings(twilio.router, replicas, k=1, dialogue=TRANSCRIPT_MODE)
    caller = twilio.place_call("when do you open", "No" if len(yes) > 1 else "2", LOST_CARD, yes)
    assert caller.prompts[3].startswith("Is that about lost card?")
    assert caller.dialled_targets == [TARGETS["lost_card"]]
    first, second = twilio.list_calls()
    assert (first["outcome"], second["outcome"]) == ("none_of_these", "chosen")
    assert_success(twilio.router.request("DELETE", f"/calls/{first['call_id']}"))


def test_rejection_covers_only_presented_options(isolated_twilio):
    for colour in ("red", "green", "blue", "black", "white", "pink", "grey"):
        isolated_twilio.router.add_example(colour, f"I want a {colour} card")
    isolated_twilio.router.update_settings(k=7, fixed_k=True)
    caller = isolated_twilio.place_call("I want a red card", "9", "I want a card", "9")
    assert caller.prompts[1].count("press or say") == 5
    assert caller.dialled_targets == [FALLBACK]
    assert [call["asked"] for call in isolated_twilio.list_calls()] == [5, 2]


def test_rejected_request_is_reprompted_once(isolated_twilio):
    isolated_twilio.router.add_examples()
    caller = isolated_twilio.place_call(
        "purple elephants dance on jupiter", "volcanic banana symphony"
    )
    assert [call["action"] for call in isolated_twilio.list_calls()] == ["reject", "reject"]
    assert "other words" in caller.prompts[1] and caller.dialled_targets == [FALLBACK]


def test_router_without_destinations_falls_back(isolated_twilio):
    assert isolated_twilio.place_call(LOST_CARD, LOST_CARD).dialled_targets == [FALLBACK]


def test_destination_without_target_is_learned_and_falls_back(twilio):
    assert twilio.place_call("when do you open", "1").dialled_targets == [FALLBACK]
    assert twilio.list_calls()[0]["destination"] == "hours"


def test_dialogue_tolerates_config_change_during_call(isolated_twilio):
    router = isolated_twilio.router.add_examples()

    def edit_router():
        assert_success(router.request("DELETE", "/destinations/lost_card"))
        router.update_settings(fallback=None)

    assert isolated_twilio.place_call(LOST_CARD, edit_router, "2").dialled_targets == [FALLBACK]
    assert isolated_twilio.list_calls()[0]["outcome"] == "unanswered"


def test_custom_prompts_are_escaped(isolated_twilio):
    prompt = '</Say><Dial>1</Dial> & "{number}"'
    isolated_twilio.router.add_example("card", LOST_CARD)
    assert_success(
        isolated_twilio.router.request(
            "PUT", "/destinations/card", json={"prompt": prompt, "target": "555 01"}
        )
    )
    templates = {
        "greeting": "<b>Hi</b>",
        "confirm_by_key": "{0} {prompt}?",
        "spoken_answers": False,
    }
    isolated_twilio.router.update_settings(dialogue=TRANSCRIPT_MODE | templates)
    caller = isolated_twilio.place_call(LOST_CARD, "1")
    assert caller.prompts[:2] == ["<b>Hi</b>", f"{{0}} {prompt}?"]
    assert caller.dialled_targets == ["tel:55501"]
    error_response = isolated_twilio.router.request(
        "PUT", json={"dialogue": {"option": "Press {number}."}}
    )
    assert error_response.status_code == 422 and "{prompt}" in error_response.text


def test_choice_is_corrected_by_reference(twilio, replicas):
    caller = twilio.place_call(SILENCE, "my card was stolen", "1")
    ivr, path = replicas[1].ivr, twilio.router.path
    call = assert_success(ivr.get(f"{path}/references/{caller.id}"))
    correction = {"destination": "hours"}
    assert assert_success(ivr.put(f"{path}/calls/{call['call_id']}/destination", json=correction))[
        "outcome"
    ] == ("corrected")
    assert_success(twilio.router.request("DELETE", f"/calls/{call['call_id']}"))
    sync_replicas(twilio.router, replicas)


@pytest.mark.parametrize("path", ["voicexml", "asterisk", "asterisk/audiosocket"])
def test_router_without_fallback_rejects_platform_calls(isolated_twilio, path):
    reply = isolated_twilio.router.update_settings(fallback=None).request("POST", f"/{path}")
    assert reply.status_code == 409 and "fallback" in reply.text


def test_confident_call_transfers_without_confirmation(isolated_twilio):
    router = isolated_twilio.router.add_examples().update_settings(
        precision=0.5, vocabulary="generic"
    )
    assert_success(
        router.request("PUT", "/destinations/lost_card", json={"target": TARGETS["lost_card"]})
    )
    for number in range(MIN_CALLS):
        name = list(BANK_EXAMPLES)[number % len(BANK_EXAMPLES)]
        router.complete_call(BANK_EXAMPLES[name][number % 3], name)

    def place_call_if_auto_routed():
        caller = isolated_twilio.place_call(LOST_CARD, "1", allow_unused_turns=True)
        return caller.turns and caller  # some confident calls are still confirmed

    assert wait_until(place_call_if_auto_routed).dialled_targets == [TARGETS["lost_card"]]
    assert [(call["action"], call["outcome"]) for call in isolated_twilio.list_calls()] == [
        ("route", "unanswered")
    ]
