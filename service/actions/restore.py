"""Restores an archive over an existing router, in one transaction that can be undone."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count, starmap

from callrouter.learner.model import RoutingModel
from callrouter.service.actions.archive import Archive, load_archive
from callrouter.service.actions.editing import replace_config
from callrouter.service.domain import config_diff
from callrouter.service.domain.changes import (
    ChangePreview,
    RecordChange,
    diff_compacted_models,
    format_count,
    list_changes,
    list_config_warnings,
    paginate_changes,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.history import CompactedModels
from callrouter.service.domain.previews import check_precondition, compute_plan_etag
from callrouter.service.domain.records import Record, records_differ
from callrouter.service.pipeline.examples import compute_example_id
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

RecordUpdate = tuple[Record | None, Record | None, float | None]
"""The current record, the restored record, and its sequence number among the trials."""


async def restore_archive(
    replica: RouterInstance,
    data: bytes,
    preview: bool,
    forget_expired: bool,
    offset: int = 0,
    if_match: str | None = None,
) -> ChangePreview:
    """Replace the contents of `replica` with the archive in `data`; return changes from `offset`.

    With `preview`, nothing is stored. `forget_expired` allows an encoder that cannot use the
    compacted model. `if_match` is the `etag` of the preview that was confirmed.
    """
    archive, _ = await load_archive(replica.model_registry, data, forget_expired)
    response = await replica.store.run_transaction(
        partial(_plan_restore, replica.store, archive, preview, offset, if_match)
    )
    await replica.wait_for_rebuild()
    return response


async def _plan_restore(
    store: RouterStore,
    archive: Archive,
    preview: bool,
    offset: int,
    if_match: str | None,
    snapshot: Snapshot,
) -> tuple[Transaction | None, ChangePreview]:
    meta, before = snapshot.meta, snapshot.config
    after, records, compacted_model = await asyncio.to_thread(_remap_archive, archive, snapshot)
    trials = await store.list_ids("trials")
    sequence_numbers = dict(zip(trials, await store.get_scores("trials", trials), strict=True))
    current_records = await store.get_records(await store.list_record_ids())
    current_compacted_model = await store.history.get_compacted_models(meta, before)
    updates = await asyncio.to_thread(
        _compute_record_updates, current_records, sequence_numbers, records, meta.head
    )
    pairs = [(old, new) for old, new, _ in updates]
    changes = await asyncio.to_thread(list_changes, before, after, pairs)
    changes = diff_compacted_models(current_compacted_model, compacted_model) + changes
    warnings = _build_restore_warnings(archive, snapshot, pairs) + list_config_warnings(
        before, after
    )
    check_precondition(if_match, etag := await asyncio.to_thread(compute_plan_etag, changes))
    response = ChangePreview(
        changes=paginate_changes(changes, offset), total=len(changes), warnings=warnings, etag=etag
    )
    if preview or not (changes or updates):
        return None, response
    transaction = snapshot.begin_transaction()
    transaction.kind = "restore"
    transaction.expect_no_new_examples(meta)
    replace_config(before, after, transaction)
    transaction.replace_compacted_models(current_compacted_model, compacted_model, meta)
    await asyncio.to_thread(list, starmap(transaction.put_record, updates))
    return transaction, response


def _build_restore_warnings(
    archive: Archive, snapshot: Snapshot, pairs: Sequence[RecordChange]
) -> list[str]:
    warnings = []
    if archive.meta.uid != snapshot.meta.uid:
        warnings.append("The archive is of another router. Destinations are matched by name.")
    if restored_call_count := sum(
        1 for old, new in pairs if new and not old and not new.is_example
    ):
        warnings.append(
            f"It brings {format_count(restored_call_count, 'call')}, even any that were "
            "erased since."
        )
    return warnings


def _compute_record_updates(
    current_records: Sequence[Record],
    sequence_numbers: Mapping[str, float],
    archived_records: Sequence[Record],
    head: int,
) -> list[RecordUpdate]:
    """Return the updates that turn `current_records` into `archived_records`.

    Unanswered calls are kept, because they may still be in progress.
    """
    records_by_id = {record.id: record for record in current_records}
    order = [record.id for record in archived_records if record.is_trial]
    # Trials keep their sequence numbers while these are increasing. The rest get fractional numbers
    # between `head` and `head + 1`.
    new_sequence_numbers, last = {}, 0.0
    for number, id in enumerate(order, 1):
        keeps_sequence_number = last < sequence_numbers.get(id, 0) <= head and last <= head
        new_sequence_numbers[id] = last = (
            sequence_numbers[id] if keeps_sequence_number else head + number / (len(order) + 1)
        )
    updates: list[RecordUpdate] = []
    for new in archived_records:
        old, sequence_number = records_by_id.pop(new.id, None), new_sequence_numbers.get(new.id)
        if (old or not new.is_abandoned) and (
            records_differ(old, new) or sequence_number != sequence_numbers.get(new.id)
        ):
            updates.append((old, new, sequence_number))
    return updates + [(old, None, None) for old in records_by_id.values() if not old.is_abandoned]


def _remap_archive(
    archive: Archive, snapshot: Snapshot
) -> tuple[Config, list[Record], CompactedModels]:
    """Return the config, records and compacted model of `archive` under the router's ids.

    The history and the calls in progress refer to those destination ids.
    """
    archived_config, current_config = archive.config, snapshot.config
    if archive.meta.uid == snapshot.meta.uid:
        ids = {id: id for id in (*archived_config.destinations, *archived_config.id_redirects)}
    else:
        ids = _match_destination_ids(archived_config, current_config)
    tree = config_diff.remap_tree_ids(config_diff.config_to_tree(archived_config), ids)
    removed_ids = (
        id
        for id in (*current_config.id_redirects, *current_config.destinations)
        if id not in tree["destinations"]
    )
    tree["retired"] = dict.fromkeys(removed_ids) | tree["retired"]
    config = config_diff.tree_to_config(tree)

    is_identity_mapping = all(old == new for old, new in ids.items())
    records, models = archive.records, archive.compacted_models
    if not is_identity_mapping:
        records = [_remap_record(record, ids) for record in records]
        models = {name: _remap_model(data, ids) for name, data in models.items()}
    expired = archive.meta.trial_count - sum(record.is_trial for record in records)
    return (
        config,
        records,
        CompactedModels.from_config(config, models, archive.meta.compacted_until, expired),
    )


def _match_destination_ids(archived_config: Config, current_config: Config) -> dict[str, str]:
    unused_ids = (f"d{number}" for number in count(current_config.allocated_id_count + 1))
    ids_by_name = {destination.name: id for id, destination in current_config.destinations.items()}
    ids = {
        id: ids_by_name.get(destination.name) or next(unused_ids)
        for id, destination in archived_config.destinations.items()
    }
    for id, merge_target in archived_config.id_redirects.items():
        is_shared = id in current_config.id_redirects and current_config.id_redirects[id] == (
            merge_target and ids[merge_target]
        )
        ids[id] = id if is_shared else next(unused_ids)
    return ids


def _remap_record(record: Record, ids: Mapping[str, str]) -> Record:
    new = record.remap_destination_ids(ids)
    # An example's id is its deduplication key, and derives from its destination id.
    if record.is_example and record.id == compute_example_id(record.chosen, record.words):
        return new.copy_with(id=compute_example_id(new.chosen, new.words))
    return new


def _remap_model(data: bytes, ids: Mapping[str, str]) -> bytes:
    model = RoutingModel.from_bytes(data)
    for old in ids:  # rename through temporary ids, because two ids may swap
        model.merge_destinations(old, f"former {old}")
    for old, new in ids.items():
        model.merge_destinations(f"former {old}", new)
    return model.to_bytes()
