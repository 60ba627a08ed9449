"""Labelled text for the learning benchmarks."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.encoder import DEFAULT_ENCODER, Encoder
from callrouter.learner.replay import LabelledUtterance
from callrouter.learner.trial import Utterance


@cache
def load_dataset(data: Path, name: str) -> list[LabelledUtterance]:
    """Return the normalized rows of `data/text/<name>.csv`, with embeddings cached on disk."""
    with (data / "text" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        rows = [(normalize_text(row["text"]), row["destination"]) for row in csv.DictReader(file)]
    key = sha256(repr((DEFAULT_ENCODER, rows)).encode()).hexdigest()[:16]
    cached = user_cache_path("callrouter-bench", ensure_exists=True) / f"vectors-v1-{key}.npy"
    if not cached.exists():
        encoder = Encoder()
        np.save(cached, [encoder.encode(words) for words, _ in rows])
    return [
        (Utterance(tuple(words), vector=vector), destination)
        for (words, destination), vector in zip(rows, np.load(cached), strict=True)
    ]


def shuffle_calls(calls: Sequence[LabelledUtterance], seed: int) -> list[LabelledUtterance]:
    return [calls[i] for i in np.random.default_rng(seed).permutation(len(calls))]


def take_per_destination(calls: list[LabelledUtterance], limit: int) -> list[LabelledUtterance]:
    """Return the first `limit` of `calls` for each destination, in their original order."""
    seen: Counter[str] = Counter()
    kept = []
    for call in calls:
        seen[call[1]] += 1
        if seen[call[1]] <= limit:
            kept.append(call)
    return kept


def format_percent(*fractions: float) -> str:
    return " / ".join(f"{100 * share:.1f}" for share in fractions)


def print_row(cells: Iterable[object], header: bool = False) -> None:
    """Print and flush `cells` as a Markdown table row, followed by a rule if `header` is set."""
    texts = [str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)
    if header:
        print("|" + "---|" * len(texts))
