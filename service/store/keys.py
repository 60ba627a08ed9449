"""The Redis key layout, documented in docs/architecture.md."""

from typing import Literal

FORMAT_VERSION = 3
"""Of the Redis layout and of archives. `migrations` converts earlier versions."""

SERVICE = "callrouter:service"  # hash: format version, model fingerprint, caller HMAC key
ROUTERS = "callrouter:routers"  # set of names
MAINTENANCE_DUE = "callrouter:due"  # set of routers that requested maintenance; only a hint
API_KEYS = "callrouter:keys"  # hash: id -> digest, role and router
SESSION_STATE_PREFIX = "callrouter:handover:"  # strings with a TTL: dialogue state

HashName = Literal[  # hashes that are read whole
    "accumulators",  # "destination:kind:feature" -> count, over the trials in `records`
    "base",  # model key -> compacted model of the expired calls
    "language",  # language model sentences and semantic models
    "rebuilds",  # pending generation -> sequence number of the earliest trial that it changed
    "daily",  # "date:what" -> count
]
IndexName = Literal[  # sorted sets
    "trials",  # ids by journal sequence number
    "examples",  # "destination:id", by text
    "references",  # "digest of the platform's id:time:id", by text
    "numbers",  # "number:id" of the short numbers in examples, by text
    "calls",  # ids by time
    "unanswered",  # the same, of calls that expire after `answer_hours`
    "deferred",  # the same, of calls whose correction waits for learning to be unfrozen
    "tests",  # the same, of test calls
    "review",  # the same, of calls under review
    "recorded",  # the same, of calls with audio
    "review_sessions",  # "session id:id" of the calls under review that have a session, by text
    "session_times",  # session ids by start time
    "shelved",  # the same, of soft-deleted calls, which exist only in the history
    "changes",  # history entry ids by journal sequence number
]
KeySuffix = Literal[
    "meta",  # hash: the fields of `RouterMeta`
    "config",  # JSON: settings and destinations
    "journal",  # stream: one entry for each trial or change, numbered without gaps
    "records",  # hash: id -> record. Not in the stream, where XDEL leaves the bytes in place
    "checkpoint",  # hash: the model at one journal sequence number
    "savepoints",  # hash: journal sequence number -> the model of the trials up to it
    "sessions",  # hash: id -> session
    "audio",  # hash: id -> WAV, only where a router opts in
    "history",  # hash: id -> an entry of the history
    "details",  # hash: "id" or "id:part" -> edits, record ids, replaced compacted models
    "revisions",  # hash: a record's id -> its former states
    HashName,
    IndexName,
]


def build_router_key(router: str, suffix: str) -> str:
    """Return the Redis key for `suffix` of `router`.

    The hash tag puts all keys of a router in one cluster slot.
    """
    return f"callrouter:{{{router}}}:{suffix}"
