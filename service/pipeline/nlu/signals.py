"""Detects what the routing rules act on: pinned phrases, emergencies and system intents.

Each detector is a logistic regression over a segment's similarities to the language's prototypes
and to the operator's examples. Callers' feedback changes neither, so it cannot hide an emergency.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from math import log1p

from callrouter.service.pipeline.nlu.example_index import ExampleIndex
from callrouter.service.pipeline.nlu.features import RequestFeatures
from callrouter.service.pipeline.nlu.linear_models import FeatureValues, ModelName, compute_logit
from callrouter.service.pipeline.nlu.prototypes import SAME_TOPIC_SIMILARITY
from callrouter.service.pipeline.nlu.scoring import Ranking, ScoredSegment
from callrouter.service.pipeline.nlu.system_intents import (
    SystemIntent,
    is_agent_request,
    match_system_intent,
)

_SIMILARITY_FEATURES = ("threat", "urgent", "routine", "priority_example", "ordinary_example")
_DUPLICATE_SIMILARITY = 0.9
"""A negated emergency is certain only this close to a known one: the encoder barely separates "no
chest pain" from "chest pain"."""


@dataclass(frozen=True)
class Emergency:
    destination_id: str | None = None
    """The priority destination that may apply."""
    is_nearest: bool = False
    """Whether that destination has the example that is nearest to the request."""
    is_covered: bool = False
    """Whether that destination handles this kind of emergency."""
    is_certain: bool = False
    """Whether that destination applies beyond doubt."""
    is_life_threat: bool = False


@dataclass(frozen=True)
class Signals:
    emergency: Emergency = Emergency()
    pinned_id: str | None = None
    """The destination whose pinned phrase the caller said."""
    negated_ids: Set[str] = frozenset()
    system_intent: SystemIntent | None = None
    system_intent_id: str | None = None
    """The destination that handles `system_intent`."""

    @property
    def urgent_id(self) -> str | None:
        return self.emergency.destination_id


def detect_signals(
    features: RequestFeatures, ranking: Ranking, example_index: ExampleIndex, is_calibrated: bool
) -> Signals:
    """Return the signals of a request, given its `features` and its `ranking`.

    `is_calibrated` is False for a learner whose confidence means nothing for an unseen request.
    """
    rows = compute_detector_features(features, ranking, example_index)
    pinned_id = _find_pinned_id(features, example_index)
    intent = None if pinned_id else _detect_system_intent(features, rows[0], is_calibrated)
    if intent:
        handler_ids = example_index.system_intent_ids[intent]
        handler_id = next((id for id in ranking.probabilities if id in handler_ids), None)
        return Signals(system_intent=intent, system_intent_id=handler_id)
    emergency = _detect_emergency(features, ranking, rows, example_index)
    return Signals(emergency, pinned_id, features.negated_ids)


def compute_detector_features(
    features: RequestFeatures, ranking: Ranking, example_index: ExampleIndex
) -> list[FeatureValues]:
    """Return the detectors' input for each segment of `ranking`."""
    shared_features = {
        "confidence": ranking.top_segment.decision.confidence,
        "priority_probability": sum(ranking.probabilities[id] for id in example_index.priority_ids),
        "asks_for_agent": is_agent_request(features.phrases),
        "log_content_count": log1p(sum(phrase.is_content for phrase in features.phrases)),
    }
    return [
        {
            **shared_features,
            **scored.feature_values,
            **example_index.prototypes.compute_category_similarities(scored.vector),
            "threat_score": example_index.prototypes.compute_threat_score(scored.vector),
            **example_index.compute_group_similarities(scored.vector),
        }
        for scored in ranking.segments
    ]


def _detect_system_intent(
    features: RequestFeatures, row: FeatureValues, is_calibrated: bool
) -> SystemIntent | None:
    """Return the system intent of the full utterance, whose detector input is `row`."""
    intent = match_system_intent(features.phrases)
    if intent == "vague":  # unless the operator gave an example of it
        is_example = row["similarity"] >= max(SAME_TOPIC_SIMILARITY, row["vague"])
        return None if is_example else intent
    if intent or not is_calibrated:
        return intent
    emergency_similarity = max(row["threat"], row["urgent"])
    candidates: Sequence[SystemIntent] = ("person", "vague")
    for intent in candidates:
        if row[intent] > emergency_similarity and compute_logit(intent, row) > 0:
            return intent
    return None


def _detect_emergency(
    features: RequestFeatures,
    ranking: Ranking,
    rows: Sequence[FeatureValues],
    example_index: ExampleIndex,
) -> Emergency:
    offset = example_index.prototypes.similarity_offset
    rows = [{**row, **{name: row[name] - offset for name in _SIMILARITY_FEATURES}} for row in rows]

    def find_segment(model: ModelName) -> ScoredSegment | None:
        """Return the segment on which `model` fires most strongly, or None if it fires on none."""
        logits = [compute_logit(model, row) for row in rows]
        return ranking.segments[logits.index(max(logits))] if max(logits) > 0 else None

    threat = find_segment("life_threat")
    if not example_index.priority_ids or not (scored := threat or find_segment("urgent")):
        return Emergency(is_life_threat=bool(threat))
    id, similarity = example_index.find_nearest(scored.vector, example_index.priority_ids)
    # On a router with nothing for a threat to life, the least unlikely destination ranks high.
    is_likely = not threat and ranking.probabilities[id] > 0.5
    is_covered = is_likely or similarity - offset >= SAME_TOPIC_SIMILARITY
    if threat and not is_covered and example_index.life_threat_ids:
        id, similarity = example_index.find_nearest(scored.vector, example_index.life_threat_ids)
        is_covered = True
    is_affirmed = id not in features.negated_ids
    threat_similarity = example_index.prototypes.compute_similarity("threat", scored.vector)
    is_known = max(similarity, threat_similarity) >= _DUPLICATE_SIMILARITY
    is_plain = not any(clause.has_negation or clause.is_resolved for clause in features.clauses)
    is_certain = is_covered and is_affirmed and (is_plain or is_known)
    return Emergency(
        id,
        is_nearest=is_affirmed and similarity >= scored.similarity,
        is_covered=is_covered,
        is_certain=is_certain and bool(find_segment("certain_emergency")),
        is_life_threat=bool(threat),
    )


def _find_pinned_id(features: RequestFeatures, example_index: ExampleIndex) -> str | None:
    """Return the destination of a pinned phrase that is neither refused nor corrected."""
    retracted_indices: set[int] = set()
    for clause in features.clauses:
        if clause.is_refusal:
            retracted_indices.update(range(clause.start + 1, clause.stop))
        if "repair" in clause.connectives and clause.content_word_count:
            retracted_indices.update(range(clause.start))
    matches = example_index.find_pinned_phrases(features.utterance.words)
    return next((id for start, id in matches if start not in retracted_indices), None)
