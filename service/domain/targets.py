"""Parsing and validation of transfer targets: numbers, SIP URIs, queues and Twilio clients."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Annotated

import phonenumbers
from pydantic import AfterValidator

from callrouter.service.domain.names import SingleLineText

_URI_PARAMETERS_PATTERN = r"(?:;[\w-]+(?:=[\w+.:*#%-]+)?)*"
_ADDRESS_PATTERNS = {
    "tel": rf"\+?[0-9*#]{{1,24}}{_URI_PARAMETERS_PATTERN}",
    "sip": (
        rf"(?:[\w+.*#%!~'-]+{_URI_PARAMETERS_PATTERN}@)?[\w.:\[\]-]+"
        rf"{_URI_PARAMETERS_PATTERN}(?:\?[\w=&%+.-]+)?"
    ),
    "queue": r"[\w +*#@.:-]{1,64}",
    "client": r"[\w.@+-]+",
}
_ADDRESS_PATTERNS["sips"] = _ADDRESS_PATTERNS["sip"]

# `phonenumbers` would also accept surrounding words, and dial letters as keypad digits.
_WRITTEN_NUMBER = re.compile(
    r"(?P<number>\(?\+?[0-9*#(). \u2010-\u2015\u2212-]+?)"
    r"(?:(?:,? ?(?:x|ext\.?|extension)|(?<=[0-9]{3}) #) ?(?P<extension>[0-9]+))?",
    re.IGNORECASE,
)
_SCIENTIFIC_NOTATION = re.compile(r"(tel:)?\+?\d+([.,]\d+e\+?|e\+)\d+", re.IGNORECASE)
_INTERNATIONAL_NUMBER = re.compile(r"\+[0-9]+")


def strip_zero_fraction(text: str) -> str:
    """Return `text` without the ".0" that pandas and spreadsheets append to an integer."""
    # After fewer than 7 digits, more zeros may be a digit group: "4.000" or "555.0000".
    return re.sub(r"^(\+?[0-9]+)(?:[.,]00?|(?<=[0-9]{7})[.,]0+)$", r"\1", text)


@lru_cache(maxsize=16)  # validation splits each target three times in a row
def split_target(target: str) -> tuple[str, str]:
    """Return the scheme and address of `target`.

    A bare number has the scheme `tel`. A number's address is the digits to dial, in E.164 format
    if it is international, followed by any parameters.
    """
    scheme, colon, address = target.partition(":")
    if colon and scheme.lower() != "tel":
        return scheme.lower(), address
    number, semicolon, parameters = (address if colon else target).partition(";")
    if parameters.isdecimal():  # as phones' address books write an extension
        parameters = f"ext={parameters}"
    return "tel", _parse_number(number.strip()) + semicolon + parameters


def _parse_number(text: str) -> str:
    """Return the digits to dial for `text`, or `text` itself if it is not a number."""
    match = _WRITTEN_NUMBER.fullmatch(strip_zero_fraction(unicodedata.normalize("NFKC", text)))
    if not match:
        return text
    # In "0044 (0)20", the 0 is the national trunk prefix.
    number = re.sub(r"(?<=[0-9]) ?\(0\)", "", match["number"])
    digits: str = phonenumbers.normalize_diallable_chars_only(number)
    if parsed := _parse_international_number(digits):
        digits = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.E164)
    digits = _strip_trunk_zero(digits)
    return digits + (f";ext={match['extension']}" if match["extension"] else "")


def _strip_trunk_zero(digits: str) -> str:
    """Return `digits` without a trunk prefix after an exit code and a country code: "0044 020"."""
    match = re.fullmatch("(00|011)([0-9]+)", digits)
    if match and (parsed := _parse_international_number(f"+{match[2]}")):
        prefix, national = f"{match[1]}{parsed.country_code}", parsed.national_number
        is_trunk_zero = digits == f"{prefix}0{national}" and not parsed.italian_leading_zero
        if is_trunk_zero and phonenumbers.is_valid_number(parsed):
            return f"{prefix}{national}"
    return digits


def _parse_international_number(digits: str) -> phonenumbers.PhoneNumber | None:
    """Return `digits` parsed, or None unless its country code and its length are possible."""
    with suppress(phonenumbers.NumberParseException):
        if _INTERNATIONAL_NUMBER.fullmatch(digits):
            number = phonenumbers.parse(digits)
            return number if phonenumbers.is_possible_number(number) else None
    return None


def split_extension(address: str) -> tuple[str, str]:
    """Return the number in the `tel` `address` and its extension as DTMF digits."""
    extension = re.search(r";ext=([0-9*#.-]+)", address, re.IGNORECASE)
    return address.partition(";")[0], re.sub(r"[.-]", "", extension[1]) if extension else ""


def normalize_target(target: str) -> str:
    """Return `target` without invisible characters, and as dialled if its digits would mislead.

    A platform may dial a target's digits itself, so they must not include a trunk prefix after a
    country code, a zero fraction or an extension. Any other spelling is kept.
    """
    target = "".join(char for char in target if unicodedata.category(char) != "Cf").strip()
    scheme, address = split_target(target)
    if scheme in _ADDRESS_PATTERNS and address[:1].isspace():  # "queue: cards"
        return f"{scheme}:{address.strip()}"
    written_digits, dialled_digits = (
        re.sub("[^0-9]", "", text.partition(";")[0]) for text in (target, address)
    )
    if scheme != "tel" or written_digits == dialled_digits:
        return target
    return f"tel:{address}" if target.lower().startswith("tel:") else address


def is_well_formed(target: str) -> bool:
    """Return whether `target` has a known scheme, and only characters that are safe to dial."""
    scheme, address = split_target(target)
    return scheme in _ADDRESS_PATTERNS and bool(re.fullmatch(_ADDRESS_PATTERNS[scheme], address))


def find_truncation_error(target: str) -> str | None:
    """Return an error message if `target` is a number in scientific notation, otherwise None."""
    if not _SCIENTIFIC_NOTATION.fullmatch(target):
        return None
    return (
        f"{target!r} is a number that a spreadsheet has shortened, and its last digits are "
        "lost. Format the column as text, and type the number again."
    )


def find_target_error(target: str) -> str | None:
    """Return an error message if `target` cannot be dialled, otherwise None."""
    if not is_well_formed(target):
        return find_truncation_error(target) or (
            f"{target!r} cannot be dialled. Write a number (+15550100, or +15550100;ext=12), "
            "sip:desk@pbx.example.com, queue:NAME or client:NAME."
        )
    scheme, address = split_target(target)
    number = address.partition(";")[0]
    is_international = scheme == "tel" and _INTERNATIONAL_NUMBER.fullmatch(number)
    if is_international and not _parse_international_number(number):
        return (
            f"{target!r} cannot be dialled: its country code is unknown, or it has too few or too "
            "many digits for that country. Write an extension or a short code without the +."
        )
    return None


def is_same_target(first: str, second: str) -> bool:
    """Return whether `first` and `second` dial the same address.

    An international number also matches its national form, which is what a PBX often reports.
    """
    (scheme, address), (other_scheme, other_address) = split_target(first), split_target(second)
    if scheme == other_scheme == "tel" and address.startswith("+") != other_address.startswith("+"):
        match_type: int = phonenumbers.is_number_match(address, other_address)
        has_same_extension = split_extension(address)[1] == split_extension(other_address)[1]
        return has_same_extension and match_type == phonenumbers.MatchType.NSN_MATCH
    return (scheme, address) == (other_scheme, other_address)


Target = Annotated[SingleLineText, AfterValidator(normalize_target)]
