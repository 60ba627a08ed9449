"""The interface of a ranking algorithm. Class indices start at 0, in order of first appearance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.default.exemplars import ExemplarBuffer
from callrouter.learner.trial import Utterance, Vector

Float64Array = NDArray[np.float64]
IndexArray = NDArray[np.intp]


@dataclass(frozen=True)
class Feedback:
    """The answer to one call."""

    chosen: int | None
    """None stands for "none of these"."""
    offered: Sequence[int]
    trial_id: str
    caller_weight: float
    """From 1 down to 0, as the caller's budget is spent."""
    is_trusted: bool
    """Staff gave or approved the answer, so it is never held for review."""


class HeldRun(NamedTuple):
    """Feedback on one topic that contradicts its examples, and is held for review."""

    trial_ids: Sequence[str]
    is_alerting: bool
    """The run is still going on, and is long enough to alert the operator."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Ranker output. Each array has one entry per known class and a last one for unseen classes."""

    values: Float64Array
    """The ranking scores."""
    logits: Float64Array
    """Uncalibrated log odds."""
    margin: float = 0.0
    in_domain_probability: float = 1.0
    """The probability that the request fits some class."""
    topic: int | None = None
    """The class that similar requests have been routed to, if the algorithm computes it."""
    required_classes: tuple[int, ...] = ()
    """Classes that must be among the options regardless of score, in priority order."""


@dataclass(frozen=True, eq=False)
class IndexedPriors:
    """A router's `Priors`, keyed by class index."""

    labels: dict[int, ExemplarBuffer]
    """Embeddings of names and prompts. Label-only destinations take the next free indices."""
    label_centroids: Vector
    """A row for each entry of `labels`."""
    background_embeddings: Vector
    protected: list[int]
    logit_offsets: dict[int, float]
    in_domain_offset: float
    """These two are those of a `ScoreCorrection`."""


@dataclass(frozen=True)
class RankerTraits:
    """The properties of an algorithm that its users depend on."""

    uses_embeddings: bool
    """It ranks by sentence embeddings: its model is valid for one encoder, it accepts `Priors`, and
    it can rank a part of a request, which has no phones.
    """
    presents_all_options: bool
    """All k options are presented regardless of their probability."""
    ranks_examples: bool
    """An example is learned by ranking it first, so the order of examples matters."""
    filters_feedback: bool
    """Feedback is rate-limited by caller, and may be held for review."""


class Ranker(Protocol):
    traits: ClassVar[RankerTraits]

    def score(
        self, utterance: Utterance, k: int, indexed_priors: IndexedPriors | None
    ) -> Scores: ...

    def learn_call(self, utterance: Utterance, feedback: Feedback, k: int) -> Scores:
        """Learn `feedback` on `utterance`, and return the scores from before the update."""

    def learn_correction(self, utterance: Utterance, destination: int, k: int) -> None:
        """Learn that staff assigned `utterance` to `destination`."""

    def learn_example(self, utterance: Utterance, destination: int, k: int) -> None:
        """Learn that `utterance` is an example of `destination`."""

    def count_samples(self, classes: Sequence[int]) -> float:
        """Return the total weight of the stored requests of `classes`."""

    def get_held_runs(self) -> dict[int, HeldRun]:
        """Return the feedback that is held for review, by the class that it contradicts."""

    def remap_classes(self, class_indices: IndexArray) -> None:
        """Map class i to `class_indices[i]`. Equal indices merge, and -1 deletes the class."""

    def save(self) -> Arrays: ...

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None: ...


def remap_rows(rows: Float64Array, class_indices: IndexArray) -> Float64Array:
    """Return per-class `rows` remapped as in `Ranker.remap_classes`. Merged rows are summed."""
    sums = np.zeros((class_indices.max(initial=-1) + 1, *rows.shape[1:]))
    np.add.at(sums, class_indices[class_indices >= 0], rows[class_indices >= 0])
    return sums
