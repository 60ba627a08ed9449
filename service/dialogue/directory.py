"""State transitions that reach a person in the directory, by name or by extension.

A person is offered and reached as a destination is: `DialogueContext` adds one to the config.
"""

from callrouter.service.dialogue import events, outcomes
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.numbers import parse_keyed_digits
from callrouter.service.dialogue.state import DialogueState
from callrouter.service.dialogue.steps import AGENT_DIGIT, BACK_KEY

MAX_OFFERED_PEOPLE = 3
MAX_LOOKUPS = 3
"""Per call. With `MAX_OFFERED_PEOPLE`, it bounds the names that a caller can hear."""


def handle_person_request(
    state: DialogueState, request: events.PersonRequest, context: DialogueContext
) -> DialogueState:
    """Return the state that confirms the people of `request`, or asks for a fuller name."""
    state = state.copy_with(
        attempt_turns=(*state.attempt_turns, state.turn), lookup_count=state.lookup_count + 1
    )
    ids = tuple(id for id in request.ids if id not in state.rejected_ids)
    if not ids or state.lookup_count > MAX_LOOKUPS:
        return outcomes.route_to_agent(state, context, "person")
    if len(ids) <= MAX_OFFERED_PEOPLE:
        return state.transition_to(
            "offer", offered_ids=ids, remaining_options=(), rejected_option_count=0
        )
    if state.prompt_variant == "full_name":
        return outcomes.route_to_agent(state, context, "person")
    return state.transition_to("listen", "full_name", offered_ids=())


def interpret_extension_keys(keys: str) -> events.DialogueEvent:
    """Return the event for the DTMF `keys` that answer the question for an extension."""
    digits = parse_keyed_digits(keys)
    return events.AgentRequest() if digits == AGENT_DIGIT else events.NumberGiven(digits, True)


def handle_extension_request(
    state: DialogueState, request: events.ExtensionRequest, context: DialogueContext
) -> DialogueState:
    state = state.copy_with(
        attempt_turns=(*state.attempt_turns, state.turn), prompt_variant="first"
    )
    return handle_extension_answer(state, events.NumberGiven(request.digits), context)


def starts_extension(state: DialogueState, keys: str, context: DialogueContext) -> bool:
    """Return whether `keys`, which select no destination, are an extension or its beginning."""
    first_digits = context.get_directory(state).first_digits
    return state.stage == "listen" and bool(first_digits) and keys[:1] in (*first_digits, BACK_KEY)


def handle_extension_keys(
    state: DialogueState, keys: str, context: DialogueContext
) -> DialogueState:
    """Return the state after `keys` at an open question, which may be only the first one."""
    digits = parse_keyed_digits(keys)
    if len(digits) > 1:
        return handle_extension_answer(state, events.NumberGiven(digits, True), context)
    return state.transition_to("extension", offered_ids=(), extension_prefix=digits)


def handle_extension_answer(
    state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> DialogueState:
    """Return the state after `event` gives an extension, or fails to.

    The caller may have continued after the first key, or started again. An extension that was
    spoken, or that both readings fit, is confirmed.
    """
    directory = context.get_directory(state)
    number = event if isinstance(event, events.NumberGiven) else events.NumberGiven("")
    readings = dict.fromkeys([state.extension_prefix + number.digits, number.digits])
    ids = tuple(filter(None, map(directory.find_extension_id, readings)))
    state = state.copy_with(extension_prefix="", offered_ids=ids)
    if len(ids) == 1 and number.is_keyed:
        return outcomes.route_to_destination(state, context, ids[0], "key")
    state = state.copy_with(lookup_count=state.lookup_count + 1)
    if ids and state.lookup_count <= MAX_LOOKUPS:
        return state.transition_to("offer")
    is_retry = state.stage == "extension" and state.prompt_variant == "again"
    if is_retry or state.lookup_count >= MAX_LOOKUPS or isinstance(event, events.NumberDeclined):
        return outcomes.route_to_agent(state, context, "not_understood")
    return state.transition_to("extension", "again")
