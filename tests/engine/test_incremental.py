"""The cache, the named paths and the number of processes change the work that is done, and no result."""

import os
import random

import pytest

from dllint.config import Options
from dllint.engine import Session
from dllint.engine.running import runner

from .shifting import GUARD, HOLDING, IMPORTS, PARTS, Shifting, loop
from .tools import LAMBDA, brief, lint, write

# DLLINT_EDIT_SEEDS=200 makes it a long series.
SEEDS = range(int(os.environ.get("DLLINT_EDIT_SEEDS", "3")))
ROWS = HOLDING.format("Rows", "open('a')").replace("(Dataset)", "")


def session(**settings):
    return Session(Options({"jobs": 1, "extend_select": ["LDR002"], **settings}))


def outcome(using, *paths):
    result = using.analyse([*paths] or ["."], loaders=True)
    assert result.errors == []
    return result.findings, result.loaders


def share_of(whole, paths):
    findings, loaders = whole

    def places(finding):
        return {
            finding.path,
            *(item.location.path for item in finding.related),
        }

    return [f for f in findings if places(f) & paths], [row for row in loaders if row.location.path in paths]


def assert_is_its_share(part, whole, paths):
    """The loaders of other files that it lists are judged only as these files use them."""
    findings, loaders = part
    assert (findings, [row for row in loaders if row.location.path in paths]) == share_of(whole, paths)
    assert {row.location for row in loaders} <= {row.location for row in whole[1]}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_against_cold_runs(root, seed):
    chance = random.Random(seed)
    project, lasting = Shifting(root, chance), session(no_cache=True)
    seen = set()
    for _ in range(20):
        for _ in range(chance.choice([1, 1, 3])):
            project.edit()
        whole = outcome(session(no_cache=True))
        seen.add(tuple(whole[0]))
        code = [str(root / name) for name in project.present() if not name.endswith(".yaml")]
        for using in (lasting, session(jobs=chance.choice([1, 1, 2]))):
            named = chance.sample(code, chance.choice([0, 0, 1, 1, 2]))
            if named:
                assert_is_its_share(outcome(using, *named), whole, set(named))
            else:
                assert outcome(using) == whole
    assert len(seen) > 5


@pytest.mark.slow
def test_each_file_named_alone_gets_its_share(root):
    Shifting(root, random.Random(0))
    whole = outcome(session(no_cache=True))
    assert {"LDR101", "LDR103", "LDR301", "LDR401", "LDR406"} <= {finding.code for finding in whole[0]}
    for name in PARTS:
        if not name.endswith(".yaml"):
            assert_is_its_share(outcome(session(no_cache=True), name), whole, {str(root / name)})


def test_a_named_config_gets_what_rests_on_it(root):
    Shifting(root, random.Random(0))
    write(root, {"lib/named.py": IMPORTS + HOLDING.format("Named", "lambda: 0")})
    assert brief(lint("conf/main.yaml")) == [("lib/named.py", "LDR103"), ("plugin.py", "LDR103")]


@pytest.fixture
def roots_run(monkeypatch):
    """The names of the real roots that have run since it was last called."""
    names, real = [], runner.run_root

    def watched(root, *rest):
        names.append(
            root.definition.qualified_name if root.definition else os.path.basename(root.module.path)
        )
        return real(root, *rest)

    def taken():
        found, names[:] = sorted(set(names)), []
        return found

    monkeypatch.setattr(runner, "run_root", watched)
    return taken


def test_an_edit_runs_only_the_roots_that_read_the_function(root, roots_run):
    second = LAMBDA[LAMBDA.index("def") :].replace("build", "second")
    write(root, {"a.py": LAMBDA + second, "b.py": LAMBDA.replace("build", "third")})
    lint(no_cache=False)
    assert roots_run() == ["build", "second", "third"]
    write(root, {"a.py": LAMBDA.replace("    return", "    data = [*data]\n\n    return") + second})
    found = lint(no_cache=False)
    assert roots_run() == ["build"]
    assert [finding.line for finding in found] == [7, 9, 5]


def test_an_edit_to_getitem_does_not_run_the_datasets_that_inherit_it(root, roots_run):
    base = IMPORTS + "class Base(Dataset):\n    def __getitem__(self{}):\n        return 1\n"
    base += "    def __len__(self):\n        return 1\n"
    write(root, {"base.py": base.format(", index"), "heir.py": "import base\nclass Heir(base.Base): pass\n"})
    assert lint(no_cache=False) == []
    assert roots_run() == ["Base", "Heir"]
    write(root, {"base.py": base.format("")})
    assert brief(lint(no_cache=False)) == [("base.py", "LDR201")]
    assert roots_run() == ["Base"]


def test_a_result_without_fixes_is_cached_apart(root):
    write(root, {"a.py": LAMBDA})
    for offers_fixes in (False, True, False):
        (finding,) = Session(Options({"jobs": 1}), offers_fixes=offers_fixes).analyse(["."]).findings
        assert (finding.fix is not None) == offers_fixes


def test_a_new_file_runs_only_the_roots_that_could_mean_it(root, roots_run):
    write(root, {"a.py": LAMBDA, "b.py": IMPORTS + "from rows import Rows\ndef main():\n" + loop("Rows()")})
    lint(no_cache=False)
    roots_run()
    write(root, {"rows.py": ROWS})
    assert ("rows.py", "LDR103") in brief(lint(no_cache=False))
    assert roots_run() == ["main"]


def test_a_named_script_runs_only_the_roots_that_can_reach_it(root, roots_run):
    finder = "import importlib\ndef find(name):\n    return importlib.import_module(name)\n"
    script = IMPORTS + "from lib.making import build\ndef main():\n" + loop("[1]") + GUARD
    write(root, {"lib/__init__.py": "", "lib/making.py": LAMBDA + finder, "run.py": script})
    write(root, {"apart.py": LAMBDA.replace("build", "apart")})
    assert lint("run.py") == []
    assert roots_run() == ["run.py"]


@pytest.mark.parametrize(
    ("more", "is_followed"),
    [
        ({}, False),
        ({"user.py": "import rows\n"}, True),
        ({"rows.py": ROWS}, True),
    ],
    ids=["standalone", "imported", "no program"],
)
def test_library_code_does_not_look_up_a_standalone_program(root, more, is_followed):
    rows = ROWS + "def main(): ...\n" + GUARD
    user = IMPORTS + "import importlib\ndef main():\n" + loop("importlib.import_module('rows').Rows()")
    write(root, {"lib/__init__.py": "", "lib/user.py": user, "rows.py": rows, **more})
    assert brief(lint()) == brief(lint("rows.py")) == [("rows.py", "LDR103")] * is_followed


@pytest.mark.parametrize(
    ("name", "settings", "is_found"),
    [("'far.making'", "", True), ("SETTINGS['module']", "module: far.making", True), ("'near'", "", False)],
)
def test_a_lookup_reaches_a_named_file_only_if_something_spells_it(root, roots_run, name, settings, is_found):
    head = "import importlib, yaml\nSETTINGS = yaml.safe_load(open('run.yaml'))\n"
    script = f"{head}def main():\n    importlib.import_module({name}).make(lambda rows: rows)\n{GUARD}"
    making = IMPORTS + "def make(join):\n    return DataLoader([1], num_workers=2, collate_fn=join)\n"
    write(root, {"far/__init__.py": "", "far/making.py": making, "jobs/run.py": script, "run.yaml": settings})
    assert brief(lint("far/making.py")) == [("jobs/run.py", "LDR101")] * is_found
    assert ("run.py" in roots_run()) == is_found
