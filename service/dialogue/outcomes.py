"""State transitions that route a call to a destination, another router, an agent or the fallback.

An open destination is reached in three stages: its announcement, its fields, and its outcome.
"""

from callrouter.service.dialogue import collection
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.state import (
    MAX_ROUTER_DEPTH,
    DialogueState,
    Notice,
    NoticeKind,
    PromptVariant,
)
from callrouter.service.dialogue.steps import HOLD_PAUSE_SECONDS
from callrouter.service.domain.announcements import list_active_texts


def enter_router(state: DialogueState, context: DialogueContext) -> DialogueState:
    """Return the first state in the router of `state`, which begins with its announcements."""
    settings = context.get_config(state).settings
    if list_active_texts(settings.announcements, context.now) and not settings.shadow:
        state = _add_notice(state, context, "announcement")
    return _greet_caller(state, context)


def return_to_router(state: DialogueState, context: DialogueContext, depth: int) -> DialogueState:
    """Return the greeting state of the router at `depth` on the way to the current one.

    The entry router has depth 0. A depth that is not above the current router restarts it.
    """
    state = state.reset_request()
    if depth < len(state.parent_routers) and state.parent_routers[depth] in context.configs:
        state = _move_call(state, context, state.parent_routers[: depth + 1])
    return _greet_caller(state, context)


def route_to_destination(
    state: DialogueState, context: DialogueContext, id: str, reason: str
) -> DialogueState:
    """Return the state that routes the call to destination `id`, recording `reason`.

    A closed or paused destination is replaced by its alternative, or else by the fallback.
    """
    config = context.get_config(state)
    if config.is_open(id, context.now):
        return _approach_destination(state, context, id, reason)
    if list_active_texts(config.destinations[id].announcements, context.now):
        state = _add_notice(state, context, "announcement", id)
    kind: NoticeKind = "paused" if config.destinations[id].paused else "closed"
    state = _add_notice(state, context, kind, id)
    if alternative := config.find_open_alternative(id, context.now):
        return _approach_destination(state, context, alternative, "closed", "instead")
    return route_to_fallback(state.copy_with(offered_ids=(id,)), context, "closed")


def route_to_agent(state: DialogueState, context: DialogueContext, reason: str) -> DialogueState:
    """Return the state that routes a call without a destination to the fallback.

    While the line is closed the fallback may be unstaffed, so an open after-hours destination takes
    precedence. In an emergency it must be one that transfers.
    """
    config, state = context.get_config(state), state.copy_with(offered_ids=())
    if is_emergency := reason == "emergency":
        state = _add_notice(state, context, "emergency")
    if not config.is_router_open(context.now):
        if not any(notice.kind == "line_closed" for notice in state.notices):
            state = _add_notice(state, context, "line_closed")
        id = config.find_destination_id(config.settings.after_hours or "")
        is_usable = id and (not is_emergency or config.destinations[id].outcome == "transfer")
        if id and is_usable and config.is_open(id, context.now):
            return _approach_destination(state, context, id, reason, "instead")
    return route_to_fallback(state, context, reason)


def route_to_fallback(state: DialogueState, context: DialogueContext, reason: str) -> DialogueState:
    """Return the fallback state with `reason`, and reset the hold timer."""
    return state.transition_to(
        "fallback", reason=reason, hold_started_at=int(context.now.timestamp()), held_seconds=0
    )


def collect_fields(state: DialogueState, context: DialogueContext) -> DialogueState:
    """Return the question for the selected destination's next field, or else its outcome."""
    return collection.ask_next_field(state, context) or complete_destination(state, context)


def complete_destination(state: DialogueState, context: DialogueContext) -> DialogueState:
    """Return the outcome of the selected destination, unless it closed during its questions."""
    config = context.get_config(state)
    id = config.resolve_id(state.offered_ids[0])
    assert id  # a stale state never reaches the policy
    if config.is_open(id, context.now):
        return _apply_outcome(state, context, id)
    return route_to_destination(state, context, id, "closed")


def handle_failed_transfer(state: DialogueState, context: DialogueContext) -> DialogueState:
    """Return the state that follows a failed transfer.

    The overflow target is tried first, then the fallback, which is retried until `hold_seconds` has
    elapsed.
    """
    config = context.get_config(state)
    if state.stage in ("transfer", "overflow"):
        id = config.resolve_id(state.offered_ids[0])
        if state.stage == "transfer" and id and config.destinations[id].overflow:
            return state.transition_to("overflow", reason="overflow")
        return route_to_fallback(state, context, "transfer_failed")
    now = int(context.now.timestamp())
    hold_started_at = state.hold_started_at or now
    # Each retry counts for at least its pause, so the limit holds despite clock skew.
    held_seconds = max(now - hold_started_at, state.held_seconds + HOLD_PAUSE_SECONDS)
    is_staffed = config.is_router_open(context.now) or context.is_urgent(state)
    if held_seconds >= config.settings.dialogue.hold_seconds or not is_staffed:
        return state.transition_to("hang_up", reason="nobody_free")
    return state.transition_to("hold", hold_started_at=hold_started_at, held_seconds=held_seconds)


def _greet_caller(state: DialogueState, context: DialogueContext) -> DialogueState:
    """Return the greeting state, unless the line and all regular destinations are closed."""
    config = context.get_config(state)
    after_hours_id = config.find_destination_id(config.settings.after_hours or "")
    other_ids = (id for id in config.destinations if id != after_hours_id)
    is_open = config.is_router_open(context.now) or any(
        config.is_open(id, context.now) for id in other_ids
    )
    if is_open or config.settings.shadow:
        return state.transition_to("listen")
    return route_to_agent(state, context, "closed")


def _approach_destination(
    state: DialogueState,
    context: DialogueContext,
    id: str,
    reason: str,
    variant: PromptVariant = "first",
) -> DialogueState:
    """Return the first question of the open destination `id`, or else its outcome."""
    destination = context.get_config(state).destinations[id]
    state = state.copy_with(offered_ids=(id,), reason=reason, field_index=0)
    direct = introduced = state
    if variant == "instead":  # a transfer's own prompt says this, but a question's does not
        introduced = _add_notice(state, context, "instead", id)
    if is_announced := bool(list_active_texts(destination.announcements, context.now)):
        direct = _add_notice(direct, context, "announcement", id)
        introduced = _add_notice(introduced, context, "announcement", id)
    if not (destination.priority or reason == "emergency"):
        if is_announced and not destination.is_message_only:
            return introduced.transition_to("announcement")
        if question := collection.ask_next_field(introduced, context):
            return question
    return _apply_outcome(direct, context, id, variant)


def _apply_outcome(
    state: DialogueState, context: DialogueContext, id: str, variant: PromptVariant = "first"
) -> DialogueState:
    destination = context.get_config(state).destinations[id]
    if destination.message:
        state = _add_notice(state, context, "message", id)
    match destination.outcome:
        case "transfer" if destination.target:
            return state.transition_to("transfer", variant)
        case "hang_up" | "return":
            return state.transition_to(destination.outcome)
        case "ask_again":
            return state.reset_request().transition_to("listen", "anything_else")
        case "router" if len(state.parent_routers) >= MAX_ROUTER_DEPTH:
            return route_to_fallback(state, context, "loop")
        case "router" if (
            next_router := destination.next_router
        ) and next_router in context.configs:
            has_request = state.attempt_turns and state.reason != "key"
            path = (*state.parent_routers, context.get_router_name(state), next_router)
            next_state = _move_call(state.reset_request(), context, path).copy_with(
                carried_turn=state.attempt_turns[-1] if has_request else None
            )
            return enter_router(next_state, context)
        case _:
            return route_to_fallback(state, context, "no_target")


def _move_call(
    state: DialogueState, context: DialogueContext, path: tuple[str, ...]
) -> DialogueState:
    """Return `state` in the last router of `path`, which starts at the entry router."""
    router = None if path[-1] == context.entry_router else path[-1]
    return state.copy_with(router=router, parent_routers=path[:-1])


def _add_notice(
    state: DialogueState, context: DialogueContext, kind: NoticeKind, id: str = ""
) -> DialogueState:
    """Return `state` with a notice about destination `id`. Linked routers cannot repeat one."""
    notice = Notice(kind, context.get_router_name(state), id)
    return state if notice in state.notices else state.copy_with(notices=(*state.notices, notice))
