"""Imports and archives, their previews, and taking changes back."""

import re
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from tests.console.driver import append_markup, get_change_cells, get_destination_names

WORKBOOK = Path(__file__).parents[1] / "importers" / "libreoffice.xlsx"


def test_import_is_previewed_applied_and_undone(console, router):
    console.open_page(router, "data")
    console.upload_file("bad.csv", b"text,destination\nhello,greeting\nno destination,\n")
    expect(console.main.get_by_role("alert")).to_contain_text("3")

    console.upload_file("calls.csv", b"text,audio,destination\nmy bill,a.wav,bills\n")
    console.click_button("Use the file's text only")
    expect(console.main).to_contain_text("1 new example and 1 new destination")

    table = f"text\tdestination\nun café\tcafé\nI lost my card\t{append_markup('cards')}\n"
    console.upload_file("good.tsv", table.encode("cp1252"))
    console.click_button("Read it again")
    expect(console.main.locator("tbody").first.locator("tr")).to_contain_text(
        ["un café", append_markup("cards")]
    )
    assert router.get()["trials"] == 0
    console.click_button("Import 2 examples")
    expect(console.main).to_contain_text("Imported 2 examples")
    assert router.get()["trials"] == 2

    console.undo_change()
    assert (router.get()["trials"], get_destination_names(router)) == (0, [])


def test_workbook_import_previews_targets_and_period_undo_reverts_it(console, router):
    router.add_example("london", "the london office")
    assert_success(router.request("PATCH", "/destinations/london", json={"target": "+15550199"}))
    console.open_page(router, "data")
    console.upload_file(WORKBOOK.name, WORKBOOK.read_bytes())
    expect(get_change_cells(console.main, "Transfer to")).to_have_text(["+15550199", "02079460000"])
    console.main.get_by_role("checkbox", name="french").uncheck()
    console.click_button("Import 8 examples")
    expect(console.main).to_contain_text("Imported 8 examples")
    targets = {one["name"]: one["target"] for one in router.get("/destinations")["destinations"]}
    assert (targets["plus"], targets["joined"]) == ("+15550100", "tel:+15550106")
    assert "french" not in targets

    console.navigate_to("History")
    console.expand_section("Take back a period")
    imported = datetime.fromisoformat(router.get("/history")["entries"][0]["time"])
    console.get_field("Until").fill(
        f"{imported.astimezone(ZoneInfo('Asia/Kolkata')):%Y-%m-%dT%H:%M}"
    )
    console.click_button("See what would change")
    expect(console.dialog).to_contain_text("Destination plus")
    console.submit_dialog("Take back")
    assert get_destination_names(router) == []


def test_import_skips_small_talk_html_and_corrected_examples(console, router):
    console.open_page(router, "data")
    table = b"text,destination\nhello,greet\nhi,greet\nI <b>lots</b> my card,cards\n"
    console.upload_file("bot.csv", table)
    expect(console.main.get_by_role("checkbox", name="greet")).not_to_be_checked()
    console.click_button("Import 1 example")
    expect(console.main).to_contain_text("Imported 1 example")
    assert get_destination_names(router) == ["cards"]

    [example] = router.get("/destinations/cards/examples")["examples"]
    assert example["transcript"] == "i lots my card"
    path = f"/examples/{example['example_id']}/transcript"
    assert_success(router.request("PUT", path, json={"text": "I lost my card"}))
    console.upload_file("fixed.csv", b"text,destination\nI lost my card,cards\nnew card,cards\n")
    console.click_button("Import 1 example")
    wait_until(lambda: router.get("/destinations/cards")["examples"] == 2)


def test_entry_undo_keeps_later_changes(console, bank, server):
    key = assert_success(
        server.operator.post("/v1/keys", json={"role": "operator", "label": append_markup("desk")})
    )
    path = "/destinations/pay_bill"
    edit = {"target": "+15550101", "prompt": "a bill"}
    assert_success(server.client(key["key"]).patch(bank.path + path, json=edit))
    for prompt in ("a payment", "a bill"):  # the first edit's value again is still a later edit
        assert_success(bank.request("PATCH", path, json={"prompt": prompt}))
    console.open_page(bank, "history")
    entry = console.main.locator(".history > li", has_text=append_markup("desk"))
    expect(get_change_cells(entry, "Transfer to")).to_have_text(["none", "+15550101"])
    console.click_button("Take back", entry)
    expect(console.dialog.locator(".notice")).to_contain_text("Prompt of destination pay_bill")
    console.submit_dialog("Take back the rest")
    expect(entry).to_contain_text("Taken back")
    assert (bank.get(path)["target"], bank.get(path)["prompt"]) == (None, "a bill")
    assert_success(server.operator.delete(f"/v1/keys/{key['id']}"))


def test_archive_is_imported_as_copy_or_restored(console, bank):
    page, copy = console.page, RouterClient(console.server)
    console.open_page(bank, "data")
    with page.expect_download() as download:
        console.click_button("Export router")
    page.get_by_role("button", name="New router").click()
    console.dialog.get_by_label("exported").set_input_files(download.value.path())
    console.submit_dialog("Create router", Name=copy.name)
    expect(console.main).to_contain_text("4 destinations")
    assert copy.get_rankings() == bank.get_rankings()
    page.get_by_label("Router", exact=True).select_option(bank.name)
    expect(page).to_have_url(re.compile(f"{bank.name}/destinations"))
    assert_success(copy.request("DELETE"))

    before = bank.get_rankings()
    assert_success(bank.update_settings(k=2).request("DELETE", "/destinations/hours"))
    console.navigate_to("Import and export")
    console.upload_file("bank.callrouter", download.value.path().read_bytes(), input_index=1)
    expect(get_change_cells(console.dialog, "Most options offered")).to_have_text(["2", "3"])
    console.submit_dialog("Restore")
    # Not `wait_until_idle`: the toast may close before the language model has been built.
    wait_until(lambda: bank.get_rankings() == before)
    console.undo_change()
    assert "hours" not in get_destination_names(bank)
