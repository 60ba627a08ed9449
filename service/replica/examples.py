"""Keeps a pipeline's sample of examples and its redaction allowlist in sync with the store."""

import asyncio
from collections.abc import Set

from callrouter.service.domain.records import Record
from callrouter.service.pipeline.allowlist import build_allowlist
from callrouter.service.pipeline.nlu.example_cache import compute_sample_sizes
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.store.meta import RouterMeta
from callrouter.service.store.router import RouterStore


class ExampleLoader:
    def __init__(self, store: RouterStore, pipeline: Pipeline) -> None:
        self._store = store
        self._pipeline = pipeline
        self._records: dict[str, Record] = {}
        self._model_version: object = None
        self._examples_version: object = None

    async def sync_examples(self, meta: RouterMeta) -> None:
        """Update the sample to the version in `meta`.

        Only new examples are read, unless the cached ones may have been edited or re-encoded.
        """
        pipeline, config = self._pipeline, self._pipeline.config
        encoder = pipeline.models.preprocessor.encoder.name
        examples_version = meta.uid, encoder, meta.adaptation_version, meta.config_version
        if examples_version == self._examples_version:
            return
        model_version = meta.uid, encoder, meta.requested_generation
        cached_records = self._records if model_version == self._model_version else {}
        ids = await self._store.sample_example_ids(compute_sample_sizes(config))
        records = {id: cached_records[id] for id in ids if id in cached_records}
        new_records = await self._store.get_records([id for id in ids if id not in cached_records])
        records |= {record.id: record for record in new_records}
        await load_examples(
            pipeline, list(records.values()), await self._store.get_example_numbers()
        )
        self._records, self._model_version, self._examples_version = (
            records,
            model_version,
            examples_version,
        )


async def load_examples(pipeline: Pipeline, sample: list[Record], numbers: Set[str]) -> None:
    """Set the index and the allowlist of `pipeline` from `sample` and all examples' `numbers`."""
    config, models = pipeline.config, pipeline.models
    await asyncio.to_thread(pipeline.example_cache.set_examples, sample)
    pipeline.allowlist = await asyncio.to_thread(
        build_allowlist, sample, numbers, config, models.language
    )
    if config.destinations:  # build the index now, not during a call
        await asyncio.to_thread(pipeline.example_cache.get_index, config, models.preprocessor)
