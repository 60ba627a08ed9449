"""Recognizes the answers to a request for a number, and to its read-back.

Only an emergency is stored as a call, and no transcript is passed on: a misrecognized digit is an
ordinary word to the redaction.
"""

import asyncio
import contextlib
from dataclasses import replace
from functools import partial

from callrouter.asr.recognition import Recognition, Samples
from callrouter.service.actions.call_service import CallService
from callrouter.service.dialogue import events
from callrouter.service.dialogue.digit_grammar import build_digit_grammar
from callrouter.service.dialogue.numbers import count_digits, parse_number
from callrouter.service.dialogue.phrases import load_phrases, split_words
from callrouter.service.dialogue.steps import AGENT_DIGIT, YES_DIGIT, CollectStep, ReadBackStep
from callrouter.service.dialogue_manager.turn_recognition import (
    TurnRecognition,
    convert_answer,
    is_emergency,
    recognize_request,
)
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.pipeline import CallerInput, Pipeline
from callrouter.service.pipeline.routing_policy import TurnContext
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.pipeline.second_pass import run_example_second_pass
from callrouter.service.pipeline.shared_models import (
    start_shared_model_build,
    wait_for_registration,
)
from callrouter.service.redaction import MASK
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.streaming.completeness import END_OF_SPEECH_TIMEOUTS_MS, Completeness

MIN_UNMISTAKABLE_DIGITS = 6
"""The digit grammar finds shorter numbers in other speech too, so they need a second opinion."""
MAX_INCIDENTAL_DIGITS = 1
"""As in "one moment" or "that's the one". More digits are an attempt at a number."""
MIN_SECOND_PASS_DIGITS = 3
RECOGNITION_TIMEOUT_SECONDS = 10
"""For both passes, within the turn's timeout. A wrong digit costs the caller more than the wait."""
NUMBER_TIMEOUTS_MS: dict[Completeness, int] = {
    **END_OF_SPEECH_TIMEOUTS_MS,
    "empty": 5000,
    "unfinished": 5000,
    "uncertain": 3500,
    "complete": 1500,
}
"""Callers pause for over three seconds within a number, and may correct its last digit."""


def build_number_timeouts(end_ms: int | None) -> dict[Completeness, int]:
    """Return the end-of-speech timeouts within a number. `end_ms` can only lengthen them."""
    return {name: max(timeout, end_ms or 0) for name, timeout in NUMBER_TIMEOUTS_MS.items()}


def start_digit_model_build(models: ModelBundle, lengths: range) -> asyncio.Task[list[str]]:
    """Return the task that compiles the digit grammar for `lengths`, starting it if needed."""
    build_grammar = partial(build_digit_grammar, models.language, lengths)
    return start_shared_model_build(models, _get_model_key(lengths), build_grammar)


async def recognize_number(
    call_service: CallService,
    replica: RouterInstance,
    step: CollectStep | ReadBackStep,
    speech: CallerInput,
) -> TurnRecognition:
    """Return the dialogue event for `speech`, which answers the question for a field."""
    lengths, language = step.field.lengths, step.language
    if isinstance(speech, str):
        text, number = speech, _parse_answer(speech, language, lengths)
    else:
        with call_service.admission.admit_call("audio"):
            samples = await replica.pipeline.decode_audio(speech)
            text, number = await _transcribe_number(replica.pipeline, samples, lengths)
    digit_count = count_digits(text, language)
    if number and digit_count == len(number) > MAX_INCIDENTAL_DIGITS:
        return _accept_number(number, "complete" if len(number) == lengths[-1] else "uncertain")
    if number and not text:
        return _accept_number(number, "uncertain")
    if not text:
        return TurnRecognition(events.NoInput(), completeness="empty")
    result = await call_service.route_utterance(replica, text, turn=_build_turn_context(step))
    if is_emergency(replica, result):
        return recognize_request(replica, result)
    command = convert_answer(result.answer)
    is_command = isinstance(
        command, events.AgentRequest | events.RepeatRequest | events.WaitRequest
    )
    if is_command and digit_count <= MAX_INCIDENTAL_DIGITS:
        return _build_recognition(command)
    words = split_words(text)
    declines = not digit_count and load_phrases(language, "declines").find_indices(words)
    if declines:
        return _build_recognition(events.NumberDeclined())
    if number and (digit_count or len(words) <= len(number) + 1):  # "they are" may be "zero"
        return _accept_number(number, "uncertain")
    return _build_recognition(events.NoMatch(), "unfinished" if digit_count else "empty")


async def recognize_read_back(
    call_service: CallService, replica: RouterInstance, step: ReadBackStep, speech: CallerInput
) -> TurnRecognition:
    """Return the dialogue event for `speech`: a yes, a no or a corrected number."""
    result = await call_service.route_utterance(replica, speech, turn=_build_turn_context(step))
    if not (text := speech if isinstance(speech, str) else result.response.transcript):
        return TurnRecognition(events.NoInput(), completeness="empty")
    # "Yes, but it ends in four" is about the number, and does not confirm it.
    names_digit = _parse_digit(text, step.language) not in (None, YES_DIGIT)
    if is_emergency(replica, result) and not names_digit:
        return recognize_request(replica, result)
    answer = events.OptionsRejected() if names_digit else _convert_confirmation(result)
    if count_digits(text, step.language) <= MAX_INCIDENTAL_DIGITS:
        return _build_recognition(answer)
    recognition = await recognize_number(call_service, replica, step, speech)
    if recognition.event == events.NumberGiven(step.number):
        is_rejected = convert_answer(result.answer) == events.OptionsRejected()
        return _build_recognition(answer if is_rejected else events.OptionSelected(0))
    if isinstance(recognition.event, events.NumberGiven):
        return recognition
    return replace(recognition, event=events.OptionsRejected())


async def _transcribe_number(
    pipeline: Pipeline, samples: Samples, lengths: range
) -> tuple[str, str | None]:
    """Return a transcript of `samples` that no grammar has constrained, and their number.

    The digit grammar can pad a partial number to a valid length, so only that transcript shows
    whether the number is complete. It is "" for silence, and for a long number that has had no
    second pass.
    """
    models = pipeline.models
    deadline = asyncio.get_running_loop().time() + RECOGNITION_TIMEOUT_SECONDS
    await wait_for_registration(start_digit_model_build(models, lengths))
    grammar_text = _join_words(await pipeline.transcribe_audio(samples, _get_model_key(lengths)))
    number = _parse_answer(grammar_text, models.language, lengths)
    min_digit_count = max(lengths.start - 1, MIN_SECOND_PASS_DIGITS)  # the grammar may drop one
    if count_digits(grammar_text, models.language) >= min_digit_count and (
        text := _join_words(await _run_second_pass(models, samples, deadline))
    ):
        return text, _parse_answer(text, models.language, lengths) or number
    if not grammar_text or (number and len(number) >= MIN_UNMISTAKABLE_DIGITS):
        return "", number
    return _join_words(await pipeline.transcribe_audio(samples, None)), number


async def _run_second_pass(
    models: ModelBundle, samples: Samples, deadline: float
) -> Recognition | None:
    recognizer = models.second_pass_recognizer
    if recognizer and recognizer.skip_reason in (None, "busy"):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                return await run_example_second_pass(models, samples)
    return None


def _join_words(recognition: Recognition | None) -> str:
    return " ".join(word.text for word in recognition.words) if recognition else ""


def _parse_answer(text: str, language: str, lengths: range) -> str | None:
    """Return the number in `text` with one of `lengths`, or a lone zero, or None."""
    is_zero = count_digits(text, language) == 1 and _parse_digit(text, language) == AGENT_DIGIT
    return AGENT_DIGIT if is_zero else parse_number(text, language, lengths)


def _parse_digit(text: str, language: str) -> str | None:
    return parse_number(text, language, range(1, 2))


def _convert_confirmation(result: RoutingResult) -> events.DialogueEvent:
    is_new_request = result.answer and result.answer.is_new_request
    return events.NoMatch() if is_new_request else convert_answer(result.answer)


def _accept_number(number: str, completeness: Completeness) -> TurnRecognition:
    event = events.NumberDeclined() if number == AGENT_DIGIT else events.NumberGiven(number)
    return _build_recognition(event, completeness)


def _build_recognition(
    event: events.DialogueEvent, completeness: Completeness = "complete"
) -> TurnRecognition:
    return TurnRecognition(event, transcript=MASK, completeness=completeness)


def _build_turn_context(step: CollectStep | ReadBackStep) -> TurnContext:
    return TurnContext(presented_ids=step.state.offered_ids, follows_cue=step.state.follows_cue)


def _get_model_key(lengths: range) -> str:
    return f"(digits {lengths.start}-{lengths[-1]})"  # not a valid router name
