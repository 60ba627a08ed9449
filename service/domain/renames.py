"""Detects which destinations of a config document are renamed ones."""

from collections.abc import Hashable, Mapping, Set

from callrouter.service.domain.config import Config
from callrouter.service.domain.config_document import DestinationEntry
from callrouter.service.domain.errors import InvalidInput

MIN_SHARED_FRACTION = 0.5


def match_destinations(
    config: Config,
    entries: Mapping[str, DestinationEntry],
    old_examples: Mapping[str, Set[Hashable]],
    new_examples: Mapping[str, Set[Hashable]],
) -> dict[str, str]:
    """Return the id in `config` for each name in `entries` that is not a new destination.

    An entry matches by its name, else by `renamed_from`, else by its content, as in Git.
    `old_examples` are by id, and `new_examples` by name.
    """
    ids = {destination.name: id for id, destination in config.destinations.items()}
    matches: dict[str, str] = {}
    for name, entry in entries.items():
        if name not in ids and (id := ids.get(entry.renamed_from or "")):
            if id in matches.values():
                raise InvalidInput(f"Two destinations are renamed from {entry.renamed_from!r}.")
            matches[name] = id
    renamed_ids = set(matches.values())
    matches |= {name: ids[name] for name in entries if name in ids and ids[name] not in renamed_ids}

    def compute_similarity(name: str, id: str) -> float:
        old, new = old_examples.get(id, set()), new_examples[name]
        if old:
            return len(old & new) / len(old)
        destination, entry = config.destinations[id], entries[name]
        labels = destination.prompt, destination.target
        return float(any(labels) and labels == (entry.prompt, entry.target))

    unmatched_ids = sorted(config.destinations.keys() - matches.values())
    candidates = [
        (similarity, name, id)
        for name in entries.keys() - matches.keys()
        for id in unmatched_ids
        if (similarity := compute_similarity(name, id)) > MIN_SHARED_FRACTION
    ]
    for _, name, id in sorted(candidates, reverse=True):
        if name not in matches and id not in matches.values():
            matches[name] = id
    return matches
