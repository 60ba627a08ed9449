"""A router's statistics. Test calls are excluded from all of them except `automation`."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple, get_args

from callrouter.learner.model import WINDOW_SIZE
from callrouter.service.actions.session_statistics import (
    SessionStatistics,
    compute_session_statistics,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import CallAction, Record
from callrouter.service.domain.responses import ApiResponse, find_chosen_rank, to_datetime
from callrouter.service.replica.instance import RouterInstance

MAX_CALLS = 20_000  # records read per overview, newest first
MAX_CURVE_POINTS = 30
MIN_CALLS_PER_POINT = 20
MAX_CONFUSION_PAIRS = 10
PRECISIONS = (0.8, 0.9, 0.95, 0.98, 0.99)


class DailyVolume(ApiResponse):
    """How many calls ended in each action."""

    date: date
    offer: int
    route: int
    reject: int
    no_speech: int


class Volume(ApiResponse):
    counted_over: str = "All calls of the period, by UTC day, including those erased or expired."
    calls: int
    routed: int
    rejected: int
    days: list[DailyVolume]


class Latency(ApiResponse):
    counted_over: str = (
        "All calls of the period, from when the service had the whole utterance to its ranking."
    )
    median_seconds: float | None
    """The upper edge of a histogram's bucket. Null without calls, or above the last edge."""
    p95_seconds: float | None


class AccuracyWindow(ApiResponse):
    """Consecutive answered calls."""

    calls: int
    until: datetime
    first_option: float
    """The fraction whose first option was correct: top-1 accuracy."""
    any_option: float
    """The fraction for which an option that was read out was correct."""


class Accuracy(ApiResponse):
    counted_over: str
    overall: AccuracyWindow | None
    curve: list[AccuracyWindow]
    """The same calls in chronological order, in windows of about equal size."""


class ConfusionPair(ApiResponse):
    offered_first: str
    wanted: str
    calls: int


class ConfusionSummary(ApiResponse):
    counted_over: str
    pairs: list[ConfusionPair]


class Coverage(ApiResponse):
    precision: float
    share: float


class Automation(ApiResponse):
    counted_over: str = (
        f"The last {WINDOW_SIZE:,} answered calls, or as many as there are, whatever the period."
    )
    levels: list[Coverage]
    """The share of calls that could skip the question at each precision."""


class OverviewResponse(ApiResponse):
    since: datetime
    sessions: SessionStatistics
    volume: Volume
    latency: Latency
    accuracy: Accuracy
    confusions: ConfusionSummary
    automation: Automation


class _ScoredCall(NamedTuple):
    time: float
    weight: float
    """0 if no options were presented: such calls that get a label are a biased sample."""
    is_top_1_correct: bool
    is_top_k_correct: bool
    offered_first: str | None
    expected: str | None


async def compute_overview(replica: RouterInstance, days: int) -> OverviewResponse:
    """Return the statistics of `replica` for the last `days` UTC days, including today."""
    today = datetime.now(UTC).date()
    dates = [today - timedelta(days_ago) for days_ago in reversed(range(days))]
    since = datetime.combine(dates[0], time.min, UTC)
    await replica.sync_journal()
    store, config = replica.store, replica.config

    daily_counts = {field: int(count) for field, count in (await store.scan_hash("daily")).items()}
    ids = await store.list_newest_ids("calls", MAX_CALLS, since=since.timestamp())
    scored_calls = [
        _score_call(record, config)
        async for records in store.iter_record_pages(ids[::-1])
        for record in records
        if record.is_trial and record.offered and not record.test
    ]
    scope = f"among the newest {MAX_CALLS:,}" if len(ids) == MAX_CALLS else "of the period"
    return OverviewResponse(
        since=since,
        sessions=await compute_session_statistics(store, config, days),
        volume=_compute_volume(daily_counts, dates),
        latency=_compute_latency(daily_counts, dates),
        accuracy=_compute_accuracy(
            [scored_call for scored_call in scored_calls if scored_call.weight], scope
        ),
        confusions=_compute_confusions(scored_calls, scope),
        automation=await asyncio.to_thread(_compute_automation, replica),
    )


def _score_call(record: Record, config: Config) -> _ScoredCall:
    rank, expected = find_chosen_rank(record, config), config.resolve_id(record.chosen)
    # A destination created after the call could not be offered, so it is no confusion.
    if (
        expected
        and record.allocated_id_count is not None
        and not config.existed_at(expected, record.allocated_id_count)
    ):
        expected = None
    return _ScoredCall(
        record.time,
        0 if record.action == "reject" else record.weight,
        rank == 0,
        rank is not None and rank < _count_presented_options(record),
        config.get_destination_name(record.offered[0]),
        config.get_destination_name(expected),
    )


def _count_presented_options(record: Record) -> int:
    if record.caller_answered:
        return len(record.offered[: record.asked])
    return record.ask or 1  # a routed call has no question


def _compute_volume(daily_counts: dict[str, int], dates: Sequence[date]) -> Volume:
    days = [
        DailyVolume(
            date=day,
            **{action: daily_counts.get(f"{day}:{action}", 0) for action in get_args(CallAction)},
        )
        for day in dates
    ]
    return Volume(
        calls=sum(day.offer + day.route + day.reject + day.no_speech for day in days),
        routed=sum(day.route for day in days),
        rejected=sum(day.reject for day in days),
        days=days,
    )


def _compute_latency(daily_counts: dict[str, int], dates: Sequence[date]) -> Latency:
    buckets: Counter[float] = Counter()
    for field, count in daily_counts.items():
        day, _, edge = field.partition(":seconds:")
        if edge and date.fromisoformat(day) >= dates[0]:
            buckets[float(edge)] += count
    edges = sorted(buckets.keys() - {float("inf")})
    cumulative_counts = dict(zip(edges, accumulate(buckets[edge] for edge in edges), strict=True))

    def compute_quantile(fraction: float) -> float | None:
        return next(
            (edge for edge in edges if cumulative_counts[edge] >= fraction * buckets.total()), None
        )

    return Latency(median_seconds=compute_quantile(0.5), p95_seconds=compute_quantile(0.95))


def _compute_accuracy_window(scored_calls: Sequence[_ScoredCall]) -> AccuracyWindow:
    total = sum(scored_call.weight for scored_call in scored_calls)
    return AccuracyWindow(
        calls=len(scored_calls),
        until=to_datetime(scored_calls[-1].time),
        first_option=sum(
            scored_call.weight for scored_call in scored_calls if scored_call.is_top_1_correct
        )
        / total,
        any_option=sum(
            scored_call.weight for scored_call in scored_calls if scored_call.is_top_k_correct
        )
        / total,
    )


def _compute_accuracy(scored_calls: Sequence[_ScoredCall], scope: str) -> Accuracy:
    count = len(scored_calls)
    point_count = min(MAX_CURVE_POINTS, count // MIN_CALLS_PER_POINT)
    boundaries = (
        [count * point // point_count for point in range(point_count + 1)] if point_count else []
    )
    counted_over = (
        f"{count:,} answered calls {scope} still on record. Hang-ups and rejected calls are left "
        "out."
    )
    if any(scored_call.weight > 1 for scored_call in scored_calls):
        counted_over += " Spot checks stand in for the calls that skipped the question."
    return Accuracy(
        counted_over=counted_over,
        overall=_compute_accuracy_window(scored_calls) if scored_calls else None,
        curve=[
            _compute_accuracy_window(scored_calls[start:end]) for start, end in pairwise(boundaries)
        ],
    )


def _compute_confusions(scored_calls: Sequence[_ScoredCall], scope: str) -> ConfusionSummary:
    labelled_pairs = [
        (a.offered_first, a.expected) for a in scored_calls if a.offered_first and a.expected
    ]
    error_counts = Counter(
        (first, expected) for first, expected in labelled_pairs if first != expected
    )
    return ConfusionSummary(
        counted_over=f"{len(labelled_pairs):,} calls {scope} whose true destination "
        "is on record, and "
        "existed at the time.",
        pairs=[
            ConfusionPair(offered_first=first, wanted=expected, calls=calls)
            for (first, expected), calls in error_counts.most_common(MAX_CONFUSION_PAIRS)
        ],
    )


def _compute_automation(replica: RouterInstance) -> Automation:
    shares = replica.pipeline.model.compute_coverage(PRECISIONS)
    pairs = zip(PRECISIONS, shares, strict=True)
    return Automation(levels=[Coverage(precision=p, share=share) for p, share in pairs])
