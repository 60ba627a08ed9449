"""The four rules of Alshawi (2005), "Online multiclass learning with k-way limited feedback".

Each pair of a feature and a destination, a cell, has three contingency accumulators. A rule
turns them into a weight, and a destination's score is the sum of weight times feature count.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.features import extract_ngram_features, hash_features
from callrouter.learner.ranker import (
    Feedback,
    Float64Array,
    HeldRun,
    IndexArray,
    IndexedPriors,
    RankerTraits,
    Scores,
)
from callrouter.learner.trial import Utterance

ALPHA = 1.2
MIN_CELLS = 600_000
CELLS_PER_DESTINATION = 4_000
"""Above the larger of these two limits, the rarest features are pruned."""

Accumulator = Literal["true_positive", "false_positive", "false_negative"]
_COLUMNS = get_args(Accumulator)
_LOG_ALPHA = float(np.log(ALPHA))
_MAX_COUNT = 2**32 - 1

DestinationT = TypeVar("DestinationT")


def assign_credit(
    chosen: DestinationT | None, offered: Sequence[DestinationT]
) -> list[tuple[DestinationT, Accumulator]]:
    """Return the (destination, accumulator) pairs to update when `chosen` answers `offered`."""
    if offered and chosen == offered[0]:
        return [(offered[0], "true_positive")]
    updates: list[tuple[DestinationT, Accumulator]] = []
    if offered:
        updates.append((offered[0], "false_positive"))
    if chosen is not None:
        updates.append((chosen, "false_negative"))
    return updates


class _FeatureLookup(NamedTuple):
    """An utterance's features and their existing cells."""

    keys: NDArray[np.uint64]
    feature_counts: IndexArray
    cells: NDArray[np.int32]
    features: IndexArray
    """The feature index of each cell."""


class AlshawiRanker:
    """Alshawi's additive or multiplicative rule, in its plain or modified form."""

    traits: ClassVar[RankerTraits] = RankerTraits(
        uses_embeddings=False,
        presents_all_options=True,
        ranks_examples=True,
        filters_feedback=False,
    )

    def __init__(self, multiplicative: bool, modified: bool) -> None:
        self._multiplicative = multiplicative
        self._modified = modified
        self._class_count = 0
        self._set_cells(np.zeros(0, np.uint64), np.zeros(0, np.uint16), np.zeros((0, 3), np.uint32))

    def score(self, utterance: Utterance, k: int, indexed_priors: IndexedPriors | None) -> Scores:
        return self._score(self._look_up_features(utterance), k)

    def learn_call(self, utterance: Utterance, feedback: Feedback, k: int) -> Scores:
        chosen, offered = feedback.chosen, feedback.offered
        self._class_count = max(self._class_count - 1, *offered, chosen or 0) + 1
        lookup = self._look_up_features(utterance)
        scores = self._score(lookup, k)
        self._accumulate(lookup, assign_credit(chosen, offered))
        return scores

    def learn_example(self, utterance: Utterance, destination: int, k: int) -> None:
        lookup = self._look_up_features(utterance)
        first = [int(self._predict(lookup, k)[:-1].argmax())] if self._class_count else []
        self._class_count = max(self._class_count, destination + 1)
        self._accumulate(lookup, assign_credit(destination, first))

    def learn_correction(self, utterance: Utterance, destination: int, k: int) -> None:
        self.learn_example(utterance, destination, k)

    def count_samples(self, classes: Sequence[int]) -> float:
        return 0  # Only the n-grams' weights are stored.

    def get_held_runs(self) -> dict[int, HeldRun]:
        return {}

    def remap_classes(self, class_indices: IndexArray) -> None:
        self._class_count = int(class_indices.max()) + 1
        cell_classes = class_indices[self._cell_classes[: self._cell_count]]
        kept = np.flatnonzero(cell_classes >= 0)
        pairs = np.column_stack([self._keys[kept], cell_classes[kept].astype(np.uint64)])
        pairs, cells = np.unique(pairs, axis=0, return_inverse=True)
        counts = np.zeros((len(pairs), 3), np.int64)
        np.add.at(counts, cells.ravel(), self._counts[kept])
        counts = np.minimum(counts, _MAX_COUNT)
        self._set_cells(pairs[:, 0].copy(), pairs[:, 1].astype(np.uint16), counts.astype(np.uint32))

    def save(self) -> Arrays:
        size = self._cell_count
        return {
            "features": self._keys[:size],
            "owners": self._cell_classes[:size],
            "accumulators": self._counts[:size],
        }

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        self._class_count = class_count
        keys = checkpoint.read_array("features", np.uint64, (None,))
        self._set_cells(
            keys,
            checkpoint.read_array("owners", np.uint16, (len(keys),), 0, class_count - 1),
            checkpoint.read_array("accumulators", np.uint32, (len(keys), 3)),
        )

    def _look_up_features(self, utterance: Utterance) -> _FeatureLookup:
        counts = extract_ngram_features(utterance)
        keys = hash_features(counts)
        lists = [self._cells_by_feature.get(key, b"") for key in keys.tolist()]
        cells = np.frombuffer(b"".join(lists), "<i4")
        features = np.repeat(np.arange(len(keys)), [len(packed) // 4 for packed in lists])
        return _FeatureLookup(keys, np.array(list(counts.values()), np.intp), cells, features)

    def _compute_scaled_exponents(self, cells: NDArray[np.int32], k: int) -> Float64Array:
        """Return the exponents times `k`: integers, so that equal sums compare exactly equal."""
        true_positive, false_positive, false_negative = self._counts[cells].T.astype(np.float64)
        scaled: Float64Array = k * (false_negative - false_positive)
        return scaled + np.minimum(true_positive, false_positive) if self._modified else scaled

    def _predict(self, lookup: _FeatureLookup, k: int) -> Float64Array:
        """Return the prediction function, in log space for multiplicative rules to avoid
        overflow.
        """
        cell_classes, size = self._cell_classes[lookup.cells], self._class_count + 1
        scaled, feature_counts = (
            self._compute_scaled_exponents(lookup.cells, k),
            lookup.feature_counts[lookup.features],
        )
        if not self._multiplicative:
            return np.bincount(cell_classes, scaled * feature_counts, size) / k
        logs = scaled * (_LOG_ALPHA / k)
        maxima = np.full(size, -np.inf)
        np.maximum.at(maxima, cell_classes, logs)
        sums = np.bincount(cell_classes, np.exp(logs - maxima[cell_classes]) * feature_counts, size)
        with np.errstate(divide="ignore"):
            # Rounded, so that the order of summation does not break a tie.
            return np.asarray(maxima + np.log(sums)).round(11)

    def _score(self, lookup: _FeatureLookup, k: int) -> Scores:
        values = self._predict(lookup, k)
        features = max(1, int(lookup.feature_counts.sum()))
        best = np.sort(values[:-1])[-2:]
        if self._multiplicative:
            best = np.exp(best - max(0.0, best.max(initial=0) - 600))  # Avoids overflow.
            logits = 4 * np.maximum(values, -30)
        else:
            logits = values / np.sqrt(features)
        return Scores(values, logits, float(np.diff(best).sum()) / features)

    def _accumulate(self, lookup: _FeatureLookup, updates: list[tuple[int, Accumulator]]) -> None:
        for destination, accumulator in updates:
            class_cells = np.full(len(lookup.keys), -1)
            is_class_cell = self._cell_classes[lookup.cells] == destination
            class_cells[lookup.features[is_class_cell]] = lookup.cells[is_class_cell]
            class_cells[class_cells < 0] = self._add_cells(
                lookup.keys[class_cells < 0], destination
            )
            column = self._counts[:, _COLUMNS.index(accumulator)]
            column[class_cells] = np.minimum(
                column[class_cells] + lookup.feature_counts, _MAX_COUNT
            )
        limit = max(MIN_CELLS, CELLS_PER_DESTINATION * self._class_count)
        if self._cell_count > limit:
            self._prune_rare_features(limit * 3 // 4)

    def _set_cells(
        self, keys: NDArray[np.uint64], cell_classes: NDArray[np.uint16], counts: NDArray[np.uint32]
    ) -> None:
        self._keys, self._cell_classes, self._counts = keys, cell_classes, counts
        self._cell_count = len(keys)
        # Cell indices are packed as bytes: compact, and one join gathers an utterance's cells.
        cells = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[cells], return_index=True)
        packed, bounds = cells.astype("<i4").tobytes(), [*(4 * starts).tolist(), None]
        lists = (packed[start:end] for start, end in pairwise(bounds))
        self._cells_by_feature = defaultdict(bytes, zip(distinct.tolist(), lists, strict=True))

    def _add_cells(self, keys: NDArray[np.uint64], destination: int) -> IndexArray:
        start, end = self._cell_count, self._cell_count + len(keys)
        if end > len(self._keys):
            self._keys = np.pad(self._keys, (0, end))
            self._cell_classes = np.pad(self._cell_classes, (0, end))
            self._counts = np.pad(self._counts, ((0, end), (0, 0)))
        self._keys[start:end], self._cell_classes[start:end] = keys, destination
        self._cell_count = end
        for cell, key in enumerate(keys.tolist(), start):
            self._cells_by_feature[key] += cell.to_bytes(4, "little")
        return np.arange(start, end)

    def _prune_rare_features(self, cells: int) -> None:
        _, features = np.unique(self._keys[: self._cell_count], return_inverse=True)
        frequencies = np.bincount(features, self._counts[: self._cell_count].sum(axis=1))[features]
        kept = np.sort(np.argsort(frequencies, kind="stable")[-cells:])
        self._set_cells(self._keys[kept], self._cell_classes[kept], self._counts[kept])
