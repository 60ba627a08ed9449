"""Imports a file of examples, for `callrouter import` and `callrouter teach`."""

import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from callrouter.service.domain.errors import InvalidInput

if TYPE_CHECKING:
    from callrouter.service.cli.client import RouterApiClient
    from callrouter.service.importers import Row

SUGGESTED = "suggested"


def import_examples(
    router: "RouterApiClient",
    source: Path,
    use_text: bool,
    encoding: str,
    preview: bool,
    yes: bool,
    exclude_patterns: Sequence[str] = (),
) -> None:
    """Import the examples at `source` into `router`, and print a summary.

    It previews and asks for confirmation unless `yes`; `preview` stops after the preview.
    Destinations that match `exclude_patterns` are skipped.
    """
    from callrouter.service.cli.client import require_confirmation
    from callrouter.service.importers import ImportOptions, read_path

    with router.create_if_missing():
        language = router.request("GET")["language"]
        existing_destinations = frozenset(
            d["name"] for d in router.request("GET", "/destinations")["destinations"]
        )
        options = ImportOptions(
            text_only=use_text,
            language=language,
            encoding=encoding,
            destinations=existing_destinations,
        )
        imported = read_path(source, options)
        for note in imported.notes:
            typer.echo(note)
        rows = _select_rows(
            imported.rows,
            existing_destinations,
            exclude_patterns,
            allow_prompt=not (yes or preview),
        )
        etag = None
        if preview or not yes:
            _print_import_report(router.name, report := router.import_rows(rows, preview=True))
            etag = report["etag"]
            if preview:
                return
            require_confirmation("Import them?", yes)
        _print_import_report(router.name, router.import_rows(rows, etag=etag))


def _select_rows(
    rows: "Sequence[Row]",
    existing_destinations: frozenset[str],
    patterns: Sequence[str],
    allow_prompt: bool,
) -> "list[Row]":
    from callrouter.service.importers.small_talk import suggest_exclusions

    suggested_exclusions, names = (
        suggest_exclusions(rows, existing_destinations).keys(),
        {row.destination for row in rows},
    )
    excluded: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches and pattern != SUGGESTED:
            raise InvalidInput(f"The file has no destination {pattern!r} to leave out.")
        excluded |= matches or suggested_exclusions
    if unconfirmed := sorted(suggested_exclusions - excluded):
        typer.echo(f"These look like small talk, or no reason to call: {', '.join(unconfirmed)}.")
        if not (allow_prompt and sys.stdin.isatty()):
            typer.echo(f"--leave-out {SUGGESTED} leaves them out.")
        elif typer.confirm("Leave them out?", default=True):
            excluded.update(unconfirmed)
    if excluded == names:
        raise InvalidInput("Every destination of the file was left out.")
    return [row for row in rows if row.destination not in excluded]


def _print_import_report(router: str, report: dict[str, Any]) -> None:
    from callrouter.service.terminal import create_plain_console, create_table

    if report["preview"]:
        output_table = create_table("destination", ">rows", ">new", "first example")
        for item in report["destinations"]:
            name = item["name"] if item["exists"] else f"{item['name']} (new)"
            output_table.add_row(name, f"{item['rows']:,}", f"{item['new']:,}", item["sample"][:80])
        create_plain_console().print(output_table, "")
        edits = create_table("destination", "field", "before", "after")
        for item in report["changes"]:
            if item["field"]:
                edits.add_row(item["name"], item["field"], str(item["before"]), str(item["after"]))
        if edits.rows:
            create_plain_console().print(edits, "")
        for warning in report["warnings"]:
            typer.echo(warning)
    changed = sum(bool(item["field"]) for item in report["changes"])
    created = sum(not item["exists"] for item in report["destinations"])
    typer.echo(
        f"{router}: {'would add' if report['preview'] else 'added'} {report['new']:,} of "
        f"{report['rows']:,} examples ({report['known']:,} known or repeated), and {created} of "
        f"{len(report['destinations'])} destinations."
        + (f" Fields changed: {changed}." if changed else "")
    )
