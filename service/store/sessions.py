"""Writes sessions in the background, so that a caller never waits for them."""

import asyncio
import contextlib
from collections.abc import Callable

from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.sessions import Session
from callrouter.service.store.connection import best_effort
from callrouter.service.store.router import RouterStore
from callrouter.service.store.transaction import Transaction

MAX_WRITE_ATTEMPTS = 6
RETRY_SECONDS = 0.05


class SessionWriter:
    def __init__(self) -> None:
        self._writes: set[asyncio.Task[None]] = set()

    def enqueue_update(
        self, store: RouterStore, uid: str, id: str, update: Callable[[Session], Session]
    ) -> None:
        """Schedule `update` of session `id` in the router with `uid`. A Redis failure drops it."""
        write = asyncio.create_task(_update_session(store, uid, id, update))
        self._writes.add(write)
        write.add_done_callback(self._writes.discard)

    async def flush_writes(self) -> None:
        """Wait for the updates that this process has scheduled so far."""
        if self._writes:
            await asyncio.wait(self._writes)


async def _update_session(
    store: RouterStore, uid: str, id: str, update: Callable[[Session], Session]
) -> None:
    async with best_effort():
        for attempt in range(MAX_WRITE_ATTEMPTS):
            stored = await store.get_session_bytes(id)
            session = update(Session.model_validate_json(stored) if stored else Session(id=id))
            if session.turns:  # a hang-up may overtake the write of the first turn
                transaction = Transaction(uid)
                transaction.save_session(session, stored or b"")
                if await store.commit(transaction):
                    return
            await asyncio.sleep(RETRY_SECONDS * attempt)


async def delete_sessions(store: RouterStore, ids: list[str]) -> None:
    """Delete the sessions `ids` from `store`, unless the router itself has been deleted."""
    with contextlib.suppress(NotFound):
        transaction = Transaction((await store.read_snapshot()).meta.uid)
        for id in ids:
            transaction.delete_session(id)
        await store.commit(transaction)
