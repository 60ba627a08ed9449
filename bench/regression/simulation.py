"""Offline routers and simulated callers for the text suites."""

import random
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cache

from bench.regression.embedding_cache import DiskCachedEncoder, get_reranker
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.encoders import get_default_encoder_name
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.nlu.example_cache import ExampleIndexCache
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.preprocessing import Preprocessor


@dataclass(frozen=True)
class Prediction:
    is_correct: bool
    """The first option is the expected destination, even if the call is rejected."""
    is_rejected: bool
    confidence: float


def score_call(call: RoutingResponse, *expected: str) -> Prediction:
    """Compare the first option of `call` with the `expected` destinations."""
    is_correct = bool(call.options) and call.options[0].destination in expected
    return Prediction(is_correct, call.action == "reject", call.confidence)


def list_correct(predictions: Iterable[Prediction]) -> list[bool]:
    return [prediction.is_correct for prediction in predictions]


def list_rejected(predictions: Iterable[Prediction]) -> list[bool]:
    return [prediction.is_rejected for prediction in predictions]


def shuffle_rows(rows: Sequence[Row], seed: int) -> list[Row]:
    return random.Random(seed).sample(rows, len(rows))


@cache
def load_analyzer(language: str) -> Preprocessor:
    return Preprocessor(DiskCachedEncoder(get_default_encoder_name(language)), language)


async def create_router(examples: Sequence[Row], settings: RouterSettings) -> OfflineRouter:
    """Return a router without recognizers that is trained on `examples`."""
    language = settings.language
    models = ModelBundle(load_analyzer(language), None, 1, reranker=get_reranker(language))
    router = OfflineRouter(models, settings)
    await add_examples(router, examples)
    return router


async def add_examples(router: OfflineRouter, rows: Sequence[Row]) -> None:
    examples = [Example.from_row(row) for row in rows]
    router.add_examples(await prepare_examples(router.pipeline, examples, include_phones=False))


def clone_router(router: OfflineRouter) -> OfflineRouter:
    """Return a copy that can be trained without changing `router`."""
    pipeline: Pipeline = copy(router.pipeline)
    pipeline.model = RouterModel.from_bytes(pipeline.model.to_bytes(), pipeline.model.algorithm)
    pipeline.example_cache = ExampleIndexCache()
    clone: OfflineRouter = deepcopy(router, {id(router.pipeline): pipeline})
    clone.add_examples([])  # Fills the new example index.
    return clone


async def predict_rows(router: OfflineRouter, rows: Iterable[Row]) -> list[Prediction]:
    """Route `rows` without feedback."""
    random.seed(0)  # Exploration draws from the global generator.
    return [
        score_call((await router.pipeline.route_utterance(row.text)).response, row.destination)
        for row in rows
    ]


async def simulate_calls(router: OfflineRouter, rows: Iterable[Row]) -> list[Prediction]:
    """Route `rows` in order. Each caller answers truthfully, and only if options are presented."""
    random.seed(0)
    predictions = []
    for row in rows:
        result = await router.pipeline.route_utterance(row.text)
        predictions.append(score_call(result.response, row.destination))
        if result.response.action == "offer":
            router.record_choice(result.record, row.destination)
    return predictions
