"""Applies the corrections that operators made while learning was frozen."""

from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

BATCH_SIZE = 500


async def apply_deferred_corrections(store: RouterStore) -> None:
    """Train on the deferred corrections in `store`, unless its router is still frozen."""

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, bool]:
        if snapshot.config.settings.frozen:
            return None, False
        calls = await store.get_records(await store.list_newest_ids("deferred", BATCH_SIZE))
        transaction = snapshot.begin_transaction()
        for call in calls:
            transaction.replace_record(call, call.unfreeze())
        return (transaction, True) if calls else (None, False)

    while await store.run_transaction(plan):
        pass
