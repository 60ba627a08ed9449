"""Works the console as an operator would: by the words on the page."""

from playwright.sync_api import expect

from harness.servers import OPERATOR_KEY

MICROPHONE_TEXT = "what time do you open on sunday"
MARKUP = "<img id=injected src=x onerror=alert(1)>\"'&amp;/%2F?#"


def append_markup(name):
    return f"{name} {MARKUP}"


def get_destination_names(router):
    return [destination["name"] for destination in router.get("/destinations")["destinations"]]


def get_change_cells(container, label):
    """The old and the new value in a list of changes."""
    return container.locator(".changes tr", has_text=label).first.locator("td + td")


class ConsoleDriver:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.errors = []
        self.requests = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._on_message)
        page.on("request", self._on_request)
        self.main, self.toast = page.locator("main"), page.locator("#toasts")
        self.dialog = page.get_by_role("dialog").last

    def open_page(self, router, path, key=OPERATOR_KEY):
        self.page.add_init_script(f"sessionStorage.setItem('callrouter.key', '{key}')")
        self.page.goto(f"{self.server.url}/#/{router.name}/{path}")
        self.wait_until_loaded()

    def sign_in(self, key=OPERATOR_KEY):
        self.page.goto(f"{self.server.url}/#key={key}")
        self.wait_until_loaded()

    def wait_until_loaded(self):
        expect(self.page.locator("main:not([aria-busy=true]) h1")).to_be_visible()

    def navigate_to(self, title):
        self.get_link(title).click()
        expect(self.page.locator("h1")).to_have_text(title)

    def get_link(self, title):
        return self.page.get_by_role("navigation").get_by_role("link", name=title)

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def get_field_error(self, label):
        """The error that is shown at a field."""
        return self.page.locator(".field", has=self.get_field(label)).get_by_role("alert")

    def expand_section(self, title):
        self.main.locator("summary", has_text=title).first.click()

    def save_changes(self):
        self.click_button("Save changes")
        expect(self.main.locator(".save")).to_be_hidden()

    def undo_change(self):
        self.click_button("Undo", self.toast)
        expect(self.toast).to_have_text("Taken back.")

    def upload_file(self, name, data, input_index=0):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        self.main.locator("input[type=file]").nth(input_index).set_input_files(file)

    def drop_file(self, zone, name, data):
        self.drop_files(zone, {name: data})

    def drop_files(self, zone, files):
        script = """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of Object.entries(files))
                transfer.items.add(new File([Uint8Array.from(bytes)], name));
            return transfer;
        }"""
        transfer = self.page.evaluate_handle(script, {name: list(files[name]) for name in files})
        zone.dispatch_event("drop", {"dataTransfer": transfer})

    def click_button(self, name, container=None):
        (container or self.main).get_by_role("button", name=name).first.click()

    def submit_dialog(self, confirm, **fields):
        """Fill in the open dialog, and see it close."""
        for label, value in fields.items():
            self.dialog.get_by_label(label).fill(value)
        dialog = self.dialog.element_handle()
        self.dialog.get_by_role("button", name=confirm, exact=True).click()
        dialog.wait_for_element_state("hidden")

    def record_speech(self, container=None):
        self.click_button("Speak", container)
        expect(self.page.get_by_role("button", name="Stop")).to_be_visible()
        self.page.wait_for_timeout(3500)  # the fake microphone plays in real time
        self.click_button("Stop", container)

    def _on_message(self, message):
        # A refused request is logged too, and some tests mean to cause one.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.errors.append(message.text)

    def _on_request(self, request):
        self.requests.append(request)
        if not request.url.removeprefix("blob:").startswith(self.server.url):
            self.errors.append(f"asked {request.url}")
