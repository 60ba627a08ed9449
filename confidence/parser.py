"""The statistical classer, and the parser that builds on its output (sections 2 and 4.1).

The classer groups words into concepts, the innermost constituents of a tree. The parser reads
each concept as one token, chooses the root, and groups the tokens into the roles in between.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence.arrays import FloatingArray, log_softmax
from callrouter.confidence.lexicon import ConceptLexicon
from callrouter.confidence.maxent import Maxent
from callrouter.confidence.storage import storable
from callrouter.confidence.tagger import (
    EMPTY_STEP,
    Tagger,
    TaggerInput,
    steps_to_tree,
    tree_to_steps,
)
from callrouter.confidence.trees import SemanticTree

ROOT_VARIANCE = 2.0


def is_concept(tree: SemanticTree) -> bool:
    return all(isinstance(child, str) for child in tree.children)


@dataclass(frozen=True, eq=False)
class ParseResult:
    tree: SemanticTree
    tag_probabilities: FloatingArray
    """One per word, like `arc_probabilities`."""
    arc_probabilities: FloatingArray


@storable
@dataclass(frozen=True, eq=False)
class Classer:
    lexicon: ConceptLexicon
    tagger: Tagger

    @classmethod
    def train(cls, trees: Sequence[SemanticTree], lexicon: ConceptLexicon) -> Classer:
        sentences = [
            (_build_classer_input(t.words, lexicon), list(tree_to_steps(_remove_roles(t))))
            for t in trees
        ]
        return cls(lexicon, Tagger.train(sentences))

    def parse_words(self, words: Sequence[str]) -> ParseResult:
        tagged = self.tagger.tag(_build_classer_input(words, self.lexicon))
        return ParseResult(
            steps_to_tree("", words, [word.step for word in tagged]),
            np.array([word.tag_probability for word in tagged]),
            np.array([word.arc_probability for word in tagged]),
        )


@storable
@dataclass(frozen=True, eq=False)
class Parser:
    roots: tuple[str, ...]
    root_model: Maxent
    tagger: Tagger

    @classmethod
    def train(cls, trees: Sequence[SemanticTree], with_roles: Sequence[SemanticTree]) -> Parser:
        """Train the root model on `trees`, and the role tagger on `with_roles`."""
        roots = sorted({tree.label for tree in trees}) or [""]
        root_ids = {root: root_id for root_id, root in enumerate(roots)}
        root_model = Maxent.train(
            (["", *_get_token_texts(_remove_roles(tree))] for tree in trees),
            [root_ids[tree.label] for tree in trees],
            len(roots),
            ROOT_VARIANCE,
        )
        sentences = [
            (
                _build_parser_input(_remove_roles(tree), tree.label),
                list(tree_to_steps(_collapse_concepts(tree))),
            )
            for tree in with_roles
        ]
        return cls(tuple(roots), root_model, Tagger.train(sentences))

    def parse_concepts(self, classed: SemanticTree) -> ParseResult:
        """Parse the classer's tree. The words of a concept share its probabilities."""
        scores = self.root_model.compute_scores(
            [[text] for text in ("", *_get_token_texts(classed))]
        )
        root = int(scores.sum(axis=0).argmax())
        tagged = self.tagger.tag(_build_parser_input(classed, self.roots[root]))

        # Every arc leads to the root. The root's probability given only a token and its neighbours
        # measures their consistency with the sentence, even where there are no roles.
        local_scores = scores[0] + scores[1:]
        local_scores[1:] += scores[1:-1]
        local_scores[:-1] += scores[2:]
        root_probabilities = np.exp(log_softmax(local_scores)[:, root])

        lengths = [len(c.children) if isinstance(c, SemanticTree) else 1 for c in classed.children]
        return ParseResult(
            steps_to_tree(self.roots[root], classed.children, [token.step for token in tagged]),
            np.repeat([token.tag_probability for token in tagged], lengths),
            np.repeat(root_probabilities * [token.arc_probability for token in tagged], lengths),
        )


def _build_classer_input(words: Sequence[str], lexicon: ConceptLexicon) -> TaggerInput:
    return TaggerInput(words, list(tree_to_steps(lexicon.annotate("", words))))


def _build_parser_input(classed: SemanticTree, root: str) -> TaggerInput:
    return TaggerInput(_get_token_texts(classed), [EMPTY_STEP] * len(classed.children), root)


def _get_token_texts(classed: SemanticTree) -> list[str]:
    return [f"[{c.label}]" if isinstance(c, SemanticTree) else c for c in classed.children]


def _remove_roles(tree: SemanticTree) -> SemanticTree:
    """Return `tree` without its role constituents."""
    children: list[SemanticTree | str] = []
    for child in tree.children:
        is_role = isinstance(child, SemanticTree) and not is_concept(child)
        children += (
            _remove_roles(child).children
            if isinstance(child, SemanticTree) and is_role
            else [child]
        )
    return SemanticTree(tree.label, tuple(children))


def _collapse_concepts(tree: SemanticTree) -> SemanticTree:
    """Return `tree` with each concept replaced by one token."""
    children = (
        child
        if isinstance(child, str)
        else child.label
        if is_concept(child)
        else _collapse_concepts(child)
        for child in tree.children
    )
    return SemanticTree(tree.label, tuple(children))
