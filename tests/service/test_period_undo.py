"""Undo of a period, and the invariant that every undo restores the earlier state exactly."""

import random
from datetime import UTC, datetime

import pytest

from harness import stores
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from tests.history_helpers import (
    apply_change,
    get_timestamp,
    list_destination_names,
    list_examples,
    request_undo,
    snapshot_router,
    undo_entry,
    undo_period,
)

WORDS = ["card", "money", "bill", "open", "lost", "pay", "loan", "branch", "gas", "left", "today"]


def test_period_undo_removes_new_calls_and_reverts_corrections(server, bank):
    reviewed = bank.complete_call("I want a mortgage", None)["call_id"]
    reported = bank.complete_call("money left", "balance")["call_id"]
    reworded = bank.complete_call("the glass bill", "pay_bill")["call_id"]
    before, since = snapshot_router(bank), get_timestamp()
    apply_change(bank, "POST", "/review/assign", {"call_ids": [reviewed], "destination": "hours"})
    apply_change(bank, "PUT", f"/calls/{reworded}/transcript", {"text": "the gas bill"})
    report = server.ivr.put(
        f"{bank.path}/calls/{reported}/destination", json={"destination": "hours"}
    )
    assert report.is_success and "history-entry" not in report.headers
    bank.complete_call("my card is gone", "balance")
    assert bank.post_call("um hello")["action"] == "reject"
    assert undo_period(bank, since)["calls"] == 2
    assert snapshot_router(bank) == before


def test_period_undo_scope_selects_calls_or_edits(bank):
    since = get_timestamp()
    bank.complete_call("my card is gone", "balance")
    bank.update_settings(k=2)
    undo_result = undo_period(bank, since, scope="edits")
    assert (bank.get()["k"], bank.get()["trials"]) == (3, 13)
    undo_entry(bank, undo_result["entry"])
    undo_period(bank, since, scope="calls")
    assert (bank.get()["k"], bank.get()["trials"]) == (2, 12)


def test_period_undo_keeps_later_changes(bank):
    since = get_timestamp()
    reviewed, _ = (bank.complete_call("I want a mortgage", None)["call_id"] for _ in range(2))
    bank.update_settings(k=2)
    until = get_timestamp()
    apply_change(bank, "POST", "/review/assign", {"call_ids": [reviewed], "destination": "hours"})
    bank.update_settings(precision=0.9)
    assert undo_period(bank, since, until=until)["warnings"] == [
        "Kept: 1 call that operators corrected."
    ]
    assert [call["call_id"] for call in bank.get("/calls")["calls"]] == [reviewed]
    assert (bank.get()["k"], bank.get()["precision"]) == (3, 0.9)


def test_period_undo_until_includes_whole_minute(bank):
    since = get_timestamp()
    bank.update_settings(k=2)
    minute = f"{datetime.now(UTC):%Y-%m-%dT%H:%M}Z"
    assert undo_period(bank, since, until=minute)["total"] == 1


def test_period_undo_ignores_corrected_expired_call(bank):
    old = bank.complete_call("money left", "balance")["call_id"]
    for _ in range(2):
        bank.post_call("my card is gone")
    since = get_timestamp()
    for _ in range(8):
        bank.complete_call("my card is gone", "balance")
    apply_change(bank, "PUT", f"/calls/{old}/destination", {"destination": "hours"})
    bank.update_settings(retained_calls=10)
    wait_until(lambda: bank.get()["undo_reaches"])
    assert undo_period(bank, since)["calls"] == 8


class RandomEditor:
    """Applies random edits of every type to a router."""

    def __init__(self, router, seed):
        self.router, self.random = router, random.Random(seed)
        self.calls = [self.complete_call() for _ in range(4)]
        self.archive = router.request("GET", "/archive").content
        self.entries = []

    def generate_text(self):
        return " ".join(self.random.sample(WORDS, 3))

    def complete_call(self):
        return self.router.complete_call(
            self.generate_text(), self.random.choice([*list_destination_names(self.router), None])
        )["call_id"]

    def apply_random_edit(self):
        """Apply one random edit, and return its history entry id."""
        choose, existing_names = self.random.choice, list_destination_names(self.router)
        name, other, new_name = (
            choose(existing_names),
            choose(existing_names),
            f"desk {self.random.randrange(4)}",
        )
        destination_path, call, number = (
            f"/destinations/{name}",
            choose(self.calls),
            f"tel:+1555010{choose('123')}",
        )
        example = choose(
            [each["example_id"] for each in list_examples(self.router, name)] or ["none"]
        )
        rows = f"text,destination,target\n{self.generate_text()},{name},{number}\n"
        rows += f"{self.generate_text()},{new_name},\n"
        requests = [
            ("PATCH", "", {"k": choose([1, 2, 4]), "after_hours": choose([name, None])}),
            ("PATCH", "", {"algorithm": choose(["default", "modified_additive"])}),
            (
                "PATCH",
                destination_path,
                {"target": number, "alternative": other, "paused": choose([True, False])},
            ),
            ("PATCH", destination_path, {"name": new_name}),
            (
                "POST",
                f"/destinations/{choose([name, new_name])}/examples",
                {"text": self.generate_text()},
            ),
            ("PUT", f"/examples/{example}/transcript", {"text": self.generate_text()}),
            ("DELETE", f"/examples/{example}?final=false", None),
            ("POST", "/imports?filename=a.csv", rows.encode()),
            ("POST", "/checks", {"text": self.generate_text(), "destination": name}),
            ("PUT", f"/calls/{call}/destination", {"destination": name}),
            ("PUT", f"/calls/{call}/transcript", {"text": self.generate_text()}),
            (
                "POST",
                "/review/assign",
                {"call_ids": self.calls, "destination": new_name, "create": True},
            ),
            ("POST", "/review/dismiss", {"call_ids": self.calls}),
            ("POST", "/review/restore", {"call_ids": self.calls}),
            ("PUT", "/archive?replace=true", self.archive),
            ("POST", f"/history/{choose(self.entries or ['none'])}/undo", {"keep_later": True}),
        ]
        if len(existing_names) > 2:
            requests += [
                ("DELETE", destination_path, None),
                ("POST", f"{destination_path}/merge", {"into": other}),
            ]
        method, path, body = choose(requests)
        body_arguments = {"content" if isinstance(body, bytes) else "json": body}
        response = self.router.request(method, path, **body_arguments)
        assert response.status_code < 500, (method, path)
        if not (entry := response.headers.get("history-entry")):
            return self.apply_random_edit()
        self.entries.append(entry)
        return entry


@pytest.mark.parametrize("seed", range(2))
def test_undo_of_random_edits_restores_every_state(bank, seed):
    editor = RandomEditor(bank, seed)
    steps = [(snapshot_router(bank), editor.apply_random_edit()) for _ in range(10)]
    for before, entry in reversed(steps):
        undo_entry(bank, entry)
        assert snapshot_router(bank) == before, bank.get(f"/history/{entry}")["summary"]


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_period_undo_and_redo_of_random_edits_are_exact(bank, seed):
    editor = RandomEditor(bank, seed)
    editor.apply_random_edit()
    before, since = snapshot_router(bank), get_timestamp()
    for step in range(12):
        editor.apply_random_edit()
        if step % 4 == 0:
            editor.calls.append(editor.complete_call())
    after = snapshot_router(bank)
    undo_result = undo_period(bank, since)
    assert snapshot_router(bank) == before
    undo_entry(bank, undo_result["entry"])
    assert snapshot_router(bank) == after


@pytest.mark.parametrize("seed", [2000])
def test_out_of_order_undo_keeps_router_consistent(server, bank, seed):
    editor = RandomEditor(bank, seed)
    entries = [editor.apply_random_edit() for _ in range(10)]
    for entry in editor.random.sample(entries, 6):
        before, response = snapshot_router(bank), request_undo(bank, entry, keep_later=True)
        assert response.status_code in (200, 409)
        if undo_result := response.headers.get("history-entry"):
            after = snapshot_router(bank)
            redo_entry = undo_entry(bank, undo_result)["entry"]
            assert snapshot_router(bank) == before
            undo_entry(bank, redo_entry)
            assert snapshot_router(bank) == after
    copy = RouterClient(server)  # an import validates every id and merge target
    assert_success(copy.request("PUT", "/archive", content=bank.request("GET", "/archive").content))
    assert copy.get_rankings() == bank.get_rankings()
    stored = sum(trial.is_example for trial in stores.read_trials(server.redis(), bank.name))
    assert stored == sum(len(list_examples(bank, name)) for name in list_destination_names(bank))
    assert_success(copy.request("DELETE"))
