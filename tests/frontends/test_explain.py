"""`dllint explain`, run as a user runs it."""

import pytest

from .project import notebook

SCORING = """\
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import vendor


def main():
    data = TensorDataset(torch.zeros(8, 3))
    test_loader = DataLoader(
        data,
        num_workers=2,
        collate_fn=vendor.padding(),
    )
    model = nn.Linear(3, 1).cuda().eval()
    model(torch.zeros(2, 3).cuda())
    if False:
        print(test_loader)


def unrelated(text):
    return len(text)
"""
LAMBDA = """\
from torch.utils.data import DataLoader
def build(data):
    return DataLoader(data, num_workers=2, collate_fn=lambda batch: batch)
"""


def explained(project, *arguments):
    done = project.dllint("explain", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_loader_has_its_roots_its_role_and_where_the_trail_is_lost(empty):
    empty.write({"score.py": SCORING})
    text = explained(empty, "score.py:10")
    assert "reached from:\n    score.py:8:1: `main`" in text
    assert "it is for evaluation" in text and "its number of workers is 2" in text
    assert "score.py:13:20: `collate_fn` is not known: dllint does not know what `vendor.padding`" in text
    # A line inside the call stands for it, and a column is passed over.
    assert explained(empty, "score.py:12:9") == text


def test_a_call_of_a_model_has_devices_shapes_and_the_mode(empty):
    empty.write({"score.py": SCORING})
    text = explained(empty, "score.py:16")
    assert "a model `Linear` on an accelerator, in evaluation mode" in text
    assert "with shape (2, 3), on the CPU" in text and "with shape (2, 3), on an accelerator" in text


def test_a_dataset_class_has_its_attributes_and_the_finding(project):
    line = project.read("dataset.py").split("\n").index("class Lines(Dataset):") + 1
    text = explained(project, f"dataset.py:{line}")
    assert "is an open file" in text and "train.py:" in text
    assert "LDR103" in text and text.endswith("  reported\n")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (18, "`main` is run, but no way through it reaches this call"),
        (22, "`unrelated` is not run: it is no root"),
        (6, "there is no call or class on this line"),
    ],
)
def test_silence_has_a_reason(empty, line, why):
    empty.write({"score.py": SCORING})
    assert why in explained(empty, f"score.py:{line}")


@pytest.mark.parametrize(
    ("comment", "flags", "verdict"),
    [
        ("", [], "  reported"),
        ("  # noqa: LDR101", [], "not reported, because a comment suppresses it"),
        ("", ["--ignore", "LDR101"], "not reported, because the rule is not selected"),
    ],
)
def test_a_hidden_finding_is_named(empty, comment, flags, verdict):
    empty.write({"build.py": LAMBDA.rstrip() + comment + "\n"})
    assert verdict in explained(empty, "build.py:3", *flags)


def test_a_notebook_is_addressed_as_findings_print_it(empty):
    empty.write({"n.ipynb": notebook(*LAMBDA.split("\n", 1))})
    assert "n.ipynb:cell 2:2:12: `DataLoader(...)`" in explained(empty, "n.ipynb:cell 2:2:55")
    assert explained(empty, "n.ipynb:2:2") == explained(empty, "n.ipynb:cell 2:2")


def test_code_that_cannot_be_read_says_so(empty):
    empty.write({"broken.py": "def build(:\n    DataLoader()\n", "binary.py": b"\xff\xfe\x00("})
    assert "syntax error" in explained(empty, "broken.py:2")
    assert "the file is not read" in explained(empty, "binary.py:1")


def test_control_characters_in_a_value_stay_text(empty):
    empty.write({"build.py": LAMBDA.replace("data, num", "data, **{'\\x1b[2J': 1}, num")})
    text = explained(empty, "build.py:3")
    assert "\\x1b[2J" in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("score.py", "names no line"),
        ("absent.py:3", "absent.py is not a file"),
        ("score.py:99", "there is no line 99"),
        ("score.py:0", "there is no line 0"),
        ("n.ipynb:1", "PATH:CELL:LINE"),
        ("n.ipynb:7:1", "no code cell 7"),
    ],
)
def test_a_bad_place_is_named(empty, place, message):
    empty.write({"score.py": SCORING, "n.ipynb": notebook("x = 1")})
    done = empty.dllint("explain", place)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_folder_of_that_name_is_checked_by_its_path(empty):
    empty.write({"explain/build.py": LAMBDA})
    done = empty.dllint("./explain")
    assert done.returncode == 1 and "LDR101" in done.stdout
    assert "reached from" in explained(empty, "explain/build.py:3")


MODES = """\
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

model = nn.Sequential(nn.Linear(4, 2), {layer})
model.load_state_dict(torch.load("model.pt"))
{switch}
for x, y in DataLoader(TensorDataset(*torch.load("rows.pt"))):
    loss = nn.functional.mse_loss(model(x), y)
    {use}
"""


@pytest.mark.parametrize(
    ("layer", "switch", "use", "reason"),
    [
        ("nn.Dropout()", "", "loss.backward()", "the call is taken for training"),
        ("nn.Dropout()", "model.train()", "print(loss)", "its `train()` serves no training"),
        ("nn.ReLU()", "", "print(loss)", "no dropout or batch norm is seen"),
        ("nn.Dropout()", "model.eval()", "print(loss)", None),
        ("nn.Dropout()", "", "print(loss)", None),
    ],
)
def test_it_says_why_a_model_in_training_mode_is_not_reported(empty, layer, switch, use, reason):
    empty.write({"score.py": MODES.format(layer=layer, switch=switch, use=use)})
    shown = explained(empty, "score.py:9")
    if reason is None:
        assert "LDR406 is not reported" not in shown
    else:
        assert f"LDR406 is not reported, because {reason}" in shown


def test_it_names_a_finding_that_is_dropped_for_its_evidence(empty):
    program = "import torch, vendor\nmodel = vendor.load().cuda().eval()\nprint(model(torch.zeros(2, 3)))\n"
    empty.write({"score.py": program})
    assert "LDR401 is not reported, because it rests on" in explained(empty, "score.py:3")
    empty.write({"score.py": program.replace("3))", "3).cuda())")})
    assert "LDR401" not in explained(empty, "score.py:3")
