"""Distinguishes birth dates from appointment dates and times."""

import re
from collections.abc import Iterator, Set

from callrouter.service.redaction.token_sequence import TokenSequence, group_consecutive

BIRTH_TRIGGER_WINDOW = 8  # words between "born" and its date

_DAY = r"(?:[012]?\d|3[01])"
_RECENT_YEAR = r"20(?:1[5-9]|[2-4]\d)"
_TIME = re.compile(r"(?:1?\d|2[0-3])[0-5]\d")
_YEAR = re.compile(_RECENT_YEAR)
_DIGITS_WITH_MONTH = re.compile(rf"{_DAY}?(?:{_RECENT_YEAR})?(?:1?\d(?:15|30|45))?|{_DAY}{{2}}")
_NUMERIC_DATE = re.compile(
    rf"(?:{_DAY}{{2}}(?:{_RECENT_YEAR}|[23]\d)?|{_RECENT_YEAR}{_DAY}{{2}})(?:{_TIME.pattern})?"
)


def find_birth_dates(sequence: TokenSequence, quantity_indices: Set[int]) -> Iterator[range]:
    """Yield the dates in `sequence` near a trigger such as "born", or too old for an
    appointment.
    """
    triggers = sequence.triggers.birth_triggers.find_indices(sequence.words)
    for span in _find_dates(sequence, quantity_indices):
        digits, has_month = sequence.to_digits(span), _has_month(sequence, span)
        if triggers.intersection(
            range(span.start - BIRTH_TRIGGER_WINDOW, span.stop + BIRTH_TRIGGER_WINDOW // 2)
        ):
            if len(span) > 1 or len(digits) > 1:
                yield span
        elif has_month and not _is_recent(sequence, span):
            yield span


def find_appointments(sequence: TokenSequence, quantity_indices: Set[int]) -> Iterator[range]:
    """Yield the dates, times and recent years in `sequence` without a trigger such as "pin"."""
    for span in _find_dates(sequence, quantity_indices):
        if _has_month(sequence, span) and _is_recent(sequence, span):
            yield span
    mentions_appointment = bool(sequence.triggers.appointments.find_spans(sequence.words))
    next_time_index = None  # where a second time would start: "ten thirty or eleven fifteen"
    for span in group_consecutive(sequence.number_indices):
        has_time_prefix = (
            span.start == next_time_index
            or sequence.get_word(span.start - 1) in sequence.triggers.time_prefixes
        )
        time_suffix_length = sequence.triggers.time_suffixes.get_match_length(
            sequence.words, span.stop
        )
        if (
            sequence.is_linked_to_trigger(span)
            or not (has_time_prefix or time_suffix_length)
            or _has_trailing_digits(sequence, span)
        ):
            continue
        digits = sequence.to_digits(span)
        is_date = _YEAR.fullmatch(digits) or (
            mentions_appointment and _NUMERIC_DATE.fullmatch(digits)
        )
        if is_date or _is_time(sequence, span):
            next_time_index = span.stop + 1
            yield span


def _find_dates(sequence: TokenSequence, quantity_indices: Set[int]) -> Iterator[range]:
    """Yield the runs of months, days and years in `sequence`, including connecting words."""
    triggers, words = sequence.triggers, sequence.words
    parts = {index for index, word in enumerate(words) if triggers.ordinals.fullmatch(word)}
    parts |= triggers.months.find_indices(words) | (sequence.number_indices - quantity_indices)
    for span in group_consecutive(
        parts | sequence.filler_indices | triggers.date_connectors.find_indices(words)
    ):
        if inner_indices := parts.intersection(span):
            yield range(min(inner_indices), max(inner_indices) + 1)


def _has_month(sequence: TokenSequence, span: range) -> bool:
    return any(sequence.words[index] in sequence.triggers.months for index in span)


def _is_recent(sequence: TokenSequence, span: range) -> bool:
    groups = sequence.parse_groups(span)
    # "March third eighty five" and "May four eight two one" are no appointments.
    if len(groups) > 2 and max(groups) < 10 and not _YEAR.search(sequence.to_digits(span)):
        return False
    return bool(_DIGITS_WITH_MONTH.fullmatch(sequence.to_digits(span)))


def _is_time(sequence: TokenSequence, span: range) -> bool:
    """Return whether `span` is spoken as a time ("ten thirty"), not digit by digit."""
    _, *minutes = sequence.parse_groups(span) or [0]
    has_time_format = len(minutes) == 1 or (len(minutes) == 2 and minutes[0] == 0)
    return has_time_format and bool(_TIME.fullmatch(sequence.to_digits(span)))


def _has_trailing_digits(sequence: TokenSequence, span: range) -> bool:
    """Return whether digits other than a time follow `span`, making it part of a longer number."""
    following = span.stop
    while following in sequence.filler_indices:
        following += 1
    return following in sequence.number_indices and not _is_time(
        sequence, _find_number_run(sequence, following)
    )


def _find_number_run(sequence: TokenSequence, start: int) -> range:
    stop = start
    while stop in sequence.number_indices:
        stop += 1
    return range(start, stop)
