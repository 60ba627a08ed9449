"""Detects card, account and PIN-like numbers.

"4821" may be transcribed as "four eight two one", "forty eight and then twenty one" or "for eight
to one". Routing rarely needs numbers, so ambiguous cases are redacted.
"""

from collections.abc import Iterable, Iterator, Set
from itertools import takewhile

from callrouter.service.redaction.token_sequence import TokenSequence, group_consecutive

MIN_SENSITIVE_DIGITS = 3  # a card security code is the shortest sensitive number
ALLOWLIST_DIGIT_COUNTS = range(MIN_SENSITIVE_DIGITS, 5)  # form and product numbers
MAX_CONSECUTIVE_ALLOWLISTED = 3  # four groups of four digits are a card
MAX_DECIMAL_GROUPS = 2
MAX_LOW_CONFIDENCE_WORDS = 3  # consecutive words that may be misrecognized digits
MAX_GAP_WORDS = 7  # between two digit groups, as in "i can't read the next one"


def find_quantities(sequence: TokenSequence) -> Iterator[range]:
    """Yield the spans of `sequence` that are one number before a unit, such as "ten days"."""
    spans = {span.stop: span for span in _find_number_spans(sequence)}
    for span in spans.values():
        if not sequence.triggers.units.get_match_length(sequence.words, span.stop):
            continue
        integer_part, point = span, span.start - 1
        has_point = point in spans and sequence.get_word(point) in sequence.triggers.decimal_points
        if has_point and len(sequence.parse_groups(span)) <= MAX_DECIMAL_GROUPS:
            integer_part = spans[point]
        if len(sequence.parse_groups(integer_part)) == 1:
            yield range(integer_part.start, span.stop)


def find_short_numbers(sequence: TokenSequence) -> dict[range, str]:
    """Return the digits of each allowlist candidate in `sequence`, by span."""
    digits_by_span = {span: sequence.to_digits(span) for span in _find_number_spans(sequence)}
    return {
        span: digits
        for span, digits in digits_by_span.items()
        if len(digits) in ALLOWLIST_DIGIT_COUNTS and not sequence.is_linked_to_trigger(span)
    }


def find_allowlisted_spans(
    sequence: TokenSequence, allowlist: Set[str], allowed_indices: Set[int]
) -> Iterator[range]:
    """Yield the spans of numbers in `allowlist`, unless they are groups of a longer number."""
    allowlisted_spans = {
        span.start: span
        for span, digits in find_short_numbers(sequence).items()
        if digits in allowlist
    }
    numbers = sequence.number_indices - allowed_indices
    for chain in _build_chains(sequence, numbers, max_gap=0):
        spans = [allowlisted_spans[index] for index in chain if index in allowlisted_spans]
        remaining_indices = numbers.intersection(chain).difference(*spans)
        if (
            len(spans) <= MAX_CONSECUTIVE_ALLOWLISTED
            and _count_digits(sequence, remaining_indices) <= 1
        ):
            yield from spans


def find_sensitive_numbers(sequence: TokenSequence, allowed_indices: Set[int]) -> Iterator[range]:
    """Yield the spans of sensitive numbers in `sequence`, ignoring `allowed_indices`."""
    numbers = sequence.number_indices - allowed_indices
    homophones = sequence.triggers.homophones.find_indices(sequence.words) - sequence.number_indices
    for chain in _build_chains(sequence, numbers | homophones, max_gap=1):
        if _is_sensitive(
            sequence, chain, numbers.intersection(chain), homophones.intersection(chain)
        ):
            yield _extend_span(sequence, chain)
    for chain in _build_chains(sequence, numbers, max_gap=MAX_GAP_WORDS):
        if _is_scattered_sensitive(sequence, chain, numbers.intersection(chain)):
            yield _extend_span(sequence, chain)


def _find_number_spans(sequence: TokenSequence) -> list[range]:
    """Runs of number words, across the "and" inside one number."""
    spans: list[range] = []
    for span in group_consecutive(sequence.number_indices):
        if spans and span.start - 1 == spans[-1].stop and spans[-1].stop in sequence.filler_indices:
            last, merged = spans[-1], range(spans[-1].start, span.stop)
            if len(last) <= MAX_GAP_WORDS and len(sequence.parse_groups(merged)) == 1:
                spans[-1] = merged
                continue
        spans.append(span)
    return spans


def _build_chains(sequence: TokenSequence, indices: Set[int], max_gap: int) -> list[range]:
    """Join `indices` into spans across fillers, low-confidence words and `max_gap` other words."""
    chains: list[range] = []
    for index in sorted(indices):
        gap = set(range(chains[-1].stop if chains else index, index)) - sequence.filler_indices
        low_confidence_count = min(
            len(gap & sequence.low_confidence_indices), MAX_LOW_CONFIDENCE_WORDS
        )
        if chains and len(gap) - low_confidence_count <= max_gap:
            chains[-1] = range(chains[-1].start, index + 1)
        else:
            chains.append(range(index, index + 1))
    return chains


def _count_digits(sequence: TokenSequence, indices: Iterable[int]) -> int:
    return sum(len(sequence.to_digits(span)) for span in group_consecutive(indices))


def _is_sensitive(
    sequence: TokenSequence, chain: range, numbers: Set[int], homophones: Set[int]
) -> bool:
    if not numbers:
        return False
    # "Treinta y uno" has two digits, not three.
    digit_count = min(_count_digits(sequence, numbers), len(sequence.to_digits(chain)))
    if sequence.is_linked_to_trigger(range(min(numbers), chain.stop)) and digit_count >= 2:
        return True
    if sequence.follows_trigger(chain):
        low_confidence_indices = sequence.low_confidence_indices & {
            chain.start - 1,
            *chain,
            chain.stop,
        }
        if (
            digit_count + len((homophones | low_confidence_indices) - numbers)
            >= MIN_SENSITIVE_DIGITS
        ):
            return True
    # A single homophone is usually not a digit: "two to three", "for twenty".
    return digit_count >= MIN_SENSITIVE_DIGITS or (
        digit_count >= 2 and digit_count + len(homophones) > MIN_SENSITIVE_DIGITS
    )


def _is_scattered_sensitive(sequence: TokenSequence, chain: range, numbers: Set[int]) -> bool:
    """Return whether `chain` is a sensitive number with other words between its digit groups.

    An isolated "one" is ignored, since it is usually a pronoun or an article.
    """
    groups_by_span = (sequence.parse_groups(span) for span in group_consecutive(numbers))
    groups = [
        group for span_groups in groups_by_span if span_groups != [1] for group in span_groups
    ]
    has_trigger = sequence.follows_trigger(chain) or sequence.precedes_trigger(chain)
    min_group_count = 2 if has_trigger else 3
    return len(groups) >= min_group_count and _count_digits(sequence, numbers) > min_group_count


def _extend_span(sequence: TokenSequence, chain: range) -> range:
    """Return `chain` extended over adjacent low-confidence words, which may be digits."""
    before = range(chain.start - 1, chain.start - 1 - MAX_LOW_CONFIDENCE_WORDS, -1)
    after = range(chain.stop, chain.stop + MAX_LOW_CONFIDENCE_WORDS)
    start = min(
        takewhile(sequence.low_confidence_indices.__contains__, before), default=chain.start
    )
    last = max(
        takewhile(sequence.low_confidence_indices.__contains__, after), default=chain.stop - 1
    )
    return range(start, last + 1)
