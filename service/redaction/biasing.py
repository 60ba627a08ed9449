"""Language model biasing towards the words that redaction depends on."""

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.redaction.triggers import load_triggers


def build_trigger_sentences(language: str) -> list[list[str]]:
    """Return the trigger phrases of `language`, and all digit pairs in its second language."""
    triggers = load_triggers(language)
    digits = [normalize_text(str(digit), triggers.second_language)[0] for digit in range(10)]
    pairs = [[word for other in digits for word in (digit, other)] for digit in digits]
    return [phrase.split() for phrase in triggers.biasing_phrases.split(",")] + pairs
