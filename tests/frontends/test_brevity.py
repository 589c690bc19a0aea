"""What the full format leaves to `--verbose`: the rest of a trail, and findings that repeat another."""

import json
import os
import re
from dataclasses import replace

import pytest

from dllint.finding import Edit, Finding, Fix, Location, Related, Verdict
from dllint.report import Report, render

NESTED = """\
from torch.utils.data import DataLoader, Dataset, Subset


class Store:
    def __init__(self, path):
        self.file = open(path)


class Lines(Dataset):
    def __init__(self, path):
        self.store = Store(path)

    def __getitem__(self, index):
        return index


def build(data):
    return DataLoader(data, num_workers=2)


def main():
    data = Subset(Lines("lines.txt"), [0])
    for batch in build(data):
        print(batch)
    for batch in DataLoader(data, num_workers=3):
        print(batch)


if __name__ == "__main__":
    main()
"""
MODELS = """\
from torch import nn
from torch.utils.data import DataLoader


def main(data):
    model = nn.Linear(2, 2)
    other_model = nn.Linear(2, 2)
    for near, far in DataLoader(data):
        near, far = near.cuda(), far.cuda()
        print(model(near))
        print({}(far), 1)
"""


@pytest.fixture(autouse=True)
def inside(empty, monkeypatch):
    lines = "".join(f"value_{number} = call({number})\n" for number in range(1, 31))
    empty.write({"a.txt": lines, "copy.txt": lines, "other.txt": lines.replace("call", "make")})
    monkeypatch.chdir(empty.root)


@pytest.fixture
def at(empty):
    return lambda line, name="a.txt": Location(str(empty.root / name), None, line, 1, line, 6)


def finding(location, *related, **changes):
    return replace(
        Finding("LDR104", "n", "error", "`x` is a lambda", "move it", location, related), **changes
    )


def blocks(text):
    return len(re.findall(r"^(?:error|warning)\[", text, re.MULTILINE))


def full(*findings, **options):
    return render("full", Report(findings, **options))


def test_a_long_trail_keeps_the_cause_and_the_loader_and_counts_the_rest(empty):
    empty.write({"train.py": NESTED})
    brief, verbose = empty.dllint().stdout, empty.dllint("--verbose").stdout
    (found,) = json.loads(empty.dllint("--output-format", "json").stdout)["findings"]
    labels = re.findall(r"\| +-+ (.+)", brief)
    assert labels == ["stored here", "sent to this loader's workers as `dataset`"]
    assert f"`--verbose` shows {len(found['related']) - 2} more steps, with 1 more loader\n" in brief
    assert sorted(re.findall(r"\| +-+ (.+)", verbose)) == sorted(item["message"] for item in found["related"])
    assert "--verbose" not in verbose


@pytest.mark.parametrize(
    ("roles", "shown"),
    [
        ("step stored class holder stored loader step workers iteration", [1, 5]),
        ("step step step loader step workers iteration", [0, 3]),
        ("loader step step workers", [0]),
        ("loader step step iteration iteration", [0, 3]),
        ("use loader workers use use loader", [0, 1]),
        ("stored class holder stored class", [0, 1, 2]),
        ("input model use use use", [0, 1, 2]),
        ("loader workers", [0, 1]),
    ],
)
def test_which_steps_are_shown(at, roles, shown):
    trail = [Related(at(3 * n + 3), f"mark {n}.", role) for n, role in enumerate(roles.split())]
    text = full(finding(at(1), *trail))
    assert list(map(int, re.findall(r"mark (\d)\.", text))) == shown
    hidden = len(trail) - len(shown)
    assert re.findall(r"shows (\d+) more steps", text) == [str(hidden)] * bool(hidden)


def test_a_long_fix_is_left_to_diff(at):
    def text(lines, **options):
        edit = Edit(replace(at(1), end_column=1), "added\n" * lines)
        return full(finding(at(1), fix=Fix(True, "add", (edit,))), **options)

    assert text(8).count("+ added") == 8
    assert "+ added" not in text(9) and "`--diff` shows its 9 lines" in text(9)
    assert text(9, verbose=True).count("+ added") == 9


def test_one_missing_move_reads_as_one_finding_and_counts_as_two(empty):
    empty.write({"train.py": MODELS.format("model")})
    done = empty.dllint()
    assert blocks(done.stdout) == 1 and "1 more finding with this cause" in done.stdout
    assert "--> train.py:10:21\n" in done.stdout
    assert "--> train.py:11:21  print(model(far), 1)\n" in done.stdout
    assert "Found 2 errors" in done.stdout and done.returncode == 1
    assert blocks(empty.dllint("--verbose").stdout) == 2
    assert empty.dllint("--output-format", "concise").stdout.count("LDR401") == 2


def test_two_missing_moves_read_as_two(empty):
    empty.write({"train.py": MODELS.format("other_model")})
    text = empty.dllint().stdout
    assert blocks(text) == 2 and "also" not in text


def test_a_suppressed_finding_leaves_its_group(empty):
    empty.write({"train.py": MODELS.format("model").replace("(near))", "(near))  # noqa: LDR401")})
    text = empty.dllint().stdout
    assert blocks(text) == 1 and "train.py:11:21" in text and "train.py:10" not in text and "also" not in text


def test_repeats_are_joined_by_a_loader_a_copy_or_a_file_and_every_place_is_named(at):
    loader = Related(at(30), "the loader", "loader")
    fix = Fix(True, "mend", (Edit(at(5), ""),))
    text = full(
        finding(at(1), loader),
        finding(at(5, "other.txt"), loader, message="`y` is a lambda", fix=fix),
        finding(at(1, "copy.txt"), message="`z` is a lambda"),
        finding(at(9)),
    )
    assert blocks(text) == 1
    assert text.rstrip().split("\n")[-4:] == [
        "   = also: 3 more findings with this fault, which `--verbose` shows in full",
        "  --> other.txt:5:1 [*]  value_5 = make(5)",
        "  --> copy.txt:1:1       value_1 = call(1)",
        "  --> a.txt:9:1          value_9 = call(9)",
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"code": "LDR103"},
        {"severity": "warning"},
        {"message": "`x` is an open file"},
        {"help": "close it"},
        {"notes": ("only a name says so",)},
        {"verdict": Verdict("refuted", "slice", "it ran")},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_finding_with_something_else_to_say_stands_alone(at, changes):
    loader = Related(at(30), "the loader", "loader")
    first, second = finding(at(1), loader), finding(at(1, "copy.txt"), loader)
    assert blocks(full(first, second)) == 1
    assert blocks(full(first, replace(second, **changes))) == 2


def test_equal_words_alone_join_nothing(at):
    assert blocks(full(finding(at(1)), finding(at(1, "other.txt")))) == 2
    assert blocks(full(finding(at(1, "gone.txt")), finding(at(1, "lost.txt")))) == 2


def test_a_group_stands_where_its_first_finding_did(at):
    text = full(finding(at(1)), finding(at(2), code="LDR101"), finding(at(3)))
    assert re.findall(r"--> a.txt:(\d)", text) == ["1", "3", "2"]


@pytest.mark.skipif(os.name == "nt", reason="needs a name that Windows refuses")
def test_the_rows_of_a_group_are_only_text(empty, at):
    name = "b\x1b[2J.txt"
    empty.write({name: "value = 1  # \x1b]0;title\x07 \u202e\n"})
    loader = Related(at(30), "the loader", "loader")
    text = full(finding(at(1), loader), finding(at(1, name), loader))
    assert "--> b\\x1b[2J.txt:1:1  value = 1  # \\x1b]0;title\\x07 \\u202e\n" in text
