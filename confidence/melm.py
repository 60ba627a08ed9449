"""MELM2, the maximum-entropy language model over words and labels (sections 3 and 4.2).

The softmax is factored: tokens fill a square grid by frequency, and P(token) is P(row) times
P(column given row). Both factors use the same predicates and are normalised exactly, so a step
costs the square root of the vocabulary size.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from callrouter.confidence.arrays import FloatingArray
from callrouter.confidence.maxent import Maxent, MaxentHistory
from callrouter.confidence.storage import storable
from callrouter.confidence.trees import SemanticTree

MAX_TOKENS = 64 * 64
VARIANCE = 1.5
MAX_DISTANCE = 6
"""Distances in words are clipped to this value."""

UNKNOWN = "[?]"


@dataclass(frozen=True)
class TokenEvent:
    token: str
    history: MaxentHistory
    word_index: int
    """Index of the word that the token's score is added to: for a label, its first or last word."""


def generate_events(tree: SemanticTree) -> Iterator[TokenEvent]:
    """Yield each token of `tree` after the root's begin label, with its context predicates."""
    before, previous, completed = "", "[", ""
    index = completed_at = 0
    parents = [(tree.label, 0)]
    for token, label in [*_flatten_tree(tree), ("]", None)]:
        parent, opened_at = parents[-1]
        inside, since = (
            min(index - opened_at, MAX_DISTANCE),
            min(index - completed_at, MAX_DISTANCE),
        )
        history = (
            "unigram",
            f"bigram {previous}",
            f"trigram {before} {previous}",
            f"L {parent}",
            f"LN {parent} {inside}",
            f"LNw {parent} {inside} {previous}",
            f"OM {completed} {since}",
        )
        yield TokenEvent(token, history, index - token.startswith("]"))
        before, previous = previous, token
        if label is None:
            index += 1
        elif token.startswith("["):
            parents.append((label, index))
        else:
            completed, completed_at = parents.pop()[0], index


def _flatten_tree(tree: SemanticTree) -> Iterator[tuple[str, str | None]]:
    for child in tree.children:
        if isinstance(child, SemanticTree):
            yield f"[{child.label}", child.label
            yield from _flatten_tree(child)
            yield f"]{child.label}", child.label
        else:
            yield f" {child}", None


@storable
@dataclass(frozen=True, eq=False)
class Melm:
    tokens: tuple[str, ...]
    """In descending frequency. Any other token is `UNKNOWN`."""
    rows: Maxent
    columns: Maxent

    @classmethod
    def train(cls, trees: Sequence[SemanticTree]) -> Melm:
        token_events = [event for tree in trees for event in generate_events(tree)]
        common = Counter(event.token for event in token_events).most_common(MAX_TOKENS - 1)
        tokens = (*(token for token, _ in common), UNKNOWN)
        token_ids = {token: token_id for token_id, token in enumerate(tokens)}
        side = math.ceil(math.sqrt(len(tokens)))
        cells = [divmod(token_ids.get(event.token, len(common)), side) for event in token_events]
        histories = [event.history for event in token_events]
        rows, columns = [row for row, _ in cells], [column for _, column in cells]
        return cls(
            tokens,
            Maxent.train(histories, rows, side, VARIANCE),
            Maxent.train(map(_condition_on_row, histories, rows), columns, side, VARIANCE),
        )

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    def predict_log_probabilities(
        self, histories: Sequence[MaxentHistory], tokens: Sequence[str]
    ) -> FloatingArray:
        """Return log P(token given history) for each pair.

        Unknown tokens share unused grid cells.
        """
        unknown, side = len(self.tokens) - 1, self.rows.weights.width
        rows, columns = np.divmod([self._token_ids.get(token, unknown) for token in tokens], side)
        indices = np.arange(len(tokens))
        row_histories = list(map(_condition_on_row, histories, rows.tolist()))
        log_probabilities: FloatingArray = (
            self.rows.predict_log_probabilities(histories)[indices, rows]
            + self.columns.predict_log_probabilities(row_histories)[indices, columns]
        )
        return log_probabilities

    def score_words(self, tree: SemanticTree) -> FloatingArray:
        """Return each word's log probability in `tree`, plus that of labels that begin or end at
        it.
        """
        *token_events, _ = generate_events(tree)
        log_probabilities = self.predict_log_probabilities(
            [e.history for e in token_events], [e.token for e in token_events]
        )
        return np.bincount([event.word_index for event in token_events], log_probabilities).astype(
            np.float64
        )


def _condition_on_row(history: MaxentHistory, row: int) -> MaxentHistory:
    prefix = f"{row} "
    return [prefix + predicate for predicate in history]
