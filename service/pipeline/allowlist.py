"""Builds a router's redaction allowlist from its examples and configuration."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.adaptation import get_configured_sentences
from callrouter.service.pipeline.nlu.example_cache import get_router_lexicon
from callrouter.service.redaction import Allowlist, find_allowlisted_numbers

EMERGENCY_NUMBERS = ("911", "999", "112")


def build_allowlist(
    examples: Iterable[Record], example_numbers: Iterable[str], config: Config, language: str
) -> Allowlist:
    """Return the allowlist of `example_numbers` and of the text of `examples` and `config`.

    It includes the NLU lexicon, so that a cue hides no emergency and no request for an agent.
    """
    configured = get_configured_sentences(config, language)
    has_priority = any(each.priority for each in config.destinations.values())
    numbers = chain(
        example_numbers,
        *(find_allowlisted_numbers(words, language) for words in configured),
        EMERGENCY_NUMBERS if has_priority else (),
    )
    lexicon = get_router_lexicon(config, language)
    lexicon_phrases = chain(*lexicon.classes.values(), *lexicon.prototypes.values())
    sentences = chain(configured, (record.words for record in examples), lexicon_phrases)
    allowlist = Allowlist.from_sentences(sentences, numbers)
    return replace(allowlist, has_router_words=bool(config.destinations))
