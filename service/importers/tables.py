"""Header detection and column mapping for tables of examples."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from callrouter.service.domain.destination import DestinationAttributes
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers.markup import strip_html
from callrouter.service.importers.rows import (
    ImportOptions,
    RecordingFinder,
    Row,
    RowError,
    normalize_text,
)
from callrouter.service.importers.storage import normalize_path

MAX_COLUMNS = 100
MAX_LINES = 1_048_576
"""Includes empty lines: Excel can pad a table to its maximum row count."""
MAX_CELL_CHARS = 10_000
MAX_HEADER_SEARCH_LINES = 30

# The first name of each column is canonical, and takes precedence over its aliases.
COLUMN_NAMES = {
    "destination": ("destination", "intent", "intent name", "label", "category", "class", "queue",
                    "department", "topic"),
    "text": ("text", "utterance", "example", "phrase", "training phrase", "sentence", "transcript",
             "transcription", "query", "question", "request"),
    "audio": ("audio", "recording", "audio file", "audio path", "wav"),
    "tree": ("tree",),
    **{detail: (detail.replace("_", " "),) for detail in DestinationAttributes.model_fields},
    "prompt": ("prompt", "spoken prompt"),
    "target": ("target", "transfer target"),
    "phrases": ("pinned phrases",),
    "hours": ("hours", "opening hours"),
    "time_zone": ("time zone", "timezone"),
}  # fmt: skip
_FILE_COLUMNS = ("file", "file name", "filename", "path")
"""Aliases of the audio column, only in a table without a text column."""
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!|SPILL!)")

TableLine = tuple[int, Sequence[str]]


class MissingHeaderError(InvalidInput):
    def __init__(self, name: str, options: ImportOptions) -> None:
        expected = [
            '"name"' if options.columns else '"text" or "audio"',
            *(f'"{field_name}"' for field_name in options.required_fields),
        ]
        super().__init__(
            f"{name} needs a header row with these columns: {', and '.join(expected)}."
        )


class Header:
    """A row of column names. `is_complete` is true if it has all the required columns."""

    def __init__(self, cells: Sequence[str], options: ImportOptions) -> None:
        self.titles = [_normalize_title(cell) for cell in cells[:MAX_COLUMNS]]
        self.width = max((n + 1 for n, title in enumerate(self.titles) if title), default=0)
        column_names = options.columns or COLUMN_NAMES
        self.columns = {role: self._find_columns(names) for role, names in column_names.items()}
        self._has_examples = not options.columns
        self.is_complete = all(self.columns[field_name] for field_name in options.required_fields)
        if self._has_examples:
            if options.text_only:
                self.columns["audio"] = []
            elif not self.columns["text"] and not self.columns["audio"]:
                self.columns["audio"] = self._find_columns(_FILE_COLUMNS)
            self.is_complete &= bool(self.columns["text"] or self.columns["audio"])
        used_indices = {n for columns in self.columns.values() for n in columns}
        self._extra_columns = {
            title: n for n, title in enumerate(self.titles) if title and n not in used_indices
        }

    def _find_columns(self, names: Sequence[str]) -> list[int]:
        words = [re.sub("[_-]", " ", title) for title in self.titles]
        plurals = [f"{name}s" for name in names]
        exact_matches = [n for n, word in enumerate(words) if word == names[0]]
        return exact_matches or [
            n for n, word in enumerate(words) if word in names or word in plurals
        ]

    def check_unique_columns(self, source_location: str) -> None:
        """Raise `InvalidInput`, citing `source_location`, if several columns map to one field."""
        for role, columns in self.columns.items():
            if len(columns) > 1:
                titles = " and ".join(repr(self.titles[n]) for n in columns)
                raise InvalidInput(
                    f"{source_location}: the columns {titles} could each be the {role}. "
                    f'Name just one of them "{role}".'
                )

    def parse_row(
        self, source_location: str, cells: Sequence[str], find_recording: RecordingFinder
    ) -> Row | RowError:
        """Return the row for `cells`, or its error. `find_recording` resolves the audio column."""
        cells = [*cells, *[""] * (self.width - len(cells))]
        values = {role: cells[indices[0]] for role, indices in self.columns.items() if indices}
        for role, value in values.items():
            if len(value) > MAX_CELL_CHARS:
                return RowError(
                    source_location, f"the {role} is longer than {MAX_CELL_CHARS:,} characters"
                )
            if _SPREADSHEET_ERROR.fullmatch(value):
                return RowError(source_location, f"the {role} is the spreadsheet error {value}")
        if not self._has_examples:
            texts = {
                role: text for role, value in values.items() if (text := normalize_text(value))
            }
            return Row(source_location, details=texts)
        values["text"] = strip_html(values.get("text", ""))
        name = normalize_path(values.pop("audio", "").strip())
        audio = find_recording(name) if name else None
        if name and not audio:
            return RowError(source_location, f"the recording {name!r} is missing")
        extra_columns = {title: cells[n].strip() for title, n in self._extra_columns.items()}
        non_empty_values = {
            role: text for role, value in values.items() if (text := normalize_text(value))
        }
        details = {
            role: non_empty_values.pop(role)
            for role in DestinationAttributes.model_fields
            if role in non_empty_values
        }
        return Row(
            source_location,
            audio=audio,
            details=details,
            extra_columns=extra_columns,
            **non_empty_values,
        )


def _normalize_title(cell: str) -> str:
    return normalize_text(cell[:200]).lower()


def find_header(lines: Iterator[TableLine], options: ImportOptions) -> tuple[int, Header] | None:
    """Consume `lines` through the header, and return its line number and the header, or None."""
    headers = (
        (line_number, Header(cells, options))
        for line_number, cells in islice(lines, MAX_HEADER_SEARCH_LINES)
    )
    return next(
        ((line_number, header) for line_number, header in headers if header.is_complete), None
    )


def iter_data_lines(lines: Iterable[TableLine], header: Header) -> Iterator[TableLine]:
    """Yield the non-empty `lines`, skipping repeats of `header` in concatenated files."""
    first = header.titles[0]
    for line_number, cells in lines:
        if any(cell.strip() for cell in cells) and not (
            _normalize_title(cells[0]) == first
            and [_normalize_title(cell) for cell in cells[:MAX_COLUMNS]] == header.titles
        ):
            yield line_number, cells
