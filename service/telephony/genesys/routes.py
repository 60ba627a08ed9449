"""The WebSocket that a flow's Call Audio Connector action opens. The flow makes the transfer."""

import asyncio
import contextlib
import logging

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from callrouter.service.dialogue.events import NoInput
from callrouter.service.dialogue.steps import TransferStep
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain.attributes import read_attributes
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.options import parse_signing_keys
from callrouter.service.domain.targets import split_extension, split_target
from callrouter.service.telephony.channel import ChannelClosed
from callrouter.service.telephony.duplex import run_dialogue, synthesize_prompt
from callrouter.service.telephony.genesys.session import AudioHookSession, OpenParameters
from callrouter.service.telephony.genesys.signature import verify_signature
from callrouter.service.telephony.public_urls import append_request_query, get_public_urls
from callrouter.service.telephony.transfer_headers import (
    build_field_variables,
    build_transfer_headers,
)
from callrouter.service.web.errors import to_service_error
from callrouter.service.web.routing import ROUTER_PATH, authorize_request, get_service

log = logging.getLogger(__name__)

routes = APIRouter(prefix=ROUTER_PATH)


@routes.websocket("/genesys")
async def handle_audio_connector(socket: WebSocket, router: str) -> None:
    """Serve one AudioHook session. A rejection or an error takes the flow's failure path."""
    await authorize_request(socket, "ivr", socket.headers.get("x-api-key"))
    service = await get_service(socket)
    if secrets := parse_signing_keys(service.options.genesys_secret):
        address = get_public_urls(socket, service.options.public_url)[0]
        verify_signature(socket.headers, append_request_query(address, socket), secrets)
    manager = await DialogueManager.from_router(service, await service.routers.get_instance(router))
    with service.stream_limiter.acquire_slot(), contextlib.suppress(WebSocketDisconnect):
        await socket.accept()
        session = AudioHookSession(socket)
        try:
            open_parameters = await session.receive_open()
            await session.send_opened(open_parameters)
            if not open_parameters.is_probe:
                await session.send_disconnect(
                    "completed", "", await _run_call(session, manager, open_parameters)
                )
        except (ServiceError, ValidationError, TimeoutError) as error:
            cause = "Timed out." if isinstance(error, TimeoutError) else to_service_error(error)
            log.warning("A Genesys call was aborted: %s", cause)
            await session.send_disconnect("error", str(cause), {})
        except ChannelClosed:
            pass
        await session.wait_for_close()


async def _run_call(
    session: AudioHookSession, manager: DialogueManager, open_parameters: OpenParameters
) -> dict[str, str]:
    """Run the dialogue and return the flow's output variables.

    A `state` input variable reports a failed transfer.
    """
    async with session:
        if token := open_parameters.variables.get("state"):
            step = await manager.process_turn(await manager.load_state(token), NoInput())
        else:
            step = manager.start_dialogue(
                open_parameters.conversation,
                open_parameters.participant.ani,
                read_attributes(open_parameters.variables),
            )
        step = await run_dialogue(session, manager, step)
        await session.play_to_completion(await synthesize_prompt(manager, step))
        await asyncio.sleep(step.pause_seconds)
        agent_context = await manager.get_agent_context(step)
    transfer_headers = build_transfer_headers(agent_context)
    target = step.target if isinstance(step, TransferStep) else ""
    scheme, address = split_target(target) if target else ("", "")
    number, extension = split_extension(address) if scheme == "tel" else (address, "")
    return {
        "step": step.kind,
        "state": step.token,
        "target": target,
        "scheme": scheme,
        "address": number,
        "extension": extension,
        "callId": transfer_headers.pop("call_id"),
        **transfer_headers,
        **build_field_variables(agent_context),
    }
