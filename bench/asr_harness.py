"""Harness for the ASR benchmarks: the service's pipeline on Vosk, with cached recognitions."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any

from callrouter.asr.models import find_model
from callrouter.learner.encoder import Encoder
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.offline.memoization import MemoizedPreprocessor, MemoizedRecognizer
from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.encoders import get_default_encoder_name
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model_bundle import ModelBundle


@asynccontextmanager
async def open_vosk_models(model: Path) -> AsyncIterator[ModelBundle]:
    """Yield the models for the Vosk `model` directory, with one worker and no second pass."""
    async with DiskCachedRecognizer(partial(find_model, "vosk", str(model)), 1) as cached:
        analyzer = MemoizedPreprocessor(
            Encoder(get_default_encoder_name("en")), "en", include_phones=True
        )
        yield ModelBundle(analyzer, MemoizedRecognizer(cached), 1)


async def build_trained_router(
    models: ModelBundle, examples: Sequence[Row], **settings: Any
) -> OfflineRouter:
    """Return a router trained on `examples`. This invalidates earlier routers on `models`."""
    assert isinstance(models.recognizers, MemoizedRecognizer)
    models.recognizers.clear_cache()
    router = OfflineRouter(models, RouterSettings(**settings))
    router.add_examples(
        await prepare_examples(router.pipeline, list(map(Example.from_row, examples)))
    )
    await router.adapt_models()
    return router


def make_blocking(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Wrap the async `command` in a synchronous function, for Typer."""
    return wraps(command)(lambda **arguments: asyncio.run(command(**arguments)))
