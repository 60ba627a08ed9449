"""The scoring stage: the only code in the service that computes a destination's probability.

The learner scores and calibrates each segment of a request. The ranking is the mixture of those
distributions, weighted by a log-linear model of which segment carries the request.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

from callrouter.learner.trial import Decision, Span, Utterance
from callrouter.service.pipeline.nlu.features import EncodedSegment, RequestFeatures
from callrouter.service.pipeline.nlu.linear_models import FeatureValues, compute_logit

_CONFIDENCE_FLOOR = 0.01
"""Keeps the logarithm finite, so that grammar can still prefer an off-topic segment."""
_MIN_WEIGHT = 0.25
"""Reranking a lighter segment changes too little to be worth an encoding."""


@dataclass(frozen=True)
class ScoredSegment(EncodedSegment):
    decision: Decision
    """The learner's decision, with an option for every destination."""

    @property
    def top_id(self) -> str:
        return self.decision.options[0].destination

    @cached_property
    def probabilities(self) -> Mapping[str, float]:
        return {option.destination: option.probability for option in self.decision.options}

    @cached_property
    def feature_values(self) -> FeatureValues:
        return {
            **self.segment.features,
            "similarity": self.similarity,
            "log_confidence": log(self.decision.confidence + _CONFIDENCE_FLOOR),
        }


@dataclass(frozen=True)
class Ranking:
    probabilities: Mapping[str, float]
    """The probability of every destination, by id, most probable first."""
    segments: Sequence[ScoredSegment]
    """The first is the full utterance."""
    top_segment: ScoredSegment
    """The segment that carries the request."""
    training_segment: ScoredSegment
    """What a confirmed call trains on. If the options come from several segments it spans them
    all, so that no segment gets another's label."""
    second_id: str | None = None
    """The destination of a second request in the same utterance."""

    @property
    def focus_spans(self) -> tuple[Span, ...]:
        """The spans of `training_segment` in the transcript. Empty if it is the full transcript."""
        is_full = self.training_segment is self.segments[0]
        return () if is_full else self.training_segment.segment.spans


def score_request(features: RequestFeatures, decide: Callable[[Utterance], Decision]) -> Ranking:
    """Return the ranking for `features`. `decide` is the learner, and ranks every destination."""
    segments = [
        ScoredSegment(each.segment, each.utterance, each.similarity, decide(each.utterance))
        for each in features.segments
    ]
    return _mix_segments(segments)


def rescore_request(ranking: Ranking, decide: Callable[[ScoredSegment], Decision]) -> Ranking:
    """Return `ranking` with the decisions of `decide` for the segments that carry weight."""
    return _mix_segments(
        [
            replace(each, decision=decide(each)) if weight >= _MIN_WEIGHT else each
            for weight, each in _weight_segments(ranking.segments)
        ]
    )


def _weight_segments(segments: Sequence[ScoredSegment]) -> list[tuple[float, ScoredSegment]]:
    """Return each of `segments` after its probability of carrying the request."""
    odds = [exp(compute_logit("segment", each.feature_values)) for each in segments]
    return [(value / sum(odds), each) for value, each in zip(odds, segments, strict=True)]


def _mix_segments(segments: Sequence[ScoredSegment]) -> Ranking:
    full_segment = segments[0]
    if len(segments) == 1:
        return Ranking(full_segment.probabilities, segments, full_segment, full_segment)
    weighted = _weight_segments(segments)
    mixture = {
        id: min(1.0, sum(weight * each.probabilities[id] for weight, each in weighted))
        for id in full_segment.probabilities
    }
    probabilities = dict(sorted(mixture.items(), key=lambda item: -item[1]))

    # The heaviest segment among those that agree with the mixture on the outcome.
    top_id = next(iter(probabilities))
    is_rejected = sum(weight for weight, each in weighted if each.decision.action == "reject") > 0.5
    top_weight, top_segment = max(
        (pair for pair in weighted if (pair[1].decision.action == "reject") == is_rejected),
        key=lambda pair: (pair[1].top_id == top_id, pair[0]),
    )
    second_id = _find_second_id(segments, top_id)
    training_segment = top_segment
    if second_id or top_weight <= 0.5:
        training_segment = next((s for s in segments if not s.segment.is_retracted), top_segment)
    return Ranking(probabilities, segments, top_segment, training_segment, second_id)


def find_request_pair(
    segments: Sequence[ScoredSegment],
) -> tuple[ScoredSegment, ScoredSegment] | None:
    """Return the two of `segments` that "and" or "also" joins, if their destinations differ."""
    first = segments[-1]
    for second in segments:
        is_joined = second.segment.spans[0][0] == first.segment.spans[-1][1]
        if is_joined and second.segment.features["follows_addition"]:
            is_retracted = first.segment.is_retracted or second.segment.is_retracted
            return None if is_retracted or first.top_id == second.top_id else (first, second)
    return None


def compute_pair_features(first: ScoredSegment, second: ScoredSegment) -> FeatureValues:
    """Return the features that tell two requests from one request with its background."""
    return {**first.segment.features, "similarity": min(first.similarity, second.similarity)}


def _find_second_id(segments: Sequence[ScoredSegment], top_id: str) -> str | None:
    """Return the destination of a second request that is joined to the one for `top_id`."""
    pair = find_request_pair(segments)
    if not pair or compute_logit("second_request", compute_pair_features(*pair)) <= 0:
        return None
    other_ids = [each.top_id for each in pair if each.top_id != top_id]
    return other_ids[0] if len(other_ids) == 1 else None
