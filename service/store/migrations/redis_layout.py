"""Converts the routers in Redis from an earlier format.

Each step is idempotent, and the last one stores the router's new format version. A conversion may
therefore be interrupted, or run on several replicas at once.
"""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import msgpack
from pydantic_core import to_json

from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.store import keys
from callrouter.service.store.connection import Redis
from callrouter.service.store.migrations import formats
from callrouter.service.store.router import RECORD_PAGE_SIZE, RouterStore
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)

_UNKNOWN_ENCODER = "(mixed)"


async def upgrade_routers(redis: Redis, names: list[str]) -> None:
    """Convert those of the routers `names` that have an earlier format."""
    for name in names:
        upgrade = _RouterUpgrade(redis, name)
        try:
            while await upgrade.is_pending():
                await upgrade.run_steps()
        except (NotFound, KeyError, TypeError, ValueError):
            log.exception("Router %s cannot be converted to the current format.", name)


class _RouterUpgrade:
    def __init__(self, redis: Redis, name: str) -> None:
        self._redis = redis
        self._store = RouterStore(redis, name)
        self._build_key = partial(keys.build_router_key, name)

    async def is_pending(self) -> bool:
        uid, version = await self._execute_command("HMGET", "meta", "uid", "format")
        self._uid = uid.decode() if uid else ""
        return bool(uid) and version is None

    async def run_steps(self) -> None:
        """Convert the router, unless another replica changes it meanwhile."""
        service = json.loads(await self._redis.execute_command("HGET", keys.SERVICE, "identity"))
        fingerprint = ModelFingerprint.model_validate(service)
        config = json.loads(await self._execute_command("GET", "config"))
        # Format 1 re-encoded all routers in place, and may have been interrupted.
        is_mixed = "first_encoder" not in config and not service.get("encoded", True)
        encoder = formats.upgrade_config(config, fingerprint.language_code, fingerprint.encoder)
        self._encoder = _UNKNOWN_ENCODER if is_mixed else encoder
        if (
            await self._rewrite_hash("records", "*", self._upgrade_record)
            and await self._rewrite_hash("revisions", "*", self._upgrade_revisions)
            and await self._rewrite_hash("details", "*:base", self._upgrade_replaced_models)
            and await self._upgrade_history_details()
            and await self._reindex_calls()
        ):
            await self._publish_config(Config.model_validate(config))

    def _upgrade_record(self, record: formats.Fields) -> None:
        formats.upgrade_record(record, self._encoder)

    def _upgrade_revisions(self, revisions: list[list[Any]]) -> None:
        for _, _, before, *_ in revisions:
            formats.upgrade_record(before or {}, self._encoder)

    def _upgrade_replaced_models(self, compacted: formats.Fields) -> None:
        compacted["name"] = formats.upgrade_model_key(compacted["name"], self._encoder)
        compacted["models"] = formats.upgrade_compacted_models(compacted["models"], self._encoder)

    async def _rewrite_hash(
        self, part: keys.KeySuffix, pattern: str, upgrade: Callable[[Any], None]
    ) -> bool:
        """Apply `upgrade` to the MessagePack values of the fields of `part` that match `pattern`.

        Return False if a commit failed.
        """
        cursor = None
        page: Any
        while cursor != 0:
            cursor, page = await self._redis.hscan(
                self._build_key(part), cursor or 0, pattern, RECORD_PAGE_SIZE
            )
            transaction = self._begin_transaction()
            for field, old in page.items():
                upgrade(value := msgpack.unpackb(old))
                if (new := msgpack.packb(value)) != old:
                    transaction.replace_field(part, field.decode(), old, new)
            if not await self._store.commit(transaction):
                return False
        return True

    async def _upgrade_history_details(self) -> bool:
        for entry in await self._store.history.list_oldest_entries(0):
            if old := await self._execute_command("HGET", "details", entry.id):
                formats.upgrade_history_details(details := json.loads(old))
                if details != json.loads(old):
                    transaction = self._begin_transaction()
                    transaction.replace_field("details", entry.id, old, to_json(details))
                    if not await self._store.commit(transaction):
                        return False
        return True

    async def _reindex_calls(self) -> bool:
        """Index each call by the current rules, which differ for tests, review and expiry."""
        async for calls in self._store.iter_record_pages(await self._store.list_ids("calls")):
            transaction = self._begin_transaction()
            for call in calls:
                transaction.reindex_call(call)
            if not await self._store.commit(transaction):
                return False
        return True

    async def _publish_config(self, config: Config) -> None:
        transaction = self._begin_transaction()
        transaction.set_config(config)
        transaction.set_meta(format_version=keys.FORMAT_VERSION)
        if model := await self._store.get_compacted_model("default"):
            transaction.replace_field("base", "default", model, b"")
            transaction.save_compacted_model(
                formats.upgrade_model_key("default", self._encoder), model
            )
        if self._encoder == _UNKNOWN_ENCODER:
            transaction.delete_checkpoint()
        elif not await self._execute_command("HGET", "checkpoint", "encoder"):
            transaction.replace_field("checkpoint", "encoder", b"", self._encoder.encode())
        if compacted_until := await self._execute_command("HGET", "meta", "horizon"):
            oldest_ids = await self._store.list_ids("calls", limit=1)
            call_times = await self._store.get_scores("calls", oldest_ids)
            limited = formats.upgrade_compaction_time(float(compacted_until), call_times)
            transaction.set_meta(compacted_until=limited or 0)
        await self._store.commit(transaction)

    def _begin_transaction(self) -> Transaction:
        transaction = Transaction(self._uid)
        transaction.expect_meta(format_version="")
        return transaction

    async def _execute_command(self, command: str, part: keys.KeySuffix, *fields: str) -> Any:
        return await self._redis.execute_command(command, self._build_key(part), *fields)
