"""The faulty programs of fixtures/oracle are confirmed, each with the real failure and a control."""

import re
import subprocess

import pytest

import dllint
from dllint.verify.probe.experiments import EXPERIMENTS
from tests.core import CORE
from tests.verify.tools import FIXTURES, PYTHON, in_program, in_slices, lint, verdicts_by_name, write

EVERY_NAME = sorted(folder.name for folder in (FIXTURES / "oracle").glob("LDR*"))
NAMES = [name for name in EVERY_NAME if name[:6] in EXPERIMENTS]
NEED_THE_PROGRAM = ("LDR405", "LDR503", "LDR504")
ONLY_OBSERVED = ("LDR306", "LDR406", "LDR409", "LDR410")
ON_A_GPU = ("LDR109", "LDR401", "LDR402", "LDR403", "LDR404")
# The others' programs fail later than the fault, or by an assertion of their own.
RAISE_AT_THE_FAULT = re.compile(r"LDR(10[1-7]|20[1-5]|305|40[1247]|50[126])")


def copy_of(name, folder):
    text = (FIXTURES / "oracle" / name / "faulty.py").read_text()
    return write(folder, {"faulty.py": text}) / "faulty.py"


def check(name, verdict, evidence):
    assert verdict.status == "confirmed", verdict.detail
    assert verdict.evidence in ((evidence, "simulated") if name.startswith(ON_A_GPU) else (evidence,))
    assert "\ncontrol: " in verdict.detail
    if RAISE_AT_THE_FAULT.match(name):
        text = (FIXTURES / "oracle" / name / "faulty.py").read_text()
        assert re.search(re.search(r"^# fails with: (.+)$", text, re.MULTILINE)[1], verdict.detail)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("kept")


@pytest.fixture(scope="module")
def sliced(tmp_path_factory, kept):
    findings = {name: lint(copy_of(name, tmp_path_factory.mktemp(name))) for name in NAMES}
    return verdicts_by_name(findings, keep=kept)


def by_cost(name):
    """Each worker of a trial is a new interpreter, which imports torch."""
    has_workers = "num_workers" in (FIXTURES / "oracle" / name / "faulty.py").read_text()
    return pytest.param(name, marks=pytest.mark.long) if has_workers and name not in CORE else name


@pytest.mark.parametrize("name", [by_cost(name) for name in NAMES])
def test_program_mode(name, tmp_path):
    program = copy_of(name, tmp_path)
    (finding,) = in_program(lint(program), program)
    check(name, finding.verdict, "program")


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(NEED_THE_PROGRAM)])
def test_slice_mode(name, sliced):
    (verdict,) = sliced[name]
    check(name, verdict, "slice")


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith(NEED_THE_PROGRAM)])
def test_slice_mode_points_to_program_mode(name, sliced):
    (verdict,) = sliced[name]
    assert verdict.status == "inconclusive"
    assert "dllint verify -- COMMAND" in verdict.detail


def test_a_rule_without_an_experiment_says_so(tmp_path_factory):
    findings = []
    for name in sorted({*EVERY_NAME} - {*NAMES}):
        program = copy_of(name, tmp_path_factory.mktemp(name))
        (finding,) = dllint.check(program, config={"no_cache": True, "select": [name[:6]]})
        findings.append(finding)
    for finding in in_slices(findings):
        reason = "which a slice leaves out" if finding.code in ONLY_OBSERVED else "no experiment of its own"
        assert finding.verdict.status == "inconclusive"
        assert reason in finding.verdict.detail


def test_a_kept_reproducer_fails_in_the_worker_without_dllint(sliced, tmp_path):
    (verdict,) = sliced["LDR106_under_main_guard"]
    path = verdict.detail.rpartition("saved as ")[2]
    run = subprocess.run([PYTHON, path], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    assert "attribute 'pad'" in run.stderr
