"""Words, times and posteriors from Whisper."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from callrouter.asr.levels import normalize_gain
from callrouter.asr.openings import NAME_CLASSES, generate_openings
from callrouter.asr.recognition import (
    SAMPLE_RATE,
    Pronunciations,
    Recognition,
    RecognizerSpec,
    Samples,
    Sentences,
    Word,
)
from callrouter.asr.text_normalization import normalize_text
from callrouter.asr.whisper.bias import BiasingModel
from callrouter.asr.whisper.network import FRAME_SECONDS, Matrix, WhisperNetwork
from callrouter.asr.whisper.search import BeamSearch, Emission
from callrouter.asr.whisper.tokens import PUNCTUATION_ID, load_tokenizer

_FRAME_SAMPLES = round(FRAME_SECONDS * SAMPLE_RATE)
_MIN_WINDOW_SAMPLES = 6 * _FRAME_SAMPLES
_MAX_WINDOW_SAMPLES = 20 * SAMPLE_RATE
_OPENING_RATIO = 0.5
"""Openings in the biasing model for each sentence of the router."""


class WhisperRecognizer:
    """Recognizes words but no phones. Input must be speech: Whisper hallucinates on silence."""

    def __init__(self, spec: RecognizerSpec) -> None:
        self.capability_warnings: list[str] = []
        self._language = spec.language
        self._network = WhisperNetwork(Path(spec.directory))
        self._tokenizer = load_tokenizer(Path(spec.directory))
        prompt = self._tokenizer.build_prompt(
            spec.language if self._network.is_multilingual else None
        )
        self._search = BeamSearch(self._tokenizer, prompt, self._network.suppressed_tokens)
        self._load_bias = lru_cache(maxsize=16)(BiasingModel.load)

    def transcribe_audio(
        self, samples: Samples, language_model: Path | None = None, n_best: bool = False
    ) -> Recognition:
        bias = self._load_bias(language_model) if language_model else None
        samples = normalize_gain(samples)
        words: list[Word] = []
        for start, end in _split_windows(samples):
            decoder = self._network.encode_audio(samples[start:end])
            frames = (end - start) // _FRAME_SAMPLES
            if steps := self._search.decode_window(decoder, frames, bias):
                edges = _align_tokens(np.array([step.attention for step in steps]))
                times = [start / SAMPLE_RATE + edge * FRAME_SECONDS for edge in edges]
                words += self._build_words(steps[:-1], times)
        return Recognition(tuple(words), adaptive=bias is not None)

    @staticmethod
    def build_language_model(
        spec: RecognizerSpec, sentences: Sentences, directory: Path, pronunciations: Pronunciations
    ) -> None:
        """Write a biasing model of `sentences` and call openings.

        Whisper has no lexicon for `pronunciations`.
        """
        tokenizer = load_tokenizer(Path(spec.directory))
        text = [tokenizer.encode(words) for words in sentences if words]
        # A token that is never emitted stands for the names and the request, and so favours none.
        wildcard = [tokenizer.end + 1]
        for opening in generate_openings(spec.language_code, int(_OPENING_RATIO * len(text))):
            parts = [wildcard if w in NAME_CLASSES else tokenizer.encode([w]) for w in opening]
            text.append([*chain.from_iterable(parts), *wildcard])
        BiasingModel.from_sentences(text, tokenizer.end).save(directory)

    @staticmethod
    def get_pronunciations(
        spec: RecognizerSpec, words: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(words, ())

    def _build_words(self, steps: Sequence[Emission], times: Sequence[float]) -> Iterator[Word]:
        """Yield normalized words. A written word such as "$20" divides its time among several."""
        tokens = [step.token for step in steps]
        for first, last in pairwise([*self._find_word_starts(tokens), len(tokens)]):
            spoken = normalize_text(self._tokenizer.decode(tokens[first:last]), self._language)
            voiced = [i for i in range(first, last) if steps[i].normalized_token != PUNCTUATION_ID]
            if spoken and voiced:
                posterior = round(math.prod(steps[i].posterior for i in voiced), 4)
                edges = np.linspace(times[first], times[voiced[-1] + 1], len(spoken) + 1)
                for text, span in zip(spoken, pairwise(edges.round(3).tolist()), strict=True):
                    yield Word(text, *span, posterior)

    def _find_word_starts(self, tokens: list[int]) -> Iterator[int]:
        """Yield word start indices, merging words that normalize together, as "$5 million"."""
        starts = [
            i for i, token in enumerate(tokens) if i == 0 or self._tokenizer.starts_word[token]
        ]
        texts = [self._tokenizer.decode(tokens[a:b]) for a, b in pairwise([*starts, len(tokens)])]
        before = ""
        for start, text in zip(starts, texts, strict=True):
            apart = normalize_text(before, self._language) + normalize_text(text, self._language)
            both_numbers = before[-1:].isdigit() and text.strip()[:1].isdigit()
            if not both_numbers and normalize_text(before + text, self._language) == apart:
                yield start
            before = text


def _split_windows(samples: Samples) -> Iterator[tuple[int, int]]:
    """Yield (start, end) windows of `samples`, split at energy minima to keep time linear."""
    start = 0
    while len(samples) - start > _MAX_WINDOW_SAMPLES:
        earliest = start + _MAX_WINDOW_SAMPLES // 2
        latest = min(start + _MAX_WINDOW_SAMPLES, len(samples) - 2 * SAMPLE_RATE)
        energy = np.cumsum(np.square(samples[earliest:latest], dtype=np.float64))
        width = SAMPLE_RATE // 4
        cut = earliest + int(np.argmin(energy[width:] - energy[:-width])) + width // 2
        yield start, cut
        start = cut
    if len(samples) - start >= _MIN_WINDOW_SAMPLES:
        yield start, len(samples)


def _align_tokens(attention: Matrix) -> list[int]:
    """Return each token's start frame, on the monotonic path with the most `attention`."""
    normalized = attention / attention.max(axis=1, keepdims=True)
    totals = np.pad(np.cumsum(normalized, axis=1), ((0, 0), (1, 0)))
    best = np.append(-np.inf, totals[0, 1:])  # best score if the next token starts here
    gains = []
    for total in totals[1:]:
        gains.append(best - total)
        best = np.append(-np.inf, np.maximum.accumulate(gains[-1])[:-1]) + total
    edges = [attention.shape[1]]
    for gain in reversed(gains):
        edges.append(int(np.argmax(gain[: edges[-1]])))
    onset = int(np.argmax(normalized[0, : edges[-1]] > 0.2))
    return [onset, *edges[:0:-1]]
