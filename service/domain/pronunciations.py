"""Validated types for the operator's pronunciation lexicon."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from callrouter.asr.recognition import CMU_PHONES, parse_phones
from callrouter.service.domain import limits
from callrouter.service.domain.names import Name, SingleLineText


def _require_alphanumeric(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError(f"{text!r} has no word in it")
    return text


def _validate_pronunciation(pronunciation: str) -> str:
    phones = parse_phones(pronunciation)
    if phones is None and "/" in pronunciation:
        raise ValueError("phones go between two slashes, as in /OW Z EH M P IH K/")
    for phone in phones or ():
        if phone not in CMU_PHONES.split() and not re.fullmatch(r"P\d{1,3}", phone):
            raise ValueError(f"{phone} is no phone. They are {CMU_PHONES}, without stress marks")
    if len(phones or pronunciation) > limits.MAX_PRONUNCIATION_LENGTH:
        raise ValueError(f"at most {limits.MAX_PRONUNCIATION_LENGTH} phones or letters are allowed")
    return _require_alphanumeric(pronunciation)


LexiconPhrase = Annotated[Name, AfterValidator(_require_alphanumeric)]
PronunciationVariants = Annotated[
    list[Annotated[SingleLineText, AfterValidator(_validate_pronunciation)]],
    Field(max_length=limits.MAX_PRONUNCIATION_VARIANTS),
]
PronunciationSettings = Annotated[
    dict[LexiconPhrase, PronunciationVariants], Field(max_length=limits.MAX_PRONUNCIATION_ENTRIES)
]
