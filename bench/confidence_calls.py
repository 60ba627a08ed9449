"""Synthesize the calls on which word confidence is trained and tested.

    python -m bench.confidence_calls DATA WORK

Writes directories `flights-train`, `flights-test` and `hwu64` in WORK. The two flights sets
share no voice and no sentence.
"""

import csv
import random
import re
from pathlib import Path

import typer

from callrouter.confidence.trees import parse_tree
from harness.synthesize import VOICES, synthesize_calls

CsvRow = dict[str, str]


def read_rows(path: Path) -> list[CsvRow]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def deduplicate_rows(rows: list[CsvRow]) -> list[CsvRow]:
    """Return `rows` in seeded random order, deduplicated ignoring case and punctuation."""
    unique = list({re.sub(r"\W", "", row["text"].lower()): row for row in rows}.values())
    random.Random(0).shuffle(unique)
    return unique


def main(data: Path, work: Path) -> None:
    flights = deduplicate_rows(read_rows(data / "text" / "flights.csv"))
    for row in flights:
        row["destination"] = parse_tree(row["tree"], str.split).label
    training = [row for row in flights if row["split"] == "train"]
    test = [row for row in flights if row["split"] != "train"]
    synthesize_calls(training[:1000], work / "flights-train", ("kal16", "slt", "john"), seed=1)
    synthesize_calls(test[:600], work / "flights-test", ("awb", "rms", "ljspeech"), seed=2)
    synthesize_calls(
        deduplicate_rows(read_rows(data / "text" / "hwu64.csv"))[:1200],
        work / "hwu64",
        VOICES,
        seed=3,
    )


if __name__ == "__main__":
    typer.run(main)
