"""`dllint loaders -- COMMAND`, and what a clean `verify` says of its loaders."""

import json
import os
import subprocess
import sys

import pytest

from tests.verify.tools import PYTHON, write

pytestmark = pytest.mark.long

PROGRAM = """
import importlib, os, sys
import torch.utils.data
from torch.utils.data import DataLoader

class Rows(list):
    pass

class Mine(DataLoader):
    pass

def hidden(**parts):
    rows = importlib.import_module("builtins").eval("Rows")([1, 2])
    vars(rows).update(parts)
    return rows

def make(rows):
    return DataLoader(rows, num_workers=1)  # factory

def elsewhere():
    return DataLoader(hidden(), num_workers=2)  # elsewhere

if __name__ == "__main__":
    for epoch in range(2):
        list(Mine(hidden(), num_workers=1))  # epochs
    list(make(hidden())), list(make(hidden(step=lambda row: row)))
    idle = DataLoader(hidden(), num_workers=3)  # idle
    list(DataLoader(hidden(step=lambda row: row), num_workers=int(sys.argv[1])))  # lent
    list(DataLoader(Rows([1]), collate_fn=lambda batch: batch))  # never has workers
    list(eval("torch.utils.data.DataLoader", {"torch": torch})(hidden(), num_workers=1))  # unlisted
    method = eval("'fork' if sys.platform == 'linux' else None")
    list(DataLoader(hidden(step=len), num_workers=1, multiprocessing_context=method))  # forked here
    reader, writer = os.pipe()
    os.write(writer, b"0")
    list(DataLoader(hidden(), sampler=(int(os.read(reader, 1)) for _ in "."), num_workers=1))  # piped
    a, b = DataLoader(hidden(), num_workers=4), DataLoader(hidden(), num_workers=5)  # two
"""
HYDRA = {
    "app/train.py": """
        import hydra
        from torch.utils.data import DataLoader

        @hydra.main(config_path="conf", config_name="train", version_base=None)
        def main(cfg):
            dataset = hydra.utils.instantiate(cfg.data)
            for batch in DataLoader(dataset, num_workers=cfg.workers):
                pass

        if __name__ == "__main__":
            main()
    """,
    "app/dllint.toml": "",
    "app/conf/train.yaml": "workers: 2\ndata:\n  _target_: zoo.Frames\n",
    "site-packages/zoo.py": """
        import threading

        class Frames(list):
            def __init__(self):
                super().__init__([1, 2])

        class Cache:
            def __init__(self):
                self.lock = threading.Lock()

        class Clips(Frames):
            def __init__(self):
                super().__init__()
                self.cache = Cache()
    """,
}


def dllint(folder, *words, **environment):
    command = [sys.executable, "-m", "dllint", words[0], "--no-cache", *words[1:]]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    ask = [PYTHON, "-c", "import multiprocessing; print(multiprocessing.get_start_method())"]
    if subprocess.check_output(ask, text=True).strip() != "fork":
        pytest.skip("where workers are spawned, the program ends at its first faulty loader")
    folder = write(tmp_path_factory.mktemp("watched"), {"train.py": PROGRAM})
    run = dllint(folder, "loaders", "--output-format=json", "--timeout=300", "--", PYTHON, "train.py", "0")
    assert run.returncode == 0, run.stderr
    rows = {}
    for row in json.loads(run.stdout)["loaders"]:
        rows.setdefault(PROGRAM.splitlines()[row["line"]].partition("# ")[2], []).append(row)
    return rows


def built(row, *names):
    return [tuple(loader[name] for name in names) for loader in row["run"]["built"]]


def test_each_place_has_its_result(listed):
    assert {
        name: [(row["run"]["result"], row["status"]) for row in rows] for name, rows in listed.items()
    } == {
        "factory": [("failed", "fails")],
        "elsewhere": [("never started", "unknown")],
        "epochs": [("passed", "ok")],
        "idle": [("passed", "ok")],
        "lent": [("failed", "fails")],
        "never has workers": [("failed", "ok")],
        "unlisted": [("passed", "ok")],
        "forked here": [("passed", "unknown")],
        "piped": [("not tried", "unknown")],
        "two": [("passed", "ok")] * 2,
    }


def test_the_real_parts_are_given(listed):
    assert built(listed["epochs"][0], "class", "dataset", "workers", "count") == [("Mine", "Rows", 1, 2)]
    assert [built(row, "workers") for row in listed["two"]] == [[(4,)], [(5,)]]
    assert built(listed["elsewhere"][0]) == []


def test_loaders_of_one_factory_are_tried_each(listed):
    (row,) = listed["factory"]
    assert built(row, "result", "codes") == [("passed", []), ("failed", ["LDR103"])]
    assert row["reasons"] == [
        "`dataset.step` is a lambda, which cannot be pickled for a worker (train.py:25)"
    ]


def test_a_dataset_that_hydra_takes_from_an_installed_package(tmp_path):
    write(tmp_path, HYDRA)

    def gate(*command):
        return dllint(
            tmp_path / "app", "loaders", "--strict", *command, PYTHONPATH=str(tmp_path / "site-packages")
        )

    static = gate()
    assert static.returncode == 1 and "1 unknown" in static.stdout
    sound = gate("--", PYTHON, "train.py")
    assert sound.returncode == 0, sound.stdout + sound.stderr
    assert sound.stdout.splitlines()[1].split()[1:] == ["DataLoader", "2", "zoo.Frames", "default", "passed"]
    faulty = gate("--", PYTHON, "train.py", "data._target_=zoo.Clips")
    assert faulty.returncode == 1 and "failed (LDR103)" in faulty.stdout
    assert "`dataset.cache.lock` is a `lock`" in faulty.stdout


def test_a_loader_that_accelerate_rebuilds_is_listed_once(tmp_path):
    pytest.importorskip("accelerate")
    text = """
        from accelerate.data_loader import prepare_data_loader
        from torch.utils.data import DataLoader

        if __name__ == "__main__":
            loader = DataLoader([1, 2], num_workers=1)
            list(prepare_data_loader(loader))
    """
    write(tmp_path, {"train.py": text})
    run = dllint(tmp_path, "loaders", "--output-format=json", "--", sys.executable, "train.py")
    (row,) = json.loads(run.stdout)["loaders"]
    assert (row["line"], built(row, "result", "count")) == (5, [("passed", 1)])


def test_a_command_that_crashes_is_an_error_and_the_list_is_still_given(tmp_path):
    text = "from torch.utils.data import DataLoader\nopen('absent')\nDataLoader(data, num_workers=1)"
    run = dllint(write(tmp_path, {"train.py": text}), "loaders", "--", PYTHON, "train.py")
    assert run.returncode == 2 and "FileNotFoundError" in run.stderr
    assert "never started; unknown" in run.stdout


def test_a_clean_verify_counts_its_loaders(tmp_path):
    text = """
        from torch.utils.data import DataLoader

        if __name__ == "__main__":
            list(DataLoader([1], num_workers=1)), list(DataLoader([1])), DataLoader([1], num_workers=1)
    """
    run = dllint(write(tmp_path, {"train.py": text}), "verify", "--", PYTHON, "train.py")
    assert run.returncode == 0
    assert "Tested 2 loaders with workers; 1 ran without workers." in run.stdout
    run = dllint(tmp_path, "verify", "--output-format=json", "--", PYTHON, "train.py")
    assert (json.loads(run.stdout)["loaders_tested"], run.stderr) == (2, "")


@pytest.mark.core
def test_twins_and_idle_loaders_are_each_tried(tmp_path):
    text = """
        from torch.utils.data import DataLoader

        LABELS = {}

        class Rows(list):
            def __getitem__(self, index):
                return LABELS[index] if len(self) > 2 else index

        def main():
            LABELS.update(enumerate(range(3)))
            for size in (2, 3):
                list(DataLoader(Rows(range(size)), num_workers=1))
            idle = DataLoader(Rows(range(3)), num_workers=1)

        if __name__ == "__main__":
            main()
            lasting = DataLoader([1], num_workers=1, collate_fn=eval("lambda batch: batch"))
    """
    write(tmp_path, {"train.py": text, "dllint.toml": f"python = {PYTHON!r}\ntimeout = 300"})
    run = dllint(tmp_path, "loaders", "--output-format=json", "--", "python", "train.py")
    twins, idle, lasting = json.loads(run.stdout)["loaders"]
    assert built(twins, "result") == [("passed",), ("failed",)]
    assert built(idle, "result") == [("failed",)] and "never iterated" in idle["reasons"][-1]
    assert built(lasting, "result") == [("failed",)]
    assert "at most 300 s" in run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "raise OSError('no data\\n::error::here')",
            "at train.py:1 with OSError: no data\n  | ::error::here",
        ),
        ("import torch", "the program built none"),
        (
            "import torch\nlist(torch.utils.data.DataLoader([1]))\nraise OSError('disk full')",
            "at train.py:3 with OSError: disk full",
        ),
    ],
)
@pytest.mark.core
def test_a_run_that_crashes_or_tests_no_loader_is_an_error_even_behind_a_pipe(text, said, tmp_path):
    run = dllint(
        write(tmp_path, {"train.py": text}), "verify", "--", "sh", "-c", f'"{PYTHON}" train.py | cat'
    )
    assert run.returncode == 2 and said in run.stderr, run.stderr


@pytest.mark.core
def test_a_run_refutes_nothing_whose_line_it_never_came_to(tmp_path):
    text = """
        import sys
        from torch.utils.data import DataLoader, Dataset

        class Rows(Dataset):
            def __init__(self):
                if len(sys.argv) > 1:
                    self.log = open(sys.argv[1])

            def __len__(self):
                return 1

            def __getitem__(self, index):
                return index

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=1))
    """
    run = dllint(
        write(tmp_path, {"train.py": text}), "verify", "--output-format=json", "--", PYTHON, "train.py"
    )
    (finding,) = json.loads(run.stdout)["findings"]
    assert finding["verdict"]["status"] == "inconclusive" and "never ran" in finding["verdict"]["detail"]
