"""History entries, and undo of a single entry."""

import pytest

from callrouter.service.domain import limits
from callrouter.service.store.keys import build_router_key
from harness.routers import assert_success
from harness.servers import wait_until
from tests.history_helpers import (
    apply_change,
    dump_router_state,
    expire_calls,
    get_conflict_message,
    get_timestamp,
    import_csv,
    list_changes,
    list_destination_names,
    list_examples,
    request_undo,
    snapshot_router,
    undo_entry,
    undo_period,
)

PAY_BILL = "/destinations/pay_bill"


def test_history_entry_records_author_and_changes(server, bank):
    key = assert_success(
        server.operator.post("/v1/keys", json={"role": "operator", "label": "night shift"})
    )
    apply_change(bank, "PATCH", PAY_BILL, {"target": "tel:+15550101"})
    assert_success(
        server.client(key["key"]).patch(bank.path + PAY_BILL, json={"target": "tel:+15550102"})
    )
    assert apply_change(bank, "PATCH", PAY_BILL, {"target": "tel:+15550102"}) is None
    bank.complete_call("my card is gone", "lost_card")

    response = bank.get("/history")
    last, earlier, *_, first = response["entries"]
    assert (last["who"], earlier["who"]) == ("night shift", "operator key")
    assert last["summary"] == "Changed target of destination pay_bill"
    assert list_changes(last) == [
        ("destination", "pay_bill", "target", "tel:+15550101", "tel:+15550102")
    ]
    assert (response["total"], first["kind"], first["undoable"]) == (15, "creation", False)
    assert key["key"] not in dump_router_state(bank)


def test_import_undo_and_redo_restore_targets_and_destinations(bank):
    apply_change(bank, "PATCH", PAY_BILL, {"target": "tel:+15550101"})
    before = snapshot_router(bank)
    rows = "settle my account,pay_bill,tel:+15550666\nbuy a house,mortgage,\n"
    entry = import_csv(bank, f"text,destination,target\n{rows}")
    after = snapshot_router(bank)
    assert bank.get(f"/history/{entry}", offset=3)["changes"][0]["after"] == "buy a house"

    preview = undo_entry(bank, entry, preview=True)
    assert [row[:3] for row in list_changes(preview)] == [
        ("destination", "pay_bill", "target"),
        ("destination", "mortgage", None),
        ("example", "pay_bill", None),
        ("example", "mortgage", None),
    ]
    assert list_changes(preview)[0][3:] == ("tel:+15550666", "tel:+15550101")
    assert snapshot_router(bank) == after
    undo_result = undo_entry(bank, entry)
    assert undo_result["changes"] == preview["changes"] and snapshot_router(bank) == before
    assert "already undone" in get_conflict_message(request_undo(bank, entry))
    undo_entry(bank, undo_result["entry"])
    assert snapshot_router(bank) == after and bank.get(f"/history/{entry}")["undoable"]


def test_undo_preserves_later_edits_across_renames(bank):
    apply_change(bank, "PATCH", PAY_BILL, {"alternative": "hours"})
    entry = apply_change(bank, "PATCH", PAY_BILL, {"alternative": "balance", "prompt": "bills"})
    renaming = apply_change(bank, "PATCH", "/destinations/hours", {"name": "opening"})
    apply_change(bank, "PATCH", PAY_BILL, {"name": "paying", "target": "tel:+15550101"})
    undo_entry(bank, entry)
    response = bank.get("/destinations/paying")
    assert [response[f] for f in ("alternative", "prompt", "target")] == [
        "opening",
        "",
        "tel:+15550101",
    ]
    undo_entry(bank, renaming)
    assert bank.get("/destinations/paying")["alternative"] == "hours"


def test_undo_reports_conflict_and_keep_later_skips_it(bank):
    entry = apply_change(bank, "PATCH", "", {"k": 5, "dialogue": {"greeting": "Hello."}})
    later = apply_change(bank, "PATCH", "", {"k": 2})
    message = get_conflict_message(request_undo(bank, entry))
    assert "Setting k has since been changed, by operator key" in message and later in message
    assert bank.get()["dialogue"]["greeting"] == "Hello."
    undo_entry(bank, entry, keep_later=True)
    assert bank.get()["k"] == 2 and bank.get()["dialogue"]["greeting"] != "Hello."


def test_undo_conflicts_on_destination_with_later_examples(bank):
    entry = import_csv(bank, "text,destination\nbuy a house,mortgage\nborrow money,loan\n")
    bank.add_example("mortgage", "a home loan")
    assert "mortgage has since been given 1 example" in get_conflict_message(
        request_undo(bank, entry)
    )
    undo_entry(bank, entry, keep_later=True)
    assert "loan" not in list_destination_names(bank)
    assert [each["transcript"] for each in list_examples(bank, "mortgage")] == ["a home loan"]


def test_undo_rejects_unresolvable_conflict_with_keep_later(bank):
    deletion = apply_change(bank, "DELETE", "/destinations/hours")
    apply_change(bank, "PUT", "/destinations/hours")
    assert "taken the name hours" in get_conflict_message(
        request_undo(bank, deletion, keep_later=True)
    )
    merge = apply_change(bank, "POST", f"{PAY_BILL}/merge", {"into": "balance"})
    later = apply_change(bank, "DELETE", "/destinations/balance")
    assert later in get_conflict_message(request_undo(bank, merge, keep_later=True))
    undo_entry(bank, later), undo_entry(bank, merge)
    assert len(list_examples(bank, "pay_bill")) == len(list_examples(bank, "balance")) == 3


def test_undo_warns_about_restored_validation_issue(bank):
    apply_change(bank, "PATCH", PAY_BILL, {"key": "1"})
    entry = apply_change(bank, "PATCH", PAY_BILL, {"key": "2"})
    apply_change(bank, "PATCH", "/destinations/hours", {"key": "1"})
    assert "Another destination has key 1" in undo_entry(bank, entry)["warnings"][0]


def test_review_assignment_creates_one_history_entry(bank):
    call = bank.complete_call("I want a mortgage", None)["call_id"]
    before = snapshot_router(bank)
    body = {"call_ids": [call], "destination": "mortgage", "create": True}
    entry = apply_change(bank, "POST", "/review/assign", body)
    assert [each["call_id"] for each in bank.get("/destinations/mortgage/calls")["calls"]] == [call]
    undo_entry(bank, entry)
    assert snapshot_router(bank) == before


@pytest.mark.parametrize("removal", [("DELETE", ""), ("POST", "/merge", {"into": "balance"})])
def test_restored_destination_keeps_training_from_expired_calls(make_router, removal):
    router, reference_router = (make_router(k=4).add_examples() for _ in range(2))
    for each in (router, reference_router):
        for n in range(4):
            each.complete_call(f"purple zebras {'again ' * n}", "hours")
    method, path, *body = removal
    entry = apply_change(router, method, f"/destinations/hours{path}", *body)
    expire_calls(router), expire_calls(reference_router)
    undo_entry(router, entry)
    undo_entry(
        reference_router, apply_change(reference_router, "DELETE", PAY_BILL)
    )  # also rebuild it from its compacted model
    assert router.get_rankings(["purple zebras"]) == reference_router.get_rankings(
        ["purple zebras"]
    )
    assert router.post_call("purple zebras")["options"][0]["destination"] == "hours"


def test_erasure_and_expiry_remove_text_from_history(bank):
    erased, expired, removed = (
        bank.complete_call(f"my {word} is gone", None)["call_id"]
        for word in ("aardvark", "bison", "civet")
    )
    for call in (erased, expired):
        apply_change(bank, "POST", "/checks", {"call_id": call, "destination": "lost_card"})
        entry = apply_change(bank, "PUT", f"/calls/{call}/transcript", {"text": "my card is gone"})
    assert list_changes(bank.get(f"/history/{entry}"))[0][3:] == (
        "my bison is gone",
        "my card is gone",
    )
    example = bank.add_example("hours", "dingo hours")["example_id"]
    apply_change(bank, "DELETE", "/destinations/hours")
    undo_period(bank, bank.get(f"/calls/{removed}")["time"], scope="calls")
    assert all(word in dump_router_state(bank) for word in ("aardvark", "bison", "civet", "dingo"))

    erasure = apply_change(bank, "DELETE", f"/calls/{erased}")
    apply_change(bank, "DELETE", f"/examples/{example}")
    assert not any(word in dump_router_state(bank) for word in ("aardvark", "dingo"))
    assert "final" in get_conflict_message(request_undo(bank, erasure))
    [check] = bank.get("/checks")["checks"]
    apply_change(bank, "DELETE", f"/checks/{check['check_id']}")
    expire_calls(bank)
    assert not any(word in dump_router_state(bank) for word in ("bison", "civet"))
    assert "expired or erased" in undo_entry(bank, entry)["warnings"][0]


def test_redacting_correction_removes_earlier_transcripts(bank):
    since = get_timestamp()
    call = bank.complete_call("my card is gone fore ate too won", None)["call_id"]
    undo_entry(bank, undo_period(bank, since)["entry"])
    apply_change(bank, "PUT", f"/calls/{call}/transcript", {"text": "card gone fore ate too won"})
    apply_change(bank, "POST", "/checks", {"call_id": call, "destination": "lost_card"})
    assignment = apply_change(bank, "PUT", f"/calls/{call}/destination", {"destination": "hours"})
    entry = apply_change(bank, "PUT", f"/calls/{call}/transcript", {"text": "card gone 4821 4821"})
    assert "ate too" not in dump_router_state(bank) and r"\xa3ate" not in dump_router_state(bank)
    assert "masked a secret" in get_conflict_message(request_undo(bank, entry))
    undo_entry(bank, assignment)
    response = bank.get(f"/calls/{call}")
    assert (response["transcript"], response["destination"]) == ("card gone #", None)


@pytest.mark.parametrize("limit", [{"MAX_HISTORY_ENTRIES": 3}, {"MAX_HISTORY_BYTES": 3_000}])
def test_history_size_is_bounded(server, router, monkeypatch, limit):
    since = get_timestamp()
    entry = import_csv(router, "text,destination\nred apple,fruit\ngreen pear,fruit\n")
    apply_change(router, "DELETE", "/destinations/fruit")
    entries = [apply_change(router, "PATCH", "", {"k": k}) for k in range(4, 12)]
    monkeypatch.setattr(limits, *limit.popitem())
    redis, key = server.redis(), build_router_key(router.name, "")
    wait_until(lambda: redis.hlen(key + "history") == redis.hlen(key + "details") <= 4)
    assert "apple" not in dump_router_state(router) and not redis.exists(key + "revisions")
    assert request_undo(router, entry).status_code == 404
    assert router.get()["undo_reaches"] == router.get("/history")["reaches"]
    assert "reaches back" in get_conflict_message(
        router.request("POST", "/undo", json={"since": since})
    )
    undo_entry(router, entries[-1])
    assert router.get()["k"] == 10


def test_reader_key_allows_only_reads(server, bank):
    reader_key = assert_success(server.operator.post("/v1/keys", json={"role": "reader"}))["key"]
    reader = server.client(reader_key)
    readable = {"GET /v1/service", "GET /v1/routers"}
    for path, methods in assert_success(reader.get("/openapi.json"))["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            if reader.request(method, path.replace("{router}", bank.name)).status_code != 403:
                readable.add(f"{method.upper()} {path.removeprefix('/v1/routers/{router}')}")
    assert all(operation.startswith("GET") for operation in readable)
    assert readable >= {"GET ", "GET /history", "GET /calls", "GET /archive", "GET /checks"}
    assert readable.isdisjoint({"GET /v1/keys", "GET /voicexml"})
    assert server.client().get(bank.path, params={"key": reader_key}).status_code == 403
