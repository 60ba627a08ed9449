"""Trims a router's history to its age, count and size limits."""

from itertools import accumulate

from callrouter.service.domain import limits
from callrouter.service.domain.history import HistoryEntry
from callrouter.service.store.history_entries import (
    IDS_PER_FIELD,
    get_compacted_models_field,
    list_record_id_fields,
)
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.router import RouterStore
from callrouter.service.store.transaction import Transaction

TRIM_BATCH_SIZE = 500


async def trim_history(store: RouterStore, now: float) -> None:
    """Delete the history entries in `store` that exceed the limits at `now`.

    They are hidden first by advancing `history_trimmed_at`, so this is safe to interrupt.
    """
    while expired_entries := await _list_expired_entries(
        store, meta := (await store.read_snapshot()).meta, now
    ):
        transaction = Transaction(meta.uid)
        transaction.set_meta(
            history_trimmed_at=max(
                meta.history_trimmed_at or 0, *(entry.time for entry in expired_entries)
            )
        )
        if not await store.commit(transaction):
            return
        for entry in expired_entries:
            if not await _delete_entry(store, meta, entry):
                return


async def _list_expired_entries(
    store: RouterStore, meta: RouterMeta, now: float
) -> list[HistoryEntry]:
    count = await store.count_members("changes")
    cutoff_time = max(now - limits.MAX_HISTORY_DAYS * 86_400, meta.history_trimmed_at or 0)

    def is_expired(entry: HistoryEntry, remaining_count: int, size: int) -> bool:
        exceeds_limit = remaining_count > limits.MAX_HISTORY_ENTRIES or (
            size > limits.MAX_HISTORY_BYTES and remaining_count > 1
        )
        return exceeds_limit or entry.time <= cutoff_time

    first = await store.history.list_oldest_entries(1)
    if not first or not is_expired(first[0], count, meta.history_bytes):
        return []
    entries = await store.history.list_oldest_entries(TRIM_BATCH_SIZE)
    freed_bytes = accumulate((entry.size for entry in entries), initial=0)
    return [
        entry
        for dropped, (entry, size) in enumerate(zip(entries, freed_bytes, strict=False))
        if is_expired(entry, count - dropped, meta.history_bytes - size)
    ]


async def _delete_entry(store: RouterStore, meta: RouterMeta, entry: HistoryEntry) -> bool:
    for start in range(0, entry.record_count, IDS_PER_FIELD):
        ids = await store.history.get_record_ids(entry, start, start + IDS_PER_FIELD)
        transaction = Transaction(meta.uid)
        for id, revision_log in (await store.history.get_revision_logs(ids)).items():
            transaction.set_revisions(
                id, revision_log, [r for r in revision_log.revisions if r.entry_id != entry.id]
            )
        if not await store.commit(transaction):
            return False
    transaction = Transaction(meta.uid)
    transaction.delete_history_entry(
        entry, [entry.id, get_compacted_models_field(entry), *list_record_id_fields(entry)]
    )
    return await store.commit(transaction)
