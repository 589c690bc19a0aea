"""Each way of running the user's code, once on Windows."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

FAULTY = """
import sys
from torch.utils.data import DataLoader

if __name__ == "__main__":
    open("interpreter.txt", "a").write(sys.prefix)
    print(list(DataLoader([1, 2], num_workers=1, collate_fn=lambda batch: batch)))
"""
ENDLESS = """
import time
import torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    data = TensorDataset(torch.ones(4))
    list(DataLoader(data, batch_sampler=([row] for row in range(4)), num_workers=1))
    try:
        DataLoader(data, batchsize=1)
    except TypeError:
        pass
    try:
        {wait}
    finally:
        with open("finally.txt", "w") as file:
            file.write("ran")
"""
CHECKED = """
import os
import dllint
import torch
from torch.utils.data import DataLoader, Dataset

class Cached(Dataset):
    def __init__(self):
        self.rows = torch.ones(4)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.rows[index] += 1
        os.makedirs("cache", exist_ok=True)
        torch.save(self.rows, f"cache/{index}.pt")
        return torch.load(f"cache/{index}.pt")

if __name__ == "__main__":
    data = Cached()
    dllint.check_loader(DataLoader(data, shuffle=True))
    assert data.rows.sum() == 4 and not os.path.exists("cache")
    try:
        dllint.check_loader(DataLoader(data, collate_fn=lambda batch: batch))
    except dllint.LoaderError as error:
        print(*(finding.code for finding in error.findings))
"""
OVERLAPPING = """
import sys
import dllint
import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    rows, model = torch.rand(100, 32), torch.nn.Linear(32, 1)
    train_loader, val_loader = DataLoader(rows[:80], 8, num_workers=1), DataLoader(rows[16:], 8)
    if "check" in sys.argv:
        dllint.check_loaders(train_loader, val_loader, timeout=300)
    for batch in train_loader:
        model(batch).sum().backward()
    print([model(batch).sum() for batch in val_loader])
"""


@pytest.fixture
def run(tmp_path):
    """Runs a command beside `main.py`, and sees that it leaves no temporary file."""
    project, temporary = tmp_path / "my project", tmp_path / "temp"
    project.mkdir(), temporary.mkdir()
    (project / "dllint.toml").touch()

    def run(text, *words):
        (project / "main.py").write_text(textwrap.dedent(text))
        environment = {**os.environ, "TEMP": str(temporary), "TMP": str(temporary)}
        done = subprocess.run(
            [sys.executable, *words], cwd=project, env=environment, capture_output=True, text=True, input=""
        )
        assert list(temporary.iterdir()) == []
        return done

    run.project = project
    return run


def verdicts(run, text, *words):
    done = run(text, "-m", "dllint", "verify", "--no-cache", "--output-format=json", "--timeout=300", *words)
    assert done.returncode == 1, done.stderr
    found = json.loads(done.stdout)["findings"]
    return [(item["code"], item["verdict"]["status"], item["verdict"]["evidence"]) for item in found], done


def test_check_loader(run):
    done = run(CHECKED, "-W", "error::RuntimeWarning", "main.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "LDR101\n", "")


def test_a_run_is_watched_in_its_workers_too(run):
    found, _ = verdicts(run, OVERLAPPING, "--batches=4", "--", "python", "main.py")
    assert found == [("LDR306", "confirmed", "program")]


def test_check_loaders(run):
    done = run(OVERLAPPING, "-W", "error::RuntimeWarning", "main.py", "check")
    assert "LDR306 the model is evaluated on samples that it was trained on" in done.stderr


def test_a_slice(run):
    assert verdicts(run, FAULTY)[0] == [("LDR101", "confirmed", "slice")]


@pytest.mark.parametrize("command", [["python", "main.py"], ["main.py"]])
def test_a_program_runs_in_the_active_environment_and_its_orphan_is_no_finding(command, run):
    assert verdicts(run, FAULTY, "--", *command)[0] == [("LDR101", "confirmed", "program")]
    assert (run.project / "interpreter.txt").read_text() == sys.prefix


@pytest.mark.parametrize(
    ("wait", "remark"),
    [("while True: list(DataLoader(data))", "between two batches"), ("time.sleep(600)", "was interrupted")],
)
def test_a_program_is_stopped_gently(wait, remark, run):
    found, done = verdicts(run, ENDLESS.format(wait=wait), "--select=LDR0,LDR501", "--", "python", "main.py")
    assert found == [("LDR501", "confirmed", "program")] and remark in done.stderr
    assert json.loads(done.stdout)["loaders_tested"] == 1
    assert (run.project / "finally.txt").read_text() == "ran"
