"""What the fits share: a scenario's router, the weights of samples, and the weights file."""

import json
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from bench.learner_fitting.scenarios import Scenario, get_encoder
from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.default.feature_matrix import FeatureMatrix
from callrouter.learner.default.kernel_ranker import KernelRanker
from callrouter.learner.priors import Priors
from callrouter.learner.ranker import Feedback, Float64Array
from callrouter.learner.trial import Utterance
from callrouter.learner.weights import WEIGHTS_FILE

OFF_TOPIC_WEIGHT = 0.2
GOOD_REJECTION_RATE = 0.02
"""The off-topic model's intercept is set to reject this fraction of all groups' good calls."""
BUSINESS_GROUP_WEIGHT = 3
"""Most new routers resemble the two groups of businesses."""

Samples = dict[str, list[Float64Array]]
"""By group."""


class ScenarioRouter:
    def __init__(self, scenario: Scenario) -> None:
        self.ranker, self.class_indices = KernelRanker(), dict[str, int]()
        for utterance, name in scenario.examples:
            self.learn_example(utterance, name)
        self.priors, self.titles = None, {}
        if scenario.titles:
            priors = Priors.from_titles(scenario.titles, get_encoder(), normalize_text)
            self.priors, self.titles = priors.index_by_class(self.class_indices), priors.titles

    def learn_example(self, utterance: Utterance, name: str) -> None:
        index = self.class_indices.setdefault(name, len(self.class_indices))
        self.ranker.learn_example(utterance, index, 1)

    def learn_answer(self, utterance: Utterance, expected: int, offered: list[int]) -> None:
        feedback = Feedback(expected if expected in offered else None, offered, "", 1, False)
        self.ranker.learn_call(utterance, feedback, len(offered))

    def learn_earlier_calls(self, scenario: Scenario, scorer_weights: Float64Array) -> None:
        for utterance, name in scenario.earlier_calls:
            order = np.argsort(-scorer_weights @ self.compute_features(utterance).values)
            self.learn_answer(utterance, self.class_indices[name], order[: scenario.k].tolist())

    def compute_features(self, utterance: Utterance) -> FeatureMatrix:
        features = self.ranker.compute_features(utterance, self.priors)
        assert features
        return features


def weight_samples(samples: Samples) -> Float64Array:
    """Return sample weights that sum to 1 per group, or to `BUSINESS_GROUP_WEIGHT`."""
    totals = [BUSINESS_GROUP_WEIGHT if "business" in group else 1 for group in samples]
    sizes = [len(rows) for rows in samples.values()]
    return np.repeat(np.divide(totals, sizes), sizes)


def name_weights(features: type[IntEnum], weights: Sequence[float]) -> dict[str, float]:
    return {feature.name: round(weights[feature], 3) for feature in features if weights[feature]}


def report_weights(models: dict[str, dict[str, float]], update: bool) -> None:
    """Print `models`. With `update`, replace them in the shipped weights, and keep the others."""
    print(json.dumps(models, indent=2))
    if update:
        document = json.loads(WEIGHTS_FILE.read_bytes()) | models
        Path(str(WEIGHTS_FILE)).write_text(json.dumps(document, indent=2) + "\n")
