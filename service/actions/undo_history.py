"""The history as an undo sees it: the entries that it reverts, and the later ones that remain."""

import math
from collections import Counter
from collections.abc import Sequence

from callrouter.service.actions.reversal import UndoConflict
from callrouter.service.domain.config_diff import ConfigPath, do_paths_overlap
from callrouter.service.domain.history import HistoryEntry, RevisionLog, map_undone_entries
from callrouter.service.domain.responses import to_datetime
from callrouter.service.store.history import HistoryStore


class UndoHistory:
    def __init__(
        self, store: HistoryStore, history: Sequence[HistoryEntry], entries: Sequence[HistoryEntry]
    ) -> None:
        """Select `entries`, a subset of `history`, for an undo. Both are sorted newest first."""
        self.reverted_entries = {entry.id: entry for entry in entries if entry.undoable}
        self.irreversible_counts = Counter(entry.kind for entry in entries if not entry.undoable)
        excluded_ids = self.reverted_entries.keys() | map_undone_entries(history).keys()
        self.remaining_entries = {each.id: each for each in history if each.id not in excluded_ids}
        """The entries that are neither undone nor being undone."""
        self._store = store
        self._paths_by_entry: dict[str, list[ConfigPath]] = {}

    def is_standing_edit(self, entry_id: str) -> bool:
        """Return whether entry `entry_id` remains, and is not itself an undo."""
        entry = self.remaining_entries.get(entry_id)
        return entry is not None and entry.kind != "undo"

    def is_later_entry(self, entry_id: str | None) -> bool:
        """Return whether entry `entry_id` remains, and follows the oldest reverted entry."""
        return entry_id in self.remaining_entries and self.remaining_entries[entry_id].time > min(
            entry.time for entry in self.reverted_entries.values()
        )

    def find_later_assignment(self, revision_log: RevisionLog) -> str | None:
        """Return the id of the last remaining entry in `revision_log` that labelled the call."""
        entry_ids = (
            r.entry_id for r in reversed(revision_log.revisions) if "chosen" in (r.after or ())
        )
        return next((id for id in entry_ids if id in self.remaining_entries), None)

    async def list_later_paths(self) -> set[ConfigPath]:
        """Return the config paths that standing edits have written since the reverted entries."""
        times = [entry.time for entry in self.reverted_entries.values() if entry.difference_count]
        since = max(times, default=math.inf)
        return {
            path
            for entry in self.remaining_entries.values()
            if entry.time > since and self.is_standing_edit(entry.id)
            for path in await self._load_paths(entry)
        }

    async def format_conflict(self, conflict: UndoConflict) -> str:
        """Return `conflict` as a sentence that names its later entry, if that can be found."""
        entry = self.remaining_entries.get(conflict.entry_id or "")
        text = conflict.message[0].upper() + conflict.message[1:]
        if not (entry := entry or await self._find_last_edit(conflict.path)):
            return f"{text}."
        timestamp = f"{to_datetime(entry.time):%Y-%m-%d %H:%M} UTC"
        return f"{text}, by {entry.author} at {timestamp} (entry {entry.id})."

    async def _find_last_edit(self, path: ConfigPath) -> HistoryEntry | None:
        for entry in self.remaining_entries.values() if path else ():
            if any(do_paths_overlap(path, each) for each in await self._load_paths(entry)):
                return entry
        return None

    async def _load_paths(self, entry: HistoryEntry) -> list[ConfigPath]:
        """Return the config paths that `entry` wrote."""
        if entry.difference_count and entry.id not in self._paths_by_entry:
            edits = (await self._store.get_details(entry)).edits
            self._paths_by_entry[entry.id] = [edit.path for edit in edits]
        return self._paths_by_entry.get(entry.id, [])
