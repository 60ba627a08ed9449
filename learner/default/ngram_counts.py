"""How often each n-gram occurs in each destination's requests."""

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.default.embedding import BUCKET_COUNT
from callrouter.learner.ranker import IndexArray

_MAX_COUNT = 255
_PRIOR_COUNT = 1.5
"""An n-gram with this count gets half the weight of a frequent one."""

Float32Array = NDArray[np.float32]


class NgramCounts:
    """Hashed n-gram counts as uint8.

    A class's counts are halved at saturation, so old ones decay.
    """

    def __init__(self, array_name: str) -> None:
        self._array_name = array_name
        self._class_count = 0
        # One column per class, plus spare capacity. The last row counts requests.
        self._counts = np.zeros((BUCKET_COUNT + 1, 0), np.uint8)

    def resize(self, class_count: int) -> None:
        self._class_count = class_count
        width = self._counts.shape[1]
        if class_count > width:
            self._counts = np.pad(self._counts, ((0, 0), (0, class_count - width + width // 4)))

    def add(self, ngrams: IndexArray, destination: int) -> None:
        if len(ngrams):
            column = self._counts[:, destination]
            if column[-1] == _MAX_COUNT:
                column //= 2
            column[ngrams] += 1
            column[-1] += 1

    def subtract(self, ngrams: IndexArray, destination: int) -> None:
        column = self._counts[:, destination]
        if len(ngrams) and column[-1]:
            column[ngrams] -= column[ngrams] > 0  # They may have been halved since.
            column[-1] -= 1
            np.minimum(column, column[-1], out=column)

    def compute_log_likelihood_ratios(
        self, ngrams: IndexArray, candidates: IndexArray
    ) -> Float32Array:
        """Return each candidate's naive Bayes score for `ngrams`, against all the `candidates`.

        The sum is divided by the square root of the n-gram count, since they are correlated. A
        candidate without counts scores 0.
        """
        counts, request_counts = self._get_counts(ngrams, candidates)
        pooled_rates = (counts.sum(axis=1, keepdims=True) + 1) / (request_counts.sum() + 2)
        # Smoothed with one request that has each n-gram at its pooled rate.
        totals = np.log1p(counts / pooled_rates).sum(axis=0) - len(ngrams) * np.log1p(
            request_counts
        )
        return np.asarray(totals / max(len(ngrams), 1) ** 0.5)

    def compute_keyword_scores(self, ngrams: IndexArray, candidates: IndexArray) -> Float32Array:
        """Return each candidate's score, from 0 to 1, for the most discriminative of `ngrams`."""
        if not len(ngrams):
            return np.zeros(len(candidates), np.float32)
        counts, request_counts = self._get_counts(ngrams, candidates)
        rates = counts.T / (request_counts[:, None] + 2)
        shares = rates / (rates.sum(axis=0) + 1e-9)
        totals = counts.sum(axis=1)
        purity = (shares * shares).sum(axis=0) * totals / (totals + _PRIOR_COUNT)
        return np.asarray((shares * np.sqrt(rates) * purity).max(axis=1))

    def remap_classes(self, class_indices: IndexArray) -> None:
        self._class_count = int(class_indices.max()) + 1
        columns = np.zeros((self._class_count, BUCKET_COUNT + 1), np.uint16)
        for old, new in enumerate(class_indices.tolist()):
            if new >= 0:
                columns[new] += self._counts[:, old]
        columns[columns[:, -1] > _MAX_COUNT] //= 2
        self._counts = np.ascontiguousarray(columns.T, np.uint8)

    def save(self) -> Arrays:
        return {self._array_name: self._counts[:, : self._class_count]}

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        self._class_count = class_count
        self._counts = checkpoint.read_array(
            self._array_name, np.uint8, (BUCKET_COUNT + 1, class_count)
        )

    def _get_counts(
        self, ngrams: IndexArray, destinations: IndexArray
    ) -> tuple[Float32Array, Float32Array]:
        """Return the counts of `ngrams` and of requests. Unseen classes have zero counts."""
        rows = self._counts.take(np.append(ngrams, BUCKET_COUNT), axis=0)
        if (missing := destinations.max() + 1 - rows.shape[1]) > 0:
            rows = np.pad(rows, ((0, 0), (0, missing)))
        counts = rows.take(destinations, axis=1).astype(np.float32)
        return counts[:-1], counts[-1]
