"""It can say no. Each program is linted without its cure, so the finding is one that looks right."""

import shutil

import pytest

from tests.verify.tools import FIXTURES, in_program, in_slices, lint, verdicts_by_name, without_cure, write

pytestmark = pytest.mark.long

CURED = FIXTURES / "verify" / "cured"
NAMES = sorted(path.stem for path in CURED.glob("*.py"))


def lint_uncured(name, folder):
    write(folder, {"program.py": without_cure((CURED / f"{name}.py").read_text())})
    shutil.copy(CURED / "transient.json", folder)
    findings = lint(folder / "program.py", name[:6])
    assert len(findings) == 1
    return findings


def cure(name, folder):
    shutil.copy(CURED / f"{name}.py", folder / "program.py")


@pytest.fixture(scope="module")
def sliced(tmp_path_factory):
    findings = {}
    for name in NAMES:
        findings[name, "faulty"] = lint_uncured(name, tmp_path_factory.mktemp(name))
        folder = tmp_path_factory.mktemp(name)
        findings[name, "cured"] = lint_uncured(name, folder)
        cure(name, folder)
    return verdicts_by_name(findings)


@pytest.mark.parametrize("name", NAMES)
def test_a_slice_confirms_it_only_without_the_cure(name, sliced):
    (faulty,), (cured,) = sliced[name, "faulty"], sliced[name, "cured"]
    assert faulty.status == "confirmed", faulty.detail
    assert cured.status != "confirmed", cured.detail


@pytest.mark.parametrize("name", [pytest.param(NAMES[0], marks=pytest.mark.core), *NAMES[1:]])
def test_the_program_refutes_it(name, tmp_path):
    findings = lint_uncured(name, tmp_path)
    cure(name, tmp_path)
    (finding,) = in_program(findings, tmp_path / "program.py")
    assert finding.verdict.status == "refuted", finding.verdict.detail


def test_a_slice_refutes_with_the_real_objects(sliced):
    (verdict,) = sliced["LDR103_registered_reducer", "cured"]
    assert (verdict.status, verdict.evidence) == ("refuted", "slice")


def test_a_slice_with_a_stand_in_never_refutes(tmp_path):
    text = (CURED / "LDR103_registered_reducer.py").read_text().replace("os.__file__", '"absent.bin"')
    findings = lint(write(tmp_path, {"program.py": without_cure(text)}))
    write(tmp_path, {"program.py": text})
    (finding,) = in_slices(findings)
    assert finding.verdict.status == "inconclusive"
    assert "not the real thing" in finding.verdict.detail
