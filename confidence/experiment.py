"""The paper's experiment: train combiners on transcribed calls, and compare them on others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence.arrays import BoolArray, FloatingArray
from callrouter.confidence.combiner import Combiner, load_pretrained_combiner
from callrouter.confidence.decision_tree import DecisionTree
from callrouter.confidence.features import Features, RecognizedWord, concatenate_features
from callrouter.confidence.metrics import label_correct_words, require_both_classes
from callrouter.confidence.semantics import SemanticModel, TrainingSentence
from callrouter.confidence.sources import CALIBRATIONS
from callrouter.confidence.storage import storable

POSTERIOR = "Posterior"
PRETRAINED_ROW = "All features, shipped networks"

MELM_ROWS = (
    "MELM2",
    "MELM2-ctx3",
    "MELM2-ctx5",
    "Posterior + MELM2",
    "Posterior + MELM2-ctx3",
    "Posterior + MELM2-ctx5",
)
PARSER_ROWS = (
    "cTag",
    "cTag + cTagArc",
    "pTag",
    "pTag + pTagArc",
    "Posterior + cTag",
    "Posterior + cTag + cTagArc",
    "Posterior + pTag",
    "Posterior + pTag + pTagArc",
    "Posterior + cTag + pTag + pTagArc",
    "Posterior + cTag + cTagArc + pTag + pTagArc",
)
TRAINED_ROWS = ("All features, decision tree", "All features, networks")
COMBINER_ROWS = (*TRAINED_ROWS, PRETRAINED_ROW)

_COLUMNS = {
    POSTERIOR: ("posterior",),
    "MELM2-ctx3": ("MELM2-1", "MELM2", "MELM2+1"),
    "MELM2-ctx5": ("MELM2-2", "MELM2-1", "MELM2", "MELM2+1", "MELM2+2"),
}


@dataclass(frozen=True)
class TranscribedCall:
    """A recognition hypothesis with its reference transcript."""

    words: Sequence[RecognizedWord]
    reference: tuple[str, ...]
    voice: str = ""


def exclude_reference_sentences(
    samples: Sequence[TrainingSentence], references: Sequence[tuple[str, ...]]
) -> list[TrainingSentence]:
    """Return the `samples` that are not in `references`, to avoid leakage into the combiner."""
    reference_set = set(references)
    return [sample for sample in samples if sample.words not in reference_set]


def build_labelled_features(
    semantics: SemanticModel, calls: Sequence[TranscribedCall], source: str
) -> tuple[Features, BoolArray]:
    """Return the features of every recognized word in `calls`, and whether each is correct."""
    calls = [call for call in calls if call.words]
    if not calls:
        raise ValueError("no words were recognized in these calls")
    is_correct = [
        label_correct_words([word.text for word in call.words], call.reference) for call in calls
    ]
    features = concatenate_features(
        [semantics.extract_features(call.words, source)[1] for call in calls]
    )
    return features, np.concatenate(is_correct)


@storable
@dataclass(frozen=True, eq=False)
class ConfidenceExperiment:
    source: str
    semantics: SemanticModel
    combiners: tuple[DecisionTree | Combiner, ...]
    """In the order of the rows."""
    training_sentences: tuple[tuple[str, ...], ...]
    references: tuple[tuple[str, ...], ...]
    voices: tuple[str, ...]

    @classmethod
    def train(
        cls,
        samples: Sequence[TrainingSentence],
        calls: Sequence[TranscribedCall],
        source: str,
    ) -> ConfidenceExperiment:
        semantics = SemanticModel.train(samples, {})
        features, is_correct = build_labelled_features(semantics, calls, source)
        require_both_classes(is_correct)
        feature_sets = [*map(_get_feature_names, MELM_ROWS + PARSER_ROWS), list(features)]
        trees = [DecisionTree.train(features, is_correct, names) for names in feature_sets]
        return cls(
            source,
            semantics,
            (*trees, Combiner.train(features, is_correct)),
            tuple(sample.words for sample in samples),
            tuple(call.reference for call in calls),
            tuple(sorted({call.voice for call in calls if call.voice})),
        )

    def select_held_out_calls(self, calls: Sequence[TranscribedCall]) -> list[TranscribedCall]:
        """Return the `calls` that share neither a voice nor a sentence with the training data."""
        seen = {*self.training_sentences, *self.references}
        return [c for c in calls if c.reference not in seen and c.voice not in self.voices]

    def evaluate(
        self, calls: Sequence[TranscribedCall]
    ) -> tuple[dict[str, FloatingArray], BoolArray]:
        """Return each table row's confidences for the words of `calls`, and the
        correctness labels.
        """
        features, is_correct = build_labelled_features(self.semantics, calls, self.source)
        require_both_classes(is_correct)
        rows = zip(MELM_ROWS + PARSER_ROWS + TRAINED_ROWS, self.combiners, strict=True)
        scores = {row: combiner.predict_confidences(features) for row, combiner in rows}
        scores[PRETRAINED_ROW] = load_pretrained_combiner().predict_confidences(
            features, CALIBRATIONS[self.source]
        )
        return {POSTERIOR: features["posterior"], **scores}, is_correct


def _get_feature_names(row: str) -> list[str]:
    return [column for part in row.split(" + ") for column in _COLUMNS.get(part, (part,))]
