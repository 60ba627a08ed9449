"""`callrouter import` and `callrouter export`."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from callrouter.service.cli import options
from callrouter.service.cli.changes import show_changes
from callrouter.service.cli.examples import import_examples
from callrouter.service.cli.options import build_option
from callrouter.service.domain import limits
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput

if TYPE_CHECKING:
    from callrouter.service.cli.client import RouterApiClient


def import_file(
    source: Annotated[
        Path, typer.Argument(help="A file or directory of examples, or an exported router.")
    ],
    preview: Annotated[bool, build_option("preview", "Only show what would be added.")] = False,
    leave_out: Annotated[
        list[str] | None,
        build_option("leave-out", "A destination, a pattern such as 'chitchat/*', or 'suggested'."),
    ] = None,
    replace: Annotated[
        bool, build_option("replace", "Restore an exported router over a live one.")
    ] = False,
    forget_expired: Annotated[
        bool, build_option("forget-expired", "Allow another encoder for an exported router.")
    ] = False,
    yes: options.YesOption = False,
    typed: options.UseTextOption = False,
    encoding: options.EncodingOption = "utf-8",
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Import examples (CSV, Excel, recordings, Rasa, Dialogflow, Lex), or a whole router."""
    from callrouter.service.actions.archive import SIGNATURE
    from callrouter.service.cli.client import ServiceClient
    from callrouter.service.importers.storage import wrap_path

    client = ServiceClient(url, data, key)
    file = wrap_path(source, source.name)
    if not file or file.read_prefix(len(SIGNATURE)) != SIGNATURE:
        if replace:
            raise InvalidInput(f"--replace takes an exported router, which {source} is not.")
        import_examples(
            client.get_router(router, allow_new=True),
            source,
            typed,
            encoding,
            preview,
            yes,
            leave_out or (),
        )
        return
    router_client = client.get_router(router or source.stem)
    params = {"forget_expired": forget_expired}
    if replace:
        _restore_archive(router_client, file.read(limits.MAX_UPLOAD_BYTES), params, preview, yes)
        return
    if preview:
        typer.echo(
            f"{source} is a whole router. It would become the new router {router_client.name}."
        )
        return
    response = router_client.request(
        "PUT", "/archive", content=file.read(limits.MAX_UPLOAD_BYTES), params=params
    )
    typer.echo(f"Made router {router_client.name} (trials: {response['trials']:,}).")


def _restore_archive(
    router: "RouterApiClient", archive: bytes, params: dict[str, bool], preview: bool, yes: bool
) -> None:
    from callrouter.service.cli.client import build_if_match, require_confirmation

    def send_archive(preview: bool, etag: str | None = None) -> Any:
        query = params | {"replace": True, "preview": preview}
        return router.request(
            "PUT", "/archive", content=archive, params=query, headers=build_if_match(etag)
        )

    etag = None
    if preview or not yes:
        show_changes(response := send_archive(preview=True), show_all=preview)
        etag = response["etag"]
        if preview:
            return
        require_confirmation(
            f"Restore it over {router.name} (changes: {response['total']:,})?", yes
        )
    total = send_archive(preview=False, etag=etag)["total"]
    typer.echo(f"Restored {router.name} (changes: {total:,}). Its history can undo that.")


def export_router(
    file: Annotated[
        Path | None, typer.Argument(help="By default ROUTER.callrouter, or ROUTER-calls.csv.")
    ] = None,
    calls: Annotated[
        bool, build_option("calls", "The calls as CSV, as a .csv name implies.")
    ] = False,
    yes: options.YesOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Save a whole router as one file, or its calls as a CSV."""
    from callrouter.service.cli.client import ServiceClient, require_confirmation

    router_client = ServiceClient(url, data, key).get_router(router)
    file = file or Path(
        f"{router_client.name}-calls.csv" if calls else f"{router_client.name}.callrouter"
    )
    calls = calls or file.suffix.lower() == ".csv"
    if not file.parent.is_dir() or (file.exists() and not file.is_file()):
        raise InvalidInput(f"Cannot write {file}: give a file name in an existing directory.")
    if file.exists():
        require_confirmation(f"Replace {file}?", yes)
    # Write to a temporary file and rename it, so that a failed download keeps the old export.
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".export-") as temporary_directory:
        temporary_file = Path(temporary_directory, "draft")
        temporary_file.touch(0o600)  # it contains callers' transcripts
        with temporary_file.open("wb") as output:
            output.writelines(router_client.download("/calls.csv" if calls else "/archive"))
            output.flush()
            os.fsync(output.fileno())
        temporary_file.replace(file)
    typer.echo(f"Wrote {'the calls of ' if calls else ''}router {router_client.name} to {file}.")
