"""Per-class statistics: centroids, n-gram counts and exemplars."""

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointError, CheckpointReader
from callrouter.learner.default.embedding import SKETCH_SIZE, EncodedUtterance
from callrouter.learner.default.exemplars import (
    DUPLICATE_SIMILARITY,
    ExemplarStore,
    compute_class_capacity,
    load_exemplars,
    save_exemplars,
)
from callrouter.learner.default.ngram_counts import NgramCounts
from callrouter.learner.ranker import IndexArray, remap_rows
from callrouter.learner.trial import Vector

_MIN_NGRAM_WEIGHT = 0.5
"""N-gram counts are integers, so they include a request only at or above this weight."""


def compute_cosines(centroids: Vector, embeddings: Vector) -> Vector:
    """Return the cosines of one or more unit `embeddings` to each row of `centroids`."""
    return np.asarray(embeddings @ centroids.T / (np.sqrt(np.vecdot(centroids, centroids)) + 1e-9))


class ClassStatistics:
    def __init__(self) -> None:
        self.centroids = np.zeros((0, 0), np.float32)
        self._example_directions = np.zeros((0, 0), np.float32)
        """Unit vectors, derived from the exemplars. Zero for a destination without examples."""
        self.counts = np.zeros(0)
        """The total weight of each destination's examples and confirmed requests."""
        self.exemplars: list[ExemplarStore] = []
        self.text_ngrams, self.phone_ngrams = NgramCounts("spelling"), NgramCounts("sounds")

    def validate_dimension(self, request: EncodedUtterance) -> None:
        if self.exemplars and len(request.embedding) != self.centroids.shape[1]:
            raise ValueError(
                f"the sentence vector has {len(request.embedding) - SKETCH_SIZE} dimensions, "
                f"but the model learned from {self.centroids.shape[1] - SKETCH_SIZE}"
            )

    def compute_example_cosines(self, embedding: Vector) -> Vector:
        """Return the cosine of `embedding` to the mean example of each class.

        A class without examples is represented by its centroid.
        """
        cosines = self._example_directions @ embedding
        return np.where(cosines, cosines, compute_cosines(self.centroids, embedding))

    def add_example(self, request: EncodedUtterance, destination: int) -> None:
        store = self.exemplars[destination]
        store.refused.pop(request.embedding)
        call_weight = store.confirmed.pop(request.embedding)
        store.examples.append(request.embedding)
        self._reweight_request(request, destination, call_weight, 1)
        self._example_directions[destination] = store.examples.compute_mean_direction()

    def add_phone_ngrams(self, request: EncodedUtterance, destination: int) -> None:
        self.phone_ngrams.add(request.phone_ngrams, destination)

    def set_confirmed_weight(
        self, request: EncodedUtterance, destination: int, weight: float
    ) -> None:
        """Set the `weight` of `request` among the confirmed exemplars. Weight 0 removes it."""
        confirmed = self.exemplars[destination].confirmed
        old_weight = confirmed.pop(request.embedding)
        if weight:
            confirmed.append(request.embedding, weight)
        if old_weight or weight:
            self._reweight_request(request, destination, old_weight, float(np.float32(weight)))

    def set_refused_weight(
        self, request: EncodedUtterance, destination: int, weight: float
    ) -> None:
        """Set the `weight` of `request` among the refused exemplars, unless it is an example."""
        store, embedding = self.exemplars[destination], request.embedding
        store.refused.pop(embedding)
        if weight and (store.examples.compute_cosines(embedding) < DUPLICATE_SIMILARITY).all():
            store.refused.append(embedding, weight)
            store.trim(compute_class_capacity(len(self.exemplars)))

    def resize(self, class_count: int, dimension: int) -> None:
        old_count = len(self.exemplars)
        added_count = class_count - old_count
        self.centroids = np.pad(
            self.centroids.reshape(old_count, dimension), ((0, added_count), (0, 0))
        )
        directions = self._example_directions.reshape(old_count, dimension)
        self._example_directions = np.pad(directions, ((0, added_count), (0, 0)))
        self.counts = np.pad(self.counts, (0, added_count))
        self.exemplars += [ExemplarStore.create_empty(dimension) for _ in range(added_count)]
        self.text_ngrams.resize(class_count)
        self.phone_ngrams.resize(class_count)
        if compute_class_capacity(class_count) < compute_class_capacity(old_count):
            self._trim_exemplars()

    def remap_classes(self, class_indices: IndexArray) -> None:
        sums = remap_rows(self.centroids * self.counts[:, None], class_indices)
        self.counts = remap_rows(self.counts, class_indices)
        self.centroids = (sums / np.maximum(1, self.counts)[:, None]).astype(np.float32)
        self.exemplars = [
            ExemplarStore.merge_stores(
                [self.exemplars[old] for old in np.flatnonzero(class_indices == new)]
            )
            for new in range(len(self.counts))
        ]
        self._trim_exemplars()
        self.text_ngrams.remap_classes(class_indices)
        self.phone_ngrams.remap_classes(class_indices)

    def save(self) -> Arrays:
        return {
            "means": self.centroids,
            "counts": self.counts,
            **save_exemplars(self.exemplars, self.centroids.shape[1]),
            **self.text_ngrams.save(),
            **self.phone_ngrams.save(),
        }

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        self.centroids = checkpoint.read_array(
            "means", np.float32, (class_count, None), -1.01, 1.01
        )
        if class_count and self.centroids.shape[1] <= SKETCH_SIZE:
            raise CheckpointError("the model's 'means' are too short to hold a sentence vector")
        self.counts = checkpoint.read_array("counts", np.float64, (class_count,), 0, 2**50)
        self.exemplars = load_exemplars(checkpoint, class_count, self.centroids.shape[1])
        self._update_example_directions()
        self.text_ngrams.load(checkpoint, class_count)
        self.phone_ngrams.load(checkpoint, class_count)

    def _reweight_request(
        self, request: EncodedUtterance, destination: int, old_weight: float, new_weight: float
    ) -> None:
        """Change the weight of `request` in the centroid and n-gram counts of `destination`."""
        count = max(1, self.counts[destination] + new_weight - old_weight)
        self.counts[destination] = count
        centroid = self.centroids[destination]
        centroid += (request.embedding - centroid) * np.float32((new_weight - old_weight) / count)
        centroid.clip(-1, 1, out=centroid)
        for counts, ngrams in (
            (self.text_ngrams, request.text_ngrams),
            (self.phone_ngrams, request.phone_ngrams),
        ):
            if old_weight < _MIN_NGRAM_WEIGHT <= new_weight:
                counts.add(ngrams, destination)
            elif new_weight < _MIN_NGRAM_WEIGHT <= old_weight:
                counts.subtract(ngrams, destination)
        self.exemplars[destination].trim(compute_class_capacity(len(self.exemplars)))

    def _trim_exemplars(self) -> None:
        for store in self.exemplars:
            store.trim(compute_class_capacity(len(self.exemplars)))
        self._update_example_directions()

    def _update_example_directions(self) -> None:
        directions = [store.examples.compute_mean_direction() for store in self.exemplars]
        self._example_directions = np.array(directions, np.float32).reshape(self.centroids.shape)
