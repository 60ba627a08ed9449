"""Embeddings of a lexicon's prototype sentences, which are common to all businesses."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.encoder import Encoder
from callrouter.learner.priors import load_background_sentences
from callrouter.learner.trial import Vector
from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon, load_lexicon

EncodeFunction = Callable[[Sequence[str]], Vector]
EmbeddingMatrix = NDArray[np.float32]

SAME_TOPIC_SIMILARITY = 0.5
"""The cosine similarity above which two sentences are usually on the same topic."""
_DETECTOR_CATEGORIES = ("threat", "urgent", "routine", "person", "vague")
_NEIGHBOUR_COUNT = 3
"""Averaging a few neighbours discounts one prototype that shares only a word with the request."""
_DEFAULT_BASELINE_SIMILARITY = 0.31
"""The similarity of topic-free prototypes to threats in English, where the detectors are fitted."""
_KERNEL_CONCENTRATION, _RIDGE = 1.5, 0.1
"""A wide kernel generalizes from some hundred threats, and a small ridge tolerates a vague one."""


class KernelRidgeRegression:
    """Predicts about 1 near the `positives` and 0 near the `negatives`, which are unit vectors."""

    def __init__(self, positives: EmbeddingMatrix, negatives: EmbeddingMatrix) -> None:
        self._vectors = np.concatenate([positives, negatives])
        gram = self._compute_kernel(self._vectors) + _RIDGE * np.eye(len(self._vectors))
        self._coefficients = np.linalg.solve(gram, np.arange(len(gram)) < len(positives))

    def predict_label(self, vector: Vector) -> float:
        return float(self._compute_kernel(vector) @ self._coefficients)

    def _compute_kernel(self, vectors: EmbeddingMatrix) -> EmbeddingMatrix:
        return np.asarray(np.exp(_KERNEL_CONCENTRATION * (vectors @ self._vectors.T - 1)))


class PrototypeEmbeddings:
    def __init__(self, lexicon: LanguageLexicon, encoder: Encoder) -> None:
        self.vectors: dict[str, EmbeddingMatrix] = {
            category: encoder.encode_cached(sentences)
            for category, sentences in lexicon.prototypes.items()
        }
        self.similarity_offset = 0.0
        """How much more similar this encoder finds unrelated sentences than the default does."""
        self._threat_regression: KernelRidgeRegression | None = None
        if "threat" in self.vectors:
            self._threat_regression = _fit_threat_regression(lexicon, encoder)
            topic_free = np.concatenate(
                [self.vectors[name] for name in ("vague", "person", "wait", "repeat")]
            )
            similarities = [self.compute_category_similarities(v)["threat"] for v in topic_free]
            self.similarity_offset = float(np.mean(similarities)) - _DEFAULT_BASELINE_SIMILARITY

    def compute_similarity(self, category: str, vectors: EmbeddingMatrix) -> float:
        """Return the mean cosine similarity of `vectors` to the nearest prototype of `category`."""
        if category not in self.vectors:
            return 0.0
        return float((vectors @ self.vectors[category].T).max(axis=-1).mean())

    def compute_threat_score(self, vector: Vector) -> float:
        """Return about 1 if `vector` is a threat to life, and about 0 if it is not.

        Unlike a similarity, it discounts what threats share with harmless calls, such as "he".
        """
        return self._threat_regression.predict_label(vector) if self._threat_regression else 0.0

    def compute_category_similarities(self, vector: Vector) -> dict[str, float]:
        """Return the mean similarity of `vector` to each detector category's nearest prototypes."""
        similarities = dict.fromkeys(_DETECTOR_CATEGORIES, 0.0)
        for category in similarities.keys() & self.vectors.keys():
            nearest = np.sort(self.vectors[category] @ vector)[-_NEIGHBOUR_COUNT:].tolist()
            similarities[category] = sum(nearest) / len(nearest)
        return similarities


def _fit_threat_regression(lexicon: LanguageLexicon, encoder: Encoder) -> KernelRidgeRegression:
    """Return the regression of threats to life against all harmless sentences.

    English has the most prototypes, and a multilingual `encoder` carries them over to `lexicon`.
    """
    threats: list[EmbeddingMatrix] = []
    harmless = [encoder.encode_cached(load_background_sentences())]
    for source in dict.fromkeys([lexicon, load_lexicon("en")]):
        for category, sentences in source.prototypes.items():
            if category != "urgent":
                (threats if category == "threat" else harmless).append(
                    encoder.encode_cached(sentences)
                )
    return KernelRidgeRegression(np.concatenate(threats), np.concatenate(harmless))
