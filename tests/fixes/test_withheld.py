"""What a user is told where there is no fix."""

import json

import pytest

from dllint.cli import main
from dllint.fixes import workers

from .applying.test_diffs import dllint
from .applying.test_fixing import SOURCE
from .tools import save

CHANGED_LATER = SOURCE.replace("    return DataLoader", "    k = 1\n    loader = DataLoader").replace(
    '"é"))\n', "k))\n    k = 2\n    return loader\n"
)
REASON = "`k` may get its value later"


def test_the_reason_comes_with_the_finding(tmp_path):
    save(tmp_path, CHANGED_LATER)
    assert f"= no fix: {REASON}".encode() in dllint(tmp_path, ".").stdout
    [found] = json.loads(dllint(tmp_path, ".", "--output-format", "json").stdout)["findings"]
    assert (found["fix"], found["fix_withheld"]) == (None, REASON)


@pytest.mark.parametrize("flags", [["--diff"], ["--fix", "--output-format", "concise"]])
def test_fixing_gives_the_reason_where_the_report_has_no_place_for_it(tmp_path, flags):
    save(tmp_path, CHANGED_LATER)
    told = dllint(tmp_path, ".", *flags).stderr.decode()
    assert told.startswith("train.py:7:") and f": no fix for LDR101: {REASON}" in told


@pytest.mark.parametrize("flags", [[], ["--fix"]])
def test_a_crash_in_a_fix_is_an_internal_error_and_costs_no_finding(tmp_path, monkeypatch, capsys, flags):
    monkeypatch.setattr(workers, "hoist", lambda *_: 1 / 0)
    path = save(tmp_path, SOURCE)
    assert main([str(path), "--no-cache", "--isolated", *flags]) == 2
    report, told = capsys.readouterr()
    assert "LDR101" in report and "no fix" not in report
    assert f"internal error in the fix for LDR101 at {path}:6: ZeroDivisionError" in told
    assert path.read_bytes() == SOURCE.encode()
