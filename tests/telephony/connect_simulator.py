"""Runs examples/amazon_connect.py in the flow that our manual describes."""

import os
import re
from unittest.mock import patch
from xml.etree.ElementTree import fromstring

from examples.amazon_connect import handler
from harness.servers import IVR_KEY
from tests.telephony.callers import SILENCE, CallEnded, PlatformSimulator, is_dtmf_digit


class AmazonConnectSimulator(PlatformSimulator):
    def run(self):
        self.pauses = []
        step = self.invoke_lambda(**dict(self.attributes))
        while True:
            self.caller.prompts.append(step["say"])
            transfer_data = {
                name: step[name] for name in ("call_id", "destination", "concepts", "transcript")
            }
            for prefix in ("field", "attribute"):
                pairs = [
                    f"{name.removeprefix(f'{prefix}_')}={value}"
                    for name, value in step.items()
                    if name.startswith(f"{prefix}_")
                ]
                transfer_data[f"{prefix}s"] = " / ".join(pairs)
            caller_input = {}
            if step["step"] in ("ask", "collect"):
                self.wait_ms = int(step["wait_ms"])
                caller_input = self.get_customer_input(1 if step["step"] == "ask" else None)
            elif step["step"] != "transfer":
                self.caller.end_call(step["step"], transfer_data)
            elif self.caller.record_transfer(self.get_target(step), transfer_data):
                raise CallEnded
            step = self.invoke_lambda(state=step["state"], **caller_input)

    def get_target(self, step):
        """Return the target that the transfer block dials, after checking the prompt's pause."""
        prompt = fromstring(step["ssml"])
        assert (prompt.text or "") == step["say"]
        self.pauses.append(prompt.find("break").get("time"))
        assert step["scheme"] != "tel" or re.fullmatch(r"\+\d+", step["address"]), "not E.164"
        return f"{step['scheme']}:{step['address']}{step['dtmf'].replace(',,', ';ext=')}"

    def invoke_lambda(self, **parameters):
        contact = {"ContactId": self.caller.id, "CustomerEndpoint": {"Address": self.caller.number}}
        url = next(self.servers).url + self.router.path
        with patch.dict(os.environ, CALLROUTER_URL=url, CALLROUTER_IVR_KEY=IVR_KEY, no_proxy="*"):
            step = handler({"Details": {"ContactData": contact, "Parameters": parameters}})
        assert all(isinstance(value, str) for value in step.values())
        return step

    def get_customer_input(self, max_key_count):
        if (turn := self.pop_turn()) == SILENCE:
            return {}
        if is_dtmf_digit(turn):
            turn = turn[:max_key_count].removesuffix("#")
            caller_input = {"inputTranscript": turn, "inputMode": "DTMF"}
        else:
            caller_input = {"inputTranscript": getattr(turn, "text", turn), "inputMode": "Speech"}
        lex = {"sessionState": {"intent": {"name": "FallbackIntent"}}}
        reply = handler(lex | caller_input)
        assert reply["sessionState"]["dialogAction"] == {"type": "Close"}
        return reply["sessionState"]["sessionAttributes"]
