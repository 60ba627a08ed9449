"""Finds what remains of a caller's name when the introduction was misrecognized.

"Hi, my name is Mary Miller, I'd like" may come out as "hi my is mary miller i'd like".
"""

from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.introduction import MAX_LEADING_WORDS, MIN_NAME_SCORE
from callrouter.service.redaction.redactor import RedactionResult, Redactor
from callrouter.service.redaction.triggers import load_introduction_lexicon, load_triggers

_MAX_OPENING_WORDS = MAX_LEADING_WORDS + 3  # and a name, which the recognizer may split


def find_name_remnants(
    redacted: RedactionResult, allowlist: Allowlist, redactor: Redactor
) -> frozenset[str]:
    """Return the names outside `allowlist` between the opening of `redacted` and its request."""
    words, lexicon = redacted.words, load_introduction_lexicon(redactor.language)
    has_opening = (
        redacted.introduction
        or lexicon.greetings.get_match_length(words, 0)
        or any(opener[:1] == words[:1] for opener in lexicon.explicit_openers)
    )
    if not (has_opening and redacted.confidences):  # Typed text is not misrecognized.
        return frozenset()
    starts = lexicon.request_starts.find_spans(words[: _MAX_OPENING_WORDS + 1])
    triggers = load_triggers(redactor.language)
    return frozenset(
        word
        for word in words[: starts[-1].start if starts else 0]
        if word.isalpha() and word not in allowlist.words and not triggers.is_listed_word(word)
        if redactor.name_classifier.score_word(word) >= MIN_NAME_SCORE
    )
