"""A renewable Redis lease that prevents replicas from duplicating a background job.

The lease is only an optimization: every job commits with preconditions on the state that it read,
so a job that outlives its lease is harmless.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from callrouter.service.store.connection import REDIS_ERRORS, REDIS_OUT_OF_MEMORY_ERROR, Redis

LEASE_TTL_SECONDS = 6


async def run_with_lease(redis: Redis, key: str, job: Callable[[], Awaitable[None]]) -> None:
    """Run `job` while holding the lease `key`, or skip it if another process holds the lease."""
    lease = redis.lock(key, LEASE_TTL_SECONDS, thread_local=False)
    try:
        if not await lease.acquire(blocking=False):
            return None
    except REDIS_OUT_OF_MEMORY_ERROR:  # expiry must still run, to free memory
        return await job()

    async def renew_lease() -> None:
        with contextlib.suppress(*REDIS_ERRORS):
            while True:
                await asyncio.sleep(LEASE_TTL_SECONDS / 4)
                await lease.reacquire()

    renewal = asyncio.create_task(renew_lease())
    try:
        await job()
    finally:
        renewal.cancel()
        with contextlib.suppress(*REDIS_ERRORS):
            await lease.release()
