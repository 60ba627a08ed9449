"""The fitted weights of the scorer and the off-topic model. `bench.learner_fitting` writes them."""

import json
from enum import IntEnum
from importlib.resources import files

import numpy as np

from callrouter.learner.ranker import Float64Array

WEIGHTS_FILE = files(__package__) / "weights.json"


def load_weights(model_name: str, features: type[IntEnum]) -> Float64Array:
    """Return the weight of each of `features` in the model `model_name`, or 0 if it is unused."""
    weights = json.loads(WEIGHTS_FILE.read_bytes())[model_name]
    return np.array([weights.get(feature.name, 0.0) for feature in features])
