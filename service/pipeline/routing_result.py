"""Builds the routing result: the API response and the record to store."""

import time
import uuid
from dataclasses import dataclass

from callrouter.asr.recognition import SAMPLE_RATE, Recognition, Samples
from callrouter.learner.trial import Decision
from callrouter.service import metrics
from callrouter.service.domain.records import Record, pack_vector, to_record_fields
from callrouter.service.domain.responses import (
    RecognizedConcept,
    RoutingResponse,
    ScoredWord,
    build_call_options,
)
from callrouter.service.pipeline.answers.classifier import ParsedAnswer
from callrouter.service.pipeline.nlu.boundaries import find_boundaries
from callrouter.service.pipeline.nlu.features import get_embedding
from callrouter.service.pipeline.preprocessing import PreprocessedInput
from callrouter.service.pipeline.routing_policy import RoutingPolicy
from callrouter.service.redaction import Introduction


@dataclass(frozen=True)
class RoutingResult:
    """A routed utterance that is not stored yet. Discarding it has no side effects."""

    response: RoutingResponse
    record: Record
    decision: Decision | None
    """None if there was no speech."""
    unredacted_samples: Samples | None = None
    """All of the audio. It may be decoded again, and must not be stored."""
    elapsed_seconds: float = 0.0
    answer: ParsedAnswer | None = None
    """The utterance parsed as an answer. None without a pending question or without speech."""
    is_named: bool = False
    """Whether the caller named the only option to be presented."""
    required_options: tuple[str, ...] = ()
    """Options that must be presented: additional requests and possible emergencies."""
    introduction: Introduction | None = None
    """The caller's introduction, which is not in `record`."""
    is_sensitive: bool = False
    """Whether the audio may reveal a secret."""
    words: tuple[str, ...] = ()
    """The words that were ranked. Unlike those of `record`, they must not be stored or sent on."""

    @property
    def samples(self) -> Samples | None:
        """The audio that may be stored, or None."""
        return None if self.is_sensitive else self.samples_without_introduction

    @property
    def samples_without_introduction(self) -> Samples | None:
        """`unredacted_samples`, silent during the introduction."""
        if self.unredacted_samples is None or not self.introduction:
            return self.unredacted_samples
        samples = self.unredacted_samples.copy()
        for start, end in self.introduction.time_spans:
            samples[int(start * SAMPLE_RATE) : int(min(end * SAMPLE_RATE, len(samples)))] = 0
        return samples


def build_routing_result(
    policy: RoutingPolicy,
    raw_input: str | Recognition,
    preprocessed: PreprocessedInput,
    explain: bool,
) -> RoutingResult:
    """Return the result of applying `policy` to `preprocessed`.

    `raw_input` supplies the pauses or punctuation, and `explain` adds each option's top words.
    """
    model, config = policy.model, policy.config
    utterance, recognized_words = preprocessed.utterance, preprocessed.recognition.words
    ranked = preprocessed.ranked_utterance
    outcome: dict[str, object] = {"action": "no_speech"}
    decision = routing_decision = None
    if recognized_words:
        with metrics.STAGE_SECONDS.labels("rank").time():
            boundaries = find_boundaries(ranked.words, raw_input, policy.preprocessor.language)
            routing_decision = policy.decide_action(
                ranked, boundaries, preprocessed.recognition.distorted
            )
        decision = routing_decision.decision
        # The segments of `ranked` may hold words that are not stored.
        ranking = routing_decision.ranking if ranked.words == utterance.words else None
        outcome = {
            "action": decision.action,
            "offered": [option.destination for option in decision.options],
            "probabilities": [option.probability for option in decision.options],
            "confidence": decision.confidence,
            "ask": decision.prompt_option_count,
            "reason": decision.reason,
            "closed": routing_decision.plan.closed_id,
            "focus": ranking.focus_spans if ranking else (),
            "vector": pack_vector(
                ranking.training_segment.vector if ranking else get_embedding(utterance)
            ),
            "weight": decision.weight,
            "algorithm": model.algorithm,
        }
    fields = {"id": uuid.uuid4().hex, "time": time.time(), "k": config.settings.k}
    fields["has_cue"] = preprocessed.has_cue
    record = Record.model_validate(fields | to_record_fields(utterance) | outcome)
    assert record.action is not None
    options = build_call_options(record, config)
    if explain:
        for option, words in zip(
            options, model.compute_top_words(record.utterance, record.offered), strict=True
        ):
            option.because = words
    response = RoutingResponse(
        call_id=record.id,
        action=record.action,
        confidence=record.confidence,
        margin=decision.margin if decision else 0.0,
        transcript=" ".join(word.text for word in recognized_words),
        words=[
            ScoredWord(
                word=word.text,
                start=word.start,
                end=word.end,
                posterior=word.posterior,
                confidence=confidence,
            )
            for word, confidence in zip(
                recognized_words, preprocessed.scores.confidences, strict=True
            )
        ],
        phones=[phone.symbol for phone in preprocessed.recognition.phones],
        concepts=[
            RecognizedConcept(
                label=concept.label,
                text=" ".join(word.text for word in recognized_words[concept.first : concept.end]),
                start=recognized_words[concept.first].start,
                end=recognized_words[concept.end - 1].end,
                confidence=concept.confidence,
            )
            for concept in preprocessed.scores.concepts
        ],
        options=options,
        ask=record.ask,
        reason=record.reason,
        closed=config.get_destination_name(record.closed),
        alternative=config.get_destination_name(routing_decision.plan.alternative_id)
        if routing_decision
        else None,
    )
    if not routing_decision:
        return RoutingResult(response, record, None)
    return RoutingResult(
        response,
        record,
        decision,
        answer=routing_decision.answer,
        is_named=routing_decision.is_named,
        required_options=routing_decision.plan.required_ids,
        introduction=preprocessed.introduction,
        is_sensitive=preprocessed.is_sensitive,
        words=ranked.words,
    )
