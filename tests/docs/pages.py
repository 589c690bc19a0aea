"""Reads the manual as a Markdown renderer does."""

import re
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def tokens(text):
    return MarkdownIt().enable("table").parse(text)


def code_blocks(text, language):
    return [token.content for token in tokens(text) if token.type == "fence" and token.info == language]


def links(text):
    inline = (child for token in tokens(text) for child in token.children or ())
    return [child.attrs["href"] for child in inline if child.type == "link_open"]


def anchors(text):
    """As GitHub makes them from headings."""
    parsed = tokens(text)
    slugs = Counter(
        re.sub(r"[^\w\- ]", "", parsed[index + 1].content.lower()).replace(" ", "-")
        for index, token in enumerate(parsed)
        if token.type == "heading_open"
    )
    return {f"{slug}-{repeat}" if repeat else slug for slug in slugs for repeat in range(slugs[slug])}
