"""The recognition grammar for a number of known length."""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

from callrouter.asr.text_normalization import normalize_text
from callrouter.asr.word_grammar import ANY_WORD, GrammarArc, WordGrammar
from callrouter.service.dialogue.phrases import PhraseClass, list_phrases
from callrouter.service.redaction.triggers import load_triggers

# Costs are negative log probabilities.
DIGIT_COST = log(10)
VARIANT_COST = 3.0
"""Added for anything but a plain digit or a lead-in: "double", "twenty", "uh", another word."""
CORRECTION_COST = 9.0
WRONG_LENGTH_COST = 15.0
"""Finite, so that a number that clearly has another length is refused and not forced to fit."""


class _DigitGroup(NamedTuple):
    words: tuple[str, ...]
    digit_count: int
    cost: float


def build_digit_grammar(language: str, lengths: range) -> WordGrammar:
    """Return a grammar that prefers a number with one of `lengths`, with any words around it.

    State n follows n digits. One more state takes all longer numbers, and one the closing words.
    """
    too_long, closing = lengths.stop, lengths.stop + 1
    arcs: set[GrammarArc] = set()
    inner_states: dict[tuple[int, tuple[str, ...]], int] = {}

    def add_path(source: int, words: tuple[str, ...], cost: float, target: int) -> None:
        """Add arcs for `words`. Paths to one target share the states of their common endings."""
        for index, word in enumerate(words):
            next_state = target
            if rest := words[index + 1 :]:
                next_state = inner_states.setdefault(
                    (target, rest), closing + 1 + len(inner_states)
                )
            arcs.add(GrammarArc(source, word, 0.0 if index else cost, next_state))
            source = next_state

    def list_words(name: PhraseClass) -> list[tuple[str, ...]]:
        return [tuple(normalize_text(phrase, language)) for phrase in list_phrases(language, name)]

    for words in list_words("lead_ins"):
        add_path(0, words, DIGIT_COST, 0)
    add_path(0, (ANY_WORD,), VARIANT_COST, 0)
    add_path(0, tuple(normalize_text("0", language)), DIGIT_COST, closing)  # skips the number
    groups, separators = list(_list_digit_groups(language)), list_words("separators")
    corrections = list_words("corrections")
    for count in range(too_long + 1):
        for group in groups:
            add_path(count, group.words, group.cost, min(count + group.digit_count, too_long))
        for words in separators:
            add_path(count, words, DIGIT_COST + VARIANT_COST, count)
        for words in corrections:
            for kept_count in range(count):
                add_path(count, words, CORRECTION_COST, kept_count)
    for state in (*lengths, closing):
        add_path(state, (ANY_WORD,), 2 * VARIANT_COST, closing)
    final_costs = dict.fromkeys(range(1, too_long + 1), WRONG_LENGTH_COST)
    return WordGrammar(sorted(arcs), final_costs | dict.fromkeys((0, *lengths, closing), 0.0))


def _list_digit_groups(language: str) -> Iterator[_DigitGroup]:
    """Yield the ways to say digits: "five", "oh", "double five", "twenty five" and "hundred"."""
    triggers = load_triggers(language)
    names = [(tuple(normalize_text(str(number), language)), number) for number in range(100)]
    names += [((word,), number) for word, number in triggers.numerals.items() if number < 100]
    for words, number in names:
        if number >= 10:
            yield _DigitGroup(words, 2, 2 * DIGIT_COST + VARIANT_COST)
            continue
        yield _DigitGroup(words, 1, DIGIT_COST)
        for multiplier, count in triggers.multipliers.items():
            yield _DigitGroup((multiplier, *words), count, count * DIGIT_COST + VARIANT_COST)
    for zero_count in (2, 3):
        scale = normalize_text(str(10**zero_count), language)[-1]
        for digit_count in range(zero_count + 1):  # the digits that follow replace its zeros
            yield _DigitGroup((scale,), digit_count, 2 * DIGIT_COST + VARIANT_COST)
