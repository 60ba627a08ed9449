"""A decision tree as plain arrays, so that using it needs neither scikit-learn nor pickle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence.arrays import BoolArray, FloatingArray, IntegerArray
from callrouter.confidence.features import Features, to_matrix
from callrouter.confidence.storage import storable

MIN_SAMPLES_SPLIT = 201
"""The paper stops growing at a node of 200 words or fewer."""
MIN_SAMPLES_LEAF = 20


@storable
@dataclass(frozen=True, eq=False)
class DecisionTree:
    """The paper's combiner: a word's confidence is the fraction of correct words in its leaf."""

    feature_names: tuple[str, ...]
    columns: IntegerArray
    thresholds: FloatingArray
    children: IntegerArray
    """Each node's left and right child. A leaf has -1 for both."""
    probabilities: FloatingArray

    @classmethod
    def train(cls, features: Features, is_correct: BoolArray, names: Sequence[str]) -> DecisionTree:
        from sklearn.tree import DecisionTreeClassifier

        classifier = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_split=MIN_SAMPLES_SPLIT,
            min_samples_leaf=MIN_SAMPLES_LEAF,
            random_state=0,
        )
        tree = classifier.fit(to_matrix(features, names), is_correct).tree_
        children = np.column_stack([tree.children_left, tree.children_right])
        # Laplace smoothing ranks a large pure leaf above a small one.
        probabilities = (tree.value[:, 0, 1] * tree.n_node_samples + 1) / (tree.n_node_samples + 2)
        return cls(
            tuple(names), tree.feature.clip(0), tree.threshold.copy(), children, probabilities
        )

    def predict_confidences(self, features: Features) -> FloatingArray:
        values = to_matrix(features, self.feature_names)
        words, nodes = np.arange(len(values)), np.zeros(len(values), dtype=np.int64)
        while (inner := self.children[nodes, 0] >= 0).any():
            sides = values[words, self.columns[nodes]] > self.thresholds[nodes]
            nodes = np.where(inner, self.children[nodes, sides.astype(int)], nodes)
        return self.probabilities[nodes]
