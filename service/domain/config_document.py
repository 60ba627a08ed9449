"""All that an operator writes for a router, as one document without ids.

Its sections and fields derive from the config models, so a new field needs no change here.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    create_model,
    field_validator,
    model_validator,
)

from callrouter.service.domain import limits
from callrouter.service.domain.check_definitions import CheckDefinition
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import DestinationAttributes
from callrouter.service.domain.directory import DirectoryEntries, unpack_directory
from callrouter.service.domain.names import Name
from callrouter.service.domain.records import Record
from callrouter.service.domain.router_settings import RouterSettings

DOCUMENT_VERSION = 1

VERBATIM_SECTIONS = [
    name
    for name in Config.model_fields
    if name not in ("settings", "destinations", "id_redirects", "regression_tests", "directory")
]
"""The fields of `Config` that contain no destination id, and are copied as they are."""


def _drop_nulls(fields: Any) -> Any:
    """Return `fields` without null values: in YAML, a key with nothing under it is null."""
    if isinstance(fields, dict):
        return {name: value for name, value in fields.items() if value is not None}
    return {} if fields is None else fields


class TreeExample(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    tree: str
    """The text with its concepts in brackets."""


DocumentExample = Annotated[str, StringConstraints(max_length=limits.MAX_TEXT_LENGTH)] | TreeExample


class DestinationEntry(DestinationAttributes):
    model_config = ConfigDict(extra="forbid")

    renamed_from: Name | None = None
    """Its former name. It is ignored once the rename has been applied."""
    examples: list[DocumentExample] = Field(default=[])
    """What a caller who wants it says."""

    _drop_nulls = model_validator(mode="before")(_drop_nulls)


class _DocumentBase(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    version: int = Field(default=DOCUMENT_VERSION, ge=1, le=DOCUMENT_VERSION)
    """The version of this file format."""
    settings: Annotated[RouterSettings, BeforeValidator(_drop_nulls)] = RouterSettings()
    """An omitted setting has its default. `language` and `encoder` stay as they are."""
    destinations: dict[Name, DestinationEntry] = Field(max_length=limits.MAX_DESTINATIONS)
    """By name. A destination that is not listed is deleted."""
    checks: list[CheckDefinition] = Field(default=[], max_length=limits.MAX_CHECKS)
    directory: DirectoryEntries | None = None
    """If omitted, the directory stays as it is. An empty list deletes it."""

    _drop_nulls = model_validator(mode="before")(_drop_nulls)

    @field_validator("destinations", mode="wrap")
    @classmethod
    def _validate_unique_names(cls, entries: Any, parse: Any) -> Any:
        if len(parsed := parse(entries)) < len(entries):
            raise ValueError("two names differ only in surrounding spaces or in Unicode form")
        return parsed


if TYPE_CHECKING:
    ConfigDocument = _DocumentBase
else:
    ConfigDocument = create_model(
        "ConfigDocument",
        __base__=_DocumentBase,
        __doc__="A callrouter router's settings, destinations, examples and checks.",
        **{
            name: (Config.model_fields[name].annotation, Config.model_fields[name])
            for name in VERBATIM_SECTIONS
        },
    )


def build_json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | ConfigDocument.model_json_schema()


def to_document_example(record: Record) -> DocumentExample:
    return TreeExample(tree=record.tree) if record.tree else " ".join(record.words)


def export_config(config: Config, examples: Iterable[Record]) -> dict[str, Any]:
    """Return the document of `config` and its `examples` as JSON values, without defaults.

    The order depends only on the content, so equal routers have equal documents.
    """
    examples_by_id: dict[str | None, set[tuple[str, str]]] = {}
    for record in examples:
        example = " ".join(record.words), record.tree or ""
        examples_by_id.setdefault(config.resolve_id(record.chosen), set()).add(example)
    destinations = {}
    for id, destination in config.destinations.items():
        fields = _dump_fields(destination, exclude={"name"})
        if entries := sorted(examples_by_id.get(id, ())):
            fields["examples"] = [{"tree": tree} if tree else text for text, tree in entries]
        destinations[destination.name] = fields
    definitions = (
        CheckDefinition.from_test(test, config) for test in config.regression_tests.values()
    )
    checks = [
        each.model_dump(mode="json", exclude_unset=True)
        for each in sorted(filter(None, definitions), key=CheckDefinition.model_dump_json)
    ]
    people = [person.to_fields() for person in unpack_directory(config.directory).people]
    return {
        "version": DOCUMENT_VERSION,
        "settings": {"language": config.settings.language} | _dump_fields(config.settings),
        "destinations": dict(sorted(destinations.items())),
        **_dump_fields(config, include=set(VERBATIM_SECTIONS)),
        **({"checks": checks} if checks else {}),
        **({"directory": people} if people else {}),
    }


def _dump_fields(model: BaseModel, **selection: Any) -> dict[str, Any]:
    """Return the non-default fields of `model` in declaration order, with mappings sorted."""
    fields = model.model_dump(mode="json", exclude_defaults=True, **selection)
    return {
        name: dict(sorted(value.items())) if isinstance(getattr(model, name), dict) else value
        for name, value in fields.items()
    }


def format_yaml(document: dict[str, Any]) -> str:
    """Return `document` in block style, one value a line, so that it diffs well."""
    return yaml.dump(
        document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**30
    )
