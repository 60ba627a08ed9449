"""A preview that a colleague's edit has outdated is replaced, not applied."""

from playwright.sync_api import expect

from harness.routers import assert_success


def test_stale_import_and_restore_show_new_preview(console, bank):
    def set_target(target):
        assert_success(bank.request("PATCH", "/destinations/balance", json={"target": target}))

    archive = bank.request("GET", "/archive").content
    console.open_page(bank, "data")
    console.upload_file("a.csv", b"text,destination,target\nmoney left,balance,100\n")
    expect(console.main).to_contain_text("Preview of a.csv")
    set_target("101")
    console.click_button("Import 1 example")
    expect(console.main).to_contain_text("This preview is new")
    expect(console.main.locator(".changes")).to_contain_text("101")
    console.click_button("Import 1 example")
    expect(console.main).to_contain_text("Imported 1 example")

    console.upload_file("bank.callrouter", archive, 1)
    expect(console.dialog).to_contain_text("100")
    set_target("102")
    console.click_button("Restore", console.dialog)
    expect(console.dialog).to_contain_text("This preview is new")
    assert bank.get("/destinations/balance")["target"] == "102"
    console.submit_dialog("Restore")
    assert bank.get("/destinations/balance")["target"] is None
