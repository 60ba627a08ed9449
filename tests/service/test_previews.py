"""A preview is the plan that is applied, and an undo never overwrites a later edit."""

import pytest

from callrouter.service.importers import read_upload
from harness.routers import assert_success
from harness.speech import synthesize_speech


def set_target(router, target, name="balance"):
    response = router.request("PATCH", f"/destinations/{name}", json={"target": target})
    assert_success(response)
    return response.headers["History-Entry"]


def undo_entry(router, entry_id):
    return router.request("POST", f"/history/{entry_id}/undo", json={})


def test_import_knows_corrected_example_by_both_texts(router):
    def import_text(text, **parameters):
        table, path = f"text,destination\n{text},cards\n", "/imports"
        parameters["filename"] = "a.csv"
        return assert_success(router.request("POST", path, content=table, params=parameters))["new"]

    assert import_text("I lots my card") == 1
    [example] = router.get("/destinations/cards/examples")["examples"]
    path = f"/examples/{example['example_id']}/transcript"
    assert_success(router.request("PUT", path, json={"text": "I lost my card"}))
    for text in ("I lost my card", "I lots my card"):
        assert import_text(text, preview=True) == import_text(text) == 0


@pytest.mark.parametrize("action", ["import", "restore", "merge", "undo"])
def test_stale_preview_gets_412_after_edit_but_not_after_call(bank, action):
    entry_id, archive = set_target(bank, "100"), bank.request("GET", "/archive").content
    set_target(bank, "200", "hours")

    def send_request(preview, etag=None):
        table = "text,destination,target\nmoney left,balance,100\n"
        query = {"params": {"preview": preview}}
        method, path, arguments = {
            "import": ("POST", "/imports", {"content": table}),
            "restore": ("PUT", "/archive", {"content": archive}),
            "merge": ("POST", "/destinations/balance/merge", {"json": {"into": "hours"}}),
            "undo": ("POST", f"/history/{entry_id}/undo", {"json": {"keep_later": True}}),
        }[action]
        if "json" in arguments:
            arguments["json"]["preview"] = preview
        else:
            query["params"] |= {"filename": "a.csv"} if action == "import" else {"replace": True}
            arguments |= query
        return bank.request(method, path, headers={"If-Match": etag} if etag else {}, **arguments)

    stale_etag = assert_success(send_request(True))["etag"]
    set_target(bank, "101")
    assert send_request(False, stale_etag).status_code == 412
    assert bank.get("/destinations/balance")["target"] == "101"
    etag = assert_success(send_request(True))["etag"]
    bank.complete_call("what is my balance today", "balance")
    assert_success(send_request(False, etag))


def test_undo_conflicts_with_later_edit_to_same_value(bank):
    first, second, third = (set_target(bank, target) for target in ("100", "200", "100"))
    response = undo_entry(bank, first)
    assert response.status_code == 409 and third in response.text
    for entry_id in (third, second, first):
        assert_success(undo_entry(bank, entry_id))
    assert bank.get("/destinations/balance")["target"] is None

    path = f"/examples/{bank.add_example('balance', 'money')['example_id']}/transcript"
    responses = [
        bank.request("PUT", path, json={"text": text}) for text in ("cash", "funds", "cash")
    ]
    assert undo_entry(bank, responses[0].headers["History-Entry"]).status_code == 409


def test_new_destination_refuses_other_spelling_of_existing_name(bank):
    call_id = bank.complete_call("money left", None)["call_id"]
    assignment = {"call_ids": [call_id], "destination": "Lost Card", "create": True}
    example = {"params": {"destination": "new"}, "json": {"text": "my card"}}
    for response in (
        bank.request("POST", "/review/assign", json=assignment),
        bank.request("POST", "/destinations/LOST-CARD/examples", **example),
    ):
        assert response.status_code == 409 and "'lost_card'" in response.text
    assert_success(bank.request("PUT", "/destinations/Lost%20Card"))
    assert "another spelling of 'lost_card'" in bank.get()["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<p>I <b>lo</b>st my&nbsp;card</p><p>it&#39;s<br>gone</p>", "I lost my card it's gone"),
        ("<style>p {color: red}</style><![if x]>help<!-- note -->", "help"),
        ("AT&T bill < 5 or > 9", "AT&T bill < 5 or > 9"),
    ],
)
def test_import_reads_text_of_html_cell(cell, expected):
    [row] = read_upload("a.csv", f"text,destination\n{cell},a\n".encode()).rows
    assert row.text == expected


def test_corrected_recording_stays_spoken(router):
    arguments = {"content": synthesize_speech("my card"), "params": {"transcript": "my cart"}}
    recorded = assert_success(router.request("POST", "/destinations/a/examples", **arguments))
    assert recorded["spoken"]
    for example in (recorded, router.add_example("a", "typed")):
        path = f"/examples/{example['example_id']}/transcript"
        corrected = assert_success(router.request("PUT", path, json={"text": "other words"}))
        assert corrected["spoken"] == (example is recorded)
