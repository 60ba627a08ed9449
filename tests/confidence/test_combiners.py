import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from callrouter.confidence import storage
from callrouter.confidence.combiner import Combiner
from callrouter.confidence.decision_tree import MIN_SAMPLES_LEAF, DecisionTree
from callrouter.confidence.features import to_matrix
from callrouter.confidence.metrics import compute_calibration_error


def generate_dataset(seed, size=6000):
    """Return features, labels and true probabilities that depend on a feature interaction."""
    random = np.random.default_rng(seed)
    features = {"a": random.normal(size=size), "b": random.normal(50, 10, size)}
    probabilities = 1 / (1 + np.exp(-features["a"] * (features["b"] - 50) / 4))
    features |= dict.fromkeys(("whisper", "odds"), np.zeros(size))
    return features, random.random(size) < probabilities, probabilities


def test_decision_tree_matches_scikit_learn():
    features, is_correct, _ = generate_dataset(0)
    actual = storage.deserialize_model(
        storage.serialize_model(DecisionTree.train(features, is_correct, "ab")), DecisionTree
    )
    reference_model = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_split=201,
        min_samples_leaf=MIN_SAMPLES_LEAF,
        random_state=0,
    ).fit(to_matrix(features, "ab"), is_correct)
    held_out = generate_dataset(1)[0]
    assert (
        actual.predict_confidences(held_out)
        == actual.probabilities[reference_model.apply(to_matrix(held_out, "ab"))]
    ).all()
    assert actual.predict_confidences(held_out) == pytest.approx(
        reference_model.predict_proba(to_matrix(held_out, "ab"))[:, 1], abs=1 / MIN_SAMPLES_LEAF
    )


def test_combiner_is_calibrated_and_clips_outliers():
    combiner = Combiner.train(*generate_dataset(0, 20_000)[:2])
    features, is_correct, probabilities = generate_dataset(1)
    assert np.abs(combiner.predict_confidences(features) - probabilities).mean() < 0.08
    assert compute_calibration_error(combiner.predict_confidences(features), is_correct) < 0.05
    outliers = generate_dataset(2, 2)[0] | {"a": np.array([0.1, 0.1]), "b": np.array([200, 900])}
    far, farther = combiner.predict_confidences(outliers)
    assert far == pytest.approx(farther)
