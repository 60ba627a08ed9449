"""A simulated caller, which places a call and reports its choice."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from callrouter.service.importers import Row
from callrouter.service.importers.storage import wrap_bytes

TIMEOUT_SECONDS = 30


class ErrorResponseError(Exception):
    """The service returned an error response. The message is the error code."""


@dataclass(frozen=True)
class LoadCallResult:
    expected: str
    """The call's true destination. Empty if the call has no label."""
    latency_seconds: float | None = None
    """The time until the options arrived. None if they never did."""
    action: str = ""
    offered: tuple[str, ...] = ()
    error: str | None = None
    turn_count: int = 0
    """The caller's turns, if the call was a dialogue. `action` is then its ending."""
    reached: str | None = None
    """The destination at which the dialogue ended."""


TimedResponse = tuple[dict[str, Any], float]
"""A call's response body and its latency in seconds."""
CallTransport = Callable[[aiohttp.ClientSession, str, Row, float], Awaitable[TimedResponse]]


def preload_audio(row: Row) -> Row:
    """Return `row` with its audio in memory, so that latency excludes disk I/O."""
    return replace(row, audio=row.audio and wrap_bytes(row.audio.name, row.audio.read()))


async def post_call(
    session: aiohttp.ClientSession, url: str, row: Row, scheduled_time: float
) -> TimedResponse:
    """POST `row` to the router at `url`, and return the response and its latency.

    Latency counts from `scheduled_time`, even if sent late, to avoid coordinated omission.
    """
    call = await post_utterance(session, f"{url}/calls", row)
    return call, time.perf_counter() - scheduled_time


async def post_utterance(
    session: aiohttp.ClientSession, url: str, row: Row, **fields: str
) -> dict[str, Any]:
    """POST the recording or the text of `row` to `url` with `fields`, and return the response."""
    if row.audio:
        params = {"filename": f"call{row.audio.suffix}", **fields}
        return await post_request(session, url, data=row.audio.read(), params=params)
    return await post_request(session, url, json={"text": row.text, **fields})


async def sleep_until(target_time: float) -> None:
    """Sleep until `time.perf_counter()` reaches `target_time`."""
    await asyncio.sleep(max(0, target_time - time.perf_counter()))


@dataclass(frozen=True)
class LoadCaller:
    session: aiohttp.ClientSession
    url: str
    """The router's base URL."""
    transport: CallTransport = post_call

    async def place_call(self, row: Row, scheduled_time: float) -> LoadCallResult:
        """Place the call in `row`, due at `scheduled_time`, report the choice, and return the
        result.
        """
        latency_seconds, action, error = None, "", None
        offered: tuple[str, ...] = ()
        try:
            call, latency_seconds = await self.transport(
                self.session, self.url, row, scheduled_time
            )
            action = call["action"]
            offered = list_presented_options(call)
            if not call["recorded"]:
                error = "not_recorded"
            elif action == "offer" and row.destination:  # no other action asks a question
                choice = {
                    "destination": row.destination if row.destination in offered else None,
                    "asked": call["ask"],
                }
                await post_request(
                    self.session, f"{self.url}/calls/{call['call_id']}/choice", json=choice
                )
        except (ErrorResponseError, aiohttp.ClientError, TimeoutError) as exception:
            error = ("" if latency_seconds is None else "choice: ") + get_error_code(exception)
        return LoadCallResult(row.destination, latency_seconds, action, offered, error)


def list_presented_options(call: dict[str, Any]) -> tuple[str, ...]:
    """Return the destinations of `call` that are read out or, without a question, the first."""
    return tuple(option["destination"] for option in call["options"][: call["ask"] or 1])


def get_error_code(exception: Exception) -> str:
    if isinstance(exception, ErrorResponseError):
        return str(exception)
    return "timeout" if isinstance(exception, TimeoutError) else "connection"


async def post_request(
    session: aiohttp.ClientSession, url: str, **arguments: Any
) -> dict[str, Any]:
    async with asyncio.timeout(TIMEOUT_SECONDS), session.post(url, **arguments) as response:
        if response.content_type != "application/json":
            raise ErrorResponseError(f"status {response.status}")
        body: dict[str, Any] = await response.json()
        if not response.ok:
            raise ErrorResponseError(body.get("error", {}).get("code", f"status {response.status}"))
        return body
