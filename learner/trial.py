"""Input and output types of the routing model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Span = tuple[int, int]
"""A half-open range of word indices."""
DecisionAction = Literal["offer", "route", "reject"]
Reason = Literal["off_topic", "vague", "person", "closed", "unsure", "emergency"]


@dataclass(frozen=True, eq=False)
class Utterance:
    words: tuple[str, ...]
    """In spoken form, with sensitive numbers masked."""
    phones: tuple[str, ...] = ()
    word_confidences: tuple[float, ...] = ()
    """The probability that each word was recognized correctly. Empty for typed text."""
    vector: Vector | None = None
    """The sentence embedding of `words`."""

    def select_spans(self, spans: Sequence[Span]) -> "Utterance":
        """Return the words in `spans` with the same vector.

        Phones are unaligned, so are dropped.
        """
        words = tuple(word for start, stop in spans for word in self.words[start:stop])
        word_confidences = tuple(
            confidence for start, stop in spans for confidence in self.word_confidences[start:stop]
        )
        return Utterance(words, (), word_confidences, self.vector)


@dataclass(frozen=True, eq=False)
class Trial:
    """An example, or a call with its choice."""

    utterance: Utterance
    chosen: str | None
    """None stands for "none of these"."""
    offered: tuple[str, ...] = ()
    """The options in the order offered. Empty for an example."""
    weight: float = 1.0
    """Sampling weight: above 1 for a spot check, 0 for a call that was not prompted."""
    caller: str | None = None
    """An opaque hash of the caller id, used to rate-limit feedback."""
    correction: bool = False
    """Staff gave or approved this answer, so it is neither rate-limited nor held for review.

    If `chosen` was not offered, it replaces callers' answers to the same words. Unlike an example,
    later feedback can override it.
    """
    id: str = ""
    """Identifies the trial if it is held for review."""


@dataclass(frozen=True)
class Policy:
    """The settings of a router that turn a ranking into an action."""

    k: int = 3
    precision: float | None = None
    """Route without a prompt where the measured precision is at least this value."""
    rejection_rate: float | None = None
    """Reject this fixed fraction of calls, as in the paper, instead of detecting off-topic ones."""
    fixed_k: bool = False
    """Present all k options regardless of probability, as in the paper."""
    extra_option_count: int = 0
    """Options to return beyond k. Raising k itself would change the scores of Alshawi's rules."""


class Option(NamedTuple):
    destination: str
    probability: float


@dataclass(frozen=True)
class Decision:
    action: DecisionAction
    confidence: float
    options: tuple[Option, ...]
    weight: float = 1.0
    """The `weight` of the trial that this call becomes if it is answered."""
    margin: float = 0.0
    """The paper's confidence: the difference between the top two scores, per feature."""
    prompt_option_count: int = 0
    """The number of top options to present. 0 unless `action` is "offer"."""
    reason: Reason | None = None
    """Why the call is rejected."""
    required_options: tuple[str, ...] = ()
    """Destinations among the first k options that are presented despite a low probability."""
