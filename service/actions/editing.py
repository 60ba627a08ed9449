"""Creates, updates and deletes routers and destinations."""

import re
from collections.abc import Awaitable, Callable, Mapping
from operator import attrgetter
from typing import TypeVar

from callrouter.service.actions.model_settings import (
    create_config,
    resolve_settings,
    schedule_rebuilds,
)
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.errors import InvalidInput, NotFound, TooLarge
from callrouter.service.domain.names import ROUTER_NAME_PATTERN
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.domain.validation import validate_config_change
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.store.meta import Checkpoint, RouterMeta
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

T = TypeVar("T")


async def reserve_router_name(routers: RouterRegistry, name: str) -> RouterStore:
    """Validate and register `name` for a router about to be created, and return its store."""
    if not re.fullmatch(ROUTER_NAME_PATTERN, name):
        raise InvalidInput(
            "A router's name has up to 64 letters, digits, '_', '-' and '.', and starts with a "
            "letter or digit."
        )
    if len(routers) >= limits.MAX_ROUTERS:
        raise TooLarge(f"A service holds at most {limits.MAX_ROUTERS} routers.")
    await routers.store.register_router(name)
    return routers.store.get_router_store(name)


async def put_router(
    routers: RouterRegistry, name: str, updates: Mapping[str, object], forget_expired: bool = False
) -> RouterInstance:
    """Create router `name` if it is missing, apply `updates` to its settings, and return it."""
    try:
        await (await routers.get_instance(name)).sync_journal()
    except NotFound:
        config = await create_config(
            routers.model_registry, RouterSettings().model_copy(update=updates)
        )
        validate_config_change(Config(), config)
        store = await reserve_router_name(routers, name)
        transaction = Transaction(uid="")
        transaction.delete_all_keys()  # remove the keys of an interrupted import
        transaction.initialize_meta(
            RouterMeta(
                uid=transaction.transaction_id, config_version=transaction.transaction_id, head=0
            )
        )
        transaction.set_config(config)
        transaction.request_adaptation()
        transaction.save_checkpoint(
            Checkpoint(
                None,
                config.settings.algorithm,
                0,
                1,
                transaction.transaction_id,
                config.settings.encoder,
            )
        )
        transaction.kind = "creation"
        await store.history.record_transaction(transaction, Config())
        await store.commit(transaction)
    replica = await routers.get_instance(name)
    await _edit_settings(
        replica, lambda settings: settings.model_copy(update=updates), forget_expired
    )
    return replica


async def patch_router(
    replica: RouterInstance, patch: Mapping[str, object], forget_expired: bool = False
) -> None:
    """Apply `patch` to the settings as a JSON Merge Patch. A null restores the default."""
    await _edit_settings(
        replica,
        lambda settings: RouterSettings.model_validate(
            _apply_merge_patch(settings.model_dump(), patch)
        ),
        forget_expired,
    )


def _apply_merge_patch(fields: object, patch: object) -> object:
    """Return `fields` with `patch` applied, as JSON Merge Patch (RFC 7386) defines."""
    if not isinstance(patch, Mapping):
        return patch
    merged = dict(fields) if isinstance(fields, Mapping) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _apply_merge_patch(merged.get(name), value)
    return merged


async def _edit_settings(
    replica: RouterInstance,
    edit_settings: Callable[[RouterSettings], RouterSettings],
    forget_expired: bool,
) -> None:
    async def edit(config: Config, transaction: Transaction) -> None:
        before, requested = config.settings, edit_settings(config.settings)
        config.settings = await resolve_settings(replica, config, requested, forget_expired)
        schedule_rebuilds(before, config.settings, transaction)

    await update_config(replica, edit)


async def delete_router(routers: RouterRegistry, replica: RouterInstance) -> None:
    """Delete the stored data of `replica`, and remove it from `routers`."""

    async def plan(snapshot: Snapshot) -> tuple[Transaction, None]:
        transaction = Transaction(snapshot.meta.uid)
        transaction.delete_all_keys()
        return transaction, None

    await replica.store.run_transaction(plan)
    routers.unload_instance(replica)
    await routers.store.unregister_router(replica.name)


async def edit_destination(
    replica: RouterInstance, name: str, updates: Mapping[str, object], create: bool = False
) -> str:
    """Apply `updates` to destination `name`, and return its id.

    With `create`, a missing destination is added.
    """

    async def edit(config: Config, transaction: Transaction) -> str:
        is_new = create and not config.find_destination_id(name)
        id = (
            config.add_destination(Destination(name=name))
            if is_new
            else config.get_destination_id(name)
        )
        before = config.destinations[id]
        config.set_destination(id, after := before.model_copy(update=updates))
        get_language_model_inputs = attrgetter("spoken_prompt", "phrases", "priority")
        if is_new or get_language_model_inputs(after) != get_language_model_inputs(before):
            transaction.request_adaptation()
        return id

    return await update_config(replica, edit)


async def delete_destination(replica: RouterInstance, name: str) -> None:
    """Delete destination `name` and its examples.

    Calls that chose it remain stored, but are excluded from training.
    """

    async def edit(config: Config, transaction: Transaction) -> None:
        id = config.get_destination_id(name)
        transaction.kind = "deletion"
        transaction.expect_no_new_examples((await replica.store.read_snapshot()).meta)
        ids = await replica.store.list_example_ids(config.get_merged_ids(id))
        for record in await replica.store.get_records(ids):
            transaction.remove_record(record)
        config.retire_destination(id, None)
        transaction.request_rebuild()
        transaction.request_adaptation()

    await update_config(replica, edit)


def replace_config(before: Config, after: Config, transaction: Transaction) -> None:
    """Add to `transaction` the write of config `after`, unvalidated, and the rebuilds that its
    differences from `before` require.
    """
    if before.model_dump() == after.model_dump():
        return
    transaction.set_config(after)
    schedule_rebuilds(before.settings, after.settings, transaction)
    if before.destinations != after.destinations:
        transaction.request_adaptation()
    if before.id_redirects != after.id_redirects:
        transaction.request_rebuild()


async def update_config(
    replica: RouterInstance, edit: Callable[[Config, Transaction], Awaitable[T]]
) -> T:
    """Run `edit` on a copy of the config in an optimistic transaction, and return its result.

    An edit that introduces a validation error is rejected.
    """

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, T]:
        config, transaction = snapshot.config.copy_for_update(), snapshot.begin_transaction()
        result = await edit(config, transaction)
        if config.model_dump() == snapshot.config.model_dump():
            return None, result
        validate_config_change(snapshot.config, config)
        transaction.set_config(config)
        return transaction, result

    result = await replica.store.run_transaction(plan)
    await replica.wait_for_rebuild()
    return result
