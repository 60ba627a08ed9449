"""Offline speech recognition with lazy startup and an SQLite cache of results."""

import asyncio
import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from callrouter import asr
from callrouter.asr.audio import AudioError, decode
from callrouter.asr.models import get_cache_directory
from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import (
    Pronunciations,
    Recognition,
    RecognizerFailed,
    RecognizerSpec,
    Samples,
    Sentences,
)
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.options import count_usable_cores
from callrouter.service.importers import SourceFile
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.redactor import detect_pii
from callrouter.service.terminal import create_plain_console, create_progress_bar

CACHE_FILENAME = "hearings-v1.sqlite"

_RECOGNITION_ADAPTER = TypeAdapter(Recognition)


class DiskCachedRecognizer:
    """Caches recognitions so that an interrupted run can resume. Those with PII are not cached."""

    def __init__(self, find_model: Callable[[], RecognizerSpec], worker_count: int | None) -> None:
        self.worker_count = worker_count or count_usable_cores()
        self._find_model = find_model
        self._exit_stack = AsyncExitStack()
        self._pool: RecognizerPool | None = None
        self._lock = asyncio.Lock()
        self._corpora: dict[str, tuple[bytes, tuple[Sentences, Pronunciations | None]]] = {}
        self._built_versions: dict[str, bytes] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None = None, n_best: bool = False
    ) -> Recognition:
        if n_best:  # not cached, because any alternative may hold PII
            pool = await self._prepare_pool(language_model_key)
            return await pool.transcribe_audio(samples, language_model_key, n_best)
        version, _ = self._corpora.get(language_model_key or "", (b"", ()))
        key = hashlib.sha256(self._fingerprint + version + samples.tobytes()).hexdigest()
        if row := self._cache.execute(
            "SELECT hearing FROM hearings WHERE key = ?", [key]
        ).fetchone():
            return _RECOGNITION_ADAPTER.validate_json(row[0])
        recognition = await (await self._prepare_pool(language_model_key)).transcribe_audio(
            samples, language_model_key
        )
        if not _has_sensitive_data(recognition, self._spec.language):
            serialized = _RECOGNITION_ADAPTER.dump_json(recognition)
            self._cache.execute("INSERT OR REPLACE INTO hearings VALUES (?, ?)", [key, serialized])
        return recognition

    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]:
        """Store `sentences` and `pronunciations` under `key`, and return [].

        The model is built on the first cache miss, so unknown words cannot be reported here.
        """
        corpus = sentences, pronunciations
        self._corpora[key] = hashlib.sha256(json.dumps(corpus).encode()).digest(), corpus
        return []

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        return await (await self._prepare_pool(None)).get_pronunciations(words)

    def delete_language_model(self, key: str) -> None:
        self._corpora.pop(key, None)

    @cached_property
    def _spec(self) -> RecognizerSpec:
        return self._find_model()

    @cached_property
    def _fingerprint(self) -> bytes:
        return _compute_fingerprint(self._spec)

    @cached_property
    def _cache(self) -> sqlite3.Connection:
        return self._exit_stack.enter_context(_open_cache())

    async def _prepare_pool(self, language_model_key: str | None) -> RecognizerPool:
        async with self._lock:
            if self._pool is None:
                self._pool = RecognizerPool(self._spec, self.worker_count)
                self._exit_stack.push_async_callback(self._pool.close)
                await self._pool.start()
                for notice in self._pool.capability_warnings:
                    create_plain_console(stderr=True).print(notice)
            if language_model_key:
                version, corpus = self._corpora[language_model_key]
                if self._built_versions.get(language_model_key) != version:
                    await self._pool.set_language_model(language_model_key, *corpus)
                    self._built_versions[language_model_key] = version
            return self._pool


def transcribe_recordings(
    recordings: Sequence[SourceFile],
    spec: RecognizerSpec,
    sentences: Sentences = (),
    worker_count: int | None = None,
) -> list[Recognition]:
    """Transcribe `recordings` with `spec`, using a language model adapted to any `sentences`."""
    return asyncio.run(
        _transcribe_concurrently(
            recordings, DiskCachedRecognizer(lambda: spec, worker_count), sentences
        )
    )


def decode_recording(recording: SourceFile) -> Samples:
    """Return the decoded samples of `recording`. Raises `InvalidInput` if it cannot be decoded."""
    try:
        return decode(recording.read(), filename=recording.name)
    except AudioError as error:
        raise InvalidInput(f"{recording.name}: {error}") from error


async def _transcribe_concurrently(
    recordings: Sequence[SourceFile], recognizers: DiskCachedRecognizer, sentences: Sentences
) -> list[Recognition]:
    semaphore = asyncio.Semaphore(recognizers.worker_count + 1)

    async def transcribe_file(file: SourceFile) -> Recognition:
        async with semaphore:
            try:
                return await recognizers.transcribe_audio(
                    decode_recording(file), "own" if sentences else None
                )
            except RecognizerFailed as error:
                raise RecognizerFailed(f"{file.name}: {error}") from error
            finally:
                progress.advance(task)

    async with recognizers:
        await recognizers.set_language_model("own", sentences)
        with create_progress_bar() as progress:
            task = progress.add_task("Recognizing", total=len(recordings))
            return await asyncio.gather(*map(transcribe_file, recordings))


def _has_sensitive_data(recognition: Recognition, language: str) -> bool:
    return bool(detect_pii(RedactionInput(language, recognition.words, recognition.phones)))


def _compute_fingerprint(spec: RecognizerSpec) -> bytes:
    """Return a hash of `spec`, its model files and the `asr` source code, for cache keys."""
    digest = hashlib.sha256(json.dumps([spec.kind, spec.language]).encode())
    for path in sorted(Path(spec.directory).rglob("*")):
        if path.is_file():
            digest.update(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    for path in sorted(Path(asr.__file__).parent.rglob("*")):
        if path.is_file() and path.parent.name != "__pycache__":
            digest.update(path.read_bytes())
    return digest.digest()


@contextmanager
def _open_cache() -> Iterator[sqlite3.Connection]:
    path = get_cache_directory() / CACHE_FILENAME
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # it contains caller transcripts
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as cache:
            cache.execute(
                "CREATE TABLE IF NOT EXISTS hearings (key TEXT PRIMARY KEY, hearing BLOB)"
            )
            yield cache
    except (PermissionError, sqlite3.Error) as error:
        raise InvalidInput(
            f"Cannot use the cache {path}: {error}. Delete it, or set CALLROUTER_CACHE to another "
            "directory."
        ) from error
