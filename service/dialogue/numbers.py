"""Reads digit strings from what a caller said or keyed."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from callrouter.service.dialogue.phrases import load_phrases, split_words
from callrouter.service.redaction.numerals import get_numeral_parser

_Run = list[list[str]]
"""The words of one number: its first part, and the part after each self-correction."""


def parse_keyed_digits(keys: str) -> str:
    """Return the digits in the DTMF `keys`. "#" ends them, and "*" starts again."""
    return keys.partition("#")[0].rpartition("*")[2]


def find_numbers(text: str, language: str, lengths: range) -> list[str]:
    """Return each number in `text` whose digit count is in `lengths`, in order."""
    runs = _split_runs(split_words(text), language)
    return [number for run in runs if (number := _parse_run(run, language, lengths))]


def parse_number(text: str, language: str, lengths: range) -> str | None:
    """Return the number that `text` gives as an answer, or None if none has one of `lengths`.

    That is its last number of such a length, or else all its digits together.
    """
    if numbers := find_numbers(text, language, lengths):
        return numbers[-1]
    runs = _split_runs(split_words(text), language)
    if any(run[1:] for run in runs):
        return None
    return _parse_run([[word for run in runs for word in run[0]]], language, lengths)


def count_digits(text: str, language: str) -> int:
    """Return the number of digits that `text` names, corrected ones included."""
    runs = _split_runs(split_words(text), language)
    return sum(len(_convert_words(part, language, True)) for run in runs for part in run)


def _split_runs(words: Sequence[str], language: str) -> list[_Run]:
    numerals = get_numeral_parser(language).find_indices(words)
    corrections = load_phrases(language, "corrections").find_indices(words)
    separators = load_phrases(language, "separators").find_indices(words)
    runs: list[_Run] = []
    is_in_run = is_correcting = False
    for index, word in enumerate(words):
        if index in numerals:
            if not is_in_run:
                runs.append([[]])
            elif is_correcting:
                runs[-1].append([])
            runs[-1][-1].append(word)
            is_in_run, is_correcting = True, False
        elif index in corrections:
            is_correcting = True
        elif index not in separators:
            is_in_run = False
        elif is_in_run:
            runs[-1][-1].append(word)  # it may be part of a name, as in "vingt et un"
    return runs


def _parse_run(run: _Run, language: str, lengths: range) -> str | None:
    """Return the likeliest reading of `run` that has one of `lengths`."""
    variants = [run]
    if run[0] and run[0][0] in load_phrases(language, "lead_ins"):  # "oh" is also an interjection
        variants.append([run[0][1:], *run[1:]])
    readings = (
        reading
        for parts in variants
        for adds_to_hundreds in (True, False)
        for reading in _apply_corrections(
            [_convert_words(part, language, adds_to_hundreds) for part in parts]
        )
    )
    return next((reading for reading in readings if len(reading) in lengths), None)


def _convert_words(words: Sequence[str], language: str, adds_to_hundreds: bool) -> str:
    """Return the digits of `words`. "Six hundred one" is 601 if `adds_to_hundreds`, else 6001."""
    parser, digits = get_numeral_parser(language), ""
    for is_written, group in groupby(words, str.isdecimal):
        if is_written:
            digits += "".join(str(int(digit)) for digit in "".join(group))
            continue
        chunk: list[str] = []
        for word in group:
            chunk.append(word)
            if not adds_to_hundreds and parser.to_digits([word]).endswith("00"):
                digits, chunk = digits + parser.to_digits(chunk), []
        digits += parser.to_digits(chunk)
    return digits


def _apply_corrections(parts: Sequence[str]) -> Iterator[str]:
    """Yield the readings of `parts`, where each replaces the end of the digits before it.

    Callers restate digits up to the wrong one, so the longest such overlap comes first. Only the
    last correction has several readings, which keeps the time linear in the number of parts.
    """
    readings = [parts[0]]
    for part in parts[1:]:
        before = readings[0]
        counts = range(1, min(len(before), len(part)) + 1)
        restated = [count for count in counts if part.startswith(before[-count:-1])]
        readings = [before[:-count] + part for count in (*restated[::-1], *counts)] + [part]
    yield from readings
