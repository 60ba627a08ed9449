"""Detects spoken e-mail addresses: "jane dot doe at example dot com"."""

from collections.abc import Iterator

from callrouter.service.languages.phrases import PhraseSet
from callrouter.service.redaction.token_sequence import MASK, TokenSequence

MAX_DOMAIN_WORDS = 6  # before the dot; a recognizer splits unknown names into words
MAX_LOCAL_PART_WORDS = 3  # consecutive, excluding letters, digits and symbols

_PROVIDERS = PhraseSet.from_text(
    "gmail, g mail, gee mail, googlemail, hotmail, hot mail, yahoo, outlook, icloud, i cloud, aol, "
    "a o l, protonmail, proton mail, gmx, g m x, wanadoo, laposte"
)
_TOP_LEVEL_DOMAINS = PhraseSet.from_text("com, org, net, edu, gov, co, fr, es, de")


def find_email_addresses(sequence: TokenSequence) -> Iterator[range]:
    """Yield the spans of `sequence` that may be e-mail addresses."""
    dots = sequence.triggers.dots.find_indices(sequence.words)
    separators = dots | sequence.triggers.symbols.find_indices(sequence.words)
    yield from _find_addresses_without_at_sign(sequence, dots, separators)
    previous_stop = 0
    for sign in sequence.triggers.at_signs.find_spans(sequence.words):
        provider = _PROVIDERS.get_match_length(sequence.words, sign.stop)
        domain = range(sign.stop + 1, sign.stop + 1 + MAX_DOMAIN_WORDS)
        stop = sign.stop + provider if provider else min(dots.intersection(domain), default=0)
        if not stop or sign.start < previous_stop:
            continue
        start = _find_local_part_start(sequence, sign.start, separators, previous_stop)
        # Without a local part, this is a website: "i bought it at example dot com".
        if start < sign.start or provider:
            previous_stop = _find_address_end(sequence, stop, dots)
            yield range(start, previous_stop)


def _find_addresses_without_at_sign(
    sequence: TokenSequence, dots: set[int], separators: set[int]
) -> Iterator[range]:
    """Yield spans that look like websites, since a recognizer often deletes the "at"."""
    signs = sequence.triggers.at_signs.find_indices(sequence.words)
    for dot in dots:
        if sequence.get_word(dot + 1) in _TOP_LEVEL_DOMAINS and signs.isdisjoint(
            range(dot - MAX_DOMAIN_WORDS, dot)
        ):
            domain = _find_local_part_start(
                sequence, dot, separators, max(dot - MAX_DOMAIN_WORDS, 0)
            )
            missing_sign_index = max(domain - 1, 0)
            start = _find_local_part_start(
                sequence,
                missing_sign_index,
                separators,
                max(missing_sign_index - MAX_DOMAIN_WORDS, 0),
            )
            yield range(
                start if start < missing_sign_index else domain,
                _find_address_end(sequence, dot, dots),
            )


def _find_address_end(sequence: TokenSequence, stop: int, dots: set[int]) -> int:
    while stop in dots:
        stop += 2
        while len(sequence.get_word(stop - 1)) == len(sequence.get_word(stop)) == 1:  # "dot u k"
            stop += 1
    return min(stop, len(sequence.words))


def _find_local_part_start(
    sequence: TokenSequence, sign: int, separators: set[int], min_index: int
) -> int:
    start, word_count = sign, 0
    while (
        start > min_index
        and word_count < MAX_LOCAL_PART_WORDS
        and sequence.words[start - 1] != MASK
    ):
        position = start - 1
        if (
            position in separators
            or position in sequence.number_indices
            or {position - 1, position + 1} & separators
        ):
            word_count = 0
        elif position in sequence.link_indices or _precedes_address(sequence, position, sign):
            break
        elif len(sequence.words[position]) > 1:
            word_count += 1
        start = position
    return start


def _precedes_address(sequence: TokenSequence, index: int, sign: int) -> bool:
    """Return whether the word at `index` belongs to the sentence, and not to a local part.

    Directly before the at sign at index `sign`, an ordinary word may be one: "billing at".
    """
    if index in sequence.low_confidence_indices:
        return False
    if index == sign - 1 and sequence.words[sign] in sequence.triggers.at_signs:
        return sequence.words[index] in sequence.triggers.function_words
    return sequence.is_common_word(index)
