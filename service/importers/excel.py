"""Imports Excel workbooks: every visible sheet that has a header."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string

from callrouter.service.domain.errors import InvalidInput, ServiceError, TooLarge
from callrouter.service.importers.cell_format import format_cell
from callrouter.service.importers.rows import (
    ImportNote,
    ImportOptions,
    ReaderItem,
    RecordingFinder,
    SourceFile,
)
from callrouter.service.importers.storage import list_zip_members
from callrouter.service.importers.tables import (
    MAX_COLUMNS,
    MAX_LINES,
    MissingHeaderError,
    TableLine,
    find_header,
    iter_data_lines,
)

MAX_WORKBOOK_BYTES = 64 << 20
"""The limit on the uncompressed size."""
MAX_TAGS = 5_000_000
MAX_SHEETS = 200

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_UNCOMPUTED_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(
    file: SourceFile, find_recording: RecordingFinder, options: ImportOptions
) -> Iterator[ReaderItem]:
    """Yield the rows of the workbook `file`, resolving their audio with `find_recording`."""
    if file.read_prefix(4) == b"\xd0\xcf\x11\xe0":
        raise InvalidInput(
            f"{file.name} is an old .xls file or has a password. Save it as plain .xlsx."
        )
    parts = {part.name: part.read() for part in list_zip_members(file, MAX_WORKBOOK_BYTES)}
    if sum(data.count(b"<") for data in parts.values()) > MAX_TAGS:
        raise TooLarge(f"{file.name} has too many cells. Save the examples alone, or as CSV.")
    try:
        yield from _read_sheets(file.name, parts, find_recording, options)
    except ServiceError:
        raise
    except Exception as error:  # openpyxl raises arbitrary exceptions on malformed XML
        raise InvalidInput(f"{file.name} is not a valid Excel workbook: {error!r}.") from error


def _read_sheets(
    name: str, parts: dict[str, bytes], find_recording: RecordingFinder, options: ImportOptions
) -> Iterator[ReaderItem]:
    table_count = 0
    sheets = _open_workbook(parts).worksheets
    # Sheets can share one part, which would then be read many times over.
    if len(sheets) > min(MAX_SHEETS, len({sheet._worksheet_path for sheet in sheets})):
        raise TooLarge(f"{name} has more than {MAX_SHEETS} sheets, or repeats one.")
    line_budget = iter(range(2 * MAX_LINES))
    for sheet in sheets:
        lines = _iter_lines(name, sheet, parts[sheet._worksheet_path], line_budget)
        if sheet.sheet_state != "visible":
            yield ImportNote(f"Left out the hidden sheet {sheet.title!r}.")
        elif header_match := find_header(lines, options):
            table_count += 1
            line_number, header = header_match
            source_location = f"{name}, sheet {sheet.title!r}, row"
            header.check_unique_columns(f"{source_location} {line_number}")
            if cell := _UNCOMPUTED_FORMULA.search(parts[sheet._worksheet_path]):
                raise InvalidInput(
                    f"{name}, sheet {sheet.title!r}: the formula in {cell[1].decode()} has never "
                    "been computed. Open the workbook in a spreadsheet, and save it again."
                )
            for line_number, cells in iter_data_lines(lines, header):
                if any(cells[: header.width]):
                    yield header.parse_row(
                        f"{source_location} {line_number}", cells, find_recording
                    )
        else:
            yield ImportNote(
                f"Left out the sheet {sheet.title!r}, which has no header with the needed columns."
            )
    if not table_count:
        raise MissingHeaderError(name, options)


def _open_workbook(parts: dict[str, bytes]) -> Any:
    """Open a workbook rebuilt from the size-checked `parts`: openpyxl trusts declared sizes."""
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        return openpyxl.load_workbook(buffer, read_only=True, data_only=True, keep_links=False)


def _iter_lines(
    name: str, sheet: Any, xml: bytes, line_budget: Iterator[int]
) -> Iterator[TableLine]:
    """Yield the rows of `sheet` as text. A vertically merged cell is repeated in each row."""
    # The streaming reader ignores merged cells, and the default reader allocates each one.
    merged: dict[int, dict[int, int]] = {}
    for letters, top, bottom in _MERGED_RANGE.findall(xml):
        merged.setdefault(int(top), {})[column_index_from_string(letters.decode()) - 1] = int(
            bottom
        )
    merged_values: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()  # many programs write them wrongly
    for line_number, row in enumerate(sheet.iter_rows(max_col=MAX_COLUMNS), 1):
        if next(line_budget, None) is None:
            raise TooLarge(f"{name} has more than {2 * MAX_LINES:,} rows, counting empty ones.")
        if all(cell.value is None for cell in row):
            continue
        cells = [
            "" if cell.value is None else format_cell(cell.value, cell.number_format)
            for cell in row
        ]
        for column, (bottom, text) in merged_values.items():
            if line_number <= bottom:
                cells[column] = text
        for column, bottom in merged.get(line_number, {}).items():
            if column < MAX_COLUMNS:
                merged_values[column] = bottom, cells[column]
        yield line_number, cells
