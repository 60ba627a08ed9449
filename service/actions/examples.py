"""Stores operators' training examples."""

import asyncio
import uuid
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Literal

from callrouter.service.actions.editing import replace_config
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import TooLarge
from callrouter.service.domain.records import Record
from callrouter.service.domain.validation import validate_config_change
from callrouter.service.pipeline.examples import (
    PreparedExample,
    add_destinations,
    build_example_records,
    compute_example_id,
)
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

ExpectedDestinationState = Literal["new", "existing"]
"""Precondition on whether an example's destination already exists."""
ExampleKey = tuple[str, tuple[str, ...]]
"""An example's deduplication key: its destination name and its words."""


async def add_single_example(
    replica: RouterInstance,
    example: PreparedExample,
    idempotency_key: str | None,
    expected: ExpectedDestinationState | None = None,
) -> Record:
    """Store `example`, even if it is a duplicate, and return its record.

    A retry with the same `idempotency_key` returns the existing record. `expected` is a
    precondition on the example's destination.
    """
    store, name, words = replica.store, example.destination.name, example.utterance.words
    explicit_id = idempotency_key and compute_example_id(idempotency_key, name, words)

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, Record]:
        if explicit_id and (record := await store.get_record(explicit_id)):
            return None, record
        config = snapshot.config.copy_for_update()
        if expected == "existing":
            config.get_destination_id(name)
        elif expected == "new":
            config.add_distinct_destination(example.destination)
        destination_id = add_destinations(config, [example])[name]
        id = explicit_id or compute_example_id(destination_id, words)
        if not explicit_id and await store.get_record(id):
            id = compute_example_id(uuid.uuid4().hex)
        validate_config_change(snapshot.config, config)
        await check_example_limit(store, 1)
        transaction, [record] = await plan_new_examples(replica, snapshot, config, {id: example})
        return transaction, record

    record = await store.run_transaction(plan)
    await replica.sync_journal()
    return record


async def select_new_keys(
    store: RouterStore, config: Config, keys: Collection[ExampleKey]
) -> dict[ExampleKey, str]:
    """Return the id to store under, for each of `keys` that the router does not have yet.

    An example is known by its words and, through its id, by the words that it was added with. A
    file therefore adds nothing, whether or not it was corrected along with the example.
    """
    # Every former id of a destination counts, so that a merge hides no duplicate.
    source_ids = {
        name: config.get_merged_ids(config.get_destination_id(name))
        for name in {name for name, _ in keys}
    }
    stored_ids = set(await store.list_example_ids(list(chain(*source_ids.values()))))
    stored_keys = {
        (config.get_destination_name(record.chosen), record.words)
        async for records in store.iter_record_pages(list(stored_ids))
        for record in records
    }

    def select_keys() -> dict[ExampleKey, str]:
        new_ids = {}
        for name, words in keys:
            ids = [compute_example_id(source_id, words) for source_id in source_ids[name]]
            if (name, words) not in stored_keys and stored_ids.isdisjoint(ids):
                new_ids[name, words] = ids[0]
        return new_ids

    return await asyncio.to_thread(select_keys)


async def check_example_limit(store: RouterStore, new_count: int) -> None:
    """Raise `TooLarge` if the router in `store` has no room for `new_count` more examples."""
    if await store.count_members("examples") + new_count > limits.MAX_EXAMPLES:
        raise TooLarge(f"A router holds at most {limits.MAX_EXAMPLES} examples.")


async def plan_new_examples(
    replica: RouterInstance,
    snapshot: Snapshot,
    config: Config,
    examples: Mapping[str, PreparedExample],
) -> tuple[Transaction, list[Record]]:
    """Return the transaction that stores `config` and `examples`, by id, and their records."""
    records = await asyncio.to_thread(
        build_example_records, replica.pipeline, snapshot.config, config, examples
    )
    transaction = snapshot.begin_transaction()
    replace_config(snapshot.config, config, transaction)
    await asyncio.to_thread(list, map(transaction.add_record, records))
    return transaction, records
