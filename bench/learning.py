"""Accuracy under the paper's protocol, as whole sequence / last 2,000 / those with 30% rejected.

    python -m bench.learning DATA --sets banking77,hwu64 --algorithms default -k 1,3 --orders 5

For a set of under 4,000 rows, "last" is its second half.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from bench.learning_data import format_percent, load_dataset, print_row, shuffle_calls
from callrouter.learner.model import ALGORITHMS, RoutingModel
from callrouter.learner.replay import TAIL_SIZE, replay_calls, summarize_outcomes


def main(
    data: Path,
    sets: str = "banking77,hwu64,minds14",
    algorithms: str = ",".join(ALGORITHMS),
    ks: Annotated[str, typer.Option("-k")] = "1,2,3,K",
    orders: int = 5,
) -> None:
    print_row(["set", "algorithm", *(f"k={k}" for k in ks.split(","))], header=True)
    for name in sets.split(","):
        calls = load_dataset(data, name)
        for algorithm in (known for known in ALGORITHMS if known in algorithms.split(",")):
            cells = []
            for k in ks.split(","):
                metrics = []
                for order in range(orders):
                    model, sequence = RoutingModel(algorithm), shuffle_calls(calls, order)
                    steps = list(replay_calls(model, sequence, None if k == "K" else int(k)))
                    summary = summarize_outcomes(steps, min(TAIL_SIZE, len(steps) // 2))
                    metrics.append([summary.whole, summary.last, summary.last_accepted])
                cells.append(format_percent(*np.mean(metrics, axis=0)))
            print_row([name, algorithm, *cells])


if __name__ == "__main__":
    typer.run(main)
