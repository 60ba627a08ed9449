"""The words around a requested name, for each language."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.languages import load_language_data
from callrouter.service.languages.phrases import PhraseSet


@dataclass(frozen=True)
class DirectoryLexicon:
    cues: PhraseSet
    """A person or a department follows these: "speak to"."""
    carriers: PhraseSet
    """What commonly precedes a cue: "can I"."""
    lead_ins: PhraseSet
    """These may precede a name that has no cue: "hello", "I need"."""
    titles: PhraseSet
    personal_titles: PhraseSet
    """The titles that only a name can follow: "mister", but not "doctor"."""
    terminators: PhraseSet
    """These end a name: "please", "in"."""
    presence_phrases: PhraseSet
    """After a name, these ask whether that person is present: "available"."""
    origins: PhraseSet
    """After a name that has no cue, these mark it as the caller's own: "from"."""
    extension_words: PhraseSet
    answer_fillers: PhraseSet
    """These may surround the words that select a person: "the one in"."""
    suffixes: PhraseSet
    """These follow a written name, and are not spoken: "Jr"."""
    placeholder: PhraseSet
    """The one phrase that can stand for any name: "someone"."""
    naming_phrases: PhraseSet
    """A name right after these may be the caller's own: "under", "call me"."""
    name_nouns: PhraseSet
    """So may any name in an utterance with these: "Ann Lee is the name"."""


@cache
def load_directory_lexicon(language: str) -> DirectoryLexicon:
    """Return the lexicon of `language`, or the English one if it has none."""
    data = _load_data(language)
    return DirectoryLexicon(**{name: PhraseSet.from_text(text) for name, text in data.items()})


def list_spoken_phrases(language: str, *names: str) -> list[tuple[str, ...]]:
    """Return the phrases of the lexicon's fields `names`, with their accents, as recognized."""
    data = _load_data(language)
    phrases = (phrase for name in names for phrase in data[name].split(","))
    return [tuple(normalize_text(phrase, language)) for phrase in phrases]


def _load_data(language: str) -> Mapping[str, str]:
    return load_language_data(language, "directory") or load_language_data("en", "directory")


def order_name(name: str, language: str) -> str:
    """Return the written `name` in spoken order: "Mary Snow" for "Snow, Mary, PhD"."""
    suffixes = load_directory_lexicon(language).suffixes
    parts = (part.strip() for part in name.split(","))
    kept = [part for part in parts if part.lower().replace(".", "") not in suffixes]
    return " ".join(kept[1:] + kept[:1]).strip() or name


@cache
def collect_phrase_words(language: str) -> frozenset[str]:
    """Return the words of all phrases in the lexicon of `language`."""
    phrases = list_spoken_phrases(language, *_load_data(language))
    return frozenset(word for phrase in phrases for word in phrase)
