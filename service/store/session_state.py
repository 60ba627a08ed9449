"""Session state with a TTL, shared by a stream and HTTP requests on any replica."""

import asyncio
from collections.abc import Callable
from typing import Any

from callrouter.service.store import keys
from callrouter.service.store.connection import Redis, best_effort

TTL_SECONDS = 120


class SessionStateStore:
    def __init__(self, redis: Redis, is_online: Callable[[], bool]) -> None:
        self._redis = redis
        self._is_online = is_online
        # Values that could not be written to Redis. Only readers on this replica see them.
        self._local_fallback: dict[str, tuple[bytes, asyncio.TimerHandle]] = {}

    async def set_value(self, name: str, text: str, ttl_seconds: int = TTL_SECONDS) -> None:
        """Store `text` under `name` for `ttl_seconds`."""
        key, value = keys.SESSION_STATE_PREFIX + name, text.encode()
        is_stored = await self._try_command("SET", key, value, "EX", ttl_seconds)
        self._delete_local_value(key)
        if not is_stored:
            loop = asyncio.get_running_loop()
            self._local_fallback[key] = (
                value,
                loop.call_later(ttl_seconds, self._delete_local_value, key),
            )

    async def get_value(self, name: str, delete: bool = False) -> str | None:
        """Return the value stored under `name`, or None. With `delete`, also remove it."""
        key = keys.SESSION_STATE_PREFIX + name
        value, _ = self._local_fallback.get(key, (None, None))
        if delete:
            self._delete_local_value(key)
        value = value or await self._try_command("GETDEL" if delete else "GET", key)
        return value.decode() if value else None

    def _delete_local_value(self, key: str) -> None:
        if key in self._local_fallback:
            _, expiry_timer = self._local_fallback.pop(key)
            expiry_timer.cancel()

    async def _try_command(self, *command: str | bytes | int) -> Any:
        if self._is_online():
            async with best_effort():
                return await self._redis.execute_command(*command)
        return None
