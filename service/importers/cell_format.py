"""Applies Excel number formats. Phone numbers are often stored as formatted integers."""

import re
from itertools import zip_longest

# Quoted text, an escaped character, a bracket, padding, the General keyword, or any one character.
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|(?i:general)|.', re.DOTALL)
_UPPER_BOUND_CONDITION = re.compile(r"\[<=(\d+)\]")


def format_cell(value: object, number_format: str | None) -> str:
    """Return `value` as text, applying `number_format` to non-negative integers."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and value >= 0 and number_format:
        return _format_digits(str(value), _select_section(value, number_format))
    return "" if value is None else str(value).replace("_x000D_", "")  # a stored carriage return


def _select_section(value: int, number_format: str) -> list[str]:
    """Return the tokens of the section of `number_format` that applies to `value`.

    Excel's phone formats have a separate section for short numbers.
    """
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    for tokens in sections:
        if all(value <= int(limit) for limit in _UPPER_BOUND_CONDITION.findall("".join(tokens))):
            return tokens
    return []


def _format_digits(digits: str, tokens: list[str]) -> str:
    """Fill the placeholders in `tokens` with `digits` from the right.

    Return `digits` unchanged if the format has more than placeholders and literals.
    """
    tokens = ["0" if token.lower() in ("general", "@") else token for token in tokens]
    placeholder_indices = [index for index, token in enumerate(tokens) if token in "0#?"]
    if not placeholder_indices or any(token.isalpha() or token in ".,%" for token in tokens):
        return digits
    texts = [_parse_literal(token) for token in tokens]
    overflow_count = max(len(digits) - len(placeholder_indices), 0)
    for index, digit in zip_longest(
        reversed(placeholder_indices), reversed(digits[overflow_count:])
    ):
        texts[index] = digit or tokens[index].strip("#?")
    texts[placeholder_indices[0]] = digits[:overflow_count] + texts[placeholder_indices[0]]
    return "".join(texts).strip()


def _parse_literal(token: str) -> str:
    if token[0] in '"\\':
        return token[1:].removesuffix('"')
    return "" if token[0] in "[_*" else token
