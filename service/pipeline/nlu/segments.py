"""Candidates for the part of an utterance that carries the request, and their grammar.

A sentence encoder averages its input, so a story or a refused topic dilutes the request. Callers
usually come to the point last, so most candidates are suffixes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from callrouter.learner.trial import Span
from callrouter.service.pipeline.nlu.clauses import Clause
from callrouter.service.pipeline.nlu.linear_models import FeatureValues

_MAX_SPLITS, _WORDS_PER_SPLIT = 3, 9
"""These bound the cost: each split is one more run of the encoder, and a plain request has none."""
_SPLITTING_CONNECTIVES = {"addition", "pivot", "repair", "hesitation"}


@dataclass(frozen=True)
class Segment:
    spans: tuple[Span, ...]
    features: FeatureValues

    @property
    def is_retracted(self) -> bool:
        """Whether it includes a topic that the caller refuses or corrects."""
        return bool(self.features["has_refusal"] or self.features["is_repaired"])


def build_segments(clauses: Sequence[Clause]) -> list[Segment]:
    """Return the candidate segments of `clauses`, the full utterance first."""
    segments = {_merge_spans(clauses): _compute_features(clauses, clauses)}
    for selected in _generate_clause_subsets(clauses):
        has_topic = any(clause.content_word_count and not clause.is_refusal for clause in selected)
        if has_topic and len(selected) < len(clauses):
            segments.setdefault(_merge_spans(selected), _compute_features(selected, clauses))
    return [Segment(spans, features) for spans, features in segments.items()]


def _generate_clause_subsets(clauses: Sequence[Clause]) -> Iterator[Sequence[Clause]]:
    yield [clause for clause in clauses if not clause.is_refusal]
    split_indices = _find_split_indices(clauses)
    yield from (clauses[index:] for index in split_indices)
    if split_indices:
        prefix, suffix = clauses[: split_indices[0]], clauses[split_indices[0] :]
        if _compute_features(suffix, clauses)["follows_addition"]:
            yield prefix  # the first of two requests


def _find_split_indices(clauses: Sequence[Clause]) -> list[int]:
    """Return the indices of the strongest clause boundaries that have content between them."""
    content_offsets = [0, *accumulate(clause.content_word_count for clause in clauses)]
    index_by_offset = {0: 0, content_offsets[-1]: 0}
    indices = range(1, len(clauses))
    for index in sorted(indices, key=lambda i: (-_count_boundary_cues(clauses, i), -i)):
        index_by_offset.setdefault(content_offsets[index], index)
    is_compound = any(
        clause.connectives & _SPLITTING_CONNECTIVES or clause.has_negation for clause in clauses
    )
    split_count = min(max(clauses[-1].stop // _WORDS_PER_SPLIT, is_compound), _MAX_SPLITS)
    return list(filter(None, index_by_offset.values()))[:split_count]


def _count_boundary_cues(clauses: Sequence[Clause], index: int) -> int:
    """Return how many signs there are that a new topic starts at the clause at `index`."""
    clause, previous = clauses[index], clauses[index - 1]
    return (
        len(clause.connectives & {*_SPLITTING_CONNECTIVES, "opener", "break"})
        + len(clause.connectives & {"repair", "hesitation"})
        + clause.is_request
        + (clause.has_negation != previous.has_negation)
    )


def _compute_features(selected: Sequence[Clause], clauses: Sequence[Clause]) -> FeatureValues:
    """Return the grammatical features of the `selected` clauses among `clauses`."""
    first = next((clause for clause in selected if clause.content_word_count), selected[0])
    earlier = [clause for clause in clauses if clause.start < first.start]
    previous = next((clause for clause in reversed(earlier) if clause.content_word_count), None)
    # The connectives between the previous clause with content and this segment's first one.
    lead_in = {
        connective
        for clause in chain(earlier, [first])
        if previous and clause.start > previous.start
        for connective in clause.connectives
    }
    is_full = len(selected) == len(clauses)
    return {
        "is_full": is_full,
        "is_prefix": not is_full and not previous,
        "has_request": any(clause.is_request for clause in selected),
        "has_refusal": any(clause.is_refusal for clause in selected),
        "past_share": sum(clause.is_past for clause in selected) / len(selected),
        "is_repaired": any(
            "repair" in clause.connectives and clause.start > first.start for clause in clauses
        ),
        "follows_hesitation": not lead_in.isdisjoint(("repair", "hesitation")),
        "follows_pivot": "pivot" in lead_in,
        "follows_addition": "addition" in lead_in,
        "follows_resolved": bool(previous) and any(clause.is_resolved for clause in earlier),
        "follows_negation": bool(previous and _is_correction(previous, first)),
    }


def _is_correction(previous: Clause, clause: Clause) -> bool:
    """Return whether `clause` may replace a negated `previous`: "I didn't lose it, I broke it"."""
    is_affirmed = "correction" in clause.connectives or not clause.has_negation
    return previous.has_negation and is_affirmed and "addition" not in clause.connectives


def _merge_spans(clauses: Sequence[Clause]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for clause in clauses:
        start = spans.pop()[0] if spans and spans[-1][1] == clause.start else clause.start
        spans.append((start, clause.stop))
    return tuple(spans)
