"""The recognizers and sentence encoder for one language, shared between routers."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from callrouter.asr.recognition import Pronunciations, Recognition, Samples, Sentences
from callrouter.learner.encoder import Encoder
from callrouter.learner.reranking import Reranker
from callrouter.service.pipeline.preprocessing import Preprocessor

T = TypeVar("T")

SkipReason = Literal["busy", "unavailable", "needless"]


class AsyncRecognizer(Protocol):
    """The subset of `asr.pool.RecognizerPool` that the pipeline uses."""

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None = None, n_best: bool = False
    ) -> Recognition: ...

    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]: ...

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]: ...

    def delete_language_model(self, key: str) -> None: ...


class SecondPassProtocol(AsyncRecognizer, Protocol):
    @property
    def skip_reason(self) -> SkipReason | None:
        """The reason to skip the second pass now, or None if it can run."""


@dataclass(frozen=True)
class ModelBundle:
    preprocessor: Preprocessor
    recognizers: AsyncRecognizer
    worker_count: int
    """The number of recordings that can be transcribed concurrently."""
    executor: Executor | None = None
    """A thread pool dedicated to routing, so that load does not delay feedback. None offline."""
    second_pass_recognizer: SecondPassProtocol | None = None
    reranker: Reranker | None = None
    is_busy: Callable[[], bool] = lambda: False
    """Returns whether speech recognition needs every core, in which case nothing is reranked."""

    @property
    def language(self) -> str:
        return self.preprocessor.language

    @property
    def recognizer_pools(self) -> list[AsyncRecognizer]:
        return (
            [self.recognizers, self.second_pass_recognizer]
            if self.second_pass_recognizer
            else [self.recognizers]
        )

    async def run_in_executor(self, function: Callable[..., T], *arguments: object) -> T:
        """Return `function(*arguments)`, run in `executor`, or inline if there is none."""
        if self.executor is None:
            return function(*arguments)
        return await asyncio.get_running_loop().run_in_executor(self.executor, function, *arguments)


class ModelRegistry(Protocol):
    """Loads and caches the `ModelBundle` for each language and encoder."""

    language: str
    """The default language of new routers."""
    encoders: list[str]
    """The encoder names that a router may select."""

    async def load_models(self, language: str, encoder: str) -> ModelBundle: ...

    def check_language_limit(self, language: str) -> None:
        """Raise if adding `language` would exceed the limit on loaded languages."""

    async def select_encoder(self, language: str) -> str:
        """Return the name of the best loadable encoder for a new router in `language`."""

    async def load_encoder(self, name: str) -> Encoder: ...

    def get_recognizer_name(self, language: str) -> str | None:
        """Return the name of the primary recognizer for `language`, or None until it is ready."""

    def get_capability_warnings(self, language: str) -> list[str]:
        """Return operator-facing warnings about the recognizers for `language`."""
