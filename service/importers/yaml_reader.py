"""Parses untrusted YAML within limits, keeping line numbers for error messages."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.importers.rows import InvalidRowsError, RowError

MAX_DEPTH = 30
MAX_ALIASES = 50
MAX_NODES = 1_000_000

Model = TypeVar("Model", bound=BaseModel)


def compose_yaml(name: str, text: str) -> yaml.Node | None:
    """Return the node graph of `text`, or None if it is empty. Errors cite the file `name`."""
    depth = alias_count = 0
    try:
        for node_count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            alias_count += isinstance(event, yaml.AliasEvent)
            if depth > MAX_DEPTH or alias_count > MAX_ALIASES or node_count > MAX_NODES:
                raise _build_limit_error(name)
        root: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.splitlines()[index : index + 1])[:80]  # its repr shows tabs and NBSPs
        raise InvalidInput(
            f"{name}, line {index + 1}: this is not YAML: {error.problem}, at {line!r}."
        ) from error
    except yaml.YAMLError as error:
        raise InvalidInput(f"{name} is not YAML: {' '.join(str(error).split())}.") from error
    return root


def format_node_location(name: str, node: yaml.Node, line_offset: int = 0) -> str:
    return f"{name}, line {node.start_mark.line + 1 + line_offset}"


def parse_yaml_model(name: str, text: str, model: type[Model]) -> Model:
    """Return `text` validated as `model`. Errors cite the file `name`, the line and the field.

    Scalars other than null stay strings until `model` converts them. YAML's own typing would read
    the target `+15550100` as an integer, `0100` as octal, and the country `NO` as false.
    """
    root = compose_yaml(name, text)
    if not isinstance(root, yaml.MappingNode):
        raise InvalidInput(f"{name} must be a YAML mapping of {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(_convert_node(name, root, 0, count()))
    except ValidationError as error:
        errors = [
            RowError(
                format_node_location(name, _find_node(root, each["loc"])),
                f"{'.'.join(map(str, each['loc']))}: {each['msg'].removeprefix('Value error, ')}",
            )
            for each in error.errors()
        ]
        raise InvalidRowsError(errors) from None


def _convert_node(name: str, node: yaml.Node, depth: int, node_counter: Iterator[int]) -> object:
    # Aliases can multiply the nodes, or form a cycle.
    if depth > MAX_DEPTH or next(node_counter) > MAX_NODES:
        raise _build_limit_error(name)
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag == "tag:yaml.org,2002:null" else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(name, item, depth + 1, node_counter) for item in node.value]
    fields: dict[str, object] = {}
    merged_fields: dict[str, object] = {}
    for key, value_node in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InvalidInput(f"{format_node_location(name, key)}: a key must be text.")
        value = _convert_node(name, value_node, depth + 1, node_counter)
        if key.tag == "tag:yaml.org,2002:merge" and isinstance(value, dict):
            merged_fields |= value
        elif key.value in fields:
            raise InvalidInput(f"{format_node_location(name, key)}: {key.value!r} is given twice.")
        else:
            fields[key.value] = value
    return merged_fields | fields


def _find_node(node: yaml.Node, path: Sequence[str | int]) -> yaml.Node:
    """Return the deepest node along `path`: for a mapping's entry, its key."""
    location = node
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            location = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            entries = (entry for entry in node.value if entry[0].value == step)
            location, node = next(entries, (location, node))
    return location


def _build_limit_error(name: str) -> TooLarge:
    return TooLarge(
        f"{name} is past the limits for YAML: {MAX_DEPTH} levels, {MAX_ALIASES} aliases and "
        f"{MAX_NODES:,} values."
    )
