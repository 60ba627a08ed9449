"""A whole line over the JSON dialogue: a sub-menu, fields, announcements and attributes."""

import base64

import pytest
import redis

from harness.routers import assert_success
from harness.speech import synthesize_speech
from tests.commands import run_cli_on_router
from tests.dialogues import FALLBACK, DialogueClient, create_dialogue_router, update_destination

CITY_EXAMPLES = {
    "parking": ["I have a question about parking", "I got a parking ticket", "parking permits"],
    "water_bill": ["pay my water bill", "my water bill is too high", "set up a water account"],
    "trash": ["my trash was not picked up", "when is garbage day", "I need a new recycling bin"],
}
PARKING_EXAMPLES = {
    "pay_ticket": ["pay a parking ticket", "I want to pay my fine", "settle a citation"],
    "permit": ["get a resident permit", "renew my parking permit", "a visitor pass"],
    "towing": ["my car was towed", "where is the impound lot", "get my vehicle back"],
}
ACCOUNT = {"name": "account", "prompt": "Account number?", "min_digits": 8, "max_digits": 8}


@pytest.fixture(scope="module")
def parking(server):
    router = create_dialogue_router(server, PARKING_EXAMPLES, dialogue={"greeting": "Parking."})
    update_destination(router, "pay_ticket", collect=[{"name": "ticket", "min_digits": 5}])
    router.post_call(synthesize_speech("go back"), test=True)  # waits for its language model
    return router


@pytest.fixture(scope="module")
def city(server, parking):
    router = create_dialogue_router(server, CITY_EXAMPLES, dialogue={"greeting": "City."})
    update_destination(router, "parking", outcome="router", next_router=parking.name, key="1")
    update_destination(router, "water_bill", collect=[ACCOUNT], key="2")
    return router


def send_digits(caller, digits):
    body = {"state": caller.step["state"], "digits": digits}
    return assert_success(caller.router.request("POST", "/dialogue", json=body))


def test_sub_menu_takes_over_request_and_its_number(city, parking):
    caller = DialogueClient(city, reference="carried", attributes={"tier": "<gold>"})
    caller.send_utterance("I need to pay parking ticket 00481").send_utterance("yes")
    assert (caller.step["router"], caller.step["say"]) == (
        parking.name,
        "Is that about pay ticket?",
    )
    assert "0 0 4, 8 1" in caller.send_utterance("yes").step["say"]
    briefing = caller.send_utterance("that's right").step["briefing"]
    assert (briefing["fields"], briefing["attributes"]) == ({"ticket": "00481"}, {"tier": "<gold>"})
    learned = [router.get("/references/carried")["destination"] for router in (city, parking)]
    assert learned == ["parking", "pay_ticket"]


@pytest.mark.parametrize("text", ["go back", "um, main menu please"])
@pytest.mark.parametrize("is_spoken", [False, True])
def test_sub_menu_returns_to_parent_on_command(city, text, is_spoken):
    caller = DialogueClient(city, test=True).press_digit("1")
    assert caller.step["say"] == "Parking."
    assert (
        caller.send_utterance(synthesize_speech(text) if is_spoken else text).step["say"] == "City."
    )


def test_sub_menu_passes_only_parents_request_up(city, parking):
    caller = DialogueClient(city, test=True).press_digit("1")
    caller.send_utterance("nobody collected my garbage")
    assert (caller.step["router"], caller.options) == (city.name, ["trash"])
    caller = DialogueClient(city, test=True).press_digit("1").send_utterance("they towed my truck")
    assert (caller.step["router"], caller.options) == (parking.name, ["towing"])


def test_spoken_number_is_read_back_and_stored_nowhere(server, city):
    caller, number = DialogueClient(city).press_digit("2"), "70552913"
    assert (caller.step["step"], caller.step["max_digits"]) == ("collect", 8)
    speech = synthesize_speech("it's seven oh double five, two nine six, sorry, one three")
    read_back = caller.send_utterance(speech).step
    assert read_back["say"] == "I have 7 0 5, 5 2 9, 1 3. Is that right?"
    assert caller.send_utterance("yes").step["briefing"]["fields"] == {"account": number}
    assert caller.send_no_input().step["briefing"]["fields"] == {"account": number}  # the fallback

    client = redis.Redis(unix_socket_path=str(server.data / "redis" / "redis.sock"))
    keys = list(client.scan_iter("*handover:caller:*"))
    assert keys and all(client.ttl(key) > 0 for key in keys)
    stored = [base64.b64decode(client.get(key)) for key in keys]
    stored += [base64.urlsafe_b64decode(step["state"] + "==") for step in (read_back, caller.step)]
    stored += [path.read_bytes() for path in server.data.rglob("*.aof")]
    stored += [server.log.encode(), city.request("GET", "/calls.csv").content]
    assert not any(text in data for data in stored for text in (number.encode(), b"double five"))


@pytest.mark.parametrize("text", ["I don't have it", "zero", "get me an operator"])
@pytest.mark.parametrize("is_spoken", [False, True])
def test_caller_without_number_is_transferred(city, text, is_spoken):
    caller = DialogueClient(city, test=True).press_digit("2")
    step = caller.send_utterance(synthesize_speech(text) if is_spoken else text).step
    assert (step["target"], step["briefing"]["fields"]) == ("queue:water_bill", {})


def test_keyed_number_is_not_read_back(city):
    step = send_digits(DialogueClient(city, test=True).press_digit("2"), "00123456#")
    assert step["briefing"]["fields"] == {"account": "00123456"}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("no, it's 1234 5679", "1 2 3, 4 5 6, 7 9"), ("yes but it ends in nine", "Account number?")],
)
def test_corrected_number_is_not_confirmed(city, answer, expected):
    caller = DialogueClient(city, test=True).press_digit("2").send_utterance("12345678")
    assert expected in caller.send_utterance(answer).step["say"]


def test_threat_to_life_interrupts_collection(city):
    caller = DialogueClient(city, test=True).press_digit("2")
    step = caller.send_utterance("my husband has collapsed and he's not breathing").step
    assert "emergency number" in step["say"] and step["target"] == FALLBACK


def test_commands_edit_fields_and_announcements_undoably(city):
    run_cli_on_router(city, "collect", "trash", "zip", "--digits", "5")
    run_cli_on_router(
        city, "announce", "No pickup today.", "--until", "2h", "--destination", "trash"
    )
    caller = DialogueClient(city, test=True).send_utterance("when is garbage day").press_digit("1")
    assert caller.step["sentences"][0] == "No pickup today."
    assert caller.send_utterance("yes please").step["say"] == "What is your zip?"
    for entry in city.get("/history")["entries"][:2]:
        run_cli_on_router(city, "undo", "--entry", entry["id"], "--yes")
    trash = city.get("/destinations/trash")
    assert (trash["collect"], trash["announcements"]) == ([], [])
    output = run_cli_on_router(city, "announce", "Ice.", "--until", "2999-01-31")
    assert "2999-01-31 23:59" in output


def test_import_and_archive_keep_fields_and_announcements(make_router):
    router, copy = make_router(), make_router()
    table = (
        "text,destination,collect,announcements\n"
        "pay my bill,bills,account; 8; Which? | zip; 4-5,; 2099-01-01T00:00Z; Busy; sorry.\n"
    )
    assert_success(router.request("POST", "/imports?filename=a.csv", content=table))
    assert_success(copy.request("DELETE"))
    assert_success(
        copy.request("PUT", "/archive", content=router.request("GET", "/archive").content)
    )
    bills = copy.get("/destinations/bills")
    assert [tuple(field.values()) for field in bills["collect"]] == [
        ("account", "Which?", 8, 8),
        ("zip", "", 4, 5),
    ]
    assert [each["text"] for each in bills["announcements"]] == ["Busy; sorry."]


@pytest.mark.parametrize(
    "attributes", [{"tier": 1}, {"a": "x\r\ny"}, dict.fromkeys("abc", "x" * 400)]
)
def test_invalid_attributes_are_refused(city, attributes):
    reply = city.request("POST", "/dialogue", json={"attributes": attributes})
    assert reply.status_code == 422 and "attributes" in reply.text


def test_posted_call_keeps_its_attributes(city):
    body = {"text": "when is garbage day", "attributes": {"tier": "=gold"}}
    parameters = {"reference": "posted", "attribute_dialled": "+15550199"}
    call = assert_success(city.request("POST", "/calls", json=body, params=parameters))
    expected = {"dialled": "+15550199", "tier": "=gold"}
    assert call["attributes"] == city.get("/references/posted")["attributes"] == expected
    assert "dialled=+15550199 | tier==gold" in city.request("GET", "/calls.csv").text
