"""Regression checks, frozen and shadow modes, call search and metrics."""

import re
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from callrouter.service.cli import app
from harness.routers import RouterClient, assert_success
from harness.servers import OPERATOR_KEY, wait_until
from tests.commands import run_cli_on_server

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"


def add_check(router, **fields):
    return assert_success(router.request("POST", "/checks", json=fields))


def test_checks_detect_regressions_without_training(server, bank):
    before = bank.get_rankings(), bank.get()["trials"]
    assert add_check(bank, text="my card is gone, pin 4821", destination="lost_card")["passed"]
    assert add_check(bank, text="purple elephants on jupiter", destination=None)["passed"]
    from_call = add_check(bank, call_id=bank.post_call("when are you open")["call_id"])
    assert (from_call["destination"], from_call["passed"]) == ("hours", True)
    assert (bank.get_rankings(), bank.get()["trials"]) == before
    assert "0 of 3" in run_cli_on_server(server, "check", "-r", bank.name)

    bank.update_settings(hours="2001-01-01 24h; daily closed; Mon 00:00-00:01", time_zone="UTC")
    assert_success(bank.request("POST", "/destinations/hours/merge", json={"into": "balance"}))
    assert bank.get("/checks")["failing"] == 0
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"paused": True}))
    wait_until(lambda: bank.get()["failing_checks"] == 1)
    assert "Checks have begun to fail" in server.log
    env = {"CALLROUTER_URL": server.url, "CALLROUTER_OPERATOR_KEY": OPERATOR_KEY, "COLUMNS": "200"}
    result = CliRunner().invoke(app, ["check", "-r", bank.name], env=env)
    assert result.exit_code == 1 and "my card is gone pin #" in result.stdout

    copy = RouterClient(server)
    assert_success(copy.request("PUT", "/archive", content=bank.request("GET", "/archive").content))
    [failed, *_] = copy.get("/checks")["checks"]
    assert_success(copy.request("DELETE", f"/checks/{failed['check_id']}"))
    assert copy.get("/checks")["failing"] == 0
    assert_success(copy.request("DELETE"))


def test_frozen_router_records_calls_without_training(bank):
    before = bank.update_settings(frozen=True, k=4).get_rankings()
    for text in ("my card is gone", "card gone", "the card is gone"):
        call = bank.complete_call(text, "hours")
    path = f"{bank.path}/calls/{call['call_id']}/destination"
    assert_success(bank.server.ivr.put(path, json={"destination": "balance"}))
    assert bank.get("/calls", outcome="chosen")["total"] == 2
    example = bank.update_settings(frozen=False).add_example("hours", "are you open late")
    assert_success(bank.request("DELETE", f"/examples/{example['example_id']}"))  # which rebuilds
    assert bank.get_rankings() == before
    bank.complete_call("my card is gone", "hours")
    assert bank.get_rankings() != before


def test_correction_while_frozen_counts_after_unfreezing(bank):
    def get_ranking():
        return bank.wait_until_idle().get_rankings(["the marigold scheme"])[0]

    call = bank.update_settings(k=4).complete_call("the marigold scheme", "hours")
    before = get_ranking()
    path = f"/calls/{call['call_id']}/destination"
    bank.update_settings(frozen=True)
    assert_success(bank.request("PUT", path, json={"destination": "balance"}))
    assert get_ranking() == before and before[0]["destination"] == "hours"
    bank.update_settings(frozen=False)
    assert get_ranking()[0]["destination"] == "balance"


def test_shadow_report_counts_closed_destination_as_understood(bank):
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"paused": True}))
    call = bank.update_settings(shadow=True).post_call("I lost my card")
    path = f"/calls/{call['call_id']}/destination"
    assert_success(bank.request("PUT", path, json={"destination": "lost_card"}))
    score = bank.get("/shadow")["overall"]
    assert (call["reason"], score["first_option"], score["rejected"]) == ("closed", 1, 0)


def test_overview_counts_only_options_that_were_read_out(bank):
    call = bank.update_settings(k=4).post_call("I lost my card")
    choice = {"destination": call["options"][3]["destination"], "asked": 1}
    assert_success(bank.request("POST", f"/calls/{call['call_id']}/choice", json=choice))
    assert bank.get("/overview")["accuracy"]["overall"]["any_option"] == 0


def test_shadow_report_scores_predictions_made_before_feedback(server, bank):
    bank.post_call("not in shadow")
    bank.update_settings(shadow=True)
    calls = {"a": ("I lost my card", "lost_card"), "b": ("what is my balance", "pay_bill")}
    calls |= {"c": ("purple elephants on jupiter", "hours"), "d": ("when do you open", None)}
    for reference, (text, name) in calls.items():
        bank.post_call(text, reference=reference)
        if name:
            path = f"{bank.path}/references/{reference}/destination"
            assert_success(server.ivr.put(path, json={"destination": name}))
    report = bank.get("/shadow")
    assert (report["calls"], report["untold"]) == (4, 1)
    overall = report["overall"]
    assert [overall["first_option"], overall["rejected"]] == pytest.approx([1 / 3, 1 / 3])
    confusions = {each["destination"]: each["mistaken_for"] for each in report["destinations"]}
    assert confusions == {"lost_card": None, "pay_bill": "balance", "hours": None}
    assert "33%" in run_cli_on_server(server, "shadow", "-r", bank.name)


def test_call_search_supports_every_filter(bank):
    def find_call_ids(**filters):
        reply = bank.get("/calls", **filters)
        assert reply["total"] == len(reply["calls"])
        return [call["call_id"] for call in reply["calls"]]

    card = bank.complete_call("I lost my 2 cards", "lost_card")["call_id"]
    bill = bank.post_call("pay my card bill", reference="CA 1")["call_id"]
    refused = bank.complete_call("when do you open", None)["call_id"]
    timestamp = bank.get(f"/calls/{bill}")["time"]
    assert (
        find_call_ids(words="CARD") == [bill, card]
        and find_call_ids(words="ard") == find_call_ids(words="?") == []
    )
    assert find_call_ids(words="cards, 2") == find_call_ids(destination="lost_card") == [card]
    assert (
        find_call_ids(reference="CA 1")
        == find_call_ids(reference=bill)
        == find_call_ids(outcome="unanswered")
        == [bill]
    )
    assert find_call_ids(since=timestamp) == [refused, bill] and find_call_ids(until=timestamp) == [
        bill,
        card,
    ]
    assert [find_call_ids(first_right=value) for value in (True, False)] == [[card], [refused]]
    assert find_call_ids(words="card", outcome="none_of_these") == []
    assert bank.get("/calls", words="card", limit=1, offset=1)["calls"][0]["call_id"] == card
    table = bank.request("GET", "/calls.csv", params={"outcome": "none_of_these"}).text
    assert refused in table and card not in table


def test_metrics_expose_router_only_to_authorized_key(server, bank, make_router):
    other = make_router()
    bank.complete_call("I lost my card", "lost_card")
    key = assert_success(
        server.operator.post("/v1/keys", json={"role": "operator", "router": bank.name})
    )
    text = server.client(key["key"]).get("/metrics").text
    assert f'callrouter_router_choices_total{{outcome="first",router="{bank.name}"}} 1' in text
    assert other.name not in text
    assert bank.name not in server.client().get("/metrics").text + server.ivr.get("/metrics").text

    rules = [
        rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
    ]
    for name in {name for rule in rules for name in re.findall(r"callrouter_\w+", rule["expr"])}:
        assert f"# TYPE {name.removesuffix('_bucket')} " in text
