"""Applies `serve --switch` to the routers that use the service's language and encoder."""

import logging
from functools import partial

from pydantic import ValidationError

from callrouter.service.actions.model_settings import (
    has_compacted_model,
    schedule_rebuilds,
)
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.store import Store
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)


async def switch_router_models(
    store: Store, stored: ModelFingerprint, current: ModelFingerprint
) -> None:
    """Move all routers in `store` from the fingerprint `stored` to `current`.

    Idempotent and safe to interrupt.
    """
    for name in await store.list_router_names():
        router = store.get_router_store(name)
        try:
            await router.run_transaction(partial(_plan_switch, router, stored, current))
        except (NotFound, ValidationError):  # loading the router reports the error
            continue


async def _plan_switch(
    store: RouterStore, stored: ModelFingerprint, current: ModelFingerprint, snapshot: Snapshot
) -> tuple[Transaction | None, None]:
    config = snapshot.config.copy_for_update()
    before, transaction = config.settings, snapshot.begin_transaction()
    updates = {"language": current.language_code} if before.language == stored.language_code else {}
    if updates and before.encoder == stored.encoder != current.encoder:
        if await has_compacted_model(store, config):
            log.warning(
                "Router %s keeps its encoder, and with it what its expired calls taught.",
                store.name,
            )
        else:
            updates["encoder"] = current.encoder
    config.settings = before.model_copy(update=updates)
    if config.model_dump() == snapshot.config.model_dump():
        return None, None
    schedule_rebuilds(before, config.settings, transaction)
    transaction.set_config(config)
    return transaction, None
