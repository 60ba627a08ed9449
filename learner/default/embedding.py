"""The kernel ranker's input: a dense embedding and bags of hashed text and phone n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.features import hash_text
from callrouter.learner.ranker import IndexArray
from callrouter.learner.trial import Utterance, Vector

_BUCKET_BITS = 14
BUCKET_COUNT = 1 << _BUCKET_BITS
SKETCH_SIZE = 128
SKETCH_WEIGHT = 0.45
"""Norm of the n-gram sketch in the embedding, relative to 1 for the sentence vector."""

_MAX_WORD_LENGTH = 24
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)

Hashes = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class EncodedUtterance:
    embedding: Vector
    """Unit vector: the sentence vector, then a random projection of the text n-grams."""
    text_ngrams: IndexArray
    phone_ngrams: IndexArray
    """The distinct buckets of each kind of n-gram."""
    text_hash: int
    """A hash of the exact word sequence."""


def embed_utterance(utterance: Utterance) -> EncodedUtterance:
    """Return the features of `utterance`. Raises ValueError unless it has a finite vector."""
    if utterance.vector is None:
        raise ValueError("the default learner needs the utterance's sentence vector")
    if not np.isfinite(utterance.vector).all():
        raise ValueError("the utterance's sentence vector is not finite")
    text_ngrams = hash_text_ngrams(utterance.words)
    # Count sketch: each bucket selects an axis and a sign.
    counts = np.bincount(text_ngrams % (2 * SKETCH_SIZE), minlength=2 * SKETCH_SIZE)
    sketch = (counts[::2] - counts[1::2]).astype(np.float32)
    embedding = np.concatenate(
        [_normalize_vector(utterance.vector), SKETCH_WEIGHT * _normalize_vector(sketch)]
    )
    phone_ngrams = _to_buckets(_hash_phone_ngrams(utterance.phones))
    text_hash = hash_text(utterance.words or utterance.phones)
    return EncodedUtterance(_normalize_vector(embedding), text_ngrams, phone_ngrams, text_hash)


def hash_text_ngrams(words: tuple[str, ...]) -> IndexArray:
    """Return the buckets of `words`, of their bigrams and of their character n-grams."""
    hashes = _hash_symbols(words)
    word_ngrams = [_hash_word_ngrams(word[:_MAX_WORD_LENGTH]) for word in words]
    return _to_buckets(np.concatenate([*word_ngrams, _combine_hashes(hashes[:-1], hashes[1:])]))


def save_requests(requests: Sequence[EncodedUtterance]) -> Arrays:
    """Return the arrays from which `load_requests` restores `requests`."""
    bags = [bag for request in requests for bag in (request.text_ngrams, request.phone_ngrams)]
    return {
        "recent embeddings": np.array([r.embedding for r in requests], np.float32).ravel(),
        "recent hashes": np.array([r.text_hash for r in requests], np.uint64),
        "recent ngram counts": np.array([len(bag) for bag in bags], np.int64),
        "recent ngrams": np.concatenate([[], *bags]).astype(np.uint16),
    }


def load_requests(
    checkpoint: CheckpointReader, count: int, dimension: int
) -> list[EncodedUtterance]:
    """Return the `count` requests in `checkpoint`, whose embeddings have this `dimension`."""
    embeddings = checkpoint.read_array("recent embeddings", np.float32, (count * dimension,), -1, 1)
    hashes = checkpoint.read_array("recent hashes", np.uint64, (count,))
    sizes = checkpoint.read_array("recent ngram counts", np.int64, (2 * count,), 0, BUCKET_COUNT)
    ngrams = checkpoint.read_array("recent ngrams", np.uint16, (sizes.sum(),), 0, BUCKET_COUNT - 1)
    bags = np.split(ngrams.astype(np.intp), sizes.cumsum())
    rows = embeddings.reshape(count, dimension)
    return list(map(EncodedUtterance, rows, bags[::2], bags[1::2], hashes.tolist()))


def _to_buckets(hashes: Hashes) -> IndexArray:
    """Return the distinct bucket indices of `hashes`, in ascending order."""
    hit = np.zeros(BUCKET_COUNT, np.bool_)
    hit[hashes >> (32 - _BUCKET_BITS)] = True
    return hit.nonzero()[0]


@lru_cache(maxsize=20_000)
def _hash_word_ngrams(word: str) -> Hashes:
    """Return the hashes of `word` and of its character 3- and 4-grams."""
    padded = f" {word} "
    ngrams = [padded[i : i + size] for size in (3, 4) for i in range(len(padded) - size + 1)]
    return _hash_symbols((f"={word}", *ngrams))


def _hash_phone_ngrams(phones: tuple[str, ...]) -> Hashes:
    symbols = _hash_symbols(phones)
    if not phones:
        return symbols
    pairs = _combine_hashes(symbols[:-1], symbols[1:])
    triples = _combine_hashes(pairs[:-1], symbols[2:])
    return np.concatenate([pairs, triples, _combine_hashes(triples[:-1], symbols[3:])])


def _hash_symbols(names: tuple[str, ...]) -> Hashes:
    return np.array([crc32(name.encode()) for name in names], np.uint32)


def _combine_hashes(firsts: Hashes, seconds: Hashes) -> Hashes:
    return np.asarray((firsts * _HASH_MULTIPLIER ^ seconds) * _HASH_MULTIPLIER)


def _normalize_vector(vector: Vector) -> Vector:
    return np.asarray(vector / np.float32(np.sqrt(vector @ vector) + 1e-12), np.float32)
