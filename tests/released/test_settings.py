"""Each setting has its effect, from a file and as a flag."""

import json
import shutil
import tomllib

import pytest

from .tools import HANDLE, LAMBDA, RELEASE, TYPO, USUAL, Project


@pytest.fixture(params=["file", "flag"])
def given(request, small):
    """Puts settings in force, and returns the flags that this takes."""

    def as_file(settings):
        small.write("dllint.toml", "".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
        return []

    def as_flags(settings):
        return [flag(key, value) for key, value in settings.items()]

    return as_file if request.param == "file" else as_flags


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def flag(key, value):
    if isinstance(value, bool):
        return f"--{key}" if value else f"--no-{key}"
    if isinstance(value, dict):
        value = [f"{pattern}:{rule}" for pattern, rules in value.items() for rule in rules]
    return f"--{key}={','.join(value) if isinstance(value, list) else value}"


def shown(project, *flags):
    return tomllib.loads(project.run("--show-settings", *flags, status=0).stdout)


def test_the_defaults(small):
    settings = shown(small)
    assert {key: settings.get(key) for key in RELEASE["settings"]} == RELEASE["settings"]
    assert small.found() == USUAL


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"select": ["LDR5", "unpicklable-collate-fn"]}, {LAMBDA, TYPO}),
        ({"ignore": ["LDR101"], "per-file-ignores": {"vendor/*": ["LDR103"], "t*": ["LDR103"]}}, {TYPO}),
        ({"exclude": ["vendor/"], "extend-exclude": ["ty*.py"]}, {LAMBDA}),
        ({"start-method": "fork"}, {TYPO}),
        (
            {
                "extend-select": ["LDR002"],
                "loader-classes": ["ourlib.data.Batches"],
                "unpicklable-types": ["ourlib.storage.Client"],
            },
            {
                *USUAL,
                ("extra/unused_comment.py", "LDR002"),
                ("extra/loader_class.py", "LDR102"),
                ("extra/unpicklable_type.py", "LDR103"),
            },
        ),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_settings_that_change_what_is_found(small, given, settings, expected):
    assert small.found(*given(settings)) == expected


@pytest.mark.parametrize("method", ["any", "spawn", "forkserver"])
def test_the_start_methods_that_pickle(small, method):
    small.write("dllint.toml", 'start-method = "fork"')
    assert small.found("train.py", "--start-method", method) == {LAMBDA}


def test_src(small, given):
    # Two modules have this name, so only the setting can tell which is meant.
    small.write("vendor/records.py", "class Records: ...\n")
    assert small.found("extra/imported.py", *given({"src": ["vendor/lib"]})) == {HANDLE}


def test_config_files(small, given):
    Project("configured", small.root)
    small.run("configured", "--fail-on", "error", status=0)
    flags = given({"config-files": ["configured/configs/wrong.yaml"]})
    assert [code for _, code in small.found("configured", "--fail-on", "error", *flags)] == ["LDR501"]


def test_force_exclude(small, given):
    flags = given({"exclude": ["typo.py"], "force-exclude": True})
    assert small.found("train.py", "typo.py", *flags) == {LAMBDA}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_respect_gitignore(small, given):
    small.run("init", "--quiet", program=["git"], status=0)
    small.write(".gitignore", "typo.py\n")
    assert small.found(*given({"respect-gitignore": True})) == USUAL - {TYPO}
    assert small.found(*given({"respect-gitignore": False})) == USUAL


def test_fix_and_unsafe_fixes(small, given):
    assert small.found("train.py", "typo.py", *given({"fix": True})) == {TYPO}
    assert "lambda" not in small.read("train.py")
    assert small.found("typo.py", *given({"fix": True, "unsafe-fixes": True}), status=0) == set()
    assert "batch_size=4" in small.read("typo.py")


def test_output_format_statistics_and_exit_zero(small, given):
    flags = given({"output-format": "json", "statistics": True, "exit-zero": True})
    rows = json.loads(small.run(*flags, status=0).stdout)["statistics"]
    assert {row["code"]: row["count"] for row in rows} == {"LDR101": 1, "LDR103": 1, "LDR501": 1}


def test_fail_on(small, given):
    assert small.found("vendor", *given({"fail-on": "warning"}), status=1) == {HANDLE}
    assert small.found("vendor", *given({"fail-on": "error"}), status=0) == {HANDLE}


def test_baseline(small, given):
    small.run("typo.py", "--write-baseline", "known.json", status=0)
    assert small.found(*given({"baseline": "known.json"})) == USUAL - {TYPO}


def test_no_cache_and_cache_dir(small, given):
    small.run(*given({"cache-dir": "kept", "no-cache": True}), status=1)
    assert not (small.root / "kept").exists()
    small.run(*given({"cache-dir": "kept"}), status=1, DLLINT_CACHE_DIR="overruled")
    assert any((small.root / "kept").iterdir())
    assert not (small.root / "overruled").exists() and not (small.root / ".dllint_cache").exists()


def test_jobs(small, given):
    flags = given({"jobs": 2})
    assert shown(small, *flags)["jobs"] == 2
    assert small.found(*flags) == USUAL


def test_short_forms(small):
    settings = shown(small, "-j", "3", "-n")
    assert (settings["jobs"], settings["no-cache"]) == (3, True)


def test_each_switch_can_be_turned_off_again(small):
    switches = ["force-exclude", "fix", "unsafe-fixes", "statistics", "exit-zero"]
    small.write("dllint.toml", 'exclude = ["typo.py"]\n' + "".join(f"{name} = true\n" for name in switches))
    flags = [f"--no-{name}" for name in switches]
    assert small.found("train.py", "typo.py", *flags) == {LAMBDA, TYPO}
    assert shown(small, *flags)["unsafe-fixes"] is False


def test_where_settings_come_from(small):
    small.write("pyproject.toml", '[tool.dllint]\nselect = ["LDR101"]\n')
    small.write("dllint.toml", 'select = ["LDR501"]\n')
    small.write("other.toml", 'select = ["LDR103"]\n')
    assert small.found() == {TYPO}
    assert small.found("--config", "other.toml") == {HANDLE}
    assert small.found("--isolated") == USUAL
    (small.root / "dllint.toml").unlink()
    assert small.found() == {LAMBDA}


def test_the_cache_folder_and_its_variable(small):
    small.run(status=1, DLLINT_CACHE_DIR=str(small.root / "moved"))
    assert any((small.root / "moved").iterdir()) and not (small.root / ".dllint_cache").exists()
    small.run(status=1)
    assert any((small.root / ".dllint_cache").iterdir())
