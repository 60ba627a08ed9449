"""Combines the PII detectors, excluding quantities, appointments and allowlisted numbers."""

from collections.abc import Iterable, Sequence, Set
from itertools import chain

from callrouter.service.redaction.allowlist import EMPTY_ALLOWLIST, Allowlist
from callrouter.service.redaction.cues import find_allowed_indices
from callrouter.service.redaction.dates import find_appointments, find_birth_dates
from callrouter.service.redaction.emails import find_email_addresses
from callrouter.service.redaction.numbers import (
    MIN_SENSITIVE_DIGITS,
    find_allowlisted_spans,
    find_quantities,
    find_sensitive_numbers,
    find_short_numbers,
)
from callrouter.service.redaction.passwords import (
    find_adjacent_values,
    find_linked_values,
    find_spelled_sequences,
    find_words_with_digits,
)
from callrouter.service.redaction.token_sequence import MASK, TokenSequence, group_consecutive


def find_sensitive_indices(
    sequence: TokenSequence,
    allowlist: Allowlist = EMPTY_ALLOWLIST,
    digit_phone_indices: Iterable[int] = (),
) -> set[int]:
    """Return the indices in `sequence` that any detector matches, including those of `MASK`.

    `digit_phone_indices` are the words whose phones match digits.
    """
    quantity_indices = _flatten_spans(find_quantities(sequence))
    allowed_indices = quantity_indices | _flatten_spans(
        find_appointments(sequence, quantity_indices)
    )
    allowed_indices |= _flatten_spans(
        find_allowlisted_spans(sequence, allowlist.numbers, allowed_indices)
    )
    spans = chain(
        find_sensitive_numbers(sequence, allowed_indices),
        find_birth_dates(sequence, quantity_indices),
        find_linked_values(sequence, allowlist),
        find_adjacent_values(sequence),
        find_spelled_sequences(sequence, allowlist),
        # Typed text shows where a token ends, so `typed_text` finds these there.
        (
            span
            for span in (find_words_with_digits(sequence, allowlist) if sequence.is_speech else ())
            if allowed_indices.isdisjoint(span)
        ),
        find_email_addresses(sequence),
        (
            span
            for span in group_consecutive(digit_phone_indices)
            if not _is_covered_by_allowed(span, allowed_indices)
        ),
    )
    mask_indices = {index for index, word in enumerate(sequence.words) if word == MASK}
    return _flatten_spans(spans) | mask_indices


def find_unlisted_indices(sequence: TokenSequence, allowlist: Allowlist) -> set[int]:
    """Return the indices in `sequence` that must not be stored near a cue.

    The only numbers that may are those of `allowlist`, a lone "one", and small quantities.
    """
    allowed_indices = find_allowed_indices(sequence, allowlist)
    allowed_indices |= _flatten_spans(find_allowlisted_spans(sequence, allowlist.numbers, set()))
    allowed_indices |= _flatten_spans(
        span
        for span in find_quantities(sequence)
        if len(sequence.to_digits(span)) < MIN_SENSITIVE_DIGITS
    )
    allowed_indices |= _flatten_spans(
        span
        for span in group_consecutive(sequence.number_indices)
        if sequence.to_digits(span) == "1"
    )
    return set(range(len(sequence.words))) - allowed_indices


def find_allowlisted_numbers(words: Sequence[str], language: str = "en") -> set[str]:
    """Return the short numbers without a trigger in an operator's `words`, as digits: "1099"."""
    sequence = TokenSequence(words, language)
    if not (candidates := find_short_numbers(sequence)):
        return set()
    allowlist = Allowlist.from_sentences([words], candidates.values())
    sensitive_indices = find_sensitive_indices(sequence, allowlist)
    return {digits for span, digits in candidates.items() if sensitive_indices.isdisjoint(span)}


def _flatten_spans(spans: Iterable[range]) -> set[int]:
    return set(chain.from_iterable(spans))


def _is_covered_by_allowed(span: range, allowed_indices: Set[int]) -> bool:
    """Return whether `allowed_indices` cover `span`, except for one word at either end."""
    return not allowed_indices.isdisjoint(span) and all(
        index in allowed_indices for index in span[1:-1]
    )
