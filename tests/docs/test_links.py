"""Links between the manual's pages lead somewhere."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from .pages import PAGES, README, ROOT, anchors, links, name_of


def broken_links(page):
    broken = []
    for link in links(page.read_text(encoding="utf-8")):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (
            parts.fragment and parts.fragment not in anchors(target.read_text(encoding="utf-8"))
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `main` guard\n\n[a](#the-main-guard) [b](page.md#gone) `[c](code.md)`\n\n"
        "| Page |\n|---|\n| [d](gone.md) |\n\n![e](gone.png)\n"
    )
    assert broken_links(page) == ["page.md#gone", "gone.md", "gone.png"]


def test_the_readme_leads_to_every_page():
    linked = set(links(README.read_text(encoding="utf-8")))
    assert {name_of(page) for page in PAGES if page != README} <= linked


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_source_files_that_a_page_names_exist(name):
    named = re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", (ROOT / name).read_text(encoding="utf-8"))
    paths = [path for top in ("dllint", "tests", "benchmarks", "scripts") for path in (ROOT / top).rglob("*")]
    known = [f"/{path.relative_to(ROOT).as_posix()}{'/' if path.is_dir() else ''}" for path in paths]
    known += ["/dllint/", "/tests/", "/editors/vscode/"]
    missing = [path for path in named if not any(own.endswith(f"/{path}") for own in known)]
    assert len(named) > 20 and missing == []
