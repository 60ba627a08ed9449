"""Imports the rows of a file as training examples, atomically, or previews the import."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from callrouter.service.actions.examples import (
    ExampleKey,
    check_example_limit,
    plan_new_examples,
    select_new_keys,
)
from callrouter.service.domain import limits
from callrouter.service.domain.changes import (
    ChangePreview,
    Difference,
    list_changes,
    paginate_changes,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.domain.previews import check_precondition, compute_plan_etag
from callrouter.service.domain.references import authorize_links
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.domain.validation import find_validation_issues, validate_config_change
from callrouter.service.importers import ImportedRows, InvalidRowsError, Row, RowError
from callrouter.service.importers.small_talk import suggest_exclusions
from callrouter.service.pipeline.examples import (
    Example,
    PreparedExample,
    add_destinations,
    prepare_examples,
)
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import Snapshot
from callrouter.service.store.transaction import Transaction

ProgressCallback = Callable[[int, int], None]
"""Called with the number of processed rows and the total."""


class ImportedDestination(ApiResponse):
    name: str
    exists: bool
    """Whether the destination existed before the import."""
    rows: int
    new: int
    sample: str
    """Its first text, or the name of its first recording."""
    left_out: bool
    advice: str | None
    """The reason to exclude it, if any, such as being small talk."""


class ImportResponse(ChangePreview):
    preview: bool
    rows: int
    new: int
    known: int
    """Rows that the router already had, or that repeat an earlier row."""
    recordings: int
    destinations: list[ImportedDestination]
    notes: list[str]
    """Messages about skipped or suspicious content of the file."""


async def import_rows(
    replica: RouterInstance,
    imported: ImportedRows,
    excluded_destinations: Sequence[str],
    preview: bool,
    on_progress: ProgressCallback = lambda done, total: None,
    if_match: str | None = None,
) -> ImportResponse:
    """Import the rows of `imported`, except those of `excluded_destinations`; return a summary.

    With `preview`, the same plan is made and nothing is stored. `if_match` is the `etag` of the
    preview that was confirmed.
    """
    if unknown := set(excluded_destinations) - {row.destination for row in imported.rows}:
        raise InvalidInput(f"The file has no destination {min(unknown)!r} to leave out.")
    rows = [row for row in imported.rows if row.destination not in excluded_destinations]
    _add_row_destinations(replica, await replica.store.get_config(), rows)  # before the slow part

    async def prepare_rows(rows: Sequence[Row]) -> list[PreparedExample]:
        examples = await asyncio.to_thread(list, map(Example.from_row, rows))
        return await prepare_examples(
            replica.pipeline, examples, lambda n: on_progress(n, len(rows))
        )

    # The key of plain text is its words, so only the new rows of a real import are encoded.
    text_rows = [row for row in rows if _is_plain_text(row)]
    preprocessor = replica.pipeline.models.preprocessor
    text_keys = await asyncio.to_thread(_compute_example_keys, preprocessor, text_rows)
    other_examples = await prepare_rows([row for row in rows if not _is_plain_text(row)])
    other_keys = [(each.destination.name, each.utterance.words) for each in other_examples]
    prepared = dict(zip(reversed(other_keys), reversed(other_examples), strict=True))
    rows_by_key = dict(zip(text_keys, text_rows, strict=True))
    text_key_iterator, other_key_iterator = iter(text_keys), iter(other_keys)
    keys = [next(text_key_iterator if _is_plain_text(row) else other_key_iterator) for row in rows]

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, ImportResponse]:
        before, after = snapshot.config, _add_row_destinations(replica, snapshot.config, rows)
        ids = await select_new_keys(replica.store, after, keys)
        await check_example_limit(replica.store, len(ids))
        excluded = set(excluded_destinations)
        response = await asyncio.to_thread(
            _build_import_response, imported, excluded, before, after, list(ids), preview
        )
        check_precondition(if_match, response.etag)
        if preview or not response.total:
            return None, response
        missing_keys = [key for key in ids if key not in prepared]  # none on a retry
        examples = await prepare_rows([rows_by_key[key] for key in missing_keys])
        prepared.update(zip(missing_keys, examples, strict=True))
        new_examples = {id: prepared[key] for key, id in ids.items()}
        transaction, _ = await plan_new_examples(replica, snapshot, after, new_examples)
        transaction.kind = "import"
        return transaction, response

    response = await replica.store.run_transaction(plan)
    await replica.sync_journal()
    return response


def _add_row_destinations(replica: RouterInstance, before: Config, rows: Sequence[Row]) -> Config:
    """Return a validated copy of `before` with the destinations and details of `rows`."""
    names = {row.destination for row in rows}
    if len(names.union(d.name for d in before.destinations.values())) > limits.MAX_DESTINATIONS:
        raise TooLarge(
            f"The file has {len(names):,} destinations, and a router holds at most "
            f"{limits.MAX_DESTINATIONS:,}. Is the right column named destination?"
        )
    after = before.copy_for_update()
    add_destinations(after, map(Example.from_row, _get_first_rows(rows)))
    validate_config_change(before, after)
    authorize_links(replica.name, before, after)
    return after


def _get_first_rows(rows: Sequence[Row]) -> list[Row]:
    """Return each destination's first row, which holds its details, without audio."""
    first_rows: dict[str, Row] = {}
    for row in rows:
        first_rows.setdefault(row.destination, row)
    return [replace(row, audio=None) for row in first_rows.values()]


def _is_plain_text(row: Row) -> bool:
    return not row.audio and not row.tree


def _compute_example_keys(preprocessor: Preprocessor, rows: Sequence[Row]) -> list[ExampleKey]:
    words = [tuple(preprocessor.redact_example_text(row.text)) for row in rows]
    if empty := [row for row, row_words in zip(rows, words, strict=True) if not row_words]:
        raise InvalidRowsError(
            [RowError(row.source_location, "the text has no words") for row in empty]
        )
    return [(row.destination, row_words) for row, row_words in zip(rows, words, strict=True)]


def _build_import_response(
    imported: ImportedRows,
    excluded_destinations: set[str],
    before: Config,
    after: Config,
    added: Sequence[ExampleKey],
    preview: bool,
) -> ImportResponse:
    grouped: dict[str, list[Row]] = {}
    for row in imported.rows:
        grouped.setdefault(row.destination, []).append(row)
    advice = suggest_exclusions(
        imported.rows, {destination.name for destination in before.destinations.values()}
    )
    included_rows = [row for row in imported.rows if row.destination not in excluded_destinations]
    new_counts, existing_issues = (
        Counter(name for name, _ in added),
        set(find_validation_issues(before)),
    )
    changes = list_changes(before, after)
    changes += [
        Difference(subject="example", name=name, after=" ".join(words)) for name, words in added
    ]
    return ImportResponse(
        changes=paginate_changes(changes, 0),
        total=len(changes),
        etag=compute_plan_etag(changes),
        warnings=[
            f"{f.destination}: {f.message}"
            for f in find_validation_issues(after)
            if f not in existing_issues
        ],
        preview=preview,
        rows=len(included_rows),
        new=new_counts.total(),
        known=len(included_rows) - new_counts.total(),
        recordings=sum(row.audio is not None for row in included_rows),
        destinations=[
            ImportedDestination(
                name=name,
                exists=before.find_destination_id(name) is not None,
                rows=len(rows),
                new=new_counts[name],
                sample=rows[0].audio.name if rows[0].audio else rows[0].text,
                left_out=name in excluded_destinations,
                advice=advice.get(name),
            )
            for name, rows in grouped.items()
        ],
        notes=imported.notes,
    )
