"""Finds the secrets in a redacted English utterance that has no listed cue, with two linear models.

The first scores the utterance as a disclosure. The second scores each word as a secret, from that
score and from how unknown, rare and uncertain the word is. `python -m bench.fit_disclosure` writes
their weights.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np
from scipy.special import expit

from callrouter.learner.encoder import DEFAULT_ENCODER, Encoder
from callrouter.learner.trial import Utterance, Vector
from callrouter.service.domain.fingerprint import get_language_code
from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.numerals import get_numeral_parser
from callrouter.service.redaction.token_sequence import MASK
from callrouter.service.redaction.triggers import load_triggers

Features = dict[str, float]

WEIGHTS_FILE = files(__package__) / "disclosure_weights.json"
MIN_CUE_SCORE = 0.3
"""The utterance score, from about -1 to 1, that counts as a cue."""
MIN_SECRET_PROBABILITY = 0.12
MIN_UNKNOWN_SPOKEN_PROBABILITY = 0.05
"""For a spoken word outside the allowlist. Most are misrecognized, so learning loses little."""
MIN_WORD_COUNT = 3
"""A shorter utterance is a request or an answer."""

_LANGUAGE = "en"
_FIRST_WORD_TOKEN_ID = 1000


@dataclass(frozen=True)
class Disclosure:
    is_cue: bool = False
    """The utterance is so clearly a disclosure that it counts as a credential cue."""
    secret_words: frozenset[str] = frozenset()


NO_DISCLOSURE = Disclosure()


@dataclass(frozen=True)
class DisclosureWeights:
    embedding: Vector
    utterance: Features
    word: Features


@dataclass(frozen=True)
class DisclosureClassifier:
    encoder: Encoder
    weights: DisclosureWeights

    def detect_disclosure(self, utterance: Utterance, allowlist: Allowlist) -> Disclosure:
        """Return what the redacted `utterance` still discloses to the router of `allowlist`."""
        if len(utterance.words) < MIN_WORD_COUNT or utterance.vector is None:
            return NO_DISCLOSURE
        if allowlist.contains_phrase(utterance.words):
            return NO_DISCLOSURE
        score = float(self.weights.embedding @ utterance.vector) + _sum_weights(
            self.weights.utterance, extract_utterance_features(utterance.words)
        )
        secret_words = (
            utterance.words[index]
            for index, features in extract_word_features(utterance, allowlist, self.encoder, score)
            if self._is_secret(features)
        )
        return Disclosure(
            score >= MIN_CUE_SCORE, frozenset(secret_words if allowlist.has_router_words else ())
        )

    def _is_secret(self, features: Features) -> bool:
        is_unknown_spoken = features["is_speech"] and "is_unknown" in features
        threshold = MIN_UNKNOWN_SPOKEN_PROBABILITY if is_unknown_spoken else MIN_SECRET_PROBABILITY
        return bool(expit(_sum_weights(self.weights.word, features)) >= threshold)


def load_disclosure_classifier(encoder: Encoder, language: str) -> DisclosureClassifier | None:
    """Return the classifier, or None if it was not fitted for `encoder` and `language`."""
    is_supported = encoder.name == DEFAULT_ENCODER and get_language_code(language) == _LANGUAGE
    return DisclosureClassifier(encoder, _load_weights()) if is_supported else None


def extract_utterance_features(words: Sequence[str]) -> Features:
    """Return `words` and the bigrams of their classes, which outlast misrecognized words."""
    names = {*words, *map(" ".join, pairwise(_list_word_classes(words)))}
    return {"<bias>": 1.0} | dict.fromkeys(sorted(names), len(names) ** -0.5)


def extract_word_features(
    utterance: Utterance, allowlist: Allowlist, encoder: Encoder, score: float
) -> Iterator[tuple[int, Features]]:
    """Yield the index and features of each content word. `score` is that of `utterance`."""
    words, triggers = utterance.words, load_triggers(_LANGUAGE)
    number_indices = get_numeral_parser(_LANGUAGE).find_indices(words)
    classes = _list_word_classes(words)
    doubts = [1 - value for value in utterance.word_confidences] or [0.0] * len(words)
    unknown_indices = {
        index
        for index, word in enumerate(words)
        if not (word == MASK or word in allowlist.words or triggers.is_listed_word(word))
    } - number_indices
    for index, word in enumerate(words):
        if word == MASK or word in triggers.function_words:
            continue
        neighbours = [other for other in (index - 1, index + 1) if 0 <= other < len(words)]
        features = {
            "bias": 1.0,
            "score": score,
            "negative_score": min(score, 0.0),
            "is_speech": bool(utterance.word_confidences),
            "is_listed": triggers.is_listed_word(word),
            "is_inflected": bool(triggers.common_endings.fullmatch(word)),
            "is_participle": bool(triggers.verb_endings.fullmatch(word)),
            "is_plural": word.endswith("s"),
            "is_number": index in number_indices,
            "precedes_number": index + 1 in number_indices,
            "doubt": doubts[index],
            "neighbour_doubt": max((doubts[other] for other in neighbours), default=0.0),
            "has_unknown_neighbour": not unknown_indices.isdisjoint(neighbours),
            "known_bigram_count": sum(
                pair in allowlist.bigrams for pair in pairwise(words[max(index - 1, 0) : index + 2])
            ),
            f"before:{classes[index]}": 1.0,
            f"word:{word}": 1.0,
            f"after:{classes[index + 2]}": 1.0,
        }
        if index in unknown_indices:
            token_ids = encoder.get_token_ids(word)
            features |= {
                "is_unknown": 1.0,
                "unknown_doubt": doubts[index],
                "unknown_rarity": math.log(max([_FIRST_WORD_TOKEN_ID, *token_ids]))
                - math.log(_FIRST_WORD_TOKEN_ID),
                "unknown_is_split": len(token_ids) > 1,
            }
        yield index, features


def _list_word_classes(words: Sequence[str]) -> list[str]:
    """Return `words` between a start and an end symbol, with one symbol for all unlisted words."""
    triggers = load_triggers(_LANGUAGE)
    return ["^", *(w if w == MASK or triggers.is_listed_word(w) else "*" for w in words), "$"]


def _sum_weights(weights: Features, features: Features) -> float:
    return sum(weights.get(name, 0.0) * value for name, value in features.items())


@cache
def _load_weights() -> DisclosureWeights:
    data = json.loads(WEIGHTS_FILE.read_bytes())
    return DisclosureWeights(np.array(data.pop("embedding"), np.float32), **data)
