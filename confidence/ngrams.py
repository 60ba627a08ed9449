"""Word features from forward and backward trigram language models.

A recognition error usually resembles the correct word. The features therefore include a word's
probability relative to similarly spelled vocabulary words in the same context.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from callrouter.confidence.arrays import FloatingArray, IntegerArray, SparseTable
from callrouter.confidence.storage import storable
from callrouter.kneser_ney import count_trigrams, discount_counts

MAX_WORDS = 6_000
DISCOUNT = 0.8
BOUNDARY, UNKNOWN = 0, 1
CHARACTER_VECTOR_SIZE = 128
SIMILARITY_WEIGHT = 8.0


@storable
@dataclass(frozen=True, eq=False)
class Trigrams:
    """An interpolated Kneser-Ney trigram model over word ids."""

    unigrams: FloatingArray
    bigrams: SparseTable
    trigrams: SparseTable

    @classmethod
    def train(cls, sentences: Sequence[Sequence[int]], size: int) -> Trigrams:
        (words, counts), *higher_orders = count_trigrams(sentences, BOUNDARY, size)
        unigrams = np.bincount(words, counts, size) + 0.5
        bigrams, trigrams = (
            SparseTable.from_cells(keys // size, keys % size, counts.astype(np.float32), size)
            for keys, counts in higher_orders
        )
        return cls((unigrams / unigrams.sum()).astype(np.float32), bigrams, trigrams)

    def predict(self, word_ids: IntegerArray) -> tuple[FloatingArray, list[FloatingArray]]:
        """Return the word distribution at each index of `word_ids`, and the observed
        n-gram counts.
        """
        padded = np.concatenate(([BOUNDARY, BOUNDARY], word_ids))
        previous, size = padded[1:-1], len(self.unigrams)
        probabilities = self.unigrams[None]
        ngram_counts: list[FloatingArray] = []
        for table, keys in (self.bigrams, previous), (self.trigrams, padded[:-2] * size + previous):
            indices, words, counts = table.get_cells(keys)
            discounted, backoff_weights = discount_counts(counts, indices, DISCOUNT, len(keys))
            probabilities = probabilities * backoff_weights[:, None].astype(np.float32)
            probabilities[indices, words] += discounted
            observed = np.bincount(indices, counts * (words == word_ids[indices]), len(keys))
            ngram_counts.append(observed.astype(np.float32))
        return probabilities, ngram_counts


@storable
@dataclass(frozen=True, eq=False)
class BidirectionalTrigramModel:
    words: tuple[str, ...]
    counts: IntegerArray
    """Counts of `BOUNDARY` (the number of sentences), of `UNKNOWN`, and then of each word."""
    forward: Trigrams
    backward: Trigrams

    @classmethod
    def train(cls, sentences: Sequence[Sequence[str]]) -> BidirectionalTrigramModel:
        common = Counter(word for words in sentences for word in words).most_common(MAX_WORDS)
        words = tuple(word for word, _ in common)
        word_ids = _assign_word_ids(words)
        encoded = [[word_ids.get(word, UNKNOWN) for word in sentence] for sentence in sentences]
        counts = np.array([len(sentences), 0, *(count for _, count in common)])
        backward = Trigrams.train([sentence[::-1] for sentence in encoded], len(counts))
        return cls(words, counts, Trigrams.train(encoded, len(counts)), backward)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return _assign_word_ids(self.words)

    @cached_property
    def _character_vectors(self) -> FloatingArray:
        return np.ascontiguousarray(_embed_characters(("", "", *self.words)).T)

    def compute_features(self, words: Sequence[str]) -> dict[str, FloatingArray]:
        """Return the n-gram feature columns for `words`."""
        word_ids = np.array([self._word_ids.get(word, UNKNOWN) for word in words])
        observed = np.arange(len(words)), word_ids
        forward, left_counts = self.forward.predict(word_ids)
        backward, right_counts = self.backward.predict(word_ids[::-1])
        backward = backward[::-1]

        cloze_scores = forward * backward
        cloze_scores /= self.forward.unigrams
        similarity = _embed_characters(words) @ self._character_vectors
        similarity[observed] = 0
        competitor_scores = np.exp(SIMILARITY_WEIGHT * (similarity - 1)) * cloze_scores
        competitor_scores[observed] = 0
        return {
            "count": np.log1p(self.counts[word_ids]),
            "left pair": np.log1p(left_counts[0]),
            "left triple": np.log1p(left_counts[1]),
            "right pair": np.log1p(right_counts[0][::-1]),
            "right triple": np.log1p(right_counts[1][::-1]),
            "forward": np.log(forward[observed]),
            "backward": np.log(backward[observed]),
            "lift": np.log(cloze_scores[observed] / self.backward.unigrams[word_ids]),
            "gap": np.log(cloze_scores[observed] / cloze_scores.sum(axis=1)),
            "rivals": np.log(competitor_scores.sum(axis=1) / cloze_scores[observed]),
            "likeness": similarity[observed[0], competitor_scores.argmax(axis=1)],
        }


def _assign_word_ids(words: Sequence[str]) -> dict[str, int]:
    return {word: word_id for word_id, word in enumerate(words, start=UNKNOWN + 1)}


def _embed_characters(words: Sequence[str]) -> FloatingArray:
    """Return a unit vector of hashed character unigrams and bigrams for each of `words`."""
    vectors = np.zeros((len(words), CHARACTER_VECTOR_SIZE), np.float32)
    for vector, word in zip(vectors, words, strict=True):
        ngrams = [*word, *map(str.__add__, f" {word}", f"{word} ")]
        vector[[zlib.crc32(ngram.encode()) % CHARACTER_VECTOR_SIZE for ngram in ngrams]] = 1
    vectors /= np.sqrt(vectors.sum(axis=1, keepdims=True))
    return vectors
