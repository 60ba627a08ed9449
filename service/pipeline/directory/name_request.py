"""Locates the part of an utterance that may be the name of a requested person."""

from collections.abc import Sequence
from dataclasses import dataclass

from callrouter.service.languages.phrases import PhraseSet, fold_accents
from callrouter.service.pipeline.directory.lexicon import load_directory_lexicon
from callrouter.service.redaction import MASK
from callrouter.service.redaction.triggers import load_introduction_lexicon

MAX_NAME_WORDS = 5  # a recognizer splits an unknown name into several words
MAX_UNCUED_WORDS = 7


@dataclass(frozen=True)
class NameRequest:
    words: Sequence[str]
    """The whole utterance."""
    name_span: range
    title: Sequence[str]
    has_cue: bool
    """The utterance asks for someone, or answers a question about a name."""

    @property
    def name_words(self) -> list[str]:
        return [fold_accents(self.words[index]) for index in self.name_span]


def find_name_request(
    words: Sequence[str], language: str, has_introduction: bool, expects_name: bool = False
) -> NameRequest | None:
    """Return where the redacted `words` may name a person, or None.

    Without a cue, the name must open a short utterance that cannot be the caller's introduction.
    """
    lexicon, folded = load_directory_lexicon(language), list(map(fold_accents, words))
    cues = lexicon.cues.find_spans(folded)
    name_start = cues[0].stop if cues else _skip_phrases(folded, 0, lexicon.lead_ins)
    start = _skip_phrases(folded, name_start, lexicon.titles, lexicon.personal_titles)
    if start == len(words) or words[start] == MASK:
        return None
    title = folded[name_start:start]
    if not cues and (
        len(words) - start > MAX_UNCUED_WORDS
        or (has_introduction and not title)
        or _may_be_introduction(folded[start:], language)
    ):
        return None
    limit = min(start + MAX_NAME_WORDS, len(words))
    ends = (i for i in range(start + 1, limit) if folded[i] in lexicon.terminators)
    return NameRequest(words, range(start, next(ends, limit)), title, bool(cues) or expects_name)


def has_introduction_marker(words: Sequence[str], language: str) -> bool:
    """Return whether `words` have a phrase that only an introduction explains: "name is"."""
    lexicon, folded = load_introduction_lexicon(language), list(map(fold_accents, words))
    markers = lexicon.explicit_openers, lexicon.partial_openers, lexicon.closers
    return any(each.find_spans(folded) for each in markers)


def _skip_phrases(words: Sequence[str], start: int, *phrase_sets: PhraseSet) -> int:
    while length := max(each.get_match_length(words, start) for each in phrase_sets):
        start += length
    return start


def _may_be_introduction(words: Sequence[str], language: str) -> bool:
    """Return whether `words` have any sign of an introduction, even one too weak to redact."""
    lexicon, directory_lexicon = (
        load_introduction_lexicon(language),
        load_directory_lexicon(language),
    )
    return bool(
        has_introduction_marker(words, language)
        or lexicon.ambiguous_openers.find_spans(words)
        or lexicon.request_starts.find_spans(words[:-2])
        or directory_lexicon.origins.find_spans(words[2:])
        or directory_lexicon.naming_phrases.find_spans(words[:-2])
        or directory_lexicon.name_nouns.find_spans(words)
    )
