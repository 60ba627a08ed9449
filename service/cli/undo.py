"""`callrouter undo`."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from callrouter.service.cli import options
from callrouter.service.cli.changes import show_changes
from callrouter.service.cli.options import build_option
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import Conflict, InvalidInput
from callrouter.service.domain.periods import get_period_end, parse_duration

if TYPE_CHECKING:
    from callrouter.service.cli.client import RouterApiClient


def undo_changes(
    entry: Annotated[
        str | None, build_option("entry", "The id of an entry of the history.")
    ] = None,
    since: Annotated[
        str | None, build_option("since", "Undo all since: 30m, 2h, 1d or 2026-03-01T14:00.")
    ] = None,
    until: Annotated[
        str | None, build_option("until", "The end of that period. Now by default.")
    ] = None,
    scope: Annotated[
        Literal["all", "calls", "edits"], build_option("scope", "What to undo of that period.")
    ] = "all",
    keep_later: Annotated[
        bool, build_option("keep-later", "Leave later changes that conflict, and undo the rest.")
    ] = False,
    preview: Annotated[bool, build_option("preview", "Only list what would change.")] = False,
    call: Annotated[str | None, build_option("call", "The id of a call to erase for good.")] = None,
    example: Annotated[str | None, build_option("example", "The same, of an example.")] = None,
    yes: options.YesOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Undo a history entry or a period, or erase a call or an example."""
    from callrouter.service.cli.client import ServiceClient

    if sum(map(bool, (entry, call, example, since))) != 1:
        raise InvalidInput("Give one of --entry, --since, --call and --example.")
    if (until or scope != "all") and not since:
        raise InvalidInput("--until and --scope go with --since.")
    if preview and (call or example):
        raise InvalidInput("An erasure has no preview.")
    path, description, body = "/undo", "", dict[str, object](keep_later=keep_later)
    if since:
        body |= {
            "since": _parse_time(since),
            "until": until and _parse_time(until, True),
            "scope": scope,
        }
        description = f"what changed from {body['since']} to {body['until'] or 'now'}"
    elif entry:
        path, description = f"/history/{validate_id(entry)}/undo", f"entry {entry}"
    router_client = ServiceClient(url, data, key).get_router(router)
    if description:
        _preview_and_undo(router_client, path, body, description, preview, yes)
    else:
        kind, id = ("call", call) if call else ("example", example)
        router_client.request("DELETE", f"/{kind}s/{validate_id(id or '')}")
        typer.echo(f"{router_client.name}: erased {kind} {id}.")
    if not preview and router_client.request("GET")["pending"]:
        typer.echo("The router is rebuilding in the background, and takes calls meanwhile.")


def validate_id(id: str) -> str:
    """Return `id` if it is safe as a URL path segment. Otherwise raise `InvalidInput`."""
    if not re.fullmatch(r"[\w-]+", id):  # ".." would name the router itself
        raise InvalidInput(f"{id!r} is not an id.")
    return id


def _preview_and_undo(
    router: "RouterApiClient",
    path: str,
    body: dict[str, object],
    description: str,
    preview: bool,
    yes: bool,
) -> None:
    from callrouter.service.cli.client import build_if_match, require_confirmation

    response = router.request("POST", path, json=body | {"preview": True})
    show_changes(response, show_all=preview)
    if response["conflicts"] and not (preview or body["keep_later"]):
        raise Conflict("Nothing was undone. Undo the later change first, or give --keep-later.")
    if not response["total"]:
        typer.echo(f"{router.name} has nothing to undo there.")
    if preview or not response["total"]:
        return
    removed = f"calls: {response['calls']:,}, examples: {response['examples']:,}"
    require_confirmation(
        f"Undo {description} on {router.name} (changes: {response['total']:,}; removed {removed})?",
        yes,
    )
    # Reuse the preview's `until`, so that changes made during the prompt are not undone.
    previewed_period = {"until": response["until"]} if response["until"] else {}
    headers = build_if_match(response["etag"])
    response = router.request("POST", path, json=body | previewed_period, headers=headers)
    if entry := response["entry"]:
        typer.echo(f"{router.name}: undone. `callrouter undo --entry {entry}` takes that back.")


def _parse_time(text: str, is_end: bool = False) -> str:
    """Return `text`, a relative or ISO 8601 time, as ISO 8601. The default zone is local.

    With `is_end`, a partial time is rounded up to the end of its period.
    """
    try:
        if (duration := parse_duration(text)) is not None:
            return (datetime.now(UTC) - duration).astimezone().isoformat(timespec="seconds")
        timestamp = datetime.fromisoformat(text)
        return (get_period_end(timestamp, text) if is_end else timestamp).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text!r} is not a time. Write how long ago (90s, 30m, 2h, 1d), or 2026-03-01T14:00."
        ) from None
