"""Options that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from callrouter.asr.recognizers import RECOGNIZERS
from callrouter.service.domain.errors import InvalidInput

if TYPE_CHECKING:
    RecognizerName = str
else:
    RecognizerName = Literal[*RECOGNIZERS]

DEFAULT_URL = "http://127.0.0.1:8000"


def build_option(name: str, help: str, *flags: str, **settings: Any) -> Any:
    """Return the Typer option `--name`, with environment variable `CALLROUTER_NAME`."""
    variable = f"CALLROUTER_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", *flags, envvar=variable, help=help, **settings)


SECOND_PASS_OPTION = typer.Option(
    "--second-hearing/--no-second-hearing",
    envvar="CALLROUTER_SECOND_HEARING",
    help="Whether a second recognizer transcribes uncertain calls again.",
)
RERANKING_OPTION = typer.Option(
    "--reranking/--no-reranking",
    envvar="CALLROUTER_RERANKING",
    help="Whether a larger sentence encoder ranks uncertain requests again.",
)


def require_tools_extra(module: str) -> None:
    """Raise `InvalidInput` if `module`, from the optional `tools` extra, is not installed."""
    if find_spec(module) is None:
        raise InvalidInput(
            "This command needs the `tools` extra. Run `make tools`, or install callrouter[tools]."
        )


UrlOption = Annotated[str, build_option("url", "The service's address.")]
RouterOption = Annotated[
    str | None, build_option("router", "Needed if the service has several.", "-r")
]
DataDirectoryOption = Annotated[
    Path, build_option("data", "The directory that holds a local service's keys.")
]
OperatorKeyOption = Annotated[
    str | None,
    build_option("operator-key", "The operator key, if it is not in the data directory."),
]
YesOption = Annotated[bool, build_option("yes", "Do not ask first.", "-y")]
JsonOption = Annotated[bool, build_option("json", "Print JSON in place of tables.")]

UseTextOption = Annotated[bool, build_option("text", "Use a table's text, not its recordings.")]
EncodingOption = Annotated[str, build_option("encoding", "A text file's, such as windows-1252.")]
LanguageOption = Annotated[str, build_option("language", "The language spoken.")]

RecognizerOption = Annotated[RecognizerName, build_option("recognizer", "The word recognizer.")]
ModelOption = Annotated[
    str | None, build_option("model", "The recognizer's model: a directory or a name.")
]
ModelSiteOption = Annotated[
    str | None, build_option("model-site", "The URL of a mirror of the recognizer's models.")
]
EncoderOption = Annotated[
    str | None, build_option("encoder", "A sentence encoder's name or directory.")
]
WorkersOption = Annotated[
    int | None, build_option("workers", "Recognizer processes. One a core by default.", min=1)
]
