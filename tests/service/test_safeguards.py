"""Atomic edits, previews and conflict checks that guard against stale or accidental changes."""

import json

import pytest

from callrouter.service.domain.errors import Conflict, InvalidInput
from harness.routers import assert_success
from tests.commands import run_cli_on_router
from tests.history_helpers import (
    apply_change,
    list_changes,
    list_destination_names,
    snapshot_router,
    undo_entry,
)


def post_example(router, name, text="buy a house", headers=None, **parameters):
    path = f"/destinations/{name}/examples"
    return router.request("POST", path, json={"text": text}, params=parameters, headers=headers)


def test_destination_creation_with_example_is_atomic(bank):
    bank.update_settings(fallback="tel:+15550100")
    valid, invalid = (
        {"destination": "new", "details": json.dumps({"target": t})}
        for t in ("+15550101", "front desk")
    )
    assert post_example(bank, "mortgage", **invalid).status_code == 422
    assert post_example(bank, "mortgage", text="...", **valid).status_code == 422
    assert post_example(bank, "mortgage", details='{"number": 1}').status_code == 422
    assert post_example(bank, "mortgage", destination="existing").status_code == 404
    assert post_example(bank, "hours", **valid).status_code == 409
    assert (
        "mortgage" not in list_destination_names(bank)
        and bank.get("/destinations/hours")["target"] is None
    )

    created, repeated = (
        post_example(bank, "mortgage", headers={"Idempotency-Key": "a"}, **valid) for _ in "12"
    )
    assert assert_success(created) == assert_success(repeated)
    assert bank.get("/destinations/mortgage")["target"] == "+15550101"
    undo_entry(bank, created.headers["history-entry"])
    assert "mortgage" not in list_destination_names(bank)


def test_merge_preview_includes_warnings(bank):
    bank.complete_call("the gas bill", "pay_bill")
    apply_change(
        bank, "PATCH", "/destinations/pay_bill", {"target": "tel:+15550101", "priority": True}
    )
    apply_change(bank, "PATCH", "/destinations/hours", {"paused": True, "alternative": "pay_bill"})
    before, path = snapshot_router(bank), "/destinations/pay_bill/merge"
    preview = assert_success(bank.request("POST", path, json={"into": "hours", "preview": True}))
    assert snapshot_router(bank) == before
    assert set(map(repr, list_changes(preview))) >= {
        repr(("destination", "hours", "alternative", "pay_bill", None)),
        repr(("destination", "pay_bill", "merged_into", None, "hours")),
        repr(("call", "hours", "destination", "pay_bill", "hours")),
    }
    assert sum(each["subject"] == "example" for each in preview["changes"]) == 3
    paused, no_number, lost = preview["warnings"]
    assert "paused" in paused and "no number" in no_number and "priority" in lost
    assert (
        assert_success(bank.request("POST", path, json={"into": "hours"}))["warnings"]
        == preview["warnings"]
    )


def test_first_right_reflects_original_choice(bank):
    bank.update_settings(k=4)
    choices = ("lost_card", None, "balance")
    calls = [bank.complete_call("I lost my card", choice)["call_id"] for choice in choices]
    calls.append(bank.post_call("I lost my card")["call_id"])
    apply_change(bank, "PUT", f"/calls/{calls[1]}/destination", {"destination": "lost_card"})
    apply_change(bank, "DELETE", "/destinations/lost_card")
    assert [bank.get(f"/calls/{id}")["first_right"] for id in calls] == [True, False, False, None]


def test_confusions_exclude_destinations_created_later(bank):
    call = bank.complete_call("pay for my house", None)["call_id"]
    body = {"call_ids": [call], "destination": "mortgage", "create": True}
    apply_change(bank, "POST", "/review/assign", body)
    assert bank.get("/overview")["confusions"]["pairs"] == []
    call = bank.complete_call("what is my balance", None)["call_id"]
    apply_change(bank, "PUT", f"/calls/{call}/destination", {"destination": "mortgage"})
    assert [pair["wanted"] for pair in bank.get("/overview")["confusions"]["pairs"]] == ["mortgage"]


def test_commands_preview_changes_before_applying(bank, tmp_path):
    run_cli_on_router(bank, "export", tmp_path / "saved")
    entry = apply_change(bank, "PATCH", "/destinations/hours", {"target": "201", "prompt": "times"})
    apply_change(bank, "PATCH", "/destinations/hours", {"target": "202"})
    assert entry in run_cli_on_router(bank, "history") and "201" in run_cli_on_router(
        bank, "history", entry
    )
    with pytest.raises(Conflict, match="--keep-later"):
        run_cli_on_router(bank, "undo", "--entry", entry, "--yes")
    assert "times" in run_cli_on_router(bank, "undo", "--entry", entry, "--keep-later", "--yes")
    assert "202" in run_cli_on_router(bank, "import", tmp_path / "saved", "--replace", "--preview")
    with pytest.raises(InvalidInput, match="changes: 1"):
        run_cli_on_router(bank, "import", tmp_path / "saved", "--replace")
    run_cli_on_router(bank, "import", tmp_path / "saved", "--replace", "--yes")
    assert bank.get("/destinations/hours")["target"] is None
