"""Computes a router's state with some history entries reverted. No I/O.

Entries are reverted newest first. A value that has been written since the entry set it is a
conflict, even if it is now the same again, and is left unchanged.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

from callrouter.service.domain import config_diff
from callrouter.service.domain.config import Config
from callrouter.service.domain.config_diff import ABSENT, ConfigEdit, ConfigPath
from callrouter.service.domain.history import Revision, RevisionLog
from callrouter.service.domain.records import Record


@dataclass(frozen=True)
class UndoConflict:
    """A later change that conflicts with an undo."""

    message: str
    path: ConfigPath = ()
    """The config path at which to search for the later change."""
    entry_id: str | None = None
    """The history entry of the later change, if known."""
    is_blocking: bool = False
    """Whether the conflict also prevents a partial undo."""


class ConfigReversal:
    """Reverts config edits, and collects the conflicts."""

    def __init__(self, config: Config) -> None:
        self.conflicts: list[UndoConflict] = []
        self._current_tree = config_diff.config_to_tree(config)
        self._reverted_tree = config_diff.config_to_tree(config)

    def revert_edits(
        self,
        edits: Iterable[ConfigEdit],
        later_paths: Set[ConfigPath],
        describe_path: Callable[[ConfigPath], str],
    ) -> None:
        """Revert `edits`, except at `later_paths`. `describe_path` names a path in a conflict."""
        for path, before, after in edits:
            current = config_diff.get_tree_value(self._reverted_tree, path)
            if current != ABSENT and before == ABSENT and path[0] == "retired" and current != after:
                message = (
                    f"What {describe_path(path)} was merged into has since been merged or deleted"
                )
                self.conflicts.append(UndoConflict(message, path, is_blocking=True))
            elif not isinstance(config_diff.get_tree_value(self._reverted_tree, path[:-1]), dict):
                self.conflicts.append(
                    UndoConflict(f"{describe_path(path[:-1])} has since been removed", path[:-1])
                )
            elif config_diff.matches_recorded_value(current, after) and not any(
                config_diff.do_paths_overlap(path, later) for later in later_paths
            ):
                config_diff.set_tree_value(self._reverted_tree, path, before)
            elif not config_diff.matches_recorded_value(current, before):
                self.conflicts.append(
                    UndoConflict(f"{describe_path(path)} has since been changed", path)
                )

    @property
    def deleted_destinations(self) -> dict[str, str]:
        """The names, by id, of the destinations that the undo would delete rather than merge."""
        return {
            id: destination["name"]
            for id, destination in self._current_tree["destinations"].items()
            if id not in self._reverted_tree["destinations"]
            and not self._reverted_tree["retired"].get(id)
        }

    def resolve_merge_target(self, id: str | None) -> str | None:
        """Return the merge target of `id` after the undo, or `id` if it has none."""
        merge_target: str | None = self._reverted_tree["retired"].get(id)
        return merge_target or id

    def is_referenced(self, id: str) -> bool:
        """Return whether `id` is a merge target, or referenced by a field, after the undo."""
        return id in self._reverted_tree["retired"].values() or config_diff.has_reference(
            self._reverted_tree, id
        )

    def keep_destination(self, id: str, conflict: UndoConflict) -> None:
        """Exempt destination `id` from deletion, and record `conflict` as the reason."""
        self._reverted_tree["destinations"][id] = self._current_tree["destinations"][id]
        self.conflicts.append(conflict)

    def build_config(self) -> Config:
        """Return the reverted config, after repairing id redirects and checking for duplicate
        names.
        """
        destinations, id_redirects = (
            self._reverted_tree["destinations"],
            self._reverted_tree["retired"],
        )
        for id in self._current_tree["destinations"] | self._current_tree["retired"] | id_redirects:
            if id in destinations:
                id_redirects.pop(id, None)
            else:  # ids are never reused
                id_redirects.setdefault(id, None)
        for id, merge_target in id_redirects.items():
            if merge_target and merge_target not in destinations:
                id_redirects[id] = (
                    id_redirects[merge_target]
                    if id_redirects[merge_target] in destinations
                    else None
                )
        for name, count in Counter(
            destination["name"] for destination in destinations.values()
        ).items():
            if count > 1:
                current_destinations = self._current_tree["destinations"].items()
                path = next(
                    (("destinations", id) for id, d in current_destinations if d["name"] == name),
                    (),
                )
                message = f"Another destination has since taken the name {name}"
                self.conflicts.append(UndoConflict(message, path, is_blocking=True))
        return config_diff.tree_to_config(self._reverted_tree)


@dataclass
class RecordReversal:
    """Reverts the revisions of one record, from `current` to `result`."""

    current: Record | None
    revision_log: RevisionLog
    result: Record | None
    current_sequence_number: float
    """The record's position among the trials. 0 if it is not a trial."""
    sequence_number: float | None = None
    """The position after the undo. None leaves it unchanged."""
    conflict: UndoConflict | None = None
    has_irreversible_redaction: bool = False
    """Whether a correction redacted PII, and therefore cannot be reverted."""

    def revert_revision(self, revision: Revision, is_undo: bool, later_fields: Set[str]) -> None:
        """Revert `revision` in `result`, or set `conflict` if its fields have changed since.

        `is_undo` is whether an undo wrote the revision. Later edits wrote `later_fields`.
        """
        record = self.result
        self.has_irreversible_redaction |= revision.is_irreversible
        if revision.before is not None and revision.after is not None:
            if record is None:
                return
            state = record.model_dump(include=set(revision.after))
            if state != revision.after or later_fields & state.keys():
                if state != {name: revision.before[name] for name in state}:
                    self.conflict = self._build_conflict(record, state)
                return
        elif record and revision.after is None:  # the record was re-added since
            return
        self.result = revision.revert_record(record)
        if revision.sequence_number:
            # Edits only increase a sequence number; an out-of-order undo may have decreased it.
            earliest = min(
                revision.sequence_number,
                self.sequence_number or self.current_sequence_number or revision.sequence_number,
            )
            self.sequence_number = revision.sequence_number if is_undo or not record else earliest
        if self.result and self.result.caller_answered and not self.result.is_trial:
            self.result = self.result.reset_review().copy_with(dismissed=self.result.dismissed)

    def _build_conflict(self, record: Record, fields: Iterable[str]) -> UndoConflict:
        later = (
            r for r in reversed(self.revision_log.revisions) if set(fields) & set(r.after or ())
        )
        entry = next((revision.entry_id for revision in later), None)
        return UndoConflict(
            f"{record.type_name} {record.id} has since been changed", entry_id=entry
        )
