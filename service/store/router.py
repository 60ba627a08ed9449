"""Reads one router's state from Redis and commits transactions to it."""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from redis.typing import EncodableT

from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import NotFound, Unavailable
from callrouter.service.domain.history import CURRENT_AUTHOR
from callrouter.service.domain.records import Record
from callrouter.service.domain.sessions import Session
from callrouter.service.store import keys
from callrouter.service.store.connection import Redis
from callrouter.service.store.history import HistoryStore
from callrouter.service.store.keys import HashName, IndexName, KeySuffix
from callrouter.service.store.lease import run_with_lease
from callrouter.service.store.meta import CHECKPOINT_FIELDS, Artifact, Checkpoint, RouterMeta
from callrouter.service.store.script import COMMIT_SCRIPT, KEY_SUFFIXES
from callrouter.service.store.transaction import Transaction, hash_reference

RECORD_PAGE_SIZE = 50
"""A live call waits for one page of a scan at each of its awaits, so a page must be short."""
MAX_COMMIT_ATTEMPTS = 50
SCAN_BATCH_SIZE = 5_000

T = TypeVar("T")

_READ_JOURNAL_SCRIPT = """
local meta, config, journal, records = unpack(KEYS)
local entries = {}
for number, entry in ipairs(redis.call('XRANGE', journal, ARGV[1], '+', 'COUNT', ARGV[2])) do
    local fields = entry[2]
    entries[number] = {entry[1], fields[2], number > 1 and redis.call('HGET', records, fields[4])}
end
local changed = redis.call('HGET', meta, 'version') ~= ARGV[3]
return {redis.call('HGETALL', meta), changed and redis.call('GET', config), entries}
"""


@dataclass(frozen=True)
class JournalEntry:
    sequence_number: int
    transaction_id: str
    """Random, to detect a sequence number that was reused after a failover."""
    record: Record | None
    """None if the entry is not a trial, or if its record has been deleted."""


@dataclass(frozen=True)
class Snapshot:
    meta: RouterMeta
    config: Config
    entries: list[JournalEntry]

    def begin_transaction(self) -> Transaction:
        """Return a transaction that commits only if the config version is unchanged."""
        transaction = Transaction(self.meta.uid)
        transaction.expect_meta(config_version=self.meta.config_version)
        return transaction


class RouterStore:
    def __init__(self, redis: Redis, name: str) -> None:
        self._redis = redis
        self.name = name
        self.history = HistoryStore(redis, name)
        self._keys = [self._build_key(part) for part in KEY_SUFFIXES]
        self._cached_config: tuple[str, Config] = ("", Config())

    def open_router(self, name: str | None) -> "RouterStore":
        """Return the store of router `name`, or this one if `name` is None."""
        return RouterStore(self._redis, name) if name else self

    def build_not_found_error(self) -> NotFound:
        return NotFound(f"There is no router {self.name!r}. PUT its address to create it.")

    async def read_snapshot(self, start: int = 0, count: int = 0) -> Snapshot:
        """Atomically read the meta, the config and up to `count` journal entries from `start`."""
        version, config = self._cached_config
        parts = map(self._build_key, ("meta", "config", "journal", "records"))
        meta, config_json, rows = await self._redis.execute_command(
            "EVAL", _READ_JOURNAL_SCRIPT, 4, *parts, f"{start}-0", max(count, 1), version
        )
        if b"uid" not in meta:
            raise self.build_not_found_error()
        meta = RouterMeta.from_redis_hash(zip(meta[::2], meta[1::2], strict=True))
        if config_json:
            config = Config.model_validate_json(config_json)
            self._cached_config = meta.config_version, config
        entries = [
            JournalEntry(
                int(id.split(b"-")[0]),
                transaction_id.decode(),
                Record.unpack(data) if data else None,
            )
            for id, transaction_id, data in rows
        ]
        return Snapshot(meta, config, entries)

    async def request_maintenance(self) -> None:
        await self._redis.execute_command("SADD", keys.MAINTENANCE_DUE, self.name)

    async def exists(self) -> bool:
        return bool(await self._execute_command("EXISTS", "meta"))

    async def get_config(self) -> Config:
        return (await self.read_snapshot()).config

    async def wait_for_entry(self, after: int, timeout_seconds: float) -> None:
        """Block until the journal has an entry past `after`, or for `timeout_seconds`."""
        await self._redis.xread(
            {self._build_key("journal"): f"{after}-0"}, 1, int(timeout_seconds * 1000)
        )

    async def commit(self, transaction: Transaction) -> bool:
        """Apply `transaction` atomically.

        Return False, writing nothing, if a precondition fails.
        """
        script = "EVAL", COMMIT_SCRIPT, len(self._keys)
        is_committed = bool(
            await self._redis.execute_command(*script, *self._keys, transaction.pack())
        )
        if is_committed and transaction.history_entry_id and (author := CURRENT_AUTHOR.get()):
            author.last_entry_id = transaction.history_entry_id
        return is_committed

    async def run_transaction(
        self, plan: Callable[[Snapshot], Awaitable[tuple[Transaction | None, T]]]
    ) -> T:
        """Call `plan` on a snapshot and commit its transaction, retrying on conflict.

        `plan` returns the transaction (None for no change) and the result to return. An operator's
        history entry is written in the same commit.
        """
        for attempt in range(MAX_COMMIT_ATTEMPTS):
            transaction, result = await plan(snapshot := await self.read_snapshot())
            if transaction:
                await self.history.record_transaction(transaction, snapshot.config)
            if transaction is None or await self.commit(transaction):
                return result
            await asyncio.sleep(random.uniform(0, 0.005 * attempt))
        raise Unavailable("Too many changes reached this router at once. Try again.")

    async def run_with_lease(self, job: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` unless another process holds this router's lease for `job`."""
        await run_with_lease(self._redis, self._build_key(f"lease:{job}"), work)

    async def get_record(self, id: str) -> Record | None:
        return next(iter(await self.get_records([id])), None)

    async def get_records(self, ids: Sequence[str]) -> list[Record]:
        return [record async for page in self.iter_record_pages(ids) for record in page]

    async def iter_record_pages(self, ids: Sequence[str]) -> AsyncIterator[list[Record]]:
        """Yield pages of the existing records among `ids`, in order."""
        for start in range(0, len(ids), RECORD_PAGE_SIZE):
            rows = await self._execute_command(
                "HMGET", "records", *ids[start : start + RECORD_PAGE_SIZE]
            )
            yield [Record.unpack(data) for data in rows if data]

    async def get_session_bytes(self, id: str) -> bytes | None:
        return await self._get_field("sessions", id)

    async def iter_sessions(self, ids: Sequence[str]) -> AsyncIterator[Session]:
        """Yield the existing sessions among `ids`, in order."""
        for start in range(0, len(ids), RECORD_PAGE_SIZE):
            page = ids[start : start + RECORD_PAGE_SIZE]
            for data in filter(None, await self._execute_command("HMGET", "sessions", *page)):
                yield Session.model_validate_json(data)

    async def count_review_items(self) -> int:
        """Return the number of calls under review, counting those of one session as one."""
        members = await self.list_ids("review_sessions")
        session_count = len({member.partition(":")[0] for member in members})
        return await self.count_members("review") - len(members) + session_count

    async def count_members(self, index: IndexName, until: float | str = "+inf") -> int:
        return int(await self._execute_command("ZCOUNT", index, "-inf", until))

    async def list_ids(
        self, index: IndexName, until: float | str = "+inf", limit: int | None = None
    ) -> list[str]:
        """Return up to `limit` members of `index` with scores up to `until`, lowest first."""
        page = () if limit is None else ("LIMIT", 0, limit)
        return _decode_members(
            await self._execute_command("ZRANGEBYSCORE", index, "-inf", until, *page)
        )

    async def list_ids_between(
        self, index: IndexName, since: float | str, until: float | str
    ) -> list[str]:
        return _decode_members(await self._execute_command("ZRANGEBYSCORE", index, since, until))

    async def list_newest_ids(
        self, index: IndexName, limit: int, offset: int = 0, since: float | str = "-inf"
    ) -> list[str]:
        page = "LIMIT", offset, limit
        return _decode_members(
            await self._execute_command("ZREVRANGEBYSCORE", index, "+inf", since, *page)
        )

    async def get_scores(self, index: IndexName, ids: Sequence[str]) -> list[float]:
        """Return the score in `index` (a time or sequence number) of each of `ids`, or 0
        if absent.
        """
        pages = (
            ids[start : start + SCAN_BATCH_SIZE] for start in range(0, len(ids), SCAN_BATCH_SIZE)
        )
        return [
            float(n or 0)
            for page in pages
            for n in await self._execute_command("ZMSCORE", index, *page)
        ]

    async def list_record_ids(self) -> list[str]:
        return _decode_members(await self._execute_command("HKEYS", "records"))

    async def list_all_example_ids(self) -> list[str]:
        return [member.partition(":")[2] for member in await self.list_ids("examples")]

    async def list_example_ids(self, destinations: Sequence[str]) -> list[str]:
        return [
            id
            for prefix in destinations
            for id in await self._list_ids_with_prefix("examples", prefix)
        ]

    async def sample_example_ids(self, limits: Mapping[str, int]) -> list[str]:
        """Return the lexicographically first example ids of each destination, up to its
        `limits`.
        """
        pipeline = self._redis.pipeline(transaction=False)
        for id, limit in limits.items():
            pipeline.zrangebylex(self._build_key("examples"), f"[{id}:", f"({id};", 0, limit)
        rows = await pipeline.execute()
        return [
            member.rpartition(":")[2] for members in rows for member in _decode_members(members)
        ]

    async def count_examples(self, destinations: Sequence[str]) -> dict[str, int]:
        pipeline = self._redis.pipeline(transaction=False)
        for id in destinations:
            pipeline.zlexcount(self._build_key("examples"), f"[{id}:", f"({id};")
        return dict(zip(destinations, await pipeline.execute(), strict=True))

    async def get_example_numbers(self) -> set[str]:
        return {member.rpartition(":")[0] for member in await self.list_ids("numbers")}

    async def find_calls_by_reference(self, reference: str) -> list[str]:
        """Return the ids of the calls with the platform's call id `reference`, oldest first."""
        return await self._list_ids_with_prefix("references", hash_reference(reference))

    async def find_calls_by_destination(self, destinations: Iterable[str]) -> list[str]:
        """Return the ids of the calls labelled with any of `destinations`, newest first."""
        destination_ids, pages = (
            set(destinations),
            self.iter_record_pages((await self.list_ids("calls"))[::-1]),
        )
        return [
            call.id async for calls in pages for call in calls if call.chosen in destination_ids
        ]

    async def get_checkpoint(self) -> Checkpoint | None:
        """Return the stored checkpoint, or None if a required field is missing."""
        rows = await self._execute_command("HMGET", "checkpoint", *CHECKPOINT_FIELDS)
        model, algorithm, generation, sequence_number, transaction_id, encoder = rows
        if None in rows[1:] or not (model or sequence_number == b"1"):
            return None
        position = int(generation), int(sequence_number), transaction_id.decode()
        return Checkpoint(model, algorithm.decode(), *position, encoder.decode())

    async def find_earliest_change(self, meta: RouterMeta) -> int:
        """Return the sequence number from which the rebuild pending in `meta` must replay."""
        requests = await self.scan_hash("rebuilds")
        return min(int(requests.get(str(each), 0)) for each in meta.pending_generations)

    async def list_savepoints(self) -> list[int]:
        return list(map(int, await self._execute_command("HKEYS", "savepoints")))

    async def get_savepoint(self, sequence_number: int) -> bytes | None:
        return await self._get_field("savepoints", str(sequence_number))

    async def get_compacted_model(self, name: str) -> bytes | None:
        return await self._get_field("base", name)

    async def get_artifact(self, artifact: Artifact) -> bytes | None:
        return await self._get_field("language", artifact)

    async def get_audio(self, call_id: str) -> bytes | None:
        return await self._get_field("audio", call_id)

    async def scan_hash(self, hash_name: HashName, pattern: str = "*") -> dict[str, bytes]:
        scan = self._redis.hscan_iter(self._build_key(hash_name), pattern, SCAN_BATCH_SIZE)
        return {field.decode(): value async for field, value in scan}

    async def get_accumulators(self, destinations: Sequence[str]) -> dict[str, Counter[str]]:
        """Return the paper's three counts for each feature, summed over `destinations`."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for id in destinations:
            for field, count in (await self.scan_hash("accumulators", f"{id}:*")).items():
                _, kind, feature = field.split(":", 2)
                counts[feature][kind] += int(count)
        return counts

    def _build_key(self, part: str) -> str:
        return keys.build_router_key(self.name, part)

    async def _execute_command(self, command: str, part: KeySuffix, *arguments: EncodableT) -> Any:
        return await self._redis.execute_command(command, self._build_key(part), *arguments)

    async def _get_field(self, part: KeySuffix, field: str) -> bytes | None:
        value: bytes | None = await self._execute_command("HGET", part, field)
        return value

    async def _list_ids_with_prefix(self, index: KeySuffix, prefix: str) -> list[str]:
        members = await self._execute_command("ZRANGEBYLEX", index, f"[{prefix}:", f"({prefix};")
        return [member.decode().rpartition(":")[2] for member in members]


def _decode_members(members: Iterable[bytes]) -> list[str]:
    return [member.decode() for member in members]
