"""Public holidays by country or region."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import lru_cache

import holidays


@lru_cache(maxsize=256)
def get_public_holidays(region: str, year: int) -> Mapping[date, str]:
    """Return the name of each holiday of `region` in `year`, by date.

    A country without a subdivision also gets its widespread regional holidays.
    """
    country, _, subdivision = region.partition("-")
    names = _load_holidays(country, subdivision, year)
    return names if subdivision else names | get_widespread_holidays(country, year)


@lru_cache(maxsize=256)
def get_widespread_holidays(country: str, year: int) -> dict[date, str]:
    """Return the regional holidays that at least two thirds of `country`'s subdivisions observe.

    The national calendar has only the days common to all: Easter Monday is missing from GB's.
    """
    national = _load_holidays(country, "", year)
    subdivisions = holidays.list_supported_countries()[country]
    calendars = [_load_holidays(country, subdivision, year) for subdivision in subdivisions]
    counts = Counter(day for calendar in calendars for day in calendar if day not in national)
    return {
        day: name
        for calendar in calendars
        for day, name in calendar.items()
        if 3 * counts[day] >= 2 * len(calendars)
    }


def _load_holidays(country: str, subdivision: str, year: int) -> dict[date, str]:
    return dict(holidays.country_holidays(country, subdivision or None, year, language="en_US"))


def validate_region(text: str) -> str:
    """Return the country or region code `text` in its listed spelling, or raise `ValueError`."""
    country, _, subdivision = text.upper().partition("-")
    subdivisions = holidays.list_supported_countries().get(country)
    if subdivisions is None:
        raise ValueError(f"{text!r} is not a country's code, such as US, DE or GB-ENG")
    if not subdivision:
        return country
    for name in subdivisions:
        if name.upper() == subdivision:
            return f"{country}-{name}"
    raise ValueError(f"{country} has no region {subdivision!r}. It has {', '.join(subdivisions)}")
