"""A sentence encoder whose vectors are cached on disk between runs."""

import sqlite3
from collections.abc import Sequence
from functools import cache
from hashlib import sha256

import numpy as np
from platformdirs import user_cache_path

from callrouter.learner.encoder import DEFAULT_ENCODER, RERANKING_ENCODER, Encoder
from callrouter.learner.reranking import Reranker
from callrouter.learner.trial import Vector
from callrouter.service.pipeline.encoders import supports_reranking

_PROBE_WORDS = ("my", "checkbook", "hasn't", "arrived")


class DiskCachedEncoder(Encoder):
    """The cache is named after a probe sentence's vector, so a changed network gets a new one."""

    _database: sqlite3.Connection | None = None

    def __init__(self, name: str) -> None:
        super().__init__(name)
        fingerprint = sha256(super().encode(_PROBE_WORDS).tobytes()).hexdigest()[:16]
        directory = user_cache_path("callrouter-bench", ensure_exists=True)
        path = directory / f"embeddings-v1-{fingerprint}.sqlite"
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS embeddings (text TEXT PRIMARY KEY, vector BLOB)"
        )

    def encode(self, words: Sequence[str]) -> Vector:
        if self._database is None:  # The base constructor encodes one sentence.
            return super().encode(words)
        text = " ".join(words)
        query = self._database.execute("SELECT vector FROM embeddings WHERE text = ?", [text])
        if row := query.fetchone():
            return np.frombuffer(row[0], np.float32).copy()
        vector = super().encode(words)
        self._database.execute(
            "INSERT OR IGNORE INTO embeddings VALUES (?, ?)", [text, vector.tobytes()]
        )
        return vector


@cache
def get_reranker(language: str = "en") -> Reranker | None:
    """Return the reranker that a router in `language` has by default, with cached vectors."""
    if not supports_reranking(language, DEFAULT_ENCODER):
        return None
    return Reranker(DiskCachedEncoder(DEFAULT_ENCODER), DiskCachedEncoder(RERANKING_ENCODER))
