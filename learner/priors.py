"""Priors that need no trials: embeddings of destination titles and of background requests.

Priors are passed with each call and never stored, so a new name or prompt applies immediately.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Self

import numpy as np

from callrouter.learner.default.embedding import embed_utterance
from callrouter.learner.default.exemplars import ExemplarBuffer
from callrouter.learner.encoder import Encoder
from callrouter.learner.ranker import IndexedPriors
from callrouter.learner.trial import Utterance, Vector

_WORD_BOUNDARY = re.compile(r"[_./:-]|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SERIAL_SUFFIX = re.compile(r"[ _-](\d+|[A-Za-z])$")
_PRONOUNCEABLE = re.compile(r"([b-df-hj-np-tv-z]{0,2}[aeiou]){3,}[a-z]{0,2}")
_MIN_LETTERS_PER_TOKEN = 2.5
"""Natural words average at least this many letters per subword token; codes average fewer."""
_MIN_WORD_FRACTION = 1 / 3
_CACHE_SIZE = 10_000
"""Cached titles, so that editing a router encodes only its new titles."""


@dataclass(frozen=True)
class ScoreCorrection:
    """What reranking adds to the scorer's logits for one request."""

    logit_offsets: Mapping[str, float]
    """By destination. Any other destination gets the lowest, so that it overtakes none of these."""
    in_domain_offset: float


@dataclass(frozen=True, eq=False)
class Priors:
    titles: dict[str, tuple[str, ...]]
    """The words of each destination's prompt, or else of its name, if it is in `labels`."""
    labels: dict[str, ExemplarBuffer]
    """Embeddings of each destination's name and prompt, where these are natural language."""
    label_centroids: Vector
    background_embeddings: Vector
    """Embeddings of general-domain requests, most of which are out of domain for this router."""
    protected: tuple[str, ...]
    """Destinations that are exempt from refusal penalties."""
    correction: ScoreCorrection = ScoreCorrection({}, 0.0)

    @classmethod
    def from_titles(
        cls,
        titles: Mapping[str, Sequence[str]],
        encoder: Encoder,
        normalize_text: Callable[[str], Sequence[str]],
        protected: Sequence[str] = (),
    ) -> Self:
        """Build priors from `titles`, which holds each destination's raw name and prompt."""
        tokenized_titles = {
            destination: dict.fromkeys(_tokenize_title(t, encoder, normalize_text) for t in entries)
            for destination, entries in titles.items()
        }
        # Drop titles that collide after normalization, such as "queue 1" and "queue 2".
        title_counts = Counter(words for entries in tokenized_titles.values() for words in entries)
        distinct_titles = {
            destination: distinct
            for destination, entries in tokenized_titles.items()
            if (distinct := [words for words in entries if words and title_counts[words] == 1])
        }
        labels = {
            destination: np.array([_embed_words(encoder, words) for words in entries])
            for destination, entries in distinct_titles.items()
        }
        centroids = np.array(
            [embeddings.mean(axis=0) for embeddings in labels.values()], np.float32
        )
        buffers = {
            destination: ExemplarBuffer.from_embeddings(embeddings)
            for destination, embeddings in labels.items()
        }
        last_titles = {destination: entries[-1] for destination, entries in distinct_titles.items()}
        background = _load_background_embeddings(encoder)
        return cls(last_titles, buffers, centroids, background, tuple(protected))

    def index_by_class(self, class_indices: dict[str, int]) -> IndexedPriors:
        """Return the priors by class index, adding label-only destinations to `class_indices`."""
        labels = {
            class_indices.setdefault(d, len(class_indices)): entries
            for d, entries in self.labels.items()
        }
        protected = [class_indices[d] for d in self.protected if d in class_indices]
        offsets = self.correction.logit_offsets.items()
        return IndexedPriors(
            labels,
            self.label_centroids,
            self.background_embeddings,
            protected,
            {class_indices[d]: offset for d, offset in offsets if d in class_indices},
            self.correction.in_domain_offset,
        )


@lru_cache(maxsize=_CACHE_SIZE)
def _tokenize_title(
    title: str, encoder: Encoder, normalize_text: Callable[[str], Sequence[str]]
) -> tuple[str, ...]:
    """Split a `title` such as "lostCard_v2" into words. Return () if it is a code."""
    parts = _WORD_BOUNDARY.sub(" ", _SERIAL_SUFFIX.sub("", title)).split()
    if " " not in title:  # In a phrase, as in "your 401k", digits have a meaning.
        parts = [part for part in parts if not any(map(str.isdigit, part))]
    word_count = sum(_is_word(part.lower(), encoder) for part in parts)
    return (
        tuple(normalize_text(" ".join(parts)))
        if word_count >= _MIN_WORD_FRACTION * len(parts)
        else ()
    )


def _is_word(part: str, encoder: Encoder) -> bool:
    if not part.isascii() or _PRONOUNCEABLE.fullmatch(part):
        return True
    return len(part) > 1 and encoder.count_tokens(part) <= max(
        1, len(part) / _MIN_LETTERS_PER_TOKEN
    )


@lru_cache(maxsize=_CACHE_SIZE)
def _embed_words(encoder: Encoder, words: tuple[str, ...]) -> Vector:
    return embed_utterance(Utterance(words, vector=encoder.encode(words))).embedding


def load_background_sentences() -> list[tuple[str, ...]]:
    """Return the words of everyday requests, which are model-written and in English."""
    lines = files(__package__).joinpath("background_requests.txt").read_text("utf-8").splitlines()
    return [tuple(line.split()) for line in lines]


@cache
def _load_background_embeddings(encoder: Encoder) -> Vector:
    sentences = load_background_sentences()
    pairs = zip(sentences, encoder.encode_cached(sentences), strict=True)
    return np.array([embed_utterance(Utterance(words, vector=v)).embedding for words, v in pairs])
