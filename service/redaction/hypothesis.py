"""One recognition hypothesis of an utterance, and the mapping of its words to another's."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Self

from callrouter.asr.recognition import Phone, Word
from callrouter.service.redaction.token_sequence import TokenSequence, group_consecutive

TIME_MARGIN_SECONDS = 0.1
"""Words and phones come from separate decoding passes, whose boundaries differ slightly."""


@dataclass(frozen=True)
class RedactionInput:
    language: str
    words: Sequence[Word]
    phones: Sequence[Phone] = ()
    confidences: Sequence[float] = ()
    """The calibrated probability of each word. Empty for typed text."""

    @classmethod
    def from_text(cls, words: Sequence[str], language: str) -> Self:
        """Return the hypothesis for typed `words`, with each word's index as its start time."""
        return cls(language, [Word(word, i, i + 1, 1.0) for i, word in enumerate(words)])

    @cached_property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @cached_property
    def phone_symbols(self) -> list[str]:
        return [phone.symbol for phone in self.phones]

    @cached_property
    def sequence(self) -> TokenSequence:
        return TokenSequence(self.texts, self.language, self.confidences)

    def find_overlapping_indices(self, start: float, end: float) -> list[int]:
        """Return the indices of the words that overlap the time from `start` to `end`."""
        return [i for i, word in enumerate(self.words) if word.end > start and word.start < end]

    def project_indices(self, source: "RedactionInput", source_indices: Set[int]) -> set[int]:
        """Return the indices of the words that correspond to `source_indices` in `source`.

        Words on which both hypotheses agree are aligned by text, and all others by time.
        """
        if source is self or not source_indices:
            return set(source_indices)
        matcher = SequenceMatcher(None, self.texts, source.texts, autojunk=False)
        aligned_indices = {
            block.a + offset: block.b + offset
            for block in matcher.get_matching_blocks()
            for offset in range(block.size)
        }
        indices = {index for index, other in aligned_indices.items() if other in source_indices}
        for span in group_consecutive(source_indices):
            start, end = source.words[span.start].start, source.words[span.stop - 1].end
            overlapping_indices = self.find_overlapping_indices(start, end)
            indices.update(index for index in overlapping_indices if index not in aligned_indices)
        return indices
