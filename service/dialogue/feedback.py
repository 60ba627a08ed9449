"""Derives training feedback for the router from a dialogue turn."""

from dataclasses import dataclass

from callrouter.service.dialogue import events
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.state import DialogueState
from callrouter.service.domain.directory import is_directory_id


@dataclass(frozen=True)
class ChoiceFeedback:
    """The caller's answer to the options presented for `call_id`."""

    call_id: str
    destination: str | None
    """A destination id, or None for "none of these"."""
    presented_option_count: int
    follows_partial_rejection: bool = False
    """The "no" to the first option may have been recorded already. This answer replaces it."""


@dataclass(frozen=True)
class LabelSuggestion:
    """The caller's final destination, proposed for operator review as a failed attempt's label."""

    call_id: str
    destination: str


FeedbackEvent = ChoiceFeedback | LabelSuggestion


def derive_feedback(
    state: DialogueState, event: events.DialogueEvent, context: DialogueContext
) -> tuple[FeedbackEvent, ...]:
    """Return the feedback that `event` implies in `state`.

    Test calls, shadow mode and offers of people produce none.
    """
    if state.test or not state.attempt_turns or context.get_config(state).settings.shadow:
        return ()
    if any(map(is_directory_id, state.offered_ids)):
        return ()
    call_ids = [state.derive_call_id(turn) for turn in state.attempt_turns]
    presented_ids = state.offered_ids if state.stage == "offer" else ()
    presented_count = state.rejected_option_count + len(presented_ids)
    is_late = bool(state.rejected_option_count) and state.prompt_variant != "first"
    rejection = ChoiceFeedback(call_ids[-1], None, presented_count, is_late)
    match event:
        case events.DtmfInput(digit) if id := context.find_keyed_destination(state, digit):
            return _build_suggestions(call_ids, id)
        case events.OptionSelected(index) if index < len(presented_ids):
            id = presented_ids[index]
            choice = ChoiceFeedback(call_ids[-1], id, presented_count, is_late)
            return choice, *_build_suggestions(call_ids[:-1], id)
        case events.OptionsRejected() if presented_ids and not state.remaining_options:
            return (rejection,)
        case events.RoutingRequest("offer", (id, *_), names_destination=True) if presented_ids:
            chosen = ChoiceFeedback(state.derive_call_id(state.turn), id, 1)
            return (
                (rejection, chosen, *_build_suggestions(call_ids, id))
                if event.rejects_options
                else (chosen,)
            )
        case events.RoutingRequest(rejects_options=True) if presented_ids:
            return (rejection,)
        case events.RepeatRequest() | events.WaitRequest():
            return ()
        case _ if state.rejected_option_count:
            # The "no" to the first option waits for the next answer, which usually supersedes it.
            return (ChoiceFeedback(call_ids[-1], None, state.rejected_option_count),)
        case _:
            return ()


def _build_suggestions(call_ids: list[str], destination: str) -> tuple[FeedbackEvent, ...]:
    return tuple(LabelSuggestion(call_id, destination) for call_id in call_ids)
