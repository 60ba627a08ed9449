"""The TCP server that runs the dialogue over Asterisk's AudioSocket."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from callrouter.service.dialogue.steps import DialogueStep
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain import limits
from callrouter.service.domain.errors import ServiceError
from callrouter.service.store.connection import REDIS_ERRORS
from callrouter.service.telephony import tts
from callrouter.service.telephony.asterisk.channel import UUID, AudioSocketChannel, read_frame
from callrouter.service.telephony.channel import ChannelClosed
from callrouter.service.telephony.duplex import run_dialogue, synthesize_prompt
from callrouter.service.web.context import Service

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def run_audiosocket_server(service: Service) -> AsyncIterator[None]:
    """Accept connections within the context, if a port is configured. Drain calls on exit."""
    options = service.options
    if options.audiosocket_port is None:
        yield
        return
    await tts.synthesize_speech(options.voice, "en-US", ["Ready."])
    connections: set[asyncio.Task[None]] = set()

    def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(connections) >= limits.MAX_STREAMS:
            writer.close()
            return
        task = asyncio.create_task(_serve_connection(service, reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)

    host, port = options.audiosocket_host, options.audiosocket_port
    try:
        server = await asyncio.start_server(accept_connection, host, port)
    except OSError as error:
        raise ServiceError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try --audiosocket-port."
        ) from None

    async def close_when_draining() -> None:
        # The protocol has no "try again", but a balancer retries a refused connection elsewhere.
        await service.stream_limiter.draining.wait()
        server.close()

    closer = asyncio.create_task(close_when_draining())
    try:
        yield
    finally:
        await service.stream_limiter.drain_streams(connections)
        await closer
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _serve_connection(
    service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Serve one connection. The dialplan then requests the result, or gets the fallback."""
    try:
        async with asyncio.timeout(limits.IDLE_TIMEOUT_SECONDS):
            kind, id = await read_frame(reader)
        name = f"audiosocket:{id.hex()}"
        registration = (
            kind == UUID
            and len(id) == 16
            and await service.store.session_state.get_value(name, delete=True)
        )
        if not registration:
            log.warning("An AudioSocket connection was refused: its id is not registered.")
            return
        router, token = registration.split()
        manager = await DialogueManager.from_router(
            service, await service.routers.get_instance(router)
        )
        with service.stream_limiter.acquire_slot(allow_draining=True):
            async with AudioSocketChannel(reader, writer) as channel:
                await _run_call(channel, manager, manager.get_step(await manager.load_state(token)))
    except ChannelClosed:
        pass
    except (ServiceError, TimeoutError, *REDIS_ERRORS) as error:
        log.warning("An AudioSocket call was aborted: %s", str(error) or "timed out")
    except Exception:
        log.exception("An AudioSocket call failed.")
    finally:
        writer.close()


async def _run_call(
    channel: AudioSocketChannel, manager: DialogueManager, first_step: DialogueStep
) -> None:
    step = await run_dialogue(channel, manager, first_step)
    await manager.save_stream_result(first_step, step)
    await channel.play_to_completion(await synthesize_prompt(manager, step))
