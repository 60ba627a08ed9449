"""Graphs and models compiled from a Vosk model at first use, and then cached.

generic/       a model directory with a static graph of the full lexicon
phones/        a model directory with a phone loop
relay/         the receiver model (the network's last layer), shared by all model directories
common.npz     the vocabulary and the pruned background language model, used for adaptation
guesser.npz    the grapheme-to-phoneme (G2P) model, for out-of-vocabulary words
compounds.txt  the word pairs that the language model prefers as one word
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from callrouter.asr.cache import build_cached_directory, get_cache_directory
from callrouter.asr.kaldi.acoustic.activation_encoder import ActivationEncoder
from callrouter.asr.kaldi.acoustic.network import AcousticNetwork
from callrouter.asr.kaldi.compounds import (
    WordPair,
    find_compounds,
    read_compounds,
    write_compounds,
)
from callrouter.asr.kaldi.flat_layout import link_flat_model
from callrouter.asr.kaldi.fst import UnsupportedModel, read_ngram
from callrouter.asr.kaldi.g2p import G2pModel
from callrouter.asr.kaldi.graph import WordClasses
from callrouter.asr.kaldi.lexicon import (
    PhoneSet,
    PronunciationLexicon,
    Transitions,
    read_lexicon,
    read_phone_positions,
)
from callrouter.asr.kaldi.model_directories import (
    AcousticModel,
    Vocabulary,
    link_model,
    write_word_model,
)
from callrouter.asr.kaldi.models import compute_checksum
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel, NgramTable
from callrouter.asr.kaldi.opening_model import add_openings, build_name_classes
from callrouter.asr.kaldi.phones import write_phone_model
from callrouter.asr.kaldi.pronouncer import Pronouncer
from callrouter.asr.openings import NAME_CLASSES, read_common_requests, read_opening_settings
from callrouter.asr.text_normalization import list_digit_words

VERSION = 12
"""Increment on any change to the compiled files, including decoder options."""
ORDER = 3
GENERIC_NGRAMS = 300_000
BACKGROUND_WORDS, BACKGROUND_NGRAMS = 20_000, 100_000
MAX_NEW_WORDS = 5000
"""The number of words that adaptation may add to the lexicon."""
REQUIRED_FILES = (
    "am/final.mdl",
    "graph/HCLr.fst",
    "graph/Gr.fst",
    "graph/phones/word_boundary.int",
)


@dataclass(frozen=True)
class BackgroundModel:
    """The router-independent inputs of language model adaptation."""

    acoustic_model: AcousticModel
    vocabulary: Vocabulary
    language_model: NgramModel
    pronouncer: Pronouncer
    compounds: set[WordPair]


@dataclass(frozen=True)
class CompiledModel:
    """The paths of a compiled model's parts."""

    model: Path
    generic: Path
    phones: Path
    background: Path
    unsupported_reason: str | None
    """Why no graphs could be compiled, or None. If set, only the original graph is used."""

    @property
    def receiver_directory(self) -> Path | None:
        """The receiver model's directory, or None if only Vosk can run the network."""
        directory = self.background.with_name("relay")
        return directory if not self.unsupported_reason and directory.is_dir() else None

    def load_background_model(self) -> BackgroundModel:
        with np.load(self.background) as saved:
            arrays = iter(saved.values())
            words = next(arrays).tobytes().decode().split("\n")
            transitions = Transitions(next(arrays), next(arrays), next(arrays))
            lexicon = PronunciationLexicon(next(arrays), next(arrays), next(arrays), next(arrays))
            classes = WordClasses(next(arrays), next(arrays), next(arrays))
            vocabulary = Vocabulary(words, lexicon, classes, next(arrays))
            language_model = _load_ngrams(len(words), arrays)
        with np.load(self.background.with_name("guesser.npz")) as saved:
            arrays = iter(saved.values())
            g2p_model = G2pModel(graphones := next(arrays), _load_ngrams(len(graphones), arrays))
        phones = PhoneSet(read_phone_positions(self.model), lexicon, words)
        pronouncer = Pronouncer(words, lexicon, phones, g2p_model)
        acoustic_model = AcousticModel(self.model, transitions, self.receiver_directory)
        compounds = read_compounds(self.background.parent)
        return BackgroundModel(acoustic_model, vocabulary, language_model, pronouncer, compounds)


def compile_model(model: Path, language: str = "en") -> CompiledModel:
    """Return the Vosk model in directory `model`, compiled for `language` or from the cache."""
    model = model.resolve()
    if (model / "final.mdl").is_file() and not (model / "am").is_dir():
        model = _build_cached(model, "layouts", link_flat_model)
    if not (model / "conf/model.conf").is_file():
        return CompiledModel(model, model, model, model, "it has no conf/model.conf")
    directory = _build_cached(
        model,
        f"graphs/{language}",
        partial(_write_compiled_model, language=language),
        read_opening_settings(language),
        read_common_requests(language),
    )
    reason_path = directory / "obstacle.txt"
    unsupported_reason = reason_path.read_text("utf-8") if reason_path.exists() else None
    return CompiledModel(
        model,
        directory / "generic",
        directory / "phones",
        directory / "common.npz",
        unsupported_reason,
    )


def _build_cached(
    model: Path, cache_subdirectory: str, write: Callable[[Path, Path], Path], *inputs: object
) -> Path:
    """Return a cache directory that `write` fills again when `model` or `inputs` change.

    The key has no file times, which a container registry truncates. It has the path, because the
    directory holds symlinks into `model`.
    """
    options = [path.read_bytes() for path in sorted(model.glob("conf/*.conf"))]
    digest = hashlib.sha256(
        repr((str(model), compute_checksum(model), options, *inputs)).encode()
    ).hexdigest()
    directory = (
        get_cache_directory() / cache_subdirectory / f"{model.name}-v{VERSION}-{digest[:12]}"
    )
    return build_cached_directory(
        directory, lambda temporary_directory: write(temporary_directory / "made", model)
    )


def _write_compiled_model(directory: Path, model: Path, language: str) -> Path:
    reserved_count = MAX_NEW_WORDS + len(NAME_CLASSES)
    try:
        if missing := [name for name in REQUIRED_FILES if not (model / name).is_file()]:
            raise UnsupportedModel(f"it has no {missing[0]}")
        lexicon, transitions = read_lexicon(model)
        language_model, words = read_ngram(model / "graph/Gr.fst", ORDER, reserved_count)
        if len(lexicon.word) < (len(words) - reserved_count) / 2:
            raise UnsupportedModel("its pronunciations cannot be read from graph/HCLr.fst")
    except UnsupportedModel as unsupported_reason:
        link_model(directory / "generic", model)
        (directory / "obstacle.txt").write_text(str(unsupported_reason), "utf-8")
        return directory

    words[-len(NAME_CLASSES) :] = NAME_CLASSES
    unigram_tokens, probabilities = language_model.levels[0]
    class_tokens = range(len(words))[-len(NAME_CLASSES) :]
    tokens = {words[token]: token for token in (*unigram_tokens.tolist(), *class_tokens)}
    classes = build_name_classes(language, tokens)
    digits = [tokens[word] for word in list_digit_words(language) if word in tokens]
    vocabulary = Vocabulary(words, lexicon, classes, np.array(digits, np.int64))
    frequent = np.zeros(language_model.radix, bool)
    frequent[unigram_tokens[np.argsort(-probabilities)[:BACKGROUND_WORDS]]] = True
    frequent[[BOUNDARY, *classes.member]] = True
    pruned = language_model.prune(GENERIC_NGRAMS)
    generic, background = add_openings(
        [pruned, language_model.prune(BACKGROUND_NGRAMS, frequent)], language, tokens
    )
    receiver_directory = None
    with suppress(UnsupportedModel, FileNotFoundError):
        ActivationEncoder(AcousticNetwork(model).last_layer).write_receiver_model(
            directory / "relay", model
        )
        receiver_directory = Path("../relay")  # relative, because `directory` will be renamed
    acoustic_model = AcousticModel(model, transitions, receiver_directory)
    write_word_model(directory / "generic", acoustic_model, vocabulary, generic)
    write_phone_model(directory / "phones", acoustic_model, lexicon, words, pruned)
    np.savez(
        directory / "common.npz",
        np.frombuffer("\n".join(words).encode(), np.uint8),
        *vars(transitions).values(),
        *vars(lexicon).values(),
        *classes,
        vocabulary.digits,
        *chain.from_iterable(background.levels),
    )
    phones = PhoneSet(read_phone_positions(model), lexicon, words)
    g2p_model = G2pModel.train(lexicon.iter_entries(words, phones))
    pronouncer = Pronouncer(words, lexicon, phones, g2p_model)
    write_compounds(directory, find_compounds(language_model, pronouncer))
    np.savez(
        directory / "guesser.npz", g2p_model.graphones, *chain.from_iterable(g2p_model.model.levels)
    )
    return directory


def _load_ngrams(radix: int, arrays: Iterator[np.ndarray]) -> NgramModel:
    return NgramModel(radix, [NgramTable(keys, next(arrays)) for keys in arrays])
