"""Undoes history entries and time periods, and erases records."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from callrouter.service.actions.history import find_entry
from callrouter.service.actions.sessions import erase_call_session
from callrouter.service.actions.undo_plan import UndoPlan
from callrouter.service.domain.errors import Conflict, NotFound
from callrouter.service.domain.history import RevisionLog, map_undone_entries
from callrouter.service.domain.previews import check_precondition
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import to_datetime
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

UndoScope = Literal["all", "calls", "edits"]
MAX_CONFLICTS_IN_ERROR = 3


@dataclass(frozen=True)
class UndoPeriod:
    since: float
    until: float
    scope: UndoScope = "all"

    def __contains__(self, time: float | None) -> bool:
        return time is not None and self.since <= time <= self.until


async def erase_record(
    replica: RouterInstance, record_type: Literal["call", "example"], id: str
) -> None:
    """Permanently delete record `id` of `record_type`, even if only the history still holds it.

    A call's session is deleted with it.
    """

    async def plan(snapshot: Snapshot) -> tuple[Transaction, None]:
        store, transaction = replica.store, snapshot.begin_transaction()
        current_record, revision_log = (
            await store.get_record(id),
            (await store.history.get_revision_logs([id]))[id],
        )
        # A regression test may still hold the transcript of an expired call.
        if record_type != "call" or all(
            check.call_id != id for check in snapshot.config.regression_tests.values()
        ):
            _require_record(current_record or revision_log.last_removed_record, record_type, id)
        # The session goes first, so that an interrupted erasure can be repeated.
        if call := current_record or revision_log.last_removed_record:
            await erase_call_session(store, call)
        if current_record:
            transaction.erase_record(current_record)
        else:
            transaction.erase_removed_record(record_type, id, revision_log)
        return transaction, None

    await replica.store.run_transaction(plan)
    await replica.wait_for_rebuild()


async def remove_example(replica: RouterInstance, id: str) -> None:
    """Soft-delete example `id`, so that the removal can be undone."""

    async def plan(snapshot: Snapshot) -> tuple[Transaction, None]:
        transaction = Transaction(snapshot.meta.uid)
        transaction.remove_record(
            _require_record(await replica.store.get_record(id), "example", id)
        )
        return transaction, None

    await replica.store.run_transaction(plan)
    await replica.wait_for_rebuild()


def _require_record(record: Record | None, record_type: str, id: str) -> Record:
    if record is None or record.type_name != record_type:
        raise NotFound(f"There is no {record_type} {id!r}. It may have expired, or been erased.")
    return record


async def plan_entry_undo(store: RouterStore, snapshot: Snapshot, id: str) -> UndoPlan:
    """Return the plan that undoes history entry `id`.

    Raise `Conflict` if the entry is irreversible or already undone.
    """
    history = await store.history.list_entries(snapshot.meta)
    entry = find_entry(history, id)
    if not entry.undoable:
        raise Conflict(
            f"This cannot be undone: {_IRREVERSIBLE_REASONS.get(entry.kind, 'it masked a secret')}."
        )
    if undo_entry_id := map_undone_entries(history).get(id):
        raise Conflict(f"This was already undone, by entry {undo_entry_id}.")
    plan = UndoPlan(store, snapshot, history, [entry])
    await plan.revert_entries()
    return plan


_IRREVERSIBLE_REASONS = {"erasure": "an erasure is final", "creation": "delete the router instead"}


async def plan_period_undo(store: RouterStore, snapshot: Snapshot, period: UndoPeriod) -> UndoPlan:
    """Return the plan that undoes the changes in `period`.

    Raise `Conflict` if it starts before the retained calls or history.
    """
    _validate_period_retention(snapshot.meta, period)
    history = await store.history.list_entries(snapshot.meta)
    undone = map_undone_entries(history)
    entries_in_period = {e.id: e for e in history if e.time in period and period.scope != "calls"}
    # An entry undone within the period is included: its undo is reverted first.
    entries = [e for e in entries_in_period.values() if undone.get(e.id, e.id) in entries_in_period]
    plan = UndoPlan(store, snapshot, history, entries)
    if period.scope != "calls":
        await plan.load_records(
            await _filter_ids_by_period(store, period, await store.list_all_example_ids())
        )
    if period.scope != "edits":
        await plan.load_records(
            await _filter_ids_by_period(store, period, await store.list_ids("calls"))
        )
    await plan.revert_entries(
        should_revert_report=lambda time: time in period and period.scope != "edits"
    )
    await asyncio.to_thread(_revert_records_without_entry, plan, period)
    return plan


async def _filter_ids_by_period(
    store: RouterStore, period: UndoPeriod, ids: Sequence[str]
) -> list[str]:
    return [
        record.id
        async for records in store.iter_record_pages(ids)
        for record in records
        if record.time in period or record.answered in period
    ]


def _revert_records_without_entry(plan: UndoPlan, period: UndoPeriod) -> None:
    """Revert what has no history entry: calls, and records older than the history."""
    for reversal in plan.records.values():
        if (record := reversal.result) is None:
            continue
        if record.is_example:
            if (
                period.scope != "calls"
                and record.time in period
                and not _was_added(reversal.revision_log)
            ):
                reversal.result = None
        elif period.scope == "edits":
            continue
        elif record.time in period:
            if record.chosen and plan.history.find_later_assignment(reversal.revision_log):
                plan.kept_call_count += 1
            elif not record.is_abandoned or record is not reversal.current:
                # an unanswered call is kept: it has not trained the model
                reversal.result = None
        elif record.answered in period and not reversal.revision_log.revisions:
            is_caller_choice = record.chosen == record.caller_choice
            reversal.result = (
                None
                if is_caller_choice
                else record.reset_review().copy_with(dismissed=record.dismissed)
            )


def _was_added(revision_log: RevisionLog) -> bool:
    return any(revision.before is None for revision in revision_log.revisions)


def _validate_period_retention(meta: RouterMeta, period: UndoPeriod) -> None:
    if period.scope != "edits" and meta.compacted_until and period.since <= meta.compacted_until:
        raise Conflict(
            f"Undo reaches back to {to_datetime(meta.compacted_until).isoformat()}. Earlier calls "
            "have expired, and what they taught can no longer be told apart. Operators' edits can "
            "still be undone alone, with the scope `edits`."
        )
    if (
        period.scope != "calls"
        and meta.history_trimmed_at is not None
        and period.since <= meta.history_trimmed_at
    ):
        raise Conflict(
            f"The history reaches back to {to_datetime(meta.history_trimmed_at).isoformat()}. "
            "Calls can still be undone alone, with the scope `calls`."
        )


async def execute_undo(
    replica: RouterInstance,
    planner: Callable[[RouterStore, Snapshot], Awaitable[UndoPlan]],
    preview: bool,
    keep_later: bool,
    if_match: str | None = None,
) -> UndoPlan:
    """Build a plan with `planner`, commit it unless `preview`, and return it.

    With `keep_later`, conflicting later changes are kept and the rest is undone. `if_match` is
    the `etag` of the preview that was confirmed.
    """
    plan = await replica.store.run_transaction(
        partial(_build_undo_transaction, replica.store, planner, preview, keep_later, if_match)
    )
    if not preview:
        await replica.wait_for_rebuild()
    return plan


async def _build_undo_transaction(
    store: RouterStore,
    planner: Callable[[RouterStore, Snapshot], Awaitable[UndoPlan]],
    preview: bool,
    keep_later: bool,
    if_match: str | None,
    snapshot: Snapshot,
) -> tuple[Transaction | None, UndoPlan]:
    plan = await planner(store, snapshot)
    await plan.finalize_plan()
    check_precondition(if_match, plan.etag)
    if preview:
        return None, plan
    if plan.is_blocked or (plan.conflicts and not keep_later):
        conflict_summary = " ".join(plan.conflicts[:MAX_CONFLICTS_IN_ERROR])
        hint = "" if plan.is_blocked else ", or undo the rest with `keep_later`"
        raise Conflict(f"Nothing was undone. {conflict_summary} Undo the later change first{hint}.")
    return await plan.build_transaction(), plan
