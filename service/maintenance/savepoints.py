"""Partial rebuilds: savepoints of the model, from which a change to a recent trial is replayed.

A savepoint is the model trained on the trials up to one journal sequence number. A rebuild starts
from the newest one before the earliest changed trial, and gives the same model as a full replay.
Its cost thus depends on the age of the change, not on the number of trials.
"""

import asyncio
import contextlib

from callrouter.service.domain.config import Config
from callrouter.service.maintenance.journal import train_model
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

SAVEPOINT_INTERVALS = 64, 512, 4096
"""In journal entries. The last two multiples of each are kept, so a rebuild replays at most 16
times as many entries as followed the change."""


async def rebuild_model(
    store: RouterStore, snapshot: Snapshot, transaction: Transaction
) -> RouterModel:
    """Return the model of the trials in `snapshot`, and queue its savepoints in `transaction`."""
    meta, config = snapshot.meta, snapshot.config
    earliest_change = await store.find_earliest_change(meta)
    stored = await store.list_savepoints()
    model, start = await load_model_before(store, config, earliest_change)
    retained = _select_savepoints(meta.head)
    transaction.clear_rebuild_requests(meta)
    transaction.delete_savepoints([s for s in stored if s > start or s not in retained])
    for end in sorted({meta.head, *(sequence for sequence in retained if sequence > start)}):
        ids = await list_trial_ids(store, start, end)
        async for records in store.iter_record_pages(ids):
            await train_model(model, config.settings.encoder, records, config)
        if end in retained:
            transaction.save_savepoint(end, await asyncio.to_thread(model.to_bytes))
        start = end
    return model


def _select_savepoints(head: int) -> set[int]:
    return {
        sequence
        for interval in SAVEPOINT_INTERVALS
        for age in (0, 1)
        if (sequence := (head // interval - age) * interval) > 0
    }


async def list_trial_ids(store: RouterStore, start: int, end: int | str = "+inf") -> list[str]:
    """Return the trials after savepoint `start` (0 for none) up to `end`, in training order."""
    return await store.list_ids_between("trials", f"({start}" if start else "-inf", end)


async def load_model_before(
    store: RouterStore, config: Config, earliest_change: float
) -> tuple[RouterModel, int]:
    """Return the newest savepoint before `earliest_change`, with its sequence number.

    Without one, return the compacted model and 0.
    """
    settings = config.settings
    valid_sequences = [each for each in await store.list_savepoints() if each < earliest_change]
    if valid_sequences and (data := await store.get_savepoint(max(valid_sequences))):
        with contextlib.suppress(ValueError):  # a damaged savepoint only costs a full replay
            model = await asyncio.to_thread(RouterModel.from_bytes, data, settings.algorithm)
            return model, max(valid_sequences)
    return await _load_compacted_model(store, config), 0


async def _load_compacted_model(store: RouterStore, config: Config) -> RouterModel:
    """Return the model of expired calls, with the merges and deletions in `config` applied."""
    data = await store.get_compacted_model(config.get_compacted_model_key(config.settings))
    model = await asyncio.to_thread(RouterModel.from_bytes, data, config.settings.algorithm)
    model.apply_id_redirects(config)
    return model
