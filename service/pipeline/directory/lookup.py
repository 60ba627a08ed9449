"""Decides whether an utterance asks for a named person, and for whom.

The router's language model knows few names, and turns the others into its own topic words. So
doubtful speech is decoded again with a grammar of names, and a detector weighs both results.
"""

from functools import partial
from statistics import fmean
from typing import NamedTuple

from callrouter.asr.recognition import Samples
from callrouter.service.domain.directory import Person
from callrouter.service.domain.errors import Unavailable
from callrouter.service.languages.phrases import fold_accents
from callrouter.service.pipeline.directory import text_lookup
from callrouter.service.pipeline.directory.grammar import build_name_grammar, has_common_names
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.mentions import MAX_REQUEST_WORDS, look_up_mention
from callrouter.service.pipeline.directory.name_hypotheses import (
    NameHypothesis,
    parse_hypotheses,
    select_people,
)
from callrouter.service.pipeline.directory.name_request import (
    NameRequest,
    find_name_request,
    has_introduction_marker,
)
from callrouter.service.pipeline.directory.request_detector import (
    compute_features,
    is_person_request,
)
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.pipeline.second_pass import MIN_RANKING_CONFIDENCE
from callrouter.service.pipeline.shared_models import (
    start_shared_model_build,
    wait_for_registration,
)
from callrouter.service.redaction.introduction import MIN_NAME_SCORE
from callrouter.service.redaction.triggers import load_introduction_lexicon

UNLISTED_NAMES_KEY = "(names)"
"""The key of the grammar for routers without a directory."""
MIN_CLEAR_WORD_CONFIDENCE = 0.85
"""A mean word confidence. A name that is misrecognized as a topic seldom reaches it."""


class NameEvidence(NamedTuple):
    hypotheses: list[NameHypothesis]
    """Those that ask for someone by name, best first. Empty if the audio was not decoded."""
    text_people: list[Person] | None
    """The result of `look_up_text` for the first pass."""
    is_own_name: bool = False
    """Whether the audio has a name only as an introduction."""


async def look_up_people(
    pipeline: Pipeline, index: DirectoryIndex, result: RoutingResult, expects_name: bool = False
) -> list[Person] | None:
    """Return the people in `index` whom the utterance of `result` may ask for, best first.

    The list is empty if it asks for someone else by name. None means that it names nobody.
    """
    evidence = await collect_evidence(pipeline, index, result, expects_name)
    if evidence.is_own_name:
        return None
    if not evidence.hypotheses:
        people = evidence.text_people
    elif is_person_request(compute_features(pipeline, index, result, evidence.hypotheses)):
        people = select_people(evidence.hypotheses, index) or evidence.text_people or []
    else:
        people = None
    if people is None and result.record.confidence < MIN_RANKING_CONFIDENCE:
        return await look_up_mention(pipeline, index, result)
    return people


async def collect_evidence(
    pipeline: Pipeline, index: DirectoryIndex, result: RoutingResult, expects_name: bool = False
) -> NameEvidence:
    """Return what the words of `result` and, where they leave doubt, its audio say of a name."""
    request = find_name_request(
        result.words, index.language, bool(result.introduction), expects_name
    )
    people = (
        await text_lookup.look_up_text(pipeline, index, request, result.record) if request else None
    )
    samples = _select_audio(pipeline, result, request)
    if samples is None or not (grammar_key := await _get_grammar_key(pipeline, index)):
        return NameEvidence([], people)
    try:
        recognition = await pipeline.transcribe_audio(samples, grammar_key, n_best=True)
    except Unavailable:
        return NameEvidence([], people)
    hypotheses = list(parse_hypotheses(recognition.alternatives))
    requests = [each for each in hypotheses if each.is_request]
    return NameEvidence(requests, people, is_own_name=bool(hypotheses) and not requests)


async def _get_grammar_key(pipeline: Pipeline, index: DirectoryIndex) -> str | None:
    if index.directory.people or not has_common_names(index.language):
        return index.grammar_key
    build_grammar = partial(build_name_grammar, index)
    build = start_shared_model_build(pipeline.models, UNLISTED_NAMES_KEY, build_grammar)
    await wait_for_registration(build)
    return UNLISTED_NAMES_KEY


def _select_audio(
    pipeline: Pipeline, result: RoutingResult, request: NameRequest | None
) -> Samples | None:
    """Return the audio to decode with the grammar of names, or None if the first pass suffices."""
    language, introduction = pipeline.models.language, result.introduction
    # Only a recognizer that outputs phones can compile a grammar.
    if not (result.response.phones or introduction):
        return None
    if request and (request.has_cue or request.title):
        is_topic = text_lookup.is_router_title(request, pipeline.allowlist, language)
        return None if is_topic else result.samples_without_introduction
    all_words = [*(introduction.text.split() if introduction else ()), *result.words]
    is_own_name = (
        introduction and has_introduction_marker(all_words, language)
    ) or _has_name_after_opener(pipeline, result)
    if is_own_name or len(all_words) > MAX_REQUEST_WORDS or _is_clear_topic(result):
        return None
    return result.unredacted_samples  # "this is Ann Lee" may be "is Ann Lee in", misrecognized


def _has_name_after_opener(pipeline: Pipeline, result: RoutingResult) -> bool:
    """Return whether `result` has an introduction that redaction left: "hi Bo, I'm Ann Lee"."""
    words = list(map(fold_accents, result.words))
    openers = load_introduction_lexicon(pipeline.models.language).ambiguous_openers
    classifier = pipeline.models.preprocessor.redactor.name_classifier
    return any(
        classifier.score_word(words[opener.stop]) >= MIN_NAME_SCORE
        for opener in openers.find_spans(words[:-1])
    )


def _is_clear_topic(result: RoutingResult) -> bool:
    """Return whether the first pass is sure enough of a topic to save the second decoding."""
    word_confidence = fmean([word.confidence for word in result.response.words] or [0])
    return text_lookup.is_routed(result.record) and word_confidence > MIN_CLEAR_WORD_CONFIDENCE
