"""Data retention: deletes expired calls, sessions and audio, and compacts expired trials."""

import time

from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.maintenance.checkpoints import (
    begin_checkpoint_transaction,
    is_rebuild_due,
    write_checkpoint,
)
from callrouter.service.maintenance.compaction import train_compacted_models
from callrouter.service.maintenance.history import trim_history
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.sessions import delete_sessions
from callrouter.service.store.transaction import Transaction

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR

# Each compaction rewrites the compacted model, so it includes calls that are about to expire.
EARLY_EXPIRY_TIME_FRACTION = 0.01
EARLY_EXPIRY_CALL_FRACTION = 0.1
COMPACTION_BATCH_SIZE = 2_500  # calls, to keep each script short


async def apply_retention(store: RouterStore, now: float | None = None) -> None:
    """Delete the audio, calls, sessions and history in `store` that are past retention at `now`."""
    now = now or time.time()
    snapshot = await store.read_snapshot()
    settings = snapshot.config.settings

    if ids := await store.list_ids(
        "recorded", until=now - settings.keep_audio_days * SECONDS_PER_DAY
    ):
        transaction = Transaction(snapshot.meta.uid)
        for id in ids:
            transaction.delete_audio(id)
        await store.commit(transaction)

    ids = await store.list_ids("unanswered", until=now - settings.answer_hours * SECONDS_PER_HOUR)
    async for records in store.iter_record_pages(ids):
        transaction = Transaction(snapshot.meta.uid)
        abandoned = [call for call in records if call.is_abandoned]  # not answered meanwhile
        for call in abandoned:
            transaction.expire_record(call)
        await store.history.redact_derived_checks(transaction, {call.id for call in abandoned})
        await store.commit(transaction)

    await _expire_sessions(store, settings, now)
    await trim_history(store, now)
    if not await _compact_records(
        store,
        await store.list_ids("shelved", until=now - settings.retention_days * SECONDS_PER_DAY),
    ):
        return
    while ids := await _list_expired_call_ids(store, snapshot, now):
        # Soft-deleted calls expire together with the stored calls of the same age.
        [newest] = await store.get_scores("calls", ids[-1:])
        if not await _compact_records(store, await store.list_ids("shelved", until=newest) + ids):
            return
    if await store.count_members("tests") > settings.retained_calls:
        test_ids = await store.list_ids("tests")
        await _compact_records(store, _select_excess_ids(test_ids, settings.retained_calls))


async def _expire_sessions(store: RouterStore, settings: RouterSettings, now: float) -> None:
    cutoff_time = now - settings.retention_days * SECONDS_PER_DAY
    count = max(
        await store.count_members("session_times", until=cutoff_time),
        await store.count_members("session_times") - settings.retained_calls,
    )
    for start in range(0, count, COMPACTION_BATCH_SIZE):
        batch_size = min(count - start, COMPACTION_BATCH_SIZE)
        await delete_sessions(store, await store.list_ids("session_times", limit=batch_size))


async def _list_expired_call_ids(store: RouterStore, snapshot: Snapshot, now: float) -> list[str]:
    settings = snapshot.config.settings
    retention_seconds = settings.retention_days * SECONDS_PER_DAY
    if await store.count_members("calls", until=now - retention_seconds):
        early_cutoff = now - retention_seconds * (1 - EARLY_EXPIRY_TIME_FRACTION)
        return await store.list_ids("calls", until=early_cutoff)
    # Test calls have a limit of their own, so that they never displace real ones.
    real_call_count = await store.count_members("calls") - await store.count_members("tests")
    if real_call_count <= settings.retained_calls:
        return []
    test_ids = set(await store.list_ids("tests"))
    real_ids = [id for id in await store.list_ids("calls") if id not in test_ids]
    return _select_excess_ids(real_ids, settings.retained_calls)


def _select_excess_ids(ids: list[str], max_count: int) -> list[str]:
    """Return the oldest of `ids` that must expire for at most `max_count` to remain."""
    if len(ids) <= max_count:
        return []
    return ids[: len(ids) - max_count + int(max_count * EARLY_EXPIRY_CALL_FRACTION)]


async def _compact_records(store: RouterStore, ids: list[str]) -> bool:
    for start in range(0, len(ids), COMPACTION_BATCH_SIZE):
        if not await _compact_batch(store, ids[start : start + COMPACTION_BATCH_SIZE]):
            return False
    return True


async def _compact_batch(store: RouterStore, ids: list[str]) -> bool:
    """Atomically train the compacted model on the calls `ids` and delete their data.

    Returns False if a concurrent change prevented the commit.
    """
    calls = {call.id: call for call in await store.get_records(ids)}
    revision_logs = await store.history.get_revision_logs(ids)
    snapshot = await store.read_snapshot()
    transaction = Transaction(snapshot.meta.uid)
    if trials := [id for id, call in calls.items() if call.is_trial]:
        # Replicas cannot replay deleted records, so the checkpoint must include these trials.
        newest = int(max(await store.get_scores("trials", trials)))
        if newest > snapshot.meta.checkpoint_sequence or is_rebuild_due(snapshot.meta):
            await write_checkpoint(store)
            snapshot = await store.read_snapshot()
            if newest > snapshot.meta.checkpoint_sequence:
                return False
        transaction = begin_checkpoint_transaction(snapshot.meta)
        transaction.trim_journal(newest)
        transaction.delete_savepoints([s for s in await store.list_savepoints() if s < newest])
        transaction.request_adaptation()  # the language model contains their transcripts
    await train_compacted_models(store, snapshot, calls, revision_logs, transaction)
    await store.history.redact_derived_checks(transaction, revision_logs.keys())
    for id, revision_log in revision_logs.items():
        if id in calls:
            transaction.expire_record(calls[id])
        else:
            transaction.set_revisions(id, revision_log, [])
    return await store.commit(transaction)
