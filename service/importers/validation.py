"""Validates imported rows, and unifies the names and details of their destinations."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, Field, ValidationError

from callrouter.service.domain import limits
from callrouter.service.domain.destination import DestinationAttributes
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.domain.names import Name, compute_name_key
from callrouter.service.domain.targets import find_truncation_error
from callrouter.service.domain.validation import find_hours_error
from callrouter.service.importers.rows import (
    MAX_FILE_BYTES,
    MAX_ROWS,
    ImportNote,
    ImportOptions,
    InvalidRowsError,
    ReaderItem,
    Row,
    RowError,
    normalize_text,
    parse_details,
)

MAX_REPORTED_LOCATIONS = 3


@dataclass
class ImportedRows:
    rows: list[Row] = field(default_factory=list)
    """The first row of each destination holds the merged details of all its rows."""
    notes: list[str] = field(default_factory=list)
    """Warnings about skipped or adjusted input, for the preview."""


def validate_rows(name: str, items: Iterable[ReaderItem], options: ImportOptions) -> ImportedRows:
    """Return the normalized rows in `items` that have words or a recording.

    Any invalid row raises `InvalidRowsError`. `name` identifies the source in error messages.
    """
    rows: list[Row] = []
    notes: list[str] = []
    errors: list[RowError] = []
    character_count = 0
    for item_count, item in enumerate(items, 1):
        if isinstance(item, ImportNote):
            notes.append(item.text)
        elif isinstance(item, RowError):
            errors.append(item)
        else:
            rows.append(
                row := replace(
                    item,
                    destination=normalize_text(item.destination),
                    text=normalize_text(item.text),
                )
            )
            character_count += sum(
                map(len, (row.text, row.destination, row.tree, *row.details.values()))
            )
            if message := _get_validation_error(row, options):
                errors.append(RowError(row.source_location, message))
        if item_count > MAX_ROWS or character_count > MAX_FILE_BYTES:
            raise TooLarge(
                f"{name} has more than {MAX_ROWS:,} rows or {MAX_FILE_BYTES >> 20} MB of text. "
                "Split it."
            )
    if errors:
        raise InvalidRowsError(errors)
    names = _resolve_spellings(rows, options.destinations)
    notes += [f"{old!r} was taken as {new!r}." for old, new in names.items() if old != new]
    details = _merge_details(rows, names, options.destinations)
    valid_rows = []
    for row in filter(_has_utterance, rows):
        destination = names[row.destination]
        valid_rows.append(
            replace(row, destination=destination, details=details.pop(destination, {}))
        )
    if empty_locations := [row.source_location for row in rows if not _has_utterance(row)]:
        locations = "; ".join(empty_locations[:MAX_REPORTED_LOCATIONS]) + (
            "; and more" * (len(empty_locations) > MAX_REPORTED_LOCATIONS)
        )
        notes.append(f"Skipped rows without words, {len(empty_locations):,} in all: {locations}.")
    if not valid_rows:
        raise InvalidInput(" ".join([f"{name} has no examples or calls.", *notes[:3]]))
    return ImportedRows(valid_rows, notes)


class _RowSchema(BaseModel):
    destination: Name | None
    text: str = Field(max_length=limits.MAX_TEXT_LENGTH)
    tree: str = Field(max_length=4 * limits.MAX_TEXT_LENGTH)


def _has_utterance(row: Row) -> bool:
    return bool(row.audio or re.search(r"[^\W_]", row.tree or row.text))


def _get_validation_error(row: Row, options: ImportOptions) -> str | None:
    try:
        _RowSchema(destination=row.destination or None, text=row.text, tree=row.tree)
        details = parse_details(row)
    except ValidationError as error:
        first_error = error.errors()[0]
        column, message = (
            str(first_error["loc"][0]),
            first_error["msg"].removeprefix("Value error, "),
        )
        return f"the {column} is not valid: {message.rstrip('.')}{_get_rename_hint(column)}"
    errors = {
        "hours": find_hours_error(details.hours),
        "target": find_truncation_error(details.target or ""),
        "overflow": find_truncation_error(details.overflow or ""),
    }
    for column, error_message in errors.items():
        if error_message:
            return f"the {column} is not valid: {error_message}"
    required_fields = options.required_fields if _has_utterance(row) else ()
    return next(
        (
            f"there is no {field_name}"
            for field_name in required_fields
            if not getattr(row, field_name)
        ),
        None,
    )


def _get_rename_hint(column: str) -> str:
    is_ambiguous = column in DestinationAttributes.model_fields and column not in (
        "prompt",
        "target",
    )
    return ". If that column means something else, rename it" * is_ambiguous


def _resolve_spellings(rows: Sequence[Row], existing_names: frozenset[str]) -> dict[str, str]:
    """Map each destination in `rows` to its spelling in `existing_names`, else its most common."""
    counts = Counter(row.destination for row in rows)
    existing_by_key: dict[str, list[str]] = {}
    for name in sorted(existing_names):
        existing_by_key.setdefault(compute_name_key(name), []).append(name)
    most_common_by_key = {
        compute_name_key(name): name for name, _ in reversed(counts.most_common())
    }
    spellings = {}
    for name in counts:
        key = compute_name_key(name)
        candidates = (
            [name]
            if name in existing_names
            else existing_by_key.get(key, [most_common_by_key[key]])
        )
        if len(candidates) > 1:
            source_location = next(row.source_location for row in rows if row.destination == name)
            message = (
                f"{name!r} could be {' or '.join(map(repr, candidates))}; write one of them exactly"
            )
            raise InvalidRowsError([RowError(source_location, message)])
        spellings[name] = candidates[0]
    return spellings


def _merge_details(
    rows: Sequence[Row], names: dict[str, str], existing_names: frozenset[str]
) -> dict[str, dict[str, str]]:
    """Return the merged details of each destination in `rows`, including rows without words."""
    names_by_key = {compute_name_key(name): name for name in (*existing_names, *names.values())}
    details: dict[str, dict[str, str]] = {}
    locations: dict[tuple[str, str], str] = {}
    errors = []
    for row in rows:
        name = names[row.destination]
        for column, value in row.details.items():
            if column == "alternative" and value not in existing_names:
                value = names_by_key.get(compute_name_key(value), value)
            source_location = locations.setdefault((name, column), row.source_location)
            if details.setdefault(name, {}).setdefault(column, value) != value:
                message = (
                    f"{name!r} has another {column} at {source_location}{_get_rename_hint(column)}"
                )
                errors.append(RowError(row.source_location, message))
    if errors:
        raise InvalidRowsError(errors)
    return details
