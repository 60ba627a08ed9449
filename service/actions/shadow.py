"""Shadow mode evaluation: accuracy on another IVR's calls, which were ranked but not routed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.store.router import RouterStore

MAX_CALLS = 20_000
LATEST_CALL_COUNT = 200


class ShadowScore(ApiResponse):
    """Fractions of the calls whose true destination is known."""

    calls: int
    first_option: float
    """It would have been offered first, or been transferred to without a question."""
    asked: float
    """It would have been among the options read out, or been transferred to."""
    misrouted: float
    """The call would have gone elsewhere without a question."""
    rejected: float


class DestinationScore(ShadowScore):
    destination: str
    mistaken_for: str | None
    """The wrong first option that came most often."""


class ShadowReport(ApiResponse):
    calls: int
    """Stored shadow calls of the period. Each was ranked before its destination was reported."""
    untold: int
    """The number of calls whose true destination was never reported."""
    overall: ShadowScore | None
    latest: ShadowScore | None
    """The score on the last 200 calls, which reflects the current model."""
    destinations: list[DestinationScore]
    """Sorted by descending number of first-option errors."""


class _ShadowOutcome(NamedTuple):
    expected: str
    presented: list[str | None]
    """The destinations that the caller would have been offered or transferred to."""
    action: str | None


async def compute_shadow_report(store: RouterStore, since: float) -> ShadowReport:
    """Return the scores of the shadow calls in `store` from Unix time `since`."""
    config, ids = (
        await store.get_config(),
        await store.list_newest_ids("calls", MAX_CALLS, since=since),
    )
    call_count = 0
    outcomes: list[_ShadowOutcome] = []
    async for records in store.iter_record_pages(ids):
        shadow_calls = [record for record in records if record.shadow and not record.test]
        call_count += len(shadow_calls)
        outcomes += filter(None, (_get_outcome(record, config) for record in shadow_calls))
    by_destination: dict[str, list[_ShadowOutcome]] = {}
    for outcome in outcomes:
        by_destination.setdefault(outcome.expected, []).append(outcome)
    scores = [
        _compute_destination_score(name, destination_outcomes)
        for name, destination_outcomes in by_destination.items()
    ]
    return ShadowReport(
        calls=call_count,
        untold=call_count - len(outcomes),
        overall=_compute_score(outcomes) if outcomes else None,
        latest=_compute_score(outcomes[:LATEST_CALL_COUNT]) if outcomes else None,
        destinations=sorted(scores, key=lambda score: (score.first_option - 1) * score.calls),
    )


def _get_outcome(record: Record, config: Config) -> _ShadowOutcome | None:
    count = 1 if record.action == "route" else record.ask
    # A request for a closed destination was understood, although nothing could be offered.
    ids = (record.closed,) if record.closed else record.offered[:count]
    presented = [config.get_destination_name(id) for id in ids]
    expected = config.get_destination_name(record.chosen)
    return _ShadowOutcome(expected, presented, record.action) if expected else None


def _compute_score(outcomes: Sequence[_ShadowOutcome]) -> ShadowScore:
    count = len(outcomes)
    return ShadowScore(
        calls=count,
        first_option=sum(o.presented[:1] == [o.expected] for o in outcomes) / count,
        asked=sum(o.expected in o.presented for o in outcomes) / count,
        misrouted=sum(o.action == "route" and o.expected not in o.presented for o in outcomes)
        / count,
        rejected=sum(not o.presented for o in outcomes) / count,
    )


def _compute_destination_score(name: str, outcomes: Sequence[_ShadowOutcome]) -> DestinationScore:
    error_counts = Counter(
        o.presented[0] for o in outcomes if o.presented and o.presented[0] != name
    )
    most_common = max(error_counts, key=error_counts.__getitem__, default=None)
    return DestinationScore(
        **dict(_compute_score(outcomes)), destination=name, mistaken_for=most_common
    )
