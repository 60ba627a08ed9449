"""The Directory page."""

from playwright.sync_api import expect


def test_directory_is_imported_edited_and_searched(console, router, tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("name,extension,target\nMary Snow,4217,4217\n<b>Al</b> Lee,4300,4300\n")
    console.open_page(router, "directory")
    console.main.locator("input[type=file]").set_input_files(path)
    expect(console.dialog).to_contain_text("Mary Snow")
    console.click_button("Replace", console.dialog)
    expect(console.main).to_contain_text("<b>Al</b> Lee")
    console.click_button("Edit Mary Snow")
    console.dialog.get_by_label("Aliases").fill("Zoë Snow")
    console.click_button("Save", console.dialog)
    expect(console.main).to_contain_text("Zoë Snow")
    console.main.get_by_label("Search").fill("zoe")
    expect(console.main).to_contain_text("Showing 1 of 1.")
    assert router.get("/directory")["entries"][1]["aliases"] == ["Zoë Snow"]
