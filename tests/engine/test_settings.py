"""Settings files, and the selection of rules."""

import os

import pytest

from dllint.config import Options, Settings, UsageError
from dllint.engine.selection import Selection
from dllint.rules import RULES

from .tools import LAMBDA, PAIR, brief, lint, write

OPT_IN = {code for code, rule in RULES.items() if rule.opt_in}
DEFAULT = RULES.keys() - OPT_IN


def starting(prefix):
    return {code for code in DEFAULT if code.startswith(prefix)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("dllint.toml", 'start-method = "fork"'),
        ("dllint.toml", "start_method = 'fork'"),
        ("dllint.toml", '[tool.dllint]\nstart-method = "fork"'),
        ("pyproject.toml", '\ufeff[tool.dllint]  # é\r\nstart-method = "fork"\r\n'),
        ("pyproject.toml", 'tool.dllint = { start-method = "fork" }'),
    ],
)
def test_ways_to_write_a_setting(bare, name, content):
    write(bare, {name: content})
    assert Options().settings_for("sub/a.py").start_method == "fork"


def test_the_nearest_file_with_settings_wins(bare):
    write(bare, {"dllint.toml": "jobs = 1", "pyproject.toml": "[tool.dllint]\njobs = 2"})
    write(bare, {"a/pyproject.toml": "[tool.dllint]\nfix = true", "b/pyproject.toml": "[broken"})
    assert [Options().settings_for(path).jobs for path in (".", "a", "b")] == [1, 0, 1]
    assert Options(isolated=True).settings_for(".").jobs == 0
    assert Options(config_file="pyproject.toml").settings_for("a").jobs == 2
    assert Options({"jobs": 3}).settings_for(".").jobs == 3


def test_paths_are_relative_to_their_file(bare):
    write(bare, {"a/dllint.toml": 'src = ["../lib"]\ncache-dir = "~/cache"'})
    settings = Options({"baseline": "known.json"}).settings_for("a")
    assert settings.src == (str(bare / "lib"),)
    assert settings.cache_dir == os.path.normpath(os.path.expanduser("~/cache"))
    assert settings.baseline == str(bare / "known.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[tool.dllint]\nignor = []", "unknown setting `ignor`; did you mean `ignore`"),
        ('[tool.dllint]\nselect = "LDR101"', "must be a list of strings"),
        ("[tool.dllint]\njobs = true", "must be a whole number"),
        ("[tool.dllint]\nfix = 'yes'", "must be true or false"),
        ("[tool.dllint]\nstart-method = ['fork']", "must be one of any, spawn"),
        ("[tool.dllint]\nper-file-ignores = ['a']", "must be a table"),
        ('[tool.dllint]\ncache-dir = "a\\u0000"', "null character"),
        ("[[tool.dllint]]", "must be a table"),
        ("[tool.dllint]\nselect = [", "not valid TOML"),
        pytest.param("[tool.dllint]\nselect = " + "[" * 5000, "not valid TOML", id="deep"),
        ("[tool.dllint] # é".encode("latin-1"), "not UTF-8"),
        ("[tool.dllint]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_names_its_fault(bare, content, message):
    write(bare, {"pyproject.toml": content})
    with pytest.raises(UsageError, match=message):
        Options().settings_for(".")


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({}, DEFAULT),
        ({"select": ()}, set()),
        ({"select": ("ALL",)}, set(RULES)),
        ({"select": ("LDR",)}, DEFAULT),
        ({"select": ("ldr4", RULES["LDR101"].name)}, starting("LDR4") | {"LDR101"}),
        ({"extend_select": ("LDR408",)}, DEFAULT | {"LDR408"}),
        ({"ignore": ("LDR1",)}, DEFAULT - starting("LDR1")),
        (
            {"select": ("LDR1", "LDR201"), "ignore": ("LDR101", "LDR2")},
            starting("LDR1") - {"LDR101"} | {"LDR201"},
        ),
        ({"select": ("LDR101",), "ignore": ("LDR101",)}, set()),
        ({"select": ("ALL",), "ignore": ("LDR4",)}, {code for code in RULES if code[3] != "4"}),
    ],
)
def test_the_more_exact_selector_wins(settings, codes):
    assert Selection(Settings(**settings)).codes == codes


@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        ({}, ["LDR103"]),
        ({"select": ["LDR101"]}, ["LDR101"]),
        ({"extend_select": ["LDR101"]}, ["LDR101", "LDR103"]),
        ({"ignore": ["LDR103"]}, []),
        ({"per_file_ignores": {"l*.py": ["LDR1"]}}, []),
        ({"per_file_ignores": {"sub/lines.py": ["LDR1"], "lines.py": ["LDR2"]}}, ["LDR103"]),
    ],
)
def test_flags_build_on_the_file(root, flags, codes):
    write(root, {**PAIR, "a.py": LAMBDA, "dllint.toml": 'ignore = ["LDR101"]'})
    assert [finding.code for finding in lint(**flags)] == codes


def test_a_teams_own_loader_in_a_project_that_never_names_torch(root):
    write(root, {"a.py": LAMBDA.replace("torch.utils.data", "house").replace("DataLoader", "Feeder")})
    assert lint() == []
    assert brief(lint(loader_classes=["house.Feeder"])) == [("a.py", "LDR101")]
