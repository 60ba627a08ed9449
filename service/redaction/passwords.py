"""Detects passwords by their position beside a credential, or by their letters and digits.

The allowlist cannot find a password that consists of the router's own words, and does not apply to
an operator's typed examples.
"""

from collections.abc import Iterator

from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.token_sequence import (
    MASK,
    TRIGGER_WINDOW,
    TokenSequence,
    group_consecutive,
)

CHANGE_VERB_WINDOW = 4  # words from "change" to "password"
MAX_VALUE_WORDS = 4  # of a password that no linking word introduces
MIN_SPELLED_LETTERS = 5  # fewer are initials, as in "h s b c"
MIN_CODE_LETTERS = MIN_CODE_DIGITS = 2  # as in "a seven k two"
MIN_PRECEDING_WORDS = 2  # with fewer, a word and a number are an answer: "uh gimme two"

_NATO_ALPHABET = frozenset(
    """alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike
    november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee
    zulu""".split()  # noqa: SIM905
)


def find_linked_values(sequence: TokenSequence, allowlist: Allowlist) -> Iterator[range]:
    """Yield the rest of the clause after "my password is" and the like, unless it is a remark."""
    triggers, words = sequence.triggers, sequence.words
    credentials = triggers.credentials.find_spans(words)
    for trigger in credentials + triggers.identifiers.find_spans(words):
        if not (start := _find_index_after_link(sequence, trigger)):
            continue
        while start in sequence.link_indices or start in sequence.filler_indices:
            start += 1
        if sequence.get_word(start) in ("", MASK):
            continue
        value = range(start, _find_clause_end(sequence, start))
        is_remark = sequence.is_common_word(start) and start not in sequence.low_confidence_indices
        is_remark &= words[start] not in triggers.credentials
        if trigger in credentials and len(value) > 1:  # a passphrase may start like a remark
            is_remark &= sequence.is_common_word(start + 1) or words[start + 1] in allowlist.words
        if not is_remark:
            yield value


def find_adjacent_values(sequence: TokenSequence) -> Iterator[range]:
    """Yield the value in "tulip is my password", "password tulip seven" and "password t u l"."""
    triggers, words = sequence.triggers, sequence.words
    for trigger in triggers.credentials.find_spans(words):
        for link_index in sequence.link_indices & {trigger.start - 2, trigger.start - 3}:
            start = stop = link_index - (sequence.get_word(link_index - 1) in triggers.units)
            while start > max(stop - MAX_VALUE_WORDS, 0) and _is_value(sequence, start - 1):
                start -= 1
            yield range(start, stop)
        start = trigger.stop
        while start in sequence.filler_indices:
            start += 1
        is_word_with_number = (
            start not in sequence.number_indices
            and start + 1 in sequence.number_indices
            and not triggers.units.get_match_length(words, start + 2)
        )
        letters = (w for w in words[start : start + MAX_VALUE_WORDS] if _is_letter(w))
        is_spelled = sum(letter not in triggers.function_words for letter in letters) > 1
        if (is_word_with_number or is_spelled) and _is_value(sequence, start):
            yield range(start, _find_clause_end(sequence, start))


def find_spelled_sequences(sequence: TokenSequence, allowlist: Allowlist) -> Iterator[range]:
    """Yield long runs of letters, and runs that mix letters and digits unless in `allowlist`."""
    letter_indices = {index for index, word in enumerate(sequence.words) if _is_letter(word)}
    spelled_indices = letter_indices | sequence.triggers.symbols.find_indices(sequence.words)
    for run in group_consecutive(
        spelled_indices | sequence.number_indices | sequence.filler_indices
    ):
        if sum(index in letter_indices for index in run) >= MIN_SPELLED_LETTERS:
            inner_indices = set(run) - sequence.filler_indices
            yield range(min(inner_indices), max(inner_indices) + 1)
    for run in group_consecutive(letter_indices | sequence.number_indices):
        digit_count = sum(index in sequence.number_indices for index in run)
        if (
            digit_count >= MIN_CODE_DIGITS
            and len(run) - digit_count >= MIN_CODE_LETTERS
            and not sequence.triggers.units.find_spans(sequence.words[run.start : run.stop + 1])
            and not allowlist.contains_phrase(sequence.words[run.start + 1 : run.stop])
        ):
            yield run


def find_words_with_digits(sequence: TokenSequence, allowlist: Allowlist) -> Iterator[range]:
    """Yield each unknown word with a number that ends the phrase, as "Tulip19" is spoken."""
    triggers, words = sequence.triggers, sequence.words
    for number in group_consecutive(sequence.number_indices):
        index = number.start - 1
        is_known = (
            index < MIN_PRECEDING_WORDS
            or words[index] in allowlist.words
            or words[index] in triggers.months
            or words[index] in triggers.decimal_points
            or sequence.is_common_word(index)
        )
        ends_phrase = number.stop == len(words) or words[number.stop] in triggers.function_words
        if ends_phrase and not is_known and sequence.to_digits(number) != "1":
            yield range(index, number.stop)


def _is_value(sequence: TokenSequence, index: int) -> bool:
    """Return whether the word at `index` may be part of a password, by the lexicon alone."""
    return not (
        sequence.is_common_word(index)
        or index in sequence.filler_indices
        or sequence.words[index] in sequence.triggers.clause_starts
    )


def _is_letter(word: str) -> bool:
    return (len(word) == 1 and word.isascii() and word != MASK) or word in _NATO_ALPHABET


def _find_index_after_link(sequence: TokenSequence, trigger: range) -> int | None:
    """Return the index after "password is", "password for the app is" or "change password to"."""
    triggers, index = sequence.triggers, trigger.stop
    if index - 1 in sequence.link_indices:  # "my password's"
        return index
    index += sequence.get_word(index) in triggers.change_verbs
    preceding_words = sequence.words[max(trigger.start - CHANGE_VERB_WINDOW, 0) : index]
    if sequence.get_word(index) in triggers.change_prepositions and (
        triggers.change_verbs.find_spans(preceding_words)
    ):
        return index + 1
    while index in sequence.filler_indices and index not in sequence.link_indices:
        index += 1
    window = TRIGGER_WINDOW if sequence.get_word(index) in triggers.modifier_starts else 1
    link_indices = sequence.link_indices.intersection(range(index, index + window))
    return min(link_indices) + 1 if link_indices else None


def _find_clause_end(sequence: TokenSequence, start: int) -> int:
    """Return the index of the first word after `start` that begins a clause and is no letter."""
    words = sequence.words
    for index in range(start + 1, len(words)):
        is_spelled = _is_letter(words[index - 1]) and _is_letter(words[index])
        if sequence.triggers.clause_starts.get_match_length(words, index) and not (
            is_spelled or index in sequence.low_confidence_indices
        ):
            return index
    return len(words)
