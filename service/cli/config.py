"""`callrouter config export`, `diff`, `apply` and `schema`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from callrouter.service.cli import options
from callrouter.service.cli.changes import show_changes
from callrouter.service.cli.evaluation import show_failing_checks
from callrouter.service.cli.options import build_option
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.errors import InvalidInput

if TYPE_CHECKING:
    from callrouter.service.cli.client import RouterApiClient

DIFFERENCES_EXIT_CODE = 3  # 1 is a failure, and 2 a usage error

app = typer.Typer(help="Keep a router's configuration as YAML.", no_args_is_help=True)

FileArgument = Annotated[Path, typer.Argument(help="The router's YAML.")]
ForgetExpiredOption = Annotated[
    bool, build_option("forget-expired", "Allow another algorithm or encoder.")
]


@app.command("export")
def export_config(
    file: Annotated[Path | None, typer.Argument(help="By default, standard output.")] = None,
    yes: options.YesOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Write the settings, destinations, examples and checks as YAML."""
    from callrouter.service.cli.client import ServiceClient, require_confirmation

    content = b"".join(ServiceClient(url, data, key).get_router(router).download("/config"))
    if file is None:
        typer.echo(content, nl=False)
        return
    if file.exists() and file.read_bytes() != content:
        require_confirmation(f"Replace {file}?", yes)
    file.write_bytes(content)
    typer.echo(f"Wrote {file}.")


@app.command("diff")
def diff_config(
    file: FileArgument,
    exit_code: Annotated[
        bool, build_option("exit-code", f"Exit with {DIFFERENCES_EXIT_CODE} if anything differs.")
    ] = False,
    forget_expired: ForgetExpiredOption = False,
    as_json: options.JsonOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """List what the file would change, and run its checks. Exits with 1 if any fails."""
    from callrouter.service.cli.client import ServiceClient

    content = file.read_bytes()
    router_client = ServiceClient(url, data, key).get_router(router, allow_new=True)
    with router_client.create_if_missing():
        plan = _send_config(router_client, content, forget_expired, preview=True)
    if as_json:
        typer.echo(json.dumps(plan, indent=2))
    else:
        _show_plan(router_client.name, plan, show_all=True)
    has_drift = exit_code and plan["total"]
    raise typer.Exit(1 if plan["failing"] else DIFFERENCES_EXIT_CODE if has_drift else 0)


@app.command("apply")
def apply_config(
    file: FileArgument,
    etag: Annotated[
        str | None, build_option("etag", "Stop if the router has changed since this diff.")
    ] = None,
    force: Annotated[bool, build_option("force", "Apply it even if checks fail.")] = False,
    forget_expired: ForgetExpiredOption = False,
    yes: options.YesOption = False,
    router: options.RouterOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    key: options.OperatorKeyOption = None,
) -> None:
    """Make the router match the file. Its calls and what they taught are kept."""
    from callrouter.service.cli.client import ServiceClient, require_confirmation

    content = file.read_bytes()
    router_client = ServiceClient(url, data, key).get_router(router, allow_new=True)
    with router_client.create_if_missing():
        plan = _send_config(router_client, content, forget_expired, preview=True, etag=etag)
        _show_plan(router_client.name, plan, show_all=False)
        if not plan["total"]:
            return
        if plan["failing"] and not force:
            raise InvalidInput("Nothing was changed, since checks fail. --force applies it anyway.")
        require_confirmation(f"Apply it to {router_client.name}?", yes)
        _send_config(router_client, content, forget_expired, preview=False, etag=plan["etag"])
    typer.echo(f"Applied {file} to {router_client.name}. Its history can undo that.")


@app.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of the YAML."""
    from callrouter.service.domain.config_document import build_json_schema

    typer.echo(json.dumps(build_json_schema(), indent=2))


def _send_config(
    router: "RouterApiClient",
    content: bytes,
    forget_expired: bool,
    preview: bool,
    etag: str | None = None,
) -> Any:
    from callrouter.service.cli.client import build_if_match

    headers = {"Content-Type": "application/yaml"} | build_if_match(etag)
    params = {"preview": preview, "forget_expired": forget_expired}
    return router.request("PUT", "/config", content=content, params=params, headers=headers)


def _show_plan(router_name: str, plan: dict[str, Any], show_all: bool) -> None:
    show_changes(plan, show_all)
    show_failing_checks(router_name, plan)
    etag = plan["etag"].strip('"')
    typer.echo(f"Changes: {plan['total']:,}, against ETag {etag}.")
