"""The programs in fixtures/oracle, judged twice: by dllint, and by running them with real torch.

`# expect: CODE severity` marks the line of each finding. `# fails with: PATTERN` is a regular
expression for what the faulty program prints as it fails.
"""

import re
from pathlib import Path

import pytest

import dllint
from tests.core import CORE

PROGRAMS = Path(__file__).parents[2] / "fixtures" / "oracle"
NAMES = sorted(folder.name for folder in PROGRAMS.glob("LDR*"))
NEEDS_A_GPU = ("LDR109", "LDR401", "LDR402", "LDR403", "LDR404", "LDR409")
# One waits for a dead worker, and the other starts ranks.
BY_COST = [
    pytest.param(name, marks=pytest.mark.long) if name[:6] in ("LDR504", "LDR508") else name for name in NAMES
]
NEEDS_FORK = ("LDR108", "LDR109")
# These are about source text, or come only from `verify`.
WITHOUT_A_PROGRAM = {"LDR001", "LDR002", "LDR003", "LDR210", "LDR309", "LDR509"}


def findings_in(program, folder):
    # Alone in a folder, so that the twins are not read as one project.
    copy = folder / program.name
    copy.write_bytes(program.read_bytes())
    settings = {"no_cache": True, "jobs": 1, "select": ["ALL"]}
    return [(found.line, found.code, found.severity) for found in dllint.check([str(copy)], config=settings)]


def marks_in(program):
    return [
        (number, *mark.groups())
        for number, line in enumerate(program.read_text().splitlines(), 1)
        if (mark := re.search(r"# expect: (LDR\d{3}) (error|warning)$", line))
    ]


@pytest.fixture
def run(run_program, tmp_path):
    def run_fixture(program):
        """Its status and output: with the pretended GPU if it needs one, and then with any real one."""
        name = program.parent.name
        method = "fork" if name.startswith(NEEDS_FORK) else "spawn"
        options = ["cold-workers"] if name in CORE else []
        if name.startswith(NEEDS_A_GPU):
            yield run_program(program, method, tmp_path, *options, "pretended-gpu")
        if not name.startswith(NEEDS_A_GPU) or pytest.importorskip("torch").cuda.is_available():
            yield run_program(program, method, tmp_path, *options)

    return run_fixture


@pytest.mark.parametrize("name", CORE)
def test_a_core_program_has_workers(name):
    assert all("num_workers=1" in path.read_text() for path in (PROGRAMS / name).glob("*.py"))


def test_every_rule_has_a_program():
    from dllint.rules import RULES

    assert {name[:6] for name in NAMES} == set(RULES) - WITHOUT_A_PROGRAM


@pytest.mark.parametrize("name", NAMES)
def test_faulty_program_is_flagged_on_its_marked_line(name, tmp_path):
    program = PROGRAMS / name / "faulty.py"
    marks = marks_in(program)
    assert [code for _, code, _ in marks] == [name[:6]]
    assert findings_in(program, tmp_path) == marks


@pytest.mark.parametrize("name", NAMES)
def test_corrected_program_is_not_flagged(name, tmp_path):
    assert findings_in(PROGRAMS / name / "corrected.py", tmp_path) == []


@pytest.mark.parametrize("name", BY_COST)
def test_faulty_program_fails_as_predicted(name, run):
    program = PROGRAMS / name / "faulty.py"
    prediction = re.search(r"^# fails with: (.+)$", program.read_text(), re.MULTILINE)[1]
    for status, output in run(program):
        assert status != 0, output
        assert re.search(prediction, output), output


@pytest.mark.parametrize("name", BY_COST)
def test_corrected_program_runs(name, run):
    for status, output in run(PROGRAMS / name / "corrected.py"):
        assert status == 0, output
