"""An utterance's tokens, with the annotations that all PII detectors share."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from callrouter.service.languages.phrases import fold_accents
from callrouter.service.redaction.numerals import get_numeral_parser
from callrouter.service.redaction.triggers import load_triggers

MASK = "#"

LOW_CONFIDENCE_THRESHOLD = 0.6
TRIGGER_WINDOW = 8  # words from "pin" to its number, as in "pin for my new debit card is"


def group_consecutive(indices: Iterable[int]) -> list[range]:
    """Return the maximal ranges of consecutive `indices`, in order."""
    index_set = set(indices)
    starts = sorted(index for index in index_set if index - 1 not in index_set)
    stops = sorted(index + 1 for index in index_set if index + 1 not in index_set)
    return list(map(range, starts, stops))


class TokenSequence:
    def __init__(
        self, words: Sequence[str], language: str, confidences: Sequence[float] = ()
    ) -> None:
        self.words = [fold_accents(word) for word in words]
        self.confidences = confidences
        self.is_speech = bool(confidences)
        self.triggers = load_triggers(language)
        self._numerals = get_numeral_parser(language)
        self.low_confidence_indices = {
            index
            for index, confidence in enumerate(confidences)
            if confidence < LOW_CONFIDENCE_THRESHOLD
        }
        self.number_indices = self._numerals.find_indices(self.words)
        self.filler_indices = self.triggers.fillers.find_indices(self.words) - self.number_indices
        self.link_indices = self.triggers.linking_words.find_indices(self.words)
        self._trigger_indices = self.triggers.number_triggers.find_indices(self.words)
        self._trigger_indices -= self.triggers.false_triggers.find_indices(self.words)

    @cached_property
    def cue_indices(self) -> set[int]:
        """The indices of the credential cues that are spelled as in the lexicon."""
        cue_sets = self.triggers.credentials, self.triggers.other_cues
        return set().union(*(cues.find_indices(self.words) for cues in cue_sets))

    def get_word(self, index: int) -> str:
        """Return the word at `index`, or "" if it is out of range."""
        return self.words[index] if 0 <= index < len(self.words) else ""

    def parse_groups(self, span: range) -> list[int]:
        return self._numerals.parse_groups(self.words[span.start : span.stop])

    def to_digits(self, span: range) -> str:
        return self._numerals.to_digits(self.words[span.start : span.stop])

    def is_listed_word(self, index: int) -> bool:
        """Return whether the word at `index` is a function word or talk about credentials."""
        return self.triggers.is_listed_word(self.get_word(index))

    def is_common_word(self, index: int) -> bool:
        """Return whether the word at `index` is listed, or inflected like an ordinary word."""
        word, triggers = self.get_word(index), self.triggers
        return bool(
            self.is_listed_word(index)
            or word in triggers.credentials
            or triggers.common_endings.fullmatch(word)
            or (self.is_listed_word(index + 1) and triggers.verb_endings.fullmatch(word))
        )

    def follows_trigger(self, span: range) -> bool:
        return not self._trigger_indices.isdisjoint(range(span.start - TRIGGER_WINDOW, span.start))

    def precedes_trigger(self, span: range) -> bool:
        return not self._trigger_indices.isdisjoint(
            range(span.stop, span.stop + TRIGGER_WINDOW // 2)
        )

    def is_linked_to_trigger(self, span: range) -> bool:
        """Return whether a trigger labels `span`: "pin 42", "my pin is 42" or "42 is my pin"."""
        if span.stop in self.link_indices and self.precedes_trigger(span):
            return True
        before = span.start - 1
        while before in self.filler_indices and before not in self.link_indices:
            before -= 1
        if (
            before in self.link_indices
            or self.get_word(before) in self.triggers.change_prepositions
        ):
            return self.follows_trigger(range(before, span.stop))
        return before in self._trigger_indices
