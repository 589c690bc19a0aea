"""Reads rule cases from Markdown. README.md, beside this file, describes the format."""

import json
import re
from dataclasses import dataclass, field

_FENCE_OR_HEADING = re.compile(
    r"^```(?P<info>.*)\n(?P<body>(?:.*\n)*?)```$|^## (?P<heading>.+)$|^(?P<unreached>Not reached: .)",
    re.MULTILINE,
)
_MARK = re.compile(r"\s*#\s*expect\b:?(.*)$")
_EXPECTATION = re.compile(r'\s*(LDR\d{3})(?: (error|warning))?(?: "([^"]+)")?\s*')
_DEFAULT_NAMES = {"python": "main.py", "toml": "pyproject.toml", "notebook": "main.ipynb"}
_DEFAULT_NAMES |= {"yaml": "config.yaml", "json": "config.json"}


@dataclass(frozen=True)
class Expectation:
    place: tuple  # file, cell, line
    code: str
    severity: str | None
    words: str | None


@dataclass
class Case:
    title: str
    page: str = ""
    files: dict = field(default_factory=dict)
    expectations: list = field(default_factory=list)
    source_at: dict = field(default_factory=dict)
    # It is silent because the analysis does not come to its sink.
    is_unreached: bool = False

    def add(self, info, body, prelude):
        language, *words = info.split() or [""]
        if language not in _DEFAULT_NAMES:
            raise ValueError(f"{self.title}: unknown kind of block `{language}`")
        if "no-prelude" in words:
            words.remove("no-prelude")
            prelude = ""
        (name,) = words or [_DEFAULT_NAMES[language]]
        if name in self.files:
            raise ValueError(f"{self.title}: two blocks are named {name}")
        if language in ("toml", "yaml", "json"):
            self.files[name] = self._without_marks(name, None, body)
        elif language == "python":
            self.files[name] = self._without_marks(name, None, prelude + body)
        else:
            cells = re.split(r"^# %%.*\n", prelude + body, flags=re.MULTILINE)
            sources = [self._without_marks(name, number, cell) for number, cell in enumerate(cells, 1)]
            self.files[name] = _notebook(sources)

    def _without_marks(self, name, cell, text):
        """Collects the expectations, and keeps them from the linter's sight."""
        lines = []
        for number, line in enumerate(text.splitlines(), 1):
            place = (name, cell, number)
            if mark := _MARK.search(line):
                line = line[: mark.start()]
                for item in mark[1].split(";"):
                    if not (parts := _EXPECTATION.fullmatch(item)):
                        raise ValueError(f"{self.title}: cannot read the expectation `{item.strip()}`")
                    self.expectations.append(Expectation(place, *parts.groups()))
            self.source_at[place] = line.strip()
            lines.append(line + "\n")
        return "".join(lines)


def read_cases(text):
    prelude, cases = "", []
    for match in _FENCE_OR_HEADING.finditer(text):
        if match["heading"]:
            cases.append(Case(match["heading"]))
        elif match["unreached"]:
            cases[-1].is_unreached = True
        elif cases:
            cases[-1].add(match["info"], match["body"], prelude)
        else:
            prelude += match["body"]
    for case in cases:
        if not case.files:
            raise ValueError(f"{case.title}: the case has no code")
    return cases


def differences(case, findings, folder):
    """One line for each finding that is missing, and for each that was not expected."""
    unclaimed = [
        ((folder.joinpath(found.path).relative_to(folder).as_posix(), found.cell, found.line), found)
        for found in findings
    ]
    lines = []
    # The strictest expectations choose first, so that a loose one cannot take their finding.
    for wanted in sorted(case.expectations, key=lambda wanted: (not wanted.words, not wanted.severity)):
        claimed = next((item for item in unclaimed if _satisfies(*item, wanted)), None)
        if claimed:
            unclaimed.remove(claimed)
        else:
            label = " ".join(
                filter(None, [wanted.code, wanted.severity, wanted.words and repr(wanted.words)])
            )
            lines.append(f"missing {label} at {_describe(case, wanted.place)}")
    for place, found in unclaimed:
        lines.append(f"surplus {found.code} {found.severity} at {_describe(case, place)}: {found.message}")
    return lines


def _satisfies(place, found, wanted):
    return (
        (place, found.code) == (wanted.place, wanted.code)
        and wanted.severity in (None, found.severity)
        and (wanted.words or "") in f"{found.message}$"
    )


def _describe(case, place):
    name, cell, _ = place
    return f"{name}{f' cell {cell}' if cell else ''} `{case.source_at.get(place, '')}`"


def _notebook(sources):
    blank = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    cells = [{**blank, "source": source.splitlines(keepends=True)} for source in sources]
    metadata = {"language_info": {"name": "python"}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}, indent=1)
