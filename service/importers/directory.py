"""Imports a directory's entries from a CSV file or an Excel workbook."""

import re
from collections.abc import Iterator, Mapping

from pydantic import TypeAdapter, ValidationError

from callrouter.service.domain.directory import MAX_ENTRIES, DirectoryEntries, DirectoryEntry
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.domain.targets import strip_zero_fraction
from callrouter.service.importers.csv_reader import read_csv
from callrouter.service.importers.rows import (
    ImportNote,
    ImportOptions,
    InvalidRowsError,
    ReaderItem,
    RowError,
    SourceFile,
)

COLUMN_NAMES = {
    "name": ("name", "full name", "display name", "employee", "employee name", "person"),
    "first name": ("first name", "firstname", "given name", "forename"),
    "last name": ("last name", "lastname", "surname", "family name"),
    "extension": ("extension", "ext", "ext.", "extension number"),
    "target": ("target", "transfer target", "phone", "phone number", "telephone", "direct dial"),
    "aliases": ("aliases", "alias", "nickname", "also known as"),
    "department": ("department", "dept", "dept.", "team"),
}


def read_directory(
    file: SourceFile, encoding: str = "utf-8"
) -> tuple[list[DirectoryEntry], list[str]]:
    """Return the entries in the table `file`, and notes on what was left out.

    Raise `InvalidInput` if any row is invalid, or there is none.
    """
    options = ImportOptions(("target",), encoding=encoding, columns=COLUMN_NAMES)
    entries, errors, notes = [], [], []
    for item in _read_table(file, options):
        if isinstance(item, ImportNote):
            notes.append(item.text)
        elif isinstance(item, RowError):
            errors.append(item)
        else:
            try:
                entries.append(_parse_entry(item.details))
            except ValidationError as error:
                errors.append(RowError(item.source_location, _format_error(error)))
        if len(entries) + len(errors) > MAX_ENTRIES:
            raise TooLarge(f"{file.name} has more than {MAX_ENTRIES:,} people.")
    if errors:
        raise InvalidRowsError(errors)
    if not entries:
        raise InvalidInput(f"{file.name} lists nobody.")
    try:
        return TypeAdapter(DirectoryEntries).validate_python(entries), notes
    except ValidationError as error:
        raise InvalidInput(f"{file.name}: {_format_error(error)}.") from None


def _read_table(file: SourceFile, options: ImportOptions) -> Iterator[ReaderItem]:
    if file.suffix in (".xlsx", ".xlsm", ".xls"):
        from callrouter.service.importers.excel import read_workbook  # openpyxl is slow to import

        return read_workbook(file, lambda _: None, options)
    return read_csv(file, lambda _: None, options)


def _parse_entry(cells: Mapping[str, str]) -> DirectoryEntry:
    fields: dict[str, object] = dict(cells)
    first_name, surname = (str(fields.pop(part, "")) for part in ("first name", "last name"))
    name = cells.get("name", "")
    # Beside a surname column, "name" may hold only the first name.
    if not (surname and re.search(rf"(?i)(?<!\w){re.escape(surname)}(?!\w)", name)):
        fields["name"] = f"{name or first_name} {surname}"
    extension = strip_zero_fraction(cells.get("extension", ""))
    fields["extension"] = re.sub(r"(?i)^(?:x|ext\.?)|[ -]", "", extension)
    fields["aliases"] = list(filter(str.strip, re.split("[|;]", cells.get("aliases", ""))))
    return DirectoryEntry.model_validate(fields)


def _format_error(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
