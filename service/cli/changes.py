"""Prints the differences of an applied or previewed change."""

import json
from typing import Any

import typer

MAX_LISTED_RECORDS = 40
"""Applies to examples and calls. Settings and destinations are never truncated."""


def show_changes(response: dict[str, Any], show_all: bool = False) -> None:
    """Print the `changes`, `total` and any `warnings` and `conflicts` of an API `response`.

    `show_all` disables the `MAX_LISTED_RECORDS` limit.
    """
    from callrouter.service.terminal import create_plain_console, create_table

    changes = response["changes"]
    records = [change for change in changes if change["subject"] in ("example", "call")]
    if not show_all:
        changes = changes[: len(changes) - len(records) + MAX_LISTED_RECORDS]
    if changes:
        output_table = create_table("what", "field", "before", "after")
        for change in changes:
            label = " ".join(filter(None, [change["subject"], change["name"]]))
            output_table.add_row(
                label,
                change["field"],
                _format_value(change["before"]),
                _format_value(change["after"]),
            )
        create_plain_console().print(output_table, "")
    if (omitted_count := response["total"] - len(changes)) > 0:
        hint = "The API pages through them" if show_all else "--preview lists more"
        typer.echo(f"And {omitted_count:,} more examples and calls. {hint}.")
    for warning in response.get("warnings", ()):
        typer.echo(f"Note: {warning}")
    for conflict in response.get("conflicts", ()):
        typer.echo(f"Conflict: {conflict}")


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_format_value(item)}" for name, item in value.items() if item)
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)
