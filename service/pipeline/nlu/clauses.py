"""Clause segmentation by connectives, pauses and punctuation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon

_CONNECTIVE_CLASSES = ("pivot", "addition", "contrast", "joiner", "repair", "hesitation")


@dataclass(frozen=True)
class Clause:
    start: int
    stop: int
    connectives: frozenset[str]
    """The classes of its opening connectives, and `break` after a pause or punctuation."""
    content_word_count: int
    """The number of words that belong to no closed class."""
    is_request: bool
    is_refusal: bool
    """Whether it excludes a topic, as in "I don't want to cancel"."""
    has_negation: bool
    """Whether it has any negation. "My card has not arrived" is negated, but no refusal."""
    is_past: bool
    is_resolved: bool
    """Whether it reports a successful event, which is rarely the reason for a call."""


def split_clauses(
    words: Sequence[str], boundaries: Collection[int], lexicon: LanguageLexicon
) -> list[Clause]:
    """Return the clauses of `words`, split at `boundaries` and the connectives of `lexicon`.

    `boundaries` are the indices of words that follow a pause or punctuation.
    """
    connectives: dict[int, set[str]] = {0: set()}
    start, is_opening, is_bound = 0, True, False
    for phrase in lexicon.match_connectives(words):
        is_boundary = phrase.start in boundaries
        is_connective = phrase.has_class(*_CONNECTIVE_CLASSES) and not (
            is_bound and phrase.has_class("contrast", "joiner", "hesitation")
        )
        if not is_opening and (
            is_boundary or is_connective or (phrase.has_class("opener") and not is_bound)
        ):
            start, is_opening = phrase.start, True
            connectives[start] = {"break"} if is_boundary else set()
        if is_opening or phrase.has_class("correction"):
            connectives[start] |= phrase.classes.keys()
        # "And so I" opens one clause, and "I just" does not open a second.
        is_opening = is_opening and is_connective and not phrase.has_class("contrast")
        is_bound = phrase.has_class("binder", "opener", "contrast")
    bounds = [
        start
        for start, stop in pairwise([*connectives, len(words)])
        if not start
        or connectives[start] != {"contrast"}
        or _is_contrast_clause(words[start:stop], lexicon)
    ]
    return [
        _build_clause(words, start, stop, connectives[start], lexicon)
        for start, stop in pairwise([*bounds, len(words)])
    ]


def _is_contrast_clause(words: Sequence[str], lexicon: LanguageLexicon) -> bool:
    """Whether "not" opens a clause, as in "fuel not a tow" but not "why did it not arrive"."""
    opening = lexicon.match_connectives(words)[0]
    is_marked = opening.stop > 1 or any(
        p.has_class("empty") for p in lexicon.match_phrases(words)[1:2]
    )
    return is_marked and lexicon.matches_pattern("refusal", words)


def _build_clause(
    words: Sequence[str], start: int, stop: int, connectives: set[str], lexicon: LanguageLexicon
) -> Clause:
    clause_words = words[start:stop]
    phrases = lexicon.match_phrases(clause_words)
    is_refusal = lexicon.matches_pattern("refusal", clause_words)
    return Clause(
        start,
        stop,
        frozenset(connectives),
        content_word_count=sum(phrase.is_content for phrase in phrases),
        is_request=not is_refusal and lexicon.matches_pattern("request", clause_words),
        is_refusal=is_refusal,
        has_negation=is_refusal or any(phrase.has_class("negator") for phrase in phrases),
        is_past=lexicon.matches_pattern("past", clause_words),
        is_resolved=lexicon.matches_pattern("settled", clause_words),
    )
