"""One router's pipeline: decode, transcribe, score words, redact, encode, rank and decide."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from callrouter.asr import audio
from callrouter.asr.recognition import Recognition, RecognizerFailed, Samples, Sentences
from callrouter.confidence.semantics import SemanticModel
from callrouter.confidence.sources import get_source
from callrouter.learner.trial import Utterance
from callrouter.service import metrics
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import TooLarge, Unavailable, Unsupported
from callrouter.service.pipeline.adaptation import normalize_pronunciations
from callrouter.service.pipeline.allowlist import build_allowlist
from callrouter.service.pipeline.answer_recognition import AnswerRecognizer
from callrouter.service.pipeline.answers.lexicon import has_content
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.nlu.example_cache import ExampleIndexCache, get_router_lexicon
from callrouter.service.pipeline.nlu.system_intents import has_no_topic
from callrouter.service.pipeline.preprocessing import PreprocessedInput
from callrouter.service.pipeline.rescoring import (
    is_first_pass_better,
    needs_rescoring,
    rescore_alternatives,
)
from callrouter.service.pipeline.routing_policy import FIRST_TURN, RoutingPolicy, TurnContext
from callrouter.service.pipeline.routing_result import RoutingResult, build_routing_result
from callrouter.service.pipeline.second_pass import (
    needs_second_pass,
    run_call_second_pass,
    run_example_second_pass,
)
from callrouter.service.redaction import (
    MASK,
    Allowlist,
    RedactionContext,
    build_trigger_sentences,
    find_allowlisted_numbers,
)


@dataclass(frozen=True)
class Recording:
    """Encoded audio, as it was received."""

    data: bytes
    content_type: str | None = None
    filename: str | None = None


CallerInput = str | Recording | Samples


@dataclass
class Pipeline:
    """Routes utterances from in-memory state, which a `RouterInstance` or a replay updates."""

    name: str
    models: ModelBundle
    config: Config
    model: RouterModel
    semantics: SemanticModel | None = None
    allowlist: Allowlist = field(default_factory=Allowlist)
    unpronounceable_words: list[str] = field(default_factory=list)
    example_cache: ExampleIndexCache = field(default_factory=ExampleIndexCache)
    _has_language_model: bool = False

    @property
    def language_model_key(self) -> str | None:
        """The key of this router's adapted language model, or None if it is not in use."""
        is_enabled = self.config.settings.vocabulary == "adaptive"
        return self.name if self._has_language_model and is_enabled else None

    async def set_language_model(self, sentences: Sentences) -> None:
        """Build the adapted language model from `sentences`, or drop it if there are none.

        Calls wait for the first build, and use the previous model during later builds.
        """
        if not sentences:
            self.delete_language_model()
            return
        self._has_language_model = True
        pronunciations = normalize_pronunciations(self.config.settings)
        builds = (
            pool.set_language_model(self.name, sentences, pronunciations)
            for pool in self.models.recognizer_pools
        )
        unknown_words, *_ = await asyncio.gather(*builds)
        trigger_words = set().union(*build_trigger_sentences(self.models.language))
        self.unpronounceable_words = [word for word in unknown_words if word not in trigger_words]

    async def get_pronunciations(self, words: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Return the phones of `words`, or {} if the recognizer fails, so that training
        proceeds.
        """
        with contextlib.suppress(RecognizerFailed):
            if distinct := set(words):
                return await self.models.recognizers.get_pronunciations(distinct)
        return {}

    def delete_language_model(self) -> None:
        for pool in self.models.recognizer_pools:
            pool.delete_language_model(self.name)
        self.unpronounceable_words, self._has_language_model = [], False

    async def route_utterance(
        self, caller_input: CallerInput, explain: bool = False, turn: TurnContext = FIRST_TURN
    ) -> RoutingResult:
        """Return the routing result for `caller_input` in the context `turn`, without storing it.

        A stream can therefore route partial utterances. `explain` adds each option's top words.
        """
        start_time = time.perf_counter()
        if isinstance(caller_input, str):
            result = await self.models.run_in_executor(
                self._rank_input, caller_input, explain, turn
            )
        else:
            route = self._route_audio if turn.presented_ids is None else self._route_answer
            result = await route(await self.decode_audio(caller_input), explain, turn)
        return replace(result, elapsed_seconds=time.perf_counter() - start_time)

    def is_greeting(self, words: Sequence[str]) -> bool:
        """Return whether `words` are only a greeting, such as "yes hello". It runs no model."""
        return has_no_topic(words, get_router_lexicon(self.config, self.models.language))

    async def transcribe_example(self, caller_input: Recording | Samples) -> Utterance:
        """Return the redacted utterance for the audio `caller_input`.

        The generic language model and a router-independent allowlist are used, so that the result
        does not depend on the router's training state.
        """
        samples = await self.decode_audio(caller_input)
        recognition = await self.transcribe_audio(samples, None)
        second_pass = (
            await run_example_second_pass(self.models, samples) if recognition.words else None
        )
        texts = ([word.text for word in each.words] for each in (recognition, second_pass) if each)
        language = self.models.language
        numbers = set().union(*(find_allowlisted_numbers(words, language) for words in texts))
        context = RedactionContext(build_allowlist((), numbers, Config(), language))
        preprocessed = await self.models.run_in_executor(
            self._preprocess_input, recognition, context, second_pass
        )
        return preprocessed.utterance

    async def decode_audio(self, caller_input: Recording | Samples) -> Samples:
        """Return the samples of `caller_input`. Raises `TooLarge` or `Unsupported`."""
        if not isinstance(caller_input, Recording):
            return caller_input
        recording_fields = caller_input.data, caller_input.content_type, caller_input.filename
        channel = self.config.settings.channel
        try:
            with metrics.STAGE_SECONDS.labels("decode").time():
                return await self.models.run_in_executor(
                    audio.decode, *recording_fields, channel, limits.MAX_AUDIO_SECONDS
                )
        except audio.AudioTooLong as error:
            raise TooLarge(str(error)) from None
        except audio.AudioError as error:
            raise Unsupported(str(error)) from None

    async def transcribe_audio(
        self, samples: Samples, language_model_key: str | None, n_best: bool = False
    ) -> Recognition:
        """Transcribe `samples` with `language_model_key`, or with the generic model if it is None.

        `n_best` requests alternatives.
        """
        try:
            with metrics.STAGE_SECONDS.labels("recognize").time():
                return await self.models.recognizers.transcribe_audio(
                    samples, language_model_key, n_best
                )
        except RecognizerFailed as error:
            raise Unavailable(f"The recognizer failed on this call: {error}") from None

    async def _route_answer(
        self, samples: Samples, explain: bool, turn: TurnContext
    ) -> RoutingResult:
        return await AnswerRecognizer(
            self.models,
            get_router_lexicon(self.config, self.models.language),
            partial(self.transcribe_audio, n_best=True),
            lambda raw_input: self.models.run_in_executor(self._rank_input, raw_input, False, turn),
            partial(self._route_audio, explain=explain, turn=turn),
        ).recognize_answer(samples)

    async def _route_audio(
        self, samples: Samples, explain: bool, turn: TurnContext
    ) -> RoutingResult:
        recognition = await self.transcribe_audio(samples, self.language_model_key)
        rank = partial(self.models.run_in_executor, self._rank_input)
        result = await rank(recognition, explain, turn)
        second_pass = outcome = None
        if needs_second_pass(result.response, recognition):
            second_pass, outcome = await run_call_second_pass(
                self.models, samples, self.language_model_key
            )
        if second_pass:
            first_result, result = result, await rank(recognition, explain, turn, second_pass)
            if is_first_pass_better(first_result, result):
                result = await rank(recognition, explain, turn, None, [second_pass])
        elif recognition.adaptive and result.response.reason in ("off_topic", "unsure"):
            # The adapted language model may have suppressed the words of an unseen topic.
            generic = await self.transcribe_audio(samples, None)
            result = await rank(generic, explain, turn, None, [recognition])
            if result.response.action not in ("offer", "route"):
                result = await rank(recognition, explain, turn, None, [generic])
        elif needs_rescoring(result):
            n_best = await self.transcribe_audio(samples, self.language_model_key, n_best=True)
            rank_alternative = partial(
                self._rank_input, explain=explain, turn=turn, alternatives=[recognition]
            )
            result = await self.models.run_in_executor(
                rescore_alternatives,
                result,
                replace(recognition, alternatives=n_best.alternatives),
                rank_alternative,
            )
        result.response.second_hearing = outcome
        return replace(result, unredacted_samples=samples)

    def _rank_input(
        self,
        raw_input: str | Recognition,
        explain: bool,
        turn: TurnContext,
        second_pass: Recognition | None = None,
        alternatives: Sequence[Recognition] = (),
    ) -> RoutingResult:
        """Return the result for `raw_input`, combined with `second_pass` if there is one.

        `alternatives` are other recognitions of the same audio, which only redaction reads.
        """
        self.model.update_label_embeddings(self.config, self.models.preprocessor)
        is_skipped = self.models.is_busy() and not turn.is_regression_test
        reranker = None if is_skipped else self.models.reranker
        policy = RoutingPolicy(
            self.model, self.config, self.example_cache, self.models.preprocessor, turn, reranker
        )

        def build_result(follows_cue: bool) -> RoutingResult:
            context = RedactionContext(self.allowlist, follows_cue)
            preprocessed = self._preprocess_input(raw_input, context, second_pass, alternatives)
            source = preprocessed.recognition if second_pass else raw_input
            return build_routing_result(policy, source, preprocessed, explain)

        result = build_result(turn.follows_cue)
        if turn.follows_cue and result.answer and MASK in result.record.words:
            # A parsed answer holds no words, so the last turn's cue need not obscure it.
            answer = build_result(follows_cue=False).answer
            if answer and not answer.is_new_request:
                return replace(result, answer=answer)
        return result

    def _correct_spelling(self, words: Sequence[str]) -> list[str]:
        """Return `words` with typos corrected. "Keine" is one edit from "eine", but no typo."""
        corrected = self.model.correct_spelling(words, self.models.preprocessor.encoder)
        if corrected == tuple(words):
            return list(words)
        lexicon = get_router_lexicon(self.config, self.models.language)
        return [
            new if new == old or has_content([old], lexicon) else old
            for old, new in zip(words, corrected, strict=True)
        ]

    def _preprocess_input(
        self,
        raw_input: str | Recognition,
        context: RedactionContext,
        second_pass: Recognition | None = None,
        alternatives: Sequence[Recognition] = (),
    ) -> PreprocessedInput:
        preprocessor, semantics = self.models.preprocessor, self.semantics
        if isinstance(raw_input, str):
            return preprocessor.process_text(raw_input, semantics, context, self._correct_spelling)
        if second_pass:
            return preprocessor.process_two_passes(raw_input, second_pass, semantics, context)
        source = get_source(raw_input.recognizer, raw_input.adaptive)
        return preprocessor.process_recognition(raw_input, source, semantics, context, alternatives)
