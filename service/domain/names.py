"""Validated string types for names and other short user input."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from callrouter.service.domain import limits

ROUTER_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def _validate_printable(text: str) -> str:
    # These characters are invalid in XML, and terminals interpret them as control codes.
    if any(unicodedata.category(char) == "Cc" or char in "\ufffe\uffff" for char in text):
        raise ValueError("must not hold control characters or line breaks")
    return text


def _normalize_name(text: str) -> str:
    if text in {".", ".."}:
        raise ValueError("must not be '.' or '..', which browsers drop from an address")
    return unicodedata.normalize("NFC", text)


def compute_name_key(name: str) -> str:
    """Return a key for `name` that ignores case, word separators and surrounding punctuation."""
    letters = unicodedata.normalize("NFKC", name).casefold().strip(" .,;:!?")
    return " ".join(re.sub("[_-]", " ", letters).split()) or name


RouterName = Annotated[str, StringConstraints(pattern=ROUTER_NAME_PATTERN)]
SingleLineText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=500),
    AfterValidator(_validate_printable),
]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MAX_NAME_LENGTH),
    AfterValidator(_validate_printable),
    AfterValidator(_normalize_name),
]
