"""The HTTP server, with signal handling and graceful shutdown."""

import asyncio
import contextlib
import gc
import signal
import socket
from collections.abc import Iterator

import uvicorn

from callrouter.service.demo import build_demo_curl_command, install_demo
from callrouter.service.domain import limits
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.options import ServeOptions
from callrouter.service.runtime.app import create_app
from callrouter.service.runtime.service import run_service
from callrouter.service.telephony.asterisk import audiosocket
from callrouter.service.web.context import Service
from callrouter.service.web.protocol import HeaderLimitProtocol

DRAIN_TIMEOUT_SECONDS = 15  # for HTTP requests, after the streams have drained


class HttpServer(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            http=HeaderLimitProtocol,
            log_config=None,
            access_log=False,  # a URL may contain a key
            lifespan="off",
            server_header=False,
            timeout_keep_alive=limits.KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_TIMEOUT_SECONDS,
            ws_max_size=limits.MAX_JSON_BYTES,
            ws_per_message_deflate=False,
        )
        super().__init__(config)
        self._stream_limiter = service.stream_limiter

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Disable uvicorn's handlers, which re-raise the signal on exit, before Redis is
        stopped.
        """
        yield

    def request_stop(self) -> None:
        """Begin a graceful shutdown, or stop at once if one has begun."""
        if self.should_exit:
            self.force_exit = True
            self._stream_limiter.begin_draining(timeout_seconds=0)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Drain streams first: uvicorn closes them immediately, and platforms need HTTP to fetch a
        # stream's outcome.
        await self._stream_limiter.drain_streams()
        await super().shutdown(sockets)


async def run_server(options: ServeOptions) -> None:
    """Run the service with `options` until SIGINT, SIGTERM or SIGHUP."""
    gc.freeze()  # a full collection would traverse the imported modules, and stall every call
    server: HttpServer | None = None
    startup_task = asyncio.current_task()
    assert startup_task is not None

    def handle_stop_signal() -> None:
        if server:
            server.request_stop()
        elif not startup_task.cancelling():
            startup_task.cancel()

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, handle_stop_signal)
    with contextlib.suppress(asyncio.CancelledError):
        async with run_service(options) as service, audiosocket.run_audiosocket_server(service):
            with _create_listening_socket(options) as listener:
                if options.demo:
                    await install_demo(service)
                if startup_task.cancelling():  # a Redis command swallowed the cancellation
                    return
                server = HttpServer(service)
                print(_format_startup_message(service, listener), flush=True)
                await server.serve([listener])


def _create_listening_socket(options: ServeOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family, backlog=2048)
    except OSError as error:
        raise ServiceError(
            f"Cannot listen on {options.host} port {options.port}: {error.strerror}. Try --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_startup_message(service: Service, listener: socket.socket) -> str:
    options = service.options
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    lines = [f"callrouter is listening on {url} with {service.fingerprint.recognizer}."]
    # Stdout is often logged, so keys are printed only in demo mode, and only generated ones.
    if options.demo and not options.operator_key:
        lines.append(f"\nOpen the console:\n  {url}/#key={service.keys['operator'][0]}")
    elif not options.operator_key:
        lines.append(f"The console asks for the key in {options.data / 'operator.key'}.")
    if options.demo:
        key = "$CALLROUTER_IVR_KEY" if options.ivr_key else service.keys["ivr"][0]
        lines.append(f"\nRoute a sample call:\n  {build_demo_curl_command(url, key)}\n")
    return "\n".join(lines)
