"""Installed packages: finding the environment, and what is read of it."""

import os
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

from dllint.config import Options, Settings
from dllint.engine import Session
from dllint.source.environment import environment_for

HOLDING = """
import shelf
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    def __init__(self, part):
        self.part = part

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return index

if __name__ == "__main__":
{}
    for batch in DataLoader(Rows(part), num_workers=2):
        print(batch)
"""
READER = "class Reader:\n    def __init__(self, path):\n        self.stream = open(path)\n"
SOUND_READER = "class Reader:\n    def __init__(self, path):\n        self.path = path\n"
LAZY = """
class Reader:
    def __init__(self, path):
        self.path, self.stream = path, None

    def line(self):
        if self.stream is None:
            self.stream = open(self.path)
        return self.stream.readline()

    def close(self):
        self.stream = None
"""
FIT = """
from torch.utils.data import DataLoader

def _loader(rows, join, workers):
    return DataLoader(rows, collate_fn=join, num_workers=workers)

def fit(rows, join=None, workers=2):
    return list(_loader(rows, join, workers))
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def make_environment(folder):
    venv.create(folder, symlinks=os.name != "nt")
    return Path(environment_for(Settings(python=str(folder)), str(folder)).folders[0])


class Machine:
    """A project, and an environment outside it."""

    def __init__(self, folder):
        self.project = write(folder / "project", {"dllint.toml": ""})
        self.environment = folder / "environment"
        self.site = make_environment(self.environment)
        (self.site / "torch").mkdir()

    def install(self, files):
        write(self.site, {"shelf/__init__.py": files} if isinstance(files, str) else files)

    def lint(self, script=None, **settings):
        """In a new session, with the cache on disk."""
        if script is not None:
            write(self.project, {"main.py": script})
        options = Options({"python": str(self.environment), "jobs": 1, **settings})
        result = Session(options).analyse([str(self.project)], loaders=True)
        assert result.errors == []
        return result

    def status(self, statements=None, **settings):
        script = statements and HOLDING.format(textwrap.indent(statements, "    "))
        (loader,) = self.lint(script, **settings).loaders
        return loader.status


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def text_at(place):
    return Path(place.path).read_text().splitlines()[place.line - 1][place.column - 1 : place.end_column - 1]


MADE = "part = shelf.Reader('rows')"
HELD = {
    "a handle": (READER, MADE, "fails"),
    "a path": (SOUND_READER, MADE, "ok"),
    "a handle that is left out": (READER + "    def __getstate__(self):\n        return {}\n", MADE, "ok"),
    "a handle that `super` keeps": (
        READER + "    def __getstate__(self):\n        return super().__getstate__()\n",
        MADE,
        "fails",
    ),
    "a lazy handle, unused": (LAZY, MADE, "ok"),
    "a lazy handle, used": (LAZY, MADE + "\npart.line()", "fails"),
    "a lazy handle, closed again": (LAZY, MADE + "\npart.line()\npart.close()", "ok"),
    "a handle that the program drops": (READER, MADE + "\npart.stream = None", "ok"),
    "a lambda that the program adds": (SOUND_READER, MADE + "\npart.step = lambda row: row", "fails"),
    "only a part that is sound": (READER + "        self.size = 3\n", MADE + ".size", "ok"),
    "a factory's closure": (
        "def scale(by):\n    return lambda row: row * by\n",
        "part = shelf.scale(2)",
        "fails",
    ),
    "a lambda that is only called": (
        "def apply(step):\n    return step(1)\n",
        "part = shelf.apply(lambda x: x)",
        "ok",
    ),
    "one of a pair": ("def load():\n    return 1, open('rows')\n", "size, part = shelf.load()", "fails"),
    "the other of a pair": ("def load():\n    return 1, open('rows')\n", "part, stream = shelf.load()", "ok"),
    "a function": ("def step(row):\n    return row\n", "part = shelf.step", "ok"),
    "a global lambda": ("step = lambda row: row\n", "part = shelf.step", "fails"),
    "items of a list of names": (
        "import os\ndef names(folder):\n    return os.listdir(folder)\n",
        "part = [name for name in shelf.names('rows') if name]",
        "ok",
    ),
    "those, with items of an unknown": (
        "import os\ndef names(folder):\n    return os.listdir(folder)\n",
        "import absent\npart = [*shelf.names('rows'), *absent.streams()]",
        "unknown",
    ),
    "a handle for some data": (
        "import os\nclass Reader:\n    def __init__(self, path):\n"
        "        self.stream = open(path) if os.listdir(path) else None\n",
        MADE,
        "unknown",
    ),
    "native code": ("from ._native import Reader\n", MADE, "unknown"),
    "a syntax error": ("class Reader:\n    def __init__(self, path):\n        x = = 1\n", MADE, "unknown"),
    "a call that seems to raise": ("def Reader(path):\n    raise ValueError\n", MADE, "unknown"),
    "a class that picks another": (
        SOUND_READER + "    def __new__(cls, path):\n        ...\n",
        MADE,
        "unknown",
    ),
    "a registry that other modules fill": (
        "KINDS = {}\ndef Reader(path):\n    return KINDS.get('text')\n",
        MADE,
        "unknown",
    ),
    "more steps than a call has": (
        "def step(row):\n"
        + "    row = abs(row)\n" * 100
        + "def Reader(path):\n"
        + "    step(1)\n" * 20
        + "    return step(1)\n",
        MADE,
        "unknown",
    ),
}
EXPORTED = {
    "by name": {"shelf/__init__.py": "from .io.text import Reader", "shelf/io/text.py": READER},
    "under another name": {
        "shelf/__init__.py": "from shelf.text import Text as Reader",
        "shelf/text.py": READER.replace("Reader", "Text"),
    },
    "by stars": {
        "shelf/__init__.py": "from .io import *",
        "shelf/io/__init__.py": "from .text import *",
        "shelf/io/text.py": READER,
    },
    "by one of very many stars": {
        "shelf/__init__.py": "".join(
            f"from .{name} import *\n" for name in [*"abcdefghijklmnopqrstuvwxyz", "reader"]
        ),
        "shelf/reader.py": READER,
    },
    "lazily": {
        "shelf/__init__.py": "import typing\nif typing.TYPE_CHECKING:\n    from .text import Reader",
        "shelf/text.py": READER,
    },
    "from another package": {"shelf.py": "from other import Reader", "other.py": READER},
    "with a base in another module": {
        "shelf/__init__.py": "from . import text\nclass Reader(text.Reader):\n    pass",
        "shelf/text.py": READER,
    },
}


@pytest.mark.parametrize("name", HELD)
def test_what_a_dataset_holds_of_a_package_is_read(name, machine):
    source, statements, status = HELD[name]
    machine.install(source)
    assert machine.status(statements) == status


@pytest.mark.parametrize("name", EXPORTED)
def test_a_name_is_followed_to_its_source(name, machine):
    machine.install(EXPORTED[name])
    assert machine.status(MADE) == "fails"


def test_imports_in_a_circle_end(machine):
    machine.install({"shelf.py": "from other import Reader", "other.py": "from shelf import Reader"})
    assert machine.status(MADE) == "unknown"


def test_a_finding_points_into_the_project_and_its_trail_into_the_package(machine):
    machine.install(READER)
    (finding,) = machine.lint(HOLDING.format("    " + MADE)).findings
    assert (finding.code, text_at(finding.location)) == ("LDR103", "shelf.Reader('rows')")
    assert text_at(finding.places("package")[0]) == "open(path)"
    assert (finding.fix, finding.fix_withheld) == (None, "its cause is in an installed package")


def test_a_base_class_is_read(machine):
    machine.install("""
        import torch
        class Base(torch.utils.data.Dataset):
            def __init__(self):
                self.step = lambda row: row
    """)
    script = HOLDING.format("    part = 1").replace("Rows(Dataset)", "Rows(shelf.Base)")
    assert machine.lint(script).findings == []
    (finding,) = machine.lint(script.replace("self.part = part", "super().__init__()")).findings
    assert text_at(finding.location) == "super().__init__()"


@pytest.mark.parametrize(
    ("script", "codes"),
    [
        ("if __name__ == '__main__':\n    shelf.fit([1], lambda rows: rows)", ["LDR101"]),
        ("if __name__ == '__main__':\n    shelf.fit([1], lambda rows: rows, workers=0)", []),
        ("shelf.fit([1])", ["LDR107"]),
        ("shelf.fit([1], workers=0)", []),
    ],
)
def test_a_package_may_start_the_workers(script, codes, machine):
    machine.install(FIT)
    result = machine.lint("import shelf\n" + script)
    assert [finding.code for finding in result.findings] == codes
    assert [text_at(loader.location)[:9] for loader in result.loaders] == ["shelf.fit"]


def test_a_packages_own_mistakes_are_not_reported(machine):
    machine.install(FIT.replace("collate_fn=join", "colate=join") + "\nfit([1])\n")
    assert machine.lint("import shelf\nif __name__ == '__main__':\n    shelf.fit([1])").findings == []


@pytest.mark.parametrize(("mean", "codes"), [("0.5", []), ("0.4", ["LDR301"])])
def test_a_constant_is_read(mean, codes, machine):
    machine.install(f"MEAN = ({mean},)\n")
    script = """
        from shelf import MEAN
        from torchvision import transforms as T
        train_transform = T.Compose([T.ToTensor(), T.Normalize(MEAN, (0.5,))])
        test_transform = T.Compose([T.ToTensor(), T.Normalize((0.5,), (0.5,))])
    """
    assert [finding.code for finding in machine.lint(script).findings] == codes


def test_a_table_and_the_project_come_before_a_package(machine):
    machine.install({"h5py.py": "class File:\n    pass\n", "shelf.py": READER})
    assert machine.status("import h5py\npart = h5py.File('rows')") == "fails"
    write(machine.project, {"shelf.py": SOUND_READER})
    assert machine.status(MADE) == "ok"


def test_reading_can_be_turned_off(machine):
    machine.install(READER)
    assert machine.status(MADE) == "fails"
    assert machine.status(read_packages=False) == "unknown"


def test_the_cache_notices_an_install_an_upgrade_and_another_environment(machine, tmp_path):
    assert machine.status(MADE) == "unknown"
    machine.install({"shelf/__init__.py": "from .text import Reader", "shelf/text.py": READER})
    assert machine.status() == "fails"
    machine.install({"shelf/text.py": SOUND_READER})
    assert machine.status() == "ok"
    write(make_environment(tmp_path / "other"), {"shelf.py": READER})
    assert machine.status(python=str(tmp_path / "other")) == "fails"


def test_several_processes_read_what_one_does(machine):
    machine.install(READER)
    write(machine.project, {f"main{number}.py": HOLDING.format("    " + MADE) for number in range(4)})
    assert machine.lint(jobs=2, no_cache=True).findings == machine.lint(no_cache=True).findings != []


def test_paths_of_a_pth_file_count_and_its_code_is_not_run(machine, tmp_path):
    write(tmp_path, {"checkout/shelf.py": READER})
    mark = tmp_path / "ran"
    machine.install({"a.pth": f"# A comment\nimport os; os.mkdir({str(mark)!r})\n{tmp_path / 'checkout'}\n"})
    assert machine.status(MADE) == "fails"
    assert not mark.exists()


def test_an_editable_finder_is_read_as_data(machine, tmp_path):
    write(tmp_path, {"checkout/code/__init__.py": READER})
    finder = "__editable___shelf_1_finder"
    mapping = {"shelf": str(tmp_path / "checkout" / "code")}
    machine.install(
        {
            "__editable__.shelf-1.pth": f"import {finder}; {finder}.install()",
            f"{finder}.py": f"raise SystemExit\nMAPPING: dict[str, str] = {mapping!r}\n",
        }
    )
    assert machine.status(MADE) == "fails"


def test_an_editable_install_of_the_project_is_the_project(machine):
    write(machine.project, {"libraries/deep/shelf.py": READER})
    machine.install({"a.pth": str(machine.project / "libraries" / "deep")})
    findings = machine.lint(HOLDING.format("    " + MADE)).findings
    assert [text_at(finding.location) for finding in findings] == ["open(path)"]


def test_the_environment_is_chosen_in_order(tmp_path, monkeypatch):
    variables = ("DLLINT_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
    for variable in variables:
        monkeypatch.setenv(variable, variable.lower())
    assert environment_for(Settings(python="named"), str(tmp_path)).name == "named"
    for variable in variables:
        assert environment_for(Settings(), str(tmp_path)).name == variable.lower()
        monkeypatch.delenv(variable)
    assert Path(pytest.__file__).parents[1] in map(Path, environment_for(Settings(), str(tmp_path)).folders)
    site = make_environment(tmp_path / ".venv")
    assert environment_for(Settings(), str(tmp_path)).folders == (str(site),)


@pytest.mark.parametrize("has_system_packages", [False, True])
def test_the_folders_are_those_that_python_itself_has(has_system_packages, tmp_path):
    venv.create(tmp_path, system_site_packages=has_system_packages, symlinks=os.name != "nt")
    python = tmp_path / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    path = subprocess.check_output([python, "-c", "import sys; print(*sys.path, sep='\\n')"], text=True)
    real = [Path(folder).resolve() for folder in path.splitlines() if folder.endswith("-packages")]
    for name in (python, tmp_path):
        found = environment_for(Settings(python=str(name)), "").folders
        assert [Path(folder).resolve() for folder in found if folder.endswith("-packages")] == real


@pytest.mark.parametrize(
    ("interpreter", "site"),
    [
        ("python.exe", "Lib/site-packages"),
        ("bin/python", "lib/python3.12/site-packages"),
        ("bin/python3.11", "lib/python3/dist-packages"),
    ],
)
def test_other_layouts_are_known(interpreter, site, tmp_path):
    write(tmp_path, {interpreter: "", f"{site}/shelf.py": ""})
    if interpreter.startswith("bin"):
        write(tmp_path, {"lib/python3.1/site-packages/shelf.py": ""})
    folders = environment_for(Settings(python=str(tmp_path / interpreter)), "").folders
    assert any(os.path.samefile(folder, tmp_path / site) for folder in folders)
    assert not any("python3.1" + os.sep in folder for folder in folders)


def test_the_command_names_the_environment_and_warns_of_a_wrong_one(machine):
    def said(python):
        words = [sys.executable, "-m", "dllint", "--verbose", "--python", python]
        return subprocess.run(words, cwd=machine.project, capture_output=True, text=True).stderr

    write(machine.project, {"main.py": ""})
    assert f"environment: {machine.environment} (the `python` setting)" in said(machine.environment)
    assert "no installed packages are read" not in said(machine.environment)
    assert "no installed packages are read, as none were found for `absent`" in said("absent")


@pytest.mark.parametrize(
    ("switch", "codes"), [("pass", ["LDR406"]), ("model.eval()", []), ("model.rest()", [])]
)
def test_a_subclass_of_a_packages_network_is_a_model(machine, switch, codes):
    machine.install("import torch\nclass Network(torch.nn.Module):\n    pass\n")
    script = f"""
        import shelf, torch

        class Wider(shelf.Network):
            pass

        model = Wider()
        model.train()
        for rows in torch.utils.data.DataLoader(torch.load("a")):
            model(rows).sum().backward()
        {switch}
        for rows in torch.utils.data.DataLoader(torch.load("b")):
            print(model(rows))
    """
    assert [found.code for found in machine.lint(script).findings] == codes
