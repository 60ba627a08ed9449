"""Prometheus metrics. Registered metrics have no router label, so `/metrics` needs no key."""

import collections
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30)


def _create_counter(name: str, help: str, label: str, initial_values: Sequence[str]) -> Counter:
    """Return a counter that exports `initial_values` of `label` at 0.

    Prometheus's `increase()` misses the first event of a series that appears with it.
    """
    counter = Counter(f"callrouter_{name}", help, [label])
    for value in initial_values:
        counter.labels(value)
    return counter


class RouterCounter:
    """A Prometheus counter that also keeps per-router counts for authenticated scrapes."""

    def __init__(self, name: str, help: str, label: str, initial_values: Sequence[str]) -> None:
        self.name, self.help, self.label = name, help, label
        self.by_router: dict[str, collections.Counter[str]] = collections.defaultdict(
            lambda: collections.Counter(dict.fromkeys(initial_values, 0))
        )
        self._total = _create_counter(name, help, label, initial_values)

    def increment(self, router: str, value: str) -> None:
        self._total.labels(value).inc()
        self.by_router[router][value] += 1


STAGE_SECONDS = Histogram(
    "callrouter_stage_seconds", "Time in each stage of a call", ["stage"], buckets=LATENCY_BUCKETS
)
CALLS = RouterCounter(
    "calls", "Calls answered", "action", ["offer", "route", "reject", "no_speech"]
)
SECOND_PASSES = Counter(
    "callrouter_second_hearings", "Uncertain calls, by outcome of the second pass", ["outcome"]
)
UNRECORDED_CALLS = Counter("callrouter_unrecorded_calls", "Calls routed but not stored")
CHOICES = RouterCounter("choices", "Choices recorded", "outcome", ["first", "other", "none"])
ERRORS = _create_counter("errors", "Requests refused or failed", "code", ["overloaded", "internal"])
CALLS_IN_PROGRESS = Gauge(
    "callrouter_calls_in_progress", "Calls being transcribed or ranked", ["kind"]
)
REDIS_UP = Gauge("callrouter_redis_up", "1 while Redis accepts writes")
DIALOGUES = RouterCounter(
    "dialogues", "Transfers, by what led to them", "outcome", ["transfer_failed", "no_target"]
)
WEBHOOKS = _create_counter("webhooks", "Webhooks sent", "outcome", ["delivered", "lost"])
OPEN_STREAMS = Gauge("callrouter_open_streams", "Live audio streams")

ROUTER_COUNTERS = (CALLS, CHOICES, DIALOGUES)
