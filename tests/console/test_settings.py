"""A router's settings and keys."""

import json
import re

from playwright.sync_api import expect

from harness.routers import assert_success
from harness.servers import wait_until
from harness.speech import synthesize_speech
from tests.console.driver import append_markup


def test_settings_form_shows_field_errors_and_saves_only_changes(console, bank):
    page = console.page
    console.open_page(bank.update_settings(terms={"OLD": ["gone"]}), "settings")
    colleague = {"fallback": "tel:+15550199", "dialogue": {"greeting": "Good day."}}
    assert_success(bank.request("PATCH", json=colleague))
    console.get_field("Most options offered").fill("2")
    page.get_by_label("Automatic routing").fill("57")
    console.click_button("Remove")
    console.click_button("Add a kind of term")
    page.keyboard.type("PRODUCT")
    page.get_by_label("Terms, one on each line").fill("gold card\n\n карта ")
    console.expand_section("All other prompts")
    console.get_field("Each option").fill("Press something")
    console.expand_section("All other prompts")
    console.click_button("Save changes")
    problem = console.get_field_error("Each option")
    expect(problem).to_have_text("“Each option” must hold {prompt} and {number}.")
    problem.click(trial=True)  # which fails if anything covers it
    console.get_field("Each option").fill("{number} for {prompt}")
    console.save_changes()
    saved = bank.get()
    assert (saved["k"], saved["precision"], saved["fallback"]) == (2, 0.57, "tel:+15550199")
    assert saved["terms"] == {"PRODUCT": ["gold card", "карта"]}
    assert saved["dialogue"]["option"] == "{number} for {prompt}"
    assert saved["dialogue"]["greeting"] == "Good day."
    bank.wait_until_idle()
    console.navigate_to("Destinations")
    expect(console.main).to_contain_text(re.compile("cannot hear.*карта"))


def test_settings_form_confirms_discarding_edits(console, bank):
    page = console.page
    console.open_page(bank, "calls")
    console.navigate_to("Settings")
    console.get_field("Opening hours").fill("whenever")
    for leave in (page.go_back, page.get_by_role("button", name="Sign out").click):
        leave()
        console.submit_dialog("Keep editing")
        expect(page).to_have_url(re.compile("settings$"))
    console.click_button("Save changes")
    expect(console.get_field_error("Opening hours")).to_contain_text("whenever")
    console.click_button("Cancel")
    console.submit_dialog("Discard")
    expect(console.get_field("Opening hours")).to_have_value("")
    console.navigate_to("Calls")


def test_settings_form_confirms_lossy_change(console, bank):
    bank.update_settings(retained_calls=10, fallback="+15550100")
    for _ in range(12):
        bank.complete_call("my card is gone", "lost_card")
    wait_until(lambda: bank.get()["undo_reaches"])
    console.open_page(bank, "settings")
    console.get_field("Fallback").clear()
    console.expand_section("Advanced")
    console.get_field("Learning method").select_option("additive")
    console.click_button("Save changes")
    expect(console.dialog).to_contain_text("stops taking calls")
    console.submit_dialog("Go ahead")
    expect(console.dialog).to_contain_text("is left behind")
    assert (bank.get()["algorithm"], bank.get()["fallback"]) == ("default", "+15550100")
    console.submit_dialog("Go ahead")
    expect(console.toast).to_contain_text("Settings saved")
    assert (bank.get()["algorithm"], bank.get()["fallback"]) == ("additive", None)


def test_language_setting_shows_capability_warnings(console, make_router):
    console.open_page(make_router(language="zz"), "settings")
    expect(console.get_field("Callers' language")).to_have_value("zz")
    expect(console.main.locator(".notice")).to_contain_text("number words are unknown")
    console.get_field("Callers' language").select_option(label="English")
    console.save_changes()
    expect(console.main.locator(".notice")).to_have_count(0)


def test_pronunciation_is_respelled_or_recorded(console, bank):
    console.open_page(bank.wait_until_idle(), "settings/pronunciations")
    console.click_button("New pronunciation")
    console.get_field("Word or name").fill("Ozempic")
    console.get_field("Sounds like").fill("/OH ZEM/")
    console.click_button("Add pronunciation", console.dialog)
    expect(console.get_field_error("Sounds like")).to_contain_text("OH is no phone")
    console.get_field("Word or name").fill("?!")
    console.get_field("Sounds like").fill("oh-zem-pick")
    console.click_button("Add pronunciation", console.dialog)
    expect(console.get_field_error("Word or name")).to_be_visible()
    expect(console.get_field_error("Sounds like")).to_have_count(0)
    console.submit_dialog("Add pronunciation", Word="Ozempic")
    expect(console.main).to_contain_text("oh-zem-pick")
    console.click_button("New pronunciation")
    console.drop_file(console.dialog, "word.wav", synthesize_speech("ozempic"))
    expect(console.dialog).to_contain_text("The recording will be used")
    console.submit_dialog("Add pronunciation", Word="Ozempic")
    expect(console.main.locator("tbody tr")).to_have_count(2)
    console.click_button("Remove “oh-zem-pick”")
    expect(console.main.locator("tbody tr")).to_have_count(1)
    [pronunciation] = bank.get()["pronunciations"]["Ozempic"]
    assert pronunciation.startswith("/")


def test_ivr_key_works_at_displayed_url_until_revoked(console, bank):
    console.open_page(bank, "lines")
    console.click_button("New key")
    console.submit_dialog("Create key", Name=append_markup("switch"))
    key = console.dialog.get_by_label("Key", exact=True).input_value()
    address = console.dialog.get_by_label("HTTP").input_value()
    console.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.click_button("Copy", console.dialog)
    expect(console.dialog).to_contain_text("Copied")
    assert console.page.evaluate("navigator.clipboard.readText()") == key
    console.submit_dialog("Done")
    line = console.server.client(key)
    assert line.post(address, content=json.dumps({"text": "hello"})).status_code == 200
    console.click_button("Revoke", console.main.locator("tr", has_text=append_markup("switch")))
    console.submit_dialog("Revoke")
    assert line.post(address, content=json.dumps({"text": "hello"})).status_code == 401
