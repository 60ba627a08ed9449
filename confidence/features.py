"""Per-word features for confidence estimation, as named columns."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from callrouter.confidence.arrays import FloatingArray
from callrouter.confidence.sources import CALIBRATIONS

Features = dict[str, FloatingArray]

# In any domain, recognizers often insert some of these words and rarely insert others.
_FUNCTION_WORDS = (
    "a all am an and any are as at be but by can did do does for from get has have he his how i"
    " i'm if in is it it's me my need no not of oh on one or our out please say says so some that"
    " the there this to up us want was we were what when where why will with would yeah you your"
)
FUNCTION_WORDS = np.array(_FUNCTION_WORDS.split())
SUFFIXES = ("s", "'s", "ed", "ing")
_WORD_COLUMNS = (
    *(f"is {word}" for word in FUNCTION_WORDS),
    *(f"ends in {end}" for end in SUFFIXES),
)


class RecognizedWord(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def posterior(self) -> float: ...


def compute_acoustic_features(words: Sequence[RecognizedWord], source: str) -> Features:
    """Return posterior, timing and position features of `words`, and a one-hot `source`."""
    starts, ends, posteriors, letter_counts = np.array(
        [(word.start, word.end, word.posterior, len(word.text)) for word in words]
    ).T
    durations = np.maximum(ends - starts, 0.01)
    log_seconds_per_letter = np.log(durations / (letter_counts + 1))
    pauses = np.minimum(starts[1:] - ends[:-1], 0.5)
    indices = np.arange(len(words), dtype=np.float64)
    clipped_posteriors = np.clip(posteriors, 1e-3, 1 - 1e-4)
    return {
        "posterior": posteriors,
        "odds": np.log(clipped_posteriors / (1 - clipped_posteriors)),
        "duration": np.log(durations),
        "letters": np.log1p(letter_counts),
        "pace": log_seconds_per_letter,
        "relative pace": log_seconds_per_letter - log_seconds_per_letter.mean(),
        "pause before": np.append(0, pauses),
        "pause after": np.append(pauses, 0),
        "words before": np.minimum(indices, 4),
        "words after": np.minimum(indices[::-1], 4),
        "length": np.full(len(words), np.log(min(len(words), 20))),
        **{name: np.full(len(words), float(source == name)) for name in CALIBRATIONS},
    }


def compute_word_features(texts: Sequence[str]) -> Features:
    """Return function-word and suffix indicators for `texts`."""
    suffix_flags = [[text.endswith(suffix) for text in texts] for suffix in SUFFIXES]
    flags = np.vstack([FUNCTION_WORDS[:, None] == np.array(texts), suffix_flags], dtype=np.float32)
    return dict(zip(_WORD_COLUMNS, flags, strict=True))


def add_context_features(
    features: Mapping[str, FloatingArray], context_widths: Mapping[str, int]
) -> Features:
    """Return `features` plus neighbouring values and sentence means of those in `context_widths`.

    Edge values are repeated beyond the ends of the sentence.
    """
    block = np.array([features[name] for name in context_widths])
    indices = np.arange(block.shape[1])
    extended = dict(features)
    for shift in -2, -1, 1, 2:
        shifted = block.take(indices + shift, axis=1, mode="clip")
        for (name, width), values in zip(context_widths.items(), shifted, strict=True):
            if abs(shift) <= width:
                extended[f"{name}{shift:+}"] = values
    means = block.mean(axis=1, keepdims=True).repeat(len(indices), axis=1)
    return extended | {
        f"mean {name}": mean for name, mean in zip(context_widths, means, strict=True)
    }


def to_matrix(features: Features, names: Sequence[str]) -> FloatingArray:
    """Return a matrix with one row per word and one column per feature in `names`."""
    return np.array([features[name] for name in names], dtype=np.float32).T


def concatenate_features(parts: Sequence[Features]) -> Features:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
