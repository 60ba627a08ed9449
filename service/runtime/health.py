"""Background loops: the Redis health check and discovery of new routers."""

import asyncio
import contextlib
import logging

from callrouter.service import metrics
from callrouter.service.domain.errors import ServiceError
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.runtime.model_selection import require_matching_fingerprint
from callrouter.service.store.connection import REDIS_ERRORS
from callrouter.service.web.context import Service

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
HEARTBEAT_TIMEOUT_SECONDS = 3


async def monitor_store(service: Service) -> None:
    """Poll Redis to update the health of `service.store` and the API keys, until cancelled."""
    store = service.store
    while True:
        previous_health = store.is_online, store.is_writable
        try:
            async with asyncio.timeout(HEARTBEAT_TIMEOUT_SECONDS):
                cause = await _check_store(service)
            store.is_online, store.is_writable = True, not cause
        except (TimeoutError, ServiceError, *REDIS_ERRORS) as error:
            cause = str(error) or "it does not answer"
            store.is_online = store.is_writable = False
        if previous_health != (store.is_online, store.is_writable):
            if cause:
                problem = "refuses writes" if store.is_online else "cannot be used"
                log.error("Redis %s. Calls are routed, but not recorded: %s", problem, cause)
            else:
                log.info("Redis is back.")
        metrics.REDIS_UP.set(store.is_writable)
        await asyncio.sleep(HEARTBEAT_SECONDS)


async def _check_store(service: Service) -> str | None:
    """Return why Redis refuses writes, or None. Raise if it cannot be read or has other models."""
    store = service.store
    await service.keyring.refresh_keys()
    if stored_fingerprint := await store.get_fingerprint():
        require_matching_fingerprint(stored_fingerprint, service.fingerprint)
    else:  # Redis restarted without persistence
        await store.save_fingerprint(service.fingerprint, replace=False)
    return await store.find_write_error(instance.name for instance in service.routers)


async def discover_routers(routers: RouterRegistry) -> None:
    """Periodically load routers created by other replicas into `routers`, until cancelled."""
    while True:
        await asyncio.sleep(2 * HEARTBEAT_SECONDS)
        with contextlib.suppress(*REDIS_ERRORS):
            await routers.load_all()
