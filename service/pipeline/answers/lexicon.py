"""The word classes of answers: those of the language's lexicon, and the cues of `answers.toml`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from callrouter.service.languages import load_language_data
from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon, PhraseMatcher, WordTuple

OPEN_CLASSES = frozenset({"misheard", "fault", "desire", "absence"})
"""A word in these classes alone still has content."""
_LEXICON_CLASSES = (
    *("yes", "firm", "echo", "no", "negator", "adjective", "amend", "doubt", "thanks", "farewell"),
    *("repeat", "puzzled", "wait", "person", "somebody", "speak", "empty", "unspecific", "label"),
    *("numbers", "ordinals", "last", "middle", "misheard", "pronoun", "article"),
)


@lru_cache(maxsize=256)
def build_answer_matcher(lexicon: LanguageLexicon) -> PhraseMatcher:
    """Return a matcher of lookup keys. `lexicon` includes the operator's own answer words."""
    classes: dict[WordTuple, dict[str, int]] = defaultdict(dict)
    for name in _LEXICON_CLASSES:
        for words, value in lexicon.classes.get(name, {}).items():
            classes[lexicon.to_lookup_keys(words)][name] = value
    for name, text in load_language_data(lexicon.language, "answers").get("cues", {}).items():
        for phrase in text.split(","):
            classes[lexicon.to_lookup_keys(lexicon.tokenize_text(phrase))][name] = 0
    return PhraseMatcher(classes)


def has_content(words: Sequence[str], lexicon: LanguageLexicon) -> bool:
    """Return whether any of `words` is an open-class word, which may belong to a request."""
    phrases = build_answer_matcher(lexicon).match_phrases(lexicon.to_lookup_keys(words))
    return any(phrase.classes.keys() <= OPEN_CLASSES for phrase in phrases)
