"""The default combiner: an ensemble of small neural networks over all word features."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from callrouter.confidence import storage
from callrouter.confidence.arrays import BoolArray, FloatingArray
from callrouter.confidence.features import Features, to_matrix

PRETRAINED_PATH = Path(__file__).with_name("combiner.msgpack.z")

ENSEMBLE_SIZE = 4
HIDDEN_SIZE = 48
L2_PENALTY = 1.5
"""Strong regularization, so that the networks generalize across domains and vocabularies."""
TRAINING_WORD_BUDGET = 600_000
MAX_EPOCHS = 30


@storage.storable
@dataclass(frozen=True, eq=False)
class Combiner:
    feature_names: tuple[str, ...]
    feature_min: FloatingArray
    feature_max: FloatingArray
    """The range of each feature in training. Inputs are clipped to it to avoid extrapolation."""
    hidden_weights: FloatingArray
    hidden_biases: FloatingArray
    weights: FloatingArray
    bias: float

    @classmethod
    def train(cls, features: Features, is_correct: BoolArray) -> Combiner:
        """Fit the ensemble to `features` and the `is_correct` label of each word."""
        values = to_matrix(features, list(features))
        mean, std = values.mean(axis=0), values.std(axis=0) + 0.05
        standardized = np.ascontiguousarray((values - mean) / std)
        networks = [_train_network(standardized, is_correct, seed) for seed in range(ENSEMBLE_SIZE)]
        # Concatenating hidden layers and averaging log odds gives one equivalent wider network.
        hidden = np.hstack([network.coefs_[0] for network in networks]) / std[:, None]
        return cls(
            tuple(features),
            values.min(axis=0),
            values.max(axis=0),
            hidden,
            np.hstack([network.intercepts_[0] for network in networks]) - mean @ hidden,
            np.hstack([network.coefs_[1][:, 0] for network in networks]) / ENSEMBLE_SIZE,
            float(np.mean([network.intercepts_[1] for network in networks])),
        )

    def compute_log_odds(self, features: Features) -> FloatingArray:
        """Return the ensemble's log odds that each word in `features` is correct."""
        values = to_matrix(features, self.feature_names).clip(self.feature_min, self.feature_max)
        hidden = np.maximum(values @ self.hidden_weights + self.hidden_biases, 0)
        return np.asarray(hidden @ self.weights + self.bias, np.float64)

    def compute_calibration_features(self, features: Features) -> Features:
        """Return `features`, a `constant`, and the ensemble's log odds as `network`.

        `network-1` and `network+1` are those of the adjacent words of the same utterance.
        """
        log_odds = self.compute_log_odds(features)
        return features | {
            "constant": np.ones_like(log_odds),
            "network": log_odds,
            "network-1": np.where(features["words before"] > 0, np.roll(log_odds, 1), log_odds),
            "network+1": np.where(features["words after"] > 0, np.roll(log_odds, -1), log_odds),
        }

    def predict_confidences(
        self, features: Features, calibration: Mapping[str, float] | None = None
    ) -> FloatingArray:
        """Return the probability that each word in `features` is correct.

        `calibration` weights the columns of `compute_calibration_features`.
        """
        if calibration:
            columns = self.compute_calibration_features(features)
            log_odds = np.sum([weight * columns[name] for name, weight in calibration.items()], 0)
        else:
            log_odds = self.compute_log_odds(features)
        probabilities: FloatingArray = (1 + np.tanh(log_odds / 2)) / 2
        return probabilities


def _train_network(values: FloatingArray, is_correct: BoolArray, seed: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(
        (HIDDEN_SIZE,),
        alpha=L2_PENALTY,
        batch_size=min(512, len(is_correct)),
        random_state=seed,
        warm_start=True,
    )
    epochs = min(math.ceil(TRAINING_WORD_BUDGET / len(is_correct)), MAX_EPOCHS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.set_params(learning_rate_init=0.003, max_iter=epochs).fit(values, is_correct)
        # Final epochs at a low learning rate converge the weights, which calibration needs.
        return network.set_params(learning_rate_init=0.0004, max_iter=2).fit(values, is_correct)


@cache
def load_pretrained_combiner() -> Combiner:
    return storage.deserialize_model(PRETRAINED_PATH.read_bytes(), Combiner)
