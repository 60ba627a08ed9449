"""The dialogue manager: applies the policy to recognized input, and stores calls and feedback.

Any error in a turn transfers the caller to the router's fallback target.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Self

from callrouter.asr.echo import EchoSuppressor
from callrouter.service import metrics
from callrouter.service.dialogue import events, policy
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.prompts import render_step
from callrouter.service.dialogue.state import DialogueState
from callrouter.service.dialogue.steps import (
    CollectStep,
    DialogueStep,
    HangUpStep,
    ListenStep,
    OutcomeStep,
    QuestionStep,
    ReturnStep,
    TransferStep,
)
from callrouter.service.dialogue.tokens import decode_token, derive_token_key
from callrouter.service.dialogue_manager import caller_vault, number_recognition, sub_menus
from callrouter.service.dialogue_manager.agent_context import AgentContext, build_agent_context
from callrouter.service.dialogue_manager.input_recognition import recognize_input
from callrouter.service.dialogue_manager.inputs import (
    CallerAnswer,
    StreamEnded,
    TurnInput,
    build_answer,
)
from callrouter.service.dialogue_manager.repository import DialogueRepository
from callrouter.service.dialogue_manager.session_log import SessionLog
from callrouter.service.dialogue_manager.turn_recognition import TurnRecognition
from callrouter.service.domain.errors import Conflict, ServiceError
from callrouter.service.domain.records import Record
from callrouter.service.domain.sessions import TurnInputLog
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.connection import best_effort
from callrouter.service.streaming.completeness import build_timeouts
from callrouter.service.streaming.utterance_collector import StreamAudioFormat, UtteranceCollector
from callrouter.service.web.context import Service

log = logging.getLogger(__name__)

TURN_TIMEOUT_SECONDS = 12  # Twilio's webhook timeout is 15 s


class DialogueManager:
    """Advances the dialogues of one entry router. Each dialogue's state is passed in."""

    def __init__(self, service: Service, replica: RouterInstance) -> None:
        self.service = service
        self.replica = replica
        """The router that the caller dialled."""
        self.repository = DialogueRepository(service, replica.name)
        self.session_log = SessionLog(service.store, replica)
        self.last_transcript = ""
        """The redacted transcript of the last turn."""
        self._replicas = {replica.name: replica}
        self._caller_data = caller_vault.CallerData()
        self._token_key = derive_token_key(service.call_service.caller_key, replica.name)

    @classmethod
    async def from_router(cls, service: Service, replica: RouterInstance) -> Self:
        """Return a manager for the entry router and all routers linked from it.

        A linked router that fails to load is omitted.
        """
        manager, unvisited, seen = cls(service, replica), [replica], {replica.name}
        while unvisited:
            destinations = unvisited.pop().config.destinations.values()
            names = {d.next_router for d in destinations if d.outcome == "router" and d.next_router}
            for name in names - seen:
                with contextlib.suppress(ServiceError):
                    async with best_effort():
                        manager._replicas[name] = await service.routers.get_instance(name)
                        unvisited.append(manager._replicas[name])
            seen |= names
        return manager

    def start_dialogue(
        self,
        reference: str | None,
        caller: str | None,
        attributes: Mapping[str, str],
        keys_only: bool = False,
        test: bool = False,
    ) -> DialogueStep:
        """Return the first step for the platform's call id `reference` and the number `caller`.

        Raise `Conflict` if the router has no fallback, unless `test` is set.
        """
        fallback = self.replica.config.settings.fallback or ""
        if not fallback and not test:  # an operator may test a router before it is live
            raise Conflict(
                f"Router {self.replica.name!r} cannot take phone calls until its `fallback` "
                "setting names a target for callers who cannot be routed."
            )
        state = DialogueState(
            id=secrets.token_hex(16),
            reference=reference or None,
            caller=self.service.call_service.hash_caller(self.replica, caller),
            fallback=fallback,
            keys_only=keys_only,
            test=test,
            attributes=dict(attributes),
            vault_key=caller_vault.generate_vault_key(),
        )
        for replica in self._replicas.values():  # while the first questions play
            for destination in replica.config.destinations.values():
                for field in destination.collect if not keys_only else ():
                    number_recognition.start_digit_model_build(
                        replica.pipeline.models, field.lengths
                    )
        return self._report_step(policy.start_dialogue(state, self._build_context()))

    async def load_state(self, token: str) -> DialogueState:
        """Return the state in `token`, and load the caller's data that it refers to.

        Raise `InvalidInput` unless this entry router issued `token`.
        """
        state = decode_token(token, self._token_key)
        session_state = self.service.store.session_state
        self._caller_data = await caller_vault.load_caller_data(session_state, state)
        return state

    def get_step(self, state: DialogueState) -> DialogueStep:
        return render_step(state, self._build_context())

    async def process_turn(self, state: DialogueState, turn_input: TurnInput) -> DialogueStep:
        """Return the step that follows `turn_input` in `state`."""
        step = self.get_step(state)
        if isinstance(turn_input, StreamEnded):
            return await self._load_stream_result(state)
        match step:
            case HangUpStep() | ReturnStep():
                raise Conflict("This dialogue is over. Leave `state` out to begin another.")
            case TransferStep() if state.is_transferring:
                return await self._advance_dialogue(state, TurnRecognition(events.TransferFailed()))
            case TransferStep():  # an option was deleted after the prompt
                return self._report_step(step)
            case _:
                return await self.complete_turn(step, self._recognize_input(step, turn_input))

    def create_collector(
        self,
        step: QuestionStep,
        audio_format: StreamAudioFormat,
        no_input_timeout_seconds: float,
        echo_suppressor: EchoSuppressor,
    ) -> UtteranceCollector[TurnRecognition]:
        """Return a collector for the live audio of `step`. Pass its result to `complete_turn`."""
        timeouts_ms = build_timeouts(step.settings.end_ms)
        if isinstance(step, CollectStep):
            timeouts_ms = number_recognition.build_number_timeouts(step.settings.end_ms)
        return UtteranceCollector(
            self.service.stream_limiter,
            audio_format,
            lambda speech: self._recognize_input(step, build_answer(speech)),
            attrgetter("completeness"),
            timeouts_ms,
            no_input_timeout_seconds,
            echo_suppressor,
        )

    async def complete_turn(
        self,
        step: QuestionStep,
        pending_recognition: Awaitable[TurnRecognition],
        elapsed_seconds: float = 0,
    ) -> DialogueStep:
        """Await `pending_recognition` and return the step that follows `step`.

        An error or a timeout yields a transfer to the fallback. `elapsed_seconds`, for which the
        recognition has been awaited already, count towards the timeout.
        """
        try:
            async with asyncio.timeout(TURN_TIMEOUT_SECONDS - elapsed_seconds):
                return await self._advance_dialogue(step.state, await pending_recognition)
        except ServiceError as error:
            reason = error.code
        except TimeoutError:
            reason = "overloaded"
        except Exception:
            log.exception("A step of the dialogue failed.")
            reason = "internal"
        return await self._advance_dialogue(step.state, TurnRecognition(events.TurnFailed(reason)))

    async def get_agent_context(self, step: OutcomeStep) -> AgentContext:
        """Return the agent context for `step`.

        While Redis is unavailable, it contains only transcripts from this request or stream.
        """
        replica = self._replicas[step.router]
        attempts = await self.repository.load_attempts(replica, step.state)
        return await build_agent_context(step, attempts, self._caller_data, replica.pipeline)

    async def save_stream_result(self, first_step: DialogueStep, final_step: DialogueStep) -> None:
        """Save `final_step` as the result of the stream that began at `first_step`.

        The next turn loads it, because no platform accepts a result from the stream itself.
        """
        await self.service.store.session_state.set_value(
            self._get_stream_result_key(first_step.state), final_step.token
        )

    async def _recognize_input(self, step: QuestionStep, answer: CallerAnswer) -> TurnRecognition:
        return await recognize_input(self.service.call_service, self._replicas, step, answer)

    async def _load_stream_result(self, state: DialogueState) -> DialogueStep:
        session_state = self.service.store.session_state
        if token := await session_state.get_value(self._get_stream_result_key(state)):
            return self.get_step(await self.load_state(token))
        if isinstance(step := self.get_step(state), OutcomeStep):
            return step
        lost = TurnRecognition(events.TurnFailed("stream_lost"))
        return await self._advance_dialogue(state, lost)

    def _get_stream_result_key(self, state: DialogueState) -> str:
        return f"outcome:{self.replica.name}:{state.derive_call_id(state.turn)}"

    def _build_context(self) -> DialogueContext:
        configs = {name: replica.config for name, replica in self._replicas.items()}
        now = datetime.now(UTC)
        return DialogueContext(
            self.replica.name, configs, now, self._token_key, self._caller_data.numbers
        )

    async def _advance_dialogue(
        self, state: DialogueState, recognition: TurnRecognition
    ) -> DialogueStep:
        """Complete one turn of the caller. Every turn of every platform ends here."""
        self.last_transcript = recognition.transcript
        if recognition.has_cue is not None:
            state = state.copy_with(follows_cue=recognition.has_cue)
        if introduction := recognition.introduction:
            state = state.copy_with(has_introduction=True)
            self._caller_data = replace(
                self._caller_data, introduction=introduction.text, name=introduction.name
            )
        answered_step, calls = self.get_step(state), dict[str, Record]()
        step = await self._apply_event(state, recognition, calls)
        carried = recognition.carried or await self._carry_into_sub_menu(step)
        while carried and isinstance(step, ListenStep):
            step = await self._apply_event(step.state, carried, calls)
            carried = await self._carry_into_sub_menu(step)
        session_state = self.service.store.session_state
        await caller_vault.save_caller_data(session_state, step, self._caller_data)
        cause = self.session_log.describe_input(answered_step, recognition, calls)
        return self._report_step(step, cause)

    async def _carry_into_sub_menu(self, step: DialogueStep) -> TurnRecognition | None:
        """Return the request that has just led to the router of `step`, as that router takes it."""
        state = step.state
        if not (state.carried_turn and (parent := self._replicas.get(state.parent_routers[-1]))):
            return None
        words = await self.repository.load_words(parent, state, state.carried_turn)
        replica, numbers = (
            self._replicas[step.router],
            self._caller_data.numbers.get(state.carried_turn, ()),
        )
        return await sub_menus.carry_request(
            self.service.call_service, parent, replica, words, numbers
        )

    async def _apply_event(
        self, state: DialogueState, recognition: TurnRecognition, calls: dict[str, Record]
    ) -> DialogueStep:
        """Return the step after `recognition`. Add a request's record to `calls`, by router."""
        context = self._build_context()
        replica, event = self._replicas[context.get_router_name(state)], recognition.event
        if recognition.routing_result:
            record = await self.repository.save_turn(replica, state, recognition.routing_result)
            event, calls[replica.name] = recognition.reconcile_event(record), record
        if isinstance(event, events.RoutingRequest) and event.reason == "vague":
            topics = await self.repository.get_common_topics(replica, state, context.now)
            event = events.RoutingRequest("reject", topics, "vague")
        transition = policy.advance_dialogue(state, event, context)
        await self.repository.submit_feedback(replica, transition.feedback)
        self._caller_data = replace(self._caller_data, numbers=transition.numbers)
        return transition.step

    def _report_step(self, step: DialogueStep, cause: TurnInputLog | None = None) -> DialogueStep:
        """Log `step` and its `cause` to the session, and return `step`.

        An outcome also emits the metric, log entry and webhook.
        """
        self.session_log.log_turn(step, self._build_context(), cause)
        state = step.state
        if isinstance(step, OutcomeStep) and state.stage != "hold" and not state.test:
            metrics.DIALOGUES.increment(self.replica.name, str(state.reason))
            fields = {"router": step.router, "call_id": state.last_call_id, "outcome": state.reason}
            log.info(step.kind, extra={"fields": fields})
            id, type = f"{state.derive_call_id(state.turn)}_{state.stage}", f"call.{step.kind}"
            self.service.webhook.enqueue_event(
                id, type, step.router, partial(self._build_webhook_payload, step)
            )
        return step

    async def _build_webhook_payload(self, step: OutcomeStep) -> dict[str, object]:
        target = step.target if isinstance(step, TransferStep) else ""
        return (await self.get_agent_context(step)).model_dump() | {"target": target or None}
