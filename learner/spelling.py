"""Spelling correction against the vocabulary of a router's examples.

The encoder splits "refnud" into three meaningless tokens. A general dictionary would introduce
errors, such as "debit" to "debut" and "wifi" to "wife".
"""

from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from zlib import crc32

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.ranker import IndexArray

_WORD_LENGTHS = range(3, 21)
_MAX_CORRECTIONS = 12
"""Maximum unknown words examined per request, which bounds the cost of random input."""


class SpellingCorrector:
    """The words of each destination's examples, as hashes."""

    def __init__(self) -> None:
        self._classes_by_word: dict[int, set[int]] = {}

    def add_words(self, words: Sequence[str], destination: int) -> None:
        for word in words:
            self._classes_by_word.setdefault(_hash_word(word), set()).add(destination)

    def correct_spelling(self, words: Sequence[str], candidates: Sequence[str]) -> tuple[str, ...]:
        """Return `words`, replacing unknown `candidates` by example words at edit distance 1."""
        unknown = [
            w
            for w in candidates
            if len(w) in _WORD_LENGTHS and w.isalpha() and not self._count_classes(w)
        ]
        corrections = {
            word: max(_generate_edits(word), key=self._count_classes)
            for word in list(dict.fromkeys(unknown))[:_MAX_CORRECTIONS]
        }
        return tuple(corrections.get(word, word) for word in words)

    def remap_classes(self, class_indices: IndexArray) -> None:
        new: list[int] = class_indices.tolist()
        remapped = {
            word: {new[old] for old in classes} - {-1}
            for word, classes in self._classes_by_word.items()
        }
        self._classes_by_word = {word: classes for word, classes in remapped.items() if classes}

    def save(self) -> Arrays:
        pairs = sorted(
            (word, class_index)
            for word, classes in self._classes_by_word.items()
            for class_index in classes
        )
        words, classes = np.array(pairs, np.uint32).reshape(-1, 2).T
        return {"example words": words, "example word users": classes}

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        words = checkpoint.read_array("example words", np.uint32, (None,))
        classes = checkpoint.read_array(
            "example word users", np.uint32, (len(words),), 0, class_count - 1
        )
        for word, class_index in zip(words.tolist(), classes.tolist(), strict=True):
            self._classes_by_word.setdefault(word, set()).add(class_index)

    def _count_classes(self, word: str) -> int:
        return len(self._classes_by_word.get(_hash_word(word), ()))


def _generate_edits(word: str) -> Iterator[str]:
    """Yield `word`, then every string at edit distance 1 that keeps its first letter."""
    yield word
    for index in range(1, len(word) + 1):
        start, rest = word[:index], word[index:]
        yield start + rest[1:2] + rest[:1] + rest[2:]
        yield start + rest[1:]
        for letter in ascii_lowercase:
            yield start + letter + rest
            yield start + letter + rest[1:]


def _hash_word(word: str) -> int:
    return crc32(word.encode())
