"""Every rule case gives the same findings when its code is written another way.

In each turn a case gets one restructuring and a new layout, and over all turns each. DLLINT_TEST_SEED
picks other aliases, names and definitions to move. Each case is also buried (burying.py).
"""

import ast
import os
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from burying import UNRELATED, bury
from layouts import laid_out_anew
from markdown_cases import Case
from restructurings import RESTRUCTURINGS
from test_cases import CASES, analyse

pytestmark = pytest.mark.long

SEED = os.environ.get("DLLINT_TEST_SEED", "0")
# These are about comments and broken syntax, which a tree does not keep.
PAGES = sorted(set(CASES) - {"LDR001", "LDR002"})


def trees_of(case):
    """Of the files that mean the same when they are written out again."""
    for name, text in case.files.items():
        if name.endswith(".py") and "noqa" not in text and "dllint:" not in text:
            try:
                yield name, ast.parse(text)
            except SyntaxError:  # A case in Python 2.
                continue


def restructured(case, restructure):
    files = dict(case.files)
    for name, tree in trees_of(case):
        if "elsewhere.py" in files:
            break
        before = ast.unparse(tree)
        if "/" not in name or restructure.__name__ != "with_a_definition_moved":
            chance = random.Random(f"{SEED} {case.title} {name}")
            if added := restructure(tree, chance):
                files["elsewhere.py"] = added
            if (after := ast.unparse(tree)) != before:
                files[name] = laid_out_anew(after + "\n", chance)
    return replace(case, files=files)


def buried(case):
    files = dict(case.files)
    for name, tree in trees_of(case):
        bury(tree, name, case.files, random.Random(f"{SEED} {case.title} {name}"))
        files[name] = ast.unparse(tree) + "\n"
    return replace(case, files=files)


def with_an_unrelated_file(case):
    return replace(case, files={**case.files, "bystander.py": UNRELATED})


def changes_in_findings(case, folder):
    left = Counter((finding.code, finding.severity) for finding in analyse(case, folder).findings)
    for wanted in sorted(case.expectations, key=lambda wanted: not wanted.severity):
        severity = wanted.severity or ("error" if left[wanted.code, "error"] > 0 else "warning")
        left[wanted.code, severity] -= 1
    return [f"{count:+} {' '.join(kind)}" for kind, count in left.items() if count]


def restructuring_of(case, turn):
    first = random.Random(f"{SEED} {case.title}").randrange(len(RESTRUCTURINGS))
    return RESTRUCTURINGS[(first + turn) % len(RESTRUCTURINGS)]


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("turn", range(len(RESTRUCTURINGS)))
def test_the_findings_stay_the_same(turn, page, tmp_path):
    wrong = []
    for number, case in enumerate(CASES[page]):
        restructure = restructuring_of(case, turn)
        changed = restructured(case, restructure)
        if changed.files == case.files:
            continue
        changes = changes_in_findings(changed, tmp_path / str(number))
        wrong += [f"{case.title}, {restructure.__name__}: {change}" for change in changes]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("restructure", RESTRUCTURINGS)
def test_a_restructuring_changes_many_cases(restructure):
    cases = [case for page in PAGES for case in CASES[page]][::10]
    assert sum(restructured(case, restructure).files != case.files for case in cases) > len(cases) / 3


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=f"{page}-{case.title}") for page in PAGES for case in CASES[page]]
)
def test_the_findings_stay_the_same_when_buried(case, tmp_path):
    assert changes_in_findings(with_an_unrelated_file(buried(case)), tmp_path) == []


def test_a_buried_program_does_what_it_did(tmp_path):
    """Its class still pickles, its function still sees the global, and an import still runs nothing."""
    program = """
import pickle, runpy

class Box:
    pass

def shown():
    return size

if __name__ == "__main__":
    size = 3
    print("gives", type(pickle.loads(pickle.dumps(Box()))).__qualname__, shown())
    runpy.run_path(__file__)
"""
    text = buried(Case("A program", files={"main.py": program})).files["main.py"]
    (tmp_path / "main.py").write_text(text)
    done = subprocess.run([sys.executable, tmp_path / "main.py"], capture_output=True, text=True, check=True)
    assert [line for line in done.stdout.splitlines() if "gives" in line] == ["gives Box 3"]
    assert text.count("def wrapper_") == 5
    assert len(re.findall(r"\b(?:el)?if (?:not )?switches", text)) == 20
