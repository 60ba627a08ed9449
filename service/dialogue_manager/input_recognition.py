"""Selects the recognizer for a caller's input by the step that it answers."""

from collections.abc import Mapping
from typing import assert_never

from callrouter.service.actions.call_service import CallService
from callrouter.service.dialogue import events
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    FINISH_KEY,
    CollectStep,
    ListenStep,
    MenuStep,
    OfferStep,
    QuestionStep,
    ReadBackStep,
)
from callrouter.service.dialogue_manager import number_recognition, sub_menus
from callrouter.service.dialogue_manager.directory_recognition import recognize_directory_turn
from callrouter.service.dialogue_manager.inputs import CallerAnswer, SpeechInput
from callrouter.service.dialogue_manager.turn_recognition import (
    TurnRecognition,
    build_agent_request,
    recognize_turn,
)
from callrouter.service.pipeline.pipeline import CallerInput
from callrouter.service.replica.instance import RouterInstance


async def recognize_input(
    service: CallService,
    replicas: Mapping[str, RouterInstance],
    step: QuestionStep,
    answer: CallerAnswer,
) -> TurnRecognition:
    """Return the dialogue event for `answer` at `step`.

    This has no side effects, so a stream may call it speculatively.
    """
    is_about_number = isinstance(step, CollectStep | ReadBackStep)
    match answer:
        case events.DtmfInput(digit) if digit == AGENT_DIGIT and not is_about_number:
            return await build_agent_request(replicas[step.router])
        case events.DtmfInput() | events.NoInput():
            return TurnRecognition(answer)
        case SpeechInput(terminator=digit) if _replaces_speech(digit, step):
            return await recognize_input(service, replicas, step, events.DtmfInput(digit))
        case SpeechInput() if not (step.accepts_speech or isinstance(step, MenuStep)):
            return TurnRecognition(events.NoInput())
        case SpeechInput(speech):
            return await _recognize_speech(service, replicas, step, speech)
        case _:
            assert_never(answer)


async def _recognize_speech(
    service: CallService,
    replicas: Mapping[str, RouterInstance],
    step: QuestionStep,
    speech: CallerInput,
) -> TurnRecognition:
    replica = replicas[step.router]
    match step:
        case CollectStep():
            return await number_recognition.recognize_number(service, replica, step, speech)
        case ReadBackStep():
            return await number_recognition.recognize_read_back(service, replica, step, speech)
        case ListenStep() | OfferStep() | MenuStep():
            recognition = await recognize_turn(service, replica, step, speech)
            recognition = await recognize_directory_turn(replica, step, recognition)
            return await sub_menus.redirect_to_parent(service, replicas, step, recognition)
        case _:
            assert_never(step)


def _replaces_speech(terminator: str, step: QuestionStep) -> bool:
    """Return whether the key that ended a recording is the answer. "#" only ends it."""
    return terminator in step.valid_digits and terminator != FINISH_KEY
