"""An HTTP client for one router, authenticated with the operator key."""

import uuid
from urllib.parse import quote

from harness.servers import wait_until

BANK_EXAMPLES = {
    "lost_card": ["I lost my card", "my card was stolen", "I need a replacement card"],
    "balance": ["what is my balance", "how much money do I have", "check my account balance"],
    "pay_bill": ["I want to pay a bill", "pay my electricity bill", "make a bill payment"],
    "hours": ["when do you open", "what time does the branch close", "are you open on sunday"],
}
LOST_CARD_REWORDINGS = [
    "I have lost my credit card",
    "my card is missing",
    "somebody stole my debit card",
    "my bank card has vanished",
    "I cannot find my credit card",
    "I misplaced my card",
]


def assert_success(response):
    """Assert a 2xx status, and return the JSON body of `response`, or None if it is empty."""
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json() if response.content else None


def build_utterance_body(utterance):
    """Return the request arguments that send `utterance`: a str as JSON, bytes as audio."""
    return {"json": {"text": utterance}} if isinstance(utterance, str) else {"content": utterance}


class RouterClient:
    def __init__(self, server, name=None):
        self.server = server
        self.name = name or uuid.uuid4().hex[:12]
        self.path = f"/v1/routers/{self.name}"

    def request(self, method, path="", **arguments):
        return self.server.operator.request(method, self.path + path, **arguments)

    def update_settings(self, **settings):
        assert_success(self.request("PUT", json=settings))
        return self

    def get(self, path="", **parameters):
        return assert_success(self.request("GET", path, params=parameters))

    def add_example(self, destination, utterance):
        path = f"/destinations/{quote(destination, safe='')}/examples"
        return assert_success(self.request("POST", path, **build_utterance_body(utterance)))

    def add_examples(self, examples=BANK_EXAMPLES):
        for destination, sentences in examples.items():
            for sentence in sentences:
                self.add_example(destination, sentence)
        return self

    def post_call(self, utterance, **parameters):
        return assert_success(
            self.request("POST", "/calls", params=parameters, **build_utterance_body(utterance))
        )

    def post_choice(self, call, destination):
        path = f"/calls/{call['call_id']}/choice"
        return self.request("POST", path, json={"destination": destination})

    def complete_call(self, utterance, destination):
        """Post a call, choose `destination` if it is offered or else none, and return the call."""
        call = self.post_call(utterance)
        offered = [option["destination"] for option in call["options"]]
        assert_success(self.post_choice(call, destination if destination in offered else None))
        return call

    def get_rankings(
        self, probes=("my card is gone", "money left", "the gas bill", "closing time")
    ):
        """Return the options and exact probabilities for each of `probes`, without training."""
        return [self.post_call(probe, test=True)["options"] for probe in probes]

    def wait_until_idle(self):
        """Wait until no background job is pending, and return `self`."""
        wait_until(lambda: not self.get()["pending"])
        return self
