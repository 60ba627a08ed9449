"""Runs a router's regression tests, including scripted dialogues, without storing or training."""

from collections.abc import Sequence
from dataclasses import replace

from callrouter.service.actions.call_service import CallOrigin, CallService
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.feedback import FeedbackEvent
from callrouter.service.dialogue.steps import DialogueStep, OutcomeStep, TransferStep
from callrouter.service.dialogue_manager.inputs import build_answer
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.dialogue_manager.repository import DialogueRepository
from callrouter.service.domain.config import Config
from callrouter.service.domain.dialogue_tests import DialogueEnding, DialogueTest, KeypadTurn
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.domain.targets import is_same_target
from callrouter.service.pipeline.pipeline import CallerInput
from callrouter.service.pipeline.regression_tests import (
    CheckResult,
    build_check_result,
    run_regression_tests,
)
from callrouter.service.pipeline.routing_policy import FIRST_TURN, TurnContext
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.web.context import Service

_ENDING_DESCRIPTIONS: dict[DialogueEnding, str] = {
    "transfer": "a transfer",
    "fallback": "the fallback",
    "hang_up": "a hang-up",
    "return": "a return to the platform",
    "question": "a question",
}


class _DryRunCallService(CallService):
    """Routes without admission control, opening hours or sampling, and stores nothing."""

    async def route_utterance(
        self,
        replica: RouterInstance,
        speech: CallerInput,
        explain: bool = False,
        turn: TurnContext = FIRST_TURN,
    ) -> RoutingResult:
        test_turn = replace(turn, is_regression_test=True)
        return await replica.pipeline.route_utterance(speech, turn=test_turn)

    async def record_call(
        self, replica: RouterInstance, result: RoutingResult, origin: CallOrigin
    ) -> RoutingResponse:
        return result.response


class _DryRunRepository(DialogueRepository):
    async def submit_feedback(
        self, replica: RouterInstance, feedback_events: Sequence[FeedbackEvent]
    ) -> None:
        """Discard `feedback_events`: their calls were not stored."""


class _DryRunManager(DialogueManager):
    def __init__(self, service: Service, replica: RouterInstance) -> None:
        call_service = _DryRunCallService(**vars(service.call_service))
        super().__init__(replace(service, call_service=call_service), replica)
        self.repository = _DryRunRepository(self.service, replica.name)

    def _build_context(self) -> DialogueContext:
        context = super()._build_context()
        configs = {name: _remove_hours(config) for name, config in context.configs.items()}
        return replace(context, configs=configs)


def _remove_hours(config: Config) -> Config:
    always_open, draft = {"hours": None, "holidays": None}, config.copy_for_update()
    draft.settings = config.settings.model_copy(update=always_open)
    for id, destination in config.destinations.items():
        if destination.hours or destination.holidays:
            draft.destinations[id] = destination.model_copy(update=always_open)
    return draft


async def run_checks(service: Service, replica: RouterInstance) -> list[CheckResult]:
    """Return the result of each check of `replica`: the requests, then the dialogues."""
    config, results = replica.config, await run_regression_tests(replica.pipeline)
    for id, test in config.regression_tests.items():
        if test.dialogue:
            manager = await _DryRunManager.from_router(service, replica)
            step = await _run_dialogue(manager, test.dialogue)
            destination = step.destination if isinstance(step, OutcomeStep) else None
            reached = destination.name if destination else None
            expected = config.get_destination_name(test.destination)
            problem = _find_problem(test.dialogue, expected, step, reached)
            results.append(build_check_result(id, test, config, reached, problem))
    return results


async def _run_dialogue(manager: DialogueManager, test: DialogueTest) -> DialogueStep:
    """Return the step at which `test` ends.

    Turns after the outcome are skipped: a router that has learned may no longer ask for a "yes".
    """
    step = manager.start_dialogue(None, None, {}, test=True)
    for turn in test.turns:
        if isinstance(step, OutcomeStep):
            break
        answer = build_answer("", turn.keys) if isinstance(turn, KeypadTurn) else build_answer(turn)
        step = await manager.process_turn(step.state, answer)
    return step


def _find_problem(
    test: DialogueTest,
    expected: str | None,
    step: DialogueStep,
    reached: str | None,
) -> str | None:
    """Return how `step` differs from `test` and the `expected` destination, or None."""
    ending = _get_ending(step)
    if ending != test.ending:
        detail = f": {step.prompt_text!r}" if ending == "question" else ""
        return f"It ends with {_ENDING_DESCRIPTIONS[ending]}{detail}."
    if expected and reached != expected:
        return f"It goes to {reached or 'no destination'}."
    target = step.target if isinstance(step, TransferStep) else ""
    if test.target and not is_same_target(test.target, target):
        return f"It dials {target or 'nothing'}."
    return None


def _get_ending(step: DialogueStep) -> DialogueEnding:
    match step.kind:
        case _ if step.state.is_at_fallback:
            return "fallback"
        case "transfer" | "hang_up" | "return" as kind:
            return kind
    return "question"
