"""The console keeps what the operator has entered, and reports what really happened."""

import re

from playwright.sync_api import expect

from harness.routers import assert_success
from harness.speech import synthesize_speech


def test_settings_form_keeps_text_typed_during_save(console, bank):
    console.open_page(bank, "settings")
    console.get_field("Most options offered").fill("2")

    def type_during_request(route):
        if route.request.method == "PATCH":
            console.get_field("Fallback").fill("+15550142")
        route.continue_()

    console.page.route(f"**{bank.path}*", type_during_request)
    console.click_button("Save changes")
    expect(console.toast).to_contain_text("Settings saved")
    expect(console.get_field("Fallback")).to_have_value("+15550142")
    expect(console.main.locator(".save")).to_be_visible()
    assert bank.get()["k"] == 2


def test_settings_form_shows_errors_at_their_fields_and_confirms_empty_greeting(console, bank):
    console.open_page(bank.update_settings(terms={"A": ["one"], "B": ["two"]}), "settings")
    phrases = console.page.get_by_label("Terms, one on each line").last
    phrases.fill("x" * 300)
    console.click_button("Save changes")
    expect(phrases).to_have_attribute("aria-invalid", "true")
    phrases.fill("two")
    console.expand_section("Advanced")
    console.get_field("Sentence encoder").fill("unknown")
    console.click_button("Save changes")
    expect(console.get_field_error("Sentence encoder")).to_contain_text("must be one of")
    console.get_field("Greeting").fill("")
    console.click_button("Save changes")
    expect(console.dialog).to_contain_text("Without a greeting")


def test_example_input_queues_recordings_and_survives_bad_file(console, bank):
    console.open_page(bank, "destinations/hours")
    zone, field = (
        console.main.locator(".card", has_text="Examples"),
        console.get_field("New example"),
    )
    texts = "are you open on monday", "when do you close on friday"
    console.drop_files(zone.first, {f"{text}.wav": synthesize_speech(text) for text in texts})
    expect(field).to_have_value(re.compile("monday"))
    field.fill("are you open on tuesday")
    console.drop_file(zone.first, "notes.wav", b"not audio")
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_value("are you open on tuesday")
    field.press("Enter")
    expect(field).to_have_value(re.compile("friday"))
    expect(console.main.locator(".entries").first).to_contain_text("are you open on tuesday")


def test_simulated_dialogue_reports_fallback_and_takes_keyboard_digits(console, bank):
    bank.update_settings(fallback="+15550100", dialogue={"spoken_answers": False})
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"target": "+15550111"}))
    console.open_page(bank, "call")
    console.click_button("Call by keyboard")
    console.get_field("What you say").fill("I lost my card")
    console.page.keyboard.press("Enter")
    last = console.main.get_by_role("log").locator("li").last
    expect(last).to_contain_text("press 1")
    console.page.keyboard.press("1")
    expect(last).to_contain_text("Transferred to lost_card")
    expect(console.main.get_by_role("log")).to_be_focused()
    console.click_button("What if nobody answers?")
    expect(last).to_contain_text("Transferred to the fallback")


def test_call_list_filters_unanswered_offers_and_ignores_accents(console, bank):
    bank.post_call("um hello")
    bank.update_settings(shadow=True).post_call("I lost my card at the café")
    console.open_page(bank, "calls")
    console.get_field("Outcome").select_option(label="No answer")
    expect(console.main).to_contain_text("Found 1 call.")
    expect(console.main.locator("tbody")).to_contain_text("Shadow")
    console.click_button("Clear the filters")
    expect(console.main.locator("tbody tr")).to_have_count(2)
    console.get_field("Search words").fill("cafe")
    expect(console.main).to_contain_text("Found 1 call.")
