"""Decides from its words whether an utterance asks for a named person, and for whom."""

from collections.abc import Iterable, Sequence

from callrouter.service.domain.directory import Person
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.directory.index import (
    DirectoryIndex,
    NameMatch,
    select_close_people,
)
from callrouter.service.pipeline.directory.lexicon import load_directory_lexicon
from callrouter.service.pipeline.directory.name_request import NameRequest
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.introduction import MIN_NAME_SCORE
from callrouter.service.redaction.triggers import load_triggers

MIN_CUED_SCORE, MIN_UNCUED_SCORE = -4.0, -1.0
MAX_UNROUTED_CONFIDENCE = 0.5
"""Up to this routing confidence, words that follow a cue and are no topic count as a name."""


async def look_up_text(
    pipeline: Pipeline, index: DirectoryIndex, request: NameRequest, record: Record
) -> list[Person] | None:
    """Return what `look_up_people` does, from the words and phones of `record` alone."""
    language, run = pipeline.models.language, pipeline.models.run_in_executor
    is_topic = _is_topic(request, pipeline.allowlist, language)
    if _starts_with_topic(request, index, pipeline.allowlist):
        return None
    if index.directory.people and (request.has_cue or not is_topic):
        # Without a grammar the recognizer may still be loading, and text must not wait for it.
        lexicon = await pipeline.get_pronunciations(request.words if index.grammar_key else ())
        matches = await run(index.match_name, request, lexicon, record.phones)
        if people := _select_people(request, matches, is_topic):
            return people
    if is_topic:
        return None
    if (
        not is_routed(record)
        and request.has_cue
        and not _starts_with_function_word(request, language)
    ):
        return []
    return [] if await run(_is_personal_name, request, pipeline) else None


def is_routed(record: Record) -> bool:
    """Return whether `record` has a likely topic. An off-topic one can have a likely option too."""
    return record.reason != "off_topic" and record.confidence > MAX_UNROUTED_CONFIDENCE


def _select_people(
    request: NameRequest, matches: Sequence[NameMatch], is_topic: bool
) -> list[Person]:
    """Return the people of `matches` who fit `request` well enough to be offered.

    If its words also make a topic (`is_topic`), only a full name counts.
    """
    threshold = MIN_CUED_SCORE if request.has_cue or request.title else MIN_UNCUED_SCORE
    # A surname must not offer Mary Snow to a caller who wants John Snow, or help with the snow.
    is_surname_expected = request.title or (request.has_cue and len(request.name_span) == 1)
    allows_surname = is_surname_expected and not is_topic
    scores = {
        match.person: match.score
        for match in matches
        if match.score >= threshold and (allows_surname or not match.is_surname)
    }
    return select_close_people(scores, max(scores.values(), default=0))


def _starts_with_topic(request: NameRequest, index: DirectoryIndex, allowlist: Allowlist) -> bool:
    """Return whether a word of the router precedes a full name without a cue: "pay Ann Lee"."""
    first_word, *other_words = request.name_words
    return (
        not (request.has_cue or request.title)
        and len(other_words) > 1
        and first_word in allowlist.words
        and first_word not in index.first_names
    )


def _are_topic_words(words: Iterable[str], allowlist: Allowlist, language: str) -> bool:
    function_words = load_triggers(language).function_words
    return all(word in allowlist.words or word in function_words for word in words)


def _starts_with_function_word(request: NameRequest, language: str) -> bool:
    return request.name_words[0] in load_triggers(language).function_words


def is_router_title(request: NameRequest, allowlist: Allowlist, language: str) -> bool:
    """Return whether the router's own text has the name of `request` after a title.

    An example with "Doctor Patel" also explains "Dr. Patel".
    """
    lexicon = load_directory_lexicon(language)
    titles = (*lexicon.titles, *lexicon.personal_titles) if request.title else ()
    return any(allowlist.contains_phrase([*title, request.name_words[0]]) for title in titles)


def _is_topic(request: NameRequest, allowlist: Allowlist, language: str) -> bool:
    """Return whether the router's own text or function words explain the supposed name."""
    if not request.title:
        return _are_topic_words(request.name_words, allowlist, language)
    is_noun_phrase = _starts_with_function_word(request, language)
    return is_noun_phrase or is_router_title(request, allowlist, language)


def _is_personal_name(request: NameRequest, pipeline: Pipeline) -> bool:
    """Return whether `request` asks for a person by name, without the evidence of a directory."""
    language = pipeline.models.language
    is_personal = load_directory_lexicon(language).personal_titles.find_spans(request.title)
    is_one_word = len(request.name_span) == 1
    # No single sign suffices: "doctor appointment", "MS Word is broken".
    if request.title and bool(is_personal) + request.has_cue + is_one_word >= 2:
        return True
    if not (request.title or request.has_cue) or _starts_with_function_word(request, language):
        return False
    classifier = pipeline.models.preprocessor.redactor.name_classifier
    return classifier.score_word(request.name_words[0]) >= MIN_NAME_SCORE
