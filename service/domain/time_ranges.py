"""Parses one day's opening times, and detects those that may be on the 12-hour clock."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MINUTES_PER_DAY = 24 * 60
HALF_DAY = 12 * 60

TimeRanges = tuple[tuple[int, int], ...]
"""(start, end) in minutes from midnight. An end above `MINUTES_PER_DAY` is on the next day."""

ALL_DAY: TimeRanges = ((0, MINUTES_PER_DAY),)

_TIME_PATTERN = r"(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?"
TIME_RANGE_PATTERN = f"{_TIME_PATTERN} ?- ?{_TIME_PATTERN}"


class _TimeOfDay(NamedTuple):
    minutes: int
    meridiem: str | None
    may_be_pm: bool
    """True for an hour from 1 to 12 with neither a leading zero nor am or pm."""


def parse_time_ranges(text: str) -> tuple[TimeRanges, list[str]]:
    """Return the likeliest reading of the ranges in `text`, and a message for each ambiguous one.

    `text` is "24h", "closed" or a list of `TIME_RANGE_PATTERN`.
    """
    if text == "24h":
        return ALL_DAY, []
    time_ranges: list[tuple[int, int]] = []
    messages = []
    previous_end = 0
    for match in re.finditer(TIME_RANGE_PATTERN, text):
        first, last = _parse_time(*match.group(1, 2, 3)), _parse_time(*match.group(4, 5, 6))
        start, end = _infer_range(first, last, previous_end)
        time_ranges.append((start, end if end > start else end + MINUTES_PER_DAY))
        if (start, end) != (first.minutes, last.minutes):
            suggestion = format_time_ranges(time_ranges[-1:])
            messages.append(
                f"{match[0]!r} could be read two ways. Write {suggestion} if that is meant, or "
                "put am or pm after both times."
            )
        elif _is_unusual(first, last) or _may_follow_noon(first, last, time_ranges[:-1]):
            messages.append(f"{match[0]!r} could be read two ways. Put am or pm after both times.")
        previous_end = end if last.may_be_pm or last.meridiem else 0
    return tuple(time_ranges), messages


def _infer_range(first: _TimeOfDay, last: _TimeOfDay, previous_end: int) -> tuple[int, int]:
    """Return the minutes of `first` and `last`, each moved to the afternoon if that is likelier.

    `previous_end` is the end of the day's previous range, if that was on the 12-hour clock.
    """
    start, end = first.minutes, last.minutes
    if first.may_be_pm and start < HALF_DAY:
        follows_previous = start < previous_end <= start + HALF_DAY
        if (last.meridiem == "pm" and start + HALF_DAY < end) or (
            last.may_be_pm and (follows_previous or (start < 6 * 60 and start < end < HALF_DAY))
        ):
            start += HALF_DAY
    is_twelve_hour_clock = first.meridiem or first.minutes < 13 * 60
    if last.may_be_pm and is_twelve_hour_clock and end <= start < end + HALF_DAY:
        end += HALF_DAY
    return start, end


def _is_unusual(first: _TimeOfDay, last: _TimeOfDay) -> bool:
    """Return whether the range is as likely a 12-hour spelling: "7-10" or "09:00-05:00"."""
    if first.may_be_pm and last.may_be_pm:
        return first.minutes < 8 * 60 and last.minutes < HALF_DAY
    return not last.meridiem and 3 * 60 <= last.minutes < first.minutes < 13 * 60


def _may_follow_noon(
    first: _TimeOfDay, last: _TimeOfDay, earlier_ranges: Sequence[tuple[int, int]]
) -> bool:
    """Return whether the range is in order only as an afternoon: "09:00-12:00, 01:00-05:00"."""
    if not earlier_ranges or first.meridiem or last.meridiem:
        return False
    is_morning = 60 <= first.minutes < last.minutes <= HALF_DAY
    return is_morning and first.minutes < earlier_ranges[-1][1] <= first.minutes + HALF_DAY


def _parse_time(hour: str, minute: str | None, meridiem: str | None) -> _TimeOfDay:
    hours, minutes = int(hour), int(minute or 0)
    is_twelve_hour = 1 <= hours <= 12
    if minutes > 59 or hours * 60 + minutes > MINUTES_PER_DAY or (meridiem and not is_twelve_hour):
        raise ValueError(f"{hour}:{minutes:02}{meridiem or ''} is not a time of day")
    if meridiem:
        hours = hours % 12 + 12 * (meridiem == "pm")
    may_be_pm = is_twelve_hour and not meridiem and not hour.startswith("0")
    return _TimeOfDay(60 * hours + minutes, meridiem, may_be_pm)


def format_time_ranges(time_ranges: Sequence[tuple[int, int]]) -> str:
    """Return `time_ranges` on the 24-hour clock, such as "09:00-12:00, 13:00-17:00"."""
    if tuple(time_ranges) == ALL_DAY:
        return "24h"
    texts = (f"{_format_time(start)}-{_format_time(end)}" for start, end in time_ranges)
    return ", ".join(texts) or "closed"


def _format_time(minutes: int) -> str:
    hours, minutes = divmod(minutes - MINUTES_PER_DAY * (minutes > MINUTES_PER_DAY), 60)
    return f"{hours:02}:{minutes:02}"
