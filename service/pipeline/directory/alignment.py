"""Approximate search among many short sequences of letters or phones.

A bit-parallel longest common subsequence (Hyyrö, 2004) selects candidates from all sequences, and
a weighted alignment scores the candidates. Both are vectorized over the sequences.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SYMBOLS = 32
"""Longer sequences are truncated to the width of the bit vectors."""
MATCH_SCORE, SIMILAR_SCORE, VOWEL_SCORE, MISMATCH_SCORE = 2.0, 0.5, -0.3, -1.5
GAP_PENALTY = 1.3
UNALIGNED_PENALTY = 0.7
"""For each symbol of the spoken name before or after the alignment."""

_VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW", "a e i o u y"
_SIMILAR_SYMBOLS = (
    "P T K, B D G, P B, T D, K G, F TH S, V DH Z, F V, B V, D DH, F P, T TH, S Z, S SH, "
    "SH CH JH ZH, T CH, D JH, M N NG, L W OW, R ER, Y IY, W UW, IY IH EY, IH EH AH, EH AE EY, "
    "AA AO AH, AA AE AW AY, AO OW OY, UH UW OW, AH ER UH, AH OW, c k q, c s z, i y, f v, m n, g j"
)
"""Groups of CMU phones, or of letters, that differ in one feature or can spell one sound."""

AlignmentScores = NDArray[np.float32]
Indices = NDArray[np.intp]


class Query(NamedTuple):
    symbols: Sequence[str]
    name_span: range
    """The symbols that are believed to be the name. An alignment may extend past them."""


class SequenceIndex:
    def __init__(self, sequences: Sequence[Sequence[str]]) -> None:
        sequences = [each[:MAX_SYMBOLS] for each in sequences]
        self._alphabet = sorted(set(chain.from_iterable(sequences)))
        self._codes = {symbol: code for code, symbol in enumerate(self._alphabet)}
        self.lengths = np.fromiter(map(len, sequences), np.intp)
        is_symbol = np.arange(MAX_SYMBOLS) < self.lengths[:, None]
        self._sequences = np.zeros(is_symbol.shape, np.int16)
        self._sequences[is_symbol] = [self._codes[each] for each in chain.from_iterable(sequences)]
        # Bit `column` of a mask is set where the sequence has the mask's symbol.
        self._masks = np.zeros((len(self._alphabet), len(sequences)), np.uint32)
        for column in range(MAX_SYMBOLS):
            rows = np.flatnonzero(is_symbol[:, column])
            self._masks[self._sequences[rows, column], rows] |= np.uint32(1 << column)
        self._substitution_scores = _build_substitution_scores(self._alphabet)

    def estimate_scores(self, query: Query) -> AlignmentScores:
        """Return a rough score of every sequence, from its longest common subsequence."""
        state = np.full(len(self.lengths), 2**MAX_SYMBOLS - 1, np.uint32)
        for symbol in query.symbols[: query.name_span.stop]:
            if symbol in self._codes:
                matches = state & self._masks[self._codes[symbol]]
                state = (state + matches) | (state - matches)
        return np.asarray(3 * np.bitwise_count(~state) - self.lengths, np.float32)

    def compute_scores(self, query: Query, rows: Indices) -> AlignmentScores:
        """Return the log-odds score of the best alignment with `query` of each of `rows`."""
        unknown = len(self._alphabet)
        codes = [self._codes.get(symbol, unknown) for symbol in query.symbols]
        substitutions, lengths = self._substitution_scores[:, codes], self.lengths[rows]
        positions, span = np.arange(len(codes) + 1), query.name_span
        gaps = GAP_PENALTY * positions
        skipped = UNALIGNED_PENALTY * (positions.clip(span.start, span.stop) - span.start)
        scores = np.zeros(len(rows), np.float32)
        best = np.tile(-skipped, (len(rows), 1))
        for column in range(lengths.max(initial=0)):
            diagonal = best[:, :-1] + substitutions[self._sequences[rows, column]]
            best -= GAP_PENALTY
            np.maximum(best[:, 1:], diagonal, out=best[:, 1:])
            best = np.maximum.accumulate(best + gaps, axis=1) - gaps
            is_finished = lengths == column + 1
            scores[is_finished] = (best[is_finished] + skipped - skipped[-1]).max(axis=1)
        return scores


def _build_substitution_scores(alphabet: Sequence[str]) -> AlignmentScores:
    """Return the score of each pair of symbols. The last column is for a symbol of neither."""
    scores = np.full((len(alphabet), len(alphabet) + 1), MISMATCH_SCORE, np.float32)
    for groups, score in (_VOWELS, VOWEL_SCORE), (_SIMILAR_SYMBOLS.split(","), SIMILAR_SCORE):
        for group in groups:
            codes = [alphabet.index(each) for each in group.split() if each in alphabet]
            scores[np.ix_(codes, codes)] = score
    np.fill_diagonal(scores, MATCH_SCORE)
    return scores
