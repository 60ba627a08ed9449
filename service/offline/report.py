"""The paper's tables and learning curves."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from callrouter.learner.model import ALGORITHMS
from callrouter.learner.replay import REJECTION_RATE
from callrouter.service.offline.experiment import ExperimentResult

# A colour-blind-safe palette, with a fixed colour per algorithm.
_COLOURS = dict(
    zip(ALGORITHMS, ["#0072b2", "#999999", "#e69f00", "#cc79a7", "#009e73"], strict=True)
)


def build_tables(
    results: Sequence[ExperimentResult], tail_size: int, style: box.Box
) -> dict[str, Table]:
    """Return the tables by title, with a row per algorithm and a column per k as in the paper.

    `tail_size` is the number of final calls that the tail metrics cover.
    """
    tail = f"last {tail_size:,} calls"
    titles = {
        "whole": "First option right (%), all calls",
        "last": f"First option right (%), {tail}",
        "last_accepted": f"First option right (%), {tail} less the {REJECTION_RATE:.0%} least sure",
        "last_offered": f"Right destination among the options (%), {tail}",
    }
    tables = {}
    for metric, title in titles.items():
        table = tables[title] = Table("algorithm", box=style)
        for k in dict.fromkeys(result.k for result in results):
            table.add_column(f"k={k or 'K'}", justify="right")
        for algorithm in dict.fromkeys(result.algorithm for result in results):
            accuracies = [getattr(r.summary, metric) for r in results if r.algorithm == algorithm]
            table.add_row(
                algorithm.replace("_", " "), *(f"{100 * accuracy:.1f}" for accuracy in accuracies)
            )
    return tables


def summarize_results_by_k(results: Sequence[ExperimentResult], tail_size: int) -> list[str]:
    """Return lines that summarize the first algorithm's `results` on the last `tail_size` calls."""
    algorithm_results = [result for result in results if result.algorithm == results[0].algorithm]
    lines = [
        f"Of 100 callers among the last {tail_size:,} "
        f"({algorithm_results[0].algorithm.replace('_', ' ')}):"
    ]
    for result in algorithm_results:
        first, offered = round(100 * result.summary.last), round(100 * result.summary.last_offered)
        mean_option_count = result.summary.last_options
        lines.append(
            f"- at k={result.k or 'K'}, {first} hear their destination first, "
            f"{offered - first} later in the menu and {100 - offered} not at all"
            + (
                f", from {mean_option_count:.1f} options a question"
                if mean_option_count < 0.9 * (result.k or 0)
                else ""
            )
        )
    return lines


def draw_curves(results: Sequence[ExperimentResult], output_directory: Path) -> None:
    """Plot `results` to one file per k in `output_directory`, named like curves-k3.png."""
    from matplotlib.figure import Figure

    for k in dict.fromkeys(result.k for result in results):
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes = figure.subplots()
        for result in (result for result in results if result.k == k):
            calls, accuracies = zip(*result.curve, strict=True)
            axes.plot(
                calls,
                [100 * accuracy for accuracy in accuracies],
                color=_COLOURS[result.algorithm],
                label=f"{result.algorithm.replace('_', ' ')} ({100 * accuracies[-1]:.1f})",
            )
        axes.set(xlim=(0, None), ylim=(0, 100), title=f"Cumulative accuracy, k={k or 'K'}")
        axes.set(xlabel="Calls so far", ylabel="First option right (%)")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
        figure.savefig(output_directory / f"curves-k{k or '-all'}.png", dpi=120)
