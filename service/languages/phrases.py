"""Accent folding, and exact and approximate phrase matching."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence

from rapidfuzz import fuzz


def fold_accents(word: str) -> str:
    """Return `word` case-folded and without accents, which typed text often omits."""
    if word.isascii():
        return word.lower()
    # Only this block holds accents: other combining marks are letters of their scripts.
    letters = unicodedata.normalize("NFD", word.casefold())
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def compute_match_score(
    pattern: Sequence[str], symbols: Sequence[str], min_score: float = 0
) -> float:
    """Return the largest fraction of `pattern` that occurs in order in a window of `symbols`.

    The window is as long as `pattern`. Both are sequences of letters or of phones. A score under
    `min_score` is returned as 0, which is faster.
    """
    # Without padding, `partial_ratio` gives a shorter window at either end a higher score.
    padding = " " * len(pattern)
    padded = (
        padding + symbols + padding if isinstance(symbols, str) else [*padding, *symbols, *padding]
    )
    return fuzz.partial_ratio(pattern, padded, score_cutoff=100 * min_score) / 100


class PhraseSet:
    """A set of phrases to match against accent-folded words."""

    def __init__(self, phrases: Collection[tuple[str, ...]]) -> None:
        self._phrases = frozenset(filter(None, phrases))
        self._first_words = {phrase[0] for phrase in self._phrases}
        self._max_phrase_length = max(map(len, self._phrases), default=0)

    @classmethod
    def from_text(cls, phrase_list: str) -> "PhraseSet":
        """Return the set of the comma-separated phrases in `phrase_list`, accent-folded."""
        return cls([tuple(fold_accents(phrase).split()) for phrase in phrase_list.split(",")])

    def __contains__(self, word: str) -> bool:
        return (word,) in self._phrases

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(sorted(self._phrases))

    def get_match_length(self, words: Sequence[str], start: int) -> int:
        """Return the length of the longest phrase at index `start` of `words`, or 0."""
        if not 0 <= start < len(words) or words[start] not in self._first_words:
            return 0
        window = tuple(words[start : start + self._max_phrase_length])
        return next((n for n in range(len(window), 0, -1) if window[:n] in self._phrases), 0)

    def find_spans(self, words: Sequence[str]) -> list[range]:
        """Return the longest match at each index of `words` that has one. Spans may overlap."""
        starts = (start for start, word in enumerate(words) if word in self._first_words)
        return [
            range(start, start + length)
            for start in starts
            if (length := self.get_match_length(words, start))
        ]

    def find_indices(self, words: Sequence[str]) -> set[int]:
        """Return the indices of the `words` that are part of a match."""
        return {index for span in self.find_spans(words) for index in span}

    def segment_words(self, words: Sequence[str]) -> Iterator[range]:
        """Yield consecutive spans that cover `words`: each a longest match, or one other word."""
        start = 0
        while start < len(words):
            stop = start + (self.get_match_length(words, start) or 1)
            yield range(start, stop)
            start = stop
