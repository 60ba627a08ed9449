"""Memoized recognition and preprocessing, for runs that differ only in the learner."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache

from callrouter.asr.recognition import Pronunciations, Recognition, Samples, Sentences
from callrouter.confidence.semantics import ScoredUtterance, SemanticModel
from callrouter.learner.encoder import Encoder
from callrouter.learner.trial import Utterance, Vector
from callrouter.service.pipeline.model_bundle import AsyncRecognizer
from callrouter.service.pipeline.preprocessing import Preprocessor


class MemoizedRecognizer:
    skip_reason = None
    """Offline, the second pass is never skipped."""

    def __init__(self, recognizers: AsyncRecognizer) -> None:
        self._recognizers = recognizers
        self._recognition_cache: dict[tuple[bytes, str | None, bool], Recognition] = {}

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None = None, n_best: bool = False
    ) -> Recognition:
        key = hashlib.sha256(samples.tobytes()).digest(), language_model_key, n_best
        if key not in self._recognition_cache:
            self._recognition_cache[key] = await self._recognizers.transcribe_audio(
                samples, language_model_key, n_best
            )
        return self._recognition_cache[key]

    async def set_language_model(
        self, key: str, sentences: Sentences, pronunciations: Pronunciations | None = None
    ) -> list[str]:
        return await self._recognizers.set_language_model(key, sentences, pronunciations)

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        return await self._recognizers.get_pronunciations(words)

    def delete_language_model(self, key: str) -> None:
        self._recognizers.delete_language_model(key)

    def clear_cache(self) -> None:
        self._recognition_cache.clear()


class MemoizedPreprocessor(Preprocessor):
    """Caches the slow steps. Redaction depends on the router's state, so it always runs."""

    def __init__(self, encoder: Encoder, language: str, include_phones: bool) -> None:
        super().__init__(encoder, language)
        self.include_phones = include_phones
        self._encode_words = cache(super().encode_words)
        self._cached_scores: dict[tuple[Recognition, str], ScoredUtterance] = {}

    def encode_words(self, words: Sequence[str]) -> Vector:
        return self._encode_words(tuple(words))

    def clear_cache(self) -> None:
        self._cached_scores.clear()

    def _score_words(
        self, recognition: Recognition, source: str, semantics: SemanticModel | None
    ) -> ScoredUtterance:
        if (key := (recognition, source)) not in self._cached_scores:
            self._cached_scores[key] = super()._score_words(recognition, source, semantics)
        return self._cached_scores[key]

    def _build_utterance(
        self,
        words: Sequence[str],
        phones: Sequence[str] = (),
        word_confidences: Sequence[float] = (),
    ) -> Utterance:
        kept_phones = phones if self.include_phones else ()
        return super()._build_utterance(words, kept_phones, word_confidences)
