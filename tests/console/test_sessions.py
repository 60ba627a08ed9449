"""The Overview's figures on phone calls, the sessions behind them, and tries in Review."""

import re

from playwright.sync_api import expect

from tests.console.driver import append_markup
from tests.sessions import CARD_TARGET, configure_line, hold_dialogue, report_hang_up


def test_overview_figures_open_their_sessions(console, bank):
    configure_line(bank)
    hold_dialogue(bank, "I lost my card", 1, reference=append_markup("ref"))
    hold_dialogue(bank, "operator")
    hold_dialogue(bank, "purple elephants", "purple elephants on jupiter")
    report_hang_up(bank, hold_dialogue(bank)[-1])
    console.open_page(bank, "overview")
    shares = console.main.locator(".linked-figure")
    expect(shares).to_contain_text(["Routed25%", "fallback50%", "Abandoned25%", "transfer"])

    rows = console.main.locator("tbody tr")
    console.main.locator("a.bar[title$=': 4']").first.click()
    expect(console.main.get_by_role("status")).to_contain_text("Found 4 phone calls")
    console.get_field("Ending").select_option("fallback")
    expect(rows).to_contain_text(["Not understood", "Wanted a person"])
    with console.page.expect_download() as download:
        console.click_button("Download as CSV")
    assert len(download.value.path().read_text().splitlines()) == 3

    console.navigate_to("Overview")
    shares.first.click()
    expect(rows).to_have_text([re.compile(f"Routed.*lost_card.*{re.escape(CARD_TARGET)}")])
    rows.get_by_role("link").click()
    expect(console.main.locator(".by-caller")).to_contain_text(["i lost my card", "Pressed 1"])
    expect(console.main.locator(".by-router")).to_have_count(3)
    console.click_button("Erase")
    console.submit_dialog("Erase")
    expect(rows).to_have_count(3)

    console.navigate_to("Review")
    expect(console.main.locator(".group .size")).to_have_text(["1 call"])
    console.click_button("Dismiss")
    expect(console.main).to_contain_text("Nothing to review")
