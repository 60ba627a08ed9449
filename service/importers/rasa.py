"""Imports Rasa NLU training data in YAML, versions 2 and 3.

The file is parsed to nodes, which keep line numbers and leave an intent named `yes` a string.
"""

import re
from collections.abc import Iterator, Sequence

import yaml

from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers.rows import ImportOptions, ReaderItem, Row, RowError, SourceFile
from callrouter.service.importers.storage import read_text
from callrouter.service.importers.yaml_reader import compose_yaml, format_node_location

YAML_SUFFIXES = (".yml", ".yaml")

# [text](entity), [text]{"entity": ...} or [text][{...}, {...}]
_ANNOTATION = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\])")


def find_training_files(files: Sequence[SourceFile]) -> list[SourceFile]:
    """Return the YAML `files` under a Rasa project's `data/`, which excludes its tests."""
    domain_matches = (
        re.fullmatch(r"(.*/|)(?:domain\.ya?ml|domain/[^/]+)", file.name) for file in files
    )
    root = min((match[1] for match in domain_matches if match), key=len, default=None)
    return [
        file
        for file in files
        if root is not None
        and file.name.startswith(f"{root}data/")
        and file.suffix in YAML_SUFFIXES
    ]


def read_rasa(file: SourceFile, options: ImportOptions) -> Iterator[ReaderItem]:
    """Yield the intent examples in `file`. Synonyms, lookups, stories and the like are skipped."""
    yield from _parse_intents(file, compose_yaml(file.name, read_text(file, options)))


def _parse_intents(file: SourceFile, root: yaml.Node | None) -> Iterator[ReaderItem]:
    nlu = _get_fields(file.name, root).get("nlu")
    if nlu is None or nlu.value == "":
        return
    if not isinstance(nlu, yaml.SequenceNode):
        yield RowError(format_node_location(file.name, nlu), '"nlu" must be a list of intents')
        return
    for item in nlu.value:
        fields = _get_fields(file.name, item)
        intent, examples = fields.get("intent"), fields.get("examples")
        if intent is None and fields.keys() & {"synonym", "regex", "lookup"}:
            continue
        if not isinstance(intent, yaml.ScalarNode):
            yield RowError(format_node_location(file.name, item), 'expected "intent:" and a name')
        elif isinstance(examples, yaml.ScalarNode):
            yield from _parse_example_block(file, intent.value, examples)
        elif isinstance(examples, yaml.SequenceNode):
            for example in examples.value:
                text = _get_fields(file.name, example).get("text", example)
                if isinstance(text, yaml.ScalarNode):
                    yield _build_row(
                        format_node_location(file.name, example), intent.value, text.value
                    )
                else:
                    yield RowError(
                        format_node_location(file.name, example), 'expected "text:" and an example'
                    )
        else:
            yield RowError(
                format_node_location(file.name, item), 'expected "examples: |" and a list'
            )


def _parse_example_block(
    file: SourceFile, intent: str, examples: yaml.ScalarNode
) -> Iterator[ReaderItem]:
    if examples.style != "|" and examples.value.strip():  # any other style joins the lines
        yield RowError(
            format_node_location(file.name, examples), 'expected "examples: |" and a list'
        )
        return
    for offset, line in enumerate(map(str.strip, examples.value.split("\n")), 1):
        if line.startswith("-"):
            yield _build_row(format_node_location(file.name, examples, offset), intent, line[1:])
        elif line and not line.startswith("#"):
            yield RowError(
                format_node_location(file.name, examples, offset), 'an example must start with "- "'
            )


def _build_row(source_location: str, intent: str, annotated: str) -> Row:
    return Row(source_location, intent, _ANNOTATION.sub(r"\1", annotated))


def _get_fields(name: str, node: yaml.Node | None) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return {}
    fields = {}
    for key, value in node.value:
        if key.value in ("nlu", "intent", "examples", "text", "synonym", "regex", "lookup"):
            if key.value in fields:  # YAML would keep the last and lose the rest
                raise InvalidInput(
                    f'{format_node_location(name, key)}: "{key.value}" is given twice.'
                )
            fields[key.value] = value
    return fields
