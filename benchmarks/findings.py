"""Lints the pinned corpus and shows how the findings differ from the stored list.

Exits with 1 if they differ. Read each difference, and store the new list with the change that caused it.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measuring import measure
from pinned import HERE, add_corpus_option, as_project, corpus_at

HEADER = "# What dllint reports on the libraries in corpus.txt. `findings.py --update` writes this file.\n"


def current_findings(corpus: Path) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="dllint-findings-") as scratch:
        command = [sys.executable, "-m", "dllint", "check", "--no-cache", "--output-format", "json"]
        run = measure(command, as_project(corpus, Path(scratch).resolve()))
    line = "{code} {severity} {path}:{line}:{column} {message}"
    return [" ".join(line.format_map(finding).split()) for finding in json.loads(run.output)["findings"]]


def show_differences(stored: list[str], current: list[str]) -> bool:
    gone, new = Counter(stored) - Counter(current), Counter(current) - Counter(stored)
    changes = [*(("-", line) for line in gone.elements()), *(("+", line) for line in new.elements())]
    # By code and place, so that a reworded finding stands under its old self.
    for sign, line in sorted(changes, key=lambda change: change[1].split()[0:3:2]):
        print(sign, line)
    counts = Counter((line.split()[0], sign) for sign, line in changes)
    for code in sorted({code for code, _ in counts}):
        print(f"{code}: {counts[code, '+']} new, {counts[code, '-']} gone")
    print(f"{len(current)} findings: {new.total()} new, {gone.total()} gone")
    return bool(changes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_option(parser)
    parser.add_argument("--stored", type=Path, default=HERE / "findings.txt", metavar="FILE")
    parser.add_argument("--update", action="store_true", help="store the findings of this run")
    arguments = parser.parse_args()
    file = arguments.stored
    if not (file.exists() or arguments.update):
        parser.error(f"{file} does not exist; --update writes it")
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    current = current_findings(corpus_at(arguments.corpus))
    differs = show_differences([line for line in lines if line.strip() and line[0] != "#"], current)
    if arguments.update:
        file.write_text(HEADER + "".join(line + "\n" for line in current), encoding="utf-8")
    return int(differs and not arguments.update)


if __name__ == "__main__":
    sys.exit(main())
