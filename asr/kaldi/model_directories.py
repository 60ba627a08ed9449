"""Model directories for Vosk to load. Unchanged parts are symlinks to the original model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.acoustic import activation_encoder
from callrouter.asr.kaldi.arrays import FloatArray, IntArray
from callrouter.asr.kaldi.graph import GraphWeights, WordClasses, write_graph
from callrouter.asr.kaldi.lexicon import PronunciationLexicon, Transitions, read_phone_positions
from callrouter.asr.kaldi.ngrams import NgramModel

KaldiOptions = Mapping[str, float | str]

WORD_WEIGHTS = GraphWeights(language=1.2, word=0.5, pause=0.0, silence=0.4)
"""Silence has a cost, because in noise the network scores quiet words as silence."""
OFFLINE_OPTIONS = {
    "prune-interval": 100,
    "determinize-max-delay": 400,
    "determinize-min-chunk-size": 200,
}
"""Partial results are unused, so the lattice can be pruned and determinized less often."""
WORD_DECODER_OPTIONS = OFFLINE_OPTIONS | {
    "beam": 10,
    "lattice-beam": 4,
    "min-active": 20,
    "max-active": 1000,
}
"""Below `min-active` tokens Kaldi drops the beam and expands every arc, which is slow at a hub."""

DIGIT_RUN_WEIGHTS = (0.0, 0.3, 0.8)
"""Weight of a digit after 0, 1 and 2 digits. A PIN transcribed "for to" escapes redaction."""


@dataclass(frozen=True)
class AcousticModel:
    """A model's directory and the transition ids that its graphs use."""

    model: Path
    transitions: Transitions
    receiver_directory: Path | None
    """The symlink target for the receiver model. None if Vosk must run the whole network."""


@dataclass(frozen=True)
class Vocabulary:
    """What the tokens of a language model stand for."""

    words: list[str]
    """By token. Empty for a token that is reserved for adaptation."""
    lexicon: PronunciationLexicon
    classes: WordClasses
    digits: IntArray
    """The tokens of the spoken digits."""


def link_acoustic_model(
    directory: Path, acoustic_model: AcousticModel, decoder_options: KaldiOptions
) -> None:
    """Add `acoustic_model` and `decoder_options` to `directory`, which holds a compiled graph."""
    if acoustic_model.receiver_directory is None:
        link_model(directory, acoustic_model.model, ["am", "ivector"], decoder_options)
        return
    (directory / "am").symlink_to(acoustic_model.receiver_directory / "am")
    (directory / "conf").mkdir()
    (directory / "conf/fbank.conf").symlink_to(
        ".." / acoustic_model.receiver_directory / "conf/fbank.conf"
    )
    _copy_settings(
        directory,
        acoustic_model.model / "conf/model.conf",
        {**decoder_options, **activation_encoder.SETTINGS},
    )


def link_model(
    directory: Path,
    model: Path,
    parts: Sequence[str] = ("am", "ivector", "graph", "rescore", "rnnlm"),
    decoder_options: KaldiOptions | None = None,
) -> None:
    """Symlink `parts` of `model` into `directory`; copy its options, plus `decoder_options`."""
    (directory / "conf").mkdir(parents=True)
    overrides: dict[str, KaldiOptions] = {
        "model.conf": decoder_options or {},
        "mfcc.conf": {"dither": 0},
    }
    for conf in (model / "conf").glob("*.conf"):
        _copy_settings(directory, conf, overrides.get(conf.name, {}))
    for part in parts:
        if (model / part).exists():
            (directory / part).symlink_to(model / part)


def _copy_settings(directory: Path, conf: Path, overrides: KaldiOptions) -> None:
    lines = [f"--{option}={value}" for option, value in overrides.items()]
    (directory / "conf" / conf.name).write_text("\n".join([conf.read_text(), *lines, ""]))


def write_labels(directory: Path, labels: Sequence[str], positions: Sequence[str]) -> None:
    """Write the output symbols (`labels`) and the phone `positions` that word timing needs."""
    (directory / "graph/phones").mkdir(parents=True)
    (directory / "graph/words.txt").write_text(
        "".join(f"{text} {label}\n" for label, text in enumerate(labels)), "utf-8"
    )
    (directory / "graph/phones/word_boundary.int").write_text(
        "".join(f"{phone} {position}\n" for phone, position in enumerate(positions) if phone)
    )


def write_word_model(
    directory: Path,
    acoustic_model: AcousticModel,
    vocabulary: Vocabulary,
    language_model: NgramModel,
    bonuses: FloatArray | None = None,
) -> None:
    """Write to `directory` a Vosk model whose graph combines `vocabulary` and `language_model`."""
    if len(vocabulary.digits):
        language_model = language_model.boost_runs(vocabulary.digits, DIGIT_RUN_WEIGHTS)
    used = language_model.levels[0].keys
    labels = np.zeros(language_model.radix, np.int64)
    labels[used] = np.arange(len(used))
    words = [vocabulary.words[token] for token in used]
    write_labels(directory, words, read_phone_positions(acoustic_model.model))
    write_graph(
        directory / "graph/HCLG.fst",
        language_model,
        labels,
        vocabulary.lexicon,
        acoustic_model.transitions,
        WORD_WEIGHTS,
        bonuses,
        vocabulary.classes,
    )
    link_acoustic_model(directory, acoustic_model, WORD_DECODER_OPTIONS)
