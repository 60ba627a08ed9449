"""Opening hours parser, for text such as "Mon-Fri 09:00-17:00; Sat 9am-12pm; Dec 24 closed"."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, StringConstraints

from callrouter.service.domain.public_holidays import get_public_holidays, validate_region
from callrouter.service.domain.time_ranges import (
    ALL_DAY,
    MINUTES_PER_DAY,
    TIME_RANGE_PATTERN,
    TimeRanges,
    parse_time_ranges,
)

MAX_RANGE_DAYS = 366

DaySelector = int | date | tuple[int, int] | str
"""A weekday, one date, a month and day of every year, or `HOLIDAYS`."""

HOLIDAYS = "holidays"

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_WEEKDAY_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}
_RULE_PATTERN = re.compile(
    rf"(?:(.*?):? )??(closed|24h|{TIME_RANGE_PATTERN}(?:, ?{TIME_RANGE_PATTERN})*)"
)
_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Schedule:
    rules: dict[DaySelector, TimeRanges] = field(default_factory=dict)
    ambiguities: tuple[str, ...] = ()
    """A message for each part of the text that has two readings. `rules` has the likelier one."""

    def is_open(self, timestamp: datetime, time_zone: str, region: str | None) -> bool:
        """Return whether `timestamp` is within the hours, given the public holidays of `region`.

        Hours are wall-clock times in `time_zone`, so they follow daylight saving time.
        """
        local = timestamp.astimezone(ZoneInfo(time_zone))
        minute = local.hour * 60 + local.minute
        return any(
            start <= minute + days_back * MINUTES_PER_DAY < end
            for days_back in (0, 1)
            for start, end in self.get_time_ranges(local.date() - timedelta(days_back), region)
        )

    def get_time_ranges(self, day: date, region: str | None) -> TimeRanges:
        """Return the hours that start on `day`, given the public holidays of `region`."""
        for key in (day, (day.month, day.day)):
            if key in self.rules:
                return self.rules[key]
        if region and day in get_public_holidays(region, day.year):
            return self.rules.get(HOLIDAYS, ())
        return self.get_weekday_ranges(day.weekday())

    def get_weekday_ranges(self, weekday: int) -> TimeRanges:
        """Return the regular hours of `weekday`, where Monday is 0."""
        has_weekday_rules = any(isinstance(key, int) for key in self.rules if self.rules[key])
        return self.rules.get(weekday, () if has_weekday_rules else ALL_DAY)


class ScheduleSettings(NamedTuple):
    """The effective hours, time zone and holiday region of a router or a destination."""

    hours: str | None
    time_zone: str
    region: str | None

    def is_open(self, timestamp: datetime) -> bool:
        return not (self.hours or self.region) or parse_schedule(self.hours or "").is_open(
            timestamp, self.time_zone, self.region
        )


@lru_cache(maxsize=4096)
def parse_schedule(text: str) -> Schedule:
    """Parse `text`, or raise `ValueError`.

    A later rule overrides an earlier one for the same day. One that is overridden on all its days
    is reported in `ambiguities`.
    """
    text = re.sub(r"[\u2010-\u2015]| to ", "-", " ".join(text.lower().split()))
    text = re.sub(r"\b(?:12 ?)?(noon|midnight)\b|([ap])\.m\b\.?", _normalize_time_word, text)
    rules: dict[DaySelector, TimeRanges] = {}
    ambiguities: list[str] = []
    ranges_by_rule: dict[str, dict[DaySelector, TimeRanges]] = {}
    for rule in filter(None, map(str.strip, text.split(";"))):
        if rule in ("24/7", "always"):
            rules |= dict.fromkeys([*range(7), HOLIDAYS], ALL_DAY)
        elif match := _RULE_PATTERN.fullmatch(rule):
            day_list, (time_ranges, messages) = match[1] or "daily", parse_time_ranges(match[2])
            ambiguities += messages
            days = (day for part in day_list.split(",") for day in _parse_days(part.strip()))
            ranges_by_rule[rule] = dict.fromkeys(days, time_ranges)
            rules |= ranges_by_rule[rule]
        else:
            raise ValueError(
                f"{rule!r} is not like 'Mon-Fri 09:00-17:00' or 'Dec 24 closed'. Put ';' between "
                "rules"
            )
    ambiguities += [
        f"{rule!r} has no effect: its days have two rules, and only the last counts. Put an "
        "exception last, and ',' between the times of one day, as in 'Mon 9-12, 13-17'."
        for rule, ranges in ranges_by_rule.items()
        if ranges.items().isdisjoint(rules.items())
    ]
    return Schedule(rules, tuple(ambiguities))


def _normalize_time_word(match: re.Match[str]) -> str:
    return f"{match[2]}m" if match[2] else {"noon": "12pm", "midnight": "12am"}[match[1]]


def _parse_days(text: str) -> list[DaySelector]:
    if text == HOLIDAYS:
        return [HOLIDAYS]
    if text in _WEEKDAY_GROUPS:
        return list(_WEEKDAY_GROUPS[text])
    if dates := re.fullmatch(f"({_ISO_DATE_PATTERN})(?: ?- ?({_ISO_DATE_PATTERN}))?", text):
        return list(
            _list_dates(date.fromisoformat(dates[1]), date.fromisoformat(dates[2] or dates[1]))
        )
    first, _, last = (part.strip() for part in text.partition("-"))
    if re.search(r"\d", text):
        if first[:3] in (name[:3] for name in _WEEKDAYS):
            raise ValueError(f"{text!r} seems to be a rule of its own. Put ';' between rules")
        start = _parse_month_day(first, last)
        end = _parse_month_day(last, first) if last else start
        if end < start and (first.isdecimal() or last.isdecimal()):
            raise ValueError(f"{text!r} needs both months, as in Dec 24 - Jan 2")
        days = _list_dates(start, end if end >= start else end + timedelta(366))
        return [(day.month, day.day) for day in (_wrap_into_year(day, start.year) for day in days)]
    begin, stop = (_find_name_index(name, _WEEKDAYS) for name in (first, last or first))
    return [(begin + step) % 7 for step in range((stop - begin) % 7 + 1)]


def _list_dates(first: date, last: date) -> list[date]:
    if not 0 <= (last - first).days < MAX_RANGE_DAYS:
        raise ValueError(f"{first} to {last} must run forward, for a year at most")
    return [first + timedelta(step) for step in range((last - first).days + 1)]


def _parse_month_day(text: str, other_end: str) -> date:
    """Return `text` as a date in a leap year. A bare number has the month of `other_end`."""
    if text.isdecimal():
        text = f"{text} {other_end.strip('0123456789 ')}".strip()
    match = re.fullmatch(r"([a-z]+) (\d\d?)", text) or re.fullmatch(r"(\d\d?) ([a-z]+)", text)
    if not match:
        raise ValueError(f"{text!r} is not a day, such as Mon, Dec 24 or 2027-12-24.")
    day, month = sorted(match.groups())
    return date(2000, _find_name_index(month, _MONTHS) + 1, int(day))


def _wrap_into_year(day: date, year: int) -> date:
    return day if day.year == year else day - timedelta(366)


def _find_name_index(text: str, names: tuple[str, ...]) -> int:
    matching_indices = [
        index for index, name in enumerate(names) if name.startswith(text.rstrip("."))
    ]
    if len(matching_indices) != 1:
        raise ValueError(f"{text!r} is none of {', '.join(name[:3].title() for name in names)}")
    return matching_indices[0]


def _validate_hours(text: str) -> str:
    parse_schedule(text)
    return text


@cache
def _get_time_zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _validate_time_zone(text: str) -> str:
    if text.lower() not in _get_time_zones():
        raise ValueError(f"{text!r} is not a time zone, such as Europe/London or America/Chicago")
    return _get_time_zones()[text.lower()]


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Hours = Annotated[_Text, AfterValidator(_validate_hours)]
HolidayRegion = Annotated[_Text, AfterValidator(validate_region)]
TimeZone = Annotated[_Text, AfterValidator(_validate_time_zone)]
