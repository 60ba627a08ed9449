"""Test client for the JSON dialogue API."""

from harness.routers import BANK_EXAMPLES, RouterClient, assert_success

FALLBACK = "tel:+15550100"


def create_dialogue_router(server, examples=BANK_EXAMPLES, **settings):
    """Return a router trained on `examples`, with a queue of the same name as each target."""
    router = (
        RouterClient(server).update_settings(fallback=FALLBACK, **settings).add_examples(examples)
    )
    for name in examples:
        update_destination(router, name, target=f"queue:{name}")
    return router


def update_destination(router, name, **details):
    assert_success(router.request("PUT", f"/destinations/{name}", json=details))


class DialogueClient:
    def __init__(self, router, **start_fields):
        self.router = router
        self.step = self._post_dialogue(json=start_fields)

    def send_utterance(self, utterance):
        if isinstance(utterance, str):
            return self._send_turn(text=utterance)
        self.step = self._post_dialogue(content=utterance, params={"state": self.step["state"]})
        return self

    def press_digit(self, digit):
        return self._send_turn(key=digit)

    def send_no_input(self):
        """Report no input or, after a transfer, that the transfer failed."""
        return self._send_turn()

    @property
    def options(self):
        return [option["destination"] for option in self.step["options"]]

    def _send_turn(self, **fields):
        self.step = self._post_dialogue(json={"state": self.step["state"], **fields})
        return self

    def _post_dialogue(self, **arguments):
        return assert_success(
            self.router.server.ivr.post(f"{self.router.path}/dialogue", **arguments)
        )
