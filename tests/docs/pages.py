"""Reads the manual as a Markdown renderer does."""

import re
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(text):
    return MarkdownIt().enable("table").parse(text)


def code_blocks(text, language):
    return [token.content for token in tokens(text) if token.type == "fence" and token.info == language]


def links(text):
    inline = (child for token in tokens(text) for child in token.children or ())
    attributes = {"link_open": "href", "image": "src"}
    return [child.attrs[attributes[child.type]] for child in inline if child.type in attributes]


def anchors(text):
    """As GitHub makes them from headings."""
    parsed = tokens(text)
    slugs = Counter(
        re.sub(r"[^\w\- ]", "", parsed[index + 1].content.lower()).replace(" ", "-")
        for index, token in enumerate(parsed)
        if token.type == "heading_open"
    )
    return {f"{slug}-{repeat}" if repeat else slug for slug in slugs for repeat in range(slugs[slug])}
