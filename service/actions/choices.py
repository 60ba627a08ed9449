"""Feedback on stored calls: the caller's choice, and destination and transcript corrections."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from callrouter.service import metrics
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import Conflict, InvalidInput, NotFound
from callrouter.service.domain.history import CURRENT_AUTHOR, HistoryEntryKind
from callrouter.service.domain.records import Record, to_record_fields
from callrouter.service.redaction import MASK
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)


class Amendment(NamedTuple):
    before: Record
    after: Record


async def find_call(store: RouterStore, call_id: str) -> Record:
    """Return the record of call `call_id`. Raise `NotFound` if it does not exist."""
    record = await store.get_record(call_id)
    if record is None or record.is_example:
        raise NotFound(f"There is no call {call_id!r}. It may have expired, or been erased.")
    return record


async def amend_calls(
    replica: RouterInstance,
    call_ids: Sequence[str],
    edit: Callable[[Record, Config], Record],
    kind: HistoryEntryKind | None = None,
) -> list[Amendment]:
    """Apply `edit` to the calls in `call_ids` atomically, and update the model before returning.

    Return each record before and after. With `kind`, a history entry of that kind is written.
    """
    amendments = await replica.store.run_transaction(
        partial(plan_amendments, replica.store, call_ids, edit, kind)
    )
    await replica.sync_journal()
    return amendments


async def plan_amendments(
    store: RouterStore,
    call_ids: Sequence[str],
    edit: Callable[[Record, Config], Record],
    kind: HistoryEntryKind | None,
    snapshot: Snapshot,
) -> tuple[Transaction | None, list[Amendment]]:
    """Return the transaction that applies `edit` to `call_ids`, and the amendments.

    The transaction is None if no record changes.
    """
    ids = list(dict.fromkeys(call_ids))
    records_by_id = {
        record.id: record for record in await store.get_records(ids) if not record.is_example
    }
    calls = [records_by_id.get(id) or await find_call(store, id) for id in ids]
    amendments = [_build_amendment(call, edit, snapshot.config) for call in calls]
    transaction, changed = (
        snapshot.begin_transaction(),
        [(old, new) for old, new in amendments if old != new],
    )
    transaction.kind = kind
    for old, new in changed:
        transaction.replace_record(old, new)
    return transaction if changed else None, amendments


def _build_amendment(
    call: Record, edit: Callable[[Record, Config], Record], config: Config
) -> Amendment:
    edited = edit(call, config)
    if (edited.answered, edited.chosen) == (call.answered, call.chosen):
        return Amendment(call, edited)
    if not config.settings.frozen:
        return Amendment(call, edited.unfreeze())
    # The model must not change, so the call keeps teaching what it taught, if anything.
    has_taught = call.is_trial and not call.frozen
    author = CURRENT_AUTHOR.get()
    is_correction = edited.is_trial and edited.chosen != edited.caller_choice
    frozen = edited.copy_with(
        frozen=not has_taught,
        frozen_choice=(call.training_label or "") if has_taught else None,
        is_deferred=bool(author and author.is_operator) and (is_correction or call.is_trial),
    )
    return Amendment(call, frozen)


async def record_choice(
    replica: RouterInstance,
    call_id: str,
    name: str | None,
    presented_option_count: int | None = None,
) -> Record:
    """Record option `name` (None: "none of these") as the choice for `call_id`; return the record.

    `presented_option_count` is the number of options read out, all by default. "None of these"
    rejects only those.
    """
    [(before, call)] = await amend_calls(
        replica,
        [call_id],
        partial(apply_choice, name, presented_option_count=presented_option_count),
    )
    if not before.caller_answered:
        is_first = call.caller_choice == call.offered[0]
        outcome = "none" if name is None else "first" if is_first else "other"
        metrics.CHOICES.increment(replica.name, outcome)
        fields = {"router": replica.name, "call_id": call_id, "outcome": outcome}
        log.info("choice", extra={"fields": fields})
    return call


def apply_choice(
    name: str | None, call: Record, config: Config, presented_option_count: int | None = None
) -> Record:
    """Return `call` with option `name` as the caller's choice.

    Repeating the choice is idempotent; a different one raises `Conflict`.
    """
    if not call.offered:
        raise InvalidInput("This call had no options, so it takes no choice.")
    if presented_option_count is not None and presented_option_count > len(call.offered):
        raise InvalidInput(
            f"`asked` is {presented_option_count}, but this call had {len(call.offered)} options."
        )
    destination_id = None if name is None else config.find_destination_id(name)
    choice = next(
        (id for id in call.offered if destination_id and config.resolve_id(id) == destination_id),
        None,
    )
    if name is not None and choice is None:
        raise InvalidInput(f"{name!r} was not offered on this call.")
    if not call.caller_answered:
        return call.with_choice(choice, time.time(), presented_option_count)
    if choice != call.caller_choice:
        raise Conflict("This call already has a different choice.")
    return call


async def correct_destination(
    replica: RouterInstance, call_ids: Sequence[str], name: str
) -> list[Record]:
    """Set the true destination of `call_ids` to `name`, and return the updated records.

    It overrides the caller's choice, and need not have been offered.
    """
    amendments = await amend_calls(
        replica, call_ids, partial(apply_destination, name), "correction"
    )
    # The new label is already learned. A platform need not wait until the old one is unlearned.
    if (author := CURRENT_AUTHOR.get()) and author.is_operator:
        await replica.wait_for_rebuild()
    return [amendment.after for amendment in amendments]


def apply_destination(name: str, call: Record, config: Config) -> Record:
    """Return `call` with destination `name` as its label."""
    destination = config.find_destination_id(name)
    if destination is None:
        raise InvalidInput(f"There is no destination {name!r}.")
    if not call.words:
        raise InvalidInput("This call had no speech, so it can teach nothing.")
    is_learned = not call.frozen and call.training_label == call.chosen
    if config.resolve_id(call.chosen) == destination and (is_learned or config.settings.frozen):
        return call
    return call.copy_with(answered=time.time(), chosen=destination)


async def suggest_destination(replica: RouterInstance, call_id: str, name: str) -> None:
    """Queue first attempt `call_id` for review, with destination `name` that the retry reached."""
    await amend_calls(
        replica,
        [call_id],
        lambda record, config: record.copy_with(suggestion=config.find_destination_id(name)),
    )


async def correct_transcript(replica: RouterInstance, call_id: str, text: str) -> Record:
    """Replace the transcript of `call_id` with `text`, and return the updated record."""
    models, allowlist = replica.pipeline.models, replica.pipeline.allowlist
    utterance = await models.run_in_executor(
        models.preprocessor.build_text_utterance, text, allowlist
    )
    if not utterance.words:
        raise InvalidInput("The transcript has no words.")

    def replace_transcript(record: Record, config: Config) -> Record:
        fields = to_record_fields(utterance)
        # Otherwise the phones could reveal PII that the recognizer missed.
        if MASK not in utterance.words:
            fields["phones"] = record.phones
        return record.copy_with(**fields, corrected=True)

    [(_, record)] = await amend_calls(replica, [call_id], replace_transcript, "correction")
    await replica.wait_for_rebuild()
    return record
