"""The answer classifier: a multinomial logistic regression that abstains when it is unsure.

It runs once for each presented option, with the same weights. `python -m bench.fit_answers`
writes them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from callrouter.service.pipeline.answers.features import AnswerEvidence, AnswerFeatures

AnswerType = Literal[
    "option", "ambiguous_yes", "refusal", "request", "repeat", "wait", "person", "unclear"
]

WEIGHTS_FILE = files(__package__) / "weights.json"
WEIGHTS_VERSION = 1
"""Changes with the meaning of the features or the labels."""
LABELS = (
    *("option", "addition", "rival", "ambiguous_yes", "refusal", "correction", "request"),
    *("repeat", "wait", "person", "unclear"),
)
"""`addition` accepts the option and makes a new request, `correction` refuses and makes one, and
`rival` selects another of the presented options."""
MIN_SELECTION_PROBABILITY = 0.7
"""Higher than `MIN_PROBABILITY`, because a selection transfers the call and trains the router."""
MIN_PROBABILITY = 0.45


@dataclass(frozen=True)
class ParsedAnswer:
    answer_type: AnswerType
    option_index: int | None = None
    """The zero-based index among the presented options."""
    is_new_request: bool = False
    """Whether the utterance is a new request. A refusal can be one: "no, I said billing"."""
    additional_option_index: int | None = None
    """The option that is accepted along with a new request: "yes, and I also need to pay"."""
    negated_ids: frozenset[str] = field(default=frozenset(), compare=False)
    """The destinations that the utterance negates, presented or not."""


UNCLEAR = ParsedAnswer("unclear")
NEW_REQUEST = ParsedAnswer("request", is_new_request=True)

_COMMAND_TYPES: tuple[AnswerType, ...] = ("ambiguous_yes", "repeat", "wait", "person")


def predict_answer(evidence: AnswerEvidence) -> ParsedAnswer:
    """Return the most probable answer for `evidence`, or `UNCLEAR` if it is not probable enough.

    The result may select a negated option, so only `interpret_answer` calls this.
    """
    views = [_predict_labels(evidence.extract_features(id)) for id in evidence.option_ids]
    acceptances = [view["option"] + view["addition"] for view in views]
    index = int(np.argmax(acceptances))
    if acceptances[index] - sum(np.delete(acceptances, index)) / 2 >= MIN_SELECTION_PROBABILITY:
        if views[index]["addition"] > views[index]["option"]:
            return replace(NEW_REQUEST, additional_option_index=index)
        return ParsedAnswer("option", index)
    mean = {label: sum(view[label] for view in views) / len(views) for label in LABELS}
    is_request = mean["correction"] + mean["request"] > mean["refusal"]
    candidates = {ParsedAnswer(label): mean[label] for label in _COMMAND_TYPES} | {
        ParsedAnswer("refusal", is_new_request=is_request): mean["refusal"] + mean["correction"],
        NEW_REQUEST: mean["request"] + mean["addition"],
    }
    answer = max(candidates, key=candidates.__getitem__)
    if candidates[answer] >= MIN_PROBABILITY:
        return answer
    return NEW_REQUEST if mean["correction"] + mean["request"] >= MIN_PROBABILITY else UNCLEAR


def _predict_labels(features: AnswerFeatures) -> dict[str, float]:
    weights = _load_weights()
    logits = sum(weights[name] * value for name, value in features.items() if name in weights)
    return dict(zip(LABELS, softmax(logits).tolist(), strict=True))


@cache
def _load_weights() -> Mapping[str, NDArray[np.float64]]:
    """Return each feature's weights, in the order of `LABELS`."""
    data = json.loads(WEIGHTS_FILE.read_text("utf-8"))
    if data["version"] != WEIGHTS_VERSION:
        raise ValueError(f"{WEIGHTS_FILE} has version {data['version']}, not {WEIGHTS_VERSION}")
    return {
        name: np.array([by_label.get(label, 0.0) for label in LABELS])
        for name, by_label in data["weights"].items()
    }
