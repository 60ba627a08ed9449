"""Runs the command line in this process."""

from typer.testing import CliRunner

from callrouter.service.cli import app
from harness.servers import OPERATOR_KEY


def run_cli(*arguments, env=None):
    """Run the CLI with `arguments` and return its stdout.

    Exceptions propagate, and a non-zero exit code fails the test.
    """
    env = {"COLUMNS": "200", **(env or {})}
    result = CliRunner().invoke(app, [*map(str, arguments)], env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_cli_on_server(server, *arguments):
    """Run the CLI against `server` with the operator key, and return its stdout."""
    return run_cli(
        *arguments, env={"CALLROUTER_URL": server.url, "CALLROUTER_OPERATOR_KEY": OPERATOR_KEY}
    )


def run_cli_on_router(router, *arguments):
    """Run the CLI against `router`, and return its stdout."""
    return run_cli_on_server(router.server, *arguments, "--router", router.name)


def write_examples_csv(path, examples):
    """Write `examples` (texts by destination) as CSV to `path`, and return `path`."""
    rows = [f"{text},{name}\n" for name, texts in examples.items() for text in texts]
    path.write_text("".join(["text,destination\n", *rows]))
    return path
