"""`callrouter replay`: offline evaluation of online learning on a labelled file."""

import json
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from callrouter.asr.recognizers import DEFAULT_RECOGNIZER, RECOGNIZERS
from callrouter.service.cli import options
from callrouter.service.cli.options import build_option, require_tools_extra
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.fingerprint import get_language_code

if TYPE_CHECKING:
    from callrouter.learner.model import Algorithm
    from callrouter.service.offline.experiment import Experiment, ExperimentResult


def replay_calls(
    calls: Annotated[Path, typer.Argument(help="A file or directory of labelled calls.")],
    examples: Annotated[Path | None, build_option("examples", "Initial training examples.")] = None,
    algorithm: Annotated[
        str, build_option("algorithm", "Names with commas between, or all.")
    ] = "all",
    k: Annotated[
        str, build_option("k", "Numbers of options; K is all destinations.", "-k")
    ] = "1,2,3,K",
    orders: Annotated[int, build_option("orders", "How many shuffles to average.", min=1)] = 1,
    in_order: Annotated[bool, build_option("in-order", "Keep the file's own order.")] = False,
    last: Annotated[
        int | None, build_option("last", "How many calls count as the last: 2,000, or half.", min=1)
    ] = None,
    out: Annotated[Path, build_option("out", "The directory for plots, tables and JSON.")] = Path(
        "replay"
    ),
    no_phones: Annotated[bool, build_option("no-phones", "Learn from words alone.")] = False,
    no_names: Annotated[bool, build_option("no-names", "Let no name count as an example.")] = False,
    short: Annotated[bool, build_option("short", "Ask only plausible options, not all k.")] = False,
    vocabulary: Annotated[
        Literal["adaptive", "generic"], build_option("vocabulary", "As the router's setting.")
    ] = "adaptive",
    recognizer: options.RecognizerOption = DEFAULT_RECOGNIZER,
    model: options.ModelOption = None,
    encoder: options.EncoderOption = None,
    language: options.LanguageOption = "en",
    second_hearing: Annotated[bool, options.SECOND_PASS_OPTION] = False,
    reranking: Annotated[bool, options.RERANKING_OPTION] = False,
    workers: options.WorkersOption = None,
    typed: options.UseTextOption = False,
    encoding: options.EncodingOption = "utf-8",
) -> None:
    """Run labelled calls through the learning protocol offline, and compare values of k."""
    import asyncio

    from callrouter.asr.models import find_model
    from callrouter.learner.encoder import Encoder
    from callrouter.learner.replay import TAIL_SIZE
    from callrouter.service.domain.router_settings import RouterSettings
    from callrouter.service.importers import ImportOptions, read_path
    from callrouter.service.offline.experiment import Experiment
    from callrouter.service.offline.memoization import MemoizedPreprocessor, MemoizedRecognizer
    from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
    from callrouter.service.pipeline.encoders import (
        get_default_encoder_name,
        load_reranker,
        supports_reranking,
    )

    require_tools_extra("matplotlib")
    language = get_language_code(language)
    algorithms, k_values = _parse_algorithms(algorithm), _parse_k_values(k)
    read_options = ImportOptions(text_only=typed, language=language, encoding=encoding)
    listings = [read_path(examples, read_options)] if examples else []
    training_rows = listings[0].rows if examples else []
    existing_destinations = frozenset(row.destination for row in training_rows)
    listings.append(read_path(calls, replace(read_options, destinations=existing_destinations)))
    for note in (note for listing in listings for note in listing.notes):
        typer.echo(note, err=True)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot create the directory {out}: {error.strerror}.") from error

    rows = listings[-1].rows
    last = min(last, len(rows)) if last else min(TAIL_SIZE, (len(rows) + 1) // 2)
    seeds = [None] if in_order else range(orders)
    encoder = encoder or get_default_encoder_name(language)
    settings = RouterSettings(
        vocabulary=vocabulary,
        language=language,
        encoder=encoder,
        fixed_k=not short,
        use_names=not no_names,
    )
    reranker = load_reranker() if reranking and supports_reranking(language, encoder) else None
    experiment = Experiment(training_rows, rows, last, seeds, settings, reranker)
    preprocessor = MemoizedPreprocessor(Encoder(encoder), language, include_phones=not no_phones)

    async def run_experiment() -> "list[ExperimentResult]":
        find_primary_model = partial(find_model, recognizer, model, language)
        second_pass_kind = RECOGNIZERS[recognizer].second_pass
        find_second_pass_model = partial(find_model, second_pass_kind or recognizer, None, language)
        async with (
            DiskCachedRecognizer(find_primary_model, workers) as primary_cache,
            DiskCachedRecognizer(find_second_pass_model, 1) as second_pass_cache,
        ):
            primary = MemoizedRecognizer(primary_cache)
            second_pass = (
                MemoizedRecognizer(second_pass_cache)
                if second_hearing and second_pass_kind
                else None
            )
            runs = list(product(algorithms, k_values))
            return await experiment.run(
                preprocessor, primary, primary_cache.worker_count, runs, second_pass
            )

    _write_report(experiment, asyncio.run(run_experiment()), out)


def _write_report(
    experiment: "Experiment", results: "list[ExperimentResult]", output_directory: Path
) -> None:
    from rich import box
    from rich.console import Console

    from callrouter.service.offline.report import build_tables, draw_curves, summarize_results_by_k

    counts = {
        "calls": len(experiment.calls),
        "destinations": len({row.destination for row in experiment.calls}),
        "examples": len(experiment.examples),
        "orders": len(experiment.seeds),
    }
    with (output_directory / "tables.md").open("w", encoding="utf-8") as markdown:
        for console, style in [
            (Console(highlight=False), box.SIMPLE_HEAD),
            (Console(file=markdown, width=1000, color_system=None), box.MARKDOWN),
        ]:
            console.print(", ".join(f"{name}: {count:,}" for name, count in counts.items()), "\n")
            for title, table in build_tables(results, experiment.tail_size, style).items():
                console.print(title, table, sep="\n")
            console.print(*summarize_results_by_k(results, experiment.tail_size), sep="\n")
    payload = {
        "version": 1,
        **counts,
        "last": experiment.tail_size,
        "results": [*map(asdict, results)],
    }
    (output_directory / "results.json").write_text(json.dumps(payload))
    draw_curves(results, output_directory)
    typer.echo(f"\nThe learning curves, tables.md and results.json are in {output_directory}.")


def _parse_algorithms(text: str) -> "list[Algorithm]":
    from callrouter.learner.model import ALGORITHMS

    algorithms_by_name = {str(name): name for name in ALGORITHMS}
    names = algorithms_by_name if text == "all" else _split_list(text.replace("-", "_"))
    if not names or not algorithms_by_name.keys() >= set(names):
        raise InvalidInput(f"--algorithm takes all, or some of {','.join(algorithms_by_name)}.")
    return [algorithms_by_name[name] for name in names]


def _parse_k_values(text: str) -> list[int | None]:
    items = _split_list(text.upper())
    if not items or not all(item == "K" or (item.isdecimal() and int(item)) for item in items):
        raise InvalidInput("--k takes numbers from 1 up, and K for all destinations, as in 1,3,K.")
    return list(dict.fromkeys(None if item == "K" else int(item) for item in items))


def _split_list(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))
