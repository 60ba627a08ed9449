"""The calls on record: searching, correcting and reviewing them, and keeping them as checks."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from harness.routers import LOST_CARD_REWORDINGS, assert_success
from harness.speech import synthesize_speech
from tests.console.driver import append_markup, get_destination_names

MORTGAGE = ["I want a mortgage", "can I get a mortgage", "I would like to apply for a mortgage"]


def test_review_discards_held_answers(console, bank):
    bank.update_settings(k=4, fixed_k=True)
    for text in LOST_CARD_REWORDINGS:
        bank.complete_call(text, "hours")
    console.open_page(bank, "review")
    group = console.main.locator(".group")
    expect(group).to_contain_text("Held answers that go against lost_card")
    expect(group).to_contain_text("i misplaced my card (took hours)")
    console.click_button("Discard answers")
    expect(console.main).to_contain_text("Nothing to review")


def test_review_keeps_selection_and_undoes_new_destination(console, bank):
    bank.update_settings(keep_audio_days=1, vocabulary="generic")
    for said in [
        *MORTGAGE,
        synthesize_speech("I want to get a mortgage"),
        append_markup("tell me a joke"),
    ]:
        bank.complete_call(said, None)
    console.open_page(bank, "review")
    groups = console.main.locator(".group")
    expect(groups.locator(".size")).to_have_text(["4 calls", "1 call"])
    expect(console.get_link("Review")).to_contain_text("5")

    groups.first.get_by_text("See all 4 calls").click()
    with console.page.expect_response("**/audio"):
        console.click_button("Listen")
    console.click_button("Correct words", groups.first.locator("li", has_text="can i get"))
    console.submit_dialog("Save", really="may I have a mortgage")
    checkbox = groups.first.get_by_label("may i have a mortgage")
    checkbox.uncheck()
    console.click_button("Dismiss", groups.last)
    expect(groups).to_have_count(1)
    expect(checkbox).not_to_be_checked()
    console.undo_change()
    expect(groups.last).to_contain_text("tell me a joke")

    expect(groups.first.locator(".primary")).to_have_text("New destination…")
    console.click_button("New destination", groups.first)
    console.get_field("Name").fill("Lost Card")
    console.click_button("Create destination", console.dialog)
    expect(console.get_field_error("Name")).to_contain_text("already is a destination 'lost_card'")
    console.click_button("Cancel", console.dialog)
    console.submit_dialog("Discard")
    for name in ("mistake", append_markup("homes")):
        console.click_button("New destination", groups.first)
        console.submit_dialog("Create destination", Name=name)
        expect(console.toast).to_contain_text("3 calls given")
        if name == "mistake":
            console.undo_change()
    assert get_destination_names(bank)[4:] == [append_markup("homes")]
    assert bank.post_call("a mortgage please")["options"][0]["destination"] == append_markup(
        "homes"
    )

    console.navigate_to("Destinations")
    console.main.get_by_role("link", name="homes").click()
    expect(console.main.locator(".card", has_text="Calls that taught it")).to_contain_text(
        "3 calls"
    )


def test_call_list_searches_corrects_and_erases(console, bank):
    bank.complete_call("I lost my card", "lost_card")
    before = bank.get_rankings()
    call = bank.post_call(append_markup("where is my money"), reference=append_markup("ref"))
    first = call["options"][0]["destination"]
    assert_success(bank.post_choice(call, None))
    console.open_page(bank, "calls")
    rows = console.main.locator("tbody tr")
    console.get_field("Went to").select_option("lost_card")
    expect(rows).to_have_text([re.compile("i lost my card.*First option")])
    console.get_field("Search words").fill("mon")
    expect(console.main).to_contain_text("Found 0 calls")
    console.click_button("Clear the filters")
    console.get_field("Outcome").select_option(label="None of these")
    expect(rows).to_have_count(1)
    console.click_button("Clear the filters")
    console.expand_section("Reference and dates")
    console.get_field("Reference or call id").fill(append_markup("ref"))
    console.get_field("Until").fill(f"{datetime.now(ZoneInfo('Asia/Kolkata')):%Y-%m-%d}")
    expect(console.main).to_contain_text("Found 1 call")

    console.click_button("Destination", rows)
    console.submit_dialog("Teach", Search=first)
    expect(rows).to_contain_text(f"Corrected to {first}")
    console.click_button("Erase", rows)
    console.submit_dialog("Erase")
    expect(rows).to_have_count(0)
    assert bank.get_rankings() == before


def test_failing_check_is_reported_and_change_undone(console, bank):
    bank.complete_call("my card is gone", "lost_card")
    console.open_page(bank, "calls")
    console.click_button("Add as check")
    expect(console.toast).to_contain_text("“my card is gone” must reach lost_card")
    console.navigate_to("Checks")
    console.get_field("When a caller says").fill("pay the gas bill")
    console.get_field("It must reach").select_option("pay_bill")

    def type_during_request(route):
        console.get_field("When a caller says").fill("my next check")
        route.continue_()

    console.page.route("**/checks", type_during_request, times=1)
    console.click_button("Add check")
    expect(console.main).to_contain_text("All pass: 2 checks")
    expect(console.get_field("When a caller says")).to_have_value("my next check")
    console.get_field("When a caller says").clear()
    console.get_field("It must reach").select_option(index=0)

    console.navigate_to("Destinations")
    console.main.get_by_role("link", name="balance").click()
    console.expand_section("Priority")
    console.get_field("Pinned phrases").fill("my card is gone")
    console.save_changes()
    alarm = console.page.locator(".alarm")
    expect(alarm).to_contain_text(re.compile("broke 1 check.*lost_card. It goes to balance"))
    expect(console.get_link("Checks")).to_contain_text("1")
    console.click_button("Take the change back", alarm)
    expect(alarm).to_be_empty()
    assert bank.get("/destinations/balance")["phrases"] == []


def test_shadow_report_counts_reported_calls(console, bank):
    bank.update_settings(shadow=True, frozen=True)
    bank.update_settings(hours="daily closed", time_zone="UTC")
    for truth in ("lost_card", "lost_card", "lost_card", "balance", None):
        path = f"/calls/{bank.post_call('I lost my card')['call_id']}/destination"
        if truth:
            assert_success(bank.request("PUT", path, json={"destination": truth}))
    console.open_page(bank, "overview")
    expect(console.main.locator(".figure", has_text="Right at once")).to_contain_text("75%")
    expect(console.main.locator(".figure", has_text="Not understood")).to_have_text(
        re.compile(r"\D0%")
    )
    expect(console.main).to_contain_text("where 1 call really went")
    expect(console.page.locator("aside")).to_contain_text("Learning is frozen")


def test_overview_counts_only_options_that_were_read_out(console, bank):
    bank.update_settings(k=4)
    for asked in 1, 4:
        call = bank.post_call("I lost my card")
        choice = {"destination": call["options"][3]["destination"], "asked": asked}
        assert_success(bank.request("POST", f"/calls/{call['call_id']}/choice", json=choice))
    console.open_page(bank, "overview")
    expect(console.main.locator(".figure", has_text="Right one offered")).to_contain_text(
        "50%of 2 answered calls"
    )


def test_review_group_assigned_while_frozen_counts_after_unfreezing(console, bank):
    def get_first_destination():
        return bank.wait_until_idle().get_rankings(["a mortgage please"])[0][0]["destination"]

    for text in MORTGAGE:
        bank.complete_call(text, None)
    bank.update_settings(frozen=True)
    before = bank.get_rankings()
    console.open_page(bank, "review")
    expect(console.main).to_contain_text("Learning is frozen in Settings")
    console.click_button("Give to", console.main.locator(".group").first)
    console.submit_dialog("Give", Search="hours")
    expect(console.toast).to_contain_text("once learning is unfrozen")
    assert bank.wait_until_idle().get_rankings() == before
    assert get_first_destination() != "hours"

    bank.update_settings(frozen=False)
    assert get_first_destination() == "hours"
