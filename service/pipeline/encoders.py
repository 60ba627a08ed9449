"""The process-wide cache of sentence encoders, and re-encoding of records."""

import threading
from collections.abc import Iterable
from functools import cache, lru_cache

from callrouter.learner.encoder import (
    DEFAULT_ENCODER,
    MULTILINGUAL_ENCODER,
    RERANKING_ENCODER,
    Encoder,
)
from callrouter.learner.model import EMBEDDING_ALGORITHMS
from callrouter.learner.reranking import Reranker
from callrouter.service.domain.records import Record, pack_vector

_load_cached_encoder = lru_cache(maxsize=4)(Encoder)
_locks: dict[str, threading.Lock] = {}


def get_default_encoder_name(language: str) -> str:
    return DEFAULT_ENCODER if language == "en" else MULTILINGUAL_ENCODER


def load_encoder(name: str) -> Encoder:
    """Return the cached encoder `name`. The first call may download it, under a per-name lock."""
    with _locks.setdefault(name, threading.Lock()):
        return _load_cached_encoder(name)


def supports_reranking(language: str, encoder_name: str) -> bool:
    """Return whether the reranker's weights and its encoder suit `language` and `encoder_name`."""
    return (language, encoder_name) == ("en", DEFAULT_ENCODER)


@cache
def load_reranker() -> Reranker:
    """Return the process's reranker. The first call may download its encoder."""
    return Reranker(load_encoder(DEFAULT_ENCODER), load_encoder(RERANKING_ENCODER))


def is_stale(record: Record, encoder_name: str) -> bool:
    """Return whether `record` was encoded by an encoder other than `encoder_name`."""
    return record.encoder != encoder_name


def reencode_stale_records(encoder_name: str, records: Iterable[Record]) -> list[Record]:
    """Return `records`, with stale embeddings recomputed by `encoder_name`.

    A call in flight during an encoder change, or an undo, can reintroduce an old embedding.
    """
    return [_reencode_record(r, encoder_name) if is_stale(r, encoder_name) else r for r in records]


def _reencode_record(record: Record, encoder_name: str) -> Record:
    vector = pack_vector(load_encoder(encoder_name).encode(record.utterance.words))
    # Clearing `algorithm` forces a re-rank, where the stored ranking depended on the encoder.
    algorithm = "" if record.algorithm in EMBEDDING_ALGORITHMS else record.algorithm
    return record.copy_with(vector=vector, encoder=encoder_name, algorithm=algorithm)
