"""`callrouter directory`."""

from pathlib import Path
from typing import Annotated

import typer

from callrouter.service.cli import options
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY


def edit_directory(
    file: Annotated[Path | None, typer.Argument(help="A CSV file or an Excel workbook.")] = None,
    encoding: options.EncodingOption = "utf-8",
    preview: Annotated[bool, options.build_option("preview", "Only list the changes.")] = False,
    yes: options.YesOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Replace the directory with the people in a spreadsheet, or list it."""
    from callrouter.service.cli.client import ServiceClient, build_if_match, require_confirmation

    client = ServiceClient(url, data, key).get_router(router)
    if file is None:
        entries = client.request("GET", "/directory")["entries"]
        for entry in entries:
            fields = (entry[name] for name in ("name", "extension", "target", "department"))
            typer.echo("\t".join(field or "" for field in fields))
        if not entries:
            typer.echo("The directory is empty.")
        return
    content, params = file.read_bytes(), {"filename": file.name, "encoding": encoding}
    plan = client.request("PUT", "/directory", content=content, params=params | {"preview": True})
    for change in plan["changes"]:
        for sign, side in ("-", "before"), ("+", "after"):
            for line in change[side]:
                typer.echo(f"{sign} {line}")
    for warning in plan["warnings"]:
        typer.echo(warning)
    if not plan["changes"]:
        typer.echo("Nothing would change.")
    elif not preview:
        if any(change["before"] for change in plan["changes"]):
            require_confirmation("Replace the directory?", yes)
        headers = build_if_match(plan["etag"])
        client.request("PUT", "/directory", content=content, params=params, headers=headers)
        typer.echo("Saved the directory.")
