"""The recognizer subprocess, and the client and server of its pipe-based RPC."""

import asyncio
import os
import pickle
import queue
import shutil
import signal
import struct
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from callrouter.asr.recognition import (
    Pronunciations,
    Recognition,
    Recognizer,
    RecognizerFailed,
    RecognizerSpec,
    Samples,
    Sentences,
)
from callrouter.asr.recognizers import RECOGNIZERS, import_object

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    # otherwise memory freed by one thread is unavailable to the others
    "MALLOC_ARENA_MAX": "1",
    # Kaldi allocates each token and arc singly, and by default glibc caches 7 blocks of a size.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=60000",
}
# Vosk's OpenBLAS predates some AVX-512 processors and would select slower kernels for them.
_EXTENSIONS = set(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
_KERNELS = {"OPENBLAS_CORETYPE": "SKYLAKEX"} if _EXTENSIONS & {"X86_V4", "AVX512_SKX"} else {}
LOAD_TIMEOUT_SECONDS = 900.0
"""For loading a model or building a language model. It only detects a hung process."""
IDLE_TIMEOUT_SECONDS = 10.0
"""How long an idle background worker lives: edits come in bursts, and startup is slow."""
LENGTH_PREFIX = struct.Struct("<Q")


def _encode_message(message: object) -> bytes:
    body = pickle.dumps(message)
    return LENGTH_PREFIX.pack(len(body)) + body


class Worker:
    """The RPC client in the parent process. It supports one request at a time."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    @classmethod
    async def spawn(cls, temporary_directory: Path) -> Self:
        """Start a process that deletes `temporary_directory` and exits if its parent dies."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, temporary_directory),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | ENVIRONMENT | _KERNELS | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        return cls(process)

    async def call_method(self, method: str, *arguments: object, timeout_seconds: float) -> Any:
        """Return the result of `method` of `WorkerMethods`, called with `arguments`.

        Raises `RecognizerFailed` on any error, and kills the process after `timeout_seconds`.
        """
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        try:
            async with asyncio.timeout(timeout_seconds):
                requests.write(_encode_message((method, arguments)))
                await requests.drain()
                (length,) = LENGTH_PREFIX.unpack(await replies.readexactly(LENGTH_PREFIX.size))
                reply = pickle.loads(await replies.readexactly(length))
        except TimeoutError:
            await self.stop()
            raise RecognizerFailed(
                f"the recognizer timed out after {timeout_seconds:.0f} s"
            ) from None
        except (asyncio.IncompleteReadError, OSError, RuntimeError):  # uvloop: a closed pipe
            status = await self.process.wait()
            raise RecognizerFailed(f"the recognizer's process ended with status {status}") from None
        if isinstance(reply, RecognizerFailed):
            raise reply
        return reply

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()


class BackgroundWorker:
    """A low-priority worker process, spawned on demand and stopped when idle."""

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory = temporary_directory
        self._worker: Worker | None = None
        self._lock = asyncio.Lock()
        self._idle_timer: asyncio.Task[None] | None = None
        self._is_closed = False

    @asynccontextmanager
    async def acquire_lock(self) -> AsyncIterator[None]:
        """Hold exclusive access to the worker, and start its idle timer on exit."""
        async with self._lock:
            self._cancel_idle_timer()
            try:
                yield
            finally:
                if self._worker:
                    self._idle_timer = asyncio.create_task(self._stop_worker(IDLE_TIMEOUT_SECONDS))

    async def call_method(self, method: str, *arguments: object) -> Any:
        """Return the result of `method` in the worker. The caller must hold `acquire_lock`."""
        if self._is_closed:
            raise RecognizerFailed("the recognizers have stopped")
        if not self._worker or self._worker.process.returncode is not None:
            self._worker = await Worker.spawn(self._temporary_directory)
            os.setpriority(os.PRIO_PROCESS, self._worker.process.pid, min(os.nice(0) + 10, 19))
        try:
            return await self._worker.call_method(
                method, *arguments, timeout_seconds=LOAD_TIMEOUT_SECONDS
            )
        except BaseException:  # if cancelled too, or the next request would get this one's reply
            await self._stop_worker()
            raise

    async def close(self) -> None:
        self._is_closed = True
        self._cancel_idle_timer()
        await self._stop_worker()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    async def _stop_worker(self, delay_seconds: float = 0) -> None:
        if delay_seconds:
            await asyncio.sleep(delay_seconds)
        worker, self._worker = self._worker, None
        if worker:
            await worker.stop()


def _get_recognizer_class(spec: RecognizerSpec) -> type[Recognizer]:
    return cast(type[Recognizer], import_object(RECOGNIZERS[spec.kind].recognizer))


class WorkerMethods:
    """The RPC methods of a worker process."""

    def load_recognizer(self, spec: RecognizerSpec) -> list[str]:
        from callrouter.asr.silence_removal import transcribe_speech

        self._transcribe_speech = transcribe_speech
        self._kind = spec.kind
        self._recognizer = _get_recognizer_class(spec)(spec)
        return self._recognizer.capability_warnings

    def transcribe_audio(
        self, samples: Samples, language_model: Path | None, n_best: bool
    ) -> Recognition:
        recognition = self._transcribe_speech(self._recognizer, samples, language_model, n_best)
        return replace(recognition, recognizer=self._kind)

    def build_language_model(
        self,
        spec: RecognizerSpec,
        sentences: Sentences,
        directory: Path,
        pronunciations: Pronunciations,
    ) -> None:
        _get_recognizer_class(spec).build_language_model(spec, sentences, directory, pronunciations)

    def get_pronunciations(
        self, spec: RecognizerSpec, words: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        return _get_recognizer_class(spec).get_pronunciations(spec, words)


def _read_requests(requests: queue.SimpleQueue[bytes], temporary_directory: str) -> None:
    """Queue messages from stdin in `requests`. EOF means the parent died: clean up and exit."""
    while header := sys.stdin.buffer.read(LENGTH_PREFIX.size):
        requests.put(sys.stdin.buffer.read(*LENGTH_PREFIX.unpack(header)))
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(0)


def main(temporary_directory: str) -> None:
    # A new process group avoids Ctrl-C. A new session would make Linux ignore the nice value.
    os.setpgid(0, 0)
    # A supervisor may signal every process of the service. The parent still has calls to finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must stay out of the replies
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, temporary_directory)).start()
    methods = WorkerMethods()
    while True:
        method, arguments = pickle.loads(requests.get())
        try:
            reply = getattr(methods, method)(*arguments)
        except Exception as error:
            reply = RecognizerFailed(str(error) or type(error).__name__)
        with suppress(BrokenPipeError):
            replies.write(_encode_message(reply))
            replies.flush()


if __name__ == "__main__":
    main(sys.argv[1])
