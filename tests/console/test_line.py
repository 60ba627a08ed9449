"""Setting announcements and collected numbers, and their prompts in a test call."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.console.driver import append_markup


def test_announcement_and_field_are_edited_and_heard(console, bank):
    text = append_markup("Snow")
    console.open_page(bank, "destinations")
    console.click_button("Announce…")
    console.submit_dialog("Announce", **{"What callers hear": text})
    expect(console.main).to_contain_text(text)
    remaining = datetime.fromisoformat(bank.get()["announcements"][0]["ends_at"]) - datetime.now(
        UTC
    )
    assert timedelta(hours=3.9) < remaining <= timedelta(hours=4)

    console.main.get_by_role("link", name="balance").click()
    console.expand_section("Numbers to ask for")
    console.click_button("Ask for a number")
    for label, value in {
        "What the number is": "zip",
        "Fewest digits": "2",
        "Most digits": "3",
    }.items():
        console.get_field(label).fill(value)
    console.save_changes()
    console.navigate_to("History")
    expect(console.main).to_contain_text("Numbers to ask for")

    bank.request("PATCH", "/destinations/balance", json={"key": "3"})
    console.navigate_to("Call this line")
    console.click_button("Call by keyboard")
    expect(console.main).to_contain_text(text)
    keypad = console.main.get_by_role("group", name="Keypad")
    console.click_button("3", keypad)
    expect(console.main).to_contain_text("What is your zip?")
    for key in "07#":
        console.click_button(key, keypad)
    expect(console.main).to_contain_text("zip: 07")
