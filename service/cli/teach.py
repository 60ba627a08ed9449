"""`callrouter teach`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from callrouter.service.cli import options
from callrouter.service.cli.call import build_utterance_request
from callrouter.service.cli.examples import import_examples
from callrouter.service.cli.options import build_option
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput


def train_destination(
    destination: Annotated[
        str,
        typer.Argument(help="A destination's name; or, alone, a file or directory of examples."),
    ],
    examples: Annotated[
        list[str] | None, typer.Argument(help="Recordings, or sentences in quotes.")
    ] = None,
    prompt: Annotated[str | None, build_option("prompt", "How the destination is offered.")] = None,
    target: Annotated[
        str | None, build_option("target", "Where its calls are transferred.")
    ] = None,
    typed: options.UseTextOption = False,
    encoding: options.EncodingOption = "utf-8",
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Add training examples to a destination. A missing router or destination is created."""
    from callrouter.service.cli.client import ServiceClient

    details = {name: text for name, text in [("prompt", prompt), ("target", target)] if text}
    if not examples and not Path(destination).exists():
        raise InvalidInput(
            f"There is no file {destination}. If it is a destination, give examples after it."
        )
    if not examples and details:
        raise InvalidInput("A file gives prompts and targets in its own columns, not by options.")
    if destination.strip() in ("", ".", "..") and examples:
        raise InvalidInput(f"{destination!r} cannot be a destination's name.")
    requests = [build_utterance_request(example) for example in examples or ()]
    router_client = ServiceClient(url, data, key).get_router(router, allow_new=True)
    if not examples:
        import_examples(router_client, Path(destination), typed, encoding, preview=False, yes=True)
        return
    path = f"/destinations/{quote(destination, safe='')}"
    with router_client.create_if_missing():
        for request in requests:
            response = router_client.request("POST", f"{path}/examples", **request)
            typer.echo(
                f"{router_client.name}: taught {response['destination']} "
                f'"{response["transcript"]}" '
                f"(example {response['example_id']})"
            )
        if details:
            router_client.request("PATCH", path, json=details)
