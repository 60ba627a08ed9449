"""Trains the compacted models on expiring calls while keeping the history undoable."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.history import CompactedModels, HistoryEntry, RevisionLog
from callrouter.service.domain.records import Record
from callrouter.service.maintenance.journal import train_model
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.store.history_entries import (
    get_compacted_models_field,
    pack_compacted_models,
)
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction


async def train_compacted_models(
    store: RouterStore,
    snapshot: Snapshot,
    calls: Mapping[str, Record],
    revision_logs: Mapping[str, RevisionLog],
    transaction: Transaction,
) -> None:
    """Train the compacted models on expiring calls, and queue the writes in `transaction`.

    `revision_logs` covers every expiring call, oldest first; `calls` excludes soft-deleted ones.
    Models replaced by a restore are also trained, on the calls' state before that restore.
    """
    meta, history = snapshot.meta, store.history
    entries = await history.list_entries(meta)
    config = _restore_retired_destinations(snapshot.config, entries)
    if trials := [call for call in calls.values() if call.is_trial]:
        compacted = CompactedModels.from_config(config, {}, meta.compacted_until, 0)
        if model := await store.get_compacted_model(compacted.active_key):
            compacted.models[compacted.active_key] = model
        await _train_compacted_model(compacted, trials, config)
        transaction.save_compacted_model(
            compacted.active_key, compacted.models[compacted.active_key]
        )
        transaction.set_meta(compacted_until=compacted.compacted_until or 0)
    is_updated = bool(trials)
    for entry in entries:
        if entry.has_compacted_models and (
            previous := await history.get_previous_compacted_models(entry)
        ):
            states = (
                _get_state_before_entry(entry, calls.get(id), revision_log)
                for id, revision_log in revision_logs.items()
            )
            if trials := [call for call in states if call and call.is_trial]:
                await _train_compacted_model(previous, trials, config)
                transaction.save_details(
                    {get_compacted_models_field(entry): pack_compacted_models(previous)}
                )
                is_updated = True
    if is_updated:
        transaction.expect_meta(
            config_version=meta.config_version, compaction_version=meta.compaction_version
        )
        transaction.set_meta(compaction_version=meta.compaction_version + 1)


def _restore_retired_destinations(config: Config, entries: Iterable[HistoryEntry]) -> Config:
    """Return a copy of `config` with the destinations retired by `entries` restored.

    They must remain separate classes while an undo can restore them.
    """
    draft = config.copy_for_update()
    for id in {id for entry in entries for id in entry.redirected_ids} & config.id_redirects.keys():
        del draft.id_redirects[id]
        draft.destinations[id] = Destination(name=id)
    draft.sort_destinations()
    return draft


def _get_state_before_entry(
    entry: HistoryEntry, call: Record | None, revision_log: RevisionLog
) -> Record | None:
    before, _ = revision_log.get_states_around(entry.id, call) or (call, call)
    return before


async def _train_compacted_model(
    compacted: CompactedModels, trials: Sequence[Record], config: Config
) -> None:
    model = await asyncio.to_thread(
        RouterModel.from_bytes, compacted.models.get(compacted.active_key), compacted.algorithm
    )
    model.apply_id_redirects(config)
    await train_model(model, compacted.encoder, list(trials), config)
    compacted.models[compacted.active_key] = await asyncio.to_thread(model.to_bytes)
    compacted.compacted_until = max(
        compacted.compacted_until or 0, *(trial.time for trial in trials)
    )
    compacted.trial_count += len(trials)
