"""Recognizes the caller's utterance at a step and converts it to a dialogue event."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.actions.call_service import CallService
from callrouter.service.dialogue import events
from callrouter.service.dialogue.numbers import find_numbers
from callrouter.service.dialogue.phrases import is_command
from callrouter.service.dialogue.steps import AGENT_DIGIT, OfferStep, QuestionStep
from callrouter.service.domain.collection import MAX_DIGITS
from callrouter.service.domain.records import Record
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.answer_recognition import start_answer_model_build
from callrouter.service.pipeline.answers.classifier import ParsedAnswer
from callrouter.service.pipeline.pipeline import CallerInput
from callrouter.service.pipeline.routing_policy import TurnContext
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.redaction import Introduction
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.streaming.completeness import (
    Completeness,
    assess_request,
    ends_in_mid_sentence,
)

LOW_CONFIDENCE_THRESHOLD = 0.5
"""At or below this confidence, the top option is at least as likely wrong as right."""
MAX_COMMAND_WORDS = 6
REQUEST_NUMBER_LENGTHS = range(3, MAX_DIGITS + 1)
"""Shorter numbers in a request are counts, dates and the like."""

AnswerParser = Callable[[Sequence[str]], Awaitable[events.DialogueEvent]]
"""Parses the current transcript as an answer to the given options."""

_ANSWER_EVENTS: dict[str, events.DialogueEvent] = {
    "ambiguous_yes": events.AmbiguousYes(),
    "repeat": events.RepeatRequest(),
    "wait": events.WaitRequest(),
    "person": events.AgentRequest(),
}


@dataclass(frozen=True)
class TurnRecognition:
    event: events.DialogueEvent
    routing_result: RoutingResult | None = None
    """The result to store as a call. None for an answer, which is never stored."""
    transcript: str = ""
    """The redacted transcript."""
    completeness: Completeness = "complete"
    """Sets how long a stream waits for more speech."""
    carried: "TurnRecognition | None" = None
    """The same utterance as a request to the router that `event` moves the call to."""
    introduction: Introduction | None = None
    has_cue: bool | None = None
    """Whether the next turn follows a credential cue. None leaves that as it was."""
    source: RoutingResult | None = None
    """The result for the utterance, even if it is an answer."""

    def reconcile_event(self, record: Record) -> events.DialogueEvent:
        """Return the event with the decision stored in `record`, so that retries are idempotent."""
        if not isinstance(self.event, events.RoutingRequest):
            return self.event
        recorded_request = _build_request_event(record)
        return replace(
            self.event,
            action=recorded_request.action,
            destinations=recorded_request.destinations,
            reason=recorded_request.reason,
        )


async def recognize_turn(
    call_service: CallService,
    replica: RouterInstance,
    step: QuestionStep,
    speech: CallerInput,
) -> TurnRecognition:
    """Return the dialogue event and routing result for `speech` at `step`."""
    state = step.state
    turn = TurnContext(
        state.rejected_ids, _get_presented_options(step), follows_cue=state.follows_cue
    )
    result = await call_service.route_utterance(replica, speech, explain=state.test, turn=turn)
    if not isinstance(speech, str) and step.settings.spoken_answers and not state.keys_only:
        start_answer_model_build(replica.pipeline.models)  # while the question plays
    recognition = await _interpret_result(call_service, replica, step, speech, turn, result)
    # Silence, "hold on" or "no" may come between a cue and its secret.
    is_request = bool(result.record.words) and isinstance(recognition.event, events.RoutingRequest)
    has_cue = result.record.has_cue or (False if is_request else None)
    return replace(recognition, introduction=result.introduction, has_cue=has_cue, source=result)


async def _interpret_result(
    call_service: CallService,
    replica: RouterInstance,
    step: QuestionStep,
    speech: CallerInput,
    turn: TurnContext,
    result: RoutingResult,
) -> TurnRecognition:
    state, transcript = step.state, " ".join(result.record.words)
    if not transcript:
        return TurnRecognition(
            events.NoInput(), None if isinstance(step, OfferStep) else result, completeness="empty"
        )

    text = speech if isinstance(speech, str) else result.response.transcript
    if back_request := _detect_back_request(step, text):
        return TurnRecognition(back_request, transcript=transcript)

    async def parse_answer(options: Sequence[str]) -> events.DialogueEvent:
        """Parse the transcript against `options`, without decoding the audio again."""
        reparsed = await call_service.route_utterance(
            replica, transcript, turn=replace(turn, presented_ids=options)
        )
        return convert_answer(reparsed.answer)

    if result.answer:
        event = None if result.answer.is_new_request else convert_answer(result.answer)
    else:
        event = await _detect_command(result, step, parse_answer)
    if event is None:
        # A number near a cue may be a PIN, which must not fill a field for the agent.
        is_near_cue = turn.follows_cue or result.record.has_cue
        return recognize_request(replica, result, "" if is_near_cue else text)
    is_agent_request = event in (events.AgentRequest(), events.DtmfInput(AGENT_DIGIT))
    if is_agent_request and state.stage != "announcement":  # there, its destination is meant
        return replace(await build_agent_request(replica), transcript=transcript)
    return TurnRecognition(event, None, transcript, _assess_answer(replica, result, event))


def recognize_request(
    replica: RouterInstance, result: RoutingResult, text: str = ""
) -> TurnRecognition:
    """Return `result` as a request, with the numbers in its unredacted `text`."""
    settings = replica.config.settings
    request = replace(
        _build_request_event(result.record),
        rejects_options=convert_answer(result.answer) == events.OptionsRejected(),
        names_destination=result.is_named,
        has_dominant_option=_has_dominant_option(result, settings),
        numbers=tuple(find_numbers(text, settings.language, REQUEST_NUMBER_LENGTHS)),
    )
    transcript = " ".join(result.record.words)
    return TurnRecognition(request, result, transcript, assess_request(replica.pipeline, result))


def is_emergency(replica: RouterInstance, result: RoutingResult) -> bool:
    """Return whether `result` is a threat to life, or is routed to a priority destination."""
    record = result.record
    destination = replica.config.destinations.get(record.offered[0]) if record.offered else None
    is_routed = record.action == "route" and bool(destination and destination.priority)
    return is_routed or record.reason == "emergency"


def _detect_back_request(step: QuestionStep, text: str) -> events.BackRequest | None:
    if is_command(text, step.language, "main_menu"):
        return events.BackRequest(0)
    if (depth := len(step.state.parent_routers)) and is_command(text, step.language, "back"):
        return events.BackRequest(depth - 1)
    return None


def _assess_answer(
    replica: RouterInstance, result: RoutingResult, event: events.DialogueEvent
) -> Completeness:
    if event == events.NoMatch():
        return "empty" if replica.pipeline.is_greeting(result.record.words) else "uncertain"
    # "No, I" may go on, but "yes I am" has ended, so the wait is shorter than for a request.
    is_open = ends_in_mid_sentence(
        result.response.transcript.split(), replica.pipeline.models.language
    )
    return "uncertain" if is_open else "complete"


def _get_presented_options(step: QuestionStep) -> Sequence[str] | None:
    if isinstance(step, OfferStep):
        return step.state.offered_ids
    return () if step.state.prompt_variant == "anything_else" else None


async def _detect_command(
    result: RoutingResult, step: QuestionStep, parse_answer: AnswerParser
) -> events.DialogueEvent | None:
    """Return the event for a command spoken at an open prompt, or None for a request.

    Commands include a spoken digit, "hold on" and "the first one".
    """
    record, state = result.record, step.state
    for digit in step.valid_digits:
        if result.response.transcript.split() == normalize_text(digit, step.language):
            return events.DtmfInput(digit)
    topics = state.offered_ids if state.prompt_variant == "hint" and state.offered_ids[1:] else ()
    is_vague = record.reason == "vague"
    is_short = len(record.words) <= MAX_COMMAND_WORDS and record.reason not in ("closed", "person")
    is_low_confidence = record.action == "reject" or record.confidence <= LOW_CONFIDENCE_THRESHOLD
    if not (is_vague or (is_short and is_low_confidence)) or result.required_options:
        return None
    match event := await parse_answer(topics):
        case events.OptionSelected() if topics:
            return event
        case events.RepeatRequest() if (
            is_vague and not state.notices and state.prompt_variant != "hint"
        ):
            return None  # a hint helps more than the same open question
        case events.RepeatRequest() | events.WaitRequest():
            return event
        case _:
            return None


def _has_dominant_option(result: RoutingResult, settings: RouterSettings) -> bool:
    """Return whether to confirm the top option alone.

    A confirmation that is usually accepted is faster on average than a list.
    """
    record = result.record
    has_two_requests = any(id != record.offered[0] for id in result.required_options)
    return record.confidence > LOW_CONFIDENCE_THRESHOLD and not (
        settings.presents_all_options or has_two_requests
    )


def convert_answer(answer: ParsedAnswer | None) -> events.DialogueEvent:
    if answer and answer.answer_type == "option":
        return events.OptionSelected(answer.option_index or 0)
    if answer and answer.answer_type == "refusal":
        return events.OptionsRejected(answer.negated_ids)
    return _ANSWER_EVENTS.get(answer.answer_type if answer else "", events.NoMatch())


async def build_agent_request(replica: RouterInstance) -> TurnRecognition:
    """Return an agent request with an empty call record, so that operators can count them."""
    empty_result = await replica.pipeline.route_utterance("")
    fields = {"action": "reject", "reason": "person"}
    record, call = (
        empty_result.record.copy_with(**fields),
        empty_result.response.model_copy(update=fields),
    )
    return TurnRecognition(
        _build_request_event(record), replace(empty_result, record=record, response=call)
    )


def _build_request_event(record: Record) -> events.RoutingRequest:
    option_count = record.ask if record.action == "offer" else 1
    destinations = (record.closed,) if record.closed else record.offered[:option_count]
    return events.RoutingRequest(record.action or "no_speech", destinations, record.reason)
