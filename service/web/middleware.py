"""ASGI middleware applied to every request."""

import asyncio
import re
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callrouter.service.domain import limits
from callrouter.service.domain.errors import TimedOut, TooLarge

_UPLOAD_PATH_PATTERN = re.compile(r"/v1/routers/[^/]+/(archive|config|imports)")


class EscapedSlashMiddleware:
    """Keeps "%2F" escaped in the path, so that a destination name may contain "/"."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in (raw := scope.get("raw_path") or b""):
            segments = (unquote(segment) for segment in raw.split(b"/"))
            path = "/".join(text.replace("%", "%25").replace("/", "%2F") for text in segments)
            scope = {**scope, "path": path}
        await self.app(scope, receive, send)


class BodyLimitMiddleware:
    """Rejects a request body as soon as it exceeds the size limit or the idle timeout."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        limit = (
            limits.MAX_UPLOAD_BYTES
            if _UPLOAD_PATH_PATTERN.fullmatch(scope["path"])
            else limits.MAX_BODY_BYTES
        )
        content_length = int(Headers(scope=scope).get("content-length") or 0)
        received_bytes, is_complete = 0, False

        async def receive_with_limit() -> Message:
            nonlocal received_bytes, is_complete
            if is_complete:
                return await receive()
            if content_length <= limit:
                try:
                    async with asyncio.timeout(limits.IDLE_TIMEOUT_SECONDS):
                        message = await receive()
                except TimeoutError:
                    raise TimedOut(
                        f"The body stalled for {limits.IDLE_TIMEOUT_SECONDS} seconds."
                    ) from None
                received_bytes += len(message.get("body", b""))
                is_complete = not message.get("more_body")
                if received_bytes <= limit:
                    return message
            raise TooLarge(f"The body is larger than {limit // 2**20} MiB.")

        return await self.app(scope, receive_with_limit, send)
