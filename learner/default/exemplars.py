"""Exemplar storage per class: examples, confirmed calls and refused calls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.trial import Vector

CAPACITY = 192
TOTAL_CAPACITY = 96_000
"""Maximum examples plus confirmed calls, per class and in total.

If examples fill a class's capacity, calls get an additional half.
"""
QUANTIZATION_SCALE = 400
"""Embeddings are stored as int8 multiples of 1 / this value; clipping at 127 is rare."""
DUPLICATE_SIMILARITY = 0.97
"""The cosine at or above which two requests are duplicates."""

QuantizedEmbeddings = NDArray[np.int8]


def compute_class_capacity(class_count: int) -> int:
    """Return the exemplar capacity of each of `class_count` classes."""
    share = TOTAL_CAPACITY // max(1, class_count)
    return min(CAPACITY, max(16, share - share % 16))


@dataclass(eq=False)
class ExemplarBuffer:
    """Quantized embeddings with their sample weights, oldest first."""

    embeddings: QuantizedEmbeddings
    weights: Vector
    """Each answer's share of the feedback on its request, times its caller's weight."""

    @classmethod
    def create_empty(cls, dimension: int) -> Self:
        return cls(np.zeros((0, dimension), np.int8), np.zeros(0, np.float32))

    @classmethod
    def from_embeddings(cls, embeddings: Vector) -> Self:
        return cls(_quantize_embeddings(embeddings), np.ones(len(embeddings), np.float32))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.embeddings for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.embeddings)

    def compute_cosines(self, embedding: Vector) -> Vector:
        return np.asarray(
            self.embeddings.astype(np.float32) @ (embedding / np.float32(QUANTIZATION_SCALE))
        )

    def compute_mean_direction(self) -> Vector:
        total = self.embeddings.sum(axis=0, dtype=np.float32)
        return np.asarray(total / max(1, np.sqrt(total @ total)), np.float32)

    def append(self, embedding: Vector, weight: float = 1.0) -> None:
        self.embeddings = np.concatenate([self.embeddings, _quantize_embeddings(embedding)[None]])
        self.weights = np.concatenate([self.weights, np.array([weight], np.float32)])

    def pop(self, embedding: Vector) -> float:
        """Remove duplicates of `embedding`, and return their weight, or 0 if there are none."""
        is_duplicate = self.compute_cosines(embedding) >= DUPLICATE_SIMILARITY
        weight = float(self.weights[is_duplicate].max(initial=0))
        if is_duplicate.any():
            self.keep_rows(~is_duplicate)
        return weight

    def keep_rows(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> None:
        self.embeddings, self.weights = self.embeddings[rows], self.weights[rows]


@dataclass(eq=False)
class ExemplarStore:
    """One class's exemplars. The buffers have separate limits, so calls never evict examples."""

    examples: ExemplarBuffer
    confirmed: ExemplarBuffer
    refused: ExemplarBuffer

    @classmethod
    def create_empty(cls, dimension: int) -> Self:
        return cls(
            ExemplarBuffer.create_empty(dimension),
            ExemplarBuffer.create_empty(dimension),
            ExemplarBuffer.create_empty(dimension),
        )

    @classmethod
    def merge_stores(cls, stores: list[Self]) -> Self:
        if len(stores) == 1:
            return stores[0]
        examples = _interleave_buffers([store.examples for store in stores])
        confirmed = _interleave_buffers([store.confirmed for store in stores])
        # Drop refusals: a caller who refused one merged class may have meant another.
        return cls(examples, confirmed, ExemplarBuffer.create_empty(examples.embeddings.shape[1]))

    def trim(self, capacity: int) -> None:
        for buffer, limit in (
            (self.examples, capacity),
            (self.confirmed, max(capacity - len(self.examples), capacity // 2)),
            (self.refused, capacity // 4),
        ):
            if len(buffer) > limit:
                buffer.keep_rows(np.arange(len(buffer) - limit, len(buffer)))


def save_exemplars(stores: list[ExemplarStore], dimension: int) -> Arrays:
    parts = [part for m in stores for part in (m.examples, m.confirmed, m.refused)]
    combined = ExemplarBuffer.concatenate([ExemplarBuffer.create_empty(dimension), *parts])
    return {
        "memory sizes": np.array([len(part) for part in parts], np.int64),
        "points": combined.embeddings,
        "point weights": combined.weights,
    }


def load_exemplars(
    checkpoint: CheckpointReader, class_count: int, dimension: int
) -> list[ExemplarStore]:
    sizes = checkpoint.read_array("memory sizes", np.int64, (3 * class_count,), 0, CAPACITY)
    total = int(sizes.sum())
    columns = (
        checkpoint.read_array("points", np.int8, (total, dimension)),
        checkpoint.read_array("point weights", np.float32, (total,), 0, 1),
    )
    parts = [
        ExemplarBuffer(*(column[end - size : end].copy() for column in columns))
        for size, end in zip(sizes, sizes.cumsum(), strict=True)
    ]
    return list(map(ExemplarStore, parts[::3], parts[1::3], parts[2::3]))


def _interleave_buffers(parts: list[ExemplarBuffer]) -> ExemplarBuffer:
    """Return `parts` merged into one buffer, aligned so that their newest rows come last."""
    combined = ExemplarBuffer.concatenate(parts)
    ages = np.concatenate([np.arange(-len(part), 0) for part in parts])
    combined.keep_rows(np.argsort(ages, kind="stable"))
    return combined


def _quantize_embeddings(embeddings: Vector) -> QuantizedEmbeddings:
    return np.rint(embeddings * QUANTIZATION_SCALE).clip(-127, 127).astype(np.int8)
