"""Caches a router's `ExampleIndex`, and rebuilds it when its inputs change."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from callrouter.learner.features import hash_text
from callrouter.learner.trial import Vector
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.nlu.example_index import DestinationExamples, ExampleIndex
from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon, WordTuple, load_lexicon
from callrouter.service.pipeline.nlu.prototypes import PrototypeEmbeddings
from callrouter.service.pipeline.nlu.system_intents import match_system_intent
from callrouter.service.pipeline.preprocessing import Preprocessor

_MAX_EXAMPLES = 2_000
_MIN_PER_DESTINATION, _MAX_PER_DESTINATION, _MAX_PER_PRIORITY_DESTINATION = 2, 40, 200


def compute_sample_sizes(config: Config) -> dict[str, int]:
    """Return how many examples to index for each current or merged destination id in `config`.

    The sample is the first examples by id, which is a hash.
    """
    sample_size = min(
        max(_MAX_EXAMPLES // max(1, len(config.destinations)), _MIN_PER_DESTINATION),
        _MAX_PER_DESTINATION,
    )
    return {
        source_id: _MAX_PER_PRIORITY_DESTINATION if destination.priority else sample_size
        for id, destination in config.destinations.items()
        for source_id in config.get_merged_ids(id)
    }


def get_router_lexicon(config: Config, language: str) -> LanguageLexicon:
    """Return the lexicon of `language`, extended with the answer words in `config`."""
    dialogue_settings = config.settings.dialogue.localize_prompts(language)
    custom_phrases = {
        "yes": dialogue_settings.yes_words,
        "no": dialogue_settings.no_words,
        "person": dialogue_settings.person_words,
    }
    return load_lexicon(
        language, tuple((name, tuple(phrases)) for name, phrases in custom_phrases.items())
    )


class ExampleIndexCache:
    def __init__(self) -> None:
        self._examples: Sequence[Record] = ()
        self._cached: tuple[Config, Preprocessor, ExampleIndex] | None = None
        self._lock = threading.Lock()

    def set_examples(self, examples: Iterable[Record]) -> None:
        """Replace the indexed records with `examples`, and invalidate the cached index."""
        with self._lock:
            self._examples, self._cached = sorted(examples, key=lambda record: record.id), None

    def get_index(self, config: Config, preprocessor: Preprocessor) -> ExampleIndex:
        """Return the index for `config` and `preprocessor`. `config` must have a destination."""
        with self._lock:
            if (
                not self._cached
                or self._cached[0] is not config
                or self._cached[1] is not preprocessor
            ):
                self._cached = config, preprocessor, self._build_index(config, preprocessor)
            return self._cached[2]

    def _build_index(self, config: Config, preprocessor: Preprocessor) -> ExampleIndex:
        lexicon = get_router_lexicon(config, preprocessor.language)
        remaining_counts, utterances = compute_sample_sizes(config), defaultdict(list)
        for record in self._examples:
            if record.chosen and remaining_counts.get(record.chosen):
                remaining_counts[record.chosen] -= 1
                utterances[config.resolve_id(record.chosen)].append(record.utterance)
        destinations = {}
        for id, destination in config.destinations.items():
            texts = destination.spoken_prompt, destination.name
            names = tuple(dict.fromkeys(map(lexicon.tokenize_text, texts)))
            name_embedding = _encode_name(preprocessor, names[0])
            vectors = (utterance.vector for utterance in utterances[id])
            # During an encoder change, stale embeddings may have another dimension.
            examples = [
                name_embedding,
                *(v for v in vectors if v is not None and len(v) == len(name_embedding)),
            ]
            pinned = tuple(filter(None, map(lexicon.tokenize_text, destination.phrases)))
            sentences = tuple(sorted((u.words for u in utterances[id] if u.words), key=hash_text))
            is_agent = any(
                _is_mostly_agent_requests(group, lexicon)
                for group in ([names[0]], [names[-1]], sentences)
            )
            destinations[id] = DestinationExamples(
                names, np.array(examples), destination.priority, pinned, is_agent, sentences
            )
        return ExampleIndex(destinations, lexicon, _encode_prototypes(preprocessor))


def _is_mostly_agent_requests(sentences: Sequence[WordTuple], lexicon: LanguageLexicon) -> bool:
    intents = [match_system_intent(lexicon.match_phrases(words)) for words in sentences]
    return 2 * intents.count("person") > len(intents)


@lru_cache(maxsize=8)
def _encode_prototypes(preprocessor: Preprocessor) -> PrototypeEmbeddings:
    return PrototypeEmbeddings(load_lexicon(preprocessor.language), preprocessor.encoder)


@lru_cache(maxsize=10_000)
def _encode_name(preprocessor: Preprocessor, words: WordTuple) -> Vector:
    return preprocessor.encode_words(words)
