"""N-gram models of call openings and common requests, to interpolate with Vosk's model."""

from collections.abc import Mapping, Sequence

import numpy as np

from callrouter.asr.kaldi.graph import WordClasses
from callrouter.asr.kaldi.ngrams import NgramModel, concatenate_sentences
from callrouter.asr.openings import generate_openings, load_names, read_common_requests
from callrouter.asr.recognition import Sentences

OPENING_COUNT = 1000
START_WEIGHT, WEIGHT = 0.5, 0.15
"""The prior weight of the openings at the start of an utterance, and later in it."""
MAX_WEIGHT = 0.8
REQUEST_WEIGHTS = (0.15, 0.3)
"""The weight of the common requests after a history that they lack, and after one of theirs."""


def build_name_classes(language: str, tokens: Mapping[str, int]) -> WordClasses:
    """Return the names of `language` that are in `tokens`, which also numbers the classes."""
    rows: list[tuple[int, int, float]] = []
    for word_class, frequencies in load_names(language).items():
        known = {tokens[name]: value for name, value in frequencies.items() if name in tokens}
        total = sum(known.values())
        rows += [(tokens[word_class], member, value / total) for member, value in known.items()]
    token, member, probability = np.array(sorted(rows)).reshape(-1, 3).T
    return WordClasses(token.astype(np.int64), member.astype(np.int64), probability)


def add_openings(
    models: Sequence[NgramModel], language: str, tokens: Mapping[str, int]
) -> list[NgramModel]:
    """Return each of `models`, interpolated with the openings and requests of `language`."""

    def estimate_model(sentences: Sentences) -> NgramModel | None:
        encoded = ([tokens[word] for word in words if word in tokens] for words in sentences)
        if not (text := list(filter(None, encoded))):
            return None
        return NgramModel.estimate(
            concatenate_sentences(text), models[0].radix, len(models[0].levels)
        )

    if openings := estimate_model(generate_openings(language, OPENING_COUNT)):
        models = [
            model.interpolate_prefixes(openings, WEIGHT, START_WEIGHT, MAX_WEIGHT)
            for model in models
        ]
    if requests := estimate_model(read_common_requests(language)):
        models = [model.interpolate(requests, *REQUEST_WEIGHTS) for model in models]
    return list(models)
