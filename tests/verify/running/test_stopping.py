"""However a run ends, no write of the program's is cut short."""

import json
import signal
import subprocess
import sys
import time

import pytest

from tests.verify.tools import PYTHON, command_line, write

pytestmark = pytest.mark.long

HEAD = """
import os, pathlib, signal, sys, time
import torch
from torch.utils.data import DataLoader, Dataset

def save(name, seconds):
    with open(name, "w") as file:
        file.write("half")
        file.flush()
        time.sleep(seconds)
        file.write(" and half")

def settle():
    # The one finding, which this confirms.
    try:
        DataLoader([1], batchsize=1)
    except TypeError:
        time.sleep(0.5)

"""
ENDLESS = """
    try:
        while True:
            for batch in DataLoader(range(4)):
                save("last.txt", 0.05)
    except KeyboardInterrupt:
        save("interrupted.txt", 0)
    finally:
        list(DataLoader(range(4)))
        save("finally.txt", 0.5)
"""
WHOLE = "half and half"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a shell")


def project(folder, body, members=""):
    return write(folder, {"main.py": f'{HEAD}{members}\nif __name__ == "__main__":{body}'})


def verify(folder, *flags, command=(PYTHON, "main.py")):
    # With a rule that needs the whole run, no verdict would stop it.
    words = command_line("--select", "LDR0,LDR1,LDR501", *flags, "--", *command)
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)


def written(folder):
    return {path.name: path.read_text() for path in folder.glob("*.txt")}


@pytest.mark.core
def test_after_the_verdicts_it_stops_between_batches_and_finally_runs(tmp_path):
    run = verify(project(tmp_path, "\n    save('last.txt', 0)\n    settle()" + ENDLESS))
    assert written(tmp_path) == {"last.txt": WHOLE, "finally.txt": WHOLE}
    assert "stopped between two batches" in run.stderr
    assert [finding["verdict"]["status"] for finding in json.loads(run.stdout)["findings"]] == ["confirmed"]


def test_a_bare_except_does_not_take_the_stop_for_the_end_of_an_epoch(tmp_path):
    body = """
    loader = DataLoader(range(1000))
    batches = iter(loader)
    for step in range(1000):
        try:
            batch = next(batches)
        except:
            batches = iter(loader)
            batch = next(batches)
        save(f"{step}-{int(batch)}.txt", 0)
        if step == 1:
            settle()
"""
    verify(project(tmp_path, body))
    assert written(tmp_path) == {"0-0.txt": WHOLE, "1-1.txt": WHOLE}


def test_the_verdicts_do_not_stop_a_loop_that_is_writing_its_results(tmp_path):
    body = """
    with open("results.txt", "w") as file:
        settle()
        for batch in DataLoader(range(4)):
            file.write(str(int(batch)))
    list(DataLoader(range(4)))
    save("later.txt", 0)
"""
    verify(project(tmp_path, body))
    assert written(tmp_path) == {"results.txt": "0123"}


def test_without_a_batch_it_is_interrupted_but_not_while_it_saves(tmp_path):
    body = """
    settle()
    try:
        save("slow.txt", 14)
        time.sleep(600)
    finally:
        save("finally.txt", 0)
"""
    run = verify(project(tmp_path, body))
    assert written(tmp_path) == {"slow.txt": WHOLE, "finally.txt": WHOLE}
    assert "was interrupted" in run.stderr


def test_it_is_killed_last_and_that_is_said(tmp_path):
    body = "\n    signal.signal(signal.SIGINT, signal.SIG_IGN)\n    settle()\n    time.sleep(600)"
    run = verify(project(tmp_path, body))
    assert "was killed" in run.stderr and run.returncode == 1


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_finish_their_samples(persistent, tmp_path):
    members = """
class Cached(Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        # Longer than torch waits for a worker.
        save(f"{index}.txt", 7 if index == 3 else 0)
        return index
"""
    body = f"""
    loader = DataLoader(Cached(), num_workers=1, persistent_workers={persistent})
    for batch in loader:
        while batch == 1 and not os.path.exists("3.txt"):
            time.sleep(0.05)
        if batch == 1:
            settle()
"""
    verify(project(tmp_path, body, members))
    assert written(tmp_path) == {f"{index}.txt": WHOLE for index in range(4)}


@posix_only
def test_the_time_limit_stops_it_between_batches_and_ends_the_shell_s_chain(tmp_path):
    command = ("sh", "-c", f'"{PYTHON}" main.py && touch deployed.txt')
    run = verify(project(tmp_path, ENDLESS), "--timeout=20", command=command)
    assert written(tmp_path) == {"last.txt": WHOLE, "finally.txt": WHOLE}
    assert "time limit of 20 s" in run.stdout


@posix_only
def test_ctrl_c_stops_it_between_batches(tmp_path):
    words = command_line("--", PYTHON, "main.py")
    with subprocess.Popen(
        words, cwd=project(tmp_path, ENDLESS), stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "last.txt").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert "at its next batch" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert written(tmp_path) == {"last.txt": WHOLE, "finally.txt": WHOLE}


@posix_only
def test_a_rank_that_stops_does_not_have_a_saving_one_killed(tmp_path):
    members = """
def train(rank):
    for batch in DataLoader(range(10_000)):
        if rank == 0 and batch == 0:
            with open("rank0.txt", "w") as file:
                time.sleep(1)
                pathlib.Path("saving").touch()
                time.sleep(6)
                file.write("whole")
        while not os.path.exists("saving"):
            time.sleep(0.05)
        if rank == 1:
            settle()
"""
    verify(project(tmp_path, "\n    torch.multiprocessing.spawn(train, nprocs=2)", members))
    assert written(tmp_path) == {"rank0.txt": "whole"}


@posix_only
@pytest.mark.parametrize("kind", ["threading.Thread", "multiprocessing.Process"])
def test_a_saver_in_the_background_finishes(kind, tmp_path):
    members = """
def save_slowly():
    with open("model.txt", "w") as file:
        for _ in range(16):
            print(end=".", file=file, flush=True)
            time.sleep(0.25)
"""
    body = f"""
    import multiprocessing, threading
    for batch in DataLoader(range(10_000)):
        if batch == 0:
            {kind}(target=save_slowly, daemon=True).start()
            while not os.path.exists("model.txt"):
                time.sleep(0.01)
            os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(0.01)
"""
    assert verify(project(tmp_path, body, members)).returncode == 130
    assert written(tmp_path) == {"model.txt": "." * 16}


def test_what_the_program_leaves_running_may_finish(tmp_path):
    body = """
    import subprocess
    upload = "import time; time.sleep(4); open('upload.txt', 'w').write('done')"
    subprocess.Popen([sys.executable, "-c", upload])
"""
    verify(project(tmp_path, body))
    assert written(tmp_path) == {"upload.txt": "done"}


def test_device_and_worker_findings_take_one_run(tmp_path):
    text = """
        import torch
        from torch import nn
        from torch.utils.data import DataLoader, TensorDataset

        def main():
            with open("runs.txt", "a") as log:
                log.write("run")
            device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
            model = nn.Linear(4, 2).to(device)
            data = TensorDataset(torch.ones(4, 4), torch.zeros(4, dtype=torch.long))
            for inputs, labels in DataLoader(data, batch_size=2):
                outputs = model(inputs)
            for inputs, labels in DataLoader(data, batch_size=2):
                loss = nn.functional.cross_entropy(model(inputs.to(device)), labels)
            list(DataLoader([1], num_workers=1, collate_fn=lambda batch: batch))

        if __name__ == "__main__":
            main()
    """
    run = verify(write(tmp_path, {"main.py": text}), "--extend-select=LDR4")
    verdicts = {item["code"]: item["verdict"]["status"] for item in json.loads(run.stdout)["findings"]}
    assert verdicts == dict.fromkeys(("LDR401", "LDR402", "LDR101"), "confirmed")
    assert written(tmp_path) == {"runs.txt": "run"}
