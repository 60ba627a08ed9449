"""Grapheme-to-phoneme (G2P) conversion, trained on the Vosk model's lexicon.

It is a joint-sequence model (Bisani and Ney, 2008): an n-gram model of graphones, each a letter
paired with zero to two phones. Training on the lexicon matches the model's language, phone set and
licence, and needs no further download.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from callrouter.asr.kaldi.arrays import FloatArray, IntArray, find_sorted
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel

ORDER = 6
MAX_GRAPHONES = 600
MAX_NGRAMS = 400_000
BEAM = 24
MAX_WORD_LETTERS = 30
_MIN_LETTER_FREQUENCY = 1e-4
"""Rarer letters, such as accented ones in English, have too little training data."""
_EM_ITERATIONS, _SAMPLE_STRIDE = 4, 10
"""Alignments are learned on a sample, and then made for all words."""

PhoneSequence = tuple[int, ...]
"""Base (position-independent) phone ids, numbered from 1."""


@dataclass(frozen=True)
class G2pModel:
    graphones: IntArray
    """Rows of a letter's code point and two phones, 0 for none. Row `BOUNDARY` is all 0."""
    model: NgramModel

    @classmethod
    def train(cls, entries: Iterable[tuple[str, PhoneSequence]]) -> Self:
        """Return a model trained on `entries`, which are (word, pronunciation) pairs."""
        shapes = defaultdict(list)
        for word, base_phones in entries:
            if word.replace("'", "").isalpha() and len(base_phones) <= 2 * len(word):
                shapes[len(word), len(base_phones)].append([*map(ord, word), *base_phones])
        groups = [np.hsplit(np.array(rows), [length]) for (length, _), rows in shapes.items()]
        alphabet = np.unique(np.concatenate([letters.ravel() for letters, _ in groups]))
        count = max(base_phones.max() for _, base_phones in groups) + 1
        groups = [
            [np.searchsorted(alphabet, letters), base_phones] for letters, base_phones in groups
        ]

        sample = [[part[::_SAMPLE_STRIDE] for part in group] for group in groups]
        scores = _initialize_scores(sample, (len(alphabet), count, count))
        for chosen in [sample] * _EM_ITERATIONS + [groups]:
            aligned = [
                _align_graphones(letters, base_phones, scores) for letters, base_phones in chosen
            ]
            counts = np.bincount(np.concatenate(aligned, axis=None), minlength=scores.size)
            scores = np.log(counts.reshape(scores.shape) + 0.01)

        by_letter = counts.reshape(len(alphabet), -1)
        by_letter[by_letter.sum(axis=1) < _MIN_LETTER_FREQUENCY * counts.sum()] = 0
        kept = np.sort(np.argsort(-counts)[: min(MAX_GRAPHONES, np.count_nonzero(counts))])
        tokens = np.zeros(scores.size, np.int64)
        tokens[kept] = 1 + np.arange(len(kept))
        rows = (tokens[words][tokens[words].all(axis=1)] for words in aligned)
        text = np.concatenate([[BOUNDARY], *(np.pad(r, ((0, 0), (0, 1))) for r in rows)], axis=None)
        letter, first, second = np.unravel_index(kept, scores.shape)
        graphones = np.pad(np.column_stack([alphabet[letter], first, second]), ((1, 0), (0, 0)))
        return cls(graphones, NgramModel.estimate(text, len(graphones), ORDER).prune(MAX_NGRAMS))

    def predict_pronunciations(self, word: str) -> list[tuple[PhoneSequence, float]]:
        """Return (phones, probability) pairs for `word`, best first; empty for another script."""
        letters = np.array([ord(letter) for letter in self._fold_accents(word)])
        if (
            len(letters) > MAX_WORD_LETTERS
            or not find_sorted(letters, self.graphones[:, 0])[0].all()
        ):
            return []
        radix = self.model.radix
        paths, histories, beam_probabilities = (
            np.zeros((1, 0), int),
            np.array([BOUNDARY]),
            np.ones(1),
        )
        for index, letter in enumerate([*letters, 0]):
            options = np.arange(*np.searchsorted(self.graphones[:, 0], [letter, letter + 1]))
            keys = (histories[:, None] * radix + options).ravel()
            probabilities = beam_probabilities.repeat(
                len(options)
            ) * self.model.compute_probabilities(keys, min(index + 1, ORDER - 1))
            best = np.argsort(-probabilities)[:BEAM]
            paths = np.column_stack([paths[best // len(options)], options[best % len(options)]])
            histories, beam_probabilities = (
                keys[best] % radix ** (ORDER - 1),
                probabilities[best] / probabilities[best].sum(),
            )
        pronunciations: defaultdict[PhoneSequence, float] = defaultdict(float)
        for phones, probability in zip(
            self.graphones[paths, 1:], beam_probabilities.tolist(), strict=True
        ):
            if base_phones := tuple(phones[phones > 0].tolist()):
                pronunciations[base_phones] += probability
        return sorted(pronunciations.items(), key=lambda candidate: -candidate[1])

    def _fold_accents(self, word: str) -> str:
        """Return `word` without the accents that are not in the model's alphabet."""
        known = self.graphones[:, 0]
        return "".join(c if ord(c) in known else unicodedata.normalize("NFD", c)[0] for c in word)


def _initialize_scores(groups: list[list[IntArray]], shape: tuple[int, int, int]) -> FloatArray:
    """Return initial log-probabilities, from the words with as many phones as letters."""
    single_phone = np.ones(shape[:2])
    for letters, base_phones in groups:
        if letters.shape == base_phones.shape:
            np.add.at(single_phone, (letters, base_phones), 1)
    single_phone /= single_phone.sum(axis=1, keepdims=True)
    probabilities = (single_phone[:, :, None] + single_phone[:, None, :]) / 1000
    probabilities[:, :, 0], probabilities[:, 0, 0] = single_phone, 0.1
    return np.asarray(np.log(probabilities))


def _align_graphones(letters: IntArray, base_phones: IntArray, scores: FloatArray) -> IntArray:
    """Each letter's likeliest graphone, as an index into `scores`, for words of one shape."""
    words, length = letters.shape
    last = np.pad(base_phones, ((0, 0), (1, 0)))
    # The graphone offset if a letter emits 0, 1 or 2 phones, indexed by the phones emitted so far.
    emissions = np.array(
        [0 * last, last * scores.shape[2], np.roll(last, 1, 1) * scores.shape[2] + last]
    )
    best = np.full((words, last.shape[1] + 2), -np.inf)
    best[:, 2] = 0
    backpointers = []
    for letter in letters.T:
        before = np.array([best[:, 2:], best[:, 1:-1], best[:, :-2]])
        totals = before + scores.take(letter[:, None] * scores[0].size + emissions)
        backpointers.append(totals.argmax(axis=0))
        best[:, 2:] = totals.max(axis=0)
    aligned, rows, end = (
        letters * scores[0].size,
        np.arange(words),
        np.full(words, base_phones.shape[1]),
    )
    for index in reversed(range(length)):
        phone_counts = backpointers[index][rows, end]
        aligned[:, index] += emissions[phone_counts, rows, end]
        end -= phone_counts
    return np.asarray(aligned)
