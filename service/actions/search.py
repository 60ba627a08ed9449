"""Searches stored calls by transcript, reference, destination, outcome and time."""

from collections.abc import AsyncIterator

from pydantic import AwareDatetime, BaseModel, ConfigDict

from callrouter.learner.trial import Reason
from callrouter.service.domain.config import Config
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.records import CallAction, CallOutcome, Record
from callrouter.service.domain.responses import is_first_option_correct
from callrouter.service.languages.phrases import fold_accents
from callrouter.service.replica.instance import RouterInstance

TIMESTAMP_TOLERANCE_SECONDS = 1e-6  # API timestamps are rounded to microseconds


class CallFilter(BaseModel):
    """A call must match every filter that is set."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    words: SingleLineText = ""
    """Each must begin a word of the transcript, in any order and with or without accents."""
    reference: Name | None = None
    """The platform's call id, or the service's `call_id`."""
    destination: Name | None = None
    """Its true destination, or the one that it was transferred to without a question."""
    outcome: CallOutcome | None = None
    first_right: bool | None = None
    """Whether the first option was correct. A call for which that is unknown matches neither."""
    action: CallAction | None = None
    reason: Reason | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


_SCANNED_FILTERS = CallFilter.model_fields.keys() - {"reference", "since", "until"}


async def search_call_ids(
    replica: RouterInstance, config: Config, filters: CallFilter
) -> list[str]:
    """Return the ids of the calls that match `filters`, newest first.

    Time and reference use indexes; the other filters scan the records.
    """
    store = replica.store
    since = filters.since.timestamp() - TIMESTAMP_TOLERANCE_SECONDS if filters.since else "-inf"
    until = filters.until.timestamp() + TIMESTAMP_TOLERANCE_SECONDS if filters.until else "+inf"
    ids = await store.list_ids_between("calls", since, until)
    if filters.reference:
        reference_ids = {filters.reference, *await store.find_calls_by_reference(filters.reference)}
        ids = [id for id in ids if id in reference_ids]
    if filters.model_dump(exclude_defaults=True).keys() & _SCANNED_FILTERS:
        ids = [record.id async for record in _filter_records(replica, config, filters, ids)]
    return ids[::-1]


async def _filter_records(
    replica: RouterInstance, config: Config, filters: CallFilter, ids: list[str]
) -> AsyncIterator[Record]:
    words = list(
        map(fold_accents, replica.pipeline.models.preprocessor.tokenize_text(filters.words))
    )
    destination = config.get_destination_id(filters.destination) if filters.destination else None
    if filters.words and not words:
        return
    async for records in replica.store.iter_record_pages(ids):
        for record in records:
            final_destination = record.chosen or (
                record.offered[0] if record.action == "route" else None
            )
            if (
                all(
                    any(fold_accents(stored).startswith(word) for stored in record.words)
                    for word in words
                )
                and destination in (None, config.resolve_id(final_destination))
                and filters.outcome in (None, record.outcome)
                and filters.first_right in (None, is_first_option_correct(record, config))
                and filters.action in (None, record.action)
                and filters.reason in (None, record.reason)
            ):
                yield record
