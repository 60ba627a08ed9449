"""A schedule as it was understood, for display."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pydantic import Field

from callrouter.service.domain.hours import ScheduleSettings, parse_schedule
from callrouter.service.domain.public_holidays import get_public_holidays
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.domain.time_ranges import format_time_ranges

WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MAX_EXCEPTIONS = 20


class ScheduleException(ApiResponse):
    day: date
    hours: str
    holiday: str | None
    """The public holiday's name."""


class OpeningTimes(ApiResponse):
    week: dict[str, str] = Field(examples=[{"Mon": "09:00-12:00, 13:00-17:00", "Sun": "closed"}])
    """Each weekday's hours on the 24-hour clock. An end before its start is on the next day."""
    exceptions: list[ScheduleException]
    """The next days, within a year, whose hours differ from `week`."""
    time_zone: str


def describe_schedule(settings: ScheduleSettings, now: datetime) -> OpeningTimes | None:
    """Return the opening times that `settings` give from `now`, or None if they set no limit."""
    if not (settings.hours or settings.region):
        return None
    return _describe_from_day(settings, now.astimezone(ZoneInfo(settings.time_zone)).date())


@lru_cache(maxsize=1024)
def _describe_from_day(settings: ScheduleSettings, today: date) -> OpeningTimes:
    schedule, region = parse_schedule(settings.hours or ""), settings.region
    week = [schedule.get_weekday_ranges(weekday) for weekday in range(7)]
    exceptions = [
        ScheduleException(
            day=day,
            hours=format_time_ranges(time_ranges),
            holiday=get_public_holidays(region, day.year).get(day) if region else None,
        )
        for day in (today + timedelta(offset) for offset in range(366))
        if (time_ranges := schedule.get_time_ranges(day, region)) != week[day.weekday()]
    ]
    return OpeningTimes(
        week=dict(zip(WEEKDAY_NAMES, map(format_time_ranges, week), strict=True)),
        exceptions=exceptions[:MAX_EXCEPTIONS],
        time_zone=settings.time_zone,
    )
