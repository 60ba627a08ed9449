"""Detects PII that is visible only in written form, before text normalization.

"Zebrafish7!" is recognizable as a password, but "zebrafish seven" is not.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.languages.phrases import fold_accents
from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.cues import contains_cue
from callrouter.service.redaction.token_sequence import MASK, TRIGGER_WINDOW
from callrouter.service.redaction.triggers import load_triggers

MIN_PASSWORD_LENGTH = 5  # an operator's shorter tokens are names, such as "2FA" and "PS5"

_QUOTES = "\"'«»“”„\u2018\u2019"
_PUNCTUATION = ".,;:!?¿¡()[]" + _QUOTES
_LABEL_END = re.compile(r"\s?(=|:(?=\s|[^\W\d]++(?!\S)))")
_EMAIL_ADDRESS = re.compile(r"\w@\w[\w-]*+\.\w")
_INNER_SYMBOL = re.compile(r"[^\W\d_][!#$%*@^_~][^\W\d_]")
# Only scripts that separate words with spaces: elsewhere a token is a whole sentence.
_LETTER = re.compile(r"[a-z\u0370-\u052f]")
_NUMBER_WITH_SUFFIX = re.compile(r"\W?\d[\d.,:]*+-?([a-z]++)(?:(?<=h)\d\d|-[a-z-]++)?")


def tokenize_text(text: str, language: str) -> list[str]:
    """Return the spoken-form words of `text`, unredacted. A lone `MASK` is kept."""
    return _normalize_tokens(_split_tokens(text), language)


def tokenize_caller_text(text: str, language: str, allowlist: Allowlist) -> list[str]:
    """Return the spoken-form words of `text`, with `MASK` for what is sensitive.

    That includes a token that mixes letters with digits or symbols, unless it is in `allowlist`.
    """

    def is_sensitive(token: str) -> bool:
        is_mixed = _is_alphanumeric(token, language) or bool(_INNER_SYMBOL.search(token))
        return is_mixed and not allowlist.contains_phrase(normalize_text(token, language))

    return _mask_tokens(text, language, is_sensitive)


def tokenize_example_text(text: str, language: str) -> list[str]:
    """Return the spoken-form words of an operator's `text`, with `MASK` for what is sensitive.

    Near a cue, that includes a long token that mixes letters and digits.
    """
    has_cue = contains_cue(tokenize_text(text, language), (), language)

    def is_sensitive(token: str) -> bool:
        return has_cue and len(token) >= MIN_PASSWORD_LENGTH and _is_alphanumeric(token, language)

    return _mask_tokens(text, language, is_sensitive)


def _split_tokens(text: str) -> list[str]:
    """Return the tokens of `text`. A colon stays with its label, although French sets it apart."""
    return _LABEL_END.sub(r"\1 ", text).split()


def _mask_tokens(text: str, language: str, is_sensitive: Callable[[str], bool]) -> list[str]:
    """Return the words of `text`, with `MASK` for addresses, labelled values and `is_sensitive`."""
    tokens = _split_tokens(text)
    indices = set(_find_labelled_values(tokens, language))
    for index, token in enumerate(token.strip(_PUNCTUATION) for token in tokens):
        if _EMAIL_ADDRESS.search(token) or is_sensitive(token):
            indices.add(index)
    return _normalize_tokens([MASK if i in indices else t for i, t in enumerate(tokens)], language)


def _normalize_tokens(tokens: Sequence[str], language: str) -> list[str]:
    words: list[str] = []
    for is_mask, run in groupby(tokens, lambda token: token.strip(_PUNCTUATION) == MASK):
        text = " ".join(run)
        words += [MASK] * len(text.split()) if is_mask else normalize_text(text, language)
    return words


def _find_labelled_values(tokens: Sequence[str], language: str) -> Iterator[int]:
    """Yield the index of X in "password: X", a final "password, X" and "password is 'X'"."""
    triggers = load_triggers(language)
    words = [fold_accents(token.strip(_PUNCTUATION + "=")) for token in tokens]
    for cue in triggers.credentials.find_spans(words):
        for index in range(cue.stop, min(cue.stop + TRIGGER_WINDOW, len(tokens))):
            separators = ":=," if index == len(tokens) - 1 else ":="
            is_labelled = index == cue.stop and tokens[index - 1][-1] in separators
            is_quoted = tokens[index][0] in _QUOTES and words[index - 1] in triggers.linking_words
            if (is_labelled or is_quoted) and not triggers.is_listed_word(words[index]):
                yield index


def _is_alphanumeric(token: str, language: str) -> bool:
    """Return whether `token` mixes letters and digits, and is not a quantity such as "10am"."""
    if not any(map(str.isdigit, token)):
        return False
    folded = fold_accents(unicodedata.normalize("NFKC", token))
    if not _LETTER.search(folded):
        return False
    triggers, match = load_triggers(language), _NUMBER_WITH_SUFFIX.fullmatch(folded)
    return not (match and (match[1] in triggers.units or match[1] in triggers.number_suffixes))
