"""Previews or replaces a router's directory."""

import asyncio
from collections.abc import Sequence

from callrouter.service.actions.editing import replace_config
from callrouter.service.domain.changes import ChangePreview, list_changes
from callrouter.service.domain.directory import DirectoryEntry, pack_entries
from callrouter.service.domain.previews import check_precondition, format_etag
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import Snapshot
from callrouter.service.store.transaction import Transaction


async def replace_directory(
    replica: RouterInstance,
    entries: Sequence[DirectoryEntry],
    preview: bool,
    if_match: str | None,
    warnings: Sequence[str] = (),
) -> ChangePreview:
    """Make `entries` the directory of `replica` unless `preview`, and return the changes.

    The `etag` is that of the stored directory, as it is after the request.
    """
    packed = await asyncio.to_thread(pack_entries, entries)

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, ChangePreview]:
        before, after = snapshot.config, snapshot.config.copy_for_update()
        check_precondition(if_match, format_etag(before.directory))
        after.directory = packed
        changes = await asyncio.to_thread(list_changes, before, after)
        etag = format_etag(before.directory if preview else packed)
        response = ChangePreview(
            changes=changes, total=len(changes), warnings=list(warnings), etag=etag
        )
        if preview or not changes:
            return None, response
        transaction = snapshot.begin_transaction()
        replace_config(before, after, transaction)
        return transaction, response

    response = await replica.store.run_transaction(plan)
    await replica.sync_journal()
    return response
