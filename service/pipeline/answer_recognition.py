"""Recognition of a spoken answer, decided by the scores of competing hypotheses.

A language model of answers goes first: others recognize an isolated "no" as "know" or "now", and
"two" as "do". Each entry of its n-best list is classified, so that "yes" against "yeah" is no
doubt, and "no" against "yeah" is.
"""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from callrouter.asr.recognition import Recognition, RecognizerFailed, Samples
from callrouter.service.languages import load_language_data
from callrouter.service.pipeline.answers.classifier import UNCLEAR, ParsedAnswer
from callrouter.service.pipeline.answers.lexicon import has_content
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon, load_lexicon
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.pipeline.second_pass import run_call_second_pass
from callrouter.service.pipeline.shared_models import start_shared_model_build

ANSWER_LANGUAGE_MODEL_KEY = "(answers)"
"""The key of the language model for answers. It is not a valid router name."""

AnswerScores = dict[ParsedAnswer, float]
"""The posterior of each answer. What is missing from a sum of 1 is unclear."""

_ANSWER_CLASSES = ("yes", "no", "doubt", "repeat", "puzzled", "wait", "person", "ordinals")
_ANSWER_CATEGORIES = ("yes", "no", "repeat", "wait", "person")
_LEXICON_COPIES = 3
"""A larger corpus has more weight against the background language model."""
_MIN_HYPOTHESIS_POSTERIOR = 0.01
_MIN_SUPPORT, _MIN_DECISIVE_SUPPORT = 0.25, 0.7
"""The posterior that an answer needs at all, and to skip the second pass."""
_MIN_ODDS = 1.5
_MIN_SELECTION_ODDS = {"option": 10.0, "refusal": 10.0, "other": 3.0}
"""By the competitor's type. A false selection costs far more than a repeated question."""
_MIN_CLEAR_POSTERIOR = 0.85
"""The mean word posterior at which a new request outranks a refusal from the first pass."""


def build_answer_corpus(lexicon: LanguageLexicon) -> list[tuple[str, ...]]:
    """Return the training sentences for the answer language model of `lexicon`'s language.

    They include competing words, without which "what" would be recognized as "one".
    """
    phrases = [words for name in ("numbers", *_ANSWER_CLASSES) for words in lexicon.classes[name]]
    phrases += [words for name in _ANSWER_CATEGORIES for words in lexicon.prototypes.get(name, ())]
    corpus = phrases * _LEXICON_COPIES
    for entry in load_language_data(lexicon.language, "answers").get("corpus", ()):
        parts = [map(lexicon.tokenize_text, part.split("|")) for part in entry["parts"]]
        corpus += [sum(sentence, ()) for sentence in product(*parts)] * entry["copies"]
    return corpus


def start_answer_model_build(models: ModelBundle) -> asyncio.Task[list[str]]:
    """Return the task that builds the answer language model for `models`, starting it if needed."""
    return start_shared_model_build(
        models,
        ANSWER_LANGUAGE_MODEL_KEY,
        lambda: build_answer_corpus(load_lexicon(models.language)),
    )


def decide_answer(scores_by_pass: Sequence[AnswerScores], min_support: float) -> ParsedAnswer:
    """Return the answer that clearly leads in the mean of `scores_by_pass`, or `UNCLEAR`.

    Its posterior must reach `min_support`.
    """
    totals = _sum_scores(
        (answer, score / len(scores_by_pass))
        for scores in scores_by_pass
        for answer, score in scores.items()
        if answer != UNCLEAR
    )
    answer, support = max(totals.items(), key=lambda item: item[1], default=(UNCLEAR, 0.0))
    required_support = sum(
        score * _get_min_odds(answer, other) for other, score in totals.items() if other != answer
    )
    return answer if support >= max(min_support, required_support) else UNCLEAR


def _get_min_odds(answer: ParsedAnswer, competitor: ParsedAnswer) -> float:
    if answer.answer_type != "option":
        return _MIN_ODDS
    return _MIN_SELECTION_ODDS.get(competitor.answer_type, _MIN_SELECTION_ODDS["other"])


@dataclass(frozen=True)
class AnswerRecognizer:
    """Recognizes the answer to one question."""

    models: ModelBundle
    lexicon: LanguageLexicon
    transcribe_audio: Callable[[Samples, str], Awaitable[Recognition]]
    """Returns a recognition with its n-best list."""
    rank_input: Callable[[str | Recognition], Awaitable[RoutingResult]]
    route_as_request: Callable[[Samples], Awaitable[RoutingResult]]
    """Recognizes with the router's language model, and with a second pass if that is unsure."""

    async def recognize_answer(self, samples: Samples) -> RoutingResult:
        """Return the result for `samples`. Its answer is `UNCLEAR` if the hypotheses are close."""
        with contextlib.suppress(RecognizerFailed, OSError):  # The generic model then serves.
            await asyncio.shield(start_answer_model_build(self.models))
        recognition = await self.transcribe_audio(samples, ANSWER_LANGUAGE_MODEL_KEY)
        result = await self.rank_input(recognition)
        if not result.answer:
            return result
        first_scores = await self._score_alternatives(recognition, result)
        if result.answer.is_new_request or has_content(result.words, self.lexicon):
            routed = await self.route_as_request(samples)
            if routed.answer and routed.answer.is_new_request and not _is_garbled(routed, result):
                return routed
            # Both passes share their acoustic errors, so agreement does not outvote a competitor.
            for answer, score in _score_result(routed).items():
                first_scores[answer] = max(first_scores.get(answer, 0.0), score)
            result = routed if routed.answer else result
        scores = [first_scores]
        answer = decide_answer(scores, _MIN_DECISIVE_SUPPORT)
        if answer.answer_type not in ("option", "refusal") or recognition.distorted:
            second_pass, _ = await run_call_second_pass(self.models, samples, None)
            if second_pass and second_pass.words:
                scores.append(_score_result(await self.rank_input(second_pass)))
            answer = decide_answer(scores, _MIN_SUPPORT)
        return replace(result, answer=answer)

    async def _score_alternatives(
        self, recognition: Recognition, result: RoutingResult
    ) -> AnswerScores:
        """Return the scores of the n-best list of `recognition`, whose `result` is known."""
        if not recognition.alternatives:
            return _score_result(result)
        best_words, pairs = tuple(word.text for word in recognition.words), []
        for hypothesis in recognition.alternatives:
            if hypothesis.words == best_words:
                pairs.append((_get_plain_answer(result), hypothesis.posterior))
            elif hypothesis.posterior >= _MIN_HYPOTHESIS_POSTERIOR:
                alternative = await self.rank_input(" ".join(hypothesis.words))
                pairs.append((_get_plain_answer(alternative), hypothesis.posterior))
        return _sum_scores(pairs)


def _is_garbled(request: RoutingResult, first: RoutingResult) -> bool:
    """Whether `request` is only what the router's language model made of the refusal `first`."""
    may_be_urgent = request.required_options or request.response.action != "offer"
    return (
        first.answer == ParsedAnswer("refusal")
        and _compute_mean_posterior(request)
        < min(_MIN_CLEAR_POSTERIOR, _compute_mean_posterior(first))
        and not may_be_urgent
    )


def _score_result(result: RoutingResult) -> AnswerScores:
    return {_get_plain_answer(result): _compute_mean_posterior(result)}


def _compute_mean_posterior(result: RoutingResult) -> float:
    """Return the geometric mean of the word posteriors of `result`."""
    posteriors = [word.posterior for word in result.response.words]
    return float(math.prod(posteriors) ** (1 / max(len(posteriors), 1)))


def _get_plain_answer(result: RoutingResult) -> ParsedAnswer:
    """Return the answer of `result` without a new request, which only `route_as_request` makes."""
    if not result.answer or result.answer.answer_type == "request":
        return UNCLEAR
    return replace(result.answer, is_new_request=False)


def _sum_scores(pairs: Iterable[tuple[ParsedAnswer, float]]) -> AnswerScores:
    totals: defaultdict[ParsedAnswer, float] = defaultdict(float)
    for answer, score in pairs:
        totals[answer] += score
    return totals
