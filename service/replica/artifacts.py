"""Loads the latest adapted language model and semantic models into a pipeline."""

import asyncio
import json
import logging

from callrouter.asr.recognition import RecognizerFailed
from callrouter.confidence.semantics import SemanticModel
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.store.connection import REDIS_ERRORS
from callrouter.service.store.meta import Artifact, RouterMeta
from callrouter.service.store.router import RouterStore

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
FAILURE_BACKOFF_SECONDS = 10


class ArtifactLoader:
    def __init__(self, artifact: Artifact, store: RouterStore, pipeline: Pipeline) -> None:
        self._artifact = artifact
        self._store = store
        self._pipeline = pipeline
        self._requested_version: object = None
        self._loaded_version: object = None
        self._changed = asyncio.Event()
        self._submitted = asyncio.Event()

    @property
    def is_loading(self) -> bool:
        return self._loaded_version != self._requested_version

    def request_version(self, meta: RouterMeta) -> None:
        """Schedule loading of the artifact version in `meta`."""
        is_generic = self._pipeline.config.settings.vocabulary == "generic"
        is_unused = self._artifact == "vocabulary" and is_generic
        self._requested_version = None if is_unused else (meta.uid, getattr(meta, self._artifact))
        if self.is_loading:
            self._changed.set()

    async def wait_for_first_load(self) -> None:
        """Wait until the first version has been passed to the pipeline or has failed to load."""
        if self.is_loading:
            await self._submitted.wait()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            while self.is_loading:
                await self._load_version(self._requested_version)
            self._submitted.set()
            await self._changed.wait()

    async def _load_version(self, version: object) -> None:
        try:
            data = await self._store.get_artifact(self._artifact) if version else None
            if self._artifact == "vocabulary":
                self._submitted.set()  # from here, calls block until the build finishes
                await self._pipeline.set_language_model(json.loads(data or b"[]"))
            else:
                semantics = (
                    await asyncio.to_thread(SemanticModel.from_bytes, data) if data else None
                )
                self._pipeline.semantics = semantics
            self._loaded_version = version
        except REDIS_ERRORS:
            await asyncio.sleep(RETRY_SECONDS)
        except (RecognizerFailed, OSError, ValueError):
            log.exception("Router %s cannot load its %s.", self._store.name, self._artifact)
            self._submitted.set()
            await asyncio.sleep(FAILURE_BACKOFF_SECONDS)
