"""A router without Redis: the production pipeline, updated as a `RouterInstance` updates it."""

import math
import time
from collections.abc import Sequence

from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline import adaptation
from callrouter.service.pipeline.allowlist import build_allowlist
from callrouter.service.pipeline.examples import (
    PreparedExample,
    add_destinations,
    build_example_records,
    compute_example_id,
)
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.pipeline import Pipeline


class OfflineRouter:
    def __init__(self, models: ModelBundle, settings: RouterSettings) -> None:
        model = RouterModel.from_bytes(None, settings.algorithm)
        self.pipeline = Pipeline("offline", models, Config(settings=settings), model)
        self._examples: dict[str, Record] = {}
        self._calls: dict[str, Record] = {}
        self._has_new_examples = False
        self._new_confirmation_count = 0

    @property
    def calls_before_adaptation(self) -> int:
        """The minimum number of further calls that will use the current language model."""
        trial_count = len(self._examples) + len(self._calls)
        remaining_count = (
            math.ceil(adaptation.compute_adaptation_interval(trial_count))
            - self._new_confirmation_count
        )
        return 0 if self._has_new_examples else max(remaining_count, 0)

    def add_examples(self, examples: Sequence[PreparedExample]) -> None:
        """Add the destinations of `examples`, and train on the examples that are new."""
        pipeline = self.pipeline
        old_config, config = pipeline.config, pipeline.config.copy_for_update()
        ids = add_destinations(config, examples)
        new_examples: dict[str, PreparedExample] = {}
        for example in examples:
            id = compute_example_id(ids[example.destination.name], example.utterance.words)
            if id not in self._examples:
                new_examples.setdefault(id, example)
        records = build_example_records(pipeline, old_config, config, new_examples)
        self._examples |= {record.id: record for record in records}
        numbers = (number for record in self._examples.values() for number in record.numbers)
        pipeline.config = config
        pipeline.allowlist = build_allowlist(
            self._examples.values(), numbers, config, pipeline.models.language
        )
        pipeline.model.learn_records(records, config)
        pipeline.example_cache.set_examples(self._examples.values())
        self._has_new_examples = True

    def record_choice(self, record: Record, expected_name: str) -> None:
        """Train on `record` as if its caller chose `expected_name`, or refused if not presented."""
        id = self.pipeline.config.find_destination_id(expected_name)
        if record.offered:
            presented_option_count = record.ask or None
            record = record.with_choice(
                id if id in record.offered[:presented_option_count] else None,
                time.time(),
                presented_option_count,
            )
            self._calls[record.id] = record
            self._new_confirmation_count += record.chosen is not None
            self.pipeline.model.learn_records([record], self.pipeline.config)

    async def adapt_models(self, train_semantics: bool = True) -> None:
        """Rebuild the language model, and the semantic models if `train_semantics`, when due."""
        if self.calls_before_adaptation:
            return
        pipeline, records = self.pipeline, self._examples | self._calls
        config, language = pipeline.config, pipeline.models.language
        order = adaptation.order_training_records(self._examples, list(self._calls))
        samples = adaptation.build_training_samples(map(records.__getitem__, order), config)
        await pipeline.set_language_model(
            adaptation.build_language_model_corpus(samples, config, language)
        )
        if train_semantics:
            pipeline.semantics = adaptation.train_semantics(samples, config, language)
        self._has_new_examples, self._new_confirmation_count = False, 0
