"""The policy between a destination's choice and its outcome: announcements and fields."""

from datetime import timedelta

import pytest

from callrouter.service.dialogue import events
from tests.policy_helpers import MONDAY_NOON, NO, SALES, YES, build_config, simulate_call

ACCOUNT = {"name": "account_number", "min_digits": 6, "max_digits": 6}
SPOKEN, CORRECTED = events.NumberGiven("012345"), events.NumberGiven("012346")
OUTAGE = {"text": "We know of the outage.", "ends_at": MONDAY_NOON + timedelta(hours=1)}


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["012345#"], "012345"),
        (["99*012345"], "012345"),
        (["0123456", "012345"], "012345"),
        ([SPOKEN, YES], "012345"),
        ([SPOKEN, events.NoInput(), "1"], "012345"),
        ([SPOKEN, NO, CORRECTED, YES], "012346"),
        ([SPOKEN, CORRECTED, YES], "012346"),
        ([events.WaitRequest(), events.NoInput(), events.NoMatch(), "012345"], "012345"),
        ([SPOKEN, "2", CORRECTED, NO], None),
        ([SPOKEN, events.NoInput(), events.NoMatch()], None),
        ([SPOKEN, "0"], None),
        (["0"], None),
        (["123", events.NoInput()], None),
        ([events.NumberDeclined()], None),
        ([events.AgentRequest()], None),
        ([events.TurnFailed("overloaded")], None),
    ],
)
def test_collection_transfers_with_only_confirmed_value(inputs, expected):
    _, _, *questions, last = simulate_call(
        build_config(sales={"collect": [ACCOUNT]}), SALES, YES, *inputs
    )
    assert {step.kind for step in questions} == {"collect"}
    assert (last.target, last.fields.get("account_number")) == ("queue:sales", expected)


def test_number_in_request_is_confirmed_for_one_field():
    config = build_config(sales={"collect": [ACCOUNT, ACCOUNT | {"name": "ticket"}]})
    request = events.RoutingRequest("route", ("sales",), numbers=("250", "012345"))
    _, first, second, transfer, fallback = simulate_call(
        config, request, YES, "777777", events.TransferFailed()
    )
    assert first.prompt_text == "I have 0 1 2, 3 4 5 as your account number. Is that right?"
    assert second.prompt_text == "What is your ticket?"
    assert transfer.fields == fallback.fields == {"account_number": "012345", "ticket": "777777"}


def test_priority_destination_announces_but_asks_nothing():
    config = build_config(sales={"priority": True, "collect": [ACCOUNT], "announcements": [OUTAGE]})
    last = simulate_call(config, SALES, YES)[-1]
    assert (last.target, last.sentences[0]) == ("queue:sales", OUTAGE["text"])


@pytest.mark.parametrize(
    ("answers", "kind"),
    [([YES], "collect"), (["2"], "listen"), ([events.NoInput()] * 2, "collect")],
)
def test_destination_announcement_asks_whether_to_continue(answers, kind):
    config = build_config(sales={"collect": [ACCOUNT], "announcements": [OUTAGE]})
    steps = simulate_call(config, SALES, YES, *answers)
    assert steps[2].sentences == [OUTAGE["text"], "Do you still want to be put through?"]
    assert steps[-1].kind == kind


@pytest.mark.parametrize(("minutes", "is_played"), [(-1, False), (0, True), (60, False)])
def test_router_announcement_plays_only_within_its_period(minutes, is_played):
    config = build_config({"announcements": [OUTAGE | {"starts_at": MONDAY_NOON}]})
    [greeting] = simulate_call(config, now=MONDAY_NOON + timedelta(minutes=minutes))
    assert (greeting.sentences[0] == OUTAGE["text"]) == is_played
