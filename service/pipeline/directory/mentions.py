"""Finds a request for a person in a wording that the lexicon lacks: "is this Ann Lee's line".

With "someone" in place of the name, such a request has no topic, whereas "pay someone" keeps its
own. So the router itself tells the two apart.
"""

from collections.abc import Sequence
from statistics import fmean

from callrouter.service.domain.directory import Person
from callrouter.service.languages.phrases import fold_accents
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.lexicon import (
    list_spoken_phrases,
    load_directory_lexicon,
)
from callrouter.service.pipeline.directory.name_request import NameRequest
from callrouter.service.pipeline.directory.text_lookup import look_up_text
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.pipeline.second_pass import MIN_WORD_CONFIDENCE
from callrouter.service.redaction.introduction import MIN_NAME_SCORE
from callrouter.service.redaction.triggers import load_introduction_lexicon, load_triggers

MAX_REQUEST_WORDS = 14
"""A longer utterance is a story, in which a name without a cue is seldom the request."""


async def look_up_mention(
    pipeline: Pipeline, index: DirectoryIndex, result: RoutingResult
) -> list[Person] | None:
    """Return what `look_up_people` does, for a full name anywhere in the words of `result`."""
    words, run = list(map(fold_accents, result.words)), pipeline.models.run_in_executor
    if len(words) > MAX_REQUEST_WORDS or not (
        span := await run(_find_name, pipeline, index, words)
    ):
        return None
    if _may_be_own_name(words, span, index.language) or _has_doubtful_context(result, span):
        return None
    [placeholder] = list_spoken_phrases(index.language, "placeholder")
    text = " ".join([*result.words[: span.start], *placeholder, *result.words[span.stop :]])
    reason = (await pipeline.route_utterance(text)).response.reason
    if reason not in ("person", "vague", "off_topic"):
        return None
    request = NameRequest(result.words, span, title=(), has_cue=False)
    if people := await look_up_text(pipeline, index, request, result.record):
        return people
    if reason == "off_topic":  # The name may be anyone's: "play songs by Ann Lee".
        return None
    return [] if await run(_is_name, pipeline, words[span.start : span.stop]) else None


def _find_name(pipeline: Pipeline, index: DirectoryIndex, words: Sequence[str]) -> range | None:
    """Return the span of the first two content `words` that start with a first name."""
    function_words, topic_words = load_triggers(index.language).function_words, pipeline.allowlist
    for start in range(len(words) - 1):
        pair = words[start : start + 2]
        if any(word in function_words or not word[0].isalpha() for word in pair):
            continue
        if not topic_words.words.issuperset(pair) and (
            pair[0] in index.first_names or _is_name(pipeline, pair[:1])
        ):
            return range(start, start + 2)
    return None


def _is_name(pipeline: Pipeline, words: Sequence[str]) -> bool:
    """Return whether `words` are no words of the router, and on average resemble names."""
    scores = map(pipeline.models.preprocessor.redactor.name_classifier.score_word, words)
    return pipeline.allowlist.words.isdisjoint(words) and fmean(scores) >= MIN_NAME_SCORE


def _has_doubtful_context(result: RoutingResult, span: range) -> bool:
    """Return whether the words around the name at `span` may be a misrecognized introduction."""
    name_words = result.words[span.start : span.stop]
    confidences = [each.confidence for each in result.response.words if each.word not in name_words]
    return fmean(confidences or [1]) < MIN_WORD_CONFIDENCE


def _may_be_own_name(words: Sequence[str], span: range, language: str) -> bool:
    """Return whether the name at `span` follows a phrase that names its bearer: "it's under"."""
    lexicon, introductions = load_directory_lexicon(language), load_introduction_lexicon(language)
    openers = lexicon.naming_phrases, introductions.ambiguous_openers
    return (
        any(each.stop == span.start for phrases in openers for each in phrases.find_spans(words))
        or bool(lexicon.name_nouns.find_spans(words))
        or bool(introductions.closers.get_match_length(words, span.stop))
    )
