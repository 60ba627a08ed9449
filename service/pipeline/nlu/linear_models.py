"""The fitted weights of the NLU's linear models. `python -m bench.nlu_fitting` writes them."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

ModelName = Literal[
    "segment", "second_request", "life_threat", "urgent", "certain_emergency", "person", "vague"
]
FeatureValues = Mapping[str, float]

WEIGHTS_FILE = files(__package__) / "weights.json"
WEIGHTS: dict[ModelName, dict[str, float]] = json.loads(WEIGHTS_FILE.read_bytes())
"""Each model's weight by feature name, and its `bias`."""


def compute_logit(model: ModelName, features: FeatureValues) -> float:
    """Return the weighted sum of `features` under `model`. A detector fires if it is positive."""
    return sum(
        weight if name == "bias" else weight * features[name]
        for name, weight in WEIGHTS[model].items()
    )
