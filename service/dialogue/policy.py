"""The dialogue policy: a pure transition function of state and event."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import assert_never

from callrouter.service.dialogue import collection, directory, events, outcomes
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.feedback import FeedbackEvent, derive_feedback
from callrouter.service.dialogue.prompts import render_step
from callrouter.service.dialogue.state import (
    DESTINATION_STAGES,
    MAX_OPTIONS,
    QUESTION_STAGES,
    DialogueState,
    PromptVariant,
)
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    BACK_KEY,
    FINISH_KEY,
    NO_DIGIT,
    YES_DIGIT,
    CollectStep,
    DialogueStep,
    ListenStep,
    MenuStep,
    OfferStep,
    QuestionStep,
    ReadBackStep,
)

MAX_FAILURES = 2
MAX_REPEATS = 3
MAX_TURNS = 20
"""After this turn no request is asked for, whatever the input and the links between routers."""


@dataclass(frozen=True)
class Transition:
    step: DialogueStep
    feedback: tuple[FeedbackEvent, ...]
    numbers: Mapping[int, tuple[str, ...]] = field(repr=False)
    """The `numbers` for the context of the next turn."""


def start_dialogue(state: DialogueState, context: DialogueContext) -> DialogueStep:
    """Return the first step of the dialogue for the initial `state`."""
    return render_step(outcomes.enter_router(state, context), context)


def advance_dialogue(
    state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> Transition:
    """Return the step that follows `event` in `state`, and the resulting training feedback."""
    step = render_step(state, context)
    if state.stage in QUESTION_STAGES and not isinstance(step, QuestionStep):
        return Transition(step, (), context.numbers)  # the config changed mid-call
    state = step.state
    if isinstance(event, events.DtmfInput) and isinstance(step, QuestionStep):
        event = _interpret_dtmf(event.digits, step)
    if isinstance(event, events.OptionsRejected):
        state = _reject_remaining_options(state, event.negated_ids)
    if numbers := _extract_numbers(event, context):
        context = replace(context, numbers={**context.numbers, state.turn: numbers})
        state = state.copy_with(has_numbers=True)
    next_state = _compute_next_state(state, event, context).copy_with(turn=state.turn + 1)
    if next_state.stage in ("listen", "offer", "menu") and next_state.turn > MAX_TURNS:
        next_state = outcomes.route_to_fallback(
            next_state.copy_with(offered_ids=(), is_waiting=False), context, "loop"
        )
    if next_state.stage != "offer":
        next_state = next_state.copy_with(remaining_options=(), rejected_option_count=0)
    feedback = derive_feedback(state, event, context)
    return Transition(render_step(next_state, context), feedback, context.numbers)


def _interpret_dtmf(digits: str, step: QuestionStep) -> events.DialogueEvent:
    """Return the event that `digits` mean at `step`. A menu's digit stays a `DtmfInput`."""
    digits = digits.removesuffix(FINISH_KEY)
    match step:
        case ReadBackStep() if digits in (YES_DIGIT, NO_DIGIT):
            return _interpret_yes_or_no(digits)
        case CollectStep() if step.state.stage == "extension":
            return directory.interpret_extension_keys(digits)
        case CollectStep() | ReadBackStep():
            return collection.interpret_keys(digits, step.field)
        case _ if digits == AGENT_DIGIT:
            return events.RoutingRequest("reject", reason="person")
        case _ if digits == BACK_KEY and step.state.parent_routers:
            return events.BackRequest(len(step.state.parent_routers) - 1)
        case ListenStep() if step.is_closing and digits in (YES_DIGIT, NO_DIGIT):
            return _interpret_yes_or_no(digits)
        case ListenStep() | MenuStep():
            return events.DtmfInput(digits)
        case OfferStep() if digits in step.option_digits:
            return events.OptionSelected(step.option_digits.index(digits))
        case OfferStep():
            return events.OptionsRejected() if digits in step.valid_digits else events.NoMatch()
        case _:
            assert_never(step)


def _interpret_yes_or_no(digit: str) -> events.DialogueEvent:
    return events.OptionSelected(0) if digit == YES_DIGIT else events.OptionsRejected()


def _extract_numbers(event: events.DialogueEvent, context: DialogueContext) -> tuple[str, ...]:
    """Return the numbers in `event` to keep. Those that no field could take are not kept."""
    if isinstance(event, events.NumberGiven):
        return (event.digits,)
    if not (isinstance(event, events.RoutingRequest) and event.numbers):
        return ()
    lengths = {length for each in context.list_collect_fields() for length in each.lengths}
    return tuple(number for number in event.numbers if len(number) in lengths)


def _compute_next_state(
    previous_state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> DialogueState:
    is_carried = isinstance(event, events.RoutingRequest) and event.is_carried
    previous_state = previous_state.copy_with(carried_turn=None)
    notices = previous_state.notices if is_carried else ()
    state = previous_state.copy_with(notices=notices, is_waiting=False)
    match event:
        case _ if state.is_transferring:
            return outcomes.handle_failed_transfer(state, context)
        case events.TurnFailed() if state.stage in DESTINATION_STAGES:
            return outcomes.complete_destination(state, context)
        case events.TurnFailed(reason):
            return outcomes.route_to_fallback(state.copy_with(offered_ids=()), context, reason)
        case _ if context.get_config(state).settings.shadow:
            request_turns = (state.turn,) if isinstance(event, events.RoutingRequest) else ()
            return outcomes.route_to_fallback(
                state.copy_with(offered_ids=(), attempt_turns=request_turns), context, "shadow"
            )
        case events.AgentRequest() if _is_about_to_transfer(state, context):
            return outcomes.complete_destination(state, context)
        case events.AgentRequest():
            return outcomes.route_to_agent(state, context, "person")
        case events.BackRequest(depth):
            return outcomes.return_to_router(state, context, depth)
        case events.PersonRequest():
            return directory.handle_person_request(state, event, context)
        case events.ExtensionRequest():
            return directory.handle_extension_request(state, event, context)
        case events.RoutingRequest() if state.stage not in DESTINATION_STAGES:
            return _handle_request(state, event, context)
        case events.RoutingRequest(reason="person" | "emergency"):
            return _handle_request(state, event, context)
        case events.RoutingRequest() if _changes_destination(state, event):
            return _handle_request(state.reset_request(), event, context)
        case events.DtmfInput(digit) if id := context.find_keyed_destination(state, digit):
            return outcomes.route_to_destination(state, context, id, "key")
        case events.DtmfInput(keys) if directory.starts_extension(state, keys, context):
            return directory.handle_extension_keys(state, keys, context)
        case events.RepeatRequest() | events.WaitRequest() if state.repeat_count < MAX_REPEATS:
            return previous_state.copy_with(
                repeat_count=state.repeat_count + 1,
                is_waiting=isinstance(event, events.WaitRequest),
            )
        case events.NoInput() if previous_state.is_waiting:
            return previous_state.copy_with(is_waiting=False)
        case _ if state.stage == "offer":
            return _handle_offer_answer(state, event, context)
        case _ if state.stage == "extension":
            return directory.handle_extension_answer(state, event, context)
        case _ if state.stage == "announcement":
            return _handle_announcement_answer(state, event, context)
        case _ if state.stage in DESTINATION_STAGES and (current := context.get_field(state)):
            next_state = collection.handle_field_answer(state, event, current)
            is_finished = next_state.field_index > state.field_index
            return outcomes.collect_fields(next_state, context) if is_finished else next_state
        case _ if state.stage == "menu":
            is_last = state.prompt_variant == "again"
            return (
                _escalate_call(state, context, "no_answer")
                if is_last
                else state.transition_to("menu", "again")
            )
        case events.OptionsRejected() | events.NoInput() if state.prompt_variant == "anything_else":
            return state.transition_to("hang_up", reason="finished")
        case events.OptionSelected() if state.prompt_variant == "anything_else":
            return state.transition_to("listen", "go_ahead")
        case events.OptionSelected(index) if state.prompt_variant == "hint" and (
            id := _get_hint_destination(state, index, context)
        ):
            return outcomes.route_to_destination(state, context, id, "chosen")
        case events.DtmfInput() if context.list_menu_options(state):  # the caller prefers DTMF
            return state.transition_to("menu", offered_ids=())
        case events.DtmfInput():
            return _handle_failed_attempt(state, context, "invalid_digit")
        case _:
            return _handle_failed_attempt(
                state, context, "no_input" if isinstance(event, events.NoInput) else "again"
            )


def _handle_request(
    state: DialogueState, request: events.RoutingRequest, context: DialogueContext
) -> DialogueState:
    config = context.get_config(state)
    requested_ids = tuple(filter(None, map(config.resolve_id, request.destinations)))[:MAX_OPTIONS]
    if request.reason == "vague":
        if state.has_hinted:
            return _escalate_call(state, context, "not_understood")
        return state.transition_to("listen", "hint", offered_ids=requested_ids, has_hinted=True)
    is_correction = state.stage == "offer"
    state = _record_rejected_options(state) if request.rejects_options else state
    state = state.copy_with(attempt_turns=(*state.attempt_turns, state.turn))
    if request.reason in ("person", "emergency"):
        return outcomes.route_to_agent(state, context, request.reason)
    if requested_ids and (request.action == "route" or request.reason == "closed"):
        return outcomes.route_to_destination(state, context, requested_ids[0], "routed")
    if not requested_ids or request.action != "offer":
        return _handle_failed_attempt(state, context, "again")
    if is_correction and request.names_destination:
        return outcomes.route_to_destination(state, context, requested_ids[0], "chosen")
    is_urgent = any(config.destinations[id].priority for id in requested_ids)
    # A new request is allowed one more question than a plain rejection.
    if is_correction and state.failure_count >= MAX_FAILURES and not is_urgent:
        return _escalate_call(state, context, "not_understood")
    option_count = 1 if request.has_dominant_option and not is_urgent else len(requested_ids)
    state = state.copy_with(
        failure_count=state.failure_count + is_correction, rejected_option_count=0
    )
    return state.transition_to(
        "offer",
        offered_ids=requested_ids[:option_count],
        remaining_options=requested_ids[option_count:],
    )


def _handle_offer_answer(
    state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> DialogueState:
    config = context.get_config(state)
    options = [id for id in map(config.resolve_id, state.offered_ids) if id]
    match event:
        case events.OptionSelected(index) if index < len(options):
            return outcomes.route_to_destination(state, context, options[index], "chosen")
        case events.OptionsRejected() if state.remaining_options:
            changes = {
                "offered_ids": state.remaining_options,
                "remaining_options": (),
                "rejected_option_count": state.rejected_option_count + len(options),
            }
            return _record_rejected_options(state).transition_to("offer", "first", **changes)
        case events.OptionsRejected():
            return _handle_failed_attempt(_record_rejected_options(state), context, "rejection")
        case _ if config.destinations[options[0]].priority:
            # A caller with an emergency may be unable to answer.
            return outcomes.route_to_destination(state, context, options[0], "priority")
        case _ if state.prompt_variant != "first":
            return _escalate_call(state, context, "no_answer")
        case _:
            return state.transition_to(
                "offer", "which" if isinstance(event, events.AmbiguousYes) else "again"
            )


def _handle_announcement_answer(
    state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> DialogueState:
    """The caller has already chosen the destination, so only a "no" keeps them from it."""
    if isinstance(event, events.OptionsRejected):
        return state.reset_request().transition_to("listen", "anything_else")
    if isinstance(event, events.OptionSelected) or state.prompt_variant != "first":
        return outcomes.collect_fields(state, context)
    return state.transition_to("announcement", "again")


def _changes_destination(state: DialogueState, request: events.RoutingRequest) -> bool:
    """Return whether `request`, made at a destination's question, asks for another destination."""
    is_understood = request.reason in (None, "closed") and state.turn <= MAX_TURNS
    return is_understood and request.destinations[:1] not in ((), state.offered_ids)


def _is_about_to_transfer(state: DialogueState, context: DialogueContext) -> bool:
    """Return whether only the selected destination's questions keep the caller from its agents."""
    config = context.get_config(state)
    id = config.resolve_id(state.offered_ids[0]) if state.stage in DESTINATION_STAGES else None
    return bool(id and config.destinations[id].outcome == "transfer")


def _get_hint_destination(state: DialogueState, index: int, context: DialogueContext) -> str | None:
    return (
        context.get_config(state).resolve_id(state.offered_ids[index])
        if state.offered_ids[index:]
        else None
    )


def _record_rejected_options(state: DialogueState) -> DialogueState:
    return (
        state.copy_with(rejected_ids=(*state.rejected_ids, *state.offered_ids))
        if state.stage == "offer"
        else state
    )


def _reject_remaining_options(state: DialogueState, negated_ids: frozenset[str]) -> DialogueState:
    """Return `state` with its remaining options in `negated_ids` counted as offered and refused."""
    refused_ids = [id for id in state.remaining_options if id in negated_ids]
    return state.copy_with(
        remaining_options=tuple(id for id in state.remaining_options if id not in negated_ids),
        rejected_ids=(*state.rejected_ids, *refused_ids),
        rejected_option_count=state.rejected_option_count + len(refused_ids),
    )


def _handle_failed_attempt(
    state: DialogueState, context: DialogueContext, variant: PromptVariant
) -> DialogueState:
    state = state.copy_with(failure_count=state.failure_count + 1, offered_ids=())
    if state.failure_count < MAX_FAILURES:
        return state.transition_to("listen", variant)
    return _escalate_call(state, context, "not_understood")


def _escalate_call(state: DialogueState, context: DialogueContext, reason: str) -> DialogueState:
    """Go to the DTMF menu if one exists and is not the current stage, or else to an agent."""
    if context.list_menu_options(state) and state.stage != "menu":
        return state.transition_to("menu", offered_ids=())
    return outcomes.route_to_agent(state, context, reason)
