"""Reads a router's history (audit log) and adds history entries to transactions."""

import asyncio
import time
from collections.abc import Sequence, Set
from typing import Any

import msgpack
from pydantic_core import from_json

from callrouter.service.domain.config import Config
from callrouter.service.domain.history import (
    CURRENT_AUTHOR,
    CompactedModels,
    HistoryEntry,
    RevisionLog,
)
from callrouter.service.domain.references import authorize_links
from callrouter.service.store import keys
from callrouter.service.store.connection import Redis
from callrouter.service.store.history_entries import (
    IDS_PER_FIELD,
    HistoryDetails,
    append_revisions,
    complete_history_entry,
    delete_derived_checks,
    get_compacted_models_field,
    list_record_id_fields,
)
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.transaction import Transaction


class HistoryStore:
    def __init__(self, redis: Redis, router: str) -> None:
        self._redis = redis
        self._router = router

    async def list_entries(self, meta: RouterMeta) -> list[HistoryEntry]:
        """Return the entries newer than `meta.history_trimmed_at`, newest first."""
        entries = await self.list_oldest_entries(0)
        return [entry for entry in reversed(entries) if entry.time > (meta.history_trimmed_at or 0)]

    async def list_oldest_entries(self, count: int) -> list[HistoryEntry]:
        """Return the oldest `count` entries in order, or all entries if `count` is 0."""
        values = await self._get_values(
            "history", await self._execute_command("ZRANGE", "changes", 0, count - 1)
        )
        return [HistoryEntry(**from_json(data), stored_bytes=data) for data in values if data]

    async def get_details(self, entry: HistoryEntry) -> HistoryDetails:
        return HistoryDetails.model_validate_json(
            await self._execute_command("HGET", "details", entry.id) or "{}"
        )

    async def get_record_ids(
        self, entry: HistoryEntry, start: int = 0, stop: int | None = None
    ) -> list[str]:
        """Return the slice from `start` to `stop` of the record ids of `entry`."""
        stop = entry.record_count if stop is None else min(stop, entry.record_count)
        first_page, offset = divmod(start, IDS_PER_FIELD)
        fields = list_record_id_fields(entry)[first_page : -(-stop // IDS_PER_FIELD)]
        values = await self._get_values("details", fields)
        ids = [id for data in values if data for id in msgpack.unpackb(data)]
        return ids[offset : offset + max(stop - start, 0)]

    async def get_revision_logs(self, ids: Sequence[str]) -> dict[str, RevisionLog]:
        values = await self._get_values("revisions", ids)
        return await asyncio.to_thread(dict, zip(ids, map(RevisionLog.unpack, values), strict=True))

    async def get_previous_compacted_models(self, entry: HistoryEntry) -> CompactedModels | None:
        """Return the compacted models that `entry` replaced, or None."""
        data = await self._execute_command("HGET", "details", get_compacted_models_field(entry))
        return CompactedModels.model_validate(msgpack.unpackb(data)) if data else None

    async def get_compacted_models(self, meta: RouterMeta, config: Config) -> CompactedModels:
        values = await self._execute_command("HGETALL", "base")
        pipeline = self._redis.pipeline()  # read together: trials are added concurrently
        pipeline.hget(self._build_key("meta"), RouterMeta.get_stored_name("trial_count"))
        pipeline.zcard(self._build_key("trials"))
        total_trial_count, stored_trial_count = await pipeline.execute()
        models = {name.decode(): data for name, data in values.items()}
        return CompactedModels.from_config(
            config, models, meta.compacted_until, int(total_trial_count or 0) - stored_trial_count
        )

    async def redact_derived_checks(self, transaction: Transaction, call_ids: Set[str]) -> None:
        """Queue in `transaction` the removal from the history of check text copied from
        `call_ids`.
        """
        for entry in await self.list_oldest_entries(0):
            if check_ids := {
                id
                for call in call_ids & entry.check_ids_by_call.keys()
                for id in entry.check_ids_by_call[call]
            }:
                stored = await self._execute_command("HGET", "details", entry.id)
                details = HistoryDetails.model_validate_json(stored or "{}")
                details.redact_checks(check_ids)
                transaction.expect_details(entry.id, stored or b"")
                transaction.save_details({entry.id: details.model_dump_json().encode()})

    async def record_transaction(self, transaction: Transaction, config: Config) -> None:
        """Add record revisions to `transaction` and, for an operator, a history entry.

        `config` is the config before the transaction. Every requested change of a config passes
        through here, so this is also where its new links are authorized.
        """
        if transaction.config:
            before = Config() if transaction.kind == "creation" else config
            transaction.approve_links(authorize_links(self._router, before, transaction.config))
        records = [old or new for old, new in transaction.records.values()]
        if transaction.kind is None and any(record and record.is_example for record in records):
            transaction.kind = "example"
        # Internal changes, such as migrations, have no author and cannot be undone.
        if not (author := CURRENT_AUTHOR.get()) or not (transaction.kind or transaction.config):
            return
        entry = HistoryEntry(
            id=transaction.transaction_id if author.is_operator else "",
            time=time.time(),
            author=author.name,
            kind=transaction.kind or "edit",
            summary="",
            undoes=transaction.undoes,
        )
        ids, reordered_ids = list(transaction.records), list(transaction.reordered_ids)
        scores = await self._get_values("trials", reordered_ids, "ZMSCORE")
        sequence_numbers = {
            id: float(score) for id, score in zip(reordered_ids, scores, strict=True) if score
        }
        revision_logs = transaction.revision_logs | await self.get_revision_logs(
            [id for id in ids if id not in transaction.revision_logs]
        )
        redacted_ids = await asyncio.to_thread(
            append_revisions, transaction, entry, revision_logs, sequence_numbers
        )
        if purged_ids := redacted_ids.union(transaction.erased_types):
            await self.redact_derived_checks(transaction, purged_ids)
            delete_derived_checks(transaction, config, purged_ids)
        if author.is_operator:
            transaction.add_history_entry(
                entry,
                await asyncio.to_thread(
                    complete_history_entry, transaction, entry, config, purged_ids
                ),
            )

    def _build_key(self, part: keys.KeySuffix) -> str:
        return keys.build_router_key(self._router, part)

    async def _execute_command(
        self, command: str, part: keys.KeySuffix, *arguments: str | int
    ) -> Any:
        return await self._redis.execute_command(command, self._build_key(part), *arguments)

    async def _get_values(
        self, part: keys.KeySuffix, fields: Sequence[str], command: str = "HMGET"
    ) -> list[Any]:
        values = []
        for start in range(0, len(fields), IDS_PER_FIELD):
            values += await self._execute_command(
                command, part, *fields[start : start + IDS_PER_FIELD]
            )
        return values
