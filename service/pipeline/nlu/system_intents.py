"""Recognizes utterances without a topic from closed word classes, with no model."""

from collections.abc import Sequence
from typing import Literal

from callrouter.service.pipeline.nlu.lexicon import LanguageLexicon, PhraseMatch, contains_class

SystemIntent = Literal["vague", "person"]

_NO_TOPIC_CLASSES = (
    *("empty", "unspecific", "yes", "echo", "no", "negator", "puzzled", "wait", "doubt"),
    *("numbers", "ordinals", "farewell"),
)
_AGENT_CLASSES = ("person", "somebody", "speak")


def has_no_topic(words: Sequence[str], lexicon: LanguageLexicon) -> bool:
    """Return whether `words` are all topic-free in `lexicon`."""
    return all(phrase.has_class(*_NO_TOPIC_CLASSES) for phrase in lexicon.match_phrases(words))


def is_agent_request(phrases: Sequence[PhraseMatch]) -> bool:
    """Return whether `phrases` ask for a human agent."""
    return contains_class(phrases, "person") or (
        contains_class(phrases, "somebody") and contains_class(phrases, "speak")
    )


def match_system_intent(phrases: Sequence[PhraseMatch]) -> SystemIntent | None:
    """Return the system intent that `phrases` state, or None if any of them may be a topic."""
    if not all(phrase.has_class(*_NO_TOPIC_CLASSES, *_AGENT_CLASSES) for phrase in phrases):
        return None
    if is_agent_request(phrases):
        return "person"
    return None if contains_class(phrases, "speak") else "vague"
