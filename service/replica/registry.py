"""Registry of the router instances in this process."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterator

from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.names import ROUTER_NAME_PATTERN
from callrouter.service.maintenance.checkpoints import replay_or_rebuild
from callrouter.service.pipeline.model_bundle import ModelBundle, ModelRegistry
from callrouter.service.replica.instance import CheckRunner, RouterInstance
from callrouter.service.store.connection import REDIS_ERRORS
from callrouter.service.store.store import Store
from callrouter.service.tasks import create_shared_task

log = logging.getLogger(__name__)


class RouterRegistry:
    def __init__(
        self, store: Store, model_registry: ModelRegistry, run_checks: CheckRunner
    ) -> None:
        self.run_checks = run_checks
        self.store = store
        self.model_registry = model_registry
        self._failed_names: set[str] = set()
        self._instances: dict[str, RouterInstance] = {}
        self._load_tasks: dict[str, asyncio.Task[RouterInstance]] = {}

    def __len__(self) -> int:
        return len(self._instances)

    def __contains__(self, name: str) -> bool:
        return name in self._instances

    def __iter__(self) -> Iterator[RouterInstance]:
        return iter(self._instances.values())

    async def get_instance(self, name: str) -> RouterInstance:
        """Return the instance of router `name`, loading it on first use, or raise `NotFound`."""
        if instance := self._instances.get(name):
            return instance
        if not re.fullmatch(ROUTER_NAME_PATTERN, name):
            raise NotFound(f"There is no router {name[:80]!r}.")
        if pending_load := self._load_tasks.get(name):
            # That load may have started before the router was created, so retry on NotFound.
            with contextlib.suppress(NotFound):
                return await asyncio.shield(pending_load)
        if instance := self._instances.get(name):
            return instance
        if name not in self._load_tasks:
            self._load_tasks[name] = create_shared_task(self._load_instance(name))
        return await asyncio.shield(self._load_tasks[name])

    async def load_all(self) -> list[RouterInstance]:
        """Load and return all routers, so that they can be served while Redis is unavailable."""
        instances = []
        for name in await self.store.list_router_names():
            try:
                with contextlib.suppress(NotFound):
                    instances.append(await self.get_instance(name))
            except REDIS_ERRORS:
                raise
            except Exception:
                if name not in self._failed_names:
                    log.exception("Router %s cannot be opened. The others are served.", name)
                self._failed_names.add(name)
        return instances

    def list_active_model_bundles(self) -> list[ModelBundle]:
        return [instance.pipeline.models for instance in self._instances.values()]

    def unload_instance(self, instance: RouterInstance) -> None:
        if self._instances.get(instance.name) is instance:
            del self._instances[instance.name]
            instance.stop()

    def close(self) -> None:
        for instance in list(self._instances.values()):
            self.unload_instance(instance)

    async def _load_instance(self, name: str) -> RouterInstance:
        try:
            store = self.store.get_router_store(name)
            follower, snapshot = await replay_or_rebuild(store, None)
            language = snapshot.config.settings.language
            model_bundle = await self.model_registry.load_models(language, follower.encoder)
            instance = RouterInstance(
                store, follower, snapshot, model_bundle, self.model_registry, self.run_checks
            )
            await instance.start(self.unload_instance)
            self._instances[name] = instance
            return instance
        finally:
            del self._load_tasks[name]
