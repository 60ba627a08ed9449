"""Re-encodes a router's stored records with its current sentence encoder."""

import asyncio

from callrouter.service.pipeline.encoders import is_stale, reencode_stale_records
from callrouter.service.store.router import RECORD_PAGE_SIZE, RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction


async def reencode_records(store: RouterStore, snapshot: Snapshot) -> None:
    """Store embeddings from the encoder in `snapshot`, so later rebuilds need not compute them.

    Idempotent and safe to interrupt.
    """
    encoder, ids = snapshot.config.settings.encoder, await store.list_record_ids()
    for start in range(0, len(ids), RECORD_PAGE_SIZE):
        is_committed = False
        while not is_committed:
            records = await store.get_records(ids[start : start + RECORD_PAGE_SIZE])
            stale = [record for record in records if is_stale(record, encoder)]
            reencoded = await asyncio.to_thread(reencode_stale_records, encoder, stale)
            transaction = Transaction((await store.read_snapshot()).meta.uid)
            for old, new in zip(stale, reencoded, strict=True):
                transaction.replace_record(old, new)
            is_committed = not stale or await store.commit(transaction)
