"""`callrouter announce`."""

import re
from datetime import datetime, time, timedelta
from typing import Annotated
from urllib.parse import quote

import typer

from callrouter.service.cli import options
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.periods import get_period_end, parse_duration

_TIME_FORMATS = "a duration (90m, 4h, 2d), a time (17:00) or a date and time (2027-01-31 17:00)"


def edit_announcements(
    text: Annotated[str | None, typer.Argument(help="What callers hear.")] = None,
    until: Annotated[
        str | None, options.build_option("until", f"Its end: {_TIME_FORMATS}.")
    ] = None,
    start: Annotated[str | None, options.build_option("from", "Its start. Now by default.")] = None,
    destination: Annotated[
        str | None, options.build_option("destination", "Only for its callers.")
    ] = None,
    clear: Annotated[bool, options.build_option("clear", "Remove the existing ones.")] = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Add an announcement that expires by itself, or list those that have not expired."""
    from callrouter.service.cli.client import ServiceClient

    if (text is None) != (until is None) or (start and not until):
        raise InvalidInput('Give a text and its end, as in: announce "We are busy." --until 4h')
    now = datetime.now().astimezone()
    added = []
    if until:
        starts_at = _parse_time(start, now) if start else now
        if (ends_at := _parse_time(until, starts_at, is_end=True)) <= now:
            raise InvalidInput(f"--until {until} is in the past.")
        starts_text = starts_at.isoformat() if start else None
        added.append({"text": text, "starts_at": starts_text, "ends_at": ends_at.isoformat()})
    client = ServiceClient(url, data, key).get_router(router)
    path = f"/destinations/{quote(destination, safe='')}" if destination else ""
    stored = [] if clear else client.request("GET", path)["announcements"]
    announcements = [each for each in stored if datetime.fromisoformat(each["ends_at"]) > now]
    if added or clear:
        announcements += added
        client.request("PATCH", path, json={"announcements": announcements})
    for each in announcements:
        period = f"From {_format_time(each['starts_at'])} until" if each["starts_at"] else "Until"
        typer.echo(f"{period} {_format_time(each['ends_at'])}: {each['text']}")
    if not announcements:
        typer.echo("There are no announcements.")


def _parse_time(text: str, origin: datetime, is_end: bool = False) -> datetime:
    """Return the time that `text` names. A duration or a time of day follows `origin`.

    Without a UTC offset, it is in this machine's time zone. With `is_end`, a bare date includes
    that whole day.
    """
    try:
        if (duration := parse_duration(text)) is not None:
            return origin + duration
        if not re.fullmatch(r"\d?\d:\d\d", text):
            timestamp, is_end_date = datetime.fromisoformat(text), is_end and ":" not in text
            return (get_period_end(timestamp, text) if is_end_date else timestamp).astimezone()
        same_day = datetime.combine(origin.date(), time.fromisoformat(text.zfill(5)))
    except (ValueError, OverflowError):
        raise InvalidInput(f"{text!r} is not {_TIME_FORMATS}.") from None
    return (same_day + timedelta(days=same_day.astimezone() <= origin)).astimezone()


def _format_time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M %Z}"
