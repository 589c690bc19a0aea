"""Findings that lie in a YAML file, through each front end."""

import json
import re
import shlex
import sys

import pytest
import yaml

from dllint.config import OUTPUT_FORMATS

from .editor import open_editor
from .project import NO_INDEX, ROOT
from .test_hosts_agree import commit_all, git

pytestmark = pytest.mark.slow

SCRIPT = """\
import hydra
from hydra.utils import instantiate
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder


@hydra.main(config_path="conf", config_name="main", version_base=None)
def main(cfg):
    train_set = ImageFolder("train", transform=instantiate(cfg.train_transform))
    val_set = ImageFolder("val", transform=instantiate(cfg.val_transform))
    train_loader = DataLoader(train_set, shuffle=True, **cfg.loader)
    val_loader = DataLoader(val_set)
    return train_loader, val_loader


if __name__ == "__main__":
    main()
"""
PIPELINES = """\
defaults:
  - loader: plain
  - _self_
train_transform:
  _target_: torchvision.transforms.Compose
  transforms:
    - _target_: torchvision.transforms.ToTensor
    - _target_: torchvision.transforms.Normalize
      mean: [0.5, 0.5, 0.5]
      std: [0.2, 0.2, 0.2]
val_transform:
  _target_: torchvision.transforms.Compose
  transforms:
    - _target_: torchvision.transforms.ToTensor
    - _target_: torchvision.transforms.Normalize
      mean: [0.4, 0.4, 0.4]
      std: [0.2, 0.2, 0.2]
"""
FAULTY = "batch_size: 8\nnum_workers: 0\npersistent_workers: true\n"
MENDED = FAULTY.replace("true", "false")
READER = """\
import yaml
from torch.utils.data import DataLoader

with open("{}") as stream:
    options = yaml.safe_load(stream)
loader = DataLoader([1, 2], **options)
"""
# A second thread makes the pool spawn its processes, as it does on macOS and Windows.
SPAWNING = "import sys, threading; from dllint.cli import main; "
SPAWNING += "threading.Thread(target=threading.Event().wait, daemon=True).start(); sys.exit(main())"
LOADER, MAIN = "conf/loader/plain.yaml", "conf/main.yaml"
CONFLICT, MISMATCH = (LOADER, 3, 1, "LDR502"), (MAIN, 15, 7, "LDR301")


@pytest.fixture
def project(empty):
    empty.write({"train.py": SCRIPT, MAIN: PIPELINES, LOADER: FAULTY})
    return empty


def places(project, *arguments):
    return [
        (item["path"], item["line"], item["column"], item["code"]) for item in project.findings(*arguments)
    ]


def matched(pattern, output):
    found = re.finditer(pattern, output, re.MULTILINE)
    return [(item["path"], int(item["line"]), int(item["column"]), item["code"]) for item in found]


def in_concise(output):
    return matched(r"^(?:\./)?(?P<path>\S+):(?P<line>\d+):(?P<column>\d+): (?P<code>LDR\d+)", output)


def in_full(output):
    return matched(r"^\w+\[(?P<code>LDR\d+)\].*\n *--> (?P<path>\S+):(?P<line>\d+):(?P<column>\d+)", output)


def in_github(output):
    return matched(
        r"\((?P<code>LDR\d+)\),file=(?P<path>.+?),line=(?P<line>\d+),.*?col=(?P<column>\d+)", output
    )


def in_json(output):
    for item in json.loads(output)["findings"]:
        yield item["path"], item["line"], item["column"], item["code"]


def in_lsp(output):
    for file in json.loads(output):
        for item in file["diagnostics"]:
            start = item["range"]["start"]
            yield (
                file["uri"].partition("my%20project/")[2],
                start["line"] + 1,
                start["character"] + 1,
                item["code"],
            )


def in_sarif(output):
    for item in json.loads(output)["runs"][0]["results"]:
        at = item["locations"][0]["physicalLocation"]
        yield (
            at["artifactLocation"]["uri"],
            at["region"]["startLine"],
            at["region"]["startColumn"],
            item["ruleId"],
        )


def in_gitlab(output):
    for item in json.loads(output):
        start = item["location"]["positions"]["begin"]
        yield item["location"]["path"], start["line"], start["column"], item["check_name"]


async def shown(editor, name):
    return sorted((item.range.start.line + 1, item.code) for item in await editor.shown(name))


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_each_format_gives_the_place_in_the_config(project, name):
    done = project.dllint("--output-format", name)
    assert (done.returncode, list(globals()[f"in_{name}"](done.stdout))) == (1, [CONFLICT, MISMATCH])


def test_the_full_format_quotes_the_config_and_the_code_that_reads_it(project):
    output = project.dllint("--select", "LDR502").stdout
    assert f"3 | persistent_workers: true\n   | {'^' * 24}\n" in output and "**cfg.loader" in output


def test_a_comment_in_the_config_suppresses(project):
    project.write({LOADER: FAULTY.replace("true", "true  # dllint: ignore[LDR502]")})
    assert places(project, "--extend-select", "LDR002") == [MISMATCH]
    project.write(
        {
            MAIN: PIPELINES.replace(
                "Normalize\n      mean: [0.4", "Normalize  # dllint: ignore[LDR301]\n      mean: [0.4"
            )
        }
    )
    assert places(project, "--extend-select", "LDR002") == []


def test_the_same_words_in_a_string_do_not_suppress(project):
    text = "{num_workers: 0, persistent_workers: true, pin_memory_device: 'a # dllint: ignore[LDR502] b'}"
    project.write({LOADER: text})
    assert project.codes("--select", "LDR502") == [(LOADER, "LDR502")]


def test_an_unused_comment_in_the_config_is_reported(project):
    project.write({LOADER: MENDED.replace("false", "false  # dllint: ignore[LDR502]")})
    unused, other = places(project, "--extend-select", "LDR002")
    assert (unused[0], unused[1], unused[3], other) == (LOADER, 3, "LDR002", MISMATCH)


def test_a_baseline_hides_it_when_lines_move_and_shows_a_new_one(project):
    assert project.dllint("--write-baseline", "baseline.json").returncode == 0
    assert places(project, "--baseline", "baseline.json") == []
    project.write(
        {LOADER: "# Loading\n\n" + FAULTY, MAIN: "seed: 1\n" + PIPELINES, "train.py": "\n" + SCRIPT}
    )
    assert places(project) == [(LOADER, 5, 1, "LDR502"), (MAIN, 16, 7, "LDR301")]
    assert places(project, "--baseline", "baseline.json") == []
    project.write({"other.py": READER.format("other.yaml"), "other.yaml": FAULTY})
    assert project.codes("--baseline", "baseline.json") == [("other.yaml", "LDR502")]


def test_the_cache_notices_a_changed_added_or_deleted_config(project):
    assert places(project) == [CONFLICT, MISMATCH] and (project.root / ".dllint_cache").is_dir()
    project.write({LOADER: FAULTY.replace("0", "2")})
    assert places(project) == [MISMATCH]
    project.write({"conf/loader/added.yaml": FAULTY})
    assert places(project) == [("conf/loader/added.yaml", 3, 1, "LDR502"), MISMATCH]
    (project.root / "conf/loader/added.yaml").unlink()
    assert places(project) == [MISMATCH]
    (project.root / MAIN).unlink()
    assert places(project) == []


def test_the_cache_notices_a_config_that_was_not_there(empty):
    empty.write({"train.py": READER.format("later.yaml")})
    assert empty.codes() == []
    empty.write({"later.yaml": FAULTY})
    assert empty.codes() == [("later.yaml", "LDR502")]


def test_naming_a_config_shows_the_findings_of_the_programs_that_read_it(project):
    project.write(
        {
            "other.py": READER.format("other.yaml"),
            "other.yaml": FAULTY,
            "unread.yaml": FAULTY,
            "a.py": NO_INDEX,
        }
    )
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    _, *check = shlex.split(hook["entry"])
    assert places(project, *check, LOADER) == places(project, *check, MAIN) == [CONFLICT, MISMATCH]
    assert project.codes(*check, "other.yaml") == [("other.yaml", "LDR502")]
    done = project.dllint(*check, "unread.yaml", "pyproject.toml")
    assert done.returncode == 0 and "LDR" not in done.stdout


def test_naming_a_json_config_finds_its_reader(empty):
    reader = (
        'import json\nfrom torch.utils.data import DataLoader\nDataLoader([1], **json.load(open("a.json")))'
    )
    empty.write({"read.py": reader, "a.json": '{"persistent_workers": true}', "b.json": "{}"})
    assert empty.codes("a.json") == [("a.json", "LDR502")]
    assert empty.codes("b.json") == []


def test_pre_commit_checks_a_commit_of_configs_alone(project):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    # The published hook, but for the environment that pre-commit would build.
    hook |= {"language": "system", "entry": f"{shlex.quote(sys.executable)} -m {hook['entry']}"}
    project.settings("output-format = 'concise'")
    project.write(
        {".pre-commit-config.yaml": yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})}
    )
    project.write({LOADER: MENDED, "a.py": NO_INDEX})
    commit_all(project)

    def staged(files):
        project.write(files)
        git(project, "add", *files)
        return project.run(
            sys.executable, "-m", "pre_commit", "run", PRE_COMMIT_HOME=str(project.root.parent / "home")
        )

    assert staged({"unread.yaml": FAULTY}).stdout.endswith("Passed\n")
    done = staged({LOADER: FAULTY})
    assert (done.returncode, in_concise(done.stdout)) == (1, [CONFLICT, MISMATCH])


async def test_the_server_shows_it_in_an_open_config_with_its_unsaved_text(project):
    async with open_editor(project) as editor:
        editor.open(LOADER)
        assert await shown(editor, LOADER) == [(3, "LDR502")]
        editor.change(LOADER, "# Loading\n" + FAULTY)
        assert await shown(editor, LOADER) == [(4, "LDR502")]
        for text in (MENDED, FAULTY + "half: [", FAULTY + "a: \ud800"):
            editor.change(LOADER, text)
            assert await shown(editor, LOADER) == []
        editor.change(LOADER, FAULTY)
        assert await shown(editor, LOADER) == [(3, "LDR502")] and editor.client.messages == []


async def test_the_server_shows_it_in_the_script_while_the_config_is_not_open(project):
    async with open_editor(project) as editor:
        editor.open("train.py")
        assert await shown(editor, "train.py") == [(7, "LDR301"), (11, "LDR502")]
        editor.open(LOADER, MENDED)
        assert await shown(editor, "train.py") == [(7, "LDR301")]
        editor.close(LOADER)
        assert await shown(editor, "train.py") == [(7, "LDR301"), (11, "LDR502")]


async def test_the_server_notices_a_config_that_changes_on_disk(project):
    async with open_editor(project) as editor:
        editor.open("train.py")
        assert "LDR502" in await editor.codes("train.py")
        (registration,) = editor.registrations
        assert any("yaml" in watcher["globPattern"] for watcher in registration.register_options["watchers"])
        project.write({LOADER: MENDED})
        editor.notice(LOADER)
        assert await editor.codes("train.py") == ["LDR301"]
        project.write({"conf/loader/added.yaml": FAULTY})
        editor.notice("conf/loader/added.yaml")
        assert "LDR502" in await editor.codes("train.py")


def test_flake8_shows_it_in_the_script_and_names_the_config(project):
    done = project.flake8()
    assert in_concise(done.stdout) == [("train.py", 7, 2, "LDR301"), ("train.py", 11, 20, "LDR502")]
    assert "plain.yaml:3" in done.stdout and done.stderr == ""


def test_fixing_leaves_the_config_and_its_findings(project):
    project.write({"a.py": NO_INDEX})
    assert places(project, "--fix", "--unsafe-fixes") == [CONFLICT, MISMATCH]
    assert project.read("a.py") != NO_INDEX
    assert [project.read(name) for name in ("train.py", MAIN, LOADER)] == [SCRIPT, PIPELINES, FAULTY]


@pytest.mark.long
def test_verify_gives_it_a_verdict(project):
    pytest.importorskip("torchvision")
    assert [(item["path"], bool(item["verdict"])) for item in project.findings("verify")] == [
        (LOADER, True),
        (MAIN, True),
    ]


def test_loaders_and_explain_know_the_configs_values(project):
    listed, explained = project.dllint("loaders"), project.dllint("explain", "train.py:11")
    assert "loader.num_workers (default 0)" in listed.stdout and "invalid (LDR502)" in listed.stdout
    assert in_concise(explained.stdout) == [CONFLICT]
    inside = project.dllint("explain", f"{LOADER}:3")
    assert (inside.returncode, inside.stderr, listed.stderr, explained.stderr) == (0, "", "", "")


@pytest.mark.parametrize(
    "text",
    [
        "a: [",
        b"\xff\xfe",
        "- 1",
        "1",
        "defaults: 1",
        "defaults: [[], {}, /loader: plain]",
        "a: ${a}",
        "[" * 5000,
    ],
    ids=range(8),
)
def test_a_broken_config_hides_no_other_finding(project, text):
    project.write({LOADER: text, "a.py": NO_INDEX, "other.py": READER.format(LOADER)})
    done = project.dllint("--output-format", "concise", "--select", "LDR201,LDR301")
    assert (in_concise(done.stdout), done.stderr) == ([("a.py", 5, 9, "LDR201"), MISMATCH], "")


def test_a_config_that_no_code_reads_is_never_opened(project):
    project.write({"compose.yaml": FAULTY, ".github/ci.yml": FAULTY, "data/labels.json": "{}"})
    script = """
import os, runpy, sys
sys.addaudithook(lambda event, args: event == "open" and print(args[0], file=sys.stderr))
runpy.run_module("dllint", run_name="__main__")
"""
    done = project.run(sys.executable, "-c", script, "--jobs=1", "--no-cache")
    opened = {path for path in done.stderr.splitlines() if path.endswith((".yaml", ".yml", ".json"))}
    assert opened == {str(project.root / MAIN), str(project.root / LOADER)}


def test_jobs_change_nothing(project):
    for number in range(4):
        project.write({f"more{number}.py": READER.format(f"more{number}.yaml"), f"more{number}.yaml": FAULTY})
    flags = ("--no-cache", "--output-format=json")
    serial = project.dllint("--jobs=1", *flags).stdout
    assert len(list(in_json(serial))) == 6
    assert project.dllint("--jobs=2", *flags).stdout == serial
    assert project.run(sys.executable, "-c", SPAWNING, "--jobs=2", *flags).stdout == serial


def test_the_flag_for_config_files_starts_at_the_working_directory(empty):
    reader = "import sys, yaml\nfrom torch.utils.data import DataLoader\n"
    reader += 'cfg = yaml.safe_load(open(sys.argv[1]))\nDataLoader([1], **cfg["loader"])'
    configs = {"app/runs/a.yaml": "loader: {shufle: true}", "app/runs/b.yaml": "loader: {batch_size: 2}"}
    empty.write({"app/dllint.toml": "", "app/train.py": reader, **configs})
    assert "error[LDR501]" in empty.dllint("app", "--config-files", "app/runs/a.yaml").stdout
    assert "error[LDR501]" not in empty.dllint("app", "--config-files", "app/runs/b.yaml").stdout
