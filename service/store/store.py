"""Service-wide storage: the router set, API keys, model fingerprint and connection state."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence

from callrouter.service.domain import limits
from callrouter.service.domain.errors import Conflict, ServiceError
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.store import keys
from callrouter.service.store.connection import (
    REDIS_ERRORS,
    check_durability,
    create_redis_client,
    find_write_error,
)
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.migrations.redis_layout import upgrade_routers
from callrouter.service.store.router import RouterStore
from callrouter.service.store.session_state import SessionStateStore
from callrouter.service.store.sessions import SessionWriter

STARTUP_TIMEOUT_SECONDS = 10
RETRY_SECONDS = 0.5


class Store:
    def __init__(self, url: str) -> None:
        self.is_online = True
        """Whether the last health check could read."""
        self.is_writable = True
        """Whether it could also write. A Redis that is full or read-only still serves reads."""
        self._redis = create_redis_client(url)
        self.session_state = SessionStateStore(self._redis, lambda: self.is_online)
        self.session_writer = SessionWriter()

    async def wait_until_ready(self) -> list[str]:
        """Wait for Redis, up to a timeout, and return warnings about its durability settings."""
        deadline = asyncio.get_running_loop().time() + STARTUP_TIMEOUT_SECONDS
        while True:
            try:
                await self.get_fingerprint()
                return await check_durability(self._redis)
            except REDIS_ERRORS as error:
                if asyncio.get_running_loop().time() > deadline:
                    raise ServiceError(f"Redis cannot be reached: {error}") from None
                await asyncio.sleep(RETRY_SECONDS)

    async def find_write_error(self, router_names: Iterable[str]) -> str | None:
        """Return why Redis refuses writes for the service or any of `router_names`, or None."""
        probe_keys = [keys.build_router_key(name, "probe") for name in router_names]
        return await find_write_error(self._redis, [f"{keys.SERVICE}:probe", *probe_keys])

    async def close(self) -> None:
        await self.session_writer.flush_writes()
        await self._redis.aclose()

    def get_router_store(self, name: str) -> RouterStore:
        return RouterStore(self._redis, name)

    async def list_router_names(self) -> list[str]:
        """Return the sorted router names.

        Some may not exist, because the set is in another cluster slot and is not updated atomically
        with the router.
        """
        names = await self._redis.execute_command("SMEMBERS", keys.ROUTERS)
        return sorted(name.decode() for name in names)

    async def register_router(self, name: str) -> None:
        await self._redis.execute_command("SADD", keys.ROUTERS, name)

    async def unregister_router(self, name: str) -> None:
        await self._redis.execute_command("SREM", keys.ROUTERS, name)
        if await self.get_router_store(name).exists():  # recreated concurrently
            await self.register_router(name)

    async def pop_maintenance_requests(self) -> list[str]:
        """Remove and return the names of the routers that requested maintenance."""
        names = await self._redis.execute_command("SPOP", keys.MAINTENANCE_DUE, limits.MAX_ROUTERS)
        return [name.decode() for name in names]

    async def get_router_metas(self, names: Sequence[str]) -> dict[str, RouterMeta]:
        pipeline = self._redis.pipeline(transaction=False)  # a full Redis refuses MULTI
        for name in names:
            pipeline.hgetall(keys.build_router_key(name, "meta"))
        hashes = zip(names, await pipeline.execute(), strict=True)
        return {
            name: RouterMeta.from_redis_hash(fields.items())
            for name, fields in hashes
            if b"uid" in fields
        }

    async def get_fingerprint(self) -> ModelFingerprint | None:
        """Return the stored fingerprint, or None.

        Raise `Conflict` if the store's format is newer.
        """
        fields = "format", "identity"
        format_version, data = await self._redis.execute_command("HMGET", keys.SERVICE, *fields)
        if format_version and int(format_version) > keys.FORMAT_VERSION:
            raise Conflict(
                f"The store has format {int(format_version)}, and this callrouter reads format "
                f"{keys.FORMAT_VERSION}. Upgrade callrouter."
            )
        return ModelFingerprint.model_validate_json(data) if data else None

    async def save_fingerprint(self, fingerprint: ModelFingerprint, replace: bool) -> None:
        """Store `fingerprint`. Without `replace`, the first writer wins."""
        await self._set_service_field("format", b"%d" % keys.FORMAT_VERSION, replace=True)
        await self._set_service_field("identity", fingerprint.model_dump_json().encode(), replace)

    async def upgrade_format(self) -> None:
        """Convert the routers that an earlier release stored."""
        await upgrade_routers(self._redis, await self.list_router_names())

    async def get_caller_hash_key(self) -> bytes:
        """Return the shared HMAC key for caller IDs. It is excluded from archives and exports."""
        return await self._set_service_field("caller key", secrets.token_bytes(32), replace=False)

    async def list_api_keys(self) -> list[bytes]:
        return list(await self._redis.execute_command("HVALS", keys.API_KEYS))

    async def save_api_key(self, id: str, data: str) -> None:
        await self._redis.execute_command("HSET", keys.API_KEYS, id, data)

    async def delete_api_keys(self, *ids: str) -> int:
        """Delete the keys with `ids`, and return the number deleted."""
        return int(await self._redis.execute_command("HDEL", keys.API_KEYS, *ids)) if ids else 0

    async def _set_service_field(self, field: str, value: bytes, replace: bool) -> bytes:
        """Set `field` to `value` if it is absent or `replace` is set. Return the stored value.

        Nothing is written needlessly, so a replica can start on a full or read-only Redis.
        """
        stored = await self._redis.execute_command("HGET", keys.SERVICE, field)
        if stored is None or (replace and stored != value):
            command = "HSET" if replace else "HSETNX"
            await self._redis.execute_command(command, keys.SERVICE, field, value)
            stored = await self._redis.execute_command("HGET", keys.SERVICE, field)
        return bytes(stored)
