"""Signing in, what each key is shown, and what holds for every page."""

from playwright.sync_api import expect

from callrouter.service.domain.records import Record
from callrouter.service.store.keys import build_router_key
from harness.routers import assert_success
from harness.servers import IVR_KEY, OPERATOR_KEY, wait_until
from tests.console.driver import append_markup

READABLE = [
    "Destinations",
    "Directory",
    "Review",
    "Sessions",
    "Calls",
    "Checks",
    "Overview",
    "History",
    "Settings",
    "Phone lines",
    "Import and export",
]
TITLES = [*READABLE, "Call this line", "Try a call"]


def test_sign_in_moves_key_from_url_to_header(console, router):
    page = console.page
    console.sign_in()
    assert page.url == f"{console.server.url}/"
    page.reload()
    expect(page.get_by_role("navigation")).to_be_visible()
    calls = [request for request in console.requests if "/v1/" in request.url]
    assert {request.headers["authorization"] for request in calls} == {f"Bearer {OPERATOR_KEY}"}
    assert not any(OPERATOR_KEY in request.url for request in calls)
    assert page.context.cookies() == []

    page.get_by_role("button", name="Sign out").click()
    for key, refusal in [("wröng “key”", "not known"), (IVR_KEY, "needs the operator key")]:
        page.get_by_label("Operator key").fill(key)
        page.keyboard.press("Enter")
        expect(console.main).to_contain_text(refusal)
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_content_security_policy_blocks_markup_and_other_origins(console, server):
    policy = server.client().get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert server.client().get("/console/routes.py").status_code == 404
    console.sign_in()
    write = "() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } }"
    assert console.page.evaluate(write) == "TypeError"
    wait_until(lambda: console.page.evaluate("1") and console.errors)
    assert "TrustedHTML" in console.errors.pop()


def test_limited_key_creates_and_deletes_its_router(console, server):
    key = assert_success(
        server.operator.post("/v1/keys", json={"role": "operator", "router": "first"})
    )
    console.sign_in(key["key"])
    console.click_button("Create a router")
    console.submit_dialog("Create router")
    expect(console.main).to_contain_text("No destinations yet")
    for title in ("Try a call", "Call this line", "Checks", "Settings", "Phone lines"):
        console.navigate_to(title)
    console.navigate_to("Import and export")
    console.click_button("Delete router")
    console.submit_dialog("Delete router", name="first")
    expect(console.main).to_contain_text("It may have been revoked")


def test_read_only_key_shows_no_edit_controls(console, bank, server):
    key = assert_success(server.operator.post("/v1/keys", json={"role": "reader"}))
    bank.update_settings(pronunciations={"Ozempic": ["oh-zem-pick"]}, terms={"CARD": ["gold card"]})
    bank.complete_call("I lost my card", "lost_card")
    bank.complete_call("I want a mortgage", None)
    assert_success(
        bank.request("POST", "/checks", json={"text": "my card", "destination": "lost_card"})
    )
    console.open_page(bank, "settings/pronunciations", key["key"])
    expect(console.page.locator("nav a > span:first-of-type")).to_have_text(READABLE)

    def offered():
        labels = console.page.locator("main button, .picker button:visible").all_text_contents()
        edits = console.main.locator("form :is(input, select, textarea):enabled").count()
        return {*labels, *["an edit"] * edits}

    found = offered()
    for title in READABLE:
        console.navigate_to(title)
        found |= offered()
    console.navigate_to("Destinations")
    console.main.get_by_role("link", name="lost_card").click()
    expect(console.get_field("Name")).to_have_value("lost_card")
    assert found | offered() == {"Download as CSV", "Copy", "Export router", "Export YAML"}
    assert {request.method for request in console.requests} == {"GET"}
    assert_success(server.operator.delete(f"/v1/keys/{key['id']}"))


def test_pages_escape_markup_and_fit_mobile_viewport(console, router):
    one, other = append_markup("cards"), append_markup("w" * 120)
    router.update_settings(terms={append_markup("KIND"): [append_markup("term")]})
    router.add_examples(
        {one: [append_markup("I lost my card")], other: [append_markup("pay a bill")]}
    )
    for expected in [one] * 38 + [other, other, None]:
        call = router.complete_call(append_markup("I lost my card"), expected)
    # The spoken form drops punctuation, so markup reaches a transcript only by way of the store.
    redis, key = console.server.redis(), build_router_key(router.name, "records")
    record = Record.unpack(redis.hget(key, call["call_id"]))
    redis.hset(key, record.id, record.copy_with(words=(append_markup("said"),)).pack())
    console.page.set_viewport_size({"width": 360, "height": 700})
    console.open_page(router, "try")
    for title in TITLES:
        console.navigate_to(title)
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360, title
        assert console.page.locator("#injected").count() == 0
        if title in ("Destinations", "Calls", "Overview", "History"):
            expect(console.main).to_contain_text(one)
        if title in ("Review", "Calls"):
            expect(console.main).to_contain_text(append_markup("said"))
    console.navigate_to("Overview")
    expect(console.main.locator(".figure", has_text="Right one offered")).to_contain_text(
        "98%of 41 answered calls"
    )
    expect(console.main.locator("polyline")).to_have_count(2)
