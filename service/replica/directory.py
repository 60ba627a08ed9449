"""Keeps the search index and the grammar of a router's directory in step with its config."""

import asyncio
import logging

from callrouter.asr.recognition import RecognizerFailed
from callrouter.service.domain.directory import unpack_directory
from callrouter.service.pipeline.directory.grammar import add_speech_models
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.store.connection import cancel_task

log = logging.getLogger(__name__)

RETRY_SECONDS = 10


class DirectoryLoader:
    """Indexes the names' spelling at once, and builds what speech needs in the background."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.index = DirectoryIndex(unpack_directory(""), pipeline.models.language)
        self._pipeline = pipeline
        self._packed, self._recognizers = "", pipeline.models.recognizers
        self._version = 0
        self._task: asyncio.Task[None] | None = None

    @property
    def is_loading(self) -> bool:
        return bool(self._task and not self._task.done())

    @property
    def _grammar_key(self) -> str:
        """Differs for each index: a grammar outputs row numbers, which fit no other index."""
        return f"{self._pipeline.name}:directory:{self._version}"

    async def sync_index(self) -> None:
        """Index the pipeline's directory, if it or the language has changed."""
        packed, models = self._pipeline.config.directory, self._pipeline.models
        if packed == self._packed and models.recognizers is self._recognizers:
            return
        index = await asyncio.to_thread(
            lambda: DirectoryIndex(unpack_directory(packed), models.language)
        )
        self.stop()
        self._version += 1
        self.index, self._packed, self._recognizers = index, packed, models.recognizers
        self._task = asyncio.create_task(self._load_speech_models()) if packed else None

    def stop(self) -> None:
        if self._task:
            cancel_task(self._task)
            self._recognizers.delete_language_model(self._grammar_key)

    async def _load_speech_models(self) -> None:
        while not self.index.grammar_key:
            try:
                self.index = await add_speech_models(
                    self.index, self._recognizers, self._grammar_key
                )
            except (RecognizerFailed, OSError) as error:
                log.error("Router %s has no directory grammar: %s", self._pipeline.name, error)
                await asyncio.sleep(RETRY_SECONDS)
