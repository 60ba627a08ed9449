"""The `callrouter` command. Each subcommand imports its slow dependencies lazily."""

import sys

import typer

from callrouter.service.cli import (
    announce,
    call,
    collect,
    confidence,
    config,
    directory,
    evaluation,
    history,
    import_export,
    load,
    models,
    replay,
    serve,
    teach,
    undo,
)

app = typer.Typer(
    help="A call router that learns from callers' choices.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name, command in (
    ("serve", serve.run_service),
    ("teach", teach.train_destination),
    ("call", call.place_call),
    ("collect", collect.edit_collect_fields),
    ("announce", announce.edit_announcements),
    ("directory", directory.edit_directory),
    ("import", import_export.import_file),
    ("export", import_export.export_router),
    ("history", history.show_history),
    ("undo", undo.undo_changes),
    ("check", evaluation.run_checks),
    ("shadow", evaluation.show_shadow_report),
    ("replay", replay.replay_calls),
    ("load", load.run_load_command),
    ("models", models.list_models),
):
    app.command(name)(command)
app.add_typer(config.app, name="config")
app.add_typer(confidence.app, name="confidence")


def main() -> None:
    try:
        app()
    except Exception as error:
        if not _is_user_facing_error(error):
            raise
        sys.exit(f"callrouter: {error}")


def _is_user_facing_error(error: Exception) -> bool:
    from callrouter.asr.models import ModelError
    from callrouter.asr.recognition import RecognizerFailed
    from callrouter.learner.encoder import EncoderError
    from callrouter.service.domain.errors import ServiceError

    return isinstance(error, ServiceError | ModelError | RecognizerFailed | EncoderError | OSError)
