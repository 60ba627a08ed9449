"""Searches and erases sessions, and resolves the transcripts of their turns."""

import datetime as dt
import time
from collections.abc import AsyncIterator
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from callrouter.service.actions.search import TIMESTAMP_TOLERANCE_SECONDS
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.names import Name
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import ApiResponse, to_datetime
from callrouter.service.domain.sessions import (
    CallLink,
    InputType,
    Session,
    SessionOutcome,
    TurnInputLog,
)
from callrouter.service.store.router import RouterStore
from callrouter.service.store.sessions import delete_sessions


class SessionFilter(BaseModel):
    """A session must match every filter that is set."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    outcome: SessionOutcome | None = None
    end_reason: Name | None = None
    destination: Name | None = None
    transferred: bool | None = None
    """Whether a transfer was attempted, to a destination or to the fallback."""
    reference: Name | None = None
    """The platform's call id, a `session_id` or a `call_id`."""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    date: dt.date | None = None
    """The day on which it began, in the router's time zone, as is `hour`."""
    hour: int | None = Field(default=None, ge=0, le=23)


class SessionSummary(ApiResponse):
    session_id: str
    time: dt.datetime
    reference: str | None
    outcome: SessionOutcome
    end_reason: str | None
    """The last step's `reason`, or `caller_hung_up`. Null while the call is in progress."""
    destination: str | None
    """The destination that the caller reached or, in any other outcome, had selected."""
    router: str
    """The router at which the call ended: the entry router or a sub-menu."""
    target: str | None
    """The last transfer target."""
    turn_count: int
    """How many times the caller spoke or pressed a key."""
    duration_seconds: float
    """Until the last step or the hang-up. Time with an agent is not included."""
    seconds_to_transfer: float | None
    call_ids: list[str]


class SessionInput(ApiResponse):
    type: InputType
    text: str | None
    """The redacted transcript or the key. Null if its call is no longer stored."""
    call_id: str | None


class SessionTurn(ApiResponse):
    seconds: float
    """From the start of the session to the router's reply."""
    input: SessionInput | None
    """What the caller did. Null before the first step."""
    router: str
    step: str
    say: str
    target: str | None


class SessionDetails(SessionSummary):
    turns: list[SessionTurn]


def get_time_zone(config: Config) -> ZoneInfo:
    return ZoneInfo(config.settings.time_zone or "UTC")


def summarize_session(session: Session, router: str, config: Config) -> SessionSummary:
    """Return the summary of `session`, whose entry router is `router` with `config`."""
    outcome, end_reason = session.get_ending(time.time())
    last, seconds_to_transfer = session.turns[-1], session.seconds_to_transfer
    # A goodbye names no destination, so the one that last served the caller stands.
    reached = (
        next((turn for turn in reversed(session.turns) if turn.destination), last)
        if outcome == "routed"
        else last
    )
    return SessionSummary(
        session_id=session.id,
        time=to_datetime(session.started_at),
        reference=session.reference,
        outcome=outcome,
        end_reason=end_reason,
        destination=config.get_destination_name(reached.destination_id) or reached.destination,
        router=last.router or router,
        target=next((turn.target for turn in reversed(session.turns) if turn.target), None),
        turn_count=session.caller_turn_count,
        duration_seconds=round(session.duration_seconds, 3),
        seconds_to_transfer=seconds_to_transfer and round(seconds_to_transfer, 3),
        call_ids=[call.call_id for call in session.calls],
    )


async def list_session_ids(store: RouterStore, filters: SessionFilter) -> list[str]:
    """Return the ids of the sessions between the times in `filters`, newest first."""
    since = filters.since.timestamp() - TIMESTAMP_TOLERANCE_SECONDS if filters.since else "-inf"
    until = filters.until.timestamp() + TIMESTAMP_TOLERANCE_SECONDS if filters.until else "+inf"
    return (await store.list_ids_between("session_times", since, until))[::-1]


async def iter_summaries(
    store: RouterStore, config: Config, ids: list[str], filters: SessionFilter
) -> AsyncIterator[SessionSummary]:
    """Yield the summaries of the sessions among `ids` that match `filters`, in order."""
    time_zone = get_time_zone(config)
    async for session in store.iter_sessions(ids):
        summary = summarize_session(session, store.name, config)
        local_time = summary.time.astimezone(time_zone)
        if (
            filters.outcome in (None, summary.outcome)
            and filters.end_reason in (None, summary.end_reason)
            and filters.destination in (None, summary.destination)
            and filters.transferred in (None, summary.seconds_to_transfer is not None)
            and filters.reference in (None, summary.reference, session.id, *summary.call_ids)
            and filters.date in (None, local_time.date())
            and filters.hour in (None, local_time.hour)
        ):
            yield summary


async def search_sessions(
    store: RouterStore, filters: SessionFilter, page: slice
) -> tuple[list[SessionSummary], int]:
    """Return `page` of the sessions that match `filters`, newest first, and their total."""
    config, ids = await store.get_config(), await list_session_ids(store, filters)
    if filters.model_dump(exclude_none=True).keys() & (
        SessionFilter.model_fields.keys() - {"since", "until"}
    ):
        ids = [each.session_id async for each in iter_summaries(store, config, ids, filters)]
    return [each async for each in iter_summaries(store, config, ids[page], filters)], len(ids)


async def find_session(store: RouterStore, id: str) -> Session:
    """Return session `id`, or raise `NotFound`."""
    if data := await store.get_session_bytes(id):
        return Session.model_validate_json(data)
    raise NotFound(f"There is no session {id!r}. It may have expired, or been erased.")


async def erase_call_session(store: RouterStore, call: Record) -> None:
    """Delete the session of `call`, a record of `store`, if it has one.

    An imported call must not reach another router, so a session there must link back to it.
    """
    entry_store = store.open_router(call.entry_router)
    if call.session_id and (data := await entry_store.get_session_bytes(call.session_id)):
        links = Session.model_validate_json(data).calls
        if not call.entry_router or CallLink(call_id=call.id, router=store.name) in links:
            await delete_sessions(entry_store, [call.session_id])


async def load_session_details(store: RouterStore, id: str) -> SessionDetails:
    """Return session `id` with both sides' turns."""
    session = await find_session(store, id)
    turns = [
        SessionTurn(
            seconds=round(turn.time - session.started_at, 3),
            input=await _resolve_input(store, id, turn.input) if turn.input else None,
            router=turn.router or store.name,
            step=turn.step,
            say=turn.prompt,
            target=turn.target,
        )
        for turn in session.turns
    ]
    summary = summarize_session(session, store.name, await store.get_config())
    return SessionDetails(**dict(summary), turns=turns)


async def _resolve_input(store: RouterStore, session_id: str, logged: TurnInputLog) -> SessionInput:
    text: str | None = logged.text
    link = next(iter(logged.calls), None)
    if link and logged.type == "speech" and not text:
        call = await store.open_router(link.router).get_record(link.call_id)
        # An imported session must not read another router's calls, so the call must link back.
        expected_link = session_id, link.router and store.name
        is_linked = call and (call.session_id, call.entry_router) == expected_link
        text = " ".join(call.words) if call and is_linked else None
    return SessionInput(type=logged.type, text=text, call_id=link.call_id if link else None)
