"""Train the combiner that ships in the package, on flights and HWU64 and never on banking.

    python -m bench.confidence_calls DATA WORK
    python -m bench.confidence_combiner DATA WORK

To generalize, it uses features from many routers: empty, small and large, trained on text examples
or on their own transcripts, and on each recognizer.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from callrouter.confidence import storage
from callrouter.confidence.arrays import BoolArray
from callrouter.confidence.combiner import PRETRAINED_PATH, Combiner
from callrouter.confidence.experiment import build_labelled_features, exclude_reference_sentences
from callrouter.confidence.features import Features, concatenate_features
from callrouter.confidence.semantics import SemanticModel, TrainingSentence
from callrouter.service.cli.confidence import (
    get_reference_words,
    read_calls,
    read_training_samples,
    transcribe_calls,
)
from callrouter.service.importers import Row

DOMAINS = {"flights": ("flights-train", "flights-test"), "hwu64": ("hwu64",)}
RECOGNITION_CONFIGS: tuple[tuple[str, bool, int], ...] = (
    ("vosk", False, 1_600),
    ("vosk-adaptive", True, 960),
    ("whisper", False, 240),
    ("whisper", True, 480),
)
"""(recognizer, whether its language model is adapted, maximum calls per domain)."""

ROUTER_CONFIGS = (
    *((typed, False) for typed in (400, 10_000, 150, 2_500, 0, 700, 40, 5_000)),
    *((typed, True) for typed in (0, 300, 80, 1_200)),
)
"""(text sample count, whether the router also trains on transcripts of other calls)."""


def iter_router_features(
    samples: Sequence[TrainingSentence],
    rows: Sequence[Row],
    source: str,
    adaptive: bool,
    model: str | None,
) -> Iterator[tuple[Features, BoolArray]]:
    # Each adapted router transcribes its calls again, so it gets a small partition.
    partition_count = len(ROUTER_CONFIGS) if adaptive else 2
    transcripts: dict[int, list[TrainingSentence]] = {}
    for index, (text_sample_count, uses_transcripts) in enumerate(ROUTER_CONFIGS):
        partition = index % partition_count
        training_samples = random.Random(index).sample(
            samples, min(text_sample_count, len(samples))
        )
        if index % 3:
            training_samples = [replace(sample, tree=None) for sample in training_samples]
        if uses_transcripts:
            training_samples += [
                transcript
                for other, partition_samples in transcripts.items()
                if other != partition
                for transcript in partition_samples
            ]
        if adaptive and not training_samples:
            continue
        partition_rows = rows[partition::partition_count]
        calls = transcribe_calls(
            partition_rows, source, [sample.words for sample in training_samples if adaptive], model
        )
        transcripts[partition] = [
            TrainingSentence(
                tuple(word.text for word in call.words), row.destination, is_recognized=True
            )
            for call, row in zip(calls, partition_rows, strict=True)
        ]
        yield build_labelled_features(SemanticModel.train(training_samples, {}), calls, source)


def iter_training_data(
    data: Path, work: Path, vosk: str | None, whisper: str | None
) -> Iterator[tuple[Features, BoolArray]]:
    for domain, directories in DOMAINS.items():
        rows = [
            row for directory in directories for row in read_calls(work / directory / "calls.csv")
        ]
        samples = read_training_samples(data / "text" / f"{domain}.csv", "train")
        samples = exclude_reference_sentences(samples, [get_reference_words(row) for row in rows])
        for source, adaptive, calls in RECOGNITION_CONFIGS:
            model = whisper if source == "whisper" else vosk
            yield from iter_router_features(samples, rows[:calls], source, adaptive, model)


def main(data: Path, work: Path, vosk: str | None = None, whisper: str | None = None) -> None:
    """The options name each recognizer's model."""
    features, labels = zip(*iter_training_data(data, work, vosk, whisper), strict=True)
    PRETRAINED_PATH.write_bytes(
        storage.serialize_model(
            Combiner.train(concatenate_features(features), np.concatenate(labels))
        )
    )
    print(f"Wrote {PRETRAINED_PATH} from {sum(map(len, labels)):,} words of {len(labels)} routers.")


if __name__ == "__main__":
    typer.run(main)
