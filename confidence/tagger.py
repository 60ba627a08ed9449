"""The left-to-right beam search tagger that the classer and the parser share.

A tree is encoded as one (tag, arc) step per token. The tag lists the constituents above the token.
The arc is the number of them that begin at the token.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence.arrays import log_softmax
from callrouter.confidence.maxent import Maxent
from callrouter.confidence.storage import storable
from callrouter.confidence.trees import SemanticTree

TagStep = tuple[tuple[str, ...], int]
EMPTY_STEP: TagStep = ((), 0)

BEAM_WIDTH = 4
VARIANCE = 4.0


def tree_to_steps(tree: SemanticTree, tag: tuple[str, ...] = (), arc: int = 0) -> Iterator[TagStep]:
    """Yield one (tag, arc) step for each word of `tree`."""
    for child in tree.children:
        if isinstance(child, SemanticTree):
            yield from tree_to_steps(child, (*tag, child.label), arc + 1)
        else:
            yield tag, arc
        arc = 0


def steps_to_tree(
    root: str, leaves: Sequence[SemanticTree | str], steps: Sequence[TagStep], depth: int = 0
) -> SemanticTree:
    """Return the `root` tree that `steps` encode over `leaves`: the inverse of `tree_to_steps`."""
    children: list[SemanticTree | str] = []
    first = 0
    while first < len(leaves):
        tag, end = steps[first][0][: depth + 1], first + 1
        if len(tag) > depth:
            while end < len(steps) and _get_shared_constituents(steps[end])[: depth + 1] == tag:
                end += 1
            children.append(
                steps_to_tree(tag[depth], leaves[first:end], steps[first:end], depth + 1)
            )
        else:
            children.append(leaves[first])
        first = end
    return SemanticTree(root, tuple(children))


def _get_shared_constituents(step: TagStep) -> tuple[str, ...]:
    """Return the constituents that the token of `step` shares with the previous token."""
    tag, arc = step
    return tag[: len(tag) - arc]


@dataclass(frozen=True)
class TaggerInput:
    texts: Sequence[str]
    default_steps: Sequence[TagStep]
    """The step that outcome 0 selects for each token."""
    topic: str = ""

    def generate_histories(self) -> Iterator[list[str]]:
        padded = ["", "", *self.texts, "", ""]
        for index, default_step in enumerate(self.default_steps):
            far_left, left_token, token, right_token, far_right = padded[index : index + 5]
            yield [
                f"hint {default_step}",
                f"token {token}",
                f"ending {token[-3:]}",
                f"left {left_token}",
                f"right {right_token}",
                f"far left {far_left}",
                f"far right {far_right}",
                f"with left {left_token} {token}",
                f"with far left {far_left} {token}",
                f"with right {token} {right_token}",
                f"with topic {self.topic} {token}",
            ]


@dataclass(frozen=True)
class TaggedToken:
    step: TagStep
    tag_probability: float
    arc_probability: float
    """Conditional on the tag."""


@storable
@dataclass(frozen=True, eq=False)
class Tagger:
    steps: tuple[TagStep, ...]
    """Outcomes from 1 on. Outcome 0 is the default step, so a listed term needs no example."""
    model: Maxent

    @classmethod
    def train(cls, sentences: Sequence[tuple[TaggerInput, Sequence[TagStep]]]) -> Tagger:
        step_ids: dict[TagStep, int] = {}
        outcomes = [
            0 if step == default_step else step_ids.setdefault(step, len(step_ids) + 1)
            for tokens, steps in sentences
            for step, default_step in zip(steps, tokens.default_steps, strict=True)
        ]
        if not step_ids:
            sentences, outcomes = [], []
        histories = (
            [*history, f"after {previous}"]
            for tokens, steps in sentences
            for history, previous in zip(
                tokens.generate_histories(), [EMPTY_STEP, *steps], strict=False
            )
        )
        return cls(tuple(step_ids), Maxent.train(histories, outcomes, len(step_ids) + 1, VARIANCE))

    def tag(self, tokens: TaggerInput) -> list[TaggedToken]:
        """Return the most probable steps for `tokens` that beam search finds."""
        if not self.steps:
            return [TaggedToken(default_step, 1.0, 1.0) for default_step in tokens.default_steps]
        known = list({EMPTY_STEP, *self.steps, *tokens.default_steps})
        transition_scores = dict(
            zip(known, self.model.compute_scores([[f"after {s}"] for s in known]), strict=True)
        )
        scores = self.model.compute_scores(list(tokens.generate_histories()))

        beam: list[tuple[TagStep, ...]] = [(EMPTY_STEP,)]
        totals = np.zeros(1)
        for row, default_step in zip(scores, tokens.default_steps, strict=True):
            log_probabilities = totals[:, None] + log_softmax(
                row + [transition_scores[path[-1]] for path in beam]
            )
            best = np.argsort(-log_probabilities, axis=None, kind="stable")[:BEAM_WIDTH]
            choices = (default_step, *self.steps)
            beam = [(*beam[i // len(choices)], choices[i % len(choices)]) for i in best.tolist()]
            totals = log_probabilities.ravel()[best]

        probabilities = np.exp(
            log_softmax(scores + [transition_scores[step] for step in beam[0][:-1]])
        )
        return [
            _build_tagged_token(step, list(zip((default_step, *self.steps), row, strict=True)))
            for step, default_step, row in zip(
                beam[0][1:], tokens.default_steps, probabilities.tolist(), strict=True
            )
        ]


def _build_tagged_token(step: TagStep, choices: Sequence[tuple[TagStep, float]]) -> TaggedToken:
    tag_probability = sum(probability for other, probability in choices if other[0] == step[0])
    step_probability = sum(probability for other, probability in choices if other == step)
    return TaggedToken(step, tag_probability, step_probability / tag_probability)
