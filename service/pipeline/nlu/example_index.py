"""Nearest-neighbour index of the operator's examples, destination names and pinned phrases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from callrouter.learner.trial import Vector
from callrouter.service.pipeline.nlu.lexicon import (
    LanguageLexicon,
    PhraseMatcher,
    WordTuple,
)
from callrouter.service.pipeline.nlu.prototypes import EmbeddingMatrix, PrototypeEmbeddings
from callrouter.service.pipeline.nlu.system_intents import SystemIntent

_STEM_LENGTH = 5
"""The prefix length used for stemming, so that "cancel" matches "cancelling"."""
_MIN_PARAPHRASE_SIMILARITY = 0.57
"""A destination takes a category of prototypes if its examples are this similar on average."""


@dataclass(frozen=True)
class DestinationExamples:
    names: tuple[WordTuple, ...]
    """The tokenized spoken prompt and name."""
    embeddings: EmbeddingMatrix
    """Never empty: the name's embedding is included."""
    is_priority: bool = False
    pinned_phrases: tuple[WordTuple, ...] = ()
    is_agent: bool = False
    """Whether its name, or most of its examples, ask for a person and nothing else."""
    texts: tuple[WordTuple, ...] = ()
    """The words of the examples, in an order that depends only on those words."""


class ExampleIndex:
    def __init__(
        self,
        destinations: Mapping[str, DestinationExamples],
        lexicon: LanguageLexicon,
        prototypes: PrototypeEmbeddings,
    ) -> None:
        self.lexicon, self.prototypes = lexicon, prototypes
        self._destinations, self._ids = destinations, list(destinations)
        self._embeddings = np.concatenate(
            [destination.embeddings for destination in destinations.values()]
        )
        sizes = [len(destination.embeddings) for destination in destinations.values()]
        self._destination_indices = np.repeat(np.arange(len(destinations)), sizes)
        self._is_priority = np.repeat(
            [destination.is_priority for destination in destinations.values()], sizes
        )
        self.priority_ids = frozenset(id for id in destinations if destinations[id].is_priority)
        self.life_threat_ids = self._find_destinations_about("threat") & self.priority_ids
        """The priority destinations that take any threat to life."""
        self.system_intent_ids: dict[SystemIntent, Set[str]] = {
            "person": {id for id in destinations if destinations[id].is_agent} - self.priority_ids,
            "vague": self._find_destinations_about("vague") - self.priority_ids,
        }
        """The destinations that handle each system intent."""

        self._ids_by_stem: dict[str, set[str]] = defaultdict(set)
        pins: dict[WordTuple, dict[str, int]] = defaultdict(dict)
        for id, destination in destinations.items():
            for name in destination.names:
                for stem in self._extract_stems(name):
                    self._ids_by_stem[stem].add(id)
            for phrase in destination.pinned_phrases:
                pins[lexicon.to_lookup_keys(phrase)][id] = destination.is_priority
        self._pinned_matcher = PhraseMatcher(pins)

    def find_nearest(self, vector: Vector, ids: Set[str] | None = None) -> tuple[str, float]:
        """Return the destination id and cosine similarity of the example nearest to `vector`.

        `ids` restricts the search to those destinations.
        """
        cosines = self._embeddings @ vector
        if ids is not None:
            cosines[~np.array([id in ids for id in self._ids])[self._destination_indices]] = -np.inf
        best = int(cosines.argmax())
        return self._ids[self._destination_indices[best]], float(cosines[best])

    def compute_group_similarities(self, vector: Vector) -> dict[str, float]:
        """Return the similarity of `vector` to the nearest priority and ordinary examples."""
        cosines = self._embeddings @ vector
        return {
            "priority_example": float(cosines[self._is_priority].max(initial=0)),
            "ordinary_example": float(cosines[~self._is_priority].max(initial=0)),
        }

    def compute_similarity(self, id: str, vector: Vector) -> float:
        """Return the cosine similarity of `vector` to the nearest example of destination `id`."""
        return float((self._destinations[id].embeddings @ vector).max())

    def get_embeddings(self, id: str) -> EmbeddingMatrix:
        """Return the embeddings of the name and the examples of destination `id`."""
        return self._destinations[id].embeddings

    def get_texts(self, id: str) -> tuple[WordTuple, ...]:
        """Return the words of the examples of destination `id`."""
        return self._destinations[id].texts

    def is_priority(self, id: str) -> bool:
        return id in self.priority_ids

    def get_names(self, id: str) -> tuple[WordTuple, ...]:
        return self._destinations[id].names if id in self._destinations else ()

    def find_named_destinations(self, words: Sequence[str]) -> set[str]:
        """Return the ids of the destinations whose names contain every content word of `words`."""
        matches = [self._ids_by_stem.get(stem, set()) for stem in self._extract_stems(words)]
        return set.intersection(*matches) if matches else set()

    def find_name_end(self, words: Sequence[str]) -> int | None:
        """Return the end index of a name that starts `words` and precedes more content, or None."""
        named, end = set(self._ids), None
        for phrase in self.lexicon.match_phrases(words):
            if phrase.is_content:
                named &= self.find_named_destinations(words[phrase.start : phrase.stop])
                if not named:
                    return end
                end = phrase.stop
        return None

    def find_pinned_phrases(self, words: Sequence[str]) -> list[tuple[int, str]]:
        """Return (start index, destination id) of each pinned phrase in `words`, priority first."""
        phrases = self._pinned_matcher.match_phrases(self.lexicon.to_lookup_keys(words))
        matches = [(phrase.start, id) for phrase in phrases for id in phrase.classes]
        return sorted(matches, key=lambda pin: not self.is_priority(pin[1]))

    def _extract_stems(self, words: Sequence[str]) -> set[str]:
        return {
            word.removesuffix("s")[:_STEM_LENGTH]
            for word in self.lexicon.extract_content_words(words)
        }

    def _find_destinations_about(self, category: str) -> Set[str]:
        """Return the destinations whose examples paraphrase the prototypes of `category`."""
        compute_similarity = self.prototypes.compute_similarity
        return {
            id
            for id, destination in self._destinations.items()
            if (similarity := compute_similarity(category, destination.embeddings))
            >= _MIN_PARAPHRASE_SIMILARITY
            and similarity > compute_similarity("routine", destination.embeddings)
        }
