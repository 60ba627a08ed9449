"""Imports CSV files, detecting the delimiter."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO

from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.importers.rows import (
    ImportOptions,
    ReaderItem,
    RecordingFinder,
    RowError,
    SourceFile,
)
from callrouter.service.importers.storage import read_text
from callrouter.service.importers.tables import (
    MAX_LINES,
    Header,
    MissingHeaderError,
    TableLine,
    find_header,
    iter_data_lines,
)


def has_header(file: SourceFile, options: ImportOptions) -> bool:
    """Return whether `file` has a header row with the columns that `options` requires."""
    try:
        _split_at_header(file.name, read_text(file, options), options)
    except MissingHeaderError:
        return False
    return True


def read_csv(
    file: SourceFile, find_recording: RecordingFinder, options: ImportOptions
) -> Iterator[ReaderItem]:
    """Yield the rows of `file`, and an error for each row with more values than columns."""
    lines, (line_number, header) = _split_at_header(file.name, read_text(file, options), options)
    header.check_unique_columns(f"{file.name}, line {line_number}")
    for line_number, cells in iter_data_lines(lines, header):
        source_location = f"{file.name}, line {line_number}"
        if any(cell.strip() for cell in cells[header.width :]):
            yield RowError(
                source_location,
                "there are more values than columns; put quotes around text with a separator",
            )
        else:
            yield header.parse_row(source_location, cells, find_recording)


def _split_at_header(
    name: str, text: str, options: ImportOptions
) -> tuple[Iterator[TableLine], tuple[int, Header]]:
    """Return the remaining lines of `text` and its header, trying each delimiter.

    The earliest header wins, then the widest.
    """
    candidates = []
    for separator in ",;\t|":
        lines = _iter_lines(name, text, separator)
        with suppress(InvalidInput):
            if header_match := find_header(lines, options):
                candidates.append((lines, header_match))
    if not candidates:
        raise MissingHeaderError(name, options)
    return max(candidates, key=lambda each: (-each[1][0], each[1][1].width))


def _iter_lines(name: str, text: str, separator: str) -> Iterator[TableLine]:
    reader = csv.reader(
        StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
            if reader.line_num > MAX_LINES:
                raise TooLarge(f"{name} has more than {MAX_LINES:,} lines.")
    except csv.Error as error:
        raise InvalidInput(
            f"{name}, line {line_number}: a quote is not closed, or text follows it ({error}). "
            'Inside a quoted value, write a quote as "".'
        ) from error
