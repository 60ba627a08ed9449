"""Lifecycle of the service components."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager

from threadpoolctl import threadpool_limits

from callrouter.service.actions.admission import AdmissionController
from callrouter.service.actions.call_service import CallService
from callrouter.service.actions.keyring import Keyring
from callrouter.service.actions.webhook import WebhookSender
from callrouter.service.dialogue_manager.regression_tests import run_checks
from callrouter.service.domain.data_directory import Role, ensure_key, lock_data_directory
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.domain.options import ServeOptions
from callrouter.service.maintenance.process import supervise_maintenance_process
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.runtime.health import discover_routers, monitor_store
from callrouter.service.runtime.model_registry import LazyModelRegistry
from callrouter.service.runtime.model_selection import require_matching_fingerprint, select_models
from callrouter.service.runtime.model_switch import switch_router_models
from callrouter.service.store.connection import cancel_and_wait
from callrouter.service.store.managed_redis import run_managed_redis
from callrouter.service.store.store import Store
from callrouter.service.streaming.limiter import StreamLimiter
from callrouter.service.web.context import Service

log = logging.getLogger(__name__)

WARM_UP_TIMEOUT_SECONDS = 90  # a replica that serves too early times out on its first callers

MaintenanceRunner = Callable[[str], Coroutine[None, None, None]]
"""Takes the Redis URL and runs the maintenance jobs until cancelled."""


@asynccontextmanager
async def run_service(
    options: ServeOptions, run_maintenance: MaintenanceRunner = supervise_maintenance_process
) -> AsyncIterator[Service]:
    """Start all components with `options`, yield the service, and stop them on exit."""
    async with AsyncExitStack() as stack:
        stack.enter_context(lock_data_directory(options.data))
        keys = _load_api_keys(options)
        url = options.redis or await stack.enter_async_context(
            run_managed_redis(options.data / "redis")
        )
        store = Store(url)
        stack.push_async_callback(store.close)
        for warning in await store.wait_until_ready():
            log.warning(warning)

        stored_fingerprint = await store.get_fingerprint()
        spec, fingerprint = await asyncio.to_thread(select_models, options, stored_fingerprint)
        model_registry = LazyModelRegistry(options, fingerprint, spec)
        stack.push_async_callback(model_registry.close)
        await model_registry.start()
        encoder = await model_registry.load_encoder(fingerprint.encoder)
        fingerprint.encoder_checksum = await asyncio.to_thread(encoder.compute_checksum)
        # Single-threaded BLAS gives identical floating-point results on every replica.
        threadpool_limits(1)
        await _store_fingerprint(store, fingerprint, options.switch)

        routers = RouterRegistry(store, model_registry, lambda router: run_checks(service, router))
        stack.callback(routers.close)
        keyring = Keyring(store, keys["ivr"], keys["operator"])
        await keyring.refresh_keys()
        call_service = CallService(
            store, AdmissionController(options.workers), await store.get_caller_hash_key()
        )
        webhook = WebhookSender(options)
        stack.push_async_callback(webhook.close)
        service: Service = Service(
            options,
            fingerprint,
            store,
            keyring,
            routers,
            call_service,
            StreamLimiter(),
            webhook,
            keys,
        )
        await _wait_for_artifacts(await routers.load_all())
        eviction_loop = model_registry.run_eviction_loop(routers.list_active_model_bundles)
        for job in (
            run_maintenance(url),
            monitor_store(service),
            discover_routers(routers),
            eviction_loop,
        ):
            stack.push_async_callback(cancel_and_wait, asyncio.create_task(job))
        yield service


def _load_api_keys(options: ServeOptions) -> dict[Role, list[str]]:
    configured_keys: dict[Role, str | None] = {
        "ivr": options.ivr_key,
        "operator": options.operator_key,
    }
    keys = {
        role: (text or "").replace(",", " ").split() or [ensure_key(options.data, role)]
        for role, text in configured_keys.items()
    }
    if set(keys["ivr"]) & set(keys["operator"]):
        raise InvalidInput("The IVR key and the operator key must differ.")
    return keys


async def _store_fingerprint(store: Store, fingerprint: ModelFingerprint, switch: bool) -> None:
    await store.save_fingerprint(fingerprint, replace=False)
    stored_fingerprint = await store.get_fingerprint() or fingerprint
    if not switch:
        require_matching_fingerprint(stored_fingerprint, fingerprint)
    await store.upgrade_format()
    if stored_fingerprint != fingerprint:
        await switch_router_models(store, stored_fingerprint, fingerprint)
        await store.save_fingerprint(fingerprint, replace=True)


async def _wait_for_artifacts(instances: list[RouterInstance]) -> None:
    """Wait, up to a timeout, for `instances` to load their artifacts.

    After the timeout, each call waits for its own router.
    """
    deadline = asyncio.get_running_loop().time() + WARM_UP_TIMEOUT_SECONDS
    while asyncio.get_running_loop().time() < deadline and any(r.is_loading for r in instances):
        await asyncio.sleep(0.05)
