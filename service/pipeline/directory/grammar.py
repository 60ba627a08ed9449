"""The grammar of utterances that contain a name. Its tags tell whose name, and in which role."""

import asyncio
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from itertools import count
from math import log

from callrouter.asr.openings import load_names
from callrouter.asr.text_normalization import normalize_text
from callrouter.asr.word_grammar import ANY_WORD, EPSILON, GrammarArc, TaggedGrammar
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.lexicon import list_spoken_phrases
from callrouter.service.pipeline.model_bundle import AsyncRecognizer
from callrouter.service.redaction.triggers import load_introduction_lexicon

# Costs are negative log probabilities.
PHRASE_COST = 3.0
INTRODUCTION_COST, LATE_INTRODUCTION_COST = 2.0, 5.0
MENTION_COST = 2.0
"""For a name next to words that are no phrase of the lexicon."""
SURNAME_CUE_COST = 9.0
"""For a cue that only a surname follows."""
UNLISTED_NAME_COST = 3.0
OTHER_WORD_COST = 1.0
"""Favours names, so that a doubtful one reaches the n-best list. The detector weighs it."""

_START, _OTHER, _BEFORE_NAME, _BEFORE_SURNAME = range(4)
_AFTER_FIRST_NAME, _BEFORE_DEPARTMENT, _END = range(4, 7)


class Tag(StrEnum):
    """The grammar's outputs, in upper case unlike any word. Some have "=" and a value appended."""

    CUE = "CUE"
    INTRODUCTION = "INTRODUCTION"
    PRESENCE = "PRESENCE"
    OTHER = "OTHER"
    """Words that are no phrase of the lexicon, before any name."""
    DEPARTMENT = "DEPARTMENT"
    """With its index in `DirectoryIndex.departments`."""
    NAME = "NAME"
    """With its index in `DirectoryIndex.forms`, or with an empty value if it is not listed."""


async def add_speech_models(
    index: DirectoryIndex, recognizers: AsyncRecognizer, key: str
) -> DirectoryIndex:
    """Return a copy of `index` with pronunciations, and a grammar in `recognizers` under `key`."""
    lexicon = await recognizers.get_pronunciations(index.vocabulary)
    index = await asyncio.to_thread(index.add_pronunciations, lexicon)
    await recognizers.set_language_model(key, await asyncio.to_thread(build_name_grammar, index))
    index.grammar_key = key
    return index


@cache
def has_common_names(language: str) -> bool:
    """Return whether `language` has the names for a grammar without a directory."""
    return bool(load_names(language))


def build_name_grammar(index: DirectoryIndex) -> TaggedGrammar:
    """Return a grammar of the names in `index` and of unlisted names, among any other words."""
    builder = _GrammarBuilder(index.language)
    builder.add_context_phrases()
    builder.add_introductions()
    builder.add_listed_names(index)
    builder.add_unlisted_names(index)
    return TaggedGrammar(sorted(builder.arcs), dict.fromkeys((_START, _OTHER, _END), 0.0))


class _GrammarBuilder:
    def __init__(self, language: str) -> None:
        self.arcs: set[GrammarArc] = set()
        self._language = language
        self._new_states = count(_END + 1)
        self._prefix_states: dict[tuple[object, ...], int] = {}

    def add_context_phrases(self) -> None:
        self._add_phrases([_START], _START, "lead_ins", "carriers")
        for target, cost in (_BEFORE_NAME, PHRASE_COST), (_BEFORE_SURNAME, SURNAME_CUE_COST):
            self._add_phrases([_START, _OTHER, _END], target, "cues", cost=cost, tag=Tag.CUE)
        self._add_phrases([_BEFORE_NAME], _BEFORE_SURNAME, "titles", "personal_titles")
        # Other words may follow these phrases too: "speak to billing", "doctor appointment".
        self._add_phrases([_START, _OTHER], _OTHER, "cues")
        self._add_phrases([_START, _OTHER], _OTHER, "titles", cost=2 * PHRASE_COST)
        self._add_path([_START], [EPSILON], 0.0, _BEFORE_NAME)
        self._add_path([_OTHER, _BEFORE_SURNAME], [EPSILON], MENTION_COST, _BEFORE_NAME)
        self._add_phrases([_END], _END, "terminators")
        self._add_phrases([_END], _END, "presence_phrases", tag=Tag.PRESENCE)
        self._add_phrases([_END], _BEFORE_DEPARTMENT, "terminators")
        self._add_path([_START], [ANY_WORD], OTHER_WORD_COST, _OTHER, Tag.OTHER)
        self._add_path([_OTHER], [ANY_WORD], OTHER_WORD_COST, _OTHER)
        self._add_path([_END], [ANY_WORD], MENTION_COST, _END)

    def add_introductions(self) -> None:
        lexicon = load_introduction_lexicon(self._language)
        for words in *lexicon.explicit_openers, *lexicon.ambiguous_openers:
            for source, cost in (_START, INTRODUCTION_COST), (_OTHER, LATE_INTRODUCTION_COST):
                self._add_path([source], words, cost, _BEFORE_NAME, Tag.INTRODUCTION)
            self._add_path([_START], words, PHRASE_COST, _OTHER)  # "I'm calling for"
        for words in lexicon.greetings:
            self._add_path([_START], words, PHRASE_COST, _START)
        for words in lexicon.closers:
            self._add_path([_END], words, INTRODUCTION_COST, _END, Tag.INTRODUCTION)
        for words in lexicon.request_starts:
            self._add_path([_END], words, LATE_INTRODUCTION_COST, _END, Tag.INTRODUCTION)

    def add_listed_names(self, index: DirectoryIndex) -> None:
        surname_count = sum(form.is_surname for form in index.forms)
        for row, form in enumerate(index.forms):
            source = _BEFORE_SURNAME if form.is_surname else _BEFORE_NAME
            cost = log(surname_count if form.is_surname else len(index.forms) - surname_count)
            self._add_path([source], form.words, cost, _END, f"{Tag.NAME}={row}")
        for row, department in enumerate(index.departments):
            words = normalize_text(department, self._language)
            self._add_path(
                [_BEFORE_DEPARTMENT], words, PHRASE_COST, _END, f"{Tag.DEPARTMENT}={row}"
            )

    def add_unlisted_names(self, index: DirectoryIndex) -> None:
        """Add any first name with any surname, from `index` and from the language's common ones."""
        common_names = load_names(self._language)
        first_names = {form.words[0] for form in index.forms if form.words[1:]}
        first_names.update(common_names.get("<first_name>", ()))
        surnames = {form.words[-1] for form in index.forms}
        surnames.update(common_names.get("<last_name>", ()))
        for name in first_names:
            self._add_path([_BEFORE_NAME], [name], log(len(first_names)), _AFTER_FIRST_NAME)
        for name in surnames:
            cost = log(len(surnames)) + UNLISTED_NAME_COST
            self._add_path([_AFTER_FIRST_NAME, _BEFORE_SURNAME], [name], cost, _END, f"{Tag.NAME}=")

    def _add_phrases(
        self,
        sources: Sequence[int],
        target: int,
        *names: str,
        cost: float = PHRASE_COST,
        tag: str = "",
    ) -> None:
        for words in list_spoken_phrases(self._language, *names):
            self._add_path(sources, words, cost, target, tag)

    def _add_path(
        self, sources: Sequence[int], words: Sequence[str], cost: float, target: int, tag: str = ""
    ) -> None:
        """Add arcs for `words`, with `cost` on the first and `tag` on the last.

        Paths of one cost and target share their common prefixes.
        """
        for position, word in enumerate(words, 1):
            state, arc_tag = target, tag
            if position < len(words):
                key = target, cost, *words[:position]
                state = self._prefix_states.get(key) or next(self._new_states)
                self._prefix_states[key], arc_tag = state, ""
            arc_cost = cost if position == 1 else 0.0
            self.arcs.update(GrammarArc(each, word, arc_cost, state, arc_tag) for each in sources)
            sources = [state]
