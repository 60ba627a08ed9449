"""`callrouter confidence`: measure word confidence on transcribed calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from callrouter.asr.recognizers import DEFAULT_RECOGNIZER
from callrouter.confidence.sources import ADAPTIVE_SUFFIX, CALIBRATIONS, get_source
from callrouter.service.cli.options import ModelOption, WorkersOption, require_tools_extra
from callrouter.service.domain.errors import InvalidInput

if TYPE_CHECKING:
    from callrouter.confidence.experiment import TranscribedCall
    from callrouter.confidence.semantics import TrainingSentence
    from callrouter.service.importers import Row

    SourceName = str
else:
    SourceName = Literal[*CALIBRATIONS]

app = typer.Typer(help="Measure word confidence on transcribed calls.", no_args_is_help=True)

CallsArgument = Annotated[
    Path, typer.Argument(help="A table with the columns audio, text and, if known, voice.")
]


@app.command("train")
def train_models(
    sentences: Annotated[
        Path, typer.Argument(help="A table with the column text, and tree or destination.")
    ],
    calls: CallsArgument,
    study: Annotated[Path, typer.Argument(dir_okay=False, help="The file to write.")],
    split: Annotated[
        str | None, typer.Option(help="Take only the sentences with this in the column split.")
    ] = None,
    source: Annotated[
        SourceName, typer.Option(help="The recognizer, and whether it adapts to the sentences.")
    ] = DEFAULT_RECOGNIZER,
    model: ModelOption = None,
    workers: WorkersOption = None,
) -> None:
    """Train the semantic models on sentences, and the combiners on transcribed calls."""
    require_tools_extra("sklearn")
    from callrouter.confidence import storage
    from callrouter.confidence.experiment import ConfidenceExperiment, exclude_reference_sentences

    with _translate_value_errors():
        _require_parent_directory(study)
        rows = read_calls(calls)
        samples = exclude_reference_sentences(
            read_training_samples(sentences, split), [get_reference_words(row) for row in rows]
        )
        recognized_calls = transcribe_calls(
            rows, source, [sample.words for sample in samples], model, workers
        )
        study.write_bytes(
            storage.serialize_model(ConfidenceExperiment.train(samples, recognized_calls, source))
        )
    typer.echo(
        f"Trained {study} on {len(samples):,} sentences and {len(recognized_calls):,} other calls."
    )


@app.command("evaluate")
def evaluate_models(
    study: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What train wrote.")],
    calls: CallsArgument,
    figures: Annotated[
        Path | None, typer.Option(file_okay=False, help="The directory for the ROC curves.")
    ] = None,
    model: ModelOption = None,
    workers: WorkersOption = None,
) -> None:
    """Compare the features and combiners on calls with new voices and sentences."""
    require_tools_extra("sklearn")
    from callrouter.confidence import report, storage
    from callrouter.confidence.experiment import ConfidenceExperiment

    with _translate_value_errors():
        trained = storage.deserialize_model(study.read_bytes(), ConfidenceExperiment)
        recognized_calls = transcribe_calls(
            read_calls(calls), trained.source, trained.training_sentences, model, workers
        )
        unseen = trained.select_held_out_calls(recognized_calls)
        if not unseen:
            raise InvalidInput(f"Every call in {calls} shares a voice or a sentence with training.")
        scores, is_correct = trained.evaluate(unseen)
        typer.echo(
            f"{len(unseen):,} calls, {len(is_correct):,} words, {(~is_correct).sum():,} wrong."
        )
        if overlap_count := len(recognized_calls) - len(unseen):
            typer.echo(
                f"Left out for sharing a voice or a sentence with training: {overlap_count:,}."
            )
        typer.echo(f"\n{report.format_tables(scores, is_correct)}")
        if figures:
            report.draw_figures(scores, is_correct, figures)


def read_training_samples(path: Path, split: str | None = None) -> list[TrainingSentence]:
    """Return the training samples in the table at `path`, filtered by `split` if it is set."""
    from callrouter.asr.text_normalization import normalize_text
    from callrouter.confidence.semantics import TrainingSentence
    from callrouter.confidence.trees import TreeError, parse_tree
    from callrouter.service.importers import ImportOptions, read_path

    def parse_sample(row: Row) -> TrainingSentence:
        if not row.tree:
            return TrainingSentence(get_reference_words(row), row.destination)
        try:
            tree = parse_tree(row.tree, normalize_text)
        except TreeError as error:
            raise InvalidInput(
                f"{row.source_location}, column {error.column} of the tree: {error.reason}."
            ) from None
        return TrainingSentence(tree.words, row.destination or tree.label, tree=tree)

    rows = read_path(path, ImportOptions(required_fields=(), text_only=True)).rows
    selected_rows = [
        row for row in rows if split is None or row.extra_columns.get("split") == split
    ]
    if not selected_rows:
        raise InvalidInput(f"No row of {path} has {split!r} in the column split.")
    return [parse_sample(row) for row in selected_rows]


def read_calls(path: Path) -> list[Row]:
    """Return the rows of the table at `path`, which must have audio and text."""
    from callrouter.service.importers import ImportOptions, read_path

    return read_path(path, ImportOptions(required_fields=("audio", "text"))).rows


def get_reference_words(row: Row) -> tuple[str, ...]:
    """Return the normalized words of the reference transcript in `row`."""
    from callrouter.asr.text_normalization import normalize_text

    return tuple(normalize_text(row.text))


def transcribe_calls(
    rows: Sequence[Row],
    source: str,
    sentences: Sequence[Sequence[str]],
    model: str | None,
    workers: int | None = None,
) -> list[TranscribedCall]:
    """Transcribe the audio of `rows` with recognizer `source`, and return the calls.

    Its language model is adapted to `sentences`, unless that would be another source.
    """
    from callrouter.asr.models import find_model
    from callrouter.confidence.experiment import TranscribedCall
    from callrouter.service.offline.recognition_cache import transcribe_recordings

    kind = source.removesuffix(ADAPTIVE_SUFFIX)
    recognitions = transcribe_recordings(
        [row.audio for row in rows if row.audio],
        find_model(kind, model),
        sentences if source == get_source(kind, adaptive=True) else (),
        workers,
    )
    return [
        TranscribedCall(
            recognition.words, get_reference_words(row), row.extra_columns.get("voice", "")
        )
        for recognition, row in zip(recognitions, rows, strict=True)
    ]


def _require_parent_directory(path: Path) -> None:
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no directory {path.parent}.")


@contextmanager
def _translate_value_errors() -> Iterator[None]:
    """Convert the confidence package's `ValueError` for unusable input to `InvalidInput`."""
    try:
        yield
    except ValueError as error:
        raise InvalidInput(str(error)) from error
