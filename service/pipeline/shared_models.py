"""Builds the language models that all routers of one language share, each once."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from callrouter.asr.recognition import Sentences
from callrouter.service.pipeline.model_bundle import AsyncRecognizer, ModelBundle
from callrouter.service.tasks import create_shared_task

REGISTRATION_TIMEOUT_SECONDS = 0.05

_build_tasks: WeakKeyDictionary[AsyncRecognizer, dict[str, asyncio.Task[list[str]]]]
_build_tasks = WeakKeyDictionary()


def start_shared_model_build(
    models: ModelBundle, key: str, build_sentences: Callable[[], Sentences]
) -> asyncio.Task[list[str]]:
    """Return the task that builds the language model `key`, and start it if none has succeeded.

    `key` must not be a valid router name.
    """
    tasks = _build_tasks.setdefault(models.recognizers, {})
    task = tasks.get(key)
    if not task or (task.done() and (task.cancelled() or task.exception())):
        build = models.recognizers.set_language_model(key, build_sentences())
        task = tasks[key] = create_shared_task(build)
    return task


async def wait_for_registration(build: asyncio.Task[list[str]]) -> None:
    """Wait until `build` has given its text to the recognizers, which can then build on demand.

    The task's own build has a low priority, and would starve on a busy service.
    """
    await asyncio.wait([build], timeout=REGISTRATION_TIMEOUT_SECONDS)
