"""Parses number words into digits (inverse text normalization)."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.languages import LANGUAGES
from callrouter.service.languages.phrases import fold_accents
from callrouter.service.redaction.triggers import load_triggers

_SCALES = (100, 1000, 10**6, 10**9)
_NAMED_NUMBERS = (*range(102), *range(200, 1000, 100), *range(1000, 100_000, 1000), 10**6, 10**9)
_MAX_NAME_WORDS = 4  # words, as in "quatre vingt dix neuf"

_NumberNames = dict[tuple[str, ...], int]


class NumeralParser:
    """Parses the number words of one language and of all `LANGUAGES`.

    Callers often say numbers in their native language. All input must be accent-folded.
    """

    def __init__(self, language: str) -> None:
        triggers = load_triggers(language)
        self._multipliers = triggers.multipliers
        self._not_numbers = triggers.not_numbers
        self._native_names = _build_number_names(language)
        self._names: _NumberNames = {}
        for language_code in (*LANGUAGES, language):
            self._names |= _build_number_names(language_code)
        self._names |= {(fold_accents(word),): value for word, value in triggers.numerals.items()}
        # German, Dutch and Italian write "viertausendachthundert" as one word.
        parts = [name[0] for name in self._names if len(name) == 1 and len(name[0]) > 2]
        self._part = re.compile("|".join(map(re.escape, sorted(parts, key=len, reverse=True))))
        self._compound = re.compile(f"(?:{self._part.pattern})++")

    def find_indices(self, words: Sequence[str]) -> set[int]:
        """Return the indices of the number words in `words`, including multipliers like
        "double".
        """
        indices = {index for index, word in enumerate(words) if self._is_number(word)}
        return indices | {
            position - 1
            for position in indices
            if position and words[position - 1] in self._multipliers
        }

    def parse_groups(self, words: Sequence[str]) -> list[int]:
        """Return the numbers in `words` as they were grouped: [10, 99] for "ten ninety nine"."""
        groups: list[int] = []
        addend_limit = 0  # a smaller value fits in the last group's trailing zeros
        for value in self._parse_values(words):
            if value in _SCALES and groups and (remainder := groups[-1] % value):
                groups[-1] += remainder * value - remainder
            elif 0 < value < addend_limit:
                groups[-1] += value
            else:
                groups.append(value)
            addend_limit = max(
                (scale for scale in _SCALES if value and value % scale == 0), default=0
            )
        return groups

    def to_digits(self, words: Sequence[str]) -> str:
        """Return the digit string for `words`: "1099" for "ten ninety nine"."""
        return "".join(map(str, self.parse_groups(words)))

    def _is_number(self, word: str) -> bool:
        if word in self._not_numbers and (word,) not in self._native_names:
            return False
        return (word,) in self._names or word.isnumeric() or bool(self._compound.fullmatch(word))

    def _parse_values(self, words: Sequence[str]) -> Iterator[int]:
        position, repeat_count = 0, 1
        while position < len(words):
            word = words[position]
            names = (
                tuple(words[position : position + size]) for size in range(_MAX_NAME_WORDS, 0, -1)
            )
            name = next((name for name in names if name in self._names), ())
            if name:
                yield from [self._names[name]] * repeat_count
            elif word.isnumeric():  # Chinese numerals: one digit per character
                yield from [0] * len(word)
            elif self._is_number(word):
                yield from (self._names[part,] for part in self._part.findall(word))
            repeat_count = self._multipliers.get(word, 1)
            position += len(name) or 1


get_numeral_parser = cache(NumeralParser)


@cache
def _build_number_names(language: str) -> _NumberNames:
    names: _NumberNames = {}
    for number in (*_NAMED_NUMBERS, 2 * 10**6):
        name = tuple(map(fold_accents, normalize_text(str(number), language)))
        if number < 100 or len(name) == 1:
            names.setdefault(name, number)
        # Each word of a longer name is a number too: "ciento uno", "deux cents", "quatre vingts".
        scale = max((scale for scale in _SCALES if scale <= number), default=20)
        if len(name) > 1:
            names.setdefault(name[:1] if number == 101 else name[-1:], scale)
            names.setdefault(name[:1], 1)
    return names
