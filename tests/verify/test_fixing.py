"""`verify --fix` on real programs, whose values come by routes that the static pass cannot follow."""

import subprocess
import sys

import pytest

from tests.verify.tools import PYTHON, command_line, lint, run_cli, snapshot, write

pytestmark = pytest.mark.long

PLUGIN = """
import io, pydoc

def scaled(gain):
    return lambda rows: [row * gain for row in rows]

def seeded(base):
    def seed(worker):
        return base + worker
    return seed

def doubled():
    class Doubled(list):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

        def pieces(self):
            self.clip = lambda row: min(row, 9)
            return self
    return Doubled([1, 2]).pieces()

class Rows:
    def __init__(self, path):
        table = {"a": 1, "b": 2}
        self._names = table.keys()
        self.steps = [lambda row: row + 1, lambda row: row * 3]
        self.file = io.open(path, "rb")
        self.other = pydoc.locate("io." + "open".lower())(path, "rb")

    def __len__(self):
        return len(self._names)

    def __getitem__(self, index):
        self.file.seek(index)
        self.other.seek(index)
        return self.steps[1](self.steps[0](self.file.read(1)[0] + self.other.read(1)[0]))
"""
# Its arguments are the module to load from, and the start method.
MAIN = """
import multiprocessing, pydoc, sys
from torch.utils.data import DataLoader

def fetch(name):
    return pydoc.locate(sys.argv[1] + "." + name)

def main():
    parts = [fetch("Rows")("data.txt"), fetch("doubled")()]
    collate = fetch("scaled")(2)
    for part in parts:
        print(list(DataLoader(part, num_workers=1, collate_fn=collate, worker_init_fn=fetch("seeded")(1))))
    print(list(DataLoader([1], num_workers=1, collate_fn=lambda rows: rows + rows)))

if __name__ == "__main__":
    if sys.argv[2:]:
        multiprocessing.set_start_method(sys.argv[2])
    main()
"""
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="the program must outlive its faults")


def output(folder, *words):
    run = subprocess.run([PYTHON, *words], cwd=folder, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    return run.stdout


@needs_fork
def test_every_kind_is_fixed_and_the_program_then_runs_under_spawn(tmp_path):
    write(tmp_path, {"main.py": MAIN, "plugin.py": PLUGIN, "data.txt": "ab"})
    assert [found.line for found in lint(tmp_path) if found.path.endswith("main.py")] == [12]
    before = output(tmp_path, "main.py", "plugin", "fork")
    run, left = run_cli(tmp_path, "--fix", "--unsafe-fixes", "--", PYTHON, "main.py", "plugin")
    assert (run.returncode, left) == (0, []), run.stderr
    assert "verify again" in run.stderr
    assert output(tmp_path, "main.py", "plugin", "spawn") == before


UNGUARDED = """
import sys
from torch.utils.data import DataLoader

offset = int(sys.argv[2])

def shifted(rows):
    return [row + offset for row in rows]

print("starting")
collate = globals()[sys.argv[1]]
start = eval(sys.argv[3])
for batch in start([1, 2], num_workers=1, collate_fn=collate, worker_init_fn=lambda worker: None):
    print(batch)
"""


def test_a_guard_keeps_what_workers_read_and_other_findings_are_followed_under_it(tmp_path):
    write(tmp_path, {"main.py": UNGUARDED})
    assert lint(tmp_path) == []
    words = ["main.py", "shifted", "10", "DataLoader"]
    run, left = run_cli(tmp_path, "--fix", "--unsafe-fixes", "--", PYTHON, *words)
    assert (run.returncode, left) == (0, []), run.stderr
    spawning = "import multiprocessing; multiprocessing.set_start_method('spawn', force=True)\n"
    (tmp_path / "main.py").write_text(spawning + (tmp_path / "main.py").read_text())
    assert output(tmp_path, *words) == "starting\n[11]\n[12]\n"


NEAR_MISSES = {
    "dllint.toml": "fix = true\n",
    "plain.py": "def make(gain: int):\n    return lambda rows: rows * gain\n",
    "locked.py": "def make(lock):\n    return lambda rows: rows if lock else None\n",
    "patched.py": "GAIN = 1\ndef make():\n    return lambda rows: rows * GAIN\n",
    "edited.py": "def make():\n    return lambda rows: rows[:1]\n",
    "hidden/stray.py": "def make():\n    return lambda rows: rows[:2]\n",
    "stores.py": """
        def opened(path):
            return open(path, "a")

        class Logged(list):
            def __init__(self):
                self.log = opened("log.txt")

        class Given(list):
            def __init__(self, names):
                self.names = names
    """,
    "main.py": """
        import importlib, importlib.util, sys, threading
        from torch.utils.data import DataLoader

        def load(name):
            return importlib.import_module(sys.argv[2].format(name))

        if __name__ == "__main__":
            load("patched").GAIN = 2
            spec = importlib.util.spec_from_file_location("stray", sys.argv[1])
            stray = sys.modules["stray"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(stray)
            rows = load("stores").Logged()
            rows.given = load("stores").Given({}.keys())
            rows.steps = [load("locked").make(threading.Lock()), load("patched").make(), stray.make()]
            rows.steps += [load("edited").make()]
            with open("edited.py", "a") as stream:
                stream.write("# saved meanwhile\\n")
            iter(DataLoader(rows, num_workers=1, collate_fn=load("plain").make(2)))
    """,
}


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("near"), NEAR_MISSES)
    assert lint(folder) == []
    run, findings = run_cli(folder, "--", PYTHON, "main.py", "hidden/stray.py", "{}")
    assert run.returncode == 1, run.stderr
    return folder, {f"{found['path']}:{found['line']}": found for found in findings}


@pytest.mark.core
def test_a_plain_run_offers_the_fix_and_edits_nothing_whatever_the_settings_say(offered):
    folder, found = offered
    assert found["plain.py:2"]["fix"]["safe"]
    assert (folder / "plain.py").read_text() == NEAR_MISSES["plain.py"]


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        ("locked.py:2", "`lock` cannot be pickled"),
        ("patched.py:3", "`GAIN` gets at run time"),
        ("edited.py:2", "has changed since the run began"),
        ("hidden/stray.py:2", "could not import this file"),
        ("stores.py:6", "only opens a file for reading"),
        ("stores.py:10", "which expression made it"),
    ],
)
@pytest.mark.core
def test_a_fix_is_withheld_with_its_reason(offered, place, reason):
    found = offered[1][place]
    assert found["fix"] is None and reason in found["fix_withheld"]


JUDGED = {
    "plugin.py": """
        def named(gain: int):
            return lambda rows: rows * gain
    """,
    "main.py": """
        import pydoc, sys
        from torch.utils.data import DataLoader

        class Rows(list):
            def __init__(self):
                self.append(1)
                self.step = lambda row: row

        def main():
            iter(DataLoader([1], num_workers=1, worker_init_fn=lambda worker: None))
            collate = pydoc.locate(sys.argv[1])(2)
            print(collate.__name__)
            iter(DataLoader([1], num_workers=1, collate_fn=collate))
            rows = Rows()
            eval(sys.argv[2])
            list(DataLoader(rows, num_workers=1))

        if __name__ == "__main__":
            main()
    """,
}


@needs_fork
def test_a_diff_has_the_confirmed_and_not_the_refuted_or_the_inspected(tmp_path):
    before = snapshot(write(tmp_path, JUDGED))
    words = command_line("--diff", "--", PYTHON, "-B", "main.py", "plugin.named", "vars(rows).clear()")
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    removed = [line for line in run.stdout.splitlines() if line.startswith("-    ")]
    assert run.returncode == 1 and len(removed) == 1 and "worker_init_fn" in removed[0], run.stderr
    assert "LDR103: the finding was refuted" in run.stderr and "LDR101: the code inspects it" in run.stderr
    assert snapshot(tmp_path) == before
