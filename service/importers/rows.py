"""The data types and normalization that all importers share."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from callrouter.service.domain import limits
from callrouter.service.domain.destination import DestinationAttributes
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.domain.names import compute_name_key
from callrouter.service.domain.targets import strip_zero_fraction
from callrouter.service.importers.list_cells import parse_announcements_cell, parse_collect_cell

MAX_ROWS = limits.MAX_EXAMPLES
MAX_FILE_BYTES = 32 << 20
MAX_REPORTED_ERRORS = 10

_DIRECTION_MARKS = (0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_INVISIBLE = dict.fromkeys(
    [*range(0x09), *range(0x0E, 0x20), 0x7F, 0x200B, 0xFEFF, *_DIRECTION_MARKS]
)


@dataclass(frozen=True)
class SourceFile:
    """A file on disk, in an archive or in an upload. It is read only when needed."""

    name: str
    """A POSIX path relative to the root of its directory or archive."""
    size: int
    read_prefix: Callable[[int], bytes]
    """Returns up to the given number of bytes from the start of the file."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    def read(self, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        """Return the contents. Raises `TooLarge` if `size` exceeds `max_bytes`."""
        if self.size > max_bytes:
            raise TooLarge(f"{self.name} is larger than the limit of {max_bytes >> 20} MB.")
        return self.read_prefix(self.size)


RecordingFinder = Callable[[str], SourceFile | None]
"""Looks up a recording by the name that a table gives it."""


@dataclass(frozen=True)
class Row:
    """One example or call. `audio` takes precedence over `text`."""

    source_location: str
    """The location for error messages, such as "calls.csv, line 7"."""
    destination: str = ""
    text: str = ""
    audio: SourceFile | None = None
    details: Mapping[str, str] = field(default_factory=dict)
    """Fields of its destination, such as `prompt` and `target`. None of them is empty."""
    tree: str = ""
    extra_columns: Mapping[str, str] = field(default_factory=dict)
    """A table's remaining columns, by lower-case name."""


@dataclass(frozen=True)
class ImportOptions:
    required_fields: tuple[str, ...] = ("destination",)
    """Which of destination, text, audio and tree are required. An utterance always is."""
    text_only: bool = False
    """Whether to ignore a table's recordings and use its text."""
    language: str = "en"
    """The language to import from a multilingual agent."""
    encoding: str = "utf-8"
    """The encoding of text files without a byte-order mark."""
    destinations: frozenset[str] = frozenset()
    """The router's existing destination names. Spelling variants are mapped to them."""
    columns: Mapping[str, Sequence[str]] | None = None
    """The titles of each column of a table that holds no examples. Its cells become `details`."""


@dataclass(frozen=True)
class RowError:
    source_location: str
    message: str


@dataclass(frozen=True)
class ImportNote:
    text: str


ReaderItem = Row | RowError | ImportNote


class InvalidRowsError(InvalidInput):
    """Reports the first `MAX_REPORTED_ERRORS` invalid rows."""

    def __init__(self, errors: Sequence[RowError]) -> None:
        lines = [
            f"{error.source_location}: {error.message.rstrip('.')}."
            for error in errors[:MAX_REPORTED_ERRORS]
        ]
        if omitted_count := len(errors) - len(lines):
            lines.append(f"And {omitted_count:,} more.")
        super().__init__("\n".join(lines))


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with whitespace collapsed and invisible characters removed."""
    text = " ".join(text.translate(_INVISIBLE).split())
    # Normalizing can take quadratic time, and text this long will be refused anyway.
    return text if len(text) > 2 * limits.MAX_TEXT_LENGTH else unicodedata.normalize("NFC", text)


def parse_details(row: Row) -> DestinationAttributes:
    """Return destination details with only the fields of `row` set. "|" separates phrases."""
    fields: dict[str, object] = dict(row.details)
    for name in row.details.keys() & {"key", "paused", "priority"}:
        fields[name] = strip_zero_fraction(row.details[name])
    if phrases := row.details.get("phrases"):
        fields["phrases"] = list(filter(str.strip, phrases.split("|")))
    if collect := row.details.get("collect"):
        fields["collect"] = parse_collect_cell(collect)
    if announcements := row.details.get("announcements"):
        fields["announcements"] = parse_announcements_cell(announcements)
    if outcome := row.details.get("outcome"):
        fields["outcome"] = compute_name_key(outcome).replace(" ", "_")
    return DestinationAttributes.model_validate(fields)
