"""Trying a request, and calling the line."""

import re

from playwright.sync_api import expect

from harness.routers import assert_success
from harness.speech import synthesize_speech
from tests.console.driver import append_markup


def test_try_call_trains_on_request_and_can_be_undone(console, bank):
    bank.add_example(append_markup("loans"), "I need a loan")
    before, trials = bank.get_rankings(), bank.get()["trials"]
    console.open_page(bank, "try")
    console.page.get_by_label("What the caller says").fill("my card is gone")
    console.page.keyboard.press("Enter")
    first = console.main.locator(".option").first
    expect(first).to_contain_text(re.compile(r"lost_card.*%.*Because of.*card"))
    assert bank.get()["trials"] == trials
    assert bank.get("/overview")["volume"]["calls"] == 0

    console.click_button("Teach another destination")
    console.submit_dialog("Teach", Search="loans")
    expect(console.main).to_contain_text(f"Taught: this belongs to {append_markup('loans')}.")
    expect(console.main.locator(".option", has_text=append_markup("loans"))).to_be_visible()
    assert bank.get_rankings() != before

    console.click_button("Undo")
    expect(console.main).not_to_contain_text("Taught")
    assert bank.get_rankings() == before

    console.click_button("Teach this one: lost_card")
    expect(first).to_contain_text("was ")
    assert bank.get()["trials"] == trials + 1

    bank.update_settings(frozen=True)
    console.page.reload()
    console.get_field("What the caller says").fill("my card is gone")
    console.click_button("Try it")
    console.click_button("Teach this one: lost_card")
    expect(console.main).to_contain_text("It counts once learning is unfrozen")


def test_try_call_accepts_microphone_file_and_drop(console, bank):
    console.open_page(bank.wait_until_idle(), "try")
    first = console.main.locator(".option strong").first
    console.record_speech()
    expect(first).to_have_text("hours")
    expect(console.main.locator(".words")).to_contain_text(re.compile(r"open >?\d+%"))
    expect(console.main.locator(".phones")).to_contain_text(re.compile(r"([A-Z]+ ){5}"))

    console.click_button("lost card")
    expect(first).to_have_text("lost_card")

    zone = console.main.locator(".drop")
    console.drop_file(zone, "call.wav", synthesize_speech("what is my balance"))
    expect(first).to_have_text("balance")
    console.drop_file(zone, "call.m4a", b"not audio")
    expect(console.toast).to_contain_text("cannot read call.m4a")


def test_try_call_shows_dialogue_prompt(console, bank):
    bank.update_settings(fallback="+15550100", k=4)
    start = assert_success(bank.request("POST", "/dialogue", json={"test": True}))
    turn = {"state": start["state"], "text": "I lost my card"}
    phone = assert_success(bank.request("POST", "/dialogue", json=turn))
    console.open_page(bank, "try")
    console.get_field("What the caller says").fill(turn["text"])
    console.click_button("Try it")
    expect(console.main.locator(".said")).to_have_text(phone["say"])
    shown = console.main.locator(".option:visible strong")
    expect(shown).to_have_text([option["destination"] for option in phone["options"]])
    assert shown.count() < 4

    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"paused": True}))
    console.click_button("Try it")
    expect(console.main.locator(".said")).to_contain_text("lost card is not available")
    expect(console.main).to_contain_text("Transferred to the fallback, at +15550100.")
    bank.update_settings(fallback=None)
    console.click_button("Try it")
    expect(console.main).to_contain_text("Transferred to the fallback.")


def test_try_call_teaches_entry_router_when_request_reaches_sub_menu(console, make_router, bank):
    router = make_router()
    router.add_examples({"cards": ["a new card"], "jobs": ["are you hiring"]})
    link = {"outcome": "router", "next_router": bank.name, "phrases": ["I lost my card"]}
    assert_success(router.request("PATCH", "/destinations/cards", json=link))
    console.open_page(router, "try")
    console.get_field("What the caller says").fill("I lost my card")
    console.click_button("Try it")
    expect(console.main.locator(".said")).to_contain_text("lost card")
    console.click_button("Teach another destination")
    console.submit_dialog("Teach", Search="cards")
    expect(console.main).to_contain_text("Taught: this belongs to cards.")


def test_simulated_dialogue_by_keyboard_and_dtmf_does_not_train(console, bank):
    bank.update_settings(fallback="+15550100")
    desk = {"target": "+15550111", "overflow": "+15550112", "prompt": append_markup("a card")}
    assert_success(bank.request("PATCH", "/destinations/lost_card", json=desk))
    trials = bank.get()["trials"]
    console.open_page(bank, "call")
    console.click_button("Call by keyboard")
    last = console.main.get_by_role("log").locator("li").last
    expect(last).to_contain_text("how can I help you")
    console.click_button("Stay silent")
    expect(last).to_contain_text("I did not hear you")
    console.get_field("What you say").fill("I lost my card")
    console.page.keyboard.press("Enter")
    expect(last).to_contain_text(append_markup("a card"))
    console.click_button("1", console.main.get_by_role("group", name="Keypad"))
    expect(last).to_contain_text("Transferred to lost_card, at +15550111.")
    expect(last).to_contain_text("The agent sees “i lost my card”")
    console.click_button("What if nobody answers?")
    expect(last).to_contain_text("+15550112")
    assert bank.get()["trials"] == trials


def test_simulated_dialogue_by_microphone_detects_endpoint(console, bank):
    bank.update_settings(fallback="+15550100").wait_until_idle()
    console.open_page(bank, "call")
    console.click_button("Call by microphone")
    expect(console.main.locator(".by-caller").first).to_contain_text("sunday")
    expect(console.main.locator(".by-router").nth(1)).to_contain_text("hours")
    console.click_button("Hang up")
    expect(console.main.get_by_role("log")).to_contain_text("You hung up.")
    expect(console.main).not_to_contain_text("Listening")
