"""The Lua script for all writes to a router: an atomic compare-and-set of a command batch."""

import hashlib
import secrets
from collections import Counter
from typing import get_args

import msgpack

from callrouter.service.store.keys import KeySuffix
from callrouter.service.store.meta import RouterMeta

KEY_SUFFIXES: tuple[KeySuffix, ...] = get_args(KeySuffix)
_KEY_INDEX = {part: index for index, part in enumerate(KEY_SUFFIXES, 1)}

# Redis does not roll back a failed script, so all preconditions are checked before the first write.
# They also make resending safe: the duplicate fails its preconditions.
COMMIT_SCRIPT = f"""
local meta, journal = KEYS[{_KEY_INDEX["meta"]}], KEYS[{_KEY_INDEX["journal"]}]
local trials = KEYS[{_KEY_INDEX["trials"]}]
local accumulators = KEYS[{_KEY_INDEX["accumulators"]}]
local transaction_id, preconditions, commands, counts, record_ids, history_entry_id,
    rebuild_from, reordered_ids, adds_records = unpack(cmsgpack.unpack(ARGV[1]))
for _, precondition in ipairs(preconditions) do
    local found = redis.call('HGET', KEYS[precondition[1]], precondition[2]) or ''
    if redis.sha1hex(found) ~= precondition[3] then return 0 end
end
-- A full Redis lets a script finish if its first write is a deletion. It thus refuses only new
-- records, while expiry, erasure and changes of retention can still free memory.
if not adds_records then redis.call('HDEL', meta, '') end
for _, id in ipairs(reordered_ids) do
    rebuild_from = math.min(rebuild_from, tonumber(redis.call('ZSCORE', trials, id) or 0))
end
for _, command in ipairs(commands) do
    redis.call(command[1], KEYS[command[2]], unpack(command, 3))
end
if rebuild_from then
    local generation = redis.call('HGET', meta, 'generation')
    redis.call('HSET', KEYS[{_KEY_INDEX["rebuilds"]}], generation, math.floor(rebuild_from))
end
for field, count in pairs(counts) do
    if redis.call('HINCRBY', accumulators, field, count) == 0 then
        redis.call('HDEL', accumulators, field)
    end
end
for _, id in ipairs(record_ids) do
    local sequence = redis.call('HINCRBY', meta, 'head', 1)
    redis.call('XADD', journal, string.format('%d-0', sequence),
        'mark', transaction_id, 'record', id)
    if id ~= '' then redis.call('ZADD', trials, sequence, id) end
end
if history_entry_id ~= '' then
    local head = redis.call('HGET', meta, 'head')
    redis.call('ZADD', KEYS[{_KEY_INDEX["changes"]}], head, history_entry_id)
end
return 1
"""

_VARIADIC_COMMANDS = "HSET", "HDEL", "ZADD", "ZREM"
_MAX_ARGUMENTS = 1_000  # Lua unpacks no more than 8,000

RedisValue = str | bytes | int | float | tuple[int, int]


def _format_value(value: RedisValue) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


class LuaCommandBatch:
    """The preconditions and commands for one execution of `COMMIT_SCRIPT`."""

    def __init__(self) -> None:
        self.transaction_id = secrets.token_hex(8)
        self.history_entry_id = ""
        """Empty if the transaction has no history entry."""
        self.reordered_ids: list[str] = []
        """The ids of trials removed from their position in the training order."""
        self._rebuild_from: float | None = None
        """The earliest changed sequence number, which the script lowers for `reordered_ids`."""
        self._adds_records = False
        self._preconditions: list[tuple[int, str, str]] = []
        self._commands: list[list[str | bytes | int]] = []
        self._last_commands: dict[KeySuffix, list[str | bytes | int]] = {}
        self._accumulator_deltas: Counter[str] = Counter()
        self._meta_deltas: Counter[str] = Counter()
        self._journal_record_ids: list[str] = []

    def expect_meta(self, **meta: RedisValue) -> None:
        """Require the router's meta fields to have the values in `meta` at commit time."""
        for field, value in meta.items():
            stored_name = RouterMeta.get_stored_name(field)
            self._add_precondition("meta", stored_name, _format_value(value).encode())

    def set_meta(self, **meta: RedisValue) -> None:
        for field, value in meta.items():
            self._queue_command("HSET", "meta", RouterMeta.get_stored_name(field), value)

    def replace_field(self, part: KeySuffix, field: str, old: bytes, new: bytes) -> None:
        """Change `field` of the hash `part` from `old` to `new`. An empty value means absent."""
        self._add_precondition(part, field, old)
        if new:
            self._queue_command("HSET", part, field, new)
        else:
            self._queue_command("HDEL", part, field)

    def delete_all_keys(self) -> None:
        for part in KEY_SUFFIXES:
            self._queue_command("UNLINK", part)

    def notify_replicas(self) -> None:
        """Ensure that a journal entry is written, which wakes the replicas."""
        self._journal_record_ids = self._journal_record_ids or [""]

    def pack(self) -> bytes:
        counters = [
            ["HINCRBY", _KEY_INDEX["meta"], RouterMeta.get_stored_name(name), str(n)]
            for name, n in self._meta_deltas.items()
        ]
        counts = {field: str(count) for field, count in self._accumulator_deltas.items() if count}
        payload = [
            self.transaction_id,
            self._preconditions,
            self._commands + counters,
            counts,
            self._journal_record_ids,
            self.history_entry_id,
            False if self._rebuild_from is None else self._rebuild_from,
            self.reordered_ids,
            self._adds_records,
        ]
        # Redis's MessagePack predates the binary type.
        return bytes(msgpack.packb(payload, use_bin_type=False))

    def _queue_command(self, command: str, part: KeySuffix, *arguments: RedisValue) -> None:
        # As text, because Lua would round large numbers.
        texts = [value if isinstance(value, bytes) else _format_value(value) for value in arguments]
        last_command = self._last_commands.get(part)
        if (
            last_command
            and last_command[0] == command
            and command in _VARIADIC_COMMANDS
            and len(last_command) < _MAX_ARGUMENTS
        ):
            last_command += texts  # merge commands: Redis blocks while the script runs
        else:
            self._last_commands[part] = [command, _KEY_INDEX[part], *texts]
            self._commands.append(self._last_commands[part])

    def _add_precondition(self, part: KeySuffix, field: str, value: bytes) -> None:
        """Require `field` of the hash `part` to equal `value`, or to be absent if `value` is empty.

        Only a digest is sent, which keeps large transactions small.
        """
        digest = hashlib.sha1(value, usedforsecurity=False).hexdigest()
        self._preconditions.append((_KEY_INDEX[part], field, digest))
