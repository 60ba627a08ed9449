"""The overview's figures on whole phone calls."""

import datetime as dt
from collections import Counter
from statistics import median
from typing import get_args

from callrouter.service.actions.sessions import (
    SessionFilter,
    get_time_zone,
    iter_summaries,
    list_session_ids,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.domain.sessions import SessionOutcome
from callrouter.service.store.router import RouterStore


class SessionCounts(ApiResponse):
    routed: int = 0
    fallback: int = 0
    abandoned: int = 0
    in_progress: int = 0


class DailySessions(SessionCounts):
    date: dt.date


class HourlySessions(SessionCounts):
    hour: int


class DestinationSessions(ApiResponse):
    destination: str
    sessions: int


class SessionStatistics(SessionCounts):
    counted_over: str
    since: dt.datetime
    time_zone: str
    """The router's, in which `days` and `hours` are counted."""
    total: int
    """The sessions that have ended. The shares are of these, and null if there is none."""
    routed_share: float | None
    fallback_share: float | None
    abandoned_share: float | None
    median_seconds_to_transfer: float | None
    destinations: list[DestinationSessions]
    """The routed sessions, largest destination first."""
    hours: list[HourlySessions]
    days: list[DailySessions]


async def compute_session_statistics(
    store: RouterStore, config: Config, day_count: int
) -> SessionStatistics:
    """Return the figures for the router's last `day_count` local days, including today."""
    time_zone = get_time_zone(config)
    today = dt.datetime.now(time_zone).date()
    dates = [today - dt.timedelta(days_ago) for days_ago in reversed(range(day_count))]
    since = dt.datetime.combine(dates[0], dt.time.min, time_zone)
    filters = SessionFilter(since=since)
    ids = await list_session_ids(store, filters)
    by_outcome: Counter[str] = Counter()
    by_date: Counter[tuple[dt.date, str]] = Counter()
    by_hour: Counter[tuple[int, str]] = Counter()
    by_destination: Counter[str] = Counter()
    transfer_seconds = []
    async for session in iter_summaries(store, config, ids, filters):
        start = session.time.astimezone(time_zone)
        by_outcome[session.outcome] += 1
        by_date[start.date(), session.outcome] += 1
        by_hour[start.hour, session.outcome] += 1
        if session.outcome == "routed" and session.destination:
            by_destination[session.destination] += 1
        if session.seconds_to_transfer is not None:
            transfer_seconds.append(session.seconds_to_transfer)
    counts = SessionCounts.model_validate(by_outcome)
    total = by_outcome.total() - counts.in_progress
    outcomes = get_args(SessionOutcome)
    return SessionStatistics(
        **dict(counts),
        counted_over=f"{total:,} ended phone calls of the period that are still on record.",
        since=since,
        time_zone=time_zone.key,
        total=total,
        routed_share=counts.routed / total if total else None,
        fallback_share=counts.fallback / total if total else None,
        abandoned_share=counts.abandoned / total if total else None,
        median_seconds_to_transfer=median(transfer_seconds) if transfer_seconds else None,
        destinations=[
            DestinationSessions(destination=name, sessions=count)
            for name, count in by_destination.most_common()
        ],
        hours=[
            HourlySessions(hour=hour, **{each: by_hour[hour, each] for each in outcomes})
            for hour in range(24)
        ],
        days=[
            DailySessions(date=date, **{each: by_date[date, each] for each in outcomes})
            for date in dates
        ],
    )
