"""Computes the changes that turn a router into the one that a config document describes."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter

from callrouter.service.actions.model_settings import resolve_settings
from callrouter.service.actions.regression_tests import build_regression_test
from callrouter.service.domain import limits
from callrouter.service.domain.changes import RecordChange
from callrouter.service.domain.check_definitions import CheckDefinition
from callrouter.service.domain.config import Config, RegressionTest
from callrouter.service.domain.config_document import (
    VERBATIM_SECTIONS,
    ConfigDocument,
    DocumentExample,
    TreeExample,
    to_document_example,
)
from callrouter.service.domain.destination import Destination, DestinationAttributes
from callrouter.service.domain.directory import pack_entries
from callrouter.service.domain.errors import InvalidInput, NotFound, TooLarge
from callrouter.service.domain.records import Record
from callrouter.service.domain.renames import match_destinations
from callrouter.service.pipeline.examples import (
    Example,
    PreparedExample,
    build_example_records,
    compute_example_id,
    prepare_examples,
)
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.nlu.example_cache import compute_sample_sizes
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.replica.examples import load_examples
from callrouter.service.replica.instance import RouterInstance

ExampleContent = tuple[tuple[str, ...], str | None]
"""An example's words and tree."""


@dataclass(frozen=True)
class ConfigPlan:
    config: Config
    examples: list[Record]
    """All examples after the change."""
    example_changes: list[RecordChange]
    pipeline: Pipeline
    """Has the new config, models and examples, and an untrained model. It is never the live one."""


async def plan_config(
    replica: RouterInstance,
    before: Config,
    records: Sequence[Record],
    document: ConfigDocument,
    forget_expired: bool,
) -> ConfigPlan:
    """Return the plan that turns config `before` and its example `records` into `document`."""
    if sum(len(entry.examples) for entry in document.destinations.values()) > limits.MAX_EXAMPLES:
        raise TooLarge(f"A router holds at most {limits.MAX_EXAMPLES} examples.")
    omitted = {"language", "encoder"} - document.settings.model_fields_set
    requested = document.settings.model_copy(update=before.settings.model_dump(include=omitted))
    settings = await resolve_settings(replica, before, requested, forget_expired)
    models = await replica.model_registry.load_models(settings.language, settings.encoder)
    model = RouterModel.from_bytes(None, settings.algorithm)
    pipeline = Pipeline(replica.name, models, before, model, replica.pipeline.semantics)

    new_examples = await _index_examples(pipeline, document, records)
    old_keys: dict[str, set[ExampleContent]] = {}
    for record in records:
        old_keys.setdefault(before.resolve_id(record.chosen) or "", set()).add(_get_key(record))
    new_keys = {name: examples.keys() for name, examples in new_examples.items()}
    ids = await asyncio.to_thread(
        match_destinations, before, document.destinations, old_keys, new_keys
    )
    pipeline.config = after = _build_config(before, document, ids)
    after.settings = settings
    if document.directory is not None:
        after.directory = await asyncio.to_thread(pack_entries, document.directory)

    def is_listed(record: Record) -> bool:
        name = after.get_destination_name(record.chosen) or ""
        return _get_key(record) in new_keys.get(name, ())

    kept = {record.id: record for record in records if is_listed(record)}
    removed = {record.id: record for record in records if record.id not in kept}
    missing = [
        example
        for name, examples in new_examples.items()
        for key, example in examples.items()
        if key not in old_keys.get(ids.get(name, ""), ())
    ]
    prepared = _assign_ids(await prepare_examples(pipeline, missing), after, kept)
    # As in an import, the live model ranks the new examples, if it takes the same embeddings.
    is_live_model_usable = models.preprocessor is replica.pipeline.models.preprocessor
    ranking_pipeline = replica.pipeline if is_live_model_usable else pipeline
    added = await asyncio.to_thread(
        build_example_records, ranking_pipeline, before, after, prepared
    )
    examples = [*kept.values(), *added]
    await load_examples(
        pipeline, _sample_examples(examples, after), {n for each in examples for n in each.numbers}
    )
    after.regression_tests = await asyncio.to_thread(_build_tests, pipeline, before, document)
    changes: list[RecordChange] = [(removed.pop(new.id, None), new) for new in added]
    return ConfigPlan(
        after, examples, [(old, None) for old in removed.values()] + changes, pipeline
    )


def _sample_examples(examples: Sequence[Record], config: Config) -> list[Record]:
    """Return the sample of `examples` that a replica would read from the store."""
    sample_sizes = compute_sample_sizes(config)
    groups = groupby(sorted(examples, key=attrgetter("chosen", "id")), attrgetter("chosen"))
    return [record for id, group in groups for record in islice(group, sample_sizes[id])]


def _get_key(record: Record) -> ExampleContent:
    return record.words, record.tree


async def _index_examples(
    pipeline: Pipeline, document: ConfigDocument, records: Sequence[Record]
) -> dict[str, dict[ExampleContent, Example]]:
    """Return each destination's examples in `document`, by the key that they would be stored with.

    An exported text keeps its record's key, even if the recognizer or an earlier release split or
    redacted it differently.
    """
    keys = {to_document_example(record): _get_key(record) for record in records}
    examples: list[tuple[str, DocumentExample, Example]] = []
    for name, entry in document.destinations.items():
        destination = Destination(name=name)
        for index, item in enumerate(entry.examples):
            text, tree = ("", item.tree) if isinstance(item, TreeExample) else (item, None)
            location = f"destinations.{name}.examples.{index}"
            examples.append((name, item, Example(destination, text, tree, location)))
    trees = {item: example for _, item, example in examples if example.tree and item not in keys}
    prepared = await prepare_examples(pipeline, list(trees.values()), include_phones=False)
    keys.update(zip(trees, ((each.utterance.words, each.tree) for each in prepared), strict=True))

    def index_examples() -> dict[str, dict[ExampleContent, Example]]:
        index: dict[str, dict[ExampleContent, Example]] = {
            name: {} for name in document.destinations
        }
        redact_text = pipeline.models.preprocessor.redact_example_text
        for name, item, example in examples:
            key = keys.get(item) or (tuple(redact_text(str(example.caller_input))), None)
            index[name].setdefault(key, example)
        return index

    return await asyncio.to_thread(index_examples)


def _build_config(before: Config, document: ConfigDocument, ids: Mapping[str, str]) -> Config:
    """Return `before` with the destinations and verbatim sections of `document`.

    `ids` has the existing destinations by their new names.
    """
    config = before.copy_for_update()
    for id in before.destinations.keys() - set(ids.values()):
        config.retire_destination(id, None)
    destinations = {
        name: Destination(name=name).model_copy(
            update={field: getattr(entry, field) for field in DestinationAttributes.model_fields}
        )
        for name, entry in document.destinations.items()
    }
    config.destinations |= {id: destinations[name] for name, id in ids.items()}
    for name, destination in destinations.items():
        if name not in ids:
            config.add_destination(destination)
    for section in VERBATIM_SECTIONS:
        setattr(config, section, getattr(document, section))
    return config


def _assign_ids(
    examples: Sequence[PreparedExample], config: Config, kept: Mapping[str, Record]
) -> dict[str, PreparedExample]:
    """Return `examples` by the id that an import would give them, unless that id is taken."""
    ids = {destination.name: id for id, destination in config.destinations.items()}
    examples_by_id: dict[str, PreparedExample] = {}
    for example in examples:
        id = compute_example_id(ids[example.destination.name], example.utterance.words)
        while id in kept or id in examples_by_id:  # the same words with another tree
            id = compute_example_id(id)
        examples_by_id[id] = example
    return examples_by_id


def _build_tests(
    pipeline: Pipeline, before: Config, document: ConfigDocument
) -> dict[str, RegressionTest]:
    """Return the checks of `document`, by id. An unchanged one keeps its link to its source call.

    A check whose destination had been deleted cannot be written in a document, and is kept.
    """
    config, tests = pipeline.config, {}
    unchanged: dict[str, tuple[str, RegressionTest]] = {}
    for id, test in before.regression_tests.items():
        if not CheckDefinition.from_test(test, before):
            tests[id] = test
        elif definition := CheckDefinition.from_test(test, config):
            unchanged[definition.model_dump_json()] = id, test
    listed_ids = set()
    for index, definition in enumerate(document.checks):
        try:
            id, test = unchanged.get(definition.model_dump_json()) or build_regression_test(
                pipeline, config, definition
            )
        except (InvalidInput, NotFound) as error:
            raise InvalidInput(f"checks.{index}: {error}") from None
        if id in listed_ids:
            raise InvalidInput(f"checks.{index}: an earlier check has the same words.")
        listed_ids.add(id)
        source = before.regression_tests.get(id, test)
        tests[id] = test.model_copy(update={"call_id": source.call_id})
    return tests
