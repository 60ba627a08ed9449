"""The WebSocket endpoint that receives one live utterance and returns its routing result."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from callrouter.service import metrics
from callrouter.service.actions.call_service import CallOrigin
from callrouter.service.domain import limits
from callrouter.service.domain.errors import ServiceError, TimedOut, Unavailable
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.streaming.completeness import assess_request, build_timeouts
from callrouter.service.streaming.utterance_collector import UtteranceCollector
from callrouter.service.telephony.start_messages import (
    SUBPROTOCOLS,
    Dialect,
    detect_dialect,
    is_stop_message,
    parse_start_message,
    parse_text_frame,
)
from callrouter.service.web.context import Service
from callrouter.service.web.errors import to_service_error
from callrouter.service.web.routing import ROUTER_PATH, authorize_request, get_service

routes = APIRouter(prefix=ROUTER_PATH)

PAUSE_TIMEOUT_SECONDS = 2.5
"""Ends the utterance if the client stops sending audio during a pause."""

# WebSocket close codes
CLOSE_NORMAL, CLOSE_POLICY_VIOLATION, CLOSE_TRY_AGAIN_LATER = 1000, 1008, 1013


@routes.websocket("/stream")
async def handle_stream(socket: WebSocket, router: str) -> None:
    # An error raised before the socket is accepted becomes an ordinary HTTP reply.
    await authorize_request(socket, "ivr")
    service = await get_service(socket)
    replica = await service.routers.get_instance(router)
    parse_start_message(socket.query_params, {})
    subprotocol = next((name for name in socket.scope["subprotocols"] if name in SUBPROTOCOLS), "")
    with service.stream_limiter.acquire_slot(), contextlib.suppress(WebSocketDisconnect):
        await socket.accept(subprotocol or None)
        await _StreamHandler(socket, SUBPROTOCOLS.get(subprotocol, "plain")).serve_connection(
            service, replica
        )


async def receive_frame(socket: WebSocket) -> bytes | dict[str, Any]:
    """Return the next binary frame, or the parsed fields of a text frame.

    Raise `TimedOut` after `limits.IDLE_SECONDS` without one.
    """
    try:
        async with asyncio.timeout(limits.IDLE_TIMEOUT_SECONDS):
            message = await socket.receive()
    except TimeoutError:
        raise TimedOut(
            f"No WebSocket frame arrived within {limits.IDLE_TIMEOUT_SECONDS} s."
        ) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    audio: bytes | None = message.get("bytes")
    return parse_text_frame(message["text"]) if audio is None else audio


def compute_stream_timeout(no_input_timeout_seconds: float) -> float:
    """Return a stream's wall-clock limit in seconds, so that a slow client cannot keep its slot."""
    return no_input_timeout_seconds + limits.MAX_AUDIO_SECONDS + limits.IDLE_TIMEOUT_SECONDS


class _StreamHandler:
    def __init__(self, socket: WebSocket, dialect: Dialect) -> None:
        self._socket = socket
        self._dialect = dialect
        self._stopped = False

    async def serve_connection(self, service: Service, replica: RouterInstance) -> None:
        try:
            await self._send_result(await self._route_utterance(service, replica))
        except (ServiceError, ValidationError) as error:
            await self._send_error(to_service_error(error))

    async def _route_utterance(self, service: Service, replica: RouterInstance) -> RoutingResponse:
        first_frame = await receive_frame(self._socket)
        frame = {} if isinstance(first_frame, bytes) else first_frame
        self._dialect = detect_dialect(frame, self._dialect)
        start_message = parse_start_message(self._socket.query_params, frame)
        call_service = service.call_service
        turn = await call_service.load_turn_context(replica, start_message.reference)
        route_utterance = partial(call_service.route_utterance, replica, turn=turn)
        audio_format, timeout_seconds = start_message.audio_format, start_message.wait_seconds
        with UtteranceCollector(
            service.stream_limiter,
            audio_format,
            route_utterance,
            partial(assess_request, replica.pipeline),
            build_timeouts(start_message.end_ms or replica.config.settings.dialogue.end_ms),
            timeout_seconds,
        ) as collector:
            try:
                async with asyncio.timeout(compute_stream_timeout(timeout_seconds)):
                    await self._collect_audio(collector, first_frame)
            except TimeoutError:
                raise TimedOut("Stream timed out: audio arrived slower than real time.") from None
            ended_at = collector.ended_at or time.perf_counter()
            await self._send_progress("ended", collector)
            origin = CallOrigin(
                start_message.reference,
                call_service.hash_caller(replica, start_message.caller),
                start_message.test,
                attributes=start_message.attributes,
            )
            call = await call_service.record_call(replica, await collector.get_result(), origin)
            metrics.STAGE_SECONDS.labels("after_endpoint").observe(time.perf_counter() - ended_at)
            return call

    async def _collect_audio(
        self, collector: UtteranceCollector[RoutingResult], frame: bytes | dict[str, Any]
    ) -> None:
        while True:
            if isinstance(frame, bytes):
                was_silent = not collector.has_speech_started
                await collector.append_audio(frame)
                if was_silent and collector.has_speech_started:
                    await self._send_progress("began", collector)
            else:
                self._stopped = is_stop_message(frame)
            if collector.is_done or self._stopped:
                return
            try:
                async with asyncio.timeout(PAUSE_TIMEOUT_SECONDS if collector.is_paused else None):
                    frame = await receive_frame(self._socket)
            except (TimedOut, TimeoutError):
                if collector.has_speech_started:  # some platforms send nothing during silence
                    return
                raise

    async def _send_progress(
        self, event: str, collector: UtteranceCollector[RoutingResult]
    ) -> None:
        if self._dialect == "plain":
            await self._socket.send_json(
                {"event": event, "seconds": round(collector.processed_seconds, 3)}
            )

    async def _send_result(self, call: RoutingResponse) -> None:
        fields = call.model_dump(mode="json")
        reply = {"event": "call", **fields}
        if self._dialect == "jambonz_recognizer":
            best = {"transcript": call.transcript, "confidence": call.confidence}
            reply |= {"type": "transcription", "is_final": True, "alternatives": [best]}
        elif self._dialect != "plain":
            reply |= {"type": "transcription", "data": fields}
        await self._socket.send_json(reply)
        if self._dialect == "jambonz_recognizer":
            await self._wait_for_stop()
        await self._close_socket(CLOSE_NORMAL)

    async def _wait_for_stop(self) -> None:
        """Wait for the stop message: jambonz treats a recognizer that closes first as failed."""
        with contextlib.suppress(TimeoutError, ServiceError):
            async with asyncio.timeout(limits.IDLE_TIMEOUT_SECONDS):
                while not self._stopped:
                    frame = await receive_frame(self._socket)
                    self._stopped = isinstance(frame, dict) and is_stop_message(frame)

    async def _send_error(self, error: ServiceError) -> None:
        metrics.ERRORS.labels(error.code).inc()
        error_fields = {"code": error.code, "message": str(error)}
        reply: dict[str, object] = {"event": "error", "error": error_fields}
        if self._dialect != "plain":
            reply |= {"type": "error", "error": str(error), "data": error_fields}
        await self._socket.send_json(reply)
        await self._close_socket(
            CLOSE_TRY_AGAIN_LATER if isinstance(error, Unavailable) else CLOSE_POLICY_VIOLATION
        )

    async def _close_socket(self, code: int) -> None:
        if self._dialect == "jambonz_listen":
            await self._socket.send_json({"type": "disconnect"})
        await self._socket.close(code)
