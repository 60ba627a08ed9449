"""The Vosk recognizer: one decoder for words and one for phones."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cachetools import LRUCache

from callrouter.asr.kaldi.acoustic import activation_encoder
from callrouter.asr.kaldi.acoustic.frame_merging import merge_frames
from callrouter.asr.kaldi.acoustic.network import AcousticNetwork
from callrouter.asr.kaldi.adaptation import write_adapted_model
from callrouter.asr.kaldi.compiled_model import BackgroundModel, compile_model
from callrouter.asr.kaldi.decoder import VoskDecoder
from callrouter.asr.kaldi.grammar_model import write_grammar_model
from callrouter.asr.kaldi.models import parse_model_language
from callrouter.asr.kaldi.preprocessing import preprocess_audio
from callrouter.asr.recognition import (
    SAMPLE_RATE,
    Phone,
    Pronunciations,
    Recognition,
    RecognizerSpec,
    Samples,
    Sentences,
    Word,
)
from callrouter.asr.word_grammar import WordGrammar

Words = tuple[Word, ...]

MAX_LOADED_LANGUAGE_MODELS = 6
"""The LRU cache size. Each takes about 20 MB, and loads in a quarter of a call's CPU time."""


class VoskRecognizer:
    def __init__(self, spec: RecognizerSpec) -> None:
        compiled = compile_model(Path(spec.directory), spec.language_code)
        self.capability_warnings: list[str] = []
        if (
            model_language := parse_model_language(Path(spec.directory))
        ) and not spec.language.startswith(model_language):
            self.capability_warnings.append(
                f"{Path(spec.directory).name} is for language {model_language!r}, not "
                f"{spec.language!r}."
            )
        if compiled.unsupported_reason:
            self.capability_warnings.append(
                "No phone loop or router vocabulary can be built from "
                f"{Path(spec.directory).name}, "
                f"because {compiled.unsupported_reason}: running on generic words alone."
            )
        self._network = AcousticNetwork(compiled.model) if compiled.receiver_directory else None
        self._encoder = (
            activation_encoder.ActivationEncoder(self._network.last_layer)
            if self._network
            else None
        )
        self._rate = activation_encoder.RATE if self._encoder else SAMPLE_RATE
        self._generic_decoder = VoskDecoder(compiled.generic, self._rate)
        self._phone_decoder = (
            None if compiled.unsupported_reason else VoskDecoder(compiled.phones, self._rate)
        )
        self._adapted_decoders: LRUCache[Path, VoskDecoder] = LRUCache(MAX_LOADED_LANGUAGE_MODELS)

    def transcribe_audio(
        self, samples: Samples, language_model: Path | None = None, n_best: bool = False
    ) -> Recognition:
        pcm, restore_timestamps = self._encode_input(preprocess_audio(samples))
        decoder = self._get_decoder(language_model)
        if not (decoder.has_word_times or decoder is self._generic_decoder):  # a `TaggedGrammar`
            return Recognition(alternatives=decoder.decode_alternatives(pcm))
        words = decoder.decode(pcm)
        phones = self._phone_decoder.decode(pcm) if words and self._phone_decoder else ()
        return Recognition(
            restore_timestamps(words),
            tuple(Phone(p.text, p.start, p.end) for p in restore_timestamps(phones)),
            adaptive=decoder is not self._generic_decoder,
            alternatives=decoder.decode_alternatives(pcm) if words and n_best else (),
        )

    def _encode_input(self, pcm: Samples) -> tuple[bytes, Callable[[Words], Words]]:
        """Return the decoders' input for `pcm`, and the map from their times to those of `pcm`."""
        if self._network and self._encoder:
            frames = merge_frames(self._network(pcm), self._network.last_layer)
            return self._encoder.encode_activations(frames.activations), frames.restore_timestamps
        return pcm.round().astype("<i2").tobytes(), lambda words: words

    def _get_decoder(self, language_model: Path | None) -> VoskDecoder:
        for path in [path for path in self._adapted_decoders if not path.exists()]:
            del self._adapted_decoders[path]
        if language_model is None or not (language_model / "graph").exists():
            return self._generic_decoder
        if language_model not in self._adapted_decoders:
            self._adapted_decoders[language_model] = VoskDecoder(language_model, self._rate)
            _release_free_memory()
        return self._adapted_decoders[language_model]

    @staticmethod
    def build_language_model(
        spec: RecognizerSpec, sentences: Sentences, directory: Path, pronunciations: Pronunciations
    ) -> None:
        if background := _load_background_model(spec):
            if isinstance(sentences, WordGrammar):
                write_grammar_model(directory, background, sentences)
            else:
                write_adapted_model(directory, background, sentences, pronunciations)
            _release_free_memory()

    @staticmethod
    def get_pronunciations(
        spec: RecognizerSpec, words: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        if not (background := _load_background_model(spec)):
            return dict.fromkeys(words, ())
        names = background.pronouncer.phones.names
        return {
            word: tuple(names[phone_id] for phone_id in variants[0])
            for word in words
            if (variants := background.pronouncer.get_variants(word))
        }


@cache
def _load_background_model(spec: RecognizerSpec) -> BackgroundModel | None:
    compiled = compile_model(Path(spec.directory), spec.language_code)
    return None if compiled.unsupported_reason else compiled.load_background_model()


def _release_free_memory() -> None:
    """Call `malloc_trim`: glibc would retain freed model memory, and the RSS would grow."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
