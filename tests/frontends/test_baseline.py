import json

import pytest

from .project import COLLATE, DATASET, NO_INDEX, TRAIN, notebook

SECOND_CLASS = "\n\nclass Static(Dataset):\n    def __getitem__(self):\n        return 0\n"


def record(project, *paths):
    done = project.dllint(*paths, "--write-baseline", "baseline.json")
    assert done.returncode == 0, done.stderr
    return json.loads(project.read("baseline.json"))


def test_recorded_findings_stay_hidden_when_lines_move(project):
    project.write({"a.ipynb": notebook(NO_INDEX)})
    assert record(project)["version"] == 1
    project.write(
        {
            "dataset.py": "import os\n\n" + DATASET.replace("    ", "  "),
            "train.py": "\n" + TRAIN,
            "a.ipynb": notebook("# Title", "x = 1", NO_INDEX),
        }
    )
    done = project.dllint("--baseline", "baseline.json")
    assert (done.returncode, done.stdout) == (
        0,
        "No new problems found in 3 files (2 in the baseline).\n1 loader found, none unknown.\n",
    )


ONE_LINE = "def make(data):\n    return DataLoader(data,num_workers = 2,collate_fn=lambda b:b)\n"
SPACED = "def make(data):\n    return DataLoader(data, num_workers=2, collate_fn=lambda b: b)\n"
# More than a baseline records of a line.
LONG = str(list(range(80)))
WRAPPED = """def make(data):
    return DataLoader(
        data,
        num_workers=2,
        collate_fn=lambda b: b,
    )
"""


@pytest.mark.parametrize(
    ("before", "after", "is_hidden"),
    [
        (ONE_LINE, SPACED, True),
        (ONE_LINE, WRAPPED, True),
        (WRAPPED, ONE_LINE, True),
        (WRAPPED.replace(": b,", ": b"), ONE_LINE, True),
        (ONE_LINE, ONE_LINE.replace("return ", "return \\\n        "), True),
        (ONE_LINE.replace("return ", "return \\\n        "), ONE_LINE, True),
        (ONE_LINE.replace("b)", "b)  #it's fine"), WRAPPED, True),
        (ONE_LINE.replace(":b", ":f'{b+1} x'"), WRAPPED.replace(": b", ": f'{b + 1} x'"), True),
        (ONE_LINE.replace("data,", f"{LONG},"), WRAPPED.replace("data,", f"{LONG},"), True),
        (ONE_LINE, WRAPPED.replace(": b,", ": b[0],"), False),
        (WRAPPED, WRAPPED.replace(": b,", ": b[0],"), False),
        (WRAPPED, WRAPPED.replace(": b,", ": b + b,"), False),
        (WRAPPED, WRAPPED.replace(": b,", ": b or None,"), False),
        (ONE_LINE, ONE_LINE.replace("b)", "b), data"), False),
        (ONE_LINE.replace("return", "x ="), ONE_LINE.replace("return", "y = x ="), False),
        (ONE_LINE.replace(":b", ":b.split(',')"), ONE_LINE.replace(":b", ":b.split(' ')"), False),
        (ONE_LINE.replace(":b", ":b + 'a b'"), WRAPPED.replace(": b", ": b + 'ab'"), False),
    ],
)
def test_a_formatter_revives_nothing(empty, before, after, is_hidden):
    imports = "from torch.utils.data import DataLoader\n"
    empty.write({"a.py": imports + before})
    assert len(record(empty)["baseline"]) == 1
    empty.write({"a.py": imports + after})
    assert empty.codes("--baseline", "baseline.json") == ([] if is_hidden else [("a.py", "LDR101")])


def test_stale_entries_are_counted_where_they_were_looked_for(empty):
    empty.write({"a.py": NO_INDEX, "b.py": NO_INDEX})
    record(empty)
    empty.write({"a.py": "import torch\n"})

    def report(*words):
        return empty.dllint("--baseline", "baseline.json", *words).stdout

    assert "1 entry of the baseline hides nothing" in report()
    assert "nothing" not in report("b.py") + report("--select", "LDR101")


def test_of_two_equal_lines_the_new_one_is_reported(empty):
    empty.write({"a.py": NO_INDEX})
    record(empty)
    empty.write({"a.py": NO_INDEX.replace("\n\n\nclass", SECOND_CLASS + "\n\nclass")})
    assert [found["line"] for found in empty.findings("--baseline", "baseline.json")] == [4]


def test_renaming_the_class_keeps_it_hidden_and_copying_the_file_does_not(empty):
    empty.write({"a.py": NO_INDEX})
    record(empty)
    empty.write({"a.py": NO_INDEX.replace("Noise", "Hiss"), "b.py": NO_INDEX})
    assert empty.codes("--baseline", "baseline.json") == [("b.py", "LDR201")]


def test_the_setting_applies_from_any_folder_and_to_flake8(project):
    record(project)
    project.settings("baseline = 'baseline.json'")
    assert project.codes("my project", folder="..") == []
    assert project.flake8().stdout == ""
    assert project.codes("--no-baseline") == [("dataset.py", "LDR103")]


def test_recording_some_paths_keeps_the_entries_of_others(empty):
    empty.write({"a/x.py": NO_INDEX, "ab/x.py": NO_INDEX, "gone.py": NO_INDEX})
    record(empty)
    empty.write({"a/x.py": ""})
    (empty.root / "gone.py").unlink()
    assert [entry["path"] for entry in record(empty, "a")["baseline"]] == ["ab/x.py"]


def test_fix_leaves_recorded_findings_alone(empty):
    empty.write({"old.py": COLLATE})
    record(empty)
    empty.write({"new.py": COLLATE})
    assert empty.dllint("--fix", "--unsafe-fixes", "--baseline", "baseline.json").returncode == 0
    assert empty.read("old.py") == COLLATE and empty.read("new.py") != COLLATE


def test_writing_never_replaces_another_kind_of_file(project):
    done = project.dllint("--write-baseline", "train.py")
    assert done.returncode == 2 and "not overwritten" in done.stderr
    assert project.read("train.py") == TRAIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "does not exist"),
        ("<<<<<<< HEAD", "not valid JSON"),
        ("[]", "not a dllint baseline"),
        ('{"version": 2, "baseline": []}', "version 2"),
        ('{"version": 1, "baseline": [{"path": 1}]}', "entry 1"),
    ],
)
def test_a_bad_baseline_is_an_error_even_with_no_findings(empty, text, message):
    empty.write({"a.py": "", **({"baseline.json": text} if text else {})})
    done = empty.dllint("--baseline", "baseline.json")
    assert done.returncode == 2 and message in done.stderr
