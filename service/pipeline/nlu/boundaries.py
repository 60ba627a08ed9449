"""Finds clause boundaries from pauses in speech and punctuation in text.

A boundary is identified by its adjacent word pair, because redaction shifts word indices.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from callrouter.asr.recognition import Recognition
from callrouter.asr.text_normalization import normalize_text

_MIN_PAUSE_SECONDS = 0.25
_PUNCTUATION = tuple(",.;:?!…\u2013\u2014")


def find_boundaries(words: Sequence[str], raw_input: str | Recognition, language: str) -> set[int]:
    """Return the indices of the `words` that follow a pause or punctuation in `raw_input`."""
    word_pairs = set(
        _find_punctuation_boundaries(raw_input, language)
        if isinstance(raw_input, str)
        else _find_pause_boundaries(raw_input)
    )
    return {index for index, pair in enumerate(pairwise(words), 1) if pair in word_pairs}


def _find_punctuation_boundaries(text: str, language: str) -> Iterator[tuple[str, str]]:
    for left, right in pairwise(text.replace(" - ", ", ").replace(" ?", "?").split()):
        if left.endswith(_PUNCTUATION):
            yield from zip(
                normalize_text(left, language)[-1:], normalize_text(right, language), strict=False
            )


def _find_pause_boundaries(recognition: Recognition) -> Iterator[tuple[str, str]]:
    for left, right in pairwise(recognition.words):
        if right.start - left.end >= _MIN_PAUSE_SECONDS:
            yield left.text, right.text
