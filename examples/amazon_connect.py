"""One AWS Lambda function that lets an Amazon Connect flow run a router's dialogue.

Its environment gives CALLROUTER_URL (https://HOST/v1/routers/bank) and CALLROUTER_IVR_KEY.
"""

import json
import os
import re
import urllib.request
from typing import Any
from xml.sax.saxutils import escape

TIMEOUT_SECONDS = 7  # a flow's Lambda timeout is at most 8 s


def handler(event: dict[str, Any], context: object = None) -> dict[str, Any]:
    if "sessionState" in event:
        return _return_transcript(event)
    return _get_next_step(event["Details"])


def _return_transcript(event: dict[str, Any]) -> dict[str, Any]:
    """Handle a Lex `event`. Lex only transcribes, so its transcript is returned to the flow."""
    heard = {"heard": event.get("inputTranscript", ""), "mode": event.get("inputMode", "")}
    intent = {"name": event["sessionState"]["intent"]["name"], "state": "Fulfilled"}
    ending = {"dialogAction": {"type": "Close"}, "intent": intent, "sessionAttributes": heard}
    return {"sessionState": ending}


def _get_next_step(details: dict[str, Any]) -> dict[str, str]:
    """Return the next dialogue step to the flow. An exception takes the block's Error branch."""
    given, contact = details.get("Parameters", {}), details["ContactData"]
    if not given.get("state"):
        caller = (contact.get("CustomerEndpoint") or {}).get("Address")
        turn = {"reference": contact["ContactId"], "caller": caller}
        turn["attributes"] = {
            name.removeprefix("attribute_"): value
            for name, value in given.items()
            if name.startswith("attribute_")
        }
    else:
        turn = {"state": given["state"]}
        if heard := given.get("heard"):
            turn |= {"digits": heard} if given.get("mode") == "DTMF" else {"text": heard}
    return _build_flow_fields(_post_turn(turn))


def _post_turn(turn: dict[str, Any]) -> dict[str, Any]:
    request = urllib.request.Request(
        f"{os.environ['CALLROUTER_URL']}/dialogue",
        json.dumps(turn).encode(),
        {
            "Authorization": f"Bearer {os.environ['CALLROUTER_IVR_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
        return json.load(reply)


def _build_flow_fields(step: dict[str, Any]) -> dict[str, str]:
    """Return `step` as the flat map of strings that a flow can read."""
    briefing = step["briefing"] or {}
    fields = {name: step[name] for name in ("state", "say", "scheme", "ring_seconds")}
    address = step["address"] or ""
    fields["address"], _, extension = address.partition(";ext=")
    fields["dtmf"] = extension and f",,{extension}"  # a comma is a pause
    pause = f'<break time="{step["pause_seconds"]}s"/>'
    fields["ssml"] = f"<speak>{escape(step['say'])}{pause}</speak>"
    fields |= {"wait_ms": 1000 * step["wait_seconds"], "end_ms": step["end_ms"]}
    fields |= {name: briefing.get(name) for name in ("call_id", "destination", "transcript")}
    concepts = [f"{each['label']}={each['text']}" for each in briefing.get("concepts", ())]
    fields["concepts"] = " / ".join(concepts)
    for name, digits in briefing.get("fields", {}).items():
        fields[f"field_{re.sub('[^A-Za-z0-9]', '_', name)}"] = digits
    fields |= {f"attribute_{name}": value for name, value in briefing.get("attributes", {}).items()}
    question = "collect" if (step["max_digits"] or 1) > 1 else "ask"  # several keys, or one
    fields["step"] = question if step["keys"] else step["step"]
    return {name: str(value or "") for name, value in fields.items()}
