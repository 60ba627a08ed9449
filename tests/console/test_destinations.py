"""Adding, editing, merging and deleting destinations."""

import io
import re

import numpy as np
import soundfile
from playwright.sync_api import expect

from harness.routers import assert_success
from harness.speech import synthesize_speech
from tests.console.driver import (
    MICROPHONE_TEXT,
    append_markup,
    get_change_cells,
    get_destination_names,
)


def build_silent_wav():
    wav = io.BytesIO()
    soundfile.write(wav, np.zeros(8000), 8000, "PCM_16", format="WAV")
    return wav.getvalue()


def test_spoken_example_is_previewed_and_correctable(console, router):
    console.open_page(router, "destinations")
    console.click_button("New destination")
    console.record_speech(console.dialog)
    expect(console.get_field("What might a caller say?")).to_have_value(re.compile("sunday"))
    assert get_destination_names(router) == []
    console.submit_dialog("Add destination", Name="hours", might="when do you open on sunday")
    examples = console.main.locator(".entries")
    expect(examples).to_contain_text("when do you open on sunday")
    console.click_button("Correct words")
    console.submit_dialog("Save", really="are you open on sunday")
    expect(examples).to_contain_text(re.compile("are you open on sunday.*Spoken"))


def test_dropped_recording_with_words_becomes_first_example(console, router):
    console.open_page(router, "destinations")
    console.click_button("New destination")
    problem = console.get_field_error("What might a caller say?")
    console.drop_file(console.dialog, "notes.txt", b"I lost my card")
    expect(problem).to_contain_text("audio")
    console.drop_file(console.dialog, "quiet.wav", build_silent_wav())
    expect(problem).to_contain_text("No words were heard in quiet.wav")
    console.drop_file(console.dialog, "call.wav", synthesize_speech(MICROPHONE_TEXT))
    expect(console.get_field("What might a caller say?")).to_have_value(re.compile("sunday"))
    console.submit_dialog("Add destination", Name="hours")
    expect(console.main.locator(".entries")).to_contain_text(re.compile("sunday.*Spoken"))


def test_destination_creation_leaves_nothing_when_cancelled(console, bank):
    before, page = get_destination_names(bank.update_settings(fallback="+15550100")), console.page
    console.open_page(bank, "destinations")
    console.click_button("New destination")
    console.click_button("Add destination", console.dialog)
    expect(console.get_field_error("Name")).to_have_text("“Name” must be filled in.")
    console.get_field("Name").fill("Lost Card")
    console.get_field("What might a caller say?").fill("the first wording")
    console.click_button("Add destination", console.dialog)
    expect(console.get_field_error("Name")).to_contain_text("already")
    console.get_field("Name").fill("loans")
    console.get_field("Transfer to").fill("front desk")
    console.click_button("Add destination", console.dialog)
    expect(console.get_field_error("Transfer to")).to_contain_text("'front desk' cannot be dialled")
    assert get_destination_names(bank) == before

    page.keyboard.press("Escape")
    console.submit_dialog("Keep editing")
    console.get_field("Transfer to").fill("+15550123")
    held = []
    page.route("**/examples?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/examples?*"):
        console.click_button("Add destination", console.dialog)
    console.click_button("Cancel", console.dialog)
    held[0].continue_()
    expect(page.locator("dialog")).to_have_count(0)
    assert get_destination_names(bank) == before


def test_destination_page_covers_creation_to_deletion(console, bank):
    name, renamed, page = append_markup("loans"), append_markup("credit"), console.page
    console.open_page(bank, "destinations")
    console.click_button("New destination")
    fields = {
        "Name": name,
        "might": append_markup("I need a loan"),
        "Transfer": append_markup("sip:loans"),
    }
    console.submit_dialog("Add destination", **fields)
    expect(page.locator("h1")).to_have_text(name)
    option = bank.post_call("I need a loan")["options"][0]
    assert (option["destination"], option["target"]) == (name, append_markup("sip:loans"))

    page.get_by_label("New example").fill("lend me some money")
    console.click_button("Add")
    expect(console.main).to_contain_text("2 examples")
    console.click_button("Remove “i need a loan")
    expect(console.main.locator(".entries li")).to_have_text([re.compile("lend me some money")])

    console.get_field("Name").fill(renamed)
    console.save_changes()
    expect(page.locator("h1")).to_have_text(renamed)

    assert_success(bank.request("PATCH", "/destinations/pay_bill", json={"paused": True}))
    console.click_button("Merge")
    console.submit_dialog("Next", Search="pay bill")
    expect(console.dialog.locator(".notice")).to_contain_text(re.compile("paused.*(number|target)"))
    expect(get_change_cells(console.dialog, "Merged into")).to_have_text(["none", "pay_bill"])
    console.submit_dialog("Merge")
    expect(console.main).to_contain_text("4 examples")
    console.click_button("Delete")
    console.submit_dialog("Delete")
    page.get_by_label("Search destinations").fill("card")
    expect(console.main.locator("tbody tr")).to_have_count(1)
    assert get_destination_names(bank) == ["lost_card", "balance", "hours"]
    console.undo_change()
    assert bank.get("/destinations/pay_bill")["examples"] == 4


def test_destination_form_keeps_edits_and_concurrent_changes(console, bank):
    path = "/destinations/hours"
    console.open_page(bank.update_settings(fallback="+15550100"), "destinations/hours")
    expect(console.main.locator(".notice")).to_contain_text("It has no target")
    assert_success(bank.request("PATCH", path, json={"prompt": "our opening times"}))
    console.get_field("What happens to the call").select_option("ask_again")
    expect(console.get_field("Transfer to")).to_be_hidden()
    for title in ("Overflow and keypad", "Hours and alternative", "Priority"):
        console.expand_section(title)
    console.get_field("Key").select_option("4")
    console.get_field("Alternative").select_option("balance")
    console.get_field("Priority").check()
    console.get_field("Pinned phrases").fill("opening times\nclosing times")
    console.get_field("Opening hours").fill("Mon-Fri 9am-5pm")
    console.click_button("Pause")
    expect(console.main).to_contain_text("Paused")
    console.get_link("Calls").click()
    console.submit_dialog("Keep editing")
    expect(console.page).to_have_url(re.compile("hours$"))

    console.click_button("Save changes")
    expect(console.get_field_error("Message")).to_contain_text("needs a message")
    console.get_field("Message").fill("We open at nine.")
    console.expand_section("Hours and alternative")
    console.click_button("Save changes")
    expect(console.get_field_error("Time zone")).to_be_in_viewport()
    console.get_field("Time zone").fill("Europe/London")
    console.save_changes()
    expected = {
        "prompt": "our opening times",
        "paused": True,
        "outcome": "ask_again",
        "key": "4",
        "alternative": "balance",
        "priority": True,
        "phrases": ["opening times", "closing times"],
        "hours": "Mon-Fri 9am-5pm",
    }
    assert expected.items() <= bank.get(path).items()
    console.navigate_to("Calls")


def test_destination_page_reports_deletion_without_recreating(console, bank):
    console.open_page(bank, "destinations/hours")
    assert_success(bank.request("PATCH", "/destinations/hours", json={"name": "times"}))
    console.get_field("New example").fill("when do you close")
    console.click_button("Add")
    expect(console.main.get_by_role("alert")).to_contain_text("renamed, merged or deleted")
    assert "hours" not in get_destination_names(bank)
    console.get_link("Calls").click()
    console.submit_dialog("Discard")
    expect(console.page.locator("h1")).to_have_text("Calls")


def test_destination_creation_works_by_keyboard(console, router):
    page = console.page
    console.open_page(router, "try")

    def activate_by_keyboard(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {text!r}")

    activate_by_keyboard("Destinations")
    expect(page.get_by_role("heading", name="Destinations", exact=True)).to_be_focused()
    activate_by_keyboard("New destination")
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator(":focus")).to_have_text("New destination")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.type("loans")
    page.keyboard.press("Tab")
    page.keyboard.type("I need a loan\n")
    expect(page.get_by_role("heading", name="loans")).to_be_focused()
    assert router.get("/destinations/loans")["examples"] == 1
