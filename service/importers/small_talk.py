"""Detects chatbot intents, such as small talk, that are not routing destinations."""

import re
from collections.abc import Container, Sequence

from callrouter.service.importers.rows import Row
from callrouter.service.languages import LANGUAGES, load_language_data

SAMPLE_SIZE = 50
MIN_SMALL_TALK_FRACTION = 0.6

_PREBUILT = re.compile(r"prebuilt components?\b")
_SMALL_TALK_NAME = re.compile(
    r"(small ?talk|chit ?chat|out of scope|nlu fallback|bot challenge)\b.*"
    r"|(default )?(greet(ing)?s?|hello|welcome|(good ?)?bye|thanks?( you)?|affirm|deny|yes|no"
    r"|confirm(ation)? (yes|no)|mood \w+|react \w+|fallback|negative|restart|repeat"
    r"|inform|enter data)( intent)?"
)
_SMALL_TALK_WORDS = {
    word
    for language in LANGUAGES
    for word in load_language_data(language, "import")["small_talk_words"].split()
}


def suggest_exclusions(rows: Sequence[Row], existing_names: Container[str]) -> dict[str, str]:
    """Return a reason to exclude each unsuitable destination in `rows`, except `existing_names`."""
    texts: dict[str, list[str]] = {}
    for row in rows:
        texts.setdefault(row.destination, []).append(row.text)
    reasons = {
        name: _get_exclusion_reason(name, examples)
        for name, examples in texts.items()
        if name not in existing_names
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _get_exclusion_reason(name: str, texts: Sequence[str]) -> str | None:
    """Return why `name` or `texts` match small talk or a Rasa or Dialogflow template, or None."""
    title = " ".join(re.findall(r"[^\W_]+", name.casefold()))
    if _PREBUILT.match(title):
        return "It belongs to one of Dialogflow's prebuilt components."
    sample = [set(re.findall(r"\w+", text.casefold())) for text in texts[:SAMPLE_SIZE] if text]
    small_talk_count = sum(words <= _SMALL_TALK_WORDS for words in sample)
    if _SMALL_TALK_NAME.fullmatch(title) or (
        sample and small_talk_count >= MIN_SMALL_TALK_FRACTION * len(sample)
    ):
        return "It looks like small talk or an answer, not a reason to call."
    return None
