"""A simulated caller who holds a whole dialogue: says the request, and answers with keys."""

import time
from dataclasses import dataclass
from typing import Any

import aiohttp

from callrouter.service.dialogue.steps import AGENT_DIGIT, NONE_OF_THESE_DIGIT, YES_DIGIT
from callrouter.service.importers import Row
from callrouter.service.load.callers import (
    ErrorResponseError,
    LoadCallResult,
    get_error_code,
    list_presented_options,
    post_request,
    post_utterance,
)

MAX_TURNS = 30

_QUESTION_STEPS = ("listen", "offer", "menu", "collect")
_FAILURE_REASONS = ("overloaded", "unavailable", "internal", "unsupported", "too_large")
"""A failed turn is not an HTTP error: it transfers to the fallback with one of these reasons."""

StepReply = dict[str, Any]


@dataclass(frozen=True)
class DialogueCaller:
    session: aiohttp.ClientSession
    url: str
    """The router's base URL."""

    async def place_call(self, row: Row, scheduled_time: float) -> LoadCallResult:
        """Hold the dialogue of `row`, due at `scheduled_time`, and return the result.

        Its latency is that of its slowest turn. It stops at a link to another router, which would
        otherwise learn from the test.
        """
        url, turn_count, selected = f"{self.url}/dialogue", 0, None
        offered: tuple[str, ...] = ()
        try:
            step = await post_request(self.session, url, json={})
            router, latency_seconds = step["router"], time.perf_counter() - scheduled_time
            while step["step"] in _QUESTION_STEPS and step["router"] == router:
                if step["step"] == "listen" and selected:  # "anything else?" after a message
                    break
                if (turn_count := turn_count + 1) > MAX_TURNS:
                    raise ErrorResponseError("endless")
                start_time = time.perf_counter()
                if step["step"] == "listen":
                    step = await post_utterance(self.session, url, row, state=step["state"])
                else:
                    answer = {"state": step["state"], "digits": _choose_keys(step, row.destination)}
                    selected = _find_option(step, answer["digits"]) or selected
                    step = await post_request(self.session, url, json=answer)
                latency_seconds = max(latency_seconds, time.perf_counter() - start_time)
                if call := step["call"]:
                    options = list_presented_options(call)
                    offered = offered or options
                    selected = options[0] if call["action"] == "route" else None
        except (ErrorResponseError, aiohttp.ClientError, TimeoutError) as exception:
            return LoadCallResult(row.destination, error=get_error_code(exception))
        reason = (step["briefing"] or {}).get("reason")
        # After a message or a link, the step is a new question, and names no destination.
        is_question = step["step"] in _QUESTION_STEPS
        is_fallback = step["is_fallback"]  # the step may still name a closed destination
        return LoadCallResult(
            row.destination,
            latency_seconds,
            action="continued" if is_question else "fallback" if is_fallback else step["step"],
            offered=offered,
            error=reason if reason in _FAILURE_REASONS else None,
            turn_count=turn_count,
            reached=selected if is_question else None if is_fallback else step["destination"],
        )


def _choose_keys(step: StepReply, destination: str) -> str:
    """Return the keys of a caller who wants `destination`, or the first option if it is empty."""
    if step["step"] == "collect":
        return YES_DIGIT * int(step["min_digits"])
    keys = (each["key"] for each in step["options"] if destination in ("", each["destination"]))
    return next(keys, NONE_OF_THESE_DIGIT if step["step"] == "offer" else AGENT_DIGIT)


def _find_option(step: StepReply, key: str) -> str | None:
    return next((each["destination"] for each in step["options"] if each["key"] == key), None)
