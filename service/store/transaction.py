"""Optimistic transaction on a router's config, records, models and history."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence

from callrouter.learner.features import extract_ngram_features
from callrouter.learner.model import assign_credit
from callrouter.service.domain.config import Config
from callrouter.service.domain.history import (
    CompactedModels,
    HistoryEntry,
    HistoryEntryKind,
    Revision,
    RevisionLog,
    pack_revisions,
)
from callrouter.service.domain.records import Record
from callrouter.service.domain.sessions import Session
from callrouter.service.redaction import MASK
from callrouter.service.store.keys import KeySuffix
from callrouter.service.store.meta import (
    CHECKPOINT_FIELDS,
    LINK_FIELD_PREFIX,
    Artifact,
    Checkpoint,
    RouterMeta,
)
from callrouter.service.store.script import LuaCommandBatch

_TRAINING_FIELDS = "training_label", "words", "frozen", "feedback_verdict"


def hash_reference(reference: str) -> str:
    return hashlib.sha256(reference.encode()).hexdigest()[:32]


class Transaction(LuaCommandBatch):
    """Queues writes and preconditions, which `RouterStore.commit` applies atomically."""

    def __init__(self, uid: str) -> None:
        """`uid` distinguishes the router from a later one created with the same name."""
        super().__init__()
        self.kind: HistoryEntryKind | None = None
        """The history entry kind. Inferred for config and example changes if None."""
        self.undoes: tuple[str, ...] = ()
        self.config: Config | None = None
        self.records: dict[str, tuple[Record | None, Record | None]] = {}
        """Record id -> (before, after). Excludes erased and expired records."""
        self.erased_types: dict[str, str] = {}
        """Erased record id -> "call" or "example"."""
        self.revision_logs: dict[str, RevisionLog] = {}
        """The revision logs already read while planning the transaction."""
        self.previous_compacted_models: CompactedModels | None = None
        self.compacted_models: CompactedModels | None = None
        self.expect_meta(uid=uid)

    def expect_no_new_examples(self, meta: RouterMeta) -> None:
        self.expect_meta(adaptation_version=meta.adaptation_version)

    def initialize_meta(self, meta: RouterMeta) -> None:
        """Write `meta` for a new router. A router exists once its meta hash does."""
        self.set_meta(**meta.model_dump(exclude={"head"}, exclude_none=True))

    def request_rebuild(self, from_sequence: float = 0) -> None:
        """Request a rebuild of the model from the trial at `from_sequence` onward."""
        if self._rebuild_from is None or from_sequence < self._rebuild_from:
            self._rebuild_from = from_sequence
        self._meta_deltas["requested_generation"] = 1
        self.notify_replicas()

    def request_adaptation(self) -> None:
        """Request a rebuild of the adapted language model and the semantic models."""
        self._meta_deltas["adaptation_version"] = 1
        self.notify_replicas()

    def set_config(self, config: Config) -> None:
        self.config = config
        self._queue_command("SET", "config", config.model_dump_json())
        self.set_meta(config_version=self.transaction_id)
        self.notify_replicas()

    def approve_links(self, routers: Iterable[str]) -> None:
        """Record that a key with authority over both routers linked this one to `routers`."""
        self.set_meta(**{LINK_FIELD_PREFIX + name: 1 for name in routers})

    def add_record(self, record: Record, sequence_number: float | None = None) -> None:
        """Insert `record`. A trial is appended to the training order unless `sequence_number` is
        given.
        """
        self._add_precondition("records", record.id, b"")
        self.records[record.id] = None, record
        self._adds_records = True
        self._write_record(record)
        if record.is_trial:
            self._add_trial(record, sequence_number)

    def replace_record(
        self, old: Record, new: Record, sequence_number: float | None = None
    ) -> None:
        """Replace `old` with `new`, retraining if the sample or its `sequence_number` changes."""
        is_unresolved = new.under_review or not (new.is_trial or new.dismissed)
        self.records[old.id] = old, new
        self._delete_record(old, keep_audio=is_unresolved and MASK not in new.words)
        self._write_record(new)
        if old.corrected or new.corrected:
            self.request_adaptation()
        is_same_sample = all(getattr(old, name) == getattr(new, name) for name in _TRAINING_FIELDS)
        if old.is_trial and new.is_trial and is_same_sample and sequence_number is None:
            self._update_accumulators(new, 1)
            return
        if old.is_trial:
            # A relabelled call counts toward the next periodic adaptation, like a new one.
            is_relabelled_call = bool(new.chosen) and old.words == new.words and not old.is_example
            self._remove_trial(old, keep_artifacts=is_relabelled_call)
        if new.is_trial:
            self._add_trial(new, sequence_number)

    def remove_record(self, record: Record) -> None:
        """Delete `record` and remove it from the model. It stays restorable from the history."""
        self.records[record.id] = record, None
        self._delete_record(record, keep_audio=False)
        if record.is_trial:
            self._remove_trial(record)
        if record.corrected:
            self.request_adaptation()

    def put_record(
        self, old: Record | None, new: Record | None, sequence_number: float | None
    ) -> None:
        """Add, replace or remove a record, depending on which of `old` and `new` is None."""
        if old and new:
            self.replace_record(old, new, sequence_number)
        elif old:
            self.remove_record(old)
        elif new:
            self.add_record(new, sequence_number)
            self._queue_command("ZREM", "shelved", new.id)

    def erase_record(self, record: Record) -> None:
        """Permanently delete `record` and its revisions, and remove it from the model."""
        self.kind = "erasure"
        self.erased_types[record.id] = record.type_name
        self.expire_record(record)
        if record.is_trial:
            self._remove_trial(record)

    def erase_removed_record(self, type_name: str, id: str, revision_log: RevisionLog) -> None:
        """Permanently delete `revision_log`, the only remaining data of record `id`."""
        self.kind = "erasure"
        self.erased_types[id] = type_name
        self.set_revisions(id, revision_log, [])

    def expire_record(self, record: Record) -> None:
        """Delete `record` and its revisions without changing the trained model."""
        self._delete_record(record, keep_audio=False)
        self._queue_command("ZREM", "trials", record.id)
        self._queue_command("HDEL", "revisions", record.id)
        if record.corrected:
            self.request_adaptation()

    def set_revisions(
        self, id: str, revision_log: RevisionLog, revisions: Sequence[Revision]
    ) -> int:
        """Replace the `revision_log` of record `id` with `revisions`, and return their
        byte size.
        """
        self._add_precondition("revisions", id, revision_log.stored_bytes)
        if not revisions:
            self._queue_command("HDEL", "revisions", id)
            self._queue_command("ZREM", "shelved", id)
            return 0
        self._queue_command("HSET", "revisions", id, data := pack_revisions(revisions))
        return len(data)

    def soft_delete_record(self, call: Record) -> None:
        """Index the removed `call`, so that its revisions expire at its normal retention time."""
        self._queue_command("ZADD", "shelved", call.time, call.id)

    def add_history_entry(self, entry: HistoryEntry, details: Mapping[str, bytes]) -> None:
        self.history_entry_id = entry.id
        self._queue_command("HSET", "history", entry.id, entry.model_dump_json())
        self.save_details(details)
        self._meta_deltas["history_bytes"] += entry.size
        self.notify_replicas()

    def expect_details(self, field: str, data: bytes) -> None:
        self._add_precondition("details", field, data)

    def save_details(self, details: Mapping[str, bytes]) -> None:
        for field, data in details.items():
            self._queue_command("HSET", "details", field, data)

    def delete_history_entry(self, entry: HistoryEntry, details: Sequence[str]) -> None:
        self._add_precondition("history", entry.id, entry.stored_bytes)
        self._queue_command("HDEL", "history", entry.id)
        self._queue_command("ZREM", "changes", entry.id)
        self._queue_command("HDEL", "details", *details)
        self._meta_deltas["history_bytes"] -= entry.size

    def reindex_call(self, call: Record) -> None:
        """Rewrite the index entries of `call`."""
        self._queue_command("ZREM", "unanswered", call.id)
        self._queue_command("ZREM", "review", call.id)
        self._index_record(call)

    def delete_checkpoint(self) -> None:
        self._queue_command("UNLINK", "checkpoint")

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        for field, value in zip(CHECKPOINT_FIELDS, vars(checkpoint).values(), strict=True):
            if value is not None:
                self._queue_command("HSET", "checkpoint", field, value)
        self.set_meta(
            checkpoint_generation=checkpoint.generation,
            checkpoint_sequence=checkpoint.sequence_number,
        )

    def save_savepoint(self, sequence_number: int, model: bytes) -> None:
        self._queue_command("HSET", "savepoints", sequence_number, model)

    def delete_savepoints(self, sequence_numbers: Sequence[int]) -> None:
        for sequence_number in sequence_numbers:
            self._queue_command("HDEL", "savepoints", sequence_number)

    def clear_rebuild_requests(self, meta: RouterMeta) -> None:
        for generation in meta.pending_generations:
            self._queue_command("HDEL", "rebuilds", generation)

    def trim_journal(self, before: int) -> None:
        self._queue_command("XTRIM", "journal", "MINID", max(before, 0))

    def save_compacted_model(self, model_key: str, model: bytes) -> None:
        self._queue_command("HSET", "base", model_key, model)

    def replace_compacted_models(
        self, old: CompactedModels, new: CompactedModels, meta: RouterMeta
    ) -> None:
        """Replace the compacted models `old` with `new` if no compaction ran since `meta`."""
        self.previous_compacted_models, self.compacted_models = old, new
        self.expect_meta(compaction_version=meta.compaction_version)
        self._queue_command("UNLINK", "base")
        for name, model in new.models.items():
            self.save_compacted_model(name, model)
        self._queue_command("HDEL", "meta", RouterMeta.get_stored_name("compacted_until"))
        self.set_meta(
            compaction_version=meta.compaction_version + 1,
            **new.model_dump(include={"compacted_until"}, exclude_none=True),
        )
        self._meta_deltas["trial_count"] += new.trial_count - old.trial_count
        self.request_rebuild()

    def save_artifact(self, artifact: Artifact, data: bytes) -> None:
        self._queue_command("HSET", "language", artifact, data)

    def increment_daily_counter(self, counter_name: str, count: int = 1) -> None:
        self._queue_command("HINCRBY", "daily", counter_name, count)

    def save_session(self, session: Session, stored_bytes: bytes = b"") -> None:
        """Write `session`, if Redis still holds `stored_bytes` for it."""
        self._adds_records = True
        self.replace_field("sessions", session.id, stored_bytes, session.pack())
        self._queue_command("ZADD", "session_times", session.started_at, session.id)

    def delete_session(self, id: str) -> None:
        self._queue_command("HDEL", "sessions", id)
        self._queue_command("ZREM", "session_times", id)

    def save_audio(self, record: Record, wav: bytes) -> None:
        self._queue_command("HSET", "audio", record.id, wav)
        self._queue_command("ZADD", "recorded", record.time, record.id)

    def delete_audio(self, id: str) -> None:
        self._queue_command("HDEL", "audio", id)
        self._queue_command("ZREM", "recorded", id)

    def _write_record(self, record: Record) -> None:
        self._queue_command("HSET", "records", record.id, record.pack())
        self._index_record(record)

    def _index_record(self, record: Record) -> None:
        for part, score, member in _build_index_entries(record):
            self._queue_command("ZADD", part, score, member)

    def _delete_record(self, record: Record, keep_audio: bool) -> None:
        self._add_precondition("records", record.id, record.stored_bytes)
        self._queue_command("HDEL", "records", record.id)
        for part, _, member in _build_index_entries(record):
            self._queue_command("ZREM", part, member)
        if record.is_trial:
            self._update_accumulators(record, -1)
        if not (keep_audio or record.is_example):
            self.delete_audio(record.id)

    def _add_trial(self, record: Record, sequence_number: float | None) -> None:
        self._update_accumulators(record, 1)
        self._meta_deltas["trial_count"] += 1
        if sequence_number is not None:
            self._queue_command("ZADD", "trials", sequence_number, record.id)
            self.request_rebuild(sequence_number)
            self.request_adaptation()
            return
        self._journal_record_ids.append(record.id)
        if record.is_example:
            self.request_adaptation()
        elif record.chosen:
            self._meta_deltas["confirmed_count"] += 1

    def _remove_trial(self, record: Record, keep_artifacts: bool = False) -> None:
        self.reordered_ids.append(record.id)
        self._queue_command("ZREM", "trials", record.id)
        self._meta_deltas["trial_count"] -= 1
        self.request_rebuild(from_sequence=math.inf)  # lowered through `reordered_ids`
        if not keep_artifacts:
            self.request_adaptation()

    def _update_accumulators(self, record: Record, sign: int) -> None:
        features = extract_ngram_features(record.utterance)
        for destination, kind in assign_credit(record.chosen, record.presented_options):
            for feature, count in features.items():
                self._accumulator_deltas[f"{destination}:{kind}:{feature}"] += sign * count


def _build_index_entries(record: Record) -> list[tuple[KeySuffix, float, str]]:
    entries: list[tuple[KeySuffix, float, str]]
    if record.is_example:
        entries = [("numbers", 0, f"{number}:{record.id}") for number in record.numbers]
        return [*entries, ("examples", 0, f"{record.chosen}:{record.id}")]
    entries = [("calls", record.time, record.id)]
    if record.test:
        entries.append(("tests", record.time, record.id))
    if record.is_deferred:
        entries.append(("deferred", record.time, record.id))
    if record.under_review:
        entries.append(("review", record.time, record.id))
        if record.session_id:
            entries.append(("review_sessions", 0, f"{record.session_id}:{record.id}"))
    elif record.is_abandoned:
        entries.append(("unanswered", record.time, record.id))
    if record.reference:
        digest = hash_reference(record.reference)
        entries.append(("references", 0, f"{digest}:{record.time:017.6f}:{record.id}"))
    return entries
