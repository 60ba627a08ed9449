"""NLU over HTTP: negation, multiple intents, emergencies and retries."""

import pytest

from harness import stores
from harness.routers import RouterClient, assert_success

HOTEL_EXAMPLES = {
    "emergency": [
        "there is a fire",
        "someone has collapsed",
        "I smell gas",
        "a guest is badly hurt",
        "someone is breaking into my room",
    ],
    "booking": ["I want to book a room", "do you have a room for tonight", "make a reservation"],
    "cancelling": ["cancel my reservation", "I need to cancel", "call off my stay"],
    "billing": ["a question about my bill", "I was charged twice", "send me an invoice"],
    "housekeeping": ["I need more towels", "please clean my room", "my room was not cleaned"],
    "parking": ["where can I park", "how much is the garage", "I need my car"],
}


def update_destination(router, destination, **fields):
    assert_success(router.request("PUT", f"/destinations/{destination}", json=fields))


def train_hotel_router(router):
    update_destination(router.add_examples(HOTEL_EXAMPLES), "emergency", priority=True)
    return router


@pytest.fixture(scope="module")
def hotel(server):
    """A shared router, for tests that do not train it."""
    yield (router := train_hotel_router(RouterClient(server).update_settings()))
    router.request("DELETE")


def get_option_names(call):
    return [option["destination"] for option in call["options"]]


def get_presented_names(call):
    return get_option_names(call)[: call["ask"]]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("I don't want to cancel, I want to book another night", "booking"),
        ("i'm not calling about my bill i need some towels", "housekeeping"),
        ("it's not an emergency but my towels are wet", "housekeeping"),
        ("parking not billing", "parking"),
        ("not parking billing", "billing"),
        ("my room has not been cleaned", "housekeeping"),
        ("why was my room not cleaned today", "housekeeping"),
        (
            "I booked a room with you in May and we parked in the garage and it was all lovely "
            "but now I see two charges on my card",
            "billing",
        ),
    ],
)
def test_nlu_ranks_main_intent_first(hotel, text, first):
    assert get_presented_names(hotel.post_call(text))[0] == first


def test_nlu_presents_both_intents(hotel):
    call = hotel.post_call("I need fresh towels and also where do I park")
    assert set(get_presented_names(call)[:2]) == {"housekeeping", "parking"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *[(text, "vague") for text in ("um hello", "hiya", "I need help", "I'm returning a call")],
        *[(text, "person") for text in ("customer service", "just give me a damn agent")],
        ("I need to talk to someone about my invoice", None),
        ("my travel agent was charged twice", None),
    ],
)
def test_nlu_reports_reason_for_system_intents(hotel, text, reason):
    call = hotel.post_call(text)
    assert (call["reason"], call["action"]) == (reason, "reject" if reason else "offer")


def test_agent_request_routes_to_agent_destination(bank):
    bank.add_examples({"staff": ["let me talk to a person", "I want an operator"]})
    call = bank.post_call("speak to a manager")
    assert (call["action"], get_option_names(call)[0]) == ("route", "staff")


def test_emergency_routes_directly_only_when_confident(hotel):
    confident_call = hotel.post_call("there's a fire")
    assert (
        confident_call["action"],
        get_option_names(confident_call)[0],
        confident_call["ask"],
    ) == ("route", "emergency", 0)
    aside = "I was going to ask about parking but he stopped breathing"
    for text in "I need an ambulance", "911", aside:
        call = hotel.post_call(text)
        assert "emergency" in (
            get_option_names(call)[:1] if call["action"] == "route" else get_presented_names(call)
        )
    assert hotel.post_call("there isn't a fire or anything")["action"] != "route"
    assert "emergency" not in get_presented_names(
        hotel.post_call("can I get a late checkout and an invoice")
    )


def test_feedback_cannot_suppress_emergency(router):
    train_hotel_router(router)
    text = "my wife can't breathe"
    for number in range(12):
        call = router.post_call(text, caller=str(number))
        assert_success(
            router.request(
                "PUT", f"/calls/{call['call_id']}/destination", json={"destination": "billing"}
            )
        )
    call = router.post_call(text)
    assert "emergency" in (
        get_option_names(call)[:1] if call["action"] == "route" else get_presented_names(call)
    )


def test_pinned_phrase_routes_unless_negated(bank):
    update_destination(bank, "hours", phrases=["Gold Card"])
    call = bank.post_call("I lost my gold card")
    assert (call["action"], get_option_names(call)[0]) == ("route", "hours")
    assert call["confidence"] == call["options"][0]["probability"] < 0.5
    assert (
        get_presented_names(bank.post_call("it's not about the gold card, what's my balance"))[0]
        == "balance"
    )


def test_paused_destination_offers_alternative_without_training(bank):
    update_destination(bank, "balance", paused=True, alternative="hours")
    call = bank.post_call("what is my balance")
    assert (call["reason"], call["closed"], call["alternative"]) == ("closed", "balance", "hours")
    assert get_option_names(call)[0] == "hours"
    assert sorted(get_option_names(call)) == ["hours", "lost_card", "pay_bill"]
    before = bank.get_rankings()
    assert_success(bank.post_choice(call, "hours"))
    assert bank.get_rankings() == before
    assert bank.post_call("I lost my card")["closed"] is None


def test_retry_excludes_rejected_options(bank):
    bank.update_settings(k=4)  # the refusal is also learned, and ranks its option last
    first = bank.post_call("a card payment", reference="one")
    assert_success(
        bank.request(
            "POST", f"/calls/{first['call_id']}/choice", json={"destination": None, "asked": 1}
        )
    )
    refused = get_option_names(first)[0]
    assert refused not in get_option_names(bank.post_call("a card payment", reference="one"))
    assert refused in get_option_names(bank.post_call("a card payment", reference="another"))


def test_retry_of_rejected_intent_offers_nothing_unrelated(router):
    train_hotel_router(router)
    first = router.post_call("the sheets need changing", reference="one")
    refusal = {"destination": None, "asked": 1}
    assert_success(router.request("POST", f"/calls/{first['call_id']}/choice", json=refusal))
    retry = router.post_call("my sheets need changing", reference="one")
    assert (get_option_names(first)[0], retry["action"], retry["reason"]) == (
        "housekeeping",
        "reject",
        "unsure",
    )


def test_confirmed_call_trains_on_main_segment_and_keeps_transcript(server, bank):
    text = "i don't want to pay a bill i want to know my balance"
    call = bank.complete_call(text, "balance")
    assert bank.get(f"/calls/{call['call_id']}")["transcript"] == text
    [trial] = [t for t in stores.read_trials(server.redis(), bank.name) if t.id == call["call_id"]]
    assert " ".join(trial.utterance.words) == "i want to know my balance"
    reference_call_id = bank.complete_call("i want to know my balance", "balance")["call_id"]
    assert trial.vector in [
        t.vector for t in stores.read_trials(server.redis(), bank.name) if t.id == reference_call_id
    ]
