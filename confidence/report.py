"""The paper's two tables and two figures, and a third table for the fuller combiners."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from callrouter.confidence.arrays import BoolArray, FloatingArray
from callrouter.confidence.experiment import COMBINER_ROWS, MELM_ROWS, PARSER_ROWS, POSTERIOR
from callrouter.confidence.metrics import RocCurve, compute_calibration_error

TABLES = {
    "MELM2 features": MELM_ROWS,
    "Classer and parser features": PARSER_ROWS,
    "Combiners": COMBINER_ROWS,
}
FIGURES = {
    "confidence-melm.png": MELM_ROWS,
    "confidence-parser.png": (
        "cTag + cTagArc",
        "pTag + pTagArc",
        "Posterior + cTag + cTagArc",
        "Posterior + pTag + pTagArc",
    ),
}


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_tables(scores: Mapping[str, FloatingArray], is_correct: BoolArray) -> str:
    """Return Markdown tables of ROC and calibration metrics for `scores` against `is_correct`."""

    def format_row(row: str) -> list[str]:
        roc = RocCurve.from_scores(scores[row], is_correct)
        rates = *map(roc.interpolate_correct_acceptance, (0.05, 0.1)), roc.equal_error_rate
        error = compute_calibration_error(scores[row], is_correct)
        return [row, *(f"{100 * rate:.1f}" for rate in rates), f"{error:.3f}"]

    metric_names = "CA at 5% FA", "CA at 10% FA", "Equal error rate", "Calibration error"
    return "\n\n".join(
        format_markdown_table((title, *metric_names), map(format_row, (POSTERIOR, *rows)))
        for title, rows in TABLES.items()
    )


def draw_figures(
    scores: Mapping[str, FloatingArray], is_correct: BoolArray, output_directory: Path
) -> None:
    """Write ROC plots of `scores` against `is_correct` to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, rows in FIGURES.items():
        figure = Figure(figsize=(6, 4.5), layout="constrained")
        axes = figure.subplots()
        for row in (POSTERIOR, *rows):
            roc = RocCurve.from_scores(scores[row], is_correct)
            axes.plot(
                100 * roc.false_acceptance,
                100 * roc.correct_acceptance,
                label=row,
                color="black" if row == POSTERIOR else None,
                linestyle="-" if POSTERIOR in row else "--",
            )
        axes.set(xlabel="False acceptance (%)", ylabel="Correct acceptance (%)")
        axes.set(xlim=(0, 40), ylim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
        figure.savefig(output_directory / name, dpi=110)
