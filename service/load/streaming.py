"""A call transport that streams audio in real time over the WebSocket."""

import asyncio
import itertools
import math
import time
from contextlib import suppress
from dataclasses import replace

import aiohttp

from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.service.domain import limits
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers import Row
from callrouter.service.importers.storage import wrap_bytes
from callrouter.service.load.callers import (
    TIMEOUT_SECONDS,
    ErrorResponseError,
    TimedResponse,
    sleep_until,
)
from callrouter.service.offline.recognition_cache import decode_recording

FRAME_SECONDS = 0.02
FRAME_BYTES = round(2 * SAMPLE_RATE * FRAME_SECONDS)


def decode_to_pcm(row: Row) -> Row:
    """Return `row` with its audio as 16-bit PCM, decoded as the service decodes an upload."""
    if not row.audio:
        raise InvalidInput(f"{row.source_location}: only a recording can be streamed.")
    pcm = (decode_recording(row.audio) * 32767).astype("<i2").tobytes()
    return replace(row, audio=wrap_bytes(row.audio.name, pcm))


async def stream_call(
    session: aiohttp.ClientSession, url: str, row: Row, scheduled_time: float
) -> TimedResponse:
    """Stream the audio of `row` from `scheduled_time`, and return the response and its latency.

    Latency counts from the scheduled send time of the frame that contains the endpoint.
    """
    assert row.audio
    try:
        async with (
            asyncio.timeout(limits.MAX_AUDIO_SECONDS + TIMEOUT_SECONDS),
            session.ws_connect(f"{url}/stream", params={"rate": SAMPLE_RATE}) as socket,
        ):
            send_task = asyncio.create_task(_send_frames(socket, row.audio.read(), scheduled_time))
            try:
                return await _receive_result(socket, scheduled_time)
            finally:
                send_task.cancel()
    except aiohttp.WSServerHandshakeError as error:
        raise ErrorResponseError(f"status {error.status}") from error


async def _send_frames(socket: aiohttp.ClientWebSocketResponse, audio: bytes, start: float) -> None:
    """Send `audio` in real time from `start`, each frame at its end time, then silence."""
    with suppress(ConnectionError):  # `_receive_result` reports why the socket closed
        for frame_number in itertools.count(1):
            await sleep_until(start + frame_number * FRAME_SECONDS)
            frame = audio[(frame_number - 1) * FRAME_BYTES : frame_number * FRAME_BYTES]
            await socket.send_bytes(frame.ljust(FRAME_BYTES, b"\0"))


async def _receive_result(socket: aiohttp.ClientWebSocketResponse, start: float) -> TimedResponse:
    endpoint_time = start
    async for message in socket:
        event = message.json() if message.type is aiohttp.WSMsgType.TEXT else {}
        match event.get("event"):
            case "ended":
                frame_count = math.ceil(round(event["seconds"] / FRAME_SECONDS, 3))
                endpoint_time = start + frame_count * FRAME_SECONDS
            case "call":
                return event, time.perf_counter() - endpoint_time
            case "error":
                raise ErrorResponseError(event["error"]["code"])
    raise ErrorResponseError("closed")
