"""Storage access for one dialogue, with timeouts so that Redis never blocks a caller."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from callrouter.service.actions import choices
from callrouter.service.actions.call_service import CallOrigin
from callrouter.service.dialogue.feedback import ChoiceFeedback, FeedbackEvent
from callrouter.service.dialogue.state import DialogueState
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.connection import REDIS_ERRORS, REDIS_TIMEOUT_SECONDS, best_effort
from callrouter.service.web.context import Service

log = logging.getLogger(__name__)

MAX_HINT_TOPICS = 3
TOPIC_WINDOW_CALLS = 200
"""The number of recent calls over which topic frequencies are counted."""

T = TypeVar("T")

_feedback_tasks: set[asyncio.Task[None]] = set()


class DialogueRepository:
    """Stores calls and feedback. An instance is scoped to one request or one stream."""

    def __init__(self, service: Service, entry_router: str) -> None:
        self._service = service
        self._entry_router = entry_router
        self._saved_records: dict[str, Record] = {}  # read when Redis is unavailable
        self.last_call: RoutingResponse | None = None

    async def save_turn(
        self, replica: RouterInstance, state: DialogueState, result: RoutingResult
    ) -> Record:
        """Store `result` as the call for the turn of `state`, and return its record.

        A retried turn returns the record that was stored first.
        """
        id, call_service = state.derive_call_id(state.turn), self._service.call_service
        self.last_call = call = result.response.model_copy(update={"call_id": id, "recorded": True})
        if not (record := await self._try_read(lambda: replica.store.get_record(id))):
            record = result.record.copy_with(id=id)
            # A caller's hash differs from router to router.
            caller = (
                call_service.hash_caller(replica, state.caller) if state.router else state.caller
            )
            entry_router = None if replica.name == self._entry_router else self._entry_router
            origin = CallOrigin(
                state.reference, caller, state.test, state.id, entry_router, state.attributes
            )
            await call_service.record_call(
                replica, replace(result, record=record, response=call), origin
            )
            if not call.recorded:
                record = await self._try_read(lambda: replica.store.get_record(id)) or record
        self._saved_records[id] = record
        return record

    async def load_attempts(self, replica: RouterInstance, state: DialogueState) -> list[Record]:
        """Return the records of the attempts at the current request in `state`, oldest first."""
        ids = [state.derive_call_id(turn) for turn in state.attempt_turns]
        records_by_id = dict(self._saved_records)
        if missing_ids := [id for id in ids if id not in records_by_id]:
            stored = await self._try_read(lambda: replica.store.get_records(missing_ids))
            records_by_id |= {record.id: record for record in stored or ()}
        return [records_by_id[id] for id in ids if id in records_by_id]

    async def load_words(
        self, replica: RouterInstance, state: DialogueState, turn: int
    ) -> tuple[str, ...]:
        """Return the redacted words of the request that `replica` took in `turn`, if stored."""
        records = await self.load_attempts(replica, state.copy_with(attempt_turns=(turn,)))
        return records[0].words if records else ()

    async def get_common_topics(
        self, replica: RouterInstance, state: DialogueState, now: datetime
    ) -> tuple[str, ...]:
        """Return the ids of the most frequent non-priority destinations that are open at `now`.

        Ties, as on a new router, go to the oldest destinations.
        """
        config, store = replica.config, replica.store

        async def load_recent_calls() -> list[Record]:
            return await store.get_records(await store.list_newest_ids("calls", TOPIC_WINDOW_CALLS))

        destination_ids = (
            call.chosen or (call.offered[0] if call.action == "route" else None)
            for call in await self._try_read(load_recent_calls) or ()
            if not call.test
        )
        counts = Counter(map(config.resolve_id, destination_ids))
        topics = [
            id
            for id, destination in config.destinations.items()
            if config.is_open(id, now) and not destination.priority and id not in state.rejected_ids
            if destination.name != config.settings.after_hours
        ]
        return tuple(sorted(topics, key=lambda id: -counts[id])[:MAX_HINT_TOPICS])

    async def submit_feedback(
        self, replica: RouterInstance, feedback_events: Sequence[FeedbackEvent]
    ) -> None:
        """Apply `feedback_events` in a background task.

        A timeout or error does not stop the call.
        """
        if feedback_events and self._service.store.is_online:
            task = asyncio.create_task(_apply_feedback(replica, feedback_events))
            _feedback_tasks.add(task)
            task.add_done_callback(_feedback_tasks.discard)
            await asyncio.wait([task], timeout=REDIS_TIMEOUT_SECONDS)

    async def _try_read(self, read: Callable[[], Awaitable[T]]) -> T | None:
        """Return the result of `read`, or None if Redis is unavailable or times out."""
        if self._service.store.is_online:
            async with best_effort():
                return await read()
        return None


async def _withdraw_partial_rejection(replica: RouterInstance, feedback: ChoiceFeedback) -> None:
    """Reopen the call of `feedback` if its caller had rejected only some of these options."""

    def reopen_call(call: Record, _: object) -> Record:
        is_partial = call.asked and call.asked < feedback.presented_option_count
        if not is_partial or call.outcome != "none_of_these":
            return call
        return call.copy_with(caller_answered=False, answered=None, asked=None)

    if feedback.follows_partial_rejection:
        await choices.amend_calls(replica, [feedback.call_id], reopen_call)


async def _apply_feedback(
    replica: RouterInstance, feedback_events: Sequence[FeedbackEvent]
) -> None:
    for feedback in feedback_events:
        name = replica.config.get_destination_name(feedback.destination)
        try:
            if isinstance(feedback, ChoiceFeedback):
                await _withdraw_partial_rejection(replica, feedback)
                await choices.record_choice(
                    replica, feedback.call_id, name, feedback.presented_option_count
                )
            elif name:
                await choices.suggest_destination(replica, feedback.call_id, name)
        except (ServiceError, *REDIS_ERRORS) as error:
            fields = {"call_id": feedback.call_id, "cause": type(error).__name__}
            log.warning("A caller's answer was not recorded.", extra={"fields": fields})
