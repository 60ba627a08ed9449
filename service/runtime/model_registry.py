"""Per-language models, loaded on first use and evicted when no router uses them."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from callrouter.asr.models import find_model_for_language, find_second_pass_model
from callrouter.asr.recognition import RecognizerFailed, RecognizerSpec
from callrouter.asr.recognizers import RECOGNIZERS
from callrouter.confidence.sources import CALIBRATIONS
from callrouter.learner.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Encoder, EncoderError
from callrouter.learner.reranking import Reranker
from callrouter.service.domain import limits
from callrouter.service.domain.errors import TooLarge, Unavailable
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.domain.options import ServeOptions
from callrouter.service.pipeline.answer_recognition import start_answer_model_build
from callrouter.service.pipeline.encoders import (
    get_default_encoder_name,
    load_encoder,
    load_reranker,
    supports_reranking,
)
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.runtime.models import run_in_daemon_thread
from callrouter.service.runtime.recognizers import (
    LazyRecognizerPool,
    LoadTracker,
    PrimaryRecognizerPool,
)

log = logging.getLogger(__name__)

IDLE_EVICTION_SECONDS = 60
ENCODER_RETRY_SECONDS = 30


@dataclass
class _RecognizerPools:
    primary: PrimaryRecognizerPool
    second_pass: LazyRecognizerPool | None
    last_requested_at: float = 0.0

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in (self.primary, self.second_pass) if pool))


class LazyModelRegistry:
    def __init__(
        self, options: ServeOptions, fingerprint: ModelFingerprint, spec: RecognizerSpec
    ) -> None:
        self.language = fingerprint.language_code
        self.encoders = list(
            dict.fromkeys([fingerprint.encoder, DEFAULT_ENCODER, MULTILINGUAL_ENCODER])
        )
        self._options = options
        self._spec = spec
        self._load_tracker = LoadTracker(options.workers)
        self._executor = ThreadPoolExecutor(options.workers, "call")
        self._pools: dict[str, _RecognizerPools] = {}
        self._model_bundles: dict[tuple[str, str], ModelBundle] = {}
        self._encoder_failures: dict[str, tuple[float, str]] = {}
        self._reranker_task: asyncio.Task[Reranker | None] | None = None
        self._reranker_warning: str | None = None

    async def start(self) -> None:
        """Load the models of the service's default language, and raise if that fails."""
        primary = self._get_or_create_pools(self.language).primary
        await asyncio.gather(
            primary.wait_for_load_attempt(),
            asyncio.to_thread(load_encoder, self.encoders[0]),
            self._get_reranker(self.language, self.encoders[0]),
        )
        if not primary.kind:
            raise RecognizerFailed(primary.unavailable_reason)

    async def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        await asyncio.gather(*(pools.close() for pools in self._pools.values()))

    async def load_models(self, language: str, encoder: str) -> ModelBundle:
        """Return the model bundle for `language` and `encoder`.

        Only the encoder is awaited, so text calls are served while the recognizer loads.
        """
        if (language, encoder) not in self._model_bundles:
            # The constructor fits a classifier, which must not block the event loop.
            preprocessor = await run_in_daemon_thread(
                partial(Preprocessor, await self.load_encoder(encoder), language)
            )
            reranker = await self._get_reranker(language, encoder)
            pools, workers = self._get_or_create_pools(language), self._options.workers
            model_bundle = ModelBundle(
                preprocessor,
                pools.primary,
                workers,
                self._executor,
                pools.second_pass,
                reranker,
                lambda: not self._load_tracker.has_spare_capacity,
            )
            self._model_bundles.setdefault((language, encoder), model_bundle)
            if self._options.audiosocket_port:  # AudioSocket answers are recognized locally
                start_answer_model_build(model_bundle)
        self._pools[language].last_requested_at = time.monotonic()
        return self._model_bundles[language, encoder]

    def check_language_limit(self, language: str) -> None:
        """Raise `TooLarge` if loading `language` would exceed the language limit."""
        if language not in self._pools and len(self._pools) >= limits.MAX_LANGUAGES:
            raise TooLarge(f"A service serves at most {limits.MAX_LANGUAGES} languages at once.")

    async def select_encoder(self, language: str) -> str:
        """Return the encoder name for a new router in `language`."""
        service_encoder = self.encoders[0]
        if language == self.language and service_encoder != DEFAULT_ENCODER:
            return service_encoder
        try:
            return (await self.load_encoder(get_default_encoder_name(language))).name
        except Unavailable as error:
            log.warning("%s A new router for %r gets %s.", error, language, service_encoder)
            return service_encoder

    async def load_encoder(self, name: str) -> Encoder:
        """Return the encoder `name`, or raise `Unavailable`. Failures are cached briefly."""
        retry_at, error_message = self._encoder_failures.get(name, (0.0, ""))
        if time.monotonic() >= retry_at:
            try:
                return await run_in_daemon_thread(partial(load_encoder, name))
            except EncoderError as error:
                error_message = str(error).rstrip(".")
                self._encoder_failures[name] = (
                    time.monotonic() + ENCODER_RETRY_SECONDS,
                    error_message,
                )
        raise Unavailable(f"The service {error_message}.")

    def get_recognizer_name(self, language: str) -> str | None:
        return self._pools[language].primary.kind if language in self._pools else None

    def get_capability_warnings(self, language: str) -> list[str]:
        """Return warnings about the features that are unavailable for `language`."""
        if not (pools := self._pools.get(language)):
            return []
        if not pools.primary.kind:
            return [f"Only typed calls can be routed: {pools.primary.unavailable_reason}."]
        warnings = list(pools.primary.capability_warnings)
        title = RECOGNIZERS[pools.primary.kind].title
        if pools.primary.kind not in CALIBRATIONS:
            warnings.append(f"Word confidence is not calibrated for {title}: it is the posterior.")
        if pools.primary.kind != self._spec.kind:
            warnings.append(
                f"No {RECOGNIZERS[self._spec.kind].title} model is available for this language, so "
                f"{title} transcribes every call. It costs more CPU, and gives no phones."
            )
        elif pools.second_pass and not pools.second_pass.kind:
            warnings.append(
                f"The second pass is unavailable: {pools.second_pass.unavailable_reason}."
            )
        if self._reranker_warning and supports_reranking(language, DEFAULT_ENCODER):
            warnings.append(self._reranker_warning)
        return warnings

    async def run_eviction_loop(
        self, list_active_bundles: Callable[[], Iterable[ModelBundle]]
    ) -> None:
        """Periodically evict languages absent from `list_active_bundles()`, until cancelled."""
        while True:
            await asyncio.sleep(IDLE_EVICTION_SECONDS)
            await self.evict_unused(
                list_active_bundles(), since=time.monotonic() - IDLE_EVICTION_SECONDS
            )

    async def evict_unused(self, active_bundles: Iterable[ModelBundle], since: float) -> None:
        """Unload the languages that are not in `active_bundles`.

        Languages requested after `since` are kept, because their router may still be loading.
        """
        active_languages = {
            self.language,
            *(model_bundle.language for model_bundle in active_bundles),
        }
        active_languages |= {
            language for language, pools in self._pools.items() if pools.last_requested_at > since
        }
        self._model_bundles = {
            key: each for key, each in self._model_bundles.items() if key[0] in active_languages
        }
        unused = [self._pools.pop(language) for language in self._pools.keys() - active_languages]
        await asyncio.gather(*(pools.close() for pools in unused))

    async def _get_reranker(self, language: str, encoder: str) -> Reranker | None:
        """Return the reranker for `language` and `encoder`, if any. Loading is tried once."""
        if not (self._options.reranking and supports_reranking(language, encoder)):
            return None
        self._reranker_task = self._reranker_task or asyncio.create_task(self._load_reranker())
        return await asyncio.shield(self._reranker_task)

    async def _load_reranker(self) -> Reranker | None:
        try:
            return await run_in_daemon_thread(load_reranker)
        except EncoderError as error:
            self._reranker_warning = f"Reranking is off until a restart: {str(error).rstrip('.')}."
            log.warning(self._reranker_warning)
            return None

    def _get_or_create_pools(self, language: str) -> _RecognizerPools:
        if language not in self._pools:
            workers = self._options.workers
            label = f"speech recognition for {language!r}"
            primary = PrimaryRecognizerPool(
                label, partial(self._resolve_primary_spec, language), workers, self._load_tracker
            )
            second_pass = None
            if self._options.second_hearing and RECOGNIZERS[self._spec.kind].second_pass:
                resolve_spec = partial(self._resolve_second_pass_spec, language, primary)
                label = f"the second pass for {language!r}"
                second_pass = LazyRecognizerPool(
                    label, resolve_spec, max(workers // 2, 1), self._load_tracker
                )
            self._pools[language] = _RecognizerPools(primary, second_pass)
        return self._pools[language]

    async def _resolve_primary_spec(self, language: str) -> RecognizerSpec:
        if language == self.language:
            return self._spec
        resolve_spec = partial(
            find_model_for_language, self._spec, language, self._options.model_site
        )
        return await run_in_daemon_thread(resolve_spec)

    async def _resolve_second_pass_spec(
        self, language: str, primary: PrimaryRecognizerPool
    ) -> RecognizerSpec | None:
        await primary.wait_until_ready()
        assert primary.kind
        return await run_in_daemon_thread(partial(find_second_pass_model, primary.kind, language))
