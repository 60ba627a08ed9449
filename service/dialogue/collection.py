"""State transitions that collect a destination's `collect` fields. None of them fails a call."""

from callrouter.service.dialogue import events
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.numbers import parse_keyed_digits
from callrouter.service.dialogue.state import DialogueState, NumberReference, PromptVariant, Stage
from callrouter.service.dialogue.steps import AGENT_DIGIT
from callrouter.service.domain.collection import CollectField

MAX_FIELD_FAILURES = 2


def interpret_keys(keys: str, field: CollectField) -> events.DialogueEvent:
    """Return the event for the DTMF `keys` that the caller entered for `field`."""
    digits = parse_keyed_digits(keys)
    if digits == AGENT_DIGIT:
        return events.NumberDeclined()
    if digits.isascii() and digits.isdecimal() and len(digits) in field.lengths:
        return events.NumberGiven(digits, is_keyed=True)
    return events.NoMatch()


def ask_next_field(state: DialogueState, context: DialogueContext) -> DialogueState | None:
    """Return the state that asks for the first missing field from `field_index` on, or None."""
    while field := context.get_field(state):
        if len(context.get_number(state.fields.get(field.name))) not in field.lengths:
            state = state.copy_with(failure_count=0)
            if reference := _find_number_in_request(state, context, field):
                return state.transition_to("read_back", "from_request", pending_number=reference)
            return state.transition_to("collect")
        state = state.copy_with(field_index=state.field_index + 1)
    return None


def handle_field_answer(
    state: DialogueState, event: events.DialogueEvent, field: CollectField
) -> DialogueState:
    """Return the state after `event` answers the question for `field`, or its read-back.

    `field_index` is incremented when the field is finished, with or without a value.
    """
    is_read_back = state.stage == "read_back"
    match event:
        case events.NumberGiven(is_keyed=True):
            return _finish_field(state, {field.name: (state.turn, 0)})
        case events.NumberGiven() if not is_read_back:
            return state.transition_to("read_back", pending_number=(state.turn, 0))
        case events.NumberGiven():  # a correction, which rejects the number that was read
            return _retry_field(
                state.copy_with(pending_number=(state.turn, 0)), "read_back", "first"
            )
        case events.OptionSelected(0) if is_read_back and state.pending_number:
            return _finish_field(state, {field.name: state.pending_number})
        case events.OptionsRejected() if state.prompt_variant == "from_request":
            return state.transition_to("collect")  # the caller has not been asked yet
        case events.OptionsRejected() if is_read_back:
            return _retry_field(state, "collect", "rejection")
        case events.NumberDeclined():
            return _finish_field(state, {})
        case _:
            return _retry_field(state, state.stage, "again")


def _retry_field(state: DialogueState, stage: Stage, variant: PromptVariant) -> DialogueState:
    if (failure_count := state.failure_count + 1) >= MAX_FIELD_FAILURES:
        return _finish_field(state, {})
    return state.transition_to(stage, variant, failure_count=failure_count)


def _finish_field(state: DialogueState, values: dict[str, NumberReference]) -> DialogueState:
    return state.copy_with(
        fields=state.fields | values, field_index=state.field_index + 1, pending_number=None
    )


def _find_number_in_request(
    state: DialogueState, context: DialogueContext, field: CollectField
) -> NumberReference | None:
    """Return the latest unused number in the caller's request that has a length of `field`."""
    references = [
        (turn, index)
        for turn in state.attempt_turns
        for index, number in enumerate(context.numbers.get(turn, ()))
        if len(number) in field.lengths and (turn, index) not in state.fields.values()
    ]
    return references[-1] if references else None
