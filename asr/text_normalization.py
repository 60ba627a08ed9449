"""Text normalization to spoken form, so that typed text and transcripts compare equal."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby, islice

from num2words import CONVERTER_CLASSES, num2words

_MAX_COMBINING_MARKS = 8
"""Unicode normalization sorts combining marks in quadratic time; no script needs more."""

_MAX_AMOUNT_DIGITS = 9
"""A longer number is treated as an identifier and read digit by digit."""

_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
_SIGN = f"[{''.join(_CURRENCIES)}]"
_SYMBOLS = str.maketrans(
    {"%": " percent ", "&": " and ", "@": " at ", "+": " plus "}
    | {sign: f" {names[1]} " for sign, names in _CURRENCIES.items()}
)
_SYMBOL_NAMES = {
    language: dict(zip("€$%@,.", names, strict=True))
    for language, names in {
        "es": ("euros", "dólares", "por ciento", "arroba", "coma", "punto"),
        "fr": ("euros", "dollars", "pour cent", "arobase", "virgule", "point"),
        "de": ("euro", "dollar", "prozent", "at", "komma", "punkt"),
    }.items()
}
_SCALES = {"k": "thousand"} | dict.fromkeys(("m", "mm", "mn", "mil"), "million")
_SCALES |= dict.fromkeys(("b", "bn"), "billion") | dict.fromkeys(("t", "tn"), "trillion")
_SCALE = "|".join([*_SCALES, *dict.fromkeys(_SCALES.values())])
_SPELLINGS = {"ok": "okay", "mr": "mister", "mrs": "missus"}

# Every repetition is bounded or possessive, so that matching stays linear.
_AMOUNT = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,2}(?!,?\d)|\d{1,9}+(?!\d))(?:\.\d++)?"
_ENGLISH_NUMBER = re.compile(
    rf"""
      (?P<sign>{_SIGN})\ ?(?P<price>{_AMOUNT})
        (?:\ ?(?P<scale>{_SCALE})(?![\w'-]))?(?:\ (?:dollar|pound|euro)s?\b)?
    | (?P<price_first>{_AMOUNT})(?P<scale_first>{_SCALE})?\ ?(?P<sign_last>{_SIGN})(?!\d)
    | (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?![\d:])(?P<half>\ ?[ap]m\b)?
    | (?P<rank>\d{{1,4}})(?:st|nd|rd|th)\b
    | (?P<code>\d++(?:(?:\)?[ -]|[./])\d++){{2,}}+|\d{{3,}}+[ -]\d{{3,}}+)
    | (?P<plan>[1-9]0[1-9])(?=[a-z]\b|\ ?\([a-z]\))
    | (?P<year>(?:19|20)\d\d)(?![.,]?\d)
    | (?P<amount>{_AMOUNT})
    | (?P<digits>\d++)
    """,
    re.VERBOSE,
)
# Spanish, French and German write "1.250,75 €" or "1 250,75 €".
_CONTINENTAL_NUMBER = re.compile(
    r"""
      (?<![\d,.])(?<!\d\ )(?P<whole>[1-9]\d{0,2}(?:[.\ ]\d{3}){1,2}|\d{1,9}+)
        (?:,(?P<decimals>\d{1,2}+))?(?=\ ?(?:[€$%]|euro|do\u0301?l))
    | (?P<rank>[1-9]\d?)(?:er|e\u0300?me|e)\b
    | (?<!\d[\ -])(?P<year>(?:19|20)\d\d)(?![\ -]?\d)
    | (?P<digits>\d++)
    | (?P<sign>[€$%@])
    """,
    re.VERBOSE,
)
# A dash after a word or number is a hyphen or a range, and one before a space is punctuation.
_MINUS = re.compile(rf"(?<![^\s(:=])(?<!\d\ )(?:-(?={_SIGN}?\d)|({_SIGN})-(?=\d))")
_ADDRESS = re.compile(r"(?<!\S)[^\s@]++@\S++")
_INITIALS = re.compile(r"\b[a-z](?:\.[a-z]\b)++")


def normalize_text(text: str, language: str = "en") -> list[str]:
    """Return `text` as lower-case words of `language`, with no digits and only inner apostrophes.

    >>> normalize_text("I paid $20 on the 3rd.")
    ['i', 'paid', 'twenty', 'dollars', 'on', 'the', 'third']

    Spanish, French and German amounts and years are read too. In any other language, numbers are
    spelled and symbols are dropped.
    """
    language = language.replace("_", "-").partition("-")[0].lower()
    text = _normalize_unicode(text)
    dot = f" {_SYMBOL_NAMES.get(language, {}).get('.', 'dot')} "
    text = _ADDRESS.sub(lambda match: match[0].rstrip(".").replace(".", dot), text)
    if language in _SYMBOL_NAMES:
        return _split_words(
            _CONTINENTAL_NUMBER.sub(
                lambda m: f" {_verbalize_continental_number(m, language)} ", text
            )
        )
    if language != "en":
        return _split_words(
            re.sub(r"\d+", lambda match: f" {_verbalize_integer(match[0], language)} ", text)
        )
    text = _INITIALS.sub(lambda match: match[0].replace(".", ""), text)
    text = _MINUS.sub(r"minus \1", text)
    text = _ENGLISH_NUMBER.sub(lambda match: f" {_verbalize_english_number(match)} ", text)
    return [_SPELLINGS.get(word, word) for word in _split_words(text.translate(_SYMBOLS))]


def has_number_words(language: str) -> bool:
    """Return whether numbers can be spelled in `language`. Otherwise English is used."""
    return language in CONVERTER_CLASSES


def _normalize_unicode(text: str) -> str:
    """Return `text` in lower-case NFKD, with canonical digits, apostrophes, dashes and spaces."""
    if not text.isascii():
        runs = groupby("".join(map(_normalize_character, text)), key=_is_mark)
        text = "".join(
            "".join(islice(run, _MAX_COMBINING_MARKS if marks else None)) for marks, run in runs
        )
    return " ".join(text.lower().replace("`", "'").split())


def _normalize_character(character: str) -> str:
    if character in "\u2018\u2019\u02bc\u00b4":
        return "'"
    if character.isdigit():
        return str(unicodedata.digit(character))
    category = unicodedata.category(character)
    if category == "Cf":  # invisible: joiners, soft hyphens, direction marks
        return ""
    if category == "Pd" or character == "\u2212":
        return "-"
    return unicodedata.normalize("NFKD", character).replace("\u02bc", "'")


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _split_words(text: str) -> list[str]:
    kept = [" "]
    for character in text:
        belongs_to_a_letter = (character == "'" or _is_mark(character)) and kept[-1] not in " '"
        kept.append(character if character.isalpha() or belongs_to_a_letter else " ")
    return [word.rstrip("'") for word in unicodedata.normalize("NFC", "".join(kept)).split()]


def _verbalize_english_number(match: re.Match[str]) -> str:
    if sign := match["sign"] or match["sign_last"]:
        scale = match["scale"] or match["scale_first"]
        return _verbalize_money(match["price"] or match["price_first"], scale, sign)
    if plan := match["plan"]:  # "401k"
        return f"{_spell_number(int(plan[0]))} oh {_spell_number(int(plan[2]))}"
    if match["hour"]:
        return _verbalize_time(int(match["hour"]), int(match["minute"]), match["half"])
    if match["rank"]:
        return _spell_number(int(match["rank"]), to="ordinal")
    if match["year"]:
        return _spell_number(int(match["year"]), to="year")
    if amount := match["amount"]:
        return _verbalize_integer(amount) if amount.isdigit() else _verbalize_decimal(amount)
    return _verbalize_digits(match[0])


def _verbalize_continental_number(match: re.Match[str], language: str) -> str:
    names = _SYMBOL_NAMES[language]
    if whole := match["whole"]:
        amount = _spell_number(int(re.sub(r"\D", "", whole)), language)
        decimals = (match["decimals"] or "").strip("0") and match["decimals"]
        return (
            f"{amount} {names[',']} {_verbalize_integer(decimals, language)}"
            if decimals
            else amount
        )
    if rank := match["rank"]:
        return _spell_number(int(rank), language, "ordinal")
    if year := match["year"]:
        return _spell_number(int(year), language, "year")
    return names[match["sign"]] if match["sign"] else _verbalize_integer(match["digits"], language)


def _verbalize_money(amount: str, scale: str | None, sign: str) -> str:
    unit, units, cent, cents = _CURRENCIES[sign]
    if scale:
        return f"{_verbalize_decimal(amount)} {_SCALES.get(scale, scale)} {units}"
    whole, _, fraction = amount.replace(",", "").partition(".")
    if len(fraction) > 2:
        return f"{_verbalize_decimal(amount)} {units}"
    major_units, minor_units = int(whole), int(fraction.ljust(2, "0"))
    parts = []
    if major_units or not minor_units:
        parts += [_spell_number(major_units), unit if major_units == 1 else units]
    if minor_units:
        parts += [_spell_number(minor_units), cent if minor_units == 1 else cents]
    return " ".join(parts)


def list_digit_words(language: str) -> list[str]:
    """Return the words with which digits are said one by one in `language`."""
    digits = [_spell_number(digit, language) for digit in range(10)]
    return [*digits, "oh"] if language == "en" else digits


def _verbalize_time(hour: int, minute: int, meridiem: str | None) -> str:
    if minute == 0:
        return f"{_spell_number(hour)} " + (meridiem or "o'clock")
    return (
        f"{_spell_number(hour)} {'oh' if minute < 10 else ''} {_spell_number(minute)} "
        f"{meridiem or ''}"
    )


def _verbalize_decimal(amount: str) -> str:
    whole, _, fraction = amount.replace(",", "").partition(".")
    return _spell_number(int(whole)) + (f" point {_verbalize_digits(fraction)}" if fraction else "")


def _verbalize_integer(digits: str, language: str = "en") -> str:
    """Return `digits` as a cardinal if short or round, else digit by digit (a PIN or an id)."""
    is_round = len(digits) <= _MAX_AMOUNT_DIGITS and len(digits.rstrip("0")) <= 2
    if digits[0] != "0" and (len(digits) <= 3 or is_round):
        return _spell_number(int(digits), language)
    return _verbalize_digits(digits, language)


def _verbalize_digits(text: str, language: str = "en") -> str:
    return " ".join(_spell_number(int(digit), language) for digit in text if digit.isdigit())


@lru_cache(maxsize=4096)
def _spell_number(number: int, language: str = "en", to: str = "cardinal") -> str:
    if not has_number_words(language):
        language = "en"
    words: str = num2words(number, lang=language, to=to)
    # "And" would split one number into two runs of number words.
    return _normalize_unicode(words).replace(" and ", " ")
