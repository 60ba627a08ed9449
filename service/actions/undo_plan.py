"""The plan of an undo: its differences, its conflicts, and the transaction that applies it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from callrouter.service.actions.editing import replace_config
from callrouter.service.actions.model_settings import has_compacted_model
from callrouter.service.actions.reversal import ConfigReversal, RecordReversal, UndoConflict
from callrouter.service.actions.undo_history import UndoHistory
from callrouter.service.domain import limits
from callrouter.service.domain.changes import (
    Difference,
    RecordChange,
    diff_compacted_models,
    format_count,
    list_changes,
    list_config_warnings,
)
from callrouter.service.domain.config_diff import ConfigPath
from callrouter.service.domain.history import CompactedModels, HistoryEntry
from callrouter.service.domain.previews import compute_plan_etag
from callrouter.service.domain.records import records_differ
from callrouter.service.store.history_entries import HistoryDetails
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction

MAX_LISTED_CONFLICTS = 100


class UndoPlan:
    def __init__(
        self,
        store: RouterStore,
        snapshot: Snapshot,
        history: Sequence[HistoryEntry],
        entries: Sequence[HistoryEntry],
    ) -> None:
        """Plan to revert `entries`, a subset of `history`. Both are sorted newest first."""
        self.before = self.after = snapshot.config
        self.records: dict[str, RecordReversal] = {}
        self._reverted_compacted_model: CompactedModels | None = None
        self._current_compacted_model: CompactedModels | None = None
        self.conflicts: list[str] = []
        self.is_blocked = False
        self.etag = ""
        self.warnings: list[str] = []
        self.kept_call_count = 0
        """Calls in the period that are kept because an operator has since labelled them."""
        self._store, self._snapshot = store, snapshot
        self.history = UndoHistory(store.history, history, entries)
        self._config_reversal = ConfigReversal(snapshot.config)
        self._detected_conflicts: list[UndoConflict] = []

    @property
    def record_pairs(self) -> list[RecordChange]:
        return [
            (r.current, r.result)
            for r in self.records.values()
            if records_differ(r.current, r.result)
        ]

    def list_differences(self) -> list[Difference]:
        """Return the differences in the compacted model, the config and the records."""
        compacted_model_differences = (
            diff_compacted_models(self._current_compacted_model, self._reverted_compacted_model)
            if self._reverted_compacted_model and self._current_compacted_model
            else []
        )
        return compacted_model_differences + list_changes(
            self.before, self.after, self.record_pairs
        )

    async def load_records(self, ids: Iterable[str]) -> None:
        """Add to `records` a reversal for each of `ids` that has none yet."""
        new = [id for id in dict.fromkeys(ids) if id not in self.records]
        revision_logs = await self._store.history.get_revision_logs(new)
        records_by_id = {record.id: record for record in await self._store.get_records(new)}
        for id, sequence_number in zip(
            new, await self._store.get_scores("trials", new), strict=True
        ):
            self.records[id] = RecordReversal(
                records_by_id.get(id), revision_logs[id], records_by_id.get(id), sequence_number
            )

    async def revert_entries(
        self, should_revert_report: Callable[[float], bool] = lambda _: False
    ) -> None:
        """Revert the plan's entries in memory.

        `should_revert_report` selects, by timestamp, the platform reports to revert as well.
        """
        history_store, ids = self._store.history, []
        later_paths = await self.history.list_later_paths()
        for entry in self.history.reverted_entries.values():
            if entry.difference_count:
                details = await history_store.get_details(entry)
                self._config_reversal.revert_edits(
                    details.edits, later_paths, partial(self._describe_path, details)
                )
            ids += await history_store.get_record_ids(entry)
            if entry.has_compacted_models:
                await self._revert_compacted_model(entry)
        await self.load_records(ids)
        await asyncio.to_thread(self._revert_records, should_revert_report)
        if missing_count := sum(not self.records[id].revision_log.revisions for id in set(ids)):
            self.warnings.append(
                f"{format_count(missing_count, 'record')} expired or erased since cannot return."
            )

    async def finalize_plan(self) -> None:
        """Compute `after`, `conflicts`, `is_blocked`, `warnings` and `etag`."""
        await self._check_deleted_destinations()
        self.after = self._config_reversal.build_config()
        await asyncio.to_thread(self._check_records)
        await self._check_limits()
        conflicts = [*dict.fromkeys(self._config_reversal.conflicts + self._detected_conflicts)]
        conflicts.sort(key=lambda conflict: not conflict.is_blocking)
        self.is_blocked = any(conflict.is_blocking for conflict in conflicts)
        self.conflicts = [
            await self.history.format_conflict(conflict)
            for conflict in conflicts[:MAX_LISTED_CONFLICTS]
        ]
        if omitted_count := len(conflicts[MAX_LISTED_CONFLICTS:]):
            self.conflicts.append(f"And {omitted_count:,} more.")
        self.warnings += await self._list_warnings()
        self.etag = await asyncio.to_thread(lambda: compute_plan_etag(self.list_differences()))

    async def build_transaction(self) -> Transaction | None:
        """Return the transaction that applies the plan, or None if there is nothing to undo."""
        meta, transaction = self._snapshot.meta, self._snapshot.begin_transaction()
        transaction.kind, transaction.undoes = "undo", tuple(self.history.reverted_entries)
        if self._config_reversal.deleted_destinations:
            transaction.expect_no_new_examples(meta)
        await asyncio.to_thread(self._stage_writes, transaction)
        if self._reverted_compacted_model and self._current_compacted_model:
            transaction.replace_compacted_models(
                self._current_compacted_model, self._reverted_compacted_model, meta
            )
        return (
            transaction
            if transaction.config or transaction.records or self._reverted_compacted_model
            else None
        )

    async def _list_warnings(self) -> list[str]:
        warnings = []
        if self.kept_call_count:
            warnings.append(
                f"Kept: {format_count(self.kept_call_count, 'call')} that operators corrected."
            )
        if self.history.irreversible_counts["erasure"]:
            warnings.append(
                f"Final: {format_count(self.history.irreversible_counts['erasure'], 'erasure')}."
            )
        redacted_count = sum(
            reversal.has_irreversible_redaction for reversal in self.records.values()
        )
        if redacted_count := redacted_count + self.history.irreversible_counts["correction"]:
            warnings.append(
                f"Final: {format_count(redacted_count, 'correction')} that masked a secret."
            )
        if (
            self.before.get_compacted_model_key(self.before.settings)
            != self.after.get_compacted_model_key(self.after.settings)
            and not self._reverted_compacted_model
            and await has_compacted_model(self._store, self.before)
        ):
            warnings.append("What calls that expired since the switch taught will go unused.")
        return warnings + list_config_warnings(self.before, self.after)

    def _stage_writes(self, transaction: Transaction) -> None:
        replace_config(self.before, self.after, transaction)
        for id, reversal in self.records.items():
            if records_differ(reversal.current, reversal.result) or (
                reversal.current
                and reversal.sequence_number not in (None, reversal.current_sequence_number)
            ):
                transaction.revision_logs[id] = reversal.revision_log
                transaction.put_record(reversal.current, reversal.result, reversal.sequence_number)

    def _revert_records(self, should_revert_report: Callable[[float], bool]) -> None:
        for reversal in self.records.values():
            later_fields: set[str] = set()
            for revision in reversed(reversal.revision_log.revisions):
                entry = self.history.reverted_entries.get(revision.entry_id)
                if entry or (not revision.entry_id and should_revert_report(revision.time)):
                    reversal.revert_revision(
                        revision, bool(entry and entry.kind == "undo"), later_fields
                    )
                elif self.history.is_standing_edit(revision.entry_id):
                    later_fields.update(revision.after or ())

    async def _revert_compacted_model(self, entry: HistoryEntry) -> None:
        later = (
            e.id
            for e in self.history.remaining_entries.values()
            if e.has_compacted_models and e.time > entry.time
        )
        if id := next(later, None):
            self._detected_conflicts.append(
                UndoConflict("What expired calls taught has since been replaced", entry_id=id)
            )
        else:
            self._reverted_compacted_model = (
                await self._store.history.get_previous_compacted_models(entry)
            )
            self._current_compacted_model = await self._store.history.get_compacted_models(
                self._snapshot.meta, self.before
            )

    async def _check_deleted_destinations(self) -> None:
        """Keep, with a conflict, each destination to be deleted that has since come into use."""
        if not (deleted := self._config_reversal.deleted_destinations):
            return
        store, config = self._store, self.before
        source_ids = [old for id in deleted for old in config.get_merged_ids(id)]
        await self.load_records(await store.list_example_ids(source_ids))
        calls = await store.find_calls_by_destination(source_ids)
        await self.load_records(calls)
        examples: dict[str | None, list[RecordReversal]] = {}
        training_calls: dict[str | None, list[RecordReversal]] = {}
        for reversal in self.records.values():
            if reversal.result and reversal.current:
                group = examples if reversal.result.is_example else training_calls
                group.setdefault(
                    self._config_reversal.resolve_merge_target(reversal.result.chosen), []
                ).append(reversal)
        for id, name in deleted.items():
            subject = f"Destination {name} has since"
            assigned = (
                self.history.find_later_assignment(reversal.revision_log)
                for reversal in training_calls.get(id, ())
            )
            if remaining_examples := examples.get(id):
                entry = next(
                    (r.entry_id for r in reversed(remaining_examples[0].revision_log.revisions)),
                    None,
                )
                conflict = UndoConflict(
                    f"{subject} been given {format_count(len(remaining_examples), 'example')}",
                    entry_id=entry,
                )
            elif entry := next(filter(self.history.is_later_entry, assigned), None):
                conflict = UndoConflict(f"{subject} been given calls", entry_id=entry)
            elif self._config_reversal.is_referenced(id):
                conflict = UndoConflict(f"{subject} been merged into, or named by another field")
            else:
                if count := len(training_calls.get(id, ())):
                    call_count_text = format_count(count, "call")
                    self.warnings.append(
                        f"{call_count_text} that went to {name} will teach nothing."
                    )
                continue
            self._config_reversal.keep_destination(id, conflict)

    def _check_records(self) -> None:
        orphan_count = 0
        for reversal in self.records.values():
            if reversal.conflict:
                self._detected_conflicts.append(reversal.conflict)
            if (
                reversal.result
                and reversal.result.is_example
                and not self.after.resolve_id(reversal.result.chosen)
            ):
                reversal.result, orphan_count = reversal.current, orphan_count + 1
        if orphan_count:
            message = (
                f"The destination of {format_count(orphan_count, 'example')} has since been deleted"
            )
            self._detected_conflicts.append(UndoConflict(message, ("retired",)))

    async def _check_limits(self) -> None:
        example_count_delta = sum(
            bool(r and r.is_example) * n
            for p in self.record_pairs
            for r, n in zip(p, (-1, 1), strict=True)
        )
        for noun, count, limit in [
            (
                "example",
                await self._store.count_members("examples") + example_count_delta,
                limits.MAX_EXAMPLES,
            ),
            ("destination", len(self.after.destinations), limits.MAX_DESTINATIONS),
        ]:
            if count > limit:
                message = f"The router would hold more than {format_count(limit, noun)}"
                self._detected_conflicts.append(UndoConflict(message, is_blocking=True))

    def _describe_path(self, details: HistoryDetails, path: ConfigPath) -> str:
        section, *rest = path
        if section not in ("destinations", "retired") or not rest:
            return f"{section.removesuffix('s')} {'.'.join(rest)}"
        id, *fields = rest
        destination = self.before.destinations.get(id)
        name = (
            destination.name
            if destination
            else details.names[0].get(id) or details.names[1].get(id)
        )
        return " of ".join(filter(None, [".".join(fields), f"destination {name}"]))
