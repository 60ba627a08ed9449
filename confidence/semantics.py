"""A router's semantic models, and the word and concept confidences computed from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callrouter.confidence import storage
from callrouter.confidence.combiner import load_pretrained_combiner
from callrouter.confidence.features import (
    Features,
    RecognizedWord,
    add_context_features,
    compute_acoustic_features,
    compute_word_features,
)
from callrouter.confidence.lexicon import ConceptLexicon, Terms
from callrouter.confidence.melm import Melm
from callrouter.confidence.ngrams import BidirectionalTrigramModel
from callrouter.confidence.parser import Classer, Parser, is_concept
from callrouter.confidence.sources import CALIBRATIONS, TYPED
from callrouter.confidence.tagger import tree_to_steps
from callrouter.confidence.trees import SemanticTree

CONTEXT_WIDTHS = {
    "posterior": 2,
    "odds": 2,
    "pace": 1,
    "letters": 1,
    "MELM2": 2,
    "count": 2,
    "forward": 2,
    "backward": 2,
    "lift": 1,
    "gap": 1,
    "rivals": 1,
    "typed count": 1,
    "typed gap": 1,
}
"""Features that are also taken from neighbouring words, with the context width in words."""


@dataclass(frozen=True)
class TrainingSentence:
    words: tuple[str, ...]
    destination: str
    is_recognized: bool = False
    """True for ASR output, which may contain errors; False for typed or corrected text."""
    tree: SemanticTree | None = None
    """A bracketed annotation of `words`. `destination` replaces its root label."""


@dataclass(frozen=True)
class ScoredConcept:
    """A constituent over `words[first:end]`, with the probability that all its words are
    correct.
    """

    label: str
    first: int
    end: int
    confidence: float


@dataclass(frozen=True)
class ScoredUtterance:
    confidences: tuple[float, ...] = ()
    """The probability that each word was recognized correctly."""
    concepts: tuple[ScoredConcept, ...] = ()


@storage.storable
@dataclass(frozen=True, eq=False)
class SemanticModel:
    classer: Classer
    parser: Parser
    melm: Melm
    ngram_model: BidirectionalTrigramModel
    typed_ngram_model: BidirectionalTrigramModel | None
    """Trained without ASR output, whose errors recur. None if all sentences are typed."""

    @classmethod
    def train(cls, samples: Sequence[TrainingSentence], terms: Terms) -> SemanticModel:
        """Train all models on `samples`, with the operator's `terms` as additional concepts."""
        samples = [sample for sample in samples if sample.words]
        bracketed = [
            SemanticTree(sentence.destination, sentence.tree.children)
            for sentence in samples
            if sentence.tree
        ]
        lexicon = ConceptLexicon.from_terms(terms)

        # Propagate each bracketed phrase to the sentences without annotations.
        annotated_phrases = dict.fromkeys(
            (part.words, part.label)
            for tree in bracketed
            for part, _, _ in tree.iter_constituents()
            if is_concept(part)
        )
        annotator = ConceptLexicon((*lexicon.entries, *annotated_phrases))
        auto_annotated = [
            annotator.annotate(sentence.destination, sentence.words)
            for sentence in samples
            if not sentence.tree
        ]
        trees = bracketed + auto_annotated

        typed = [sample.words for sample in samples if not sample.is_recognized]
        return cls(
            Classer.train(trees, lexicon),
            # The roles of concepts in unannotated sentences are unknown.
            Parser.train(trees, with_roles=bracketed + list(filter(is_concept, auto_annotated))),
            Melm.train(trees),
            BidirectionalTrigramModel.train([sample.words for sample in samples]),
            BidirectionalTrigramModel.train(typed) if len(typed) < len(samples) else None,
        )

    def to_bytes(self) -> bytes:
        return storage.serialize_model(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> SemanticModel:
        """Load `data`. Raises `storage.FormatError` if it is invalid or of another version."""
        return storage.deserialize_model(data, cls)

    def score(self, words: Sequence[RecognizedWord], source: str) -> ScoredUtterance:
        """Return word and concept confidences for `words`.

        Word confidences are 1 if `source` is `TYPED`, and the posteriors if it has no calibration.
        """
        if not words:
            return ScoredUtterance()
        texts = [word.text for word in words]
        if calibration := CALIBRATIONS.get(source):
            tree, features = self.extract_features(words, source)
            combiner = load_pretrained_combiner()
            confidences = combiner.predict_confidences(features, calibration).tolist()
        else:
            tree = self.parser.parse_concepts(self.classer.parse_words(texts).tree).tree
            confidences = [1.0 if source == TYPED else word.posterior for word in words]
        concepts = (
            ScoredConcept(part.label, first, end, compute_span_confidence(confidences[first:end]))
            for part, first, end in tree.iter_constituents()
        )
        return ScoredUtterance(tuple(confidences), tuple(concepts))

    def extract_features(
        self, words: Sequence[RecognizedWord], source: str
    ) -> tuple[SemanticTree, Features]:
        """Return the parse tree and the feature columns of `words`, which must not be empty."""
        texts = [word.text for word in words]
        classed = self.classer.parse_words(texts)
        parsed = self.parser.parse_concepts(classed.tree)
        typed_ngram_model = self.typed_ngram_model or self.ngram_model
        ngram_features = self.ngram_model.compute_features(texts)
        typed = (
            typed_ngram_model.compute_features(texts) if self.typed_ngram_model else ngram_features
        )
        features = {
            **compute_acoustic_features(words, source),
            **compute_word_features(texts),
            "cTag": classed.tag_probabilities,
            "cTagArc": classed.arc_probabilities,
            "pTag": parsed.tag_probabilities,
            "pTagArc": parsed.arc_probabilities,
            "in concept": np.array([float(bool(tag)) for tag, _ in tree_to_steps(classed.tree)]),
            "MELM2": self.melm.score_words(parsed.tree),
            **ngram_features,
            **{f"typed {name}": values for name, values in typed.items()},
            "lessons": np.full(len(words), math.log1p(self.ngram_model.counts[0])),
            "typed lessons": np.full(len(words), math.log1p(typed_ngram_model.counts[0])),
        }
        return parsed.tree, add_context_features(features, CONTEXT_WIDTHS)


def compute_span_confidence(confidences: Sequence[float]) -> float:
    """Return the geometric mean of the product and minimum of `confidences`: errors correlate."""
    return math.sqrt(math.prod(confidences) * min(confidences))
