"""Moves a request between linked routers, so that the caller need not repeat it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from callrouter.service.actions.call_service import CallService
from callrouter.service.dialogue import events
from callrouter.service.dialogue.steps import QuestionStep
from callrouter.service.dialogue_manager.turn_recognition import (
    LOW_CONFIDENCE_THRESHOLD,
    TurnRecognition,
    is_emergency,
    recognize_request,
)
from callrouter.service.domain.errors import ServiceError
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance


async def carry_request(
    call_service: CallService,
    source: RouterInstance,
    target: RouterInstance,
    words: Sequence[str],
    numbers: tuple[str, ...],
) -> TurnRecognition | None:
    """Return the redacted `words`, which were said to `source`, as a request to `target`.

    Return None if `target` speaks another language, finds no destination for them, or is busy.
    """
    if not words or source.config.settings.language != target.config.settings.language:
        return None
    with contextlib.suppress(ServiceError):
        result = await call_service.route_utterance(target, " ".join(words))
        recognition = recognize_request(target, result)
        event = recognition.event
        assert isinstance(event, events.RoutingRequest)
        if event.action in ("offer", "route") or event.reason == "closed":
            return replace(recognition, event=replace(event, is_carried=True, numbers=numbers))
    return None


async def redirect_to_parent(
    call_service: CallService,
    replicas: Mapping[str, RouterInstance],
    step: QuestionStep,
    recognition: TurnRecognition,
) -> TurnRecognition:
    """Return a move to the router above `step` that fits its request better, or `recognition`."""
    result, event = recognition.routing_result, recognition.event
    if not (result and isinstance(event, events.RoutingRequest)):
        return recognition
    if event.reason in ("person", "vague"):
        return recognition
    current, path = replicas[step.router], (*step.state.parent_routers, step.router)
    best, best_fit = recognition, max(_rate_fit(current, result), LOW_CONFIDENCE_THRESHOLD)
    for depth in reversed(range(len(path) - 1)):
        if not (parent := replicas.get(path[depth])):
            break
        words = result.record.words
        carried = await carry_request(call_service, current, parent, words, event.numbers)
        if not (carried and carried.routing_result):
            continue
        if _leads_to_router(parent, carried.routing_result, path[depth + 1]):
            break
        if (fit := _rate_fit(parent, carried.routing_result)) > best_fit:
            move = events.BackRequest(depth)
            best, best_fit = (
                replace(recognition, event=move, routing_result=None, carried=carried),
                fit,
            )
    return best


def _rate_fit(replica: RouterInstance, result: RoutingResult) -> float:
    """Return the probability of the best option, or more than 1 in an emergency."""
    record = result.record
    if is_emergency(replica, result):
        return 2 if record.reason == "emergency" else 3  # its own destination is better
    if record.action == "route" or record.closed:
        return 1
    return record.confidence if record.action == "offer" else 0


def _leads_to_router(replica: RouterInstance, result: RoutingResult, name: str) -> bool:
    destination = replica.config.destinations.get(result.record.closed or result.record.offered[0])
    return bool(destination and destination.outcome == "router" and destination.next_router == name)
