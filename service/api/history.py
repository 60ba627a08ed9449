"""Routes for a router's history (audit log) and undo."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from fastapi import Body, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator

from callrouter.service.actions import history, undo
from callrouter.service.actions.history import HistoryEntryResponse
from callrouter.service.actions.undo_plan import UndoPlan
from callrouter.service.domain.changes import ChangePreview, paginate_changes
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.history import CURRENT_AUTHOR, map_undone_entries
from callrouter.service.domain.periods import get_period_end
from callrouter.service.domain.responses import ApiResponse, to_datetime
from callrouter.service.web.routing import (
    IfMatchHeader,
    RouterDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "History")

MAX_CHANGES_PER_LISTED_ENTRY = 5

Offset = Annotated[int, Query(ge=0, le=10**9)]


class HistoryListResponse(ApiResponse):
    entries: list[HistoryEntryResponse]
    total: int
    reaches: datetime | None
    """Entries up to this time have been dropped. Null if none has."""


class UndoRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    preview: bool = False
    """List the changes without applying them."""
    keep_later: bool = False
    """Keep later changes that conflict, and undo the rest."""
    offset: int = Field(default=0, ge=0)
    """Index of the first change to list."""


class UndoPeriodRequest(UndoRequest):
    since: AwareDatetime
    until: AwareDatetime | None = None
    """Defaults to now. A time without seconds includes that whole minute."""
    scope: undo.UndoScope = "all"
    """`calls` undoes only callers' feedback, and `edits` only operators' changes."""

    @field_validator("until", mode="wrap")
    @classmethod
    def _round_up_until(cls, value: Any, parse: Any) -> Any:
        until = parse(value)
        return get_period_end(until, value) if isinstance(value, str) else until


class UndoResponse(ChangePreview):
    examples: int
    """The number of examples removed. `calls` is the number of calls removed."""
    calls: int
    conflicts: list[str]
    """Later changes that conflict with the undo."""
    entry: str | None
    """The undo's own entry. Null for a preview, and if there was nothing to undo."""
    until: datetime | None = None
    """The end of the period, to send again after a preview."""


@routes.get("/history")
async def list_entries(
    replica: RouterDependency, offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=200)] = 50
) -> HistoryListResponse:
    """List operators' history entries, newest first, each with its first few changes."""
    store = replica.store
    meta = (await store.read_snapshot()).meta
    entries = await store.history.list_entries(meta)
    undone = map_undone_entries(entries)
    page = entries[offset : offset + limit]
    return HistoryListResponse(
        entries=[
            await history.build_entry_response(
                store, entry, undone, 0, MAX_CHANGES_PER_LISTED_ENTRY
            )
            for entry in page
        ],
        total=len(entries),
        reaches=None if meta.history_trimmed_at is None else to_datetime(meta.history_trimmed_at),
    )


@routes.get("/history/{id}")
async def get_entry(
    replica: RouterDependency,
    id: str,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> HistoryEntryResponse:
    """Return one entry. `offset` and `limit` page through its changes."""
    store = replica.store
    entries = await store.history.list_entries((await store.read_snapshot()).meta)
    entry = history.find_entry(entries, id)
    return await history.build_entry_response(
        store, entry, map_undone_entries(entries), offset, limit
    )


@routes.post("/history/{id}/undo")
async def undo_entry(
    replica: RouterDependency,
    id: str,
    body: Annotated[UndoRequest | None, Body()] = None,
    if_match: IfMatchHeader = None,
) -> UndoResponse:
    """Undo one entry, and keep all later ones."""
    body = body or UndoRequest()
    planner = partial(undo.plan_entry_undo, id=id)
    plan = await undo.execute_undo(replica, planner, body.preview, body.keep_later, if_match)
    return await asyncio.to_thread(_build_undo_response, plan, body.offset, None)


@routes.post("/undo")
async def undo_period(
    replica: RouterDependency, body: UndoPeriodRequest, if_match: IfMatchHeader = None
) -> UndoResponse:
    """Undo all changes in a period: callers' feedback and operators' edits."""
    now = datetime.now(UTC)
    if body.since > (body.until or now):
        raise InvalidInput("The period ends before it begins.")
    until = min(body.until or now, now)
    period = undo.UndoPeriod(body.since.timestamp(), until.timestamp(), body.scope)
    planner = partial(undo.plan_period_undo, period=period)
    plan = await undo.execute_undo(replica, planner, body.preview, body.keep_later, if_match)
    return await asyncio.to_thread(_build_undo_response, plan, body.offset, until)


def _build_undo_response(plan: UndoPlan, offset: int, until: datetime | None) -> UndoResponse:
    pairs, author = plan.record_pairs, CURRENT_AUTHOR.get()
    changes = plan.list_differences()
    removed = [old.type_name for old, new in pairs if old and not new]
    return UndoResponse(
        changes=paginate_changes(changes, offset),
        total=len(changes),
        warnings=plan.warnings,
        etag=plan.etag,
        examples=removed.count("example"),
        calls=removed.count("call"),
        conflicts=plan.conflicts,
        entry=author.last_entry_id if author else None,
        until=until,
    )
