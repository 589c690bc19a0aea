"""A project of several files whose data is absent, through the command line."""

import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.verify.tools import FIXTURES, PYTHON, in_program, lint, run_cli, snapshot, without_cure, write

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    top = tmp_path_factory.mktemp("wildlife")
    project = shutil.copytree(FIXTURES / "verify" / "project", top / "project")
    before = snapshot(project)
    run, findings = run_cli(project, ".", "--python", PYTHON, "--keep", top / "kept")
    return SimpleNamespace(project=project, before=before, run=run, findings=findings, kept=top / "kept")


def verdict_on(verified, text):
    def line_of(found):
        return (verified.project / found["path"]).read_text().splitlines()[found["line"] - 1]

    (found,) = (found for found in verified.findings if text in line_of(found))
    return found["verdict"]


def test_every_marked_finding_is_confirmed(verified):
    marked = {
        (path.relative_to(verified.project).as_posix(), number, mark[1], "confirmed", "slice")
        for path in verified.project.rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (mark := re.search(r"# expect: (\w+)", line))
    }
    assert len(marked) == 5
    assert {
        (
            found["path"],
            found["line"],
            found["code"],
            found["verdict"]["status"],
            found["verdict"]["evidence"],
        )
        for found in verified.findings
    } == marked
    assert verified.run.returncode == 1


def test_each_store_fails_with_its_own_error(verified):
    assert "`dataset.store.file`: TypeError: h5py objects" in verdict_on(verified, "h5py.File")["detail"]
    detail = verdict_on(verified, "lmdb.open")["detail"]
    assert "`dataset.store.env`: TypeError: cannot pickle 'Environment'" in detail
    assert "--format lmdb" in detail
    assert "stand-ins for: " in detail


def test_the_project_is_untouched(verified):
    assert snapshot(verified.project) == verified.before


def test_a_reproducer_stands_alone(verified, tmp_path):
    assert len(list(verified.kept.iterdir())) == 5
    (script,) = verified.kept.glob("LDR103_stores_16.py")
    text = script.read_text()
    assert "wildlife" not in text
    assert "Classifier" not in text
    run = subprocess.run([PYTHON, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    assert "h5py objects cannot be pickled" in run.stderr


def test_reproducers_are_no_part_of_the_project(verified, tmp_path):
    project = shutil.copytree(verified.project, tmp_path / "project")
    before = lint(project)
    shutil.copytree(verified.kept, project / "kept")
    assert lint(project) == before
    assert lint(next((project / "kept").iterdir())) == []


def test_a_word_in_a_reproducer_spares_no_finding(verified, tmp_path):
    faulty = without_cure((FIXTURES / "verify" / "cured" / "LDR401_moved_by_a_hook.py").read_text())
    stale = "import torch\ntorch.set_default_device('cuda')\n"
    write(
        tmp_path,
        {"train.py": f"import old\n{faulty}", "old.py": next(verified.kept.iterdir()).read_text() + stale},
    )
    assert [finding.code for finding in lint(tmp_path)] == ["LDR401"]
    write(tmp_path, {"old.py": stale})
    assert lint(tmp_path) == []


def test_a_rule_with_no_experiment_spoils_no_other_verdict(tmp_path):
    script = "from torch.utils.data import DataLoader\nDataLoader([1], num_worker=2)\n"
    (finding,) = lint(write(tmp_path, {"main.py": script}))
    untested, tested = in_program([replace(finding, code="LDR599"), finding], tmp_path / "main.py")
    assert (untested.verdict.status, tested.verdict.status) == ("inconclusive", "confirmed")
    assert "no experiment" in untested.verdict.detail
