"""Restoring an archive over an existing router."""

from pathlib import Path

from harness.routers import BANK_EXAMPLES, assert_success
from tests.history_helpers import (
    apply_change,
    dump_router_state,
    expire_calls,
    import_csv,
    list_changes,
    restore_archive,
    snapshot_router,
    undo_entry,
)


def export_archive(router):
    return router.request("GET", "/archive").content


def test_restore_preview_apply_and_undo(bank):
    bank.complete_call("money left", "balance")
    saved, archive = snapshot_router(bank), export_archive(bank)
    assert assert_success(restore_archive(bank, archive))["total"] == 0
    apply_change(bank, "POST", "/destinations/hours/merge", {"into": "balance"})
    bank.update_settings(k=2).add_example("mortgage", "buy a house")
    bank.complete_call("my card is gone", "lost_card")
    live = snapshot_router(bank)

    preview = assert_success(restore_archive(bank, archive, preview=True))
    assert {row[:3] for row in list_changes(preview)} == {
        ("setting", None, "k"),
        ("destination", "mortgage", None),
        ("destination", "hours", None),
        ("destination", "hours", "merged_into"),
        ("example", "mortgage", None),
        ("call", "lost_card", None),
    }
    assert snapshot_router(bank) == live
    response = restore_archive(bank, archive)
    assert assert_success(response) == preview and snapshot_router(bank) == saved
    undo_entry(bank, response.headers["history-entry"])
    assert snapshot_router(bank) == live


def test_restore_keeps_calls_in_progress(bank):
    archive = export_archive(bank)
    call = bank.update_settings(k=2).post_call("my card is gone")
    assert_success(restore_archive(bank, archive))
    assert assert_success(bank.post_choice(call, "lost_card"))["destination"] == "lost_card"


def test_restore_includes_compacted_model(bank, make_router):
    other = make_router(k=5).add_examples(
        {"zoo": ["see the animals"], **dict(reversed(BANK_EXAMPLES.items()))}
    )
    for n in range(4):
        other.complete_call(f"purple zebras {'again ' * n}", "hours")
    expire_calls(other)
    # rebuild from the compacted model
    undo_entry(other, apply_change(other, "DELETE", "/destinations/zoo"))
    before = snapshot_router(bank)
    entry = restore_archive(bank, export_archive(other)).headers["history-entry"]
    assert bank.get_rankings(["purple zebras", "lions"]) == other.get_rankings(
        ["purple zebras", "lions"]
    )
    assert bank.get()["trials"] == other.get()["trials"]
    assert import_csv(bank, "text,destination\nI lost my card,lost_card\n") is None

    call = bank.complete_call("when do you close", "hours")["call_id"]
    undo_entry(bank, entry)
    assert bank.get(f"/calls/{call}")["destination"] == "hours"
    apply_change(bank, "DELETE", f"/calls/{call}")
    assert snapshot_router(bank) == before


def test_restore_undo_keeps_training_from_expired_calls(make_router):
    router, reference_router = (make_router(k=4).add_examples() for _ in range(2))
    archive = export_archive(router)
    for each in (router, reference_router):
        for n in range(4):
            each.complete_call(f"purple zebras {'again ' * n}", "hours")
    entry = restore_archive(router, archive).headers["history-entry"]
    expire_calls(router), expire_calls(reference_router)
    assert "zebras" not in dump_router_state(router) and router.get()["trials"] == 12
    undo_entry(router, entry)
    undo_entry(reference_router, apply_change(reference_router, "DELETE", "/destinations/pay_bill"))
    assert router.get_rankings(["purple zebras"]) == reference_router.get_rankings(
        ["purple zebras"]
    )
    assert router.get()["trials"] == 16


def test_restore_accepts_old_archive_and_rejects_corrupt_one(bank):
    before = snapshot_router(bank)
    archive = min(Path(__file__).parents[1].glob("releases/*/bank.callrouter")).read_bytes()
    assert restore_archive(bank, archive[:9999]).status_code == 422
    entry = restore_archive(bank, archive).headers["history-entry"]
    assert (
        bank.wait_until_idle().post_call("I lost my card", test=True)["options"][0]["destination"]
        == "lost_card"
    )
    undo_entry(bank, entry)
    assert snapshot_router(bank.wait_until_idle()) == before
