"""The recognizer protocol and its input and output types."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
CMU_PHONES = (
    "AA AE AH AO AW AY B CH D DH EH ER EY F G HH IH IY JH K "
    "L M N NG OW OY P R S SH T TH UH UW V W Y Z ZH"
)
"""The phone set of English models. Other models' phones are named P1, P2 and so on."""

Samples = NDArray[np.float32]
"""Mono audio at `SAMPLE_RATE`, from -1 to 1."""


@dataclass(frozen=True)
class Word:
    """One word in spoken form. Times are seconds from the start of the audio."""

    text: str
    start: float
    end: float
    posterior: float


@dataclass(frozen=True)
class Phone:
    symbol: str
    start: float
    end: float


@dataclass(frozen=True)
class Hypothesis:
    """One entry of an n-best list."""

    words: tuple[str, ...]
    posterior: float
    """Its share of the list's total likelihood."""
    log_likelihood: float = 0.0
    """Its acoustic and language score."""


@dataclass(frozen=True)
class Recognition:
    """The recognition result for one utterance. Audio without speech has no words."""

    words: tuple[Word, ...] = ()
    phones: tuple[Phone, ...] = ()
    recognizer: str = ""
    """The `RECOGNIZERS` key of the recognizer that produced it. Set by the pool's worker."""
    adaptive: bool = False
    """Whether an adapted language model was used."""
    distorted: bool = False
    """Whether the audio was so clipped that the word posteriors are unreliable."""
    alternatives: tuple[Hypothesis, ...] = ()
    """The n-best list, best first. Empty unless it was requested and the recognizer has one."""


def get_language_code(language: str) -> str:
    """Return `language` without its region subtag: "de" for "de-AT"."""
    return re.split("[-_]", language.lower())[0]


@dataclass(frozen=True)
class RecognizerSpec:
    """All that a worker process needs to load a recognizer."""

    kind: str
    """A key of `RECOGNIZERS`."""
    directory: str
    """The model directory."""
    language: str = "en"

    @property
    def language_code(self) -> str:
        return get_language_code(self.language)


Sentences = Sequence[Sequence[str]]
"""A router's normalized text, from which its adapted language model is built."""


Pronunciations = Mapping[str, Sequence[str]]
"""Custom pronunciations by normalized phrase: "oh zem pick" or "/OW Z EH M P IH K/"."""


def parse_phones(pronunciation: str) -> list[str] | None:
    """Return the phones between the slashes of `pronunciation`, or None for a respelling."""
    match = re.fullmatch(r"/(.*\S.*)/", pronunciation)
    return match[1].upper().split() if match else None


class Recognizer(Protocol):
    capability_warnings: list[str]
    """Warnings to show the operator at startup."""

    def __init__(self, spec: RecognizerSpec) -> None: ...

    def transcribe_audio(
        self, samples: Samples, language_model: Path | None = None, n_best: bool = False
    ) -> Recognition:
        """Return the recognition of `samples`, using the `language_model` directory if given.

        `n_best` requests `alternatives`, which cost another decoding pass.
        """

    @staticmethod
    def build_language_model(
        spec: RecognizerSpec, sentences: Sentences, directory: Path, pronunciations: Pronunciations
    ) -> None:
        """Write a model adapted to `sentences` and `pronunciations` into the empty `directory`.

        The directory is read-only afterwards. This method and `get_pronunciations` may run in a
        process that has not loaded a recognizer.
        """

    @staticmethod
    def get_pronunciations(
        spec: RecognizerSpec, words: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        """Return the likeliest phones of each recognizable word in `words`; () without a
        phone set.
        """


class RecognizerFailed(Exception):
    """A recognizer could not load, or failed on one call."""
