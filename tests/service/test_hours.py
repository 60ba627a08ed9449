"""Opening hours, holidays and alternative destinations."""

from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.hours import parse_schedule
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.domain.time_ranges import format_time_ranges
from callrouter.service.domain.validation import find_validation_issues, validate_config_change
from harness.routers import assert_success


def is_open(hours, timestamp, zone="Europe/London", region=None):
    return parse_schedule(hours).is_open(datetime.fromisoformat(f"{timestamp}Z"), zone, region)


@pytest.mark.parametrize(
    "hours",
    ["Mon-Fri 09:00-17:30", "monday to friday: 9am \u2013 5.30pm", "weekdays 9-12, 12-17:30;"],
)
def test_schedule_follows_daylight_saving_time(hours):
    # London's clocks go forward on Sunday, 28 March 2027.
    timestamps = [
        "26T08:59",
        "26T09:00",
        "26T17:29",
        "26T17:30",
        "27T12:00",
        "29T08:00",
        "29T16:30",
    ]
    actual = [is_open(hours, f"2027-03-{timestamp}") for timestamp in timestamps]
    assert actual == [False, True, True, False, False, True, False]


def test_overnight_interval_belongs_to_start_day():
    nights = ["08T23:00", "09T05:59", "09T06:00", "08T05:00"]  # the 8th is a Friday
    actual = [is_open("Fri 22:00-06:00", f"2027-01-{timestamp}") for timestamp in nights]
    assert actual == [True, True, False, False]


@pytest.mark.parametrize(
    ("hours", "day", "region", "expected"),
    [
        ("daily 9-17", "2027-08-30", "GB-ENG", False),
        ("daily 9-17", "2027-08-30", "GB-SCT", True),
        ("daily 9-17", "2027-12-31", "US", False),  # New Year's Day, observed early
        ("daily 9-17; holidays 10-14", "2027-12-25", "US", True),
        ("daily 9-17", "2027-03-29", "GB", False),  # Easter Monday
        ("daily 9-17", "2028-10-31", "DE", True),  # Reformation Day, in half of the states
        ("24/7", "2027-12-25", "US", True),
        ("", "2027-12-25", "DE", False),
        ("Sun closed", "2027-01-04", None, True),
        ("daily 9-17; Mon closed", "2027-01-04", None, False),
        ("Dec 24 - 2 Jan closed; daily 9-17", "2028-01-02", None, False),
        ("Dec 24 - 2 Jan closed; daily 9-17", "2028-01-03", None, True),
        ("daily 9-17; Dec 24-26 closed", "2027-12-26", None, False),
        ("daily 9-17; 24-26 December closed", "2027-12-27", None, True),
        ("Mon-Fri 9-17; 2027-01-09 to 2027-01-10 24h", "2027-01-10", None, True),
    ],
)
def test_schedule_precedence_is_date_holiday_weekday(hours, day, region, expected):
    assert is_open(hours, f"{day}T12:00", region=region) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hours": "Mon-Fri 9-5"}, "two ways"),
        ({"hours": "Mon-Fri 1-5pm"}, "two ways"),
        ({"hours": "Mon 9:00-12:00, 1:00-5:00"}, "Write 13:00-17:00"),
        ({"hours": "Mon 09:00-05:00"}, "two ways"),
        ({"hours": "Mon 09:00-12:00, 01:00-05:00"}, "two ways"),
        ({"hours": "Mon 9-12; Mon 13-17"}, "two rules"),
        ({"hours": "Mon-Fri 9am-12pm; 1pm-5pm"}, "'mon-fri 9am-12pm' has no effect"),
        ({"hours": "Sun closed; daily 9am-5pm"}, "'sun closed' has no effect"),
        ({"hours": "Dec 24-2 closed"}, "both months"),
        ({"hours": "Mon-Fry 9-17"}, "'fry' is none of"),
        ({"hours": "Mon 9-17, Sat 9-12"}, "Put ';'"),
        ({"hours": "Mon 9:00-25:00"}, "not a time of day"),
        ({"hours": "Mon 9-17"}, "need a time zone"),
        ({"time_zone": "../etc/passwd"}, "not a time zone"),
        ({"time_zone": "UTC", "holidays": "GB-XX"}, "no region"),
        ({"after_hours": "night"}, "no destination 'night'"),
    ],
)
def test_invalid_hours_error_names_cause(router, settings, cause):
    assert cause in router.request("PATCH", json=settings).json()["error"]["message"]


@settings(max_examples=500)
@given(
    st.lists(st.integers(14, 46), min_size=4, max_size=4, unique=True).map(sorted),
    st.sampled_from([2, 4]),
    st.sampled_from(["%H:%M", "%-H:%M", "%-I:%M", "%-I:%M %p"]),
)
def test_hours_are_read_as_meant_or_reported_as_ambiguous(half_hours, time_count, time_format):
    minutes = [30 * each for each in half_hours[:time_count]]
    texts = [datetime(2027, 1, 1, *divmod(each, 60)).strftime(time_format) for each in minutes]
    schedule = parse_schedule(", ".join(map("{}-{}".format, texts[::2], texts[1::2])))
    is_as_meant = schedule.rules[0] == tuple(zip(minutes[::2], minutes[1::2], strict=True))
    if time_format in ("%H:%M", "%-I:%M %p"):
        assert is_as_meant and not schedule.ambiguities
    # A bare "8:00-10:00" is the morning, and "8:00-9:00" is one hour.
    elif minutes[0] < 20 * 60 and max(b - a for a, b in pairwise(minutes)) < 12 * 60:
        assert is_as_meant or schedule.ambiguities


@pytest.mark.parametrize(
    ("hours", "expected"),
    [("9:00-12:00, 1:00-5:00", "09:00-12:00, 13:00-17:00"), ("12:30-5:30", "12:30-17:30")],
)
def test_stored_ambiguous_hours_are_read_as_meant_and_flagged(hours, expected):
    config = Config(settings=RouterSettings(hours=hours, time_zone="UTC"))
    assert format_time_ranges(parse_schedule(hours).rules[0]) == expected
    assert [issue.field for issue in find_validation_issues(config)] == ["hours"]
    validate_config_change(config, config.copy_for_update())


def test_api_shows_schedule_as_understood(bank):
    hours = "Mon-Fri 9 a.m. to noon, 1pm-5pm; Sat 22:00-02:00"
    bank.update_settings(hours=hours, time_zone="Europe/Berlin", holidays="de-augsburg")
    schedule = bank.get()["schedule"]
    assert list(schedule["week"].values())[4:] == [
        "09:00-12:00, 13:00-17:00",
        "22:00-02:00",
        "closed",
    ]
    assert "Easter Monday" in [each["holiday"] for each in schedule["exceptions"]]
    assert bank.get("/destinations/hours")["schedule"] == schedule
    assert "names no region" in bank.update_settings(holidays="GB").get()["warnings"][0]["message"]


def test_alternative_chain_resolves_to_open_destination():
    config = Config(settings=RouterSettings(hours="Mon 9-17", time_zone="UTC", after_hours="night"))
    destinations = [
        Destination(name="a", alternative="b"),
        Destination(name="b", alternative="a", hours="Tue 9-17"),
        Destination(name="urgent", priority=True),
        Destination(name="night"),
    ]
    a, b, urgent, night = map(config.add_destination, destinations)
    tuesday, sunday = (datetime.fromisoformat(f"2027-01-{day}T12:00Z") for day in ("05", "10"))
    assert [config.find_open_alternative(a, when) for when in (tuesday, sunday)] == [b, night]
    assert config.is_open(urgent, sunday) and not config.is_router_open(sunday)


def test_alternative_follows_rename_merge_and_deletion(bank):
    def get_alternatives():
        return bank.get("/destinations/hours")["alternative"], bank.get()["after_hours"]

    assert_success(bank.request("PUT", "/destinations/hours", json={"alternative": "balance"}))
    bank.update_settings(after_hours="balance")
    assert_success(bank.request("PATCH", "/destinations/balance", json={"name": "money"}))
    assert get_alternatives() == ("money", "money")
    assert_success(bank.request("POST", "/destinations/money/merge", json={"into": "pay_bill"}))
    assert get_alternatives() == ("pay_bill", "pay_bill")
    assert_success(bank.request("DELETE", "/destinations/pay_bill"))
    assert get_alternatives() == (None, None)
