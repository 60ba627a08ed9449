"""The parts of an operator's text that callers may say without redaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

from callrouter.service.languages.phrases import fold_accents


@dataclass(frozen=True)
class Allowlist:
    numbers: frozenset[str] = frozenset()
    """Short numbers, as digits: "1099"."""
    words: frozenset[str] = frozenset()
    """Accent-folded words, which may be stored near a cue."""
    bigrams: frozenset[tuple[str, str]] = frozenset()
    """Adjacent `words`. A token such as "W2" is stored in spoken form, as "w two"."""
    has_router_words: bool = False
    """Whether `words` include a router's own, so that any other word is unknown to that router."""

    @classmethod
    def from_sentences(
        cls, sentences: Iterable[Sequence[str]], numbers: Iterable[str] = ()
    ) -> Self:
        """Return the allowlist of `numbers` and the words of the normalized `sentences`."""
        folded = [list(map(fold_accents, words)) for words in sentences]
        return cls(
            frozenset(numbers),
            frozenset(chain.from_iterable(folded)),
            frozenset(chain.from_iterable(map(pairwise, folded))),
        )

    def contains_phrase(self, words: Sequence[str]) -> bool:
        """Return whether the operator has used each adjacent pair of `words`."""
        return self.bigrams.issuperset(pairwise(map(fold_accents, words)))


EMPTY_ALLOWLIST = Allowlist()
