"""Concepts that need no annotation: numbers, amounts, dates, times and an operator's terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from callrouter.confidence.storage import storable
from callrouter.confidence.trees import SemanticTree

Terms = Mapping[str, Sequence[Sequence[str]]]
"""For each class, its phrases as words."""

MASK = "#"


def _build_word_pattern(words: str) -> str:
    """Return a regular expression for any one of `words` and its trailing space."""
    return f"(?:(?:{'|'.join(words.split())}) )"


_DIGIT = _build_word_pattern("one two three four five six seven eight nine")
_HOUR = f"(?:{_DIGIT}|{_build_word_pattern('ten eleven twelve')})"
_TENS = _build_word_pattern("twenty thirty forty fifty sixty seventy eighty ninety")
_TEENS = _build_word_pattern(
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_SCALE = _build_word_pattern("hundred thousand million billion")
_NUMERAL = f"(?:{_DIGIT}|{_TEENS}|{_TENS}|{_SCALE}|zero |{MASK} )"
_NUMBER = (
    f"(?:a (?={_SCALE}))?{_NUMERAL}(?:(?:point |oh |(?<=dred )and |(?<=sand )and )?{_NUMERAL})*"
)
_BELOW_HUNDRED = f"(?:{_TENS}{_DIGIT}?|{_TEENS}|oh {_DIGIT})"

_MONEY = _build_word_pattern(
    "dollars? pounds? euros? bucks? quid cents? pence yen rupees? francs? pesos?"
)

_ORDINAL = "(?:twenty |thirty )?" + _build_word_pattern(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
    " (?:thir|four|fif|six|seven|eigh|nine)teenth twentieth thirtieth"
)
_MONTH = _build_word_pattern(
    "january february march april may june july august september october november december"
)
_WEEKDAY = _build_word_pattern("monday tuesday wednesday thursday friday saturday sunday")
_RELATIVE_MODIFIER = _build_word_pattern("this next last")
_PERIOD = _build_word_pattern("days? weeks? weekend months? years?")
_YEAR = (
    f"(?:(?:nineteen |twenty ){_BELOW_HUNDRED}|two thousand (?:and )?(?:{_BELOW_HUNDRED}|{_DIGIT}))"
)
_DATES = (
    f"(?:{_WEEKDAY})?(?:the )?{_ORDINAL}of (?:{_MONTH}{_YEAR}?|{_RELATIVE_MODIFIER}month )",
    f"(?:{_WEEKDAY})?{_MONTH}(?:(?:the )?{_ORDINAL}|{_YEAR}|{_BELOW_HUNDRED}|{_DIGIT}){_YEAR}?",
    f"(?!may ){_MONTH}",
    # "The first" and "the second" far more often count things than name days.
    f"the (?!first |second |third ){_ORDINAL}",
    f"{_RELATIVE_MODIFIER}?{_WEEKDAY}(?:{_RELATIVE_MODIFIER}week )?",
    f"{_RELATIVE_MODIFIER}{_PERIOD}",
    f"(?:{_NUMBER}|an? (?:few |couple (?:of )?)?){_PERIOD}ago ",
    "(?:the )?day (?:after tomorrow|before yesterday) ",
    _build_word_pattern("today tomorrow yesterday tonight"),
)

_DAYTIME = "(?:[ap] ?m |in the (?:morning|afternoon|evening) |at night )"
_TIMES = (
    f"(?:half past |(?:a )?quarter (?:past|to) ){_HOUR}{_DAYTIME}?",
    f"{_HOUR}o'? ?clock {_DAYTIME}?",
    f"{_HOUR}{_BELOW_HUNDRED}?{_DAYTIME}",
    f"(?<=\\bat ){_HOUR}{_BELOW_HUNDRED}(?!{_NUMERAL}|{_MONEY})",
    _build_word_pattern("noon midday midnight"),
)

_BUILT_IN = {
    "AMOUNT": f"(?:{_NUMBER}|an? ){_MONEY}(?:(?:and )?{_NUMBER}(?:cents? |pence ))?",
    "TIME": "|".join(_TIMES),
    "DATE": "|".join(_DATES),
    # Alone, "one" is usually a pronoun.
    "NUMBER": f"(?!one (?!{_NUMERAL}|point |oh )){_NUMBER}",
}
_CONCEPT = re.compile("|".join(f"(?P<{label}>{rule})" for label, rule in _BUILT_IN.items()))


@storable
@dataclass(frozen=True)
class ConceptLexicon:
    entries: tuple[tuple[tuple[str, ...], str], ...]
    """Each listed phrase with its class."""

    @classmethod
    def from_terms(cls, terms: Terms) -> ConceptLexicon:
        pairs = ((tuple(phrase), label) for label in sorted(terms) for phrase in terms[label])
        return cls(tuple(pair for pair in pairs if pair[0]))

    @cached_property
    def _classes(self) -> dict[tuple[str, ...], str]:
        return dict(self.entries)

    @cached_property
    def _max_phrase_lengths(self) -> dict[str, int]:
        """The length of the longest phrase that starts with each word."""
        return {phrase[0]: len(phrase) for phrase in sorted(self._classes, key=len)}

    def annotate(self, root: str, words: Sequence[str]) -> SemanticTree:
        """Return a `root` tree over `words` by greedy longest match. Terms win ties."""
        text = "".join(f"{word} " for word in words)
        children: list[SemanticTree | str] = []
        first = offset = 0
        while first < len(words):
            matches = [*self._match_terms(words, first)]
            if match := _CONCEPT.match(text, offset):
                matches.append((str(match.lastgroup), match[0].count(" ")))
            label, length = max(matches, key=lambda concept: concept[1], default=(None, 1))
            phrase = tuple(words[first : first + length])
            children.append(phrase[0] if label is None else SemanticTree(label, phrase))
            first += length
            offset += sum(map(len, phrase)) + length
        return SemanticTree(root, tuple(children))

    def _match_terms(self, words: Sequence[str], first: int) -> Iterator[tuple[str, int]]:
        max_length = min(self._max_phrase_lengths.get(words[first], 0), len(words) - first)
        for length in range(1, max_length + 1):
            if label := self._classes.get(tuple(words[first : first + length])):
                yield label, length
