"""Builds API responses from a router's history (audit log)."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import Field

from callrouter.service.domain.changes import Difference, diff_records
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.history import HistoryEntry, HistoryEntryKind
from callrouter.service.domain.responses import ApiResponse, to_datetime
from callrouter.service.store.router import RouterStore


class HistoryEntryResponse(ApiResponse):
    id: str
    time: datetime
    who: str = Field(examples=["operator key"])
    """The key's label, or else its role."""
    kind: HistoryEntryKind
    summary: str = Field(examples=["Changed target of destination pay_bill"])
    undoable: bool
    """False if the entry has been undone or is irreversible."""
    undone_by: str | None
    changes: list[Difference]
    """Excludes calls and examples that have expired or been erased."""
    total: int
    """How many settings, fields and records it changed."""


def find_entry(history: Sequence[HistoryEntry], id: str) -> HistoryEntry:
    """Return entry `id` of `history`. Raise `NotFound` if it is absent."""
    if entry := next((entry for entry in history if entry.id == id), None):
        return entry
    raise NotFound(f"There is no entry {id!r}. It may be older than the history reaches.")


async def build_entry_response(
    store: RouterStore, entry: HistoryEntry, undone: Mapping[str, str], offset: int, limit: int
) -> HistoryEntryResponse:
    """Return the response for `entry`, with at most `limit` of its changes from `offset`.

    `undone` maps an entry id to the id of the entry that undid it.
    """
    history, stop = store.history, offset + limit
    details = await history.get_details(entry)
    changes = details.differences[offset:stop]
    start, stop = (max(n - entry.difference_count, 0) for n in (offset, stop))
    ids = await history.get_record_ids(entry, start, min(stop, entry.visible_record_count))
    records = {record.id: record for record in await store.get_records(ids)}
    for id, revision_log in (await history.get_revision_logs(ids)).items():
        if pair := revision_log.get_states_around(entry.id, records.get(id)):
            changes += diff_records(pair, *details.names)
    return HistoryEntryResponse(
        **entry.model_dump(include={"id", "kind", "summary"}),
        who=entry.author,
        time=to_datetime(entry.time),
        undoable=entry.undoable and entry.id not in undone,
        undone_by=undone.get(entry.id),
        changes=changes,
        total=entry.difference_count + entry.visible_record_count,
    )
