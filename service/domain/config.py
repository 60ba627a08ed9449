"""Router configuration: settings, destinations and regression tests."""

import unicodedata
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from pydantic import BaseModel, ConfigDict, Field

from callrouter.learner.model import get_ranker_traits
from callrouter.service.domain import limits
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.dialogue_tests import DialogueTest
from callrouter.service.domain.errors import Conflict, NotFound, TooLarge
from callrouter.service.domain.hours import ScheduleSettings
from callrouter.service.domain.names import compute_name_key
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.domain.stored_names import map_stored_names


class RegressionTest(BaseModel):
    """A request with its expected destination. It is excluded from training."""

    model_config = ConfigDict(frozen=True)

    text: str
    """Redacted in the same way as a call's transcript."""
    destination: str | None
    """An id, or None if the request must be rejected."""
    call_id: str | None = None
    """The source call. Erasing that call also erases this test."""
    dialogue: DialogueTest | None = None
    """If set, the test is this dialogue. `text` only displays it, and `destination` is optional."""


class Config(BaseModel):
    """A router's configuration.

    Records refer to destinations by id, so a rename or merge rewrites no record.
    """

    model_config = map_stored_names(id_redirects="retired", regression_tests="checks")

    settings: RouterSettings = RouterSettings()
    destinations: dict[str, Destination] = {}
    """By id, in creation order, which breaks ties in a ranking."""
    id_redirects: dict[str, str | None] = {}
    """For each former id, the destination it was merged into, or None if it was deleted."""
    regression_tests: dict[str, RegressionTest] = {}
    directory: str = Field(default="", repr=False)
    """The people whom callers can ask for, as `directory.pack_entries` returns them."""

    def copy_for_update(self) -> "Config":
        """Return a copy that is safe to modify.

        Stored configs are shared and must not be mutated.
        """
        return Config.model_construct(
            settings=self.settings,
            destinations=dict(self.destinations),
            id_redirects=dict(self.id_redirects),
            regression_tests=dict(self.regression_tests),
            directory=self.directory,
        )

    def get_compacted_model_key(self, settings: RouterSettings) -> str:
        """Return the storage key of the compacted model for `settings`.

        A compacted model is valid only for one algorithm and encoder.
        """
        algorithm = settings.algorithm
        if get_ranker_traits(algorithm).uses_embeddings:
            return f"{algorithm} {settings.encoder}"
        return algorithm

    @cached_property
    def active_destination_ids(self) -> list[str]:
        return [id for id, destination in self.destinations.items() if not destination.paused]

    def find_destination_id(self, name: str) -> str | None:
        """Return the id of the destination called `name`, or None."""
        name = unicodedata.normalize("NFC", name.strip())
        return next(
            (id for id, destination in self.destinations.items() if destination.name == name), None
        )

    def get_destination_id(self, name: str) -> str:
        """Return the id of the destination called `name`, or raise `NotFound`."""
        if id := self.find_destination_id(name):
            return id
        raise NotFound(f"There is no destination {name!r}.")

    def resolve_id(self, id: str | None) -> str | None:
        """Return the current id for `id`, following merges, or None if it was deleted."""
        return id if id is None or id in self.destinations else self.id_redirects.get(id)

    def get_destination_name(self, id: str | None) -> str | None:
        """Return the current name for `id`, following merges, or None if it was deleted."""
        current = self.resolve_id(id)
        return self.destinations[current].name if current else None

    def get_merged_ids(self, id: str) -> list[str]:
        """Return `id` and the ids of all destinations merged into it."""
        return [id, *(old for old, new in self.id_redirects.items() if new == id)]

    def get_schedule(self, id: str | None = None) -> ScheduleSettings:
        """Return the effective schedule of destination `id`, or the router's if it is None.

        Priority, message-only and after-hours destinations do not inherit the router's hours.
        """
        settings = self.settings
        inherited = ScheduleSettings(settings.hours, settings.time_zone or "UTC", settings.holidays)
        if id is None:
            return inherited
        destination = self.destinations[id]
        is_after_hours = destination.name == settings.after_hours
        if destination.priority or destination.is_message_only or is_after_hours:
            inherited = inherited._replace(hours=None, region=None)
        return ScheduleSettings(
            destination.hours or inherited.hours,
            destination.time_zone or inherited.time_zone,
            destination.holidays or inherited.region,
        )

    def is_router_open(self, timestamp: datetime) -> bool:
        return self.get_schedule().is_open(timestamp)

    def is_open(self, id: str, timestamp: datetime) -> bool:
        """Return whether destination `id` is unpaused and open at `timestamp`."""
        destination, settings = self.destinations[id], self.settings
        # Each call asks about every destination, and most have no schedule to build.
        if not (destination.hours or destination.holidays or settings.hours or settings.holidays):
            return not destination.paused
        return not destination.paused and self.get_schedule(id).is_open(timestamp)

    def find_open_alternative(self, id: str, timestamp: datetime) -> str | None:
        """Return the first destination open at `timestamp` in the chain of alternatives of `id`.

        The after-hours destination is tried last. None means the fallback target.
        """
        visited_ids = {id}
        while (
            id := self.find_destination_id(self.destinations[id].alternative or "") or id
        ) not in visited_ids:
            if self.is_open(id, timestamp):
                return id
            visited_ids.add(id)
        after_hours_id = self.find_destination_id(self.settings.after_hours or "")
        return (
            after_hours_id if after_hours_id and self.is_open(after_hours_id, timestamp) else None
        )

    def add_destination(self, destination: Destination) -> str:
        """Add `destination` and return its new id."""
        if len(self.destinations) >= limits.MAX_DESTINATIONS:
            raise TooLarge(f"A router holds at most {limits.MAX_DESTINATIONS} destinations.")
        self.set_destination(id := f"d{self.allocated_id_count + 1}", destination)
        return id

    def add_distinct_destination(self, destination: Destination) -> str:
        """Add `destination` and return its id. Raise `Conflict` if it respells an existing name."""
        key = compute_name_key(destination.name)
        for each in self.destinations.values():
            if compute_name_key(each.name) == key:
                raise Conflict(f"There already is a destination {each.name!r}.")
        return self.add_destination(destination)

    @property
    def allocated_id_count(self) -> int:
        return len(self.destinations) + len(self.id_redirects)

    def existed_at(self, id: str, allocated_id_count: int) -> bool:
        """Return whether `id`, or an id merged into it, is among the first `allocated_id_count`."""
        return any(
            int(each.removeprefix("d")) <= allocated_id_count for each in self.get_merged_ids(id)
        )

    def sort_destinations(self) -> None:
        """Sort the destinations by id, so that restored ones regain their original order."""
        self.destinations = dict(sorted(self.destinations.items(), key=lambda d: (len(d[0]), d[0])))

    def set_destination(self, id: str, destination: Destination) -> None:
        """Store `destination` under `id`, updating references if it was renamed."""
        if self.find_destination_id(destination.name) not in (None, id):
            raise Conflict(f"There already is a destination {destination.name!r}.")
        before = self.destinations.get(id, destination)
        self.destinations[id] = destination
        if before.name != destination.name:
            self.update_references({before.name: destination.name})

    def retire_destination(self, id: str, merge_target: str | None) -> None:
        """Remove destination `id`: merge it into `merge_target`, or delete it if that is None."""
        for old in self.get_merged_ids(id):
            self.id_redirects[old] = merge_target
        self.update_references(
            {self.destinations.pop(id).name: merge_target and self.destinations[merge_target].name}
        )

    def update_references(self, names: Mapping[str, str | None]) -> None:
        """Rewrite `after_hours` and each `alternative` using `names`, a map of old to new names."""
        if (old := self.settings.after_hours) and old in names:
            self.settings = self.settings.model_copy(update={"after_hours": names[old]})
        for id, each in self.destinations.items():
            if each.alternative and each.alternative in names:
                other = None if names[each.alternative] == each.name else names[each.alternative]
                self.destinations[id] = each.model_copy(update={"alternative": other})
