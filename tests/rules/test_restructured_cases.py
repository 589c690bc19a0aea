"""Every rule case gives the same findings when its code is written another way.

In each turn a case gets one restructuring and a new layout, and over all turns each. DLLINT_TEST_SEED
picks other aliases, names and definitions to move.
"""

import ast
import os
import random
from collections import Counter
from dataclasses import replace

import pytest
from layouts import laid_out_anew
from restructurings import RESTRUCTURINGS
from test_cases import CASES, analyse

pytestmark = pytest.mark.long

SEED = os.environ.get("DLLINT_TEST_SEED", "0")
# These are about comments and broken syntax, which a tree does not keep.
PAGES = sorted(set(CASES) - {"LDR001", "LDR002"})


def restructured(case, restructure):
    files = dict(case.files)
    for name, text in case.files.items():
        if (
            name.endswith(".py")
            and "noqa" not in text
            and "dllint:" not in text
            and "elsewhere.py" not in files
        ):
            try:
                tree = ast.parse(text)
            except SyntaxError:  # A case in Python 2.
                continue
            before = ast.unparse(tree)
            if "/" not in name or restructure.__name__ != "with_a_definition_moved":
                chance = random.Random(f"{SEED} {case.title} {name}")
                if added := restructure(tree, chance):
                    files["elsewhere.py"] = added
                if (after := ast.unparse(tree)) != before:
                    files[name] = laid_out_anew(after + "\n", chance)
    return replace(case, files=files)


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
        found = analyse(changed, tmp_path / str(number)).findings
        left = Counter((finding.code, finding.severity) for finding in found)
        for wanted in sorted(case.expectations, key=lambda wanted: not wanted.severity):
            severity = wanted.severity or ("error" if left[wanted.code, "error"] > 0 else "warning")
            left[wanted.code, severity] -= 1
        wrong += [
            f"{case.title}, {restructure.__name__}: {count:+} {' '.join(kind)}"
            for kind, count in left.items()
            if count
        ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("restructure", RESTRUCTURINGS)
def test_a_restructuring_changes_many_cases(restructure):
    cases = [case for page in PAGES for case in CASES[page]][::10]
    assert sum(restructured(case, restructure).files != case.files for case in cases) > len(cases) / 3
