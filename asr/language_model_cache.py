"""An LRU disk cache of adapted language models. Their source text always stays in memory."""

import asyncio
import logging
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from callrouter.asr.recognition import Pronunciations, RecognizerFailed, RecognizerSpec, Sentences
from callrouter.asr.worker import BackgroundWorker

log = logging.getLogger(__name__)

MIN_CACHED_MODELS = 12
"""This many models are never evicted, which on most deployments is all of them."""
MAX_CACHED_MODELS = 100
IDLE_TTL_SECONDS = 3600.0
"""Measured from a model's last use."""
BUILD_TIMEOUT_SECONDS = 20.0
"""After waiting this long for a build, recognition falls back to the generic model."""

MethodCaller = Callable[..., Awaitable[Any]]
"""Calls a method of `WorkerMethods` in a worker process."""


@dataclass(eq=False)
class _CacheEntry:
    text: tuple[Sentences, Pronunciations]
    directory: Path | None = None
    built_from: object = None
    last_used_at: float = -float("inf")
    priority_build: asyncio.Task[None] | None = None


class LanguageModelCache:
    def __init__(
        self, spec: RecognizerSpec, temporary_directory: Path, call_worker: MethodCaller
    ) -> None:
        self._spec = spec
        self._temporary_directory = temporary_directory
        self._call_worker = call_worker
        self._builder = BackgroundWorker(temporary_directory)
        self._priority_lock = asyncio.Lock()
        self._entries: dict[str, _CacheEntry] = {}
        self._reader_counts: Counter[Path] = Counter()
        self._eviction_task = asyncio.create_task(self._evict_periodically())

    async def set_text(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations
    ) -> list[str]:
        """Set the source text of model `key`, and return the unpronounceable words.

        The model is built now if it is cached or the cache has room. Recognition uses the previous
        version meanwhile.
        """
        text = sentences, pronunciations
        entry = self._entries.setdefault(key, _CacheEntry(text))
        entry.text = text
        words = sorted(set(chain.from_iterable(sentences)) - set(" ".join(pronunciations).split()))
        async with self._builder.acquire_lock():
            if self._entries.get(key) is not entry:
                return []
            if (
                entry.directory
                or entry.priority_build
                or len(self._list_built_entries()) < MIN_CACHED_MODELS
            ):
                await self._build_entry(entry, self._builder.call_method)
            pronounced = await self._builder.call_method("get_pronunciations", self._spec, words)
        return [word for word in words if word not in pronounced]

    async def ensure_built(self, key: str) -> None:
        """Mark model `key` as used. On a cache miss, wait for a pool worker to build it."""
        if entry := self._entries.get(key):
            entry.last_used_at = time.monotonic()
            if not entry.directory:
                entry.priority_build = entry.priority_build or asyncio.create_task(
                    self._build_with_priority(entry)
                )
                await asyncio.wait([entry.priority_build], timeout=BUILD_TIMEOUT_SECONDS)

    @contextmanager
    def pin_directory(self, key: str | None) -> Iterator[Path | None]:
        """Yield the directory of model `key`, or None, and defer its deletion until exit."""
        if key not in self._entries or not (directory := self._entries[key].directory):
            yield None
            return
        self._reader_counts[directory] += 1
        try:
            yield directory
        finally:
            self._reader_counts -= Counter([directory])
            self._delete_if_unused(directory)

    def delete_model(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._replace_directory(entry, None)

    async def close(self) -> None:
        self._eviction_task.cancel()
        for key in list(self._entries):
            self.delete_model(key)
        await self._builder.close()

    def evict_unused(self) -> None:
        """Delete least recently used models beyond `MAX_CACHED_MODELS` or `IDLE_TTL_SECONDS`."""
        newest_first = sorted(self._list_built_entries(), key=lambda entry: -entry.last_used_at)
        for index, entry in enumerate(newest_first[MIN_CACHED_MODELS:], MIN_CACHED_MODELS):
            if (
                index >= MAX_CACHED_MODELS
                or entry.last_used_at < time.monotonic() - IDLE_TTL_SECONDS
            ):
                self._replace_directory(entry, None)

    async def _evict_periodically(self) -> None:
        while True:
            await asyncio.sleep(IDLE_TTL_SECONDS / 10)
            self.evict_unused()

    def _list_built_entries(self) -> list[_CacheEntry]:
        return [entry for entry in self._entries.values() if entry.directory]

    async def _build_with_priority(self, entry: _CacheEntry) -> None:
        """Build `entry` on a pool worker. Builds are serialized, so recognition is not starved."""
        try:
            async with self._priority_lock:
                await self._build_entry(entry, self._call_worker)
        except (RecognizerFailed, OSError) as error:
            log.error("Language model build failed; using the generic model: %s", error)
        finally:
            entry.priority_build = None

    async def _build_entry(self, entry: _CacheEntry, call_method: MethodCaller) -> None:
        text = entry.text
        if entry.directory and entry.built_from is text:
            return
        directory = Path(tempfile.mkdtemp(dir=self._temporary_directory))
        try:
            await call_method("build_language_model", self._spec, text[0], directory, text[1])
            is_current = entry.text is text
            if entry in self._entries.values() and (is_current or not entry.directory):
                self._replace_directory(entry, directory)
                entry.built_from = text
                self.evict_unused()
        finally:
            self._delete_if_unused(directory)

    def _replace_directory(self, entry: _CacheEntry, directory: Path | None) -> None:
        previous, entry.directory = entry.directory, directory
        self._delete_if_unused(previous)

    def _delete_if_unused(self, directory: Path | None) -> None:
        in_use = (entry.directory for entry in self._entries.values())
        if directory and directory not in self._reader_counts and directory not in in_use:
            shutil.rmtree(directory, ignore_errors=True)
