"""Resolves and downloads the models for a language."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from callrouter.asr.models import find_model, find_model_for_language, find_second_pass_model
from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import RecognizerSpec
from callrouter.service.domain.fingerprint import get_language_code
from callrouter.service.pipeline.encoders import (
    get_default_encoder_name,
    load_encoder,
    load_reranker,
    supports_reranking,
)

T = TypeVar("T")


def download_models(
    kind: str,
    model: str | None,
    site: str | None,
    languages: Sequence[str],
    encoder: str | None,
    second_pass: bool,
    reranking: bool,
) -> None:
    """Download and cache the models for `languages`. The first is the service's default."""
    service_spec = find_model(kind, model, languages[0], site)
    specs = [
        service_spec,
        *(find_model_for_language(service_spec, language, site) for language in languages[1:]),
    ]
    for spec in specs:
        asyncio.run(_warm_recognizer_cache(spec))
    if second_pass:
        find_second_pass_model(kind, get_language_code(service_spec.language))
    codes = list(map(get_language_code, languages))
    encoder_names = list(map(get_default_encoder_name, codes))
    encoder_names[0] = encoder or encoder_names[0]
    for name in encoder_names:
        load_encoder(name)
    if reranking and any(map(supports_reranking, codes, encoder_names)):
        load_reranker()


async def _warm_recognizer_cache(spec: RecognizerSpec) -> None:
    """Load `spec` once, which compiles and caches its decoding graphs."""
    pool = RecognizerPool(spec, 1)
    await pool.start()
    await pool.close()


async def run_in_daemon_thread(function: Callable[[], T]) -> T:
    """Run `function` on a daemon thread and return its result.

    Unlike with `asyncio.to_thread`, a running download does not block process exit.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
