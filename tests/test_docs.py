"""Every relative link in the README and the manual resolves to a file and its anchor."""

import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def iter_links(page):
    for block in parse_tokens(page):
        for token in block.children or ():
            if link := token.attrs.get("href") or token.attrs.get("src"):
                yield link


def get_anchors(page):
    """Return GitHub-style anchors: no punctuation, hyphens for spaces, duplicates numbered."""
    anchors, seen = set(), []
    for opening, heading in pairwise(parse_tokens(page)):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{seen.count(slug)}" if slug in seen else slug)
            seen.append(slug)
    return anchors


def is_valid_link(page, link):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / unquote(address.path) if address.path else page
    if target.suffix == ".md" and target.exists() and address.fragment:
        return unquote(address.fragment) in get_anchors(target)
    return target.exists()


def find_broken_links(page):
    return [link for link in iter_links(page) if not is_valid_link(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_docs_links_resolve(page):
    assert find_broken_links(page) == []


def test_link_checker_finds_missing_files_and_headings(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `call`: its fields\n"
        "[good](#a-call-its-fields) [bad](page.md#comment) ![bad](gone.png)\n"
        "```sh\n# comment\n[code](not-a-link.md)\n```\n"
    )
    assert find_broken_links(page) == ["page.md#comment", "gone.png"]
