"""Scheduler for maintenance jobs.

Replicas already follow every journal, so they request maintenance when it is due, and only those
routers are polled. A periodic sweep covers time-based expiry on idle routers.
"""

import asyncio
import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from callrouter.service.domain.errors import NotFound
from callrouter.service.maintenance.adaptation import is_adaptation_due, rebuild_artifact
from callrouter.service.maintenance.checkpoints import is_checkpoint_due, write_checkpoint
from callrouter.service.maintenance.expiry import apply_retention
from callrouter.service.store.connection import REDIS_CONNECTION_ERRORS, REDIS_ERRORS
from callrouter.service.store.meta import ARTIFACTS, RouterMeta
from callrouter.service.store.router import RouterStore
from callrouter.service.store.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
MAX_DEBOUNCE_POLLS = 20
POLLS_PER_SWEEP = 10
IDLE_SWEEP_INTERVAL = 24
"""A router unchanged for this many sweeps is then checked once per this many sweeps."""
FAILURE_BACKOFF_SECONDS = 5


@dataclass
class _MaintenanceJob:
    lease_name: str
    is_due: Callable[[RouterMeta], bool]
    handler: Callable[[RouterStore], Awaitable[None]]
    debounce: bool = False
    """Wait for a burst of edits to end, so that the job runs once for all of them."""
    pending_routers: set[str] = field(default_factory=set)
    """The names of the routers to check at the next poll."""

    async def poll_routers(self, store: Store, interval_seconds: float) -> None:
        edits: dict[str, int] = {}
        deferral_counts: Counter[str] = Counter()
        while True:
            await asyncio.sleep(interval_seconds)
            names, self.pending_routers = sorted(self.pending_routers), set()
            try:
                metas = await store.get_router_metas(names) if names else {}
            except REDIS_ERRORS:
                self.pending_routers.update(names)
                continue
            for name, meta in metas.items():
                if not self.is_due(meta):
                    continue
                deferral_counts[name] += 1
                in_burst = self.debounce and meta.adaptation_version != edits.get(name)
                if in_burst and deferral_counts[name] <= MAX_DEBOUNCE_POLLS:
                    self.pending_routers.add(name)
                else:
                    del deferral_counts[name]
                    await self._run_with_lease(store.get_router_store(name))
            edits = {name: meta.adaptation_version for name, meta in metas.items()}

    async def _run_with_lease(self, store: RouterStore) -> None:
        async def run_if_due() -> None:
            """Recheck under the lease: another replica may have just completed the job."""
            if self.is_due((await store.read_snapshot()).meta):
                await self.handler(store)

        try:
            await store.run_with_lease(self.lease_name, run_if_due)
        except (NotFound, *REDIS_CONNECTION_ERRORS):
            return
        except Exception:
            log.exception("Background work on router %s failed.", store.name)
            await asyncio.sleep(FAILURE_BACKOFF_SECONDS)


def is_maintenance_due(meta: RouterMeta) -> bool:
    return is_checkpoint_due(meta) or any(is_adaptation_due(meta, each) for each in ARTIFACTS)


async def run_maintenance_jobs(store: Store, interval_seconds: float = POLL_SECONDS) -> None:
    """Run all maintenance jobs on `store`, polling every `interval_seconds`, until cancelled."""
    expiry = _MaintenanceJob("model", lambda _: True, apply_retention)
    jobs = [_MaintenanceJob("model", is_checkpoint_due, write_checkpoint)]
    for artifact in ARTIFACTS:
        is_due = partial(is_adaptation_due, artifact=artifact)
        jobs.append(
            _MaintenanceJob(
                artifact, is_due, partial(rebuild_artifact, artifact=artifact), debounce=True
            )
        )
    await asyncio.gather(
        _poll_requests(store, jobs, interval_seconds),
        _sweep_routers(store, [*jobs, expiry], POLLS_PER_SWEEP * interval_seconds),
        *(job.poll_routers(store, interval_seconds) for job in [*jobs, expiry]),
    )


async def _poll_requests(
    store: Store, jobs: list[_MaintenanceJob], interval_seconds: float
) -> None:
    while True:
        await asyncio.sleep(interval_seconds / 2)
        with contextlib.suppress(*REDIS_ERRORS):
            names = await store.pop_maintenance_requests()
            for job in jobs:
                job.pending_routers.update(names)


async def _sweep_routers(
    store: Store, jobs: list[_MaintenanceJob], interval_seconds: float
) -> None:
    """Periodically queue routers for `jobs`, to cover expiry and requests lost in a crash."""
    changed: dict[str, tuple[RouterMeta, int]] = {}
    for sweep in itertools.count():
        await asyncio.sleep(interval_seconds)
        try:
            metas = await store.get_router_metas(await store.list_router_names())
        except REDIS_ERRORS:
            continue
        changed = {
            name: changed[name] if name in changed and changed[name][0] == meta else (meta, sweep)
            for name, meta in metas.items()
        }
        for name, (meta, since) in changed.items():
            idle_sweeps = sweep - since
            if (
                idle_sweeps < IDLE_SWEEP_INTERVAL
                or idle_sweeps % IDLE_SWEEP_INTERVAL == 0
                or is_maintenance_due(meta)
            ):
                for job in jobs:
                    job.pending_routers.add(name)
