"""Semantic endpointing: the end-of-speech timeout depends on what has been said so far.

The weights were fitted on the Gridspace-Stanford Harper Valley corpus (Wu et al., CC BY 4.0).
"""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Literal

from callrouter.service.languages import load_language_data
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.redaction.triggers import load_introduction_lexicon

Completeness = Literal["empty", "introduction", "unfinished", "uncertain", "complete"]
"""`empty` is noise or a greeting. `unfinished` stops in mid-sentence, or is likely a fragment."""

END_OF_SPEECH_TIMEOUTS_MS: dict[Completeness, int] = {
    "empty": 3300,
    "introduction": 6000,  # the request has not begun, so this is the default no-input timeout
    "unfinished": 2500,
    "uncertain": 1000,
    "complete": 384,
}
WEIGHTS_PATH = Path(__file__).with_name("completeness.json")
WEIGHTS: dict[str, float] = json.loads(WEIGHTS_PATH.read_bytes())
"""A logistic regression of whether a pause ends the request, from `bench.endpointing --fit`."""
MIN_COMPLETE_PROBABILITY, MAX_UNFINISHED_PROBABILITY = 0.95, 0.3


def build_timeouts(end_ms: int | None) -> dict[Completeness, int]:
    """Return the end-of-speech timeouts. `end_ms` fixes all but the wait after a mere greeting."""
    if end_ms is None:
        return END_OF_SPEECH_TIMEOUTS_MS
    empty_ms = max(end_ms, END_OF_SPEECH_TIMEOUTS_MS["empty"])
    return {**dict.fromkeys(END_OF_SPEECH_TIMEOUTS_MS, end_ms), "empty": empty_ms}


def assess_request(pipeline: Pipeline, result: RoutingResult) -> Completeness:
    """Return how complete the utterance in `result` is as a request to the router of `pipeline`."""
    record, language = result.record, pipeline.models.language
    # A greeting that the router was trained to route counts as a request.
    if record.action not in ("offer", "route") and pipeline.is_greeting(record.words):
        return "introduction" if result.introduction else "empty"
    if ends_in_mid_sentence(result.response.transcript.split(), language):
        return "unfinished"
    features = extract_features(result, language)
    probability = 1 / (1 + math.exp(-sum(WEIGHTS[name] * features[name] for name in WEIGHTS)))
    if probability > MIN_COMPLETE_PROBABILITY:
        return "complete"
    return "unfinished" if probability < MAX_UNFINISHED_PROBABILITY else "uncertain"


def extract_features(result: RoutingResult, language: str) -> dict[str, float]:
    """Return the inputs of `WEIGHTS` for `result`. None depends on the wording of a request."""
    record, lexicon = result.record, load_introduction_lexicon(language)
    # An opener such as "my name is" remains in the record if the name was misrecognized.
    opener_word_count = len(lexicon.explicit_openers.find_indices(record.words))
    has_greeting = 0 in lexicon.greetings.find_indices(record.words)
    has_opening = bool(result.introduction or opener_word_count or has_greeting)
    confidence = record.confidence if record.action in ("offer", "route") else 0
    # Part of a misrecognized introduction can look like a request for a named person.
    if record.reason == "closed" or (record.reason == "person" and not result.introduction):
        confidence = 1
    return {
        "bias": 1,
        "confidence": confidence,
        # A fragment that ranks as a request has usually been misrecognized.
        "word confidence": fmean(record.word_confidences or [1]),
        # A few words after an opening are often a misrecognized name.
        "brevity after opening": has_opening / max(len(record.words) - opener_word_count, 1),
    }


def ends_in_mid_sentence(words: Sequence[str], language: str) -> bool:
    """Return whether the last of `words` calls for more, as an article or a filler does."""
    return bool(words) and words[-1] in _load_continuation_words(language)


@cache
def _load_continuation_words(language: str) -> frozenset[str]:
    text = load_language_data(language, "endpointing").get("continuation_words", "")
    return frozenset(text.split())
