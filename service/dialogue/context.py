"""The dialogue's read-only environment: router configs, the time and the caller's numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from callrouter.service.dialogue.people import add_people
from callrouter.service.dialogue.state import DESTINATION_STAGES, DialogueState, NumberReference
from callrouter.service.domain.collection import CollectField
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.directory import Directory, unpack_directory


@dataclass(frozen=True)
class DialogueContext:
    entry_router: str
    """The name of the router that the caller dialled."""
    configs: Mapping[str, Config]
    """Configs of the entry router and its linked routers. A state can reference no other."""
    now: datetime
    token_key: bytes
    """Authenticates the state in each step."""
    numbers: Mapping[int, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """The digit strings that the caller has given, by turn."""

    def get_router_name(self, state: DialogueState) -> str:
        """Return the name of the router that handles `state`, defaulting to the entry router."""
        return state.router if state.router and state.router in self.configs else self.entry_router

    def get_config(self, state: DialogueState) -> Config:
        """Return the config for `state`, in which each person that it offers is a destination."""
        return add_people(self.configs[self.get_router_name(state)], state.offered_ids)

    def get_directory(self, state: DialogueState) -> Directory:
        return unpack_directory(self.configs[self.get_router_name(state)].directory)

    def has_stale_reference(self, state: DialogueState) -> bool:
        """Return whether the router, an option or a field in `state` was deleted mid-call."""
        if state.router and state.router not in self.configs:
            return state.stage not in ("fallback", "hold", "hang_up", "return")
        if state.stage in ("collect", "read_back"):
            return not self.get_field(state)
        if state.stage in ("offer", "transfer", "overflow", *DESTINATION_STAGES):
            return not state.offered_ids or not all(
                map(self.get_config(state).resolve_id, state.offered_ids)
            )
        return False

    def is_urgent(self, state: DialogueState) -> bool:
        """Return whether the first destination in `state` has priority and is open."""
        config = self.get_config(state)
        id = config.resolve_id(state.offered_ids[0]) if state.offered_ids else None
        return bool(id and config.destinations[id].priority and config.is_open(id, self.now))

    def get_field(self, state: DialogueState) -> CollectField | None:
        """Return the field at `field_index` of the destination in `state`, or None."""
        config = self.get_config(state)
        id = config.resolve_id(state.offered_ids[0]) if state.offered_ids else None
        fields = config.destinations[id].collect[state.field_index :] if id else ()
        return fields[0] if fields else None

    def get_number(self, reference: NumberReference | None) -> str:
        """Return the digits for `reference`, or "" if it is None or they were lost."""
        if reference is None:
            return ""
        turn, index = reference
        return "".join(self.numbers.get(turn, ())[index : index + 1])

    def list_collect_fields(self) -> list[CollectField]:
        """Return every field that a destination of any reachable router may ask for."""
        return [
            collect_field
            for config in self.configs.values()
            for destination in config.destinations.values()
            for collect_field in destination.collect
        ]

    def find_keyed_destination(self, state: DialogueState, digit: str) -> str | None:
        """Return the id of the destination with DTMF `digit`, even if it is paused, or None."""
        destinations = self.get_config(state).destinations.items()
        return next((id for id, destination in destinations if destination.key == digit), None)

    def list_menu_options(self, state: DialogueState) -> tuple[Destination, ...]:
        """Return the unpaused destinations that have a DTMF digit, in the order of their digits."""
        destinations = self.get_config(state).destinations.values()
        options = (each for each in destinations if each.key and not each.paused)
        return tuple(sorted(options, key=lambda each: each.key or ""))
