"""Joins and look-ups on arrays of integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.signedinteger[Any]]
FloatArray = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def expand_ranges(starts: IntArray, lengths: IntArray) -> tuple[IntArray, IntArray]:
    """Expand the ranges given by `starts` and `lengths` into (range indices, values)."""
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    return range_indices, np.arange(len(range_indices)) + (starts - (np.cumsum(lengths) - lengths))[
        range_indices
    ]


def join_sorted(keys: IntArray, sorted_keys: IntArray) -> tuple[IntArray, IntArray]:
    """Return all index pairs at which `keys` and `sorted_keys` are equal.

    The keys must be small, like token or state numbers: a table of them replaces binary search.
    """
    counts = np.bincount(sorted_keys, minlength=keys.max(initial=0) + 1)
    return expand_ranges((np.cumsum(counts) - counts)[keys], counts[keys])


def find_sorted(keys: IntArray, sorted_keys: IntArray) -> tuple[Mask, IntArray]:
    """Return a mask of the `keys` that occur in `sorted_keys`, and their indices there."""
    indices = np.searchsorted(sorted_keys, keys)
    found = indices < len(sorted_keys)
    found[found] = sorted_keys[indices[found]] == keys[found]
    return found, indices[found]


def merge_unique(*parts: IntArray) -> IntArray:
    """Return the sorted unique values of `parts`. Much faster than `np.unique` on wide keys."""
    values = np.sort(np.concatenate(parts))
    return values[np.diff(values, prepend=-1) > 0]
