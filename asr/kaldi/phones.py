"""Phone recognition: a phone loop with a 5-gram model, sharing the word acoustic model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.arrays import IntArray
from callrouter.asr.kaldi.graph import GraphWeights, write_graph
from callrouter.asr.kaldi.lexicon import (
    PhoneSet,
    PronunciationLexicon,
    expand_to_phones,
    read_phone_positions,
)
from callrouter.asr.kaldi.model_directories import (
    OFFLINE_OPTIONS,
    AcousticModel,
    link_acoustic_model,
    write_labels,
)
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel

ORDER = 5
MAX_NGRAMS = 100_000
TEXT_ROWS, TEXT_COLUMNS = 10_000, 40
WEIGHTS = GraphWeights(language=1.0, word=0.0, pause=0.7)
DECODER_OPTIONS = OFFLINE_OPTIONS | {
    "beam": 6,
    "lattice-beam": 0.1,
    "min-active": 5,
    "max-active": 200,
}


def write_phone_model(
    directory: Path,
    acoustic_model: AcousticModel,
    lexicon: PronunciationLexicon,
    words: Sequence[str],
    language_model: NgramModel,
) -> None:
    """Write to `directory` a Vosk model that outputs phones, trained from `language_model`."""
    phones = PhoneSet(read_phone_positions(acoustic_model.model), lexicon, words)
    labels, is_speech = phones.base_phone_ids, phones.base_phone_ids > 0
    # Each phone is a word of its own. It keeps its position, which tells much about the next one.
    tokens = np.flatnonzero(is_speech)
    loop = PronunciationLexicon(tokens, tokens, np.ones_like(tokens), np.arange(len(labels)))
    model = NgramModel.estimate(
        _sample_phone_corpus(lexicon, language_model), len(labels), ORDER
    ).prune(MAX_NGRAMS)
    write_labels(directory, phones.names, np.where(is_speech, "singleton", "nonword").tolist())
    write_graph(
        directory / "graph/HCLG.fst", model, labels, loop, acoustic_model.transitions, WEIGHTS
    )
    link_acoustic_model(directory, acoustic_model, DECODER_OPTIONS)


def _sample_phone_corpus(lexicon: PronunciationLexicon, language_model: NgramModel) -> IntArray:
    """Return the phones of sentences sampled from `language_model`; models ship no corpus."""
    text = np.append(language_model.sample(TEXT_ROWS, TEXT_COLUMNS), BOUNDARY)
    word, phones = expand_to_phones(lexicon, text)
    return np.insert(phones, np.searchsorted(word, np.flatnonzero(text == BOUNDARY)), BOUNDARY)
