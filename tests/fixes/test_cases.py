"""What the fixes make of each case, and what must hold of every fix."""

import ast
from collections import Counter

import pytest
from pyflakes import checker, messages

from dllint.fixes import FIXABLE

from .markdown import CASES, FIXED, short_diff
from .tools import findings, fix, save


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def undefined_names(source):
    kinds = (messages.UndefinedName, messages.UndefinedLocal)
    found = checker.Checker(ast.parse(source)).messages
    return {message.message_args[0] for message in found if isinstance(message, kinds)}


@each(FIXED)
def test_the_fix_is_the_expected_one_and_leaves_nothing(case, tmp_path):
    path = save(tmp_path, case.source)
    outcome = fix(path)
    after = path.read_text(encoding="utf-8")
    assert short_diff(case.source, after) == case.diff
    assert outcome.problems == []
    assert [found.code for found in findings(path) if found.code != "LDR001"] == []
    assert fix(path).changes == {}
    if "Old syntax" not in case.name:
        compile(after, path.name, "exec")
        assert undefined_names(after) <= undefined_names(case.source)


@each(FIXED)
def test_only_safe_fixes_apply_by_default(case, tmp_path):
    path = save(tmp_path, case.source)
    codes = Counter(found.code for found in findings(path))
    outcome = fix(path, unsafe=False)
    assert (short_diff(case.source, path.read_text(encoding="utf-8")) == case.diff) == case.safe
    assert Counter(found.code for found in outcome.result.findings) <= codes


@each([case for case in CASES if case.diff is None])
def test_no_fix_is_offered_and_the_reason_is_given(case, tmp_path):
    found = [found for found in findings(save(tmp_path, case.source)) if found.code in FIXABLE]
    assert found
    for finding in found:
        assert finding.fix is None
        assert finding.fix_withheld


@each(FIXED)
def test_other_layouts_get_the_same_fix(case, tmp_path):
    """Windows line ends, a byte order mark and no final line end."""

    def windows(text):
        return ("\ufeff" + text.rstrip("\n").replace("\n", "\r\n")).encode()

    path = save(tmp_path, windows(case.source))
    fix(path)
    after = path.read_text(encoding="utf-8-sig") + "\n"
    assert short_diff(case.source, after) == case.diff
    assert path.read_bytes() == windows(after)
