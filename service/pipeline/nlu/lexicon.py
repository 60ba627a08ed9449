"""A language's lexicon: closed word classes, clause patterns and prototype sentences."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.languages import load_language_data
from callrouter.service.languages.phrases import PhraseSet, fold_accents
from callrouter.service.redaction import MASK

WordTuple = tuple[str, ...]

CustomPhrases = tuple[tuple[str, tuple[str, ...]], ...]
"""An operator's additional phrases, as (class name, phrases) pairs."""

_FIRST_VALUE_BY_CLASS = {"numbers": 0, "misheard": 0, "ordinals": 1}
"""Classes that are listed by value, and the value of their first entry."""
_CONNECTIVES = {
    "pivot",
    "addition",
    "contrast",
    "correction",
    "repair",
    "hesitation",
    "joiner",
    "opener",
    "binder",
    "backward",
}
_OVERRIDABLE_CLASSES = {*_CONNECTIVES, "empty", "unspecific", "misheard"}
"""Classes with no meaning as an answer. An operator may assign their phrases to another class."""


@dataclass(frozen=True)
class PhraseMatch:
    """A span of an utterance, and the closed classes that it belongs to."""

    start: int
    stop: int
    classes: Mapping[str, int]
    """The numeric value by class name (0 if not a number). Empty for a content word."""

    def has_class(self, *names: str) -> bool:
        return any(name in self.classes for name in names)

    @property
    def is_content(self) -> bool:
        return self.classes.keys() <= {"misheard"}


def contains_class(phrases: Sequence[PhraseMatch], *classes: str) -> bool:
    """Return whether any of `phrases` belongs to any of `classes`."""
    return any(phrase.has_class(*classes) for phrase in phrases)


class PhraseMatcher:
    """Segments words into phrases, and labels each with its classes."""

    def __init__(self, classes: Mapping[WordTuple, Mapping[str, int]]) -> None:
        self._classes = classes
        self._phrases = PhraseSet(classes)

    def match_phrases(self, keys: WordTuple) -> Iterator[PhraseMatch]:
        """Yield consecutive matches that cover `keys`. An unlisted word has no classes."""
        for span in self._phrases.segment_words(keys):
            classes = self._classes.get(keys[span.start : span.stop], {})
            yield PhraseMatch(span.start, span.stop, classes)


class LanguageLexicon:
    """A language's `nlu.toml`. For a language without one, it contains only the digits."""

    def __init__(self, language: str, custom_phrases: CustomPhrases = ()) -> None:
        self.language = language
        data = load_language_data(language, "nlu")
        self.prototypes = {
            category: self._parse_phrase_list(text)
            for category, text in data.get("prototypes", {}).items()
        }
        self._patterns = {name: re.compile(text) for name, text in data.get("patterns", {}).items()}
        phrase_lists = {"numbers": list("0123456789")} | data.get("phrases", {})
        self.classes: dict[str, dict[WordTuple, int]] = defaultdict(dict)
        for name, entry in phrase_lists.items():
            numbered = (
                enumerate(entry, _FIRST_VALUE_BY_CLASS[name])
                if name in _FIRST_VALUE_BY_CLASS
                else [(0, entry)]
            )
            for value, text in numbered:
                self.classes[name] |= dict.fromkeys(self._parse_phrase_list(text), value)
        reserved_phrases = {
            words
            for name in phrase_lists.keys() - _OVERRIDABLE_CLASSES
            for words in self.classes[name]
        }
        for name, phrases in custom_phrases:
            added = set(filter(None, map(self.tokenize_text, phrases))) - reserved_phrases
            self.classes[name] |= dict.fromkeys(sorted(added), 0)

        meanings: dict[WordTuple, dict[str, int]] = defaultdict(dict)
        connectives: dict[WordTuple, dict[str, int]] = defaultdict(dict)
        for name, values in self.classes.items():
            for words, value in values.items():
                table = connectives if name in _CONNECTIVES else meanings
                table[tuple(map(fold_accents, words))][name] = value
        meanings[(MASK,)]["unspecific"] = 0
        self._known_keys = {key for keys in (*meanings, *connectives) for key in keys}
        self._elisions = tuple(data.get("elisions", ()))
        self._phrase_matcher, self._connective_matcher = (
            PhraseMatcher(meanings),
            PhraseMatcher(connectives),
        )

    def tokenize_text(self, text: str) -> WordTuple:
        return tuple(normalize_text(text, self.language))

    def to_lookup_keys(self, words: Sequence[str]) -> WordTuple:
        """Return `words` without accents or elided articles: "l'agent" becomes "agent"."""
        keys = map(fold_accents, words)
        return tuple(
            key.partition("'")[2]
            if key not in self._known_keys and key.startswith(self._elisions)
            else key
            for key in keys
        )

    def match_phrases(self, words: Sequence[str]) -> list[PhraseMatch]:
        return list(self._phrase_matcher.match_phrases(self.to_lookup_keys(words)))

    def match_connectives(self, words: Sequence[str]) -> list[PhraseMatch]:
        return list(self._connective_matcher.match_phrases(self.to_lookup_keys(words)))

    def extract_content_words(self, words: Sequence[str]) -> WordTuple:
        """Return the lookup keys of the `words` that belong to no closed class."""
        keys = self.to_lookup_keys(words)
        return tuple(
            keys[p.start] for p in self._phrase_matcher.match_phrases(keys) if p.is_content
        )

    def matches_pattern(self, pattern_name: str, words: Sequence[str]) -> bool:
        """Return whether the regular expression `pattern_name` exists and occurs in `words`."""
        regex = self._patterns.get(pattern_name)
        return bool(regex and regex.search(" ".join(map(fold_accents, words))))

    def _parse_phrase_list(self, text: str) -> list[WordTuple]:
        return [words for phrase in text.split(",") if (words := self.tokenize_text(phrase))]


@lru_cache(maxsize=256)
def load_lexicon(language: str, custom_phrases: CustomPhrases = ()) -> LanguageLexicon:
    """Return the cached lexicon of `language`, extended with `custom_phrases`."""
    return LanguageLexicon(language, custom_phrases)
