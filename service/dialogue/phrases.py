"""The words that the dialogue understands without a router: navigation and parts of numbers."""

import re
from functools import cache
from typing import Literal

from callrouter.service.languages import load_language_data
from callrouter.service.languages.phrases import PhraseSet, fold_accents

PhraseClass = Literal[
    "back", "main_menu", "fillers", "lead_ins", "separators", "corrections", "declines"
]


def list_phrases(language: str, name: PhraseClass) -> list[str]:
    """Return the phrases of class `name` as written. Empty if `language` has no data."""
    phrases = load_language_data(language, "dialogue").get(name, "").split(",")
    return [" ".join(phrase.split()) for phrase in phrases if phrase]


@cache
def load_phrases(language: str, name: PhraseClass) -> PhraseSet:
    """Return the phrases of class `name`, to match against the result of `split_words`."""
    return PhraseSet([tuple(split_words(phrase)) for phrase in list_phrases(language, name)])


def split_words(text: str) -> list[str]:
    """Return the accent-folded words of `text`. A run of digits is a word, and stays as written."""
    return re.findall(r"\d+|[^\W\d_]+(?:'[^\W\d_]+)*", fold_accents(text.replace("\u2019", "'")))


def is_command(text: str, language: str, name: PhraseClass) -> bool:
    """Return whether `text` is a phrase of class `name`, with only fillers around it."""
    words = split_words(text)
    matched = load_phrases(language, name).find_indices(words)
    fillers = load_phrases(language, "fillers").find_indices(words)
    return bool(matched) and len(matched | fillers) == len(words)
