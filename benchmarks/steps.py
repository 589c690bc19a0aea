"""Counts the interpreter's work in some projects, and prints a Markdown table. The counts repeat exactly."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from dllint.analysis.roots import Root, Run, RunContext, run_root
from dllint.config import Options
from dllint.domains.variants import Variant
from dllint.engine import Session
from dllint.engine.running import runner


def work_in(project: Path) -> Counter[str]:
    work = Counter[str]()

    def counted(root: Root, context: RunContext, variant: Variant | None) -> Run:
        run = run_root(root, context, variant)
        work.update(runs=1, steps=run.steps, operations=run.operations, at_budget=int(run.reached_its_budget))
        return run

    with patch.object(runner, "run_root", counted):
        Session(Options({"jobs": 1, "no_cache": True}, isolated=True)).analyse([str(project)])
    return work


def row(name: str, work: Counter[str]) -> str:
    share = work["operations"] / max(1, work["operations"] + work["steps"])
    at_budget = f"{work['at_budget']} of {work['runs']}"
    return f"| {name} | {work['steps']:,} | {work['operations']:,} | {share:.0%} | {at_budget} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, metavar="FOLDER")
    print("| Project | Steps | Operations on guards | Their share | Runs at their budget |")
    print("|---|---|---|---|---|")
    total = Counter[str]()
    for project in parser.parse_args().projects:
        work = work_in(project)
        total += work
        print(row(project.name, work), flush=True)
    print(row("All", total))


if __name__ == "__main__":
    main()
