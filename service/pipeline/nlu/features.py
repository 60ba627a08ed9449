"""The features stage: what is known about a request before the learner scores it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from callrouter.learner.trial import Utterance, Vector
from callrouter.service.pipeline.nlu.clauses import Clause, split_clauses
from callrouter.service.pipeline.nlu.example_index import ExampleIndex
from callrouter.service.pipeline.nlu.lexicon import PhraseMatch
from callrouter.service.pipeline.nlu.prototypes import EncodeFunction
from callrouter.service.pipeline.nlu.segments import Segment, build_segments


@dataclass(frozen=True)
class EncodedSegment:
    segment: Segment
    utterance: Utterance
    similarity: float
    """The cosine similarity to the nearest example."""

    @property
    def vector(self) -> Vector:
        return get_embedding(self.utterance)


@dataclass(frozen=True)
class RequestFeatures:
    utterance: Utterance
    phrases: Sequence[PhraseMatch]
    clauses: Sequence[Clause]
    segments: Sequence[EncodedSegment]
    """The candidates for the part that carries the request. The first is the full utterance."""
    negated_ids: frozenset[str]
    """The destinations that the utterance refuses by name, as in "not billing, sales"."""


def extract_features(
    utterance: Utterance,
    boundaries: Collection[int],
    example_index: ExampleIndex,
    encode: EncodeFunction,
    use_segments: bool,
) -> RequestFeatures:
    """Return the clauses and the encoded segments of `utterance`.

    `boundaries` are the indices of words after a pause or punctuation. Without `use_segments`, the
    full utterance is the only segment.
    """
    words = utterance.words
    clauses = _find_clauses(words, boundaries, example_index)
    segments = build_segments(clauses)
    encoded_segments: list[EncodedSegment] = []
    for segment in segments if use_segments else segments[:1]:
        part = utterance
        if encoded_segments:
            part = utterance.select_spans(segment.spans)
            part = replace(part, vector=encode(part.words))
        similarity = example_index.find_nearest(get_embedding(part))[1]
        encoded_segments.append(EncodedSegment(segment, part, similarity))
    phrases = example_index.lexicon.match_phrases(words)
    negated_ids = _find_negated_ids(words, clauses, example_index) if use_segments else frozenset()
    return RequestFeatures(utterance, phrases, clauses, encoded_segments, negated_ids)


def get_embedding(utterance: Utterance) -> Vector:
    assert utterance.vector is not None
    return utterance.vector


def _find_clauses(
    words: Sequence[str], boundaries: Collection[int], example_index: ExampleIndex
) -> list[Clause]:
    """Return the clauses of `words`, split at `boundaries` and at destination names.

    Only the names delimit "not billing sales" and "sales not billing".
    """
    lexicon = example_index.lexicon
    connectives = lexicon.match_connectives(words)
    if contrast_index := next((p.start for p in connectives if p.has_class("contrast")), 0):
        before = example_index.find_named_destinations(words[:contrast_index])
        after = example_index.find_named_destinations(words[contrast_index:])
        if before and after and before.isdisjoint(after):
            boundaries = {*boundaries, contrast_index}
    clauses = split_clauses(words, boundaries, lexicon)
    name_ends = {
        clause.start + length
        for clause in clauses
        if clause.is_refusal
        and (length := example_index.find_name_end(words[clause.start : clause.stop]))
    }
    return split_clauses(words, {*boundaries, *name_ends}, lexicon) if name_ends else clauses


def _find_negated_ids(
    words: Sequence[str], clauses: Sequence[Clause], example_index: ExampleIndex
) -> frozenset[str]:
    """Return the destinations that a refusal in `clauses` names, if another clause has content."""
    if all(clause.is_refusal for clause in clauses if clause.content_word_count):
        return frozenset()
    matches = (
        example_index.find_named_destinations(words[clause.start : clause.stop])
        for clause in clauses
        if clause.is_refusal
    )
    return frozenset(id for ids in matches if len(ids) == 1 for id in ids)
