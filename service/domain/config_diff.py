"""Structural diff of configs, represented as JSON trees.

The diff is schema-independent, so new config fields are covered by the history automatically.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from callrouter.service.domain.config import Config
from callrouter.service.domain.targets import normalize_target

ConfigTree = dict[str, Any]
ConfigPath = tuple[str, ...]

ABSENT = "\0"  # sentinel: user input cannot contain control characters
_REFERENCE_PREFIX = "\1"


class ConfigEdit(NamedTuple):
    path: ConfigPath
    before: Any
    after: Any


def config_to_tree(config: Config) -> ConfigTree:
    """Return `config` as a JSON tree.

    Destination references are replaced by ids, so a rename edits only the name.
    """
    draft = config.copy_for_update()
    draft.update_references(
        {each.name: _REFERENCE_PREFIX + id for id, each in config.destinations.items()}
    )
    return draft.model_dump(mode="json")


def tree_to_config(tree: ConfigTree) -> Config:
    config = Config.model_validate(resolve_references(tree, tree))
    config.sort_destinations()
    return config


def resolve_references(value: Any, tree: ConfigTree) -> Any:
    """Return `value` with each destination reference replaced by its name in `tree`."""
    return _map_references(value, lambda id: get_name_in_tree(tree, id))


def get_name_in_tree(tree: ConfigTree, id: str | None) -> str | None:
    """Return the name of destination `id` in `tree`, following merges, or None."""
    name: str | None = tree["destinations"].get(tree["retired"].get(id, id), {}).get("name")
    return name


def remap_tree_ids(tree: ConfigTree, ids: Mapping[str, str]) -> ConfigTree:
    """Return a copy of `tree` with destination ids mapped through `ids`."""
    new: ConfigTree = _map_references(tree, lambda id: _REFERENCE_PREFIX + ids[id])
    new["destinations"] = {ids[id]: each for id, each in new["destinations"].items()}
    new["retired"] = {ids[id]: ids.get(merge_target) for id, merge_target in new["retired"].items()}
    for check in new["checks"].values():
        check["destination"] = ids.get(check["destination"])
    return new


def _map_references(value: Any, replace_reference: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_references(item, replace_reference) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_references(item, replace_reference) for item in value]
    if isinstance(value, str) and value.startswith(_REFERENCE_PREFIX):
        return replace_reference(value.removeprefix(_REFERENCE_PREFIX))
    return value


def has_reference(value: Any, id: str) -> bool:
    referenced_ids: set[str] = set()
    _map_references(value, referenced_ids.add)
    return id in referenced_ids


def diff_trees(before: Any, after: Any, path: ConfigPath = ()) -> Iterator[ConfigEdit]:
    """Yield an edit for each value that differs between `before` and `after`, under `path`."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from diff_trees(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    else:
        yield ConfigEdit(path, before, after)


def do_paths_overlap(first: ConfigPath, second: ConfigPath) -> bool:
    """Return whether `first` and `second` are equal, or one contains the other."""
    return first[: len(second)] == second[: len(first)]


def get_tree_value(tree: ConfigTree, path: ConfigPath) -> Any:
    """Return the value at `path` in `tree`, or `ABSENT`."""
    value: Any = tree
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def set_tree_value(tree: ConfigTree, path: ConfigPath, value: Any) -> None:
    """Set `path` in `tree` to `value`, or delete it if `value` is `ABSENT`."""
    parent = get_tree_value(tree, path[:-1])
    if value == ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value


def matches_recorded_value(value: Any, recorded: Any) -> bool:
    """Return whether `value` equals `recorded`, ignoring keys that a later release added.

    A recorded target may have a spelling that loading the config normalizes.
    """
    if isinstance(value, dict) and isinstance(recorded, dict):
        return all(
            matches_recorded_value(value.get(key, ABSENT), item) for key, item in recorded.items()
        )
    return value == recorded or (isinstance(recorded, str) and value == normalize_target(recorded))
