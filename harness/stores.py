"""Reads a router's data directly from Redis."""

from collections import Counter

from callrouter.learner.features import extract_ngram_features
from callrouter.learner.model import assign_credit
from callrouter.service.domain.records import Record
from callrouter.service.store.keys import build_router_key


def dump_router_state(redis, router):
    """Return all Redis values of `router` as uncompressed text, for substring assertions."""
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": redis.xrange,
        b"none": lambda key: None,
    }
    return repr([readers[redis.type(key)](key) for key in redis.keys(f"*{{{router}}}*")])


def read_trials(redis, router):
    """Return the trial records of `router` in training order."""
    ids = redis.zrange(build_router_key(router, "trials"), 0, -1)
    return [Record.unpack(data) for data in redis.hmget(build_router_key(router, "records"), ids)]


def read_accumulators(redis, router):
    stored = redis.hgetall(build_router_key(router, "accumulators"))
    return {field.decode(): int(count) for field, count in stored.items()}


def compute_accumulators(records):
    """Return the accumulators that training on `records` should produce."""
    counts = Counter()
    for record in records:
        for destination, kind in assign_credit(record.chosen, record.offered):
            for feature, count in extract_ngram_features(record.utterance).items():
                counts[f"{destination}:{kind}:{feature}"] += count
    return dict(counts)
