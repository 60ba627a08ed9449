"""The schedule as understood, delete dialogs' warnings, and link approval."""

from playwright.sync_api import expect

from callrouter.service.store.keys import build_router_key
from harness.routers import assert_success


def test_settings_refuse_ambiguous_hours_and_show_saved_week(console, router):
    console.open_page(router.update_settings(time_zone="Europe/London"), "settings")
    console.get_field("Opening hours").fill("Mon-Fri 12:30-5:30")
    console.click_button("Save changes")
    expect(console.get_field_error("Opening hours")).to_contain_text("Write 12:30-17:30")
    console.get_field("Opening hours").fill("Fri 10pm-2am")
    console.save_changes()
    expect(console.main.locator(".schedule tr", has_text="Fri")).to_contain_text("the next day")


def test_delete_dialogs_list_referrers_and_link_can_be_approved(
    console, server, router, make_router
):
    other = make_router()
    link = {"outcome": "router", "next_router": other.name}
    assert_success(router.request("PUT", "/destinations/menu", json=link))
    server.redis().hdel(build_router_key(router.name, "meta"), f"link:{other.name}")
    console.open_page(router.update_settings(after_hours="menu"), "destinations/menu")
    console.click_button("Approve the link")
    expect(console.main.get_by_role("button", name="Approve the link")).to_be_hidden()
    assert router.get()["unapproved_links"] == []
    console.click_button("Delete…")
    expect(console.dialog).to_contain_text("Callers get the fallback after hours.")
    console.click_button("Cancel", console.dialog)
    console.open_page(other, "data")
    console.click_button("Delete router…")
    expect(console.dialog).to_contain_text(f"Router {router.name}: Callers who want menu")
