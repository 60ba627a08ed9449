"""A pool of recognizer processes and their shared cache of adapted language models."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from callrouter.asr.language_model_cache import LanguageModelCache
from callrouter.asr.recognition import (
    SAMPLE_RATE,
    Pronunciations,
    Recognition,
    RecognizerFailed,
    RecognizerSpec,
    Samples,
    Sentences,
)
from callrouter.asr.temporary_directory import create_temporary_directory
from callrouter.asr.worker import LOAD_TIMEOUT_SECONDS, Worker

log = logging.getLogger(__name__)

# Far above the processing time on a loaded machine: these timeouts only detect a hung process.
CALL_TIMEOUT_SECONDS = 30.0
CALL_TIMEOUT_PER_AUDIO_SECOND = 3.0
RESTART_DELAY_SECONDS = 1.0
PRONUNCIATION_BATCH_SIZE = 100
"""Words per pronunciation job. Recognition jobs can run between batches."""


@dataclass(frozen=True, eq=False)
class _Job:
    run: Callable[[Worker], Awaitable[Any]]
    future: asyncio.Future[Any]

    def set_error(self, error: RecognizerFailed) -> None:
        if not self.future.done():
            self.future.set_exception(error)


class RecognizerPool:
    """Worker processes that serve a FIFO job queue. A crashed or hung worker is replaced."""

    def __init__(self, spec: RecognizerSpec, workers: int) -> None:
        if workers < 1:
            raise ValueError(f"a pool needs at least one worker, not {workers}")
        self.capability_warnings: list[str] = []
        self._spec = spec
        self._size = workers
        self._supervisors: list[asyncio.Task[None]] = []
        self._workers: set[Worker] = set()
        self._queued: deque[_Job] = deque()
        self._wakeup = asyncio.Event()
        self._running: set[_Job] = set()
        self._exit_stack = ExitStack()

    @property
    def waiting_count(self) -> int:
        """The number of jobs for which no worker is free."""
        return max(0, len(self._queued) + len(self._running) - len(self._workers))

    @property
    def idle_count(self) -> int:
        """The number of workers without a job."""
        return max(0, len(self._workers) - len(self._running) - len(self._queued))

    async def start(self) -> None:
        """Wait until every worker has loaded the model. Raises `RecognizerFailed` if one cannot."""
        self._temporary_directory = self._exit_stack.enter_context(create_temporary_directory())
        self._language_models = LanguageModelCache(
            self._spec, self._temporary_directory, self._call_method
        )
        loaded = [asyncio.get_running_loop().create_future() for _ in range(self._size)]
        self._supervisors = [
            asyncio.create_task(self._supervise_worker(future)) for future in loaded
        ]
        try:
            self.capability_warnings, *_ = await asyncio.gather(*loaded)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Stop the workers, fail pending jobs and delete the temporary directory."""
        if not self._supervisors:
            return
        tasks, self._supervisors = self._supervisors, []
        for task in tasks:
            task.cancel()
        for job in [*self._queued, *self._running]:
            job.set_error(RecognizerFailed("the recognizers have stopped"))
        await self._language_models.close()
        await asyncio.wait(tasks)
        self._exit_stack.close()

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None = None, n_best: bool = False
    ) -> Recognition:
        """Return the recognition of `samples` with the model stored under `language_model_key`.

        Waits for that model if it must be built. An unknown key selects the generic model.
        `n_best` requests alternatives.
        """
        timeout_seconds = (
            CALL_TIMEOUT_SECONDS + CALL_TIMEOUT_PER_AUDIO_SECOND * len(samples) / SAMPLE_RATE
        )

        async def run(worker: Worker) -> Any:
            with self._language_models.pin_directory(language_model_key) as directory:
                return await worker.call_method(
                    "transcribe_audio", samples, directory, n_best, timeout_seconds=timeout_seconds
                )

        if self._supervisors and language_model_key:
            await self._language_models.ensure_built(language_model_key)
        recognition: Recognition = await self._submit_job(run)
        return recognition

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Return the phones of each pronounceable word in `words`, in the recognizer's
        phone set.
        """
        distinct, phones = sorted(set(words)), {}
        for start in range(0, len(distinct), PRONUNCIATION_BATCH_SIZE):
            batch = distinct[start : start + PRONUNCIATION_BATCH_SIZE]
            phones.update(await self._call_method("get_pronunciations", self._spec, batch))
        return phones

    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]:
        """Adapt the language model `key` to `sentences` and `pronunciations`.

        Returns the unpronounceable words. The previous version is used until the build finishes.
        """
        return await self._language_models.set_text(key, sentences, pronunciations or {})

    def delete_language_model(self, key: str) -> None:
        """Delete the language model `key`, its files and any build in progress."""
        if self._supervisors:
            self._language_models.delete_model(key)

    async def _call_method(self, method: str, *arguments: object) -> Any:
        return await self._submit_job(
            lambda worker: worker.call_method(
                method, *arguments, timeout_seconds=LOAD_TIMEOUT_SECONDS
            )
        )

    async def _submit_job(self, run: Callable[[Worker], Awaitable[Any]]) -> Any:
        if not self._supervisors:
            raise RecognizerFailed("the recognizers are not running")
        job = _Job(run, asyncio.get_running_loop().create_future())
        self._queued.append(job)
        self._wakeup.set()
        try:
            return await job.future
        finally:
            if job in self._queued:
                self._queued.remove(job)

    async def _supervise_worker(self, loaded: asyncio.Future[list[str]]) -> None:
        while True:
            try:
                await self._run_worker(loaded)
                log.warning("A recognizer's process ended; starting another")
            except (RecognizerFailed, OSError) as error:
                failure = RecognizerFailed(
                    f"cannot load the model in {self._spec.directory}: {error}"
                )
                if not loaded.done():
                    loaded.set_exception(failure)
                    return
                log.error("%s", failure)
                while self._queued and not self._workers:
                    self._queued.popleft().set_error(failure)
                await asyncio.sleep(RESTART_DELAY_SECONDS)

    async def _run_worker(self, loaded: asyncio.Future[list[str]]) -> None:
        """Spawn a worker, resolve `loaded`, and dispatch jobs until its process exits."""
        worker = await Worker.spawn(self._temporary_directory)
        ended = asyncio.create_task(worker.process.wait())
        ended.add_done_callback(lambda _: self._wakeup.set())
        try:
            capability_warnings = await worker.call_method(
                "load_recognizer", self._spec, timeout_seconds=LOAD_TIMEOUT_SECONDS
            )
            self._workers.add(worker)
            if not loaded.done():
                loaded.set_result(capability_warnings)
            while worker.process.returncode is None:
                if self._queued:
                    await self._run_job(self._queued.popleft(), worker)
                else:
                    self._wakeup.clear()
                    await self._wakeup.wait()
        finally:
            self._workers.discard(worker)
            await worker.stop()

    async def _run_job(self, job: _Job, worker: Worker) -> None:
        self._running.add(job)
        try:
            reply = await job.run(worker)
            if not job.future.done():
                job.future.set_result(reply)
        except RecognizerFailed as error:
            job.set_error(error)
        finally:
            self._running.remove(job)
