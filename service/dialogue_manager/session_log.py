"""Logs a dialogue's turns to its session. Test dialogues have none.

Collected numbers never reach a session: input at a `collect` step is masked whole, and so are the
digits of a read-back.
"""

import re
import time
from collections.abc import Callable, Mapping
from typing import Literal

from callrouter.service.dialogue import events
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.state import DESTINATION_STAGES, DialogueState
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    DialogueStep,
    OutcomeStep,
    QuestionStep,
    TransferStep,
)
from callrouter.service.dialogue_manager.turn_recognition import TurnRecognition
from callrouter.service.domain.records import Record
from callrouter.service.domain.sessions import CallLink, InputType, Session, TurnInputLog, TurnLog
from callrouter.service.redaction import MASK
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.store import Store

_DIGIT_RUN = re.compile(r"\d(?:[ ,]*\d)*")


class SessionLog:
    def __init__(self, store: Store, entry_router: RouterInstance) -> None:
        self._store = store
        self._entry_router = entry_router

    def describe_input(
        self, step: DialogueStep, recognition: TurnRecognition, calls: Mapping[str, Record]
    ) -> TurnInputLog:
        """Return the loggable form of `recognition`, the answer to `step`.

        `calls` has the records that the turn stored, by router.
        """
        event = recognition.event
        input_type = _get_input_type(recognition)
        if step.kind == "collect" and input_type in ("speech", "dtmf"):
            text = MASK
        elif input_type == "dtmf":
            digits = event.digits if isinstance(event, events.DtmfInput) else AGENT_DIGIT
            text = (
                digits if isinstance(step, QuestionStep) and digits in step.valid_digits else MASK
            )
        else:  # the call that a "yes" carries into a sub-menu holds an earlier turn's words
            is_request = recognition.routing_result or recognition.carried
            is_in_call = is_request and any(call.words for call in calls.values())
            text = "" if is_in_call else recognition.transcript
        links = [
            CallLink(call_id=call.id, router=self._get_submenu_name(router))
            for router, call in calls.items()
        ]
        return TurnInputLog(type=input_type, text=text, calls=links)

    def log_turn(
        self, step: DialogueStep, context: DialogueContext, cause: TurnInputLog | None
    ) -> None:
        """Log `step` and its `cause`, which is None for the first step."""
        state, submenu = step.state, self._get_submenu_name(step.router)
        config = context.get_config(state)
        if isinstance(step, OutcomeStep):
            destination_id = config.find_destination_id(
                step.destination.name if step.destination else ""
            )
        elif state.stage in DESTINATION_STAGES:
            destination_id = config.resolve_id(state.offered_ids[0])
        else:  # a destination that only plays a message has served the caller
            messages = [n for n in state.notices if n.kind == "message" and n.router == step.router]
            destination_id = messages[-1].destination if messages else None
        is_read_back = state.stage == "read_back"
        turn = TurnLog(
            key="hold" if state.stage == "hold" else f"{state.turn}:{state.stage}",
            time=time.time(),
            input=cause,
            router=submenu,
            step=step.kind,
            prompt=_DIGIT_RUN.sub(MASK, step.prompt_text) if is_read_back else step.prompt_text,
            is_question=isinstance(step, QuestionStep),
            result=_get_result(step),
            reason=state.reason,
            destination_id=None if submenu else destination_id,
            destination=config.get_destination_name(destination_id),
            target=step.target if isinstance(step, TransferStep) else None,
        )
        reference = {"reference": state.reference}
        self._update_session(state, lambda s: s.with_turn(turn).model_copy(update=reference))

    def log_hang_up(self, state: DialogueState) -> None:
        """Log that the caller's connection has closed. It counts only at a question."""
        hang_up = {"hung_up_at": time.time()}
        self._update_session(state, lambda s: s if s.is_hung_up else s.model_copy(update=hang_up))

    def _update_session(self, state: DialogueState, update: Callable[[Session], Session]) -> None:
        if self._store.is_online and not state.test:
            router = self._entry_router
            self._store.session_writer.enqueue_update(
                router.store, router.meta.uid, state.id, update
            )

    def _get_submenu_name(self, router: str) -> str | None:
        return None if router == self._entry_router.name else router


def _get_input_type(recognition: TurnRecognition) -> InputType:
    match recognition.event:
        case events.TransferFailed():
            return "transfer_failed"
        case events.TurnFailed():
            return "error"
        case _ if recognition.transcript:
            return "speech"
        case events.NoInput():
            return "no_input"
        case _:
            return "dtmf"


def _get_result(step: DialogueStep) -> Literal["routed", "fallback"] | None:
    state = step.state
    if isinstance(step, QuestionStep):
        return "routed" if state.prompt_variant == "anything_else" else None
    return "fallback" if state.is_at_fallback or state.reason == "nobody_free" else "routed"
