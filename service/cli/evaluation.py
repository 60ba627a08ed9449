"""`callrouter check` and `callrouter shadow`."""

import json
from typing import Annotated, Any

import typer

from callrouter.service.cli import options
from callrouter.service.cli.options import build_option
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY

_RATE_FIELDS = ("first_option", "asked", "misrouted", "rejected")


def run_checks(
    as_json: options.JsonOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Run a router's checks, and list the failures. Exits with 1 if there are any."""
    from callrouter.service.cli.client import ServiceClient

    router_client = ServiceClient(url, data, key).get_router(router)
    router_client.wait_for_rebuild()
    response = router_client.request("GET", "/checks")
    if as_json:
        typer.echo(json.dumps(response, indent=2))
    else:
        show_failing_checks(router_client.name, response)
    raise typer.Exit(1 if response["failing"] else 0)


def show_failing_checks(router_name: str, response: dict[str, Any]) -> None:
    """Print the failures among the `checks` of an API `response`, and their count."""
    from callrouter.service.terminal import create_plain_console, create_table

    failures = create_table("request", "must reach", "but")
    for item in response["checks"][: response["failing"]]:
        ending = item["dialogue"]["ending"] if item["dialogue"] else "nowhere"
        failures.add_row(item["text"], item["destination"] or ending, item["problem"])
    if response["failing"]:
        create_plain_console().print(failures, "")
    typer.echo(f"{router_name}: {response['failing']} of {len(response['checks'])} checks fail.")


def show_shadow_report(
    days: Annotated[int, build_option("days", "How far to look back.", min=1, max=366)] = 30,
    as_json: options.JsonOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Show a router's accuracy on the calls that it ranked in shadow mode."""
    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.terminal import create_plain_console, create_table

    router_client = ServiceClient(url, data, key).get_router(router)
    report = router_client.request("GET", "/shadow", params={"days": days})
    if as_json:
        typer.echo(json.dumps(report, indent=2))
        return
    if report["overall"]:
        titles = (f">{rate_field.replace('_', ' ')}" for rate_field in _RATE_FIELDS)
        scores = create_table("", ">calls", *titles, "mistaken for")
        rows = [("All", report["overall"]), ("The latest", report["latest"])]
        for name, score in rows + [(item["destination"], item) for item in report["destinations"]]:
            rates = (f"{score[rate_field]:.0%}" for rate_field in _RATE_FIELDS)
            scores.add_row(name, f"{score['calls']:,}", *rates, score.get("mistaken_for"))
        create_plain_console().print(scores, "")
    typer.echo(
        f"{router_client.name}: {report['calls']:,} shadow calls, {report['untold']:,} of them "
        "without a reported destination."
    )
