"""Converts an operator's examples to training records."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

from callrouter.confidence.trees import TreeError, parse_tree
from callrouter.learner.trial import Policy, Utterance
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.errors import InvalidInput, ServiceError, TooLarge
from callrouter.service.domain.records import Record, to_record_fields
from callrouter.service.importers.rows import Row, parse_details
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.pipeline import CallerInput, Pipeline, Recording
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.redaction import find_allowlisted_numbers

TEXT_BATCH_SIZE = 32  # split between two threads; routing runs between batches


@dataclass(frozen=True)
class Example:
    destination: Destination
    """Only the fields that the operator provided are marked as set."""
    caller_input: CallerInput = ""
    tree: str | None = None
    """A bracketed parse tree. If set, it replaces `caller_input`."""
    source_location: str = ""
    """The prefix of error messages about this example, such as "row 12"."""

    @classmethod
    def from_row(cls, row: Row) -> Self:
        details = parse_details(row).model_dump(exclude_unset=True)
        destination = Destination(name=row.destination, **details)
        tree = None if row.audio else row.tree or None
        return cls(destination, read_caller_input(row), tree, row.source_location)


@dataclass(frozen=True)
class PreparedExample:
    """An example after recognition, redaction and encoding."""

    destination: Destination
    utterance: Utterance
    tree: str | None
    is_corrected: bool = False
    """Whether an operator replaced its recognized transcript."""


def read_caller_input(row: Row) -> CallerInput:
    """Return the recording of `row` if it has one, otherwise its text."""
    if row.audio:
        return Recording(row.audio.read(limits.MAX_BODY_BYTES), filename=row.audio.name)
    return row.text


async def prepare_examples(
    pipeline: Pipeline,
    examples: Sequence[Example],
    on_progress: Callable[[int], None] = lambda done: None,
    include_phones: bool = True,
) -> list[PreparedExample]:
    """Return `examples` transcribed, redacted and encoded by `pipeline`, without storing them.

    `on_progress` receives the completed count. `include_phones` adds phones to text examples, which
    would otherwise share no phone features with spoken calls.
    """
    if len(examples) > limits.MAX_EXAMPLES:
        raise TooLarge(f"A router holds at most {limits.MAX_EXAMPLES} examples.")
    models = pipeline.models
    prepared: list[PreparedExample] = []
    while len(prepared) < len(examples):
        batch = examples[len(prepared) : len(prepared) + TEXT_BATCH_SIZE]
        if all(isinstance(example.caller_input, str) for example in batch):
            halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            jobs = (
                models.run_in_executor(_prepare_texts, models.preprocessor, half) for half in halves
            )
            prepared += chain.from_iterable(await asyncio.gather(*jobs))
        else:  # one example per worker, so that a call waits for at most one
            recognition_jobs = (
                _prepare_example(pipeline, example) for example in batch[: models.worker_count]
            )
            prepared += await asyncio.gather(*recognition_jobs)
        on_progress(len(prepared))
    return await _add_phones(pipeline, prepared) if include_phones else prepared


async def _add_phones(pipeline: Pipeline, examples: list[PreparedExample]) -> list[PreparedExample]:
    text_utterances = [
        example.utterance for example in examples if not example.utterance.word_confidences
    ]
    pronunciations = await pipeline.get_pronunciations(
        word for utterance in text_utterances for word in utterance.words
    )

    def add_phones(utterance: Utterance) -> Utterance:
        phones = chain.from_iterable(pronunciations.get(word, ()) for word in utterance.words)
        return utterance if utterance.word_confidences else replace(utterance, phones=tuple(phones))

    return [replace(example, utterance=add_phones(example.utterance)) for example in examples]


def compute_example_id(*parts: object) -> str:
    """Return a stable hash of `parts` (destination id and words), used for deduplication."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def add_destinations(
    config: Config, examples: Iterable[Example | PreparedExample]
) -> dict[str, str]:
    """Create or update the destinations of `examples` in `config`; return their ids by name."""
    ids: dict[str, str] = {}
    for destination in (example.destination for example in examples):
        details = {name: getattr(destination, name) for name in destination.model_fields_set}
        if destination.name not in ids or len(details) > 1:
            ids[destination.name] = id = config.find_destination_id(
                destination.name
            ) or config.add_destination(destination)
            config.set_destination(id, config.destinations[id].model_copy(update=details))
    return ids


def build_example_records(
    pipeline: Pipeline,
    old_config: Config,
    new_config: Config,
    examples: Mapping[str, PreparedExample],
) -> list[Record]:
    """Return a record for each of `examples`, which are keyed by id.

    Each is ranked like a call among the destinations of `old_config`, for the paper's accumulators.
    `new_config` also contains the destinations that the examples add.
    """
    model, now, k = pipeline.model, time.time(), old_config.settings.k
    ids = {destination.name: id for id, destination in new_config.destinations.items()}
    candidates = dict.fromkeys(old_config.destinations)
    # Under Alshawi's rules, each example's credits depend on the preceding examples.
    is_sequential = len(examples) > 1 and model.traits.ranks_examples
    if is_sequential:
        model = RouterModel.from_bytes(model.to_bytes(), model.algorithm)
    records = []
    for id, example in examples.items():
        utterance, chosen = example.utterance, ids[example.destination.name]
        options = model.rank_destinations(utterance, Policy(k), list(candidates)).options
        fields = {"id": id, "time": now, "answered": now, "k": k, "chosen": chosen}
        details = {
            "tree": example.tree,
            "corrected": example.is_corrected,
            "offered": [option.destination for option in options[:1]],
            "numbers": sorted(find_allowlisted_numbers(utterance.words, pipeline.models.language)),
        }
        records.append(Record.model_validate(fields | details | to_record_fields(utterance)))
        if is_sequential:
            model.learn_records(records[-1:], new_config)
            candidates[chosen] = None
    return records


async def _prepare_example(pipeline: Pipeline, example: Example) -> PreparedExample:
    if isinstance(example.caller_input, str):
        return await pipeline.models.run_in_executor(
            _prepare_text, pipeline.models.preprocessor, example
        )
    try:
        return _build_prepared_example(
            example, await pipeline.transcribe_example(example.caller_input), None
        )
    except ServiceError as error:
        raise _add_source_location(example, error) from None


def _prepare_texts(
    preprocessor: Preprocessor, examples: Sequence[Example]
) -> list[PreparedExample]:
    return [_prepare_text(preprocessor, example) for example in examples]


def _prepare_text(preprocessor: Preprocessor, example: Example) -> PreparedExample:
    text, tree = example.caller_input, None
    assert isinstance(text, str)
    try:
        if example.tree:
            if len(example.tree) > 2 * limits.MAX_TEXT_LENGTH:
                raise TooLarge(f"The tree is longer than {2 * limits.MAX_TEXT_LENGTH} characters.")
            text = " ".join(parse_tree(example.tree, preprocessor.tokenize_text).words)
            redact_text = partial(preprocessor.redact_example_text, keep_introduction=True)
            tree = parse_tree(example.tree, redact_text)
        # A tree may label the name in an introduction as a concept.
        utterance = preprocessor.build_example_utterance(text, keep_introduction=bool(tree))
        # A number that spans brackets is redacted only in the flat text, so drop that tree.
        return _build_prepared_example(
            example, utterance, str(tree) if tree and tree.words == utterance.words else None
        )
    except TreeError as error:
        raise _add_source_location(
            example, InvalidInput(f"The tree is malformed at {error}.")
        ) from None
    except ServiceError as error:
        raise _add_source_location(example, error) from None


def _build_prepared_example(
    example: Example, utterance: Utterance, tree: str | None
) -> PreparedExample:
    if not utterance.words:
        raise InvalidInput("The example has no words to learn from.")
    return PreparedExample(example.destination, utterance, tree)


def _add_source_location(example: Example, error: ServiceError) -> ServiceError:
    return type(error)(f"{example.source_location}: {error}") if example.source_location else error
