"""Extracts the text from a cell that a help desk or a mail program exported as HTML."""

import re
from html.parser import HTMLParser

_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w+;")
_INLINE_TAGS = frozenset(
    ["a", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"]
)
_HIDDEN_TAGS = ("script", "style", "title")


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in _HIDDEN_TAGS

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag not in _INLINE_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.parts.append(data)


def strip_html(text: str) -> str:
    """Return `text` as a browser would show it, or unchanged if it has no tag or entity."""
    if not _MARKUP.search(text):
        return text
    extractor = _TextExtractor()
    # Older parsers raise on an unknown marked section, such as Word's "<![if ...]>".
    extractor.feed(text.replace("<![", "<!"))
    extractor.close()
    return "".join(extractor.parts)
