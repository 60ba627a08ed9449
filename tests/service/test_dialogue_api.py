"""End-to-end dialogues over the JSON route."""

import base64
import json

import pytest

from harness.routers import BANK_EXAMPLES, assert_success
from harness.speech import synthesize_speech
from tests.dialogues import FALLBACK, DialogueClient, create_dialogue_router, update_destination
from tests.telephony.stream_helpers import (
    exchange_messages,
    open_stream,
    split_frames,
    synthesize_audio,
)

LOST_CARD_REQUEST = "I have lost my card"
AMBIGUOUS_REQUEST = "how much do I have to pay"


@pytest.fixture(scope="module")
def bank(server):
    """A shared router, for test calls only, which do not modify it."""
    return create_dialogue_router(server)


@pytest.fixture
def isolated_router(server):
    return create_dialogue_router(server)


def list_calls(router):
    return router.get("/calls")["calls"][::-1]


def test_dialogue_confirms_confident_request_with_one_question(isolated_router):
    caller = DialogueClient(isolated_router, reference="CA1").send_utterance(
        f"{LOST_CARD_REQUEST}, number 4111 1111 1111 1111"
    )
    assert (caller.step["say"], caller.step["call"]["ask"]) == ("Is that about lost card?", 1)
    assert b"lost" not in base64.urlsafe_b64decode(caller.step["state"] + "==")
    step = caller.send_utterance("that's correct").step
    [call] = list_calls(isolated_router)
    assert (step["target"], call["destination"], call["asked"]) == (
        "queue:lost_card",
        "lost_card",
        1,
    )
    agent_context = step["briefing"]
    assert (agent_context["call_id"], agent_context["reference"]) == (call["call_id"], "CA1")
    assert agent_context["transcript"] == "i have lost my card number #"
    assert caller.send_no_input().step["briefing"]["destination"] == "lost_card"


def test_dialogue_test_call_does_not_train(bank):
    trials = bank.get()["trials"]
    assert (
        DialogueClient(bank, test=True)
        .send_utterance(LOST_CARD_REQUEST)
        .send_utterance("yes")
        .step["step"]
        == "transfer"
    )
    assert bank.get()["trials"] == trials


def test_dialogue_accepts_audio_request_and_answer(bank):
    caller = (
        DialogueClient(bank, test=True)
        .send_utterance(synthesize_speech(LOST_CARD_REQUEST))
        .send_utterance(synthesize_speech("yes"))
    )
    assert caller.step["target"] == "queue:lost_card"


def test_dialogue_correction_transfers_and_trains(isolated_router):
    assert (
        DialogueClient(isolated_router)
        .send_utterance(LOST_CARD_REQUEST)
        .send_utterance("no, I said balance")
        .step["target"]
        == "queue:balance"
    )
    first, second = list_calls(isolated_router)
    assert (first["outcome"], first["suggestion"]) == ("none_of_these", "balance")
    assert second["destination"] == "balance"


def test_dialogue_excludes_rejected_options(bank):
    caller = (
        DialogueClient(bank, test=True)
        .send_utterance(LOST_CARD_REQUEST)
        .send_utterance("no")
        .send_utterance(LOST_CARD_REQUEST)
    )
    assert "lost_card" not in caller.options


def test_dialogue_turn_is_idempotent(isolated_router):
    caller = DialogueClient(isolated_router)
    greeting = caller.step
    offer, caller.step = caller.send_utterance(LOST_CARD_REQUEST).step, greeting
    assert (
        caller.send_utterance(LOST_CARD_REQUEST).step == offer
        and len(list_calls(isolated_router)) == 1
    )


def test_dialogue_vague_request_gets_hints_then_fallback(isolated_router):
    isolated_router.complete_call("are you open on saturday", "hours")
    caller = DialogueClient(isolated_router).send_utterance("um hello")
    assert "hours, lost card, balance" in caller.step["say"]
    assert caller.send_utterance("hold on a second").step["say"] == "Take your time."
    assert caller.send_utterance("I don't know").step["target"] == FALLBACK


def test_dialogue_records_agent_requests(isolated_router):
    callers = (
        DialogueClient(isolated_router).press_digit("0"),
        DialogueClient(isolated_router).send_utterance("customer service"),
    )
    callers += (
        DialogueClient(isolated_router)
        .send_utterance(LOST_CARD_REQUEST)
        .send_utterance("just give me an agent"),
    )
    assert [caller.step["target"] for caller in callers] == [FALLBACK] * 3
    assert [call["reason"] for call in list_calls(isolated_router)] == [
        "person",
        "person",
        None,
        "person",
    ]
    assert callers[2].step["briefing"]["transcript"] == "i have lost my card"


def test_dialogue_routes_emergency_at_any_turn(server):
    router = create_dialogue_router(
        server, BANK_EXAMPLES | {"robbery": ["the branch is being robbed", "he has a gun"]}
    )
    update_destination(router, "robbery", priority=True, key="1")
    for caller in (
        DialogueClient(router).send_utterance(LOST_CARD_REQUEST),
        DialogueClient(router).send_no_input().send_no_input(),
    ):
        assert caller.send_utterance("he has a gun").step["target"] == "queue:robbery"


def test_dialogue_invalid_digits_end_at_fallback(bank):
    assert (
        DialogueClient(bank, test=True).press_digit("7").press_digit("#").step["target"] == FALLBACK
    )


def test_dialogue_offers_dtmf_menu_after_two_failures(isolated_router):
    update_destination(isolated_router, "pay_bill", key="9")
    update_destination(isolated_router, "balance", key="3")
    caller = (
        DialogueClient(isolated_router)
        .send_utterance("purple elephants dance on jupiter")
        .send_no_input()
    )
    assert (caller.step["keys"], caller.step["hears"]) == (["3", "9", "0"], False)
    assert "For balance, press 3. For pay bill, press 9." in caller.step["say"]
    assert caller.press_digit("9").step["target"] == "queue:pay_bill"
    assert list_calls(isolated_router)[0]["suggestion"] == "pay_bill"


def test_dialogue_uses_alternative_of_paused_destination(isolated_router):
    prompted_caller = DialogueClient(isolated_router).send_utterance(LOST_CARD_REQUEST)
    update_destination(isolated_router, "lost_card", paused=True, alternative="balance")
    for caller in (
        prompted_caller.send_utterance("yes"),
        DialogueClient(isolated_router).send_utterance(LOST_CARD_REQUEST),
    ):
        assert "lost card is not available" in caller.step["say"]
        assert caller.step["target"] == "queue:balance"


def test_dialogue_applies_outcome_after_message(isolated_router):
    def reach_message(outcome):
        update_destination(isolated_router, "hours", outcome=outcome, message="We open at nine.")
        caller = (
            DialogueClient(isolated_router, test=True)
            .send_utterance("when do you open")
            .send_utterance("yes")
        )
        assert caller.step["sentences"][0] == "We open at nine."
        return caller

    assert reach_message("return").step["briefing"]["destination"] == "hours"
    ended_body = {"state": reach_message("hang_up").step["state"]}
    assert isolated_router.request("POST", "/dialogue", json=ended_body).status_code == 409
    caller = reach_message("ask_again").send_utterance("say that again")
    assert caller.step["say"] == "We open at nine. Is there anything else?"
    assert caller.send_utterance("no thanks").step["step"] == "hang_up"
    assert reach_message("ask_again").send_utterance("yes").send_utterance(
        LOST_CARD_REQUEST
    ).options == ["lost_card"]
    assert reach_message("ask_again").send_utterance(f"yes {LOST_CARD_REQUEST}").options == [
        "lost_card"
    ]


def test_dialogue_follows_router_links_and_detects_loop(server, isolated_router):
    front_router = create_dialogue_router(
        server, {"bank": ["the bank please"]}, dialogue={"greeting": "Front."}
    )
    update_destination(
        front_router,
        "bank",
        outcome="router",
        next_router=isolated_router.name,
        key="2",
        message="Moving.",
    )
    update_destination(
        isolated_router, "hours", outcome="router", next_router=front_router.name, key="2"
    )
    caller = DialogueClient(front_router).press_digit("2")
    assert (caller.step["router"], caller.step["sentences"][0]) == (isolated_router.name, "Moving.")
    assert (
        caller.send_utterance(LOST_CARD_REQUEST).send_utterance("yes").step["target"]
        == "queue:lost_card"
    )
    assert (list_calls(front_router), list_calls(isolated_router)[0]["destination"]) == (
        [],
        "lost_card",
    )
    caller = (
        DialogueClient(front_router)
        .press_digit("2")
        .press_digit("2")
        .press_digit("2")
        .press_digit("2")
    )
    assert caller.step["say"] == "Front."
    assert caller.press_digit("2").step["briefing"]["reason"] == "loop"


def test_dialogue_refuses_edited_state_and_another_routers_state(bank, isolated_router):
    token = DialogueClient(bank, test=True).step["state"]
    data = base64.urlsafe_b64decode(token + "==")
    edited = base64.urlsafe_b64encode(data.replace(b"15550100", b"15550199")).decode()
    replies = [
        router.request("POST", "/dialogue", json={"state": state})
        for router, state in ((bank, token), (bank, edited), (isolated_router, token))
    ]
    assert [reply.status_code for reply in replies] == [200, 422, 422]


def test_dialogue_learns_first_rejection_despite_silence(isolated_router):
    caller = DialogueClient(isolated_router).send_utterance(AMBIGUOUS_REQUEST)
    assert caller.step["call"]["ask"] > len(caller.options) == 1
    caller.send_utterance("no").send_no_input()
    [call] = list_calls(isolated_router)
    assert (call["outcome"], call["asked"]) == ("none_of_these", 1)
    chosen = caller.press_digit("1").step["destination"]
    assert list_calls(isolated_router)[0]["destination"] == chosen


@pytest.mark.parametrize(
    "body",
    [
        {"text": LOST_CARD_REQUEST},
        {"state": "nonsense"},
        {"state": "", "key": "12"},
        {"txt": ""},
        [],
    ],
)
def test_dialogue_rejects_malformed_turn(bank, body):
    assert bank.request("POST", "/dialogue", content=json.dumps(body)).status_code == 422


def test_dialogue_starts_on_empty_body(bank):
    assert assert_success(bank.request("POST", "/dialogue"))["step"] == "listen"


def test_stream_continues_after_greeting(bank):
    *_, call = exchange_messages(
        open_stream(bank, test=True),
        split_frames(synthesize_audio("yes hello", 2, LOST_CARD_REQUEST, 2)),
    )
    assert call["options"][0]["destination"] == "lost_card" and "lost" in call["transcript"]
    _, ended, call = exchange_messages(
        open_stream(bank, test=True), split_frames(synthesize_audio("yes hello", 6), 16_000)
    )
    assert call["reason"] == "vague" and 3 < ended["seconds"] < 5


def test_dialogue_accepts_spoken_hint_and_digit(isolated_router):
    assert (
        DialogueClient(isolated_router)
        .send_utterance("I need help")
        .send_utterance("the second one")
        .step["target"]
        == "queue:balance"
    )
    update_destination(isolated_router, "hours", key="4")
    assert DialogueClient(isolated_router).send_utterance("four").step["target"] == "queue:hours"
    assert (
        DialogueClient(isolated_router).send_utterance("zero").step["briefing"]["reason"]
        == "person"
    )


def test_dialogue_disambiguates_yes_to_two_options(bank):
    caller = (
        DialogueClient(bank, test=True)
        .send_utterance("I lost my card and I want to pay a bill")
        .send_utterance("yes")
    )
    assert caller.step["sentences"][0] == "Which one?" and len(caller.options) == 2
