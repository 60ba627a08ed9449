"""One router in this process's memory. All of its state can be rebuilt from Redis."""

import asyncio
import contextlib
import copy
import logging
from collections.abc import Awaitable, Callable
from typing import Self

from callrouter.service import metrics
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import NotFound
from callrouter.service.maintenance.adaptation import is_adaptation_due
from callrouter.service.maintenance.checkpoints import (
    is_rebuild_due,
    replay_or_rebuild,
    write_checkpoint,
)
from callrouter.service.maintenance.jobs import is_maintenance_due
from callrouter.service.maintenance.journal import JournalFollower
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.model_bundle import ModelBundle, ModelRegistry
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.regression_tests import CheckResult
from callrouter.service.replica.artifacts import ArtifactLoader
from callrouter.service.replica.directory import DirectoryLoader
from callrouter.service.replica.examples import ExampleLoader
from callrouter.service.replica.monitor import RouterMonitor
from callrouter.service.store.connection import REDIS_ERRORS, cancel_task
from callrouter.service.store.meta import ARTIFACTS
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.tasks import create_shared_task

log = logging.getLogger(__name__)

JOURNAL_POLL_TIMEOUT_SECONDS = 5
RETRY_SECONDS = 0.5
MAX_SYNC_REBUILD_TRIALS = 2_000  # up to this size, an undo waits for the rebuild
REBUILD_TIMEOUT_SECONDS = 10

CheckRunner = Callable[["RouterInstance"], Awaitable[list[CheckResult]]]


class RouterInstance:
    def __init__(
        self,
        store: RouterStore,
        follower: JournalFollower,
        snapshot: Snapshot,
        model_bundle: ModelBundle,
        model_registry: ModelRegistry,
        run_checks: CheckRunner,
    ) -> None:
        self.store = store
        self.model_registry = model_registry
        self.meta = snapshot.meta
        self.pipeline = Pipeline(store.name, model_bundle, snapshot.config, follower.model)
        self.monitor = RouterMonitor(self.pipeline, lambda: run_checks(self))
        self._follower = follower
        self._artifact_loaders = [ArtifactLoader(each, store, self.pipeline) for each in ARTIFACTS]
        self._example_loader = ExampleLoader(store, self.pipeline)
        self._directory_loader = DirectoryLoader(self.pipeline)
        self._sync_lock = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def name(self) -> str:
        return self.store.name

    @property
    def config(self) -> Config:
        return self.pipeline.config

    @property
    def directory_index(self) -> DirectoryIndex:
        return self._directory_loader.index

    @property
    def is_loading(self) -> bool:
        loaders = self._artifact_loaders
        return self._directory_loader.is_loading or any(loader.is_loading for loader in loaders)

    @property
    def has_pending_work(self) -> bool:
        is_due = any(is_adaptation_due(self.meta, artifact) for artifact in ARTIFACTS)
        return is_due or is_rebuild_due(self.meta) or self.is_loading

    def copy_with_pipeline(self, pipeline: Pipeline) -> Self:
        """Return a view of this router that routes with `pipeline`. It must not be synced."""
        view = copy.copy(self)
        view.pipeline = pipeline
        return view

    async def start(self, on_deleted: Callable[["RouterInstance"], None]) -> None:
        """Start the background tasks, and wait until the router's artifacts are in use.

        `on_deleted` is called if the router is deleted from the store.
        """
        await self.sync_journal()
        jobs = (
            self._poll_journal(on_deleted),
            self.monitor.run(),
            *(loader.run() for loader in self._artifact_loaders),
        )
        self._tasks = [asyncio.create_task(job) for job in jobs]
        for loader in self._artifact_loaders:
            await loader.wait_for_first_load()

    def stop(self) -> None:
        for task in self._tasks:
            cancel_task(task)
        self._directory_loader.stop()
        self.pipeline.delete_language_model()
        for counter in metrics.ROUTER_COUNTERS:
            counter.by_router.pop(self.name, None)

    async def sync_journal(self) -> None:
        """Apply all journal entries written so far."""
        # Shielded: cancellation between training and advancing the sequence number would apply
        # entries twice.
        await asyncio.shield(create_shared_task(self._sync_journal()))

    async def wait_for_rebuild(self) -> None:
        """Sync with the journal and, on a small router, complete any pending rebuild."""
        await self.sync_journal()
        requested_generation = self.meta.requested_generation
        deadline = asyncio.get_running_loop().time() + REBUILD_TIMEOUT_SECONDS
        if (
            self.meta.checkpoint_generation >= requested_generation
            or await self.store.count_members("trials") > MAX_SYNC_REBUILD_TRIALS
        ):
            return
        while (
            self.meta.checkpoint_generation < requested_generation
            and asyncio.get_running_loop().time() < deadline
        ):
            await self.store.run_with_lease("model", lambda: write_checkpoint(self.store))
            await asyncio.sleep(0.01)
            await self.sync_journal()

    async def _sync_journal(self) -> None:
        async with self._sync_lock:
            self._follower, snapshot = await replay_or_rebuild(self.store, self._follower)
            pipeline, language = self.pipeline, snapshot.config.settings.language
            model_bundle = await self.model_registry.load_models(language, self._follower.encoder)
            model, preprocessor = self._follower.model, model_bundle.preprocessor
            if not model.has_label_embeddings(snapshot.config, preprocessor):  # not during a call
                await asyncio.to_thread(
                    model.update_label_embeddings, snapshot.config, preprocessor
                )
            if model_bundle.recognizers is not pipeline.models.recognizers:
                pipeline.delete_language_model()
            pipeline.models = model_bundle
            pipeline.model, pipeline.config, self.meta = model, snapshot.config, snapshot.meta
            for loader in self._artifact_loaders:
                loader.request_version(self.meta)
            await self._example_loader.sync_examples(self.meta)
            await self._directory_loader.sync_index()
            self.monitor.update_state(self.meta)
            if is_maintenance_due(self.meta):
                with contextlib.suppress(*REDIS_ERRORS):  # reads work when Redis is full
                    await self.store.request_maintenance()

    async def _poll_journal(self, on_deleted: Callable[["RouterInstance"], None]) -> None:
        while True:
            try:
                await self.store.wait_for_entry(
                    self._follower.sequence_number, JOURNAL_POLL_TIMEOUT_SECONDS
                )
                await self.sync_journal()
            except NotFound:
                on_deleted(self)
                return
            except REDIS_ERRORS:
                await asyncio.sleep(RETRY_SECONDS)
            except Exception:
                log.exception("Router %s cannot follow its journal.", self.name)
                await asyncio.sleep(JOURNAL_POLL_TIMEOUT_SECONDS)
