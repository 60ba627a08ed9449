"""Scores a directory's people against a requested name, by spelling and by pronunciation.

Several hypotheses of the name vote: the letters of the recognized words, their pronunciations, and
the phone recognizer's output. Typed text has the first two.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np
from rapidfuzz.distance import Levenshtein

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.domain.directory import Directory, Person
from callrouter.service.languages.phrases import compute_match_score, fold_accents
from callrouter.service.pipeline.directory.alignment import (
    MATCH_SCORE,
    MAX_SYMBOLS,
    Query,
    SequenceIndex,
)
from callrouter.service.pipeline.directory.lexicon import load_directory_lexicon, order_name
from callrouter.service.pipeline.directory.name_request import NameRequest

CANDIDATE_COUNT = 100
LETTER_WEIGHT, WORD_PHONE_WEIGHT, PHONE_WEIGHT = 0.1, 0.3, 0.3
MIN_WORD_FIT = 0.75
"""The fraction of an exact match's score that the words need, by spelling or by pronunciation."""
MAX_SCORE_GAP = 2.0
"""A person within this of the best score also fits."""
DEPARTMENT_BONUS = 5.0
MIN_DEPARTMENT_MATCH = 0.75
CONTEXT_SYMBOLS = 2
"""An alignment may start this far before the name, whose boundary can be misrecognized."""

PhoneLexicon = Mapping[str, Sequence[str]]


class NameMatch(NamedTuple):
    person: Person
    score: float
    """Roughly the log-odds that the caller said this name rather than one outside the directory."""
    is_surname: bool
    """Only the surname was matched."""


class NameForm(NamedTuple):
    words: tuple[str, ...]
    is_surname: bool


class DirectoryIndex:
    def __init__(self, directory: Directory, language: str) -> None:
        """Index the spelling of the names in `directory`. `add_pronunciations` completes it."""
        self.directory, self.language = directory, language
        self.grammar_key: str | None = None
        """The recognizers' key for the grammar of these names, once they have it."""
        people_by_form: dict[NameForm, list[Person]] = {}
        for person in directory.people:
            for form in dict.fromkeys(_iter_forms(person, language)):
                people_by_form.setdefault(form, []).append(person)
        self.forms, self.people_by_row = list(people_by_form), list(people_by_form.values())
        self.first_names = {
            fold_accents(form.words[0])
            for form in self.forms
            if form.words[1:] and not form.is_surname
        }
        self.departments = sorted({each.department for each in directory.people if each.department})
        self._letters = SequenceIndex([_spell_words(form.words) for form in self.forms])
        self._phones: SequenceIndex | None = None
        # The more names of a kind there are, the better one of them fits by chance.
        is_surname = np.array([form.is_surname for form in self.forms], bool)
        counts = np.where(is_surname, is_surname.sum(), (~is_surname).sum())
        self._log_priors = -np.log(counts)

    @property
    def vocabulary(self) -> set[str]:
        return {word for form in self.forms for word in form.words}

    def add_pronunciations(self, lexicon: PhoneLexicon) -> Self:
        """Return a copy that also matches phones, given the `lexicon` of `vocabulary`."""
        index = copy(self)
        if any(lexicon.values()):
            index._phones = SequenceIndex(
                [[p for word in form.words for p in lexicon.get(word, ())] for form in self.forms]
            )
        return index

    def match_name(
        self, request: NameRequest, lexicon: PhoneLexicon, phones: Sequence[str]
    ) -> list[NameMatch]:
        """Return the people who best fit `request`, best first.

        `lexicon` pronounces its words. `phones` are the phone recognizer's, if it was spoken.
        """
        letters = [_spell_words([word]) for word in request.words]
        hypotheses = [(self._letters, _build_query(*_join_words(letters, request)), LETTER_WEIGHT)]
        if self._phones and lexicon:
            word_phones, span = _join_words([lexicon.get(w, ()) for w in request.words], request)
            hypotheses.append((self._phones, _build_query(word_phones, span), WORD_PHONE_WEIGHT))
            if phones:
                query = _build_query(phones, _project_span(span, word_phones, phones))
                hypotheses.append((self._phones, query, PHONE_WEIGHT))
        estimates = sum(weight * index.estimate_scores(q) for index, q, weight in hypotheses)
        rows = np.arange(len(self.forms))
        if len(rows) > CANDIDATE_COUNT:
            rows = np.argpartition(-np.asarray(estimates), CANDIDATE_COUNT)[:CANDIDATE_COUNT]
        all_scores = [index.compute_scores(query, rows) for index, query, _ in hypotheses]
        fits = [
            scores / (MATCH_SCORE * index.lengths[rows].clip(min=1))
            for (index, *_), scores in zip(hypotheses[:2], all_scores, strict=False)
        ]
        is_fitting = np.max(fits, axis=0) >= MIN_WORD_FIT
        scores = np.average(all_scores, axis=0, weights=[weight for *_, weight in hypotheses])
        rows, scores = rows[is_fitting], scores[is_fitting]
        following_letters = "".join(letters[request.name_span.start + 1 :][:MAX_SYMBOLS])
        return self._rank_people(rows, scores + self._log_priors[rows], following_letters)

    def _rank_people(
        self, rows: np.ndarray, scores: np.ndarray, following_letters: str
    ) -> list[NameMatch]:
        """Return the best match of each person in `rows` who could be among the best."""
        bonuses: dict[str | None, float] = {None: 0}
        matches: list[NameMatch] = []
        cutoff = scores.max(initial=-math.inf) - 2 * DEPARTMENT_BONUS
        for row, score in zip(rows[scores > cutoff], scores[scores > cutoff].tolist(), strict=True):
            for person in self.people_by_row[row]:
                if (department := person.department) not in bonuses:
                    pattern = _spell_words(normalize_text(department or "", self.language))
                    fit = compute_match_score(pattern, following_letters) if pattern else 0
                    bonuses[department] = DEPARTMENT_BONUS * (fit >= MIN_DEPARTMENT_MATCH)
                is_surname = self.forms[row].is_surname
                matches.append(NameMatch(person, score + bonuses[department], is_surname))
        best_matches: dict[Person, NameMatch] = {}
        for match in sorted(matches, key=lambda each: -each.score):
            best_matches.setdefault(match.person, match)
        return list(best_matches.values())


def select_close_people(scores: Mapping[Person, float], best_score: float) -> list[Person]:
    """Return the people whose `scores` are within `MAX_SCORE_GAP` of `best_score`, best first."""
    people = sorted(scores, key=lambda person: -scores[person])
    return [person for person in people if scores[person] >= best_score - MAX_SCORE_GAP]


def _iter_forms(person: Person, language: str) -> Iterator[NameForm]:
    """Yield each name of `person` in full, without its middle names, and as a surname."""
    lexicon = load_directory_lexicon(language)
    for name in person.name, *person.aliases:
        written = normalize_text(order_name(name, language), language)
        words = tuple(
            word
            for index, word in enumerate(written)
            if not (index and word in lexicon.suffixes)
            if index or not (word in lexicon.titles or word in lexicon.personal_titles)
        )
        if words:
            yield NameForm(words, False)
        if len(words) > 1:
            yield NameForm((words[0], words[-1]), False)
            yield NameForm(words[-1:], True)
            yield NameForm(words[1:], True)


def _spell_words(words: Sequence[str]) -> str:
    return fold_accents("".join(words)).replace("'", "")


def _join_words(
    symbols_by_word: Sequence[Sequence[str]], request: NameRequest
) -> tuple[list[str], range]:
    """Return the symbols of all words, and the span of those in the name of `request`."""
    offsets, span = [0, *accumulate(map(len, symbols_by_word))], request.name_span
    return [*chain.from_iterable(symbols_by_word)], range(offsets[span.start], offsets[span.stop])


def _project_span(span: range, source: Sequence[str], target: Sequence[str]) -> range:
    """Return the span of `target` that aligns with `span` of `source`."""

    def project_index(index: int) -> int:
        for block in Levenshtein.opcodes(source, target):
            if block.src_start <= index < block.src_end:
                return min(block.dest_start + index - block.src_start, block.dest_end)
        return len(target)

    return range(project_index(span.start) if span.start else 0, project_index(span.stop))


def _build_query(symbols: Sequence[str], span: range) -> Query:
    offset = max(span.start - CONTEXT_SYMBOLS, 0)
    return Query(
        symbols[offset : span.start + MAX_SYMBOLS], range(span.start - offset, span.stop - offset)
    )
