"""Builds the history entry and record revisions for a transaction. No I/O."""

from collections.abc import Mapping, Set

import msgpack
from pydantic import BaseModel

from callrouter.service.domain import changes
from callrouter.service.domain.changes import Difference
from callrouter.service.domain.config import Config
from callrouter.service.domain.config_diff import ABSENT, ConfigEdit, config_to_tree, diff_trees
from callrouter.service.domain.history import (
    LABEL_FIELDS,
    CompactedModels,
    HistoryEntry,
    Revision,
    RevisionLog,
)
from callrouter.service.domain.records import Record
from callrouter.service.redaction import MASK
from callrouter.service.store.transaction import Transaction

REDACTED_TEXT = "(words no longer kept)"
IDS_PER_FIELD = 1_000
MAX_REPORT_REVISIONS = 3  # per call: a platform may report an outcome any number of times
FIELD_OVERHEAD_BYTES = 150  # per hash field, including its name

_SUMMARY_PREFIXES = {
    "undo": "Undo",
    "restore": "Restored an archive",
    "import": "Import",
    "configuration": "Applied a configuration",
}


class HistoryDetails(BaseModel):
    edits: list[ConfigEdit] = []
    differences: list[Difference] = []
    """`edits` in displayable form."""
    names: tuple[dict[str, str], dict[str, str]] = ({}, {})
    """Destination id -> name, before and after, for the affected destinations."""

    def redact_checks(self, check_ids: Set[str]) -> None:
        """Remove the text of `check_ids`.

        Their creation stays undoable, but their deletion does not.
        """
        edits = []
        for path, before, after in self.edits:
            if path[0] != "checks" or path[1] not in check_ids or len(path) > 2:
                edits.append(ConfigEdit(path, before, after))
            elif before == ABSENT:
                edits.append(ConfigEdit(path, before, {"destination": after["destination"]}))
        self.edits = edits
        for each in self.differences:
            if each.id in check_ids and not each.field:
                each.before, each.after = (
                    each.before and REDACTED_TEXT,
                    each.after and REDACTED_TEXT,
                )


def list_record_id_fields(entry: HistoryEntry) -> list[str]:
    """Return the names of the hash fields that store the record ids of `entry`."""
    return [f"{entry.id}:{start}" for start in range(0, entry.record_count, IDS_PER_FIELD)]


def get_compacted_models_field(entry: HistoryEntry) -> str:
    return f"{entry.id}:base"


def pack_compacted_models(compacted_models: CompactedModels) -> bytes:
    return bytes(msgpack.packb(compacted_models.model_dump()))


def append_revisions(
    transaction: Transaction,
    entry: HistoryEntry,
    revision_logs: Mapping[str, RevisionLog],
    sequence_numbers: Mapping[str, float],
) -> set[str]:
    """Append a revision for `entry` to the log of each record in `transaction`.

    Returns the ids of the records whose earlier revisions were redacted.
    """
    redacted_ids = set()
    for id, (old, new) in transaction.records.items():
        revision = Revision.from_records(entry.id, entry.time, old, new)._replace(
            sequence_number=sequence_numbers.get(id)
        )
        revisions = [*revision_logs[id].revisions, revision]
        for excess_revision in [each for each in revisions if not each.entry_id][
            :-MAX_REPORT_REVISIONS
        ]:
            revisions.remove(excess_revision)
        if new and entry.kind not in ("undo", "restore") and _adds_redaction(revision, new):
            revisions = [each.redact_transcript(new) for each in revisions]
            redacted_ids.add(id)
        size_increase = transaction.set_revisions(id, revision_logs[id], revisions) - len(
            revision_logs[id].stored_bytes
        )
        entry.size += max(size_increase, 0) + FIELD_OVERHEAD_BYTES
        if old and not new and not old.is_example:
            transaction.soft_delete_record(old)
    return redacted_ids


def _adds_redaction(revision: Revision, record: Record) -> bool:
    """Return whether `revision` changed the content of a `record` that now has a redaction.

    Any earlier transcript may then contain the PII.
    """
    return MASK in record.words and not LABEL_FIELDS.issuperset(revision.before or ())


def delete_derived_checks(transaction: Transaction, config: Config, call_ids: Set[str]) -> None:
    """Delete the checks derived from `call_ids`, which contain copies of their transcripts."""
    draft = (transaction.config or config).copy_for_update()
    remaining_checks = {
        id: check for id, check in draft.regression_tests.items() if check.call_id not in call_ids
    }
    if remaining_checks != draft.regression_tests:
        draft.regression_tests = remaining_checks
        transaction.set_config(draft)


def complete_history_entry(
    transaction: Transaction, entry: HistoryEntry, config: Config, redacted_ids: Set[str]
) -> dict[str, bytes]:
    """Fill in `entry` from `transaction`, and return its fields for the `details` hash.

    The previous transcripts of `redacted_ids` are omitted.
    """
    details = _build_details(transaction, config)
    entry.check_ids_by_call = _group_check_ids_by_call(details.edits)
    details.redact_checks(
        {id for call in redacted_ids for id in entry.check_ids_by_call.pop(call, ())}
    )
    entry.redirected_ids = tuple(path[1] for path, _, _ in details.edits if path[0] == "retired")
    entry.summary = _format_summary(transaction, details)
    entry.has_compacted_models = transaction.previous_compacted_models is not None
    is_reversible = (
        details.edits or entry.has_compacted_models or transaction.records.keys() - redacted_ids
    )
    entry.undoable = bool(is_reversible) and entry.kind != "creation"

    pairs = transaction.records.items()
    visible_ids = {
        id: None for id, pair in pairs if any(changes.diff_records(pair, *details.names))
    }
    ids = list(visible_ids | dict.fromkeys(transaction.records))
    entry.difference_count, entry.record_count, entry.visible_record_count = (
        len(details.differences),
        len(ids),
        len(visible_ids),
    )
    pages = (ids[start : start + IDS_PER_FIELD] for start in range(0, len(ids), IDS_PER_FIELD))
    fields = dict(zip(list_record_id_fields(entry), map(msgpack.packb, pages), strict=True))
    fields[entry.id] = details.model_dump_json().encode()
    if transaction.previous_compacted_models:
        fields[get_compacted_models_field(entry)] = pack_compacted_models(
            transaction.previous_compacted_models
        )
    entry.size += sum(len(data) + FIELD_OVERHEAD_BYTES for data in fields.values())
    entry.size += len(entry.model_dump_json()) + FIELD_OVERHEAD_BYTES
    return fields


def _build_details(transaction: Transaction, before: Config) -> HistoryDetails:
    details, after = HistoryDetails(), transaction.config or before
    if transaction.config:
        old, new = config_to_tree(before), config_to_tree(after)
        details.edits = list(diff_trees(old, new))
        details.differences = changes.format_config_edits(details.edits, old, new)
    if transaction.previous_compacted_models and transaction.compacted_models:
        details.differences += changes.diff_compacted_models(
            transaction.previous_compacted_models, transaction.compacted_models
        )
    ids = {r.chosen for pair in transaction.records.values() for r in pair if r and r.chosen}
    ids |= {path[1] for path, _, _ in details.edits if path[0] in ("destinations", "retired")}
    old_names, new_names = (
        {id: name for id in ids if (name := config.get_destination_name(id))}
        for config in (before, after)
    )
    details.names = old_names, new_names
    return details


def _group_check_ids_by_call(edits: list[ConfigEdit]) -> dict[str, list[str]]:
    check_ids_by_call: dict[str, list[str]] = {}
    for path, *values in edits:
        for check in values if path[0] == "checks" else ():
            if isinstance(check, dict) and check["call_id"]:
                check_ids_by_call.setdefault(check["call_id"], []).append(path[1])
    return check_ids_by_call


def _format_summary(transaction: Transaction, details: HistoryDetails) -> str:
    if transaction.kind == "creation":
        return "Made the router"
    if transaction.erased_types:
        counts = (changes.format_count(1, name) for name in transaction.erased_types.values())
        return f"Erased {', '.join(counts)}"
    text = changes.summarize_changes(details.differences, transaction.records.values())
    prefix = _SUMMARY_PREFIXES.get(transaction.kind or "")
    return f"{prefix}: {text}" if prefix else text[0].upper() + text[1:]
