"""The default learner's cost beside the encoder's on the same sentences, and its saved size.

    OPENBLAS_NUM_THREADS=1 python -m bench.learning_speed DATA [--trials 10000]

Each row trains a router on that many examples, then times ranking plus update per call.
Sentences repeat with a little noise where the set runs out, and routers of 1,000 destinations
come from splitting the set's own.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import typer

from bench.learning_data import load_dataset, print_row, shuffle_calls
from bench.router_simulation import RouterSimulation
from callrouter.learner.encoder import Encoder
from callrouter.learner.replay import LabelledUtterance
from callrouter.learner.trial import Policy


def generate_calls(calls: list[LabelledUtterance], parts: int) -> Iterator[LabelledUtterance]:
    rng = np.random.default_rng(0)
    for epoch in count():
        for index, (utterance, name) in enumerate(calls):
            assert utterance.vector is not None
            noise = 0.015 * min(epoch, 1) * rng.standard_normal(len(utterance.vector), np.float32)
            yield replace(utterance, vector=utterance.vector + noise), f"{name} {index % parts}"


def main(data: Path, trials: int = 10_000, calls: int = 1000) -> None:
    rows, encoder = shuffle_calls(load_dataset(data, "banking77"), 0), Encoder()
    titles = ["destinations", "trials", "call, ms", "call / encoder", "example / encoder", "MB"]
    print_row(titles, header=True)
    for parts, size in (1, trials // 10), (1, trials), (1, 10 * trials), (13, 10 * trials):
        source, simulation = (
            generate_calls(rows, parts),
            RouterSimulation(Policy(), answer_rejected=True),
        )
        examples = list(islice(source, size))
        start = time.process_time()
        simulation.train_examples(examples)
        training_seconds = (time.process_time() - start) / size
        encoding_seconds = learning_seconds = 0.0
        for call in islice(source, calls):
            start = time.process_time()
            encoder.encode(call[0].words)
            encoded_at = time.process_time()
            simulation.simulate_calls([call])
            encoding_seconds += encoded_at - start
            learning_seconds += time.process_time() - encoded_at
        metrics = (
            1000 * learning_seconds / calls,
            learning_seconds / encoding_seconds,
            training_seconds * calls / encoding_seconds,
        )
        megabytes = len(simulation.model.to_bytes()) / 1e6
        print_row([len(simulation.known), size, *(f"{x:.2f}" for x in metrics), f"{megabytes:.1f}"])


if __name__ == "__main__":
    typer.run(main)
