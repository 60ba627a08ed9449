"""Local models, fitted to the exemplars nearest to each request and never stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from callrouter.learner.default.exemplars import QUANTIZATION_SCALE, ExemplarBuffer
from callrouter.learner.ranker import Float64Array, IndexArray
from callrouter.learner.trial import Vector

NEIGHBOUR_COUNT = 40
"""The cost of the linear solves is cubic in this count."""
_SHRINKAGE = 0.5
"""Regularizes the whitening. It is about the variance of one request around its class centroid."""
_LABEL_NOISE = 0.1
"""Regularizes the regression: about one answer in ten is ambiguous or careless."""
_DENSITY_CONCENTRATION = 8
"""An exemplar's density falls by e for each 1/8 of cosine, so only paraphrases count."""
_MIN_ACCEPTED_DENSITY = 0.05
"""Bounds the refusal odds where no accepted request is near."""

ClassBuffers = Sequence[tuple[int, ExemplarBuffer]]


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The exemplars nearest to one request. Each array has one row per exemplar."""

    embeddings: Vector
    classes: IndexArray
    cosines: Vector
    weights: Vector

    @classmethod
    def find_nearest(cls, buffers: ClassBuffers, embedding: Vector) -> Self:
        """Return the `NEIGHBOUR_COUNT` exemplars in `buffers` that are nearest to `embedding`."""
        buffers = buffers or [(0, ExemplarBuffer.create_empty(len(embedding)))]
        quantized = np.concatenate([buffer.embeddings for _, buffer in buffers])
        cosines = np.einsum("ij,j->i", quantized, embedding / np.float32(QUANTIZATION_SCALE))
        classes = np.repeat([index for index, _ in buffers], [len(buffer) for _, buffer in buffers])
        weights = np.concatenate([buffer.weights for _, buffer in buffers])
        # A stable sort, because argpartition breaks ties differently on different processors.
        rows = np.argsort(-cosines, kind="stable")[:NEIGHBOUR_COUNT]
        embeddings = quantized[rows] / np.float32(QUANTIZATION_SCALE)
        return cls(embeddings, classes[rows], cosines[rows], weights[rows])

    def compute_whitened_cosines(self, centroids: Vector, embedding: Vector) -> Vector:
        """Return the cosines of `embedding` to `centroids`, whitened by the within-class scatter.

        Coffee orders vary in size whatever the drink, so that direction should count for less. This
        is linear discriminant analysis with shrinkage (Friedman, 1989).
        """
        residuals = (self.embeddings - centroids[self.classes]) * np.sqrt(self.weights)[:, None]
        rows = np.vstack([centroids, embedding])
        # By Woodbury's identity, which needs a row for each residual and not for each dimension.
        projections = rows @ residuals.T
        corrections = projections @ np.linalg.inv(_add_ridge(residuals @ residuals.T, _SHRINKAGE))
        norms = np.sqrt(np.vecdot(rows, rows) - np.vecdot(corrections, projections) + 1e-6)
        products = centroids @ embedding - corrections[:-1] @ projections[-1]
        return np.asarray(products / (norms[:-1] * norms[-1]))

    def predict_membership(
        self, refused: "Neighbours | None", class_count: int
    ) -> tuple[Float64Array, Float64Array]:
        """Return each class's membership at the request, and its change given `refused`.

        This is Gaussian process regression (Rasmussen and Williams, 2006, chapter 2). Unlike a
        centroid, it can represent a destination that covers several unrelated topics. A refusal
        observes 0 for its own class, and says nothing of the others.
        """
        scales = np.sqrt(self.weights)
        # One column for the request, and then one for each refusal.
        covariances = (scales * np.exp(self.cosines - 1))[:, None]
        if refused:
            covariances = np.hstack([covariances, self._compute_covariances(refused)])
        solutions = np.linalg.solve(
            _add_ridge(self._compute_covariances(self), _LABEL_NOISE), covariances
        )
        influences = scales[:, None] * solutions
        membership = _sum_by_class(self.classes, influences[:, 0], class_count)
        if not refused:
            return membership, np.zeros(class_count)

        # The refusals' posterior, given the accepted requests, is the prior for their own zeros.
        means = (influences[:, 1:] * (self.classes[:, None] == refused.classes)).sum(axis=0)
        explained = covariances[:, 1:].T @ solutions
        to_request = np.sqrt(refused.weights) * np.exp(refused.cosines - 1) - explained[:, 0]
        within_class = refused._compute_covariances(refused) - explained[:, 1:]
        within_class *= refused.classes[:, None] == refused.classes
        changes = -to_request * np.linalg.solve(_add_ridge(within_class, _LABEL_NOISE), means)
        return membership, _sum_by_class(refused.classes, changes, class_count)

    def compute_density(self, class_count: int) -> Float64Array:
        """Return each class's kernel density at the request."""
        densities = self.weights * np.exp(_DENSITY_CONCENTRATION * (self.cosines - 1))
        return _sum_by_class(self.classes, densities, class_count)

    def _compute_covariances(self, other: "Neighbours") -> Vector:
        """Return the kernel between these exemplars and `other`, scaled by their weights."""
        scales = np.sqrt(np.outer(self.weights, other.weights))
        return np.asarray(np.exp(self.embeddings @ other.embeddings.T - 1) * scales)


def compute_refusal_odds(
    accepted: Neighbours, refused: Neighbours, class_count: int
) -> Float64Array:
    """Return, per class, the log of 1 plus the odds that a request here is refused."""
    accepted_density = accepted.compute_density(class_count) + _MIN_ACCEPTED_DENSITY
    return np.log1p(refused.compute_density(class_count) / accepted_density)


def _sum_by_class(classes: IndexArray, values: Vector, class_count: int) -> Float64Array:
    return np.asarray(np.bincount(classes, values, class_count), np.float64)


def _add_ridge(gram: Vector, ridge: float) -> Vector:
    return np.asarray(gram + ridge * np.eye(len(gram), dtype=np.float32))
