"""`callrouter history`."""

from datetime import datetime
from typing import Annotated

import typer

from callrouter.service.cli import options
from callrouter.service.cli.changes import show_changes
from callrouter.service.cli.options import build_option
from callrouter.service.cli.undo import validate_id
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY


def show_history(
    entry: Annotated[str | None, typer.Argument(help="An entry's id, to see its changes.")] = None,
    limit: Annotated[int, build_option("limit", "How many entries to list.", min=1, max=200)] = 20,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """List operators' changes, newest first, or show one."""
    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.terminal import create_plain_console, create_table

    router_client = ServiceClient(url, data, key).get_router(router)
    if entry:
        response = router_client.request("GET", f"/history/{validate_id(entry)}")
        typer.echo(
            f"{_format_local_time(response['time'])}, {response['who']}: {response['summary']}"
        )
        show_changes(response, show_all=True)
        return
    response = router_client.request("GET", "/history", params={"limit": limit})
    output_table = create_table("entry", "when", "who", "what")
    output_table.columns[0].min_width = 16  # so that an id can be copied
    for item in response["entries"]:
        state = " (undone)" if item["undone_by"] else "" if item["undoable"] else " (final)"
        output_table.add_row(
            item["id"], _format_local_time(item["time"]), item["who"], item["summary"] + state
        )
    create_plain_console().print(output_table)
    if older_count := response["total"] - len(response["entries"]):
        typer.echo(f"Older entries: {older_count:,}.")


def _format_local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
