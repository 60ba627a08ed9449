"""Audit log types: one entry per change, and one revision per affected record.

Entries refer to records only by id. All revisions of a record are stored under its id, so one
deletion removes its transcript from the whole history.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import msgpack
from pydantic import BaseModel, Field

from callrouter.learner.model import Algorithm
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.domain.stored_names import map_stored_names

HistoryEntryKind = Literal[
    "creation",
    "edit",
    "example",
    "import",
    "configuration",
    "merge",
    "deletion",
    "review",
    "correction",
    "erasure",
    "undo",
    "restore",
]

LABEL_FIELDS = frozenset(
    {
        "chosen",
        "answered",
        "frozen",
        "frozen_choice",
        "is_deferred",
        "dismissed",
        "feedback_verdict",
    }
)
"""The `Record` fields that determine the training label and contain no transcript data."""
EDITABLE_FIELDS = ("words", "tree", "chosen", "dismissed", "feedback_verdict")
"""The `Record` fields that operators set. The others are derived or updated in the background."""


@dataclass
class Author:
    """The sender of the current request."""

    name: str
    is_operator: bool = True
    """False for a platform, whose outcome reports create no history entries."""
    router: str | None = None
    """The only router that the sender's key may access. None for all routers."""
    last_entry_id: str | None = None
    """The id of the last history entry that the request created."""


CURRENT_AUTHOR: ContextVar[Author | None] = ContextVar("author", default=None)


class HistoryEntry(BaseModel):
    model_config = map_stored_names(
        author="who",
        difference_count="differences",
        record_count="records",
        visible_record_count="shown",
        redirected_ids="retirements",
        check_ids_by_call="cites",
        has_compacted_models="holds_base",
    )

    id: str
    time: float
    author: str
    kind: HistoryEntryKind
    summary: str
    undoable: bool = True
    undoes: tuple[str, ...] = ()
    difference_count: int = 0
    """The number of config differences."""
    record_count: int = 0
    visible_record_count: int = 0
    """The number of records with operator-visible changes. Their ids are stored first."""
    size: int = 0
    """The storage size in bytes at creation."""
    redirected_ids: tuple[str, ...] = ()
    """The ids of the destinations that the change merged, deleted or restored."""
    check_ids_by_call: dict[str, list[str]] = {}
    """Call id -> ids of the checks derived from it whose text occurs in this entry's edits."""
    has_compacted_models: bool = False
    stored_bytes: bytes = Field(default=b"", exclude=True)
    """The serialized value as read from Redis."""


def map_undone_entries(entries: Sequence[HistoryEntry]) -> dict[str, str]:
    """Map the id of each undone entry to the id of its undo. `entries` must be newest first."""
    undone: dict[str, str] = {}
    for entry in entries:
        if entry.id not in undone:
            for id in entry.undoes:
                undone.setdefault(id, entry.id)
    return undone


class CompactedModels(BaseModel):
    """The models trained on a router's expired calls."""

    model_config = map_stored_names(
        compacted_until="horizon",
        trial_count="trials",
        active_key="name",
    )

    models: dict[str, bytes]
    compacted_until: float | None
    trial_count: int
    active_key: str
    """The key in `models` of the active model, which `algorithm` and `encoder` describe."""
    algorithm: Algorithm
    encoder: str

    @classmethod
    def from_config(
        cls,
        config: Config,
        models: dict[str, bytes],
        compacted_until: float | None,
        trial_count: int,
    ) -> Self:
        settings = config.settings
        learner_settings = settings.model_dump(include={"algorithm", "encoder"})
        name = config.get_compacted_model_key(settings)
        return cls(
            models=models,
            compacted_until=compacted_until,
            trial_count=max(trial_count, 0),
            active_key=name,
            **learner_settings,
        )


class Revision(NamedTuple):
    """A reverse delta of one record. Serialized by position, so the field order is fixed."""

    entry_id: str
    """Empty for a platform's report."""
    time: float
    before: dict[str, Any] | None
    """The fields that changed, or all if the record was removed. None if it was added."""
    after: dict[str, Any] | None
    """The changed `EDITABLE_FIELDS`. None if the record was removed."""
    sequence_number: float | None = None
    """The trial's previous position in the training order, if the change moved or removed it."""
    is_irreversible: bool = False
    """True if the change redacted PII, so the previous transcript was discarded."""

    @classmethod
    def from_records(
        cls, entry_id: str, time: float, old: Record | None, new: Record | None
    ) -> "Revision":
        """Return the revision that records the change from `old` to `new`."""
        if old is None:
            return cls(entry_id, time, None, {})
        if new is None:
            return cls(entry_id, time, old.model_dump(exclude_defaults=True), None)
        changed = {name for name, value in old if value != getattr(new, name)}
        if "vector" in changed:  # the record may be re-encoded before an undo
            changed.add("encoder")
        after = new.model_dump(include=changed.intersection(EDITABLE_FIELDS))
        return cls(entry_id, time, old.model_dump(include=changed), after)

    def revert_record(self, record: Record | None) -> Record | None:
        """Return `record` as it was before this revision, or None if it did not exist."""
        if self.before is None:
            return None
        if self.after is None:
            return record or Record.model_validate(self.before)
        return record and Record.model_validate(record.model_dump() | self.before)

    def redact_transcript(self, redacted_record: Record) -> "Revision":
        """Return a copy with no transcript data other than that of `redacted_record`."""
        if self.before is None:
            return self
        before = {name: value for name, value in self.before.items() if name in LABEL_FIELDS}
        if self.after is None:
            return self._replace(
                before=redacted_record.model_dump(exclude=set(LABEL_FIELDS)) | before
            )
        after = {name: value for name, value in self.after.items() if name in LABEL_FIELDS}
        return self._replace(
            before=before,
            after=after,
            is_irreversible=self.is_irreversible or before != self.before,
        )


@dataclass
class RevisionLog:
    """The revisions of one record, oldest first."""

    revisions: list[Revision] = field(default_factory=list)
    stored_bytes: bytes = b""
    """The serialized value as read from Redis."""

    @classmethod
    def unpack(cls, data: bytes | None) -> "RevisionLog":
        rows = msgpack.unpackb(data, use_list=False) if data else ()
        return cls([Revision(*row) for row in rows], data or b"")

    def get_states_around(
        self, entry_id: str, record: Record | None
    ) -> tuple[Record | None, Record | None] | None:
        """Return the record before and after `entry_id`, given its current state `record`.

        The result is None if the log has no such revision, as after an erasure.
        """
        for revision in reversed(self.revisions):
            before = revision.revert_record(record)
            if revision.entry_id == entry_id:
                return before, record
            record = before
        return None

    @property
    def last_removed_record(self) -> Record | None:
        """The record as it was when it was last removed."""
        removed_states = (
            r.revert_record(None) for r in reversed(self.revisions) if r.after is None
        )
        return next(removed_states, None)


def pack_revisions(revisions: Sequence[Revision]) -> bytes:
    return bytes(msgpack.packb(revisions))
