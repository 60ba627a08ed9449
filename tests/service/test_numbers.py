"""Reading digit strings and navigation commands from a caller's words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.dialogue.numbers import find_numbers, parse_number
from callrouter.service.dialogue.phrases import is_command
from callrouter.service.dialogue.prompts import spell_digits
from callrouter.service.languages import LANGUAGES


@pytest.mark.parametrize(
    ("text", "min_digits", "max_digits", "expected"),
    [
        ("it's oh seven double five, uh, triple two", 7, 7, "0755222"),
        ("007-123 45", 8, 8, "00712345"),
        ("oh one two three four", 4, 4, "1234"),
        ("twenty three nineteen", 4, 6, "2319"),
        ("one hundred and five", 3, 3, "105"),
        ("eight hundred five five five one two one two", 10, 10, "8005551212"),
        ("one two five sorry four six", 4, 4, "1246"),
        ("one two three five, sorry, four", 1, 9, "1234"),
        ("four five six seven sorry four five six eight", 4, 10, "4568"),
        ("one two nine nine no three four five", 5, 5, "12345"),
        ("it starts 555 and the rest is 0123", 7, 7, "5550123"),
        ("one two three", 4, 6, None),
        ("1234567", 4, 6, None),
        ("I don't have it", 1, 30, None),
    ],
)
def test_parse_number(text, min_digits, max_digits, expected):
    assert parse_number(text, "en", range(min_digits, max_digits + 1)) == expected


@given(st.text("0123456789", min_size=1, max_size=30), st.sampled_from(LANGUAGES))
def test_parse_number_reads_what_is_read_back(digits, language):
    spoken = " ".join(normalize_text(spell_digits(digits), language))
    assert parse_number(spoken, language, range(1, 31)) == digits


def test_parse_number_reads_french_pairs():
    text = "zéro six douze trente-quatre quatre-vingt-dix-neuf vingt et un"
    assert parse_number(text, "fr", range(10, 11)) == "0612349921"


def test_find_numbers_keeps_separate_numbers_apart():
    text = "I paid 250 dollars twice on account 00481 77"
    assert find_numbers(text, "en", range(3, 31)) == ["250", "0048177"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("um, take me back please", True), ("I want my money back", False), ("please", False)],
)
def test_back_command_allows_only_fillers(text, expected):
    assert is_command(text, "en", "back") == expected
