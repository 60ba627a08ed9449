"""Model rebuilds and periodic checkpoints."""

import asyncio
import logging
import time

from callrouter.service.maintenance.journal import (
    JournalFollower,
    UnusableCheckpoint,
    replay_journal,
)
from callrouter.service.maintenance.reencoding import reencode_records
from callrouter.service.maintenance.savepoints import rebuild_model
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_ENTRIES = 2_000  # bounds the replay at replica startup
RETAINED_JOURNAL_ENTRIES = 1_000  # kept before the checkpoint, for lagging replicas
MAX_REBUILD_LOAD = 0.02  # the share of time that a router's background rebuilds may take
MAX_REBUILD_DELAY_SECONDS = 30


def is_rebuild_due(meta: RouterMeta) -> bool:
    return meta.checkpoint_generation != meta.requested_generation


def is_checkpoint_due(meta: RouterMeta) -> bool:
    if is_rebuild_due(meta):
        return time.time() >= meta.next_rebuild_time
    return meta.head - meta.checkpoint_sequence >= CHECKPOINT_INTERVAL_ENTRIES


async def write_checkpoint(store: RouterStore) -> None:
    """Save a checkpoint at the journal head of `store`, rebuilding the model if that is due."""
    before = await store.read_snapshot()
    transaction = begin_checkpoint_transaction(before.meta)
    if is_rebuild_due(before.meta):
        # No precondition on the generation: a steady stream of undos would starve the rebuild.
        started_at = time.time()
        follower = await _rebuild_follower(store, before, transaction)
        delay_seconds = min(
            (time.time() - started_at) / MAX_REBUILD_LOAD, MAX_REBUILD_DELAY_SECONDS
        )
        transaction.set_meta(next_rebuild_time=time.time() + delay_seconds)
        transaction.notify_replicas()
    else:
        follower, _ = await replay_or_rebuild(store, None)
        transaction.expect_meta(requested_generation=before.meta.requested_generation)
    transaction.save_checkpoint(await asyncio.to_thread(follower.to_checkpoint))
    transaction.trim_journal(follower.sequence_number - RETAINED_JOURNAL_ENTRIES)
    await store.commit(transaction)


async def replay_or_rebuild(
    store: RouterStore, follower: JournalFollower | None
) -> tuple[JournalFollower, Snapshot]:
    """Advance `follower` to the journal head, and return it with the latest snapshot.

    An unusable checkpoint is rebuilt from the records.
    """
    try:
        return await replay_journal(store, follower)
    except UnusableCheckpoint as error:
        log.warning("Router %s is being rebuilt from its records. %s", store.name, error)
    transaction = Transaction((await store.read_snapshot()).meta.uid)
    transaction.request_rebuild()
    await store.commit(transaction)
    await write_checkpoint(store)
    return await replay_journal(store, None)


def begin_checkpoint_transaction(meta: RouterMeta) -> Transaction:
    """Return a transaction that requires the checkpoint and compaction versions in `meta`."""
    transaction = Transaction(meta.uid)
    transaction.expect_meta(
        checkpoint_generation=meta.checkpoint_generation,
        checkpoint_sequence=meta.checkpoint_sequence,
        compaction_version=meta.compaction_version,
    )
    return transaction


async def _rebuild_follower(
    store: RouterStore, snapshot: Snapshot, transaction: Transaction
) -> JournalFollower:
    [last_entry] = (await store.read_snapshot(snapshot.meta.head)).entries
    encoder, saved_checkpoint = snapshot.config.settings.encoder, await store.get_checkpoint()
    if not saved_checkpoint or saved_checkpoint.encoder != encoder:
        await reencode_records(store, snapshot)
    model = await rebuild_model(store, snapshot, transaction)
    return JournalFollower(
        model,
        snapshot.meta.requested_generation,
        last_entry.sequence_number,
        last_entry.transaction_id,
        encoder,
    )
