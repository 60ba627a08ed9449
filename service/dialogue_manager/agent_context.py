"""The caller data that accompanies a transfer to an agent (screen pop)."""

import asyncio
import contextlib
from collections.abc import Sequence

from callrouter.service.dialogue.steps import OutcomeStep
from callrouter.service.dialogue_manager.caller_vault import CallerData
from callrouter.service.domain import limits
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.redaction import MASK

CONCEPT_EXTRACTION_TIMEOUT_SECONDS = 1


class AgentConcept(ApiResponse):
    label: str
    text: str


class AgentContext(ApiResponse):
    router: str
    call_id: str | None
    """The id of the caller's last request, or null if there was none."""
    reference: str | None
    destination: str | None
    """The requested destination, even if the call goes to the fallback. Null if unknown."""
    prompt: str | None
    transcript: str
    """The caller's introduction and all attempts in order, with "#" for each redacted span."""
    caller_name: str | None
    """The name with which the caller introduced themselves, as it was recognized."""
    concepts: list[AgentConcept]
    reason: str | None
    """The cause of the transfer, such as `chosen`, `person` or `closed`."""
    fields: dict[str, str]
    """The collected numbers, by name. One that the caller did not give is left out."""
    attributes: dict[str, str]
    """As the platform gave them."""


async def build_agent_context(
    step: OutcomeStep, attempts: Sequence[Record], caller_data: CallerData, pipeline: Pipeline
) -> AgentContext:
    """Return the agent context for `step` from the caller's `attempts` and `caller_data`.

    Concepts are omitted if their extraction times out.
    """
    state, destination = step.state, step.destination
    texts = [" ".join(record.words) for record in attempts]
    if caller_data.introduction:  # an attempt with nothing but the introduction is one `MASK`
        texts = [caller_data.introduction, *(text for text in texts if text != MASK)]
    transcript = ". ".join(filter(None, texts))
    concepts: list[AgentConcept] = []
    with contextlib.suppress(TimeoutError):  # a busy service must still transfer
        async with asyncio.timeout(CONCEPT_EXTRACTION_TIMEOUT_SECONDS):
            concepts = await pipeline.models.run_in_executor(
                _extract_concepts, transcript, pipeline
            )
    return AgentContext(
        router=step.router,
        call_id=state.last_call_id,
        reference=state.reference,
        destination=destination.name if destination else None,
        prompt=destination.spoken_prompt if destination else None,
        transcript=transcript,
        caller_name=caller_data.name or None,
        concepts=concepts,
        reason=state.reason,
        fields=step.fields,
        attributes=state.attributes,
    )


def _extract_concepts(transcript: str, pipeline: Pipeline) -> list[AgentConcept]:
    """Return the concepts in `transcript`, which is redacted so that none can contain PII."""
    if not transcript:
        return []
    text = transcript[-limits.MAX_TEXT_LENGTH :]
    recognition, scores = pipeline.models.preprocessor.score_text(text, pipeline.semantics)
    words = [word.text for word in recognition.words]
    spans = [(concept.label, words[concept.first : concept.end]) for concept in scores.concepts]
    return [
        AgentConcept(label=label, text=" ".join(span_words))
        for label, span_words in spans
        if span_words != [MASK]
    ]
