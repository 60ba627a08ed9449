"""Bracketed semantic trees, such as `[BOOK from [ORIGIN [CITY Boston]]]`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

MAX_DEPTH = 16

# A backslash escapes the next character, so labels and words may contain any character.
_TOKEN_PATTERN = re.compile(
    r"\[(?P<label>(?:[^\s\[\]\\]|\\.)*+)|(?P<close>\])|(?P<text>(?:[^\[\]\\]|\\.)++)|\\", re.DOTALL
)


class TreeError(ValueError):
    """A malformed tree. Lines and columns count from 1."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.reason}"


@dataclass(frozen=True)
class SemanticTree:
    label: str
    children: tuple[SemanticTree | str, ...]

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(
            word
            for child in self.children
            for word in (child.words if isinstance(child, SemanticTree) else (child,))
        )

    def iter_constituents(self, first: int = 0) -> Iterator[tuple[SemanticTree, int, int]]:
        """Yield each subtree in pre-order with its word range, counted from `first`."""
        for child in self.children:
            if isinstance(child, SemanticTree):
                end = first + len(child.words)
                yield child, first, end
                yield from child.iter_constituents(first)
                first = end
            else:
                first += 1

    def __str__(self) -> str:
        parts = (
            str(part) if isinstance(part, SemanticTree) else re.sub(r"[\s\[\]\\]", r"\\\g<0>", part)
            for part in (self.label, *self.children)
        )
        return f"[{' '.join(parts)}]"


def parse_tree(text: str, tokenize: Callable[[str], list[str]]) -> SemanticTree:
    """Parse `text` as one tree, splitting words with `tokenize`. Raises TreeError if malformed."""

    def build_error(reason: str, offset: int) -> TreeError:
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        return TreeError(reason, line, column)

    unclosed: list[tuple[str, int, list[SemanticTree | str]]] = []
    root = None
    for token in _TOKEN_PATTERN.finditer(text):
        if token[0].isspace():
            continue
        offset = token.end() - len(token[0].lstrip())
        if root:
            raise build_error("expected nothing after the tree's last ']'", offset)
        if token.lastgroup == "label":
            if not token["label"]:
                raise build_error("expected a label right after '['", offset)
            if len(unclosed) == MAX_DEPTH:
                raise build_error(f"brackets nest more than {MAX_DEPTH} deep", offset)
            unclosed.append((_unescape(token["label"]), offset, []))
        elif not unclosed:
            raise build_error("expected '[' to open the tree", offset)
        elif token["text"]:
            unclosed[-1][2].extend(tokenize(_unescape(token["text"])))
        elif token["close"]:
            label, opened, children = unclosed.pop()
            if not children:
                raise build_error(f"[{label} holds no words", opened)
            if unclosed:
                unclosed[-1][2].append(SemanticTree(label, tuple(children)))
            else:
                root = SemanticTree(label, tuple(children))
        else:
            raise build_error("expected a character after the backslash", offset)
    if unclosed:
        raise build_error(f"[{unclosed[-1][0]} is never closed", unclosed[-1][1])
    if root is None:
        raise build_error("expected '[' to open the tree", len(text))
    return root


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
