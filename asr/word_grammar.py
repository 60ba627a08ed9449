"""Finite-state grammars: language models for answers with a known structure."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

ANY_WORD = "*"
"""On an arc, matches each common word. Only a `TaggedGrammar` includes its own words in those."""
EPSILON = ""
"""On an arc, matches no word. A state has at most one such arc, without a tag, and in no cycle."""


class GrammarArc(NamedTuple):
    source: int
    word: str
    cost: float
    """The negative natural logarithm of the arc's probability."""
    target: int
    tag: str = ""
    """The output in a `TaggedGrammar`. It has no white space."""


class WordGrammar(list[list[str]]):
    """A weighted acceptor over words. States are numbered from 0, the start state.

    It is also its vocabulary as one-word `Sentences`, so a recognizer that cannot compile a grammar
    is biased towards its words.
    """

    def __init__(self, arcs: Iterable[GrammarArc], final_costs: Mapping[int, float]) -> None:
        self.arcs = tuple(arcs)
        self.final_costs = final_costs
        words = {arc.word for arc in self.arcs} - {ANY_WORD, EPSILON}
        super().__init__([word] for word in sorted(words))


class TaggedGrammar(WordGrammar):
    """A transducer from words to the tags of its arcs, like a grammar with SRGS semantic tags.

    A recognition has only `alternatives`, with tags in place of words. So they compare meanings:
    each sequence of tags occurs once, with the score of its best wording.
    """
