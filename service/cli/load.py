"""`callrouter load`."""

import json
import math
import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from callrouter.service.cli import options
from callrouter.service.cli.options import build_option, require_tools_extra
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput, NotFound, ServiceError

if TYPE_CHECKING:
    from callrouter.service.cli.client import RouterApiClient, ServiceClient
    from callrouter.service.importers import Row
    from callrouter.service.load.session import LoadTestPlan, LoadTestResult

SEARCH_STEP_SECONDS = 10


def run_load_command(
    calls: Annotated[Path, typer.Argument(help="Recordings or text: a file or directory.")],
    rate: Annotated[
        float | None, build_option("rate", "Calls a second.", min=0.01, max=10_000)
    ] = None,
    concurrency: Annotated[
        int | None,
        build_option("concurrency", "Callers at once; 4 without --rate.", min=1, max=1000),
    ] = None,
    every: Annotated[
        float,
        build_option("every", "Seconds between a caller's calls; 0 is at once.", min=0, max=3600),
    ] = 0,
    count: Annotated[
        int | None, build_option("count", "How many calls; each once by default.", min=1, max=10**6)
    ] = None,
    seconds: Annotated[
        float | None, build_option("seconds", "How long.", min=0.1, max=86_400)
    ] = None,
    budget_ms: Annotated[
        float | None,
        build_option("budget-ms", "Find the highest rate with a p95 within this.", min=0),
    ] = None,
    stream: Annotated[
        bool, build_option("stream", "Speak in real time over the WebSocket.")
    ] = False,
    dialogue: Annotated[
        bool, build_option("dialogue", "Hold each call's whole dialogue, to its transfer.")
    ] = False,
    examples: Annotated[Path | None, build_option("examples", "Initial training examples.")] = None,
    router: Annotated[
        str | None, build_option("router", "Test a copy of this router.", "-r")
    ] = None,
    teach: Annotated[
        bool, build_option("teach", "Test --router itself, which then learns.")
    ] = False,
    as_json: options.JsonOption = False,
    typed: options.UseTextOption = False,
    encoding: options.EncodingOption = "utf-8",
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Load-test a running service: replay calls, and answer as the callers would."""
    require_tools_extra("aiohttp")
    import asyncio

    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.importers import ImportOptions, read_path
    from callrouter.service.load.session import LoadTestPlan, run_load_test
    from callrouter.service.load.traffic import RunLimit

    if rate and (concurrency or every or budget_ms is not None):
        raise InvalidInput("--rate goes with none of --concurrency, --every and --budget-ms.")
    if stream and dialogue:
        raise InvalidInput("--dialogue does not go with --stream.")
    if teach and not router:
        raise InvalidInput("--teach needs --router.")
    client = ServiceClient(url, data, key)
    required_columns = () if router or examples else ("destination",)
    rows = read_path(calls, ImportOptions(required_columns, typed, encoding=encoding)).rows
    if examples:
        training_rows = read_path(examples, ImportOptions(text_only=typed, encoding=encoding)).rows
    else:
        training_rows, rows = ([], rows) if router else _split_examples_and_calls(rows)
    if not count and not seconds:
        count, seconds = (len(rows), None) if budget_ms is None else (None, SEARCH_STEP_SECONDS)
    limit = RunLimit(count, seconds or math.inf)
    plan = LoadTestPlan(limit, rate, concurrency or 4, every, budget_ms, stream, dialogue)

    with _open_test_router(client, router, teach) as router_client:
        if training_rows:
            router_client.import_rows(training_rows)
        if dialogue and not teach:
            _prepare_for_dialogues(router_client)
        router_client.wait_for_rebuild()
        result = asyncio.run(
            run_load_test(client.url + router_client.path, client.headers, rows, plan)
        )
    if as_json:
        typer.echo(json.dumps({"version": 1, "stream": stream, **asdict(result)}, indent=2))
    else:
        _print_results(result, plan)
    if result.runs[0].errors if budget_ms is None else not result.highest_rate:
        raise typer.Exit(1)


def _split_examples_and_calls(rows: "Sequence[Row]") -> "tuple[list[Row], list[Row]]":
    """Split `rows` into training examples (each destination's first row) and calls to replay."""
    first_indices = {row.destination: index for index, row in reversed(list(enumerate(rows)))}
    calls = [row for index, row in enumerate(rows) if first_indices[row.destination] != index]
    if not calls:
        raise InvalidInput("With one call for each destination, give --examples or --router.")
    return [rows[index] for index in sorted(first_indices.values())], calls


def _prepare_for_dialogues(router: "RouterApiClient") -> None:
    """Give the scratch `router` the fallback and the targets that a phone line needs.

    Its links become messages, or each request would be carried into a live router as a real call.
    """
    placeholder, has_fallback = "queue:load-test", bool(router.request("GET")["fallback"])
    for each in router.request("GET", "/destinations")["destinations"]:
        path = f"/destinations/{quote(each['name'], safe='')}"
        if each["outcome"] == "router":
            router.request("PATCH", path, json={"outcome": "ask_again", "message": "A link."})
        elif each["outcome"] == "transfer" and not (each["target"] or has_fallback):
            router.request("PATCH", path, json={"target": placeholder})
    if not has_fallback:
        router.request("PATCH", json={"fallback": placeholder})


@contextmanager
def _open_test_router(
    client: "ServiceClient", name: str | None, teach: bool
) -> "Iterator[RouterApiClient]":
    """Yield router `name` if `teach`; otherwise a temporary router, deleted on exit.

    The temporary router is a copy of `name`, or empty if `name` is None.
    """
    if teach:
        with client.get_router(name).create_if_missing():
            yield client.get_router(name)
        return
    temporary_router = client.get_router(f"load-{secrets.token_hex(6)}")
    # Handle SIGTERM (as sent by `timeout`) like SIGINT, so that cleanup runs.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if name:
            temporary_router.request(
                "PUT", "/archive", content=b"".join(client.get_router(name).download("/archive"))
            )
        else:
            temporary_router.request("PUT")
        yield temporary_router
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        try:
            with suppress(NotFound):
                temporary_router.request("DELETE")
        except ServiceError as error:  # still print the report if the service went down
            typer.echo(
                f"The scratch router {temporary_router.name} is left behind. {error}", err=True
            )


def _print_results(result: "LoadTestResult", plan: "LoadTestPlan") -> None:
    from callrouter.service.load.report import build_report_table
    from callrouter.service.terminal import create_plain_console

    create_plain_console().print(build_report_table(result.runs), "")
    budget_ms = plan.budget_ms
    if plan.dialogue:
        typer.echo("A dialogue's wait is that of its slowest turn.")
    else:
        typer.echo(f"Waits count from {'the endpoint' if plan.stream else 'when a call was due'}.")
    if result.highest_rate:
        typer.echo(
            f"The highest rate with no errors and a p95 within {budget_ms:g} ms: "
            f"{result.highest_rate:.3g} calls a second."
        )
    elif budget_ms is not None:
        typer.echo(f"No rate that was tried had no errors and a p95 within {budget_ms:g} ms.")
