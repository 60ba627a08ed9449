"""Array types, and the sparse table in which the models keep their weights and counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from callrouter.confidence.storage import storable

FloatingArray = NDArray[np.floating[Any]]
IntegerArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def log_softmax(scores: FloatingArray) -> FloatingArray:
    shifted: FloatingArray = scores - scores.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


@storable
@dataclass(frozen=True, eq=False)
class SparseTable:
    """A compressed sparse row matrix whose rows are looked up by integer key.

    Looking up a sentence's rows takes less time than SciPy needs to construct a matrix.
    """

    keys: IntegerArray
    starts: IntegerArray
    columns: IntegerArray
    values: FloatingArray
    width: int

    @classmethod
    def from_cells(
        cls, keys: IntegerArray, columns: IntegerArray, values: FloatingArray, width: int
    ) -> SparseTable:
        """Build a table from parallel `keys`, `columns` and `values`, sorted by key."""
        distinct, starts = np.unique(keys, return_index=True)
        bounds = np.append(starts, len(keys)).astype(np.int32)
        return cls(distinct, bounds, columns.astype(np.int32), values.astype(np.float32), width)

    def get_cells(self, keys: IntegerArray) -> tuple[IntegerArray, IntegerArray, FloatingArray]:
        """Return (index in `keys`, column, value) arrays for every cell in the rows of `keys`."""
        starts = self.starts[self.keys.searchsorted(keys)]
        lengths = self.starts[self.keys.searchsorted(keys, side="right")] - starts
        indices = np.arange(len(keys)).repeat(lengths)
        cells = np.arange(len(indices)) + (starts - lengths.cumsum() + lengths)[indices]
        return indices, self.columns[cells], self.values[cells]
