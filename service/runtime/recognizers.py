"""Recognizer pools that load in the background, and their shared CPU load tracking."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import (
    Pronunciations,
    Recognition,
    RecognizerFailed,
    RecognizerSpec,
    Samples,
    Sentences,
)
from callrouter.service.pipeline.model_bundle import SkipReason
from callrouter.service.store.connection import cancel_and_wait

log = logging.getLogger(__name__)

RETRY_SECONDS = 600
LOAD_WAIT_TIMEOUT_SECONDS = 20
LOAD_DEADLINE_SECONDS = 120
"""Calls stop waiting for a model that is still loading after this long."""
OVERLOAD_COOLDOWN_SECONDS = 2.0
"""Calls arrive in bursts, so capacity counts as spare only this long after the last overload."""

SpecResolver = Callable[[], Awaitable[RecognizerSpec | None]]
"""Downloads a model and returns its spec, or None if the pool is not needed."""


class LoadTracker:
    """Counts active recognitions across all pools, which share the CPU cores."""

    def __init__(self, core_count: int) -> None:
        self._core_count = core_count
        self._active_count = 0
        self._last_overloaded_at = -math.inf

    @property
    def has_spare_capacity(self) -> bool:
        return (
            self._active_count < self._core_count
            and time.monotonic() - self._last_overloaded_at > OVERLOAD_COOLDOWN_SECONDS
        )

    @contextmanager
    def track_recognition(self) -> Iterator[None]:
        self._active_count += 1
        try:
            yield
        finally:
            if self._active_count > self._core_count:
                self._last_overloaded_at = time.monotonic()
            self._active_count -= 1


class LazyRecognizerPool:
    """A recognizer pool that downloads and loads its model in the background, with retries."""

    def __init__(
        self, label: str, resolve_spec: SpecResolver, workers: int, load_tracker: LoadTracker
    ) -> None:
        self.kind: str | None = None
        """The recognizer kind, or None until the pool is ready."""
        self.unavailable_reason = "its model is still being loaded"
        self._label = label
        self._load_tracker = load_tracker
        self._load_deadline = time.monotonic() + LOAD_DEADLINE_SECONDS
        self._pool: RecognizerPool | None = None
        self._is_needed = True
        self._load_attempted = asyncio.Event()
        self._ready = asyncio.Event()
        self._pending_language_models: dict[str, tuple[Sentences, Pronunciations | None]] = {}
        self._task = asyncio.create_task(self._run_pool(resolve_spec, workers))

    @property
    def capability_warnings(self) -> list[str]:
        return self._pool.capability_warnings if self._pool else []

    @property
    def skip_reason(self) -> SkipReason | None:
        if not self._pool:
            return "unavailable" if self._is_needed else "needless"
        return None if self._pool.idle_count and self._load_tracker.has_spare_capacity else "busy"

    async def wait_for_load_attempt(self) -> None:
        """Wait until the model has loaded, or has failed to."""
        await self._load_attempted.wait()

    async def wait_until_ready(self) -> None:
        await self._ready.wait()

    async def close(self) -> None:
        await cancel_and_wait(self._task)

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None = None, n_best: bool = False
    ) -> Recognition:
        await self._wait_for_load_with_timeout()
        if not self._pool:
            raise RecognizerFailed(f"{self._label} is not available: {self.unavailable_reason}")
        with self._load_tracker.track_recognition():
            return await self._pool.transcribe_audio(samples, language_model_key, n_best)

    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]:
        if self._pool:
            self._pending_language_models.pop(key, None)
            return await self._pool.set_language_model(key, sentences, pronunciations)
        if self._is_needed:
            self._pending_language_models[key] = sentences, pronunciations
        return []

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        await self._wait_for_load_with_timeout()
        return await self._pool.get_pronunciations(words) if self._pool else {}

    def delete_language_model(self, key: str) -> None:
        self._pending_language_models.pop(key, None)
        if self._pool:
            self._pool.delete_language_model(key)

    async def _wait_for_load_with_timeout(self) -> None:
        if not self._load_attempted.is_set() and time.monotonic() < self._load_deadline:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait_for_load_attempt(), LOAD_WAIT_TIMEOUT_SECONDS)

    async def _run_pool(self, resolve_spec: SpecResolver, workers: int) -> None:
        while True:
            try:
                if not (spec := await resolve_spec()):
                    self._is_needed = False
                    self._pending_language_models.clear()
                    self._load_attempted.set()
                    return
                pool = RecognizerPool(spec, workers)
                await pool.start()
                break
            except Exception as error:  # any failure must unblock waiting calls
                if self.unavailable_reason != (reason := str(error).rstrip(".")):
                    log.warning("%s is not available: %s.", self._label.capitalize(), reason)
                self.unavailable_reason = reason
                self._load_attempted.set()
                await asyncio.sleep(RETRY_SECONDS)
        try:
            for warning in pool.capability_warnings:
                log.warning(warning)
            self._pool, self.kind = pool, spec.kind
            builds = [
                self.set_language_model(key, *text)
                for key, text in self._pending_language_models.items()
            ]
            building = asyncio.gather(*builds, return_exceptions=True)
            self._load_attempted.set()
            self._ready.set()
            await building
            await asyncio.Future()
        finally:
            await pool.close()


class PrimaryRecognizerPool(LazyRecognizerPool):
    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]:
        await self.wait_for_load_attempt()  # needed to report unpronounceable words to the operator
        return await super().set_language_model(key, sentences, pronunciations)
