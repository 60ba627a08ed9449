"""`callrouter collect`."""

from typing import Annotated
from urllib.parse import quote

import typer

from callrouter.service.cli import options
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput, NotFound


def edit_collect_fields(
    destination: Annotated[str, typer.Argument(help="The destination that asks.")],
    name: Annotated[str | None, typer.Argument(help="The field, such as account_number.")] = None,
    digits: Annotated[
        str | None, options.build_option("digits", "Its length: 10, or a range like 4-6.")
    ] = None,
    prompt: Annotated[str | None, options.build_option("prompt", "The question.")] = None,
    remove: Annotated[bool, options.build_option("remove", "Stop asking for it.")] = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Ask a destination's callers for a number, or list the numbers that it asks for."""
    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.domain.collection import parse_lengths

    if not name and (digits or prompt or remove):
        raise InvalidInput("Name the field, as in: collect billing account_number --digits 10")
    try:
        changes: dict[str, object] = dict(parse_lengths(digits or ""))
    except ValueError as error:
        raise InvalidInput(f"--digits: {error}.") from None
    if prompt is not None:
        changes["prompt"] = prompt
    client = ServiceClient(url, data, key).get_router(router)
    path = f"/destinations/{quote(destination, safe='')}"
    fields = {field["name"]: field for field in client.request("GET", path)["collect"]}
    if name:
        if not remove:
            fields[name] = fields.get(name, {"name": name}) | changes
        elif not fields.pop(name, None):
            raise NotFound(f"{destination} does not collect {name!r}.")
        saved = client.request("PATCH", path, json={"collect": list(fields.values())})
        fields = {field["name"]: field for field in saved["collect"]}
    for field in fields.values():
        lengths = "-".join(map(str, sorted({field["min_digits"], field["max_digits"]})))
        typer.echo(f"{field['name']}, {lengths} digits. {field['prompt']}".rstrip())
    if not fields:
        typer.echo(f"{destination} collects nothing.")
