"""A conditional maximum-entropy model: equation 1 of Sarikaya, Gao and Picheny (2003).

A history is a list of context predicates, as strings. Each (predicate, outcome) pair in the
training data is a feature. A Gaussian prior regularizes the weights.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence.arrays import FloatingArray, IntegerArray, SparseTable, log_softmax
from callrouter.confidence.storage import storable

MaxentHistory = Sequence[str]

MAX_ITERATIONS = 20


@storable
@dataclass(frozen=True, eq=False)
class Maxent:
    weights: SparseTable

    @classmethod
    def train(
        cls, histories: Iterable[MaxentHistory], outcomes: Sequence[int], size: int, variance: float
    ) -> Maxent:
        """Fit `outcomes` in range(`size`) to `histories`. A lower `variance` regularizes more."""
        hashes, lengths = _hash_histories(histories)
        keys, predicates = np.unique(hashes, return_inverse=True)
        events, observed = np.arange(len(lengths)), np.array(outcomes, dtype=np.int64)
        cells, counts = np.unique(predicates * size + observed.repeat(lengths), return_counts=True)
        if not len(cells):
            return cls(SparseTable.from_cells(keys, cells, np.zeros(0), size))
        from scipy import optimize, sparse  # Slow to import, and not needed for inference.

        design = sparse.csr_array(
            (np.ones(len(predicates), np.float32), predicates, np.append(0, lengths.cumsum())),
            shape=(len(events), len(keys)),
        )
        dense = np.zeros((len(keys), size), np.float32)
        # Diagonal preconditioning: curvature grows with a feature's count. It saves most
        # iterations.
        scale = (counts + 1 / variance) ** -0.5

        def loss(scaled: FloatingArray) -> tuple[float, FloatingArray]:
            weights = scaled * scale
            dense.ravel()[cells] = weights
            log_probabilities = log_softmax(design @ dense)
            value = weights @ weights / (2 * variance) - log_probabilities[events, observed].sum(
                dtype=np.float64
            )
            expected = (design.T @ np.exp(log_probabilities, out=log_probabilities)).ravel()[cells]
            return value, (expected - counts + weights / variance) * scale

        start, options = np.zeros(len(cells)), {"maxiter": MAX_ITERATIONS, "maxcor": 5}
        best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        return cls(SparseTable.from_cells(keys[cells // size], cells % size, best * scale, size))

    def compute_scores(self, histories: Sequence[MaxentHistory]) -> FloatingArray:
        """Return unnormalized log scores, with one row per history and one column per outcome."""
        hashes, lengths = _hash_histories(histories)
        indices, columns, weights = self.weights.get_cells(hashes)
        rows, size = np.arange(len(histories)).repeat(lengths)[indices], self.weights.width
        sums = np.bincount(rows * size + columns, weights, len(histories) * size)
        return sums.astype(np.float64, copy=False).reshape(-1, size)

    def predict_log_probabilities(self, histories: Sequence[MaxentHistory]) -> FloatingArray:
        return log_softmax(self.compute_scores(histories))


def _hash_histories(histories: Iterable[MaxentHistory]) -> tuple[IntegerArray, IntegerArray]:
    hashes: list[int] = []
    lengths = []
    for history in histories:
        hashes += map(zlib.crc32, map(str.encode, history))
        lengths.append(len(history))
    return np.array(hashes, dtype=np.uint32), np.array(lengths, dtype=np.int64)
