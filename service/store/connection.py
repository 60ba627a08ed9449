"""Redis client setup (standalone, Sentinel or Cluster) and durability checks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import redis.asyncio as client
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    ClusterDownError,
    ConnectionError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)
from redis.exceptions import TimeoutError as RedisTimeoutError

from callrouter.service.domain.errors import InvalidInput, ServiceError

Redis = client.Redis | client.RedisCluster

REDIS_ERRORS = (RedisError, RedisClusterException)
REDIS_CONNECTION_ERRORS = (
    ReadOnlyError,
    ConnectionError,
    RedisTimeoutError,
    ClusterDownError,
    RedisClusterException,
)
REDIS_OUT_OF_MEMORY_ERROR = OutOfMemoryError

REDIS_TIMEOUT_SECONDS = 2
"""The timeout for Redis operations during a live call."""
CANCEL_RETRY_SECONDS = 0.5


class _ReconnectingRedis(client.Redis):
    """Reconnects after `READONLY`: a failover leaves pooled connections on the former primary."""

    async def execute_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]
        except ReadOnlyError:
            pool: Any = self.connection_pool
            await pool.update_active_connections_for_reconnect()
            await pool.disconnect(inuse_connections=False)
            raise


def create_redis_client(url: str) -> Redis:
    """Return a client for `url`. A "+cluster" or "+sentinel" scheme suffix selects the mode."""
    options: dict[str, Any] = {
        # redis-py retries by default. Retrying a failed write is left to the calling code.
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "socket_timeout": 15,  # the largest import or checkpoint takes some seconds
        "socket_connect_timeout": 1,
        "max_connections": 10_000,  # each router's follower blocks one
    }
    scheme, _, mode = url.partition("://")[0].partition("+")
    try:
        if mode == "cluster":
            return client.RedisCluster.from_url(url.replace("+cluster", "", 1), **options)
        if mode == "sentinel":
            return _create_sentinel_client(url, {**options, "ssl": scheme == "rediss"})
        return _ReconnectingRedis.from_url(url, **options)
    except (ValueError, RedisClusterException) as error:
        raise InvalidInput(f"The Redis address cannot be used: {error}") from None


def _create_sentinel_client(url: str, options: dict[str, Any]) -> client.Redis:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    # Rewrite the URL without hosts, so that redis-py parses the credentials and the query.
    credentials = parts.netloc.rpartition("@")[0]
    url_options = dict(parse_url(f"redis://{credentials}@?{parts.query}"))
    options |= {
        name: value for name, value in url_options.items() if not name.startswith("sentinel_")
    }
    # With the username "default", a sentinel without authentication also accepts a password.
    login = {"username": options.get("username", "default"), "password": options.get("password")}
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    if "sentinel_password" in query:
        login = {name: query.get(f"sentinel_{name}") for name in login}
    if not login["password"]:
        login = dict.fromkeys(login)
    sentinel = client.Sentinel(
        [(host.hostname or "localhost", host.port or 26379) for host in hosts],
        sentinel_kwargs={**options, **login, "db": 0, "socket_timeout": 1},
        **options,
    )
    primary: client.Redis = sentinel.master_for(parts.path.strip("/"))
    return primary


@contextlib.asynccontextmanager
async def best_effort() -> AsyncIterator[None]:
    """Exit the block silently on a Redis error, or after `REDIS_TIMEOUT_SECONDS`.

    For the Redis operations of a live call, which must continue without them.
    """
    with contextlib.suppress(TimeoutError, *REDIS_ERRORS):
        async with asyncio.timeout(REDIS_TIMEOUT_SECONDS):
            yield


def cancel_task(task: asyncio.Task[None]) -> None:
    """Cancel `task`, and repeat the cancellation after a grace period until it ends.

    redis-py sends inside `asyncio.wait_for`, which in Python 3.11 can swallow a cancellation.
    Timers tend to fire at that moment, so the repeat runs on every event loop iteration.
    """

    def repeat_cancellation() -> None:
        if task.cancel():
            task.get_loop().call_soon(repeat_cancellation)

    if task.cancel():
        task.get_loop().call_later(CANCEL_RETRY_SECONDS, repeat_cancellation)


async def cancel_and_wait(task: asyncio.Task[None]) -> None:
    cancel_task(task)
    await asyncio.wait([task])


async def check_durability(redis: Redis) -> list[str]:
    """Return warnings about the persistence settings of `redis`.

    Raises `ServiceError` if its eviction policy can delete any key.
    """
    try:
        if isinstance(redis, client.RedisCluster):
            await redis.initialize()
            nodes = [await redis.info(target_nodes=node) for node in redis.get_primaries()]
        else:
            nodes = [await redis.info()]
    except ResponseError:  # managed services deny or rename the command
        return [
            "This Redis refuses INFO, so its settings were not checked. Make sure that it has "
            "maxmemory-policy noeviction, appendonly yes and appendfsync always."
        ]
    warnings = set()
    for node in nodes:
        # A volatile policy evicts only keys with a TTL, and no training data has one.
        if (policy := node.get("maxmemory_policy", "noeviction")).startswith("allkeys"):
            raise ServiceError(
                f"This Redis evicts keys when full (maxmemory-policy {policy}), which would lose "
                "what routers have learned. Set maxmemory-policy to noeviction or volatile-lru."
            )
        if not node.get("aof_enabled"):
            warnings.add(
                "This Redis keeps no append-only file, so a crash loses every trial since its last "
                "snapshot, if it takes any. Set appendonly yes and appendfsync always."
            )
    return sorted(warnings)


async def find_write_error(redis: Redis, unused_keys: list[str]) -> str | None:
    """Return why a node that holds any of `unused_keys` refuses writes, or None.

    The probe is checked like any write that needs memory, but changes and logs nothing.
    """
    if isinstance(redis, client.RedisCluster):
        unused_keys = list({str(redis.get_node_from_key(key)): key for key in unused_keys}.values())
    else:
        unused_keys = unused_keys[:1]
    try:
        for key in unused_keys:
            await redis.execute_command("ZADD", key, "XX", 0, "")
    except ResponseError as error:
        return str(error)
    return None
