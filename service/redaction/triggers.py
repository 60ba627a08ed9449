"""The word lists of redaction and of the introduction detector, for each language."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from callrouter.service.domain.fingerprint import get_language_code
from callrouter.service.languages import load_language_data
from callrouter.service.languages.phrases import PhraseSet

PhoneSequences = list[list[str]]


@dataclass(frozen=True)
class TriggerLexicon:
    number_triggers: PhraseSet
    """After these, even a short number is sensitive."""
    false_triggers: PhraseSet
    """Phrases that contain a number trigger or a cue but are not sensitive: "error code"."""
    credentials: PhraseSet
    """Cues that name a secret. Any words linked to them are sensitive."""
    other_cues: PhraseSet
    """Cues that only suggest a secret nearby: "log in"."""
    cue_phones: PhoneSequences
    """The pronunciations of long cues, if the language's phone names are known."""
    identifiers: PhraseSet
    """Not cues, but any words linked to them are sensitive: "account number"."""
    birth_triggers: PhraseSet
    linking_words: PhraseSet
    """Words between a trigger and its value: "is"."""
    change_verbs: PhraseSet
    change_prepositions: PhraseSet
    """Linking words only after one of `change_verbs`: "change my password to"."""
    modifier_starts: PhraseSet
    """These start a modifier between a trigger and its link: "my password for the app is"."""
    fillers: PhraseSet
    """Hesitations and conjunctions. A sensitive span may contain any number of them."""
    clause_starts: PhraseSet
    """These end a password."""
    function_words: PhraseSet
    credential_words: PhraseSet
    """Ordinary talk about credentials. These and `function_words` may be stored near a cue."""
    common_endings: re.Pattern[str]
    """A matching word starts a remark, not a password: "my password is expired"."""
    verb_endings: re.Pattern[str]
    """A matching word is common if a common word follows: "my password is giving me trouble"."""
    homophones: PhraseSet
    """Words that a recognizer substitutes for a digit."""
    not_numbers: PhraseSet
    """Words of this language that are numbers in another: "once"."""
    units: PhraseSet
    number_suffixes: PhraseSet
    """Letters besides `units` that are written directly after a number: "3rd"."""
    decimal_points: PhraseSet
    time_prefixes: PhraseSet
    """Words that may precede a time or a year."""
    time_suffixes: PhraseSet
    """Words that may follow a time."""
    appointments: PhraseSet
    months: PhraseSet
    ordinals: re.Pattern[str]
    date_connectors: PhraseSet
    at_signs: PhraseSet
    dots: PhraseSet
    symbols: PhraseSet
    """The names of symbols, as used in spelling."""
    biasing_phrases: str
    """Phrases added to the language model: a misrecognized trigger redacts nothing."""
    second_language: str
    """The other language in which callers are most likely to say digits."""
    numerals: dict[str, int]
    """Number words besides those that digits are spelled with."""
    multipliers: dict[str, int]

    def is_listed_word(self, word: str) -> bool:
        """Return whether the accent-folded `word` is a function word or talk about credentials."""
        return word in self.function_words or word in self.credential_words


@dataclass(frozen=True)
class IntroductionLexicon:
    explicit_openers: PhraseSet
    """A name follows these anywhere in an utterance: "my name is"."""
    partial_openers: PhraseSet
    """What a recognizer may leave of an explicit opener, at the start of an utterance."""
    ambiguous_openers: PhraseSet
    """A name or a request follows these: "this is"."""
    value_openers: PhraseSet
    """The ambiguous openers that, near a cue, may precede a secret."""
    closers: PhraseSet
    """These follow a name at the start of an utterance: "speaking"."""
    opener_phones: PhoneSequences
    greetings: PhraseSet
    titles: PhraseSet
    request_starts: PhraseSet
    """These end a name."""
    predicates: PhraseSet
    """After an opener, these start a request: "my name is misspelled"."""
    names: PhraseSet
    other_words: PhraseSet
    """With `names`, the training set of `NameClassifier`."""


_FIELD_PARSERS: dict[object, Callable[[str], object]] = {
    PhraseSet: PhraseSet.from_text,
    PhoneSequences: lambda text: [phones.split() for phones in text.split(",") if phones],
    re.Pattern[str]: re.compile,
}


@cache
def load_triggers(language: str) -> TriggerLexicon:
    """Return the trigger lexicon of `language`, or the English one if it has none."""
    return TriggerLexicon(**_load_fields(TriggerLexicon, language, "redaction"))


@cache
def load_introduction_lexicon(language: str) -> IntroductionLexicon:
    """Return the introduction lexicon of `language`, or the English one if it has none."""
    return IntroductionLexicon(**_load_fields(IntroductionLexicon, language, "introduction"))


def _load_fields(
    lexicon_type: type[TriggerLexicon | IntroductionLexicon], language: str, subject: str
) -> dict[str, Any]:
    data = dict(
        load_language_data(get_language_code(language), subject)
        or load_language_data("en", subject)
    )
    for field in fields(lexicon_type):
        if parse := _FIELD_PARSERS.get(field.type):
            data[field.name] = parse(data[field.name])
    return data
