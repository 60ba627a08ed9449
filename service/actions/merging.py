"""Merges one destination into another, or previews the merge."""

import asyncio

from callrouter.service.actions.editing import update_config
from callrouter.service.domain.changes import ChangePreview, list_changes, paginate_changes
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.previews import check_precondition, compute_plan_etag
from callrouter.service.domain.validation import validate_config_change
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.transaction import Transaction

_DISCARDED_FIELDS = {
    "priority": "its priority",
    "phrases": "its pinned phrases",
    "key": "its key",
    "hours": "its hours",
    "message": "its message",
    "overflow": "its overflow",
    "collect": "the numbers that it asks for",
    "announcements": "its announcements",
}


async def merge_destination(
    replica: RouterInstance, name: str, target_name: str, if_match: str | None = None
) -> list[str]:
    """Merge destination `name` into `target_name`, and return warnings about the effects.

    `if_match` is the `etag` of the preview that was confirmed.
    """

    async def edit(config: Config, transaction: Transaction) -> list[str]:
        transaction.kind = "merge"
        transaction.request_rebuild()
        transaction.request_adaptation()
        before = config.copy_for_update()
        warnings = _merge_in_config(config, name, target_name)
        check_precondition(if_match, compute_plan_etag(list_changes(before, config), warnings))
        return warnings

    return await update_config(replica, edit)


async def preview_merge(
    replica: RouterInstance, name: str, target_name: str, offset: int
) -> ChangePreview:
    """Return the changes, from `offset`, that merging `name` into `target_name` would make."""
    store = replica.store
    before = await store.get_config()
    warnings = _merge_in_config(after := before.copy_for_update(), name, target_name)
    validate_config_change(before, after)
    source_ids, merge_target = (
        before.get_merged_ids(before.get_destination_id(name)),
        before.get_destination_id(target_name),
    )
    ids = await store.list_example_ids(source_ids) + await store.find_calls_by_destination(
        source_ids
    )
    pairs = [
        (record, record.copy_with(chosen=merge_target)) for record in await store.get_records(ids)
    ]
    changes = await asyncio.to_thread(list_changes, before, after, pairs)
    return ChangePreview(
        changes=paginate_changes(changes, offset),
        total=len(changes),
        warnings=warnings,
        etag=compute_plan_etag(list_changes(before, after), warnings),
    )


def _merge_in_config(config: Config, name: str, target_name: str) -> list[str]:
    source, merge_target = config.get_destination_id(name), config.get_destination_id(target_name)
    if source == merge_target:
        raise InvalidInput("A destination cannot be merged into itself.")
    warnings = _build_merge_warnings(config.destinations[source], config.destinations[merge_target])
    config.retire_destination(source, merge_target)
    return warnings


def _build_merge_warnings(source: Destination, merge_target: Destination) -> list[str]:
    warnings, callers = [], f"callers who want {source.name}"
    if merge_target.paused:
        warnings.append(f"{merge_target.name} is paused, so {callers} will not reach it.")
    if merge_target.outcome != "transfer":
        if source.outcome == "transfer":
            warnings.append(
                f"{merge_target.name} transfers nobody, so {callers} will no longer be."
            )
    elif not merge_target.target:
        warnings.append(
            f"{merge_target.name} has no number, so {callers} cannot be transferred to it."
        )
    elif source.target and source.target != merge_target.target:
        warnings.append(f"Calls that go to {source.target} will go to {merge_target.target}.")
    discarded = [
        description
        for field, description in _DISCARDED_FIELDS.items()
        if (value := getattr(source, field)) and value != getattr(merge_target, field)
    ]
    if discarded:
        warnings.append(f"{source.name} does not hand on {', '.join(discarded)}.")
    return warnings
