"""Sessions: one for each phone call, with its turns, ending, retention and erasure."""

import csv
import io
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from callrouter.service.domain import sessions
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from harness.stores import dump_router_state
from tests.sessions import CARD_TARGET, FALLBACK, configure_line, hold_dialogue, report_hang_up


@pytest.fixture
def line(bank):
    return configure_line(bank)


def get_latest_session(router):
    [summary] = router.get("/sessions", limit=1)["sessions"]
    return router.get(f"/sessions/{summary['session_id']}")


def list_inputs(session):
    return [(t["input"]["type"], t["input"]["text"]) for t in session["turns"] if t["input"]]


def test_session_logs_both_sides_once_despite_retries(line):
    steps = hold_dialogue(line, "", "I lost my card, pin 4821", reference="CA1")
    for _ in range(2):
        assert_success(
            line.request("POST", "/dialogue", json={"state": steps[-1]["state"], "key": "1"})
        )
    session = get_latest_session(line)
    assert [turn["say"] for turn in session["turns"][:3]] == [step["say"] for step in steps]
    assert list_inputs(session) == [
        ("no_input", ""),
        ("speech", "i lost my card pin #"),
        ("dtmf", "1"),
    ]
    expected = {"outcome": "routed", "end_reason": "chosen", "destination": "lost_card"}
    expected |= {"target": CARD_TARGET, "turn_count": 2, "reference": "CA1"}
    assert session.items() >= (expected | {"call_ids": [steps[-1]["call"]["call_id"]]}).items()
    assert session["duration_seconds"] == session["seconds_to_transfer"] > 0


def test_session_endings_filters_and_figures(line, monkeypatch):
    line.update_settings(time_zone="Asia/Kolkata")
    hold_dialogue(line, "I lost my card", 1, test=True)
    hold_dialogue(line, "I lost my card", 1, reference="=routed")
    hold_dialogue(line, "I lost my card", 1, "", reference="unanswered")
    hold_dialogue(line, "operator", reference="agent")
    report_hang_up(line, hold_dialogue(line, "I lost my card", reference="hung up")[-1])
    hold_dialogue(line, reference="silent")

    def find_references(**filters):
        reply = line.get("/sessions", **filters)
        assert reply["total"] == len(reply["sessions"])
        return [session["reference"] for session in reply["sessions"]]

    assert [
        (s["outcome"], s["end_reason"], s["target"]) for s in line.get("/sessions")["sessions"]
    ] == [
        ("in_progress", None, None),
        ("abandoned", "caller_hung_up", None),
        ("fallback", "person", FALLBACK),
        ("fallback", "transfer_failed", FALLBACK),
        ("routed", "chosen", CARD_TARGET),
    ]
    monkeypatch.setattr(sessions, "INACTIVITY_TIMEOUT_SECONDS", 0)
    assert find_references(outcome="abandoned") == ["silent", "hung up"]
    assert find_references(destination="lost_card", outcome="routed") == ["=routed"]
    assert find_references(end_reason="person") == find_references(reference="agent") == ["agent"]
    assert find_references(transferred=True) == ["agent", "unanswered", "=routed"]
    latest = get_latest_session(line)
    local_time = datetime.fromisoformat(latest["time"]).astimezone(ZoneInfo("Asia/Kolkata"))
    assert find_references(since=latest["time"], date=local_time.date(), hour=local_time.hour) == [
        "silent"
    ]
    assert find_references(hour=(local_time.hour + 1) % 24) == []

    assert_success(line.request("PATCH", "/destinations/lost_card", json={"name": "cards"}))
    figures = line.get("/overview")["sessions"]
    shares = [figures[f"{outcome}_share"] for outcome in ("routed", "fallback", "abandoned")]
    assert (figures["total"], shares) == (5, [0.2, 0.4, 0.4])
    assert figures["destinations"] == [{"destination": "cards", "sessions": 1}]
    assert figures["hours"][local_time.hour]["abandoned"] and figures["days"][-1]["abandoned"]
    assert figures["median_seconds_to_transfer"] > 0
    table = line.request("GET", "/sessions.csv", params={"outcome": "routed"}).text
    [row] = csv.DictReader(io.StringIO(table))
    assert (row["reference"], row["destination"], row["turn_count"]) == ("'=routed", "cards", "2")


def test_hang_up_after_a_message_counts_as_routed(line):
    message = {"outcome": "ask_again", "message": "We open at nine."}
    assert_success(line.request("PATCH", "/destinations/hours", json=message))
    report_hang_up(line, hold_dialogue(line, "when do you open", 1)[-1])
    session = get_latest_session(line)
    assert (session["outcome"], session["destination"]) == ("routed", "hours")


def test_caller_who_stops_at_an_announcement_counts_for_its_destination(line):
    announcements = [{"text": "Cards are late.", "ends_at": "2999-01-01T00:00:00Z"}]
    path = "/destinations/lost_card"
    assert_success(line.request("PATCH", path, json={"announcements": announcements}))
    report_hang_up(line, hold_dialogue(line, "I lost my card", 1, 2)[-1])
    session = get_latest_session(line)
    assert (session["outcome"], session["destination"]) == ("routed", "lost_card")


def test_session_spans_submenus_and_is_erased_with_any_call(server, line, make_router):
    submenu = make_router(fallback=FALLBACK).add_examples(
        {"gas": ["the gas bill"], "water": ["the water bill"]}
    )
    assert_success(submenu.request("PATCH", "/destinations/gas", json={"target": "queue:gas"}))
    link = {"outcome": "router", "next_router": submenu.name, "key": "5"}
    assert_success(line.request("PATCH", "/destinations/pay_bill", json=link))
    hold_dialogue(line, "pay the gas bill", "yes", 1)
    carried_inputs = [("speech", "pay the gas bill"), ("speech", "yes"), ("dtmf", "1")]
    assert list_inputs(get_latest_session(line)) == carried_inputs
    hold_dialogue(line, 5, "the gas bill", 1)
    session = get_latest_session(line)
    assert (session["router"], session["destination"]) == (submenu.name, "gas")
    assert list_inputs(session) == [("dtmf", "5"), ("speech", "the gas bill"), ("dtmf", "1")]
    assert submenu.get("/sessions")["total"] == 0

    copy = RouterClient(server)
    archive = submenu.request("GET", "/archive").content
    assert_success(copy.request("PUT", "/archive", content=archive))
    for router, session_count in ((copy, 2), (submenu, 1)):
        assert_success(router.request("DELETE", f"/calls/{session['call_ids'][0]}"))
        assert line.get("/sessions")["total"] == session_count
    assert_success(copy.request("DELETE"))
    path = f"{line.path}/sessions/{get_latest_session(line)['session_id']}"
    key = {"role": "operator", "router": line.name}
    limited = server.client(assert_success(server.operator.post("/v1/keys", json=key))["key"])
    assert limited.delete(path).status_code == 403
    assert_success(server.operator.delete(path))
    assert line.get("/sessions")["total"] == submenu.get("/calls")["total"] == 0


def test_session_never_holds_collected_digits(server, line):
    field = {"name": "account", "prompt": "Your account?", "min_digits": 3, "max_digits": 8}
    assert_success(line.request("PATCH", "/destinations/lost_card", json={"collect": [field]}))
    steps = hold_dialogue(line, "I lost my card", 1, "nine seven nine", 1)
    assert "9 7 9" in steps[-2]["say"] and steps[-1]["briefing"]["fields"] == {"account": "979"}
    session = get_latest_session(line)
    texts = [turn["say"] for turn in session["turns"]] + [text for _, text in list_inputs(session)]
    assert not any("7" in text or "seven" in text for text in texts)
    assert session["turn_count"] == 4


def test_sessions_follow_archives_corrections_and_retention(server, line):
    call = hold_dialogue(line, "I lost my zebra card", 1)[1]["call"]
    session, copy = get_latest_session(line), RouterClient(server)
    assert_success(copy.request("PUT", "/archive", content=line.request("GET", "/archive").content))
    assert get_latest_session(copy)["turns"][1]["input"] == session["turns"][1]["input"]
    assert_success(copy.request("DELETE"))

    transcript = {"text": "I lost my card"}
    assert_success(line.request("PUT", f"/calls/{call['call_id']}/transcript", json=transcript))
    assert list_inputs(get_latest_session(line))[0] == ("speech", "i lost my card")

    line.update_settings(retained_calls=10)
    for _ in range(11):
        hold_dialogue(line)
    wait_until(lambda: line.get("/sessions")["total"] == 10)
    line.update_settings(retention_days=1e-7)
    wait_until(lambda: line.get("/sessions")["total"] == line.get("/calls")["total"] == 0)
    assert session["session_id"] not in dump_router_state(server.redis(), line.name)


def test_review_shows_tries_as_one_item_and_omits_agent_requests(line):
    hold_dialogue(line, "operator")
    assert line.get("/review")["total"] == 0
    hold_dialogue(line, "purple elephants", "purple elephants on jupiter")
    review = line.get("/review")
    [[item]] = [group["calls"] for group in review["groups"]]
    assert (review["total"], item["transcript"]) == (1, "purple elephants on jupiter")
    assert [each["transcript"] for each in item["other_tries"]] == ["purple elephants"]
