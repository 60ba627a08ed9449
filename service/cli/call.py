"""`callrouter call`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from callrouter.service.cli import options
from callrouter.service.cli.options import build_option
from callrouter.service.domain import limits
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput

_ACTION_DESCRIPTIONS = {
    "offer": "the caller is asked to choose",
    "route": "sure enough to transfer without asking",
    "reject": "no destination is offered",
    "no_speech": "no speech was recognized",
}


def place_call(
    utterance: Annotated[str, typer.Argument(help="A recording, or a sentence in quotes.")],
    choose: Annotated[
        str | None, build_option("choose", "The answer: an option's name or number, or none.")
    ] = None,
    attributes: Annotated[
        list[str] | None, build_option("attribute", "NAME=VALUE, for the agent.")
    ] = None,
    as_json: options.JsonOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Place a call, show the transcript and the options, and answer as the caller."""
    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.domain.attributes import ATTRIBUTE_PREFIX

    request = build_utterance_request(utterance)
    for attribute in attributes or ():
        name, separator, value = attribute.partition("=")
        if not separator:
            raise InvalidInput(f"--attribute takes NAME=VALUE, not {attribute!r}.")
        request.setdefault("params", {})[ATTRIBUTE_PREFIX + name] = value
    router_client = ServiceClient(url, data, key).get_router(router)
    response = router_client.request("POST", "/calls", **request)
    names = [offer["destination"] for offer in response["options"]]
    if as_json:
        typer.echo(json.dumps(response, indent=2))
    else:
        _print_call(response)
    is_interactive = not choose and bool(names) and not as_json and sys.stdin.isatty()
    if answer := _prompt_for_choice(len(names)) if is_interactive else choose:
        # Destination names may be numeric. At the interactive prompt, a number is a menu index.
        choice = (
            answer if answer in names and not is_interactive else _parse_menu_choice(answer, names)
        )
        router_client.request(
            "POST", f"/calls/{response['call_id']}/choice", json={"destination": choice}
        )
        typer.echo(f"Learned: {choice or 'none of these'}.", err=as_json)
    elif names and not as_json:
        typer.echo("No choice was made (see --choose), so nothing was learned.")


def build_utterance_request(argument: str) -> dict[str, Any]:
    """Return the HTTP request arguments for `argument`, a recording's path or a sentence.

    Raise `InvalidInput` if it looks like the path of a missing file.
    """
    from callrouter.asr.audio import AUDIO_SUFFIXES
    from callrouter.service.importers.storage import wrap_path

    path = Path(argument)
    if (path.suffix or os.sep in argument) and (file := wrap_path(path, argument)):
        return {"content": file.read(limits.MAX_BODY_BYTES), "params": {"filename": path.name}}
    if path.suffix.lower() in AUDIO_SUFFIXES or (os.sep in argument and " " not in argument):
        raise InvalidInput(f"There is no recording {argument}.")
    return {"json": {"text": argument}}


def _print_call(response: dict[str, Any]) -> None:
    from callrouter.service.terminal import create_plain_console, create_table

    console = create_plain_console()
    console.print(f'Heard:  "{response["transcript"]}"')
    console.print(f"Action: {response['action']} ({_ACTION_DESCRIPTIONS[response['action']]})")
    if response["ask"]:
        console.print(f"Ask:    the first {response['ask']} of {len(response['options'])}")
    if response["reason"]:
        console.print(f"Reason: {response['reason'].replace('_', ' ')}")
    console.print(f"Call:   {response['call_id']}")
    menu = create_table(">", "destination", ">probability", "prompt", "target")
    for number, offer in enumerate(response["options"], 1):
        probability = f"{offer['probability']:.0%}"
        menu.add_row(
            str(number), offer["destination"], probability, offer["prompt"], offer["target"]
        )
    if response["options"]:
        console.print("", menu, "")
    elif response["action"] != "no_speech" and not response["closed"]:
        console.print("The router has no destination to offer. Add one with `callrouter teach`.")


def _prompt_for_choice(option_count: int) -> str:
    question = f"Your choice (1 to {option_count}, 0 for none of these, Enter to hang up)"
    while True:
        answer: str = typer.prompt(question, default="", show_default=False).strip()
        if answer in ("", *map(str, range(option_count + 1))):
            return answer


def _parse_menu_choice(answer: str, names: list[str]) -> str | None:
    """Return the entry of `names` at menu number `answer`, or None for "none of these"."""
    menu = {"0": None, "none": None} | {str(n): name for n, name in enumerate(names, 1)}
    if answer not in menu:
        raise InvalidInput(
            f"{answer!r} was not offered. Choose from {', '.join([*names, 'none'])}."
        )
    return menu[answer]
