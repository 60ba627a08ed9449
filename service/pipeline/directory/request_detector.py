"""A logistic regression that tells a spoken request for a person from an introduction or a topic.

`python -m bench.directory_fitting` writes its weights.
"""

import json
from collections.abc import Sequence
from importlib.resources import files
from math import log

from callrouter.service.languages.phrases import fold_accents
from callrouter.service.pipeline.directory.grammar import Tag
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.lexicon import collect_phrase_words
from callrouter.service.pipeline.directory.name_hypotheses import NameHypothesis
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.redaction.triggers import load_triggers

WEIGHTS_FILE = files(__package__) / "weights.json"
WEIGHTS: dict[str, float] = json.loads(WEIGHTS_FILE.read_bytes())
_MIN_POSTERIOR = 3e-4
"""Keeps the log odds finite where the decoder's lattice lacks a competitor."""


def is_person_request(features: dict[str, float]) -> bool:
    return sum(weight * features[name] for name, weight in WEIGHTS.items()) > 0


def compute_features(
    pipeline: Pipeline,
    index: DirectoryIndex,
    result: RoutingResult,
    requests: Sequence[NameHypothesis],
) -> dict[str, float]:
    """Return the detector's input for the first pass's `result` and the grammar's `requests`."""
    request_posterior = sum(each.posterior for each in requests)
    listed_posterior = sum(each.posterior for each in requests if each.tags[Tag.NAME])
    topic_word_confidence = max(_list_topic_confidences(pipeline, result), default=0)
    topic_confidence = result.record.confidence * topic_word_confidence

    def sum_posteriors(tag: Tag) -> float:
        return sum(each.posterior for each in requests if tag in each.tags)

    return {
        "bias": 1,
        "request_posterior": request_posterior,
        "request_log_odds": _compute_log_odds(request_posterior),
        "listed_log_odds": _compute_log_odds(listed_posterior),
        "cue_posterior": sum_posteriors(Tag.CUE),
        "department_posterior": sum_posteriors(Tag.DEPARTMENT),
        "topic_confidence": topic_confidence,
        # "Pay Ann Lee" has a topic before the name, and "try Ann Lee" has none.
        "mention_confidence": topic_confidence * sum_posteriors(Tag.OTHER),
        "has_directory": bool(index.directory.people),
    }


def _compute_log_odds(posterior: float) -> float:
    return log((posterior + _MIN_POSTERIOR) / (1 - posterior + _MIN_POSTERIOR))


def _list_topic_confidences(pipeline: Pipeline, result: RoutingResult) -> list[float]:
    """Return the confidence of each content word of `result`, or 0 if the router lacks the word."""
    language = pipeline.models.language
    function_words, phrase_words = (
        load_triggers(language).function_words,
        collect_phrase_words(language),
    )
    return [
        word.confidence * (fold_accents(word.word) in pipeline.allowlist.words)
        for word in result.response.words
        if fold_accents(word.word) not in function_words and word.word not in phrase_words
    ]
