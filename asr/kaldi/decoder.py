"""A wrapper of Vosk's decoder for one model directory."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import vosk

from callrouter.asr.kaldi.compounds import join_compounds, read_compounds
from callrouter.asr.recognition import Hypothesis, Word

PHRASE_SEPARATOR = "\N{OPEN BOX}"
"""Separates the words of a phrase that is a single output label."""
_NON_SPEECH_PREFIXES = ("[", "<", "!")
_MAX_ALTERNATIVES, _MAX_TAG_ALTERNATIVES = 8, 24
"""Sequences of tags need no alignment, and many of them differ only in a minor tag."""

vosk.SetLogLevel(-2)


class VoskDecoder:
    def __init__(self, directory: Path, rate: int) -> None:
        self._rate = rate
        self._model = vosk.Model(model_path=str(directory))
        self._compounds = read_compounds(directory)
        self.has_word_times = (directory / "graph/phones/word_boundary.int").exists()

    def decode(self, pcm: bytes) -> tuple[Word, ...]:
        """Return the words decoded from `pcm`, without noise and unknown-word labels."""
        # A new recognizer is cheap on a static graph, and a reused one retains visited states.
        recognizer = vosk.KaldiRecognizer(self._model, self._rate)
        recognizer.SetWords(True)
        recognizer.AcceptWaveform(pcm)
        labels = json.loads(recognizer.FinalResult()).get("result", ())
        return self._build_words(labels)

    def decode_alternatives(self, pcm: bytes) -> tuple[Hypothesis, ...]:
        """Return the n-best list for `pcm`. Vosk gives either that or word posteriors, not both."""
        recognizer = vosk.KaldiRecognizer(self._model, self._rate)
        recognizer.SetMaxAlternatives(
            _MAX_ALTERNATIVES if self.has_word_times else _MAX_TAG_ALTERNATIVES
        )
        recognizer.AcceptWaveform(pcm)
        paths = json.loads(recognizer.FinalResult()).get("alternatives", ())
        likelihoods: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for path in paths:  # Best first. The `confidence` is a log-likelihood.
            labels = [{"word": label} for label in path["text"].split()]
            words = tuple(word.text for word in self._build_words(labels))
            likelihoods[words] += math.exp(path["confidence"] - paths[0]["confidence"])
        total = sum(likelihoods.values())
        ranked = sorted(likelihoods.items(), key=lambda item: -item[1])
        return tuple(
            Hypothesis(words, likelihood / total, paths[0]["confidence"] + math.log(likelihood))
            for words, likelihood in ranked
        )

    def _build_words(self, labels: Iterable[dict[str, Any]]) -> tuple[Word, ...]:
        speech = (each for each in labels if not each["word"].startswith(_NON_SPEECH_PREFIXES))
        words = [word for label in speech for word in _split_label(**label)]
        return join_compounds(words, self._compounds)


def _split_label(word: str, start: float = 0, end: float = 0, conf: float = 1) -> Iterator[Word]:
    texts = word.split(PHRASE_SEPARATOR)
    word_seconds = (end - start) / len(texts)
    for index, text in enumerate(texts):
        times = (round(start + edge * word_seconds, 3) for edge in (index, index + 1))
        yield Word(text, next(times), next(times), min(conf, 1.0))
