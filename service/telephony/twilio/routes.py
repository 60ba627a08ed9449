"""Twilio's voice webhook and Media Streams, authenticated by signature instead of API key."""

import contextlib
import logging

from fastapi import APIRouter, Request, Response, WebSocket, WebSocketDisconnect
from starlette.requests import HTTPConnection

from callrouter.service.dialogue.steps import OutcomeStep, QuestionStep
from callrouter.service.dialogue_manager.inputs import StreamEnded, build_answer
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain.attributes import read_attributes
from callrouter.service.domain.errors import InvalidInput, ServiceError
from callrouter.service.telephony.channel import ChannelClosed
from callrouter.service.telephony.duplex import TurnRunner, run_dialogue, synthesize_prompt
from callrouter.service.telephony.twilio import twiml
from callrouter.service.telephony.twilio.media import MediaStream
from callrouter.service.telephony.twilio.signature import TwilioForm, verify_signature
from callrouter.service.web.routing import ROUTER_PATH, get_service

log = logging.getLogger(__name__)

routes = APIRouter(prefix=f"{ROUTER_PATH}/twilio", include_in_schema=False)

_FINAL_CALL_STATUSES = {"completed", "canceled", "failed", "busy", "no-answer"}
_DIAL_FINISHED_STATUSES = {"completed", "answered", "canceled"}
_QUEUE_FAILURE_RESULTS = {None, "error", "leave", "queue-full", "system-error"}


@routes.post("")
async def handle_webhook(request: Request, router: str) -> Response:
    webhook_url, fields = await verify_signature(request)
    manager = await _create_manager(request, router)
    return Response(
        await _build_twiml(manager, request, webhook_url, fields), media_type="text/xml"
    )


@routes.websocket("/stream/{state}")
async def handle_media_stream(socket: WebSocket, router: str, state: str) -> None:
    """Serve one Media Stream. Twilio then calls the webhook, which also handles a failed stream."""
    await verify_signature(socket)
    manager = await _create_manager(socket, router)
    step = manager.get_step(await manager.load_state(state))
    if not isinstance(step, QuestionStep):
        raise InvalidInput("This step of the dialogue takes no stream.")
    with (
        manager.service.stream_limiter.acquire_slot(),
        contextlib.suppress(WebSocketDisconnect, ChannelClosed),
    ):
        await socket.accept()
        try:
            await _run_stream(MediaStream(socket), manager, step)
        except ServiceError as error:
            log.warning("A Twilio stream was aborted: %s", error)
        except (TimeoutError, ValueError):
            log.warning("A Twilio stream was aborted: timeout or malformed message.")
        await socket.close()


async def _build_twiml(
    manager: DialogueManager, request: Request, webhook_url: str, fields: TwilioForm
) -> bytes:
    query = request.query_params
    if fields.get("CallStatus") in _FINAL_CALL_STATUSES:
        if "state" in query:
            manager.session_log.log_hang_up(await manager.load_state(query["state"]))
        return twiml.EMPTY_RESPONSE
    leg = twiml.CallLeg(
        webhook_url, query.get("return"), fields.get("From", ""), fields.get("To", "")
    )
    if "state" not in query:
        return await twiml.build_step_twiml(
            manager.start_dialogue(fields.get("CallSid"), leg.caller, read_attributes(query)),
            manager,
            leg,
        )
    state = await manager.load_state(query["state"])
    step = manager.get_step(state)
    if "whisper" in query and isinstance(step, OutcomeStep):
        return twiml.build_whisper_twiml(step, await manager.get_agent_context(step))
    if "hold" in query:
        queue_time = fields.get("QueueTime", "")
        return twiml.build_queue_wait_twiml(
            step, int(query["hold"]) - (int(queue_time) if queue_time.isdecimal() else 0)
        )
    if _was_connected(fields):
        return twiml.EMPTY_RESPONSE
    streamed = "streamed" in query
    answer = build_answer(fields.get("SpeechResult", ""), fields.get("Digits", ""))
    next_step = await manager.process_turn(state, StreamEnded() if streamed else answer)
    is_prompt_played = streamed and step.settings.twilio_hearing == "duplex"
    return await twiml.build_step_twiml(next_step, manager, leg, is_prompt_played)


def _was_connected(fields: TwilioForm) -> bool:
    """Return whether `fields` report a transfer in which the caller reached somebody or left."""
    dial_status = fields.get("DialCallStatus")
    # An agent who hangs up during the whisper has completed a call that was never bridged.
    if dial_status == "completed" and fields.get("DialBridged") == "false":
        return False
    return (
        dial_status in _DIAL_FINISHED_STATUSES
        or fields.get("QueueResult") not in _QUEUE_FAILURE_RESULTS
    )


async def _run_stream(
    stream: MediaStream, manager: DialogueManager, first_step: QuestionStep
) -> None:
    await stream.wait_for_start()
    async with stream:
        if first_step.settings.twilio_hearing == "duplex":
            step = await run_dialogue(stream, manager, first_step)
            await manager.save_stream_result(first_step, step)
            await stream.play_to_completion(await synthesize_prompt(manager, step))
        else:  # Twilio has played the prompt
            await manager.save_stream_result(
                first_step, await TurnRunner(stream, manager).run_turn(first_step, b"")
            )


async def _create_manager(connection: HTTPConnection, router: str) -> DialogueManager:
    service = await get_service(connection)
    return await DialogueManager.from_router(service, await service.routers.get_instance(router))
