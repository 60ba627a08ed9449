"""Durations, and inclusive end times of periods."""

import re
from datetime import datetime, timedelta

_DATE_PATTERN = re.compile(r"\d{4}-?\d\d-?\d\d")
_MINUTE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d.\d\d:\d\d([Zz+-].*)?")
_DURATION_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parse_duration(text: str) -> timedelta | None:
    """Return the duration in `text`, such as "90m", or None if it is not one."""
    match = re.fullmatch(r"(\d+) ?([smhd])", text)
    return timedelta(**{_DURATION_UNITS[match[2]]: int(match[1])}) if match else None


def get_period_end(timestamp: datetime, text: str) -> datetime:
    """Return the last instant of the day or minute that `text`, parsed as `timestamp`, denotes.

    For example, "until 11:27" includes that whole minute. More precise times are returned
    unchanged.
    """
    if _DATE_PATTERN.fullmatch(text):
        return timestamp + (timedelta(days=1) - timedelta.resolution)
    if _MINUTE_PATTERN.fullmatch(text):
        return timestamp + (timedelta(minutes=1) - timedelta.resolution)
    return timestamp
