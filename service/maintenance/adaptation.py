"""Builds a router's adapted language model and semantic models once for all replicas."""

import asyncio
import json
import logging

from callrouter.confidence.semantics import TrainingSentence
from callrouter.service.domain.config import Config
from callrouter.service.maintenance.corrections import apply_deferred_corrections
from callrouter.service.pipeline import adaptation
from callrouter.service.store.meta import Artifact, RouterMeta
from callrouter.service.store.router import RouterStore
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)


def is_adaptation_due(meta: RouterMeta, artifact: Artifact) -> bool:
    """Return whether `meta` shows an edit, or enough new calls, since `artifact` was built."""
    edits, confirmed = getattr(meta, artifact)
    min_new_calls = adaptation.compute_adaptation_interval(meta.trial_count)
    return bool(
        edits != meta.adaptation_version or meta.confirmed_count - confirmed >= min_new_calls
    )


async def rebuild_artifact(store: RouterStore, artifact: Artifact) -> None:
    """Build `artifact` from the records in `store`, and save it unless another build did first."""
    await apply_deferred_corrections(store)
    snapshot = await store.read_snapshot()
    meta, config = snapshot.meta, snapshot.config
    samples = await _load_training_samples(store, config)
    transaction = Transaction(meta.uid)
    transaction.expect_meta(**{artifact: getattr(meta, artifact)})
    transaction.save_artifact(
        artifact, await asyncio.to_thread(_build_artifact, artifact, samples, config)
    )
    transaction.set_meta(**{artifact: (meta.adaptation_version, meta.confirmed_count)})
    transaction.notify_replicas()
    if await store.commit(transaction):
        log.info("built", extra={"fields": {"router": store.name, "job": artifact}})


def _build_artifact(artifact: Artifact, samples: list[TrainingSentence], config: Config) -> bytes:
    language = config.settings.language
    if artifact == "semantics":
        return adaptation.train_semantics(samples, config, language).to_bytes()
    return json.dumps(adaptation.build_language_model_corpus(samples, config, language)).encode()


async def _load_training_samples(store: RouterStore, config: Config) -> list[TrainingSentence]:
    ids = adaptation.order_training_records(
        await store.list_all_example_ids(), await store.list_ids("calls")
    )
    samples = []
    async for records in store.iter_record_pages(ids):
        samples += adaptation.build_training_samples(records, config)
        if len(samples) >= adaptation.MAX_SENTENCES:
            break
    return samples
