"""A cure may be in any file, under any name. Look-alikes that cure nothing leave the finding confirmed."""

import textwrap

import pytest

from tests.verify.tools import lint_without_cure, verdicts_by_name

pytestmark = pytest.mark.long

ROWS = """
    import threading
    from torch.utils.data import Dataset

    class Rows(Dataset):
        def __init__(self):
            self.guard = threading.RLock()

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return index
"""
REDUCER = """
    import threading

    Guard = type(threading.RLock())

    def anew(guard):
        return threading.RLock, ()
"""
TEACH = REDUCER + "\n    import copyreg\n    copyreg.pickle(Guard, anew)\n"
STRIP = """
    def strip(owner):
        for name in [name for name in vars(owner) if name.startswith("gu")]:
            delattr(owner, name)
"""


def project(imports="pass", calls="pass", **files):
    def cure(lines, depth):
        return "\n".join(f"{' ' * depth}{line}  # cure" for line in lines.split("\n"))

    script = f"""
from torch.utils.data import DataLoader
from rows import Rows
{cure(imports, 0)}

def main():
    rows = Rows()
{cure(calls, 4)}
    for batch in DataLoader(rows, num_workers=1):
        print(batch)

if __name__ == "__main__":
    main()
"""
    modules = {f"{name.replace('_IN_', '/')}.py": textwrap.dedent(text) for name, text in files.items()}
    return {"train.py": script, "rows.py": ROWS, **modules}


REFUTED = {
    "a reducer two imports away": project("import setup", setup="import deep", deep=TEACH),
    "a reducer in a package's __init__": project(
        "from kit.sizes import BATCH", kit_IN___init__=TEACH, kit_IN_sizes="BATCH = 1"
    ),
    "a register under another name, called by a third module": project(
        "import setup",
        setup="from deep import install as go\ngo()",
        deep=REDUCER
        + "\n    from multiprocessing.reduction import register as add\n    def install(): add(Guard, anew)",
    ),
    "a dispatch table": project(
        "import setup",
        setup=REDUCER + "\n    from copyreg import dispatch_table\n    dispatch_table[Guard] = anew",
    ),
    "a decorator that registers": project(
        "import setup",
        setup=REDUCER
        + """
    from multiprocessing.reduction import ForkingPickler

    def reducer(function):
        ForkingPickler.register(Guard, function)

    @reducer
    def again(guard):
        return anew(guard)
""",
    ),
    "a patched __getstate__": project(
        "import setup", setup="import rows\nrows.Rows.__getstate__ = lambda self: {}"
    ),
    "a replaced pickler": project(
        "import setup",
        setup=REDUCER
        + """
    from multiprocessing import reduction

    def dump(value, file, protocol=None):
        pickler = reduction.ForkingPickler(file, protocol)
        pickler.dispatch_table[Guard] = anew
        pickler.dump(value)

    reduction.dump = dump
""",
    ),
    "a helper that a package hands on, renamed": project(
        "from kit import prepare as ready",
        "ready(rows)",
        kit_IN___init__="from .steps import prepare",
        kit_IN_steps="from . import low\ndef prepare(thing): low.strip(thing)",
        kit_IN_low=STRIP,
    ),
    "a method of a holder": project(
        "import kit",
        "keeper = kit.Keeper()\nkeeper.add(rows)\nkeeper.finish()",
        kit=STRIP
        + """
    class Keeper:
        def __init__(self):
            self.held = []

        def add(self, thing):
            self.held.append(thing)

        def finish(self):
            for thing in self.held:
                strip(thing)
""",
    ),
    "a constructor": project(
        "import kit",
        "kit.Stripped(rows)",
        kit=STRIP + "\n    class Stripped:\n        def __init__(self, thing): strip(thing)",
    ),
    "a function in a variable": project("import kit", "hooks = [kit.strip]\nhooks[0](rows)", kit=STRIP),
}
UNSETTLED = {
    "a reducer that may not be imported": (
        project("import setup", setup="import sys\nif sys.platform == 'none':\n    import deep", deep=TEACH),
        "assuming that deep.py is imported",
    ),
    "a helper behind settings that are absent": (
        project("import json, kit", "if json.load(open('absent.json'))['light']: kit.strip(rows)", kit=STRIP),
        "which is not known",
    ),
    "a helper that is looked up by name": (
        project("import kit", "getattr(kit, 'strip')(rows)", kit=STRIP),
        "cannot be followed",
    ),
}
CONFIRMED = {
    "a reducer for another type": project(
        "import setup", setup=TEACH.replace("pickle(Guard", "pickle(memoryview")
    ),
    "a reducer in a module that nothing imports": project(setup=TEACH),
    "a reducer that nothing installs": project(
        "import setup", setup=REDUCER + "\n    import copyreg\n    def install(): copyreg.pickle(Guard, anew)"
    ),
    "a reducer under a module's main guard": project(
        "import setup",
        setup=REDUCER + "\n    import copyreg\n    if __name__ == '__main__': copyreg.pickle(Guard, anew)",
    ),
    "a helper that strips another object": project(
        "import kit", "other = Rows()\nkit.strip(other)", kit=STRIP
    ),
    "a helper that only reads, and is not run": project(
        "import kit", "kit.show(rows)", kit="import os\ndef show(rows): os._exit(len(rows))"
    ),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    cases = REFUTED | CONFIRMED | {name: files for name, (files, _) in UNSETTLED.items()}
    return verdicts_by_name(
        {
            name: lint_without_cure(tmp_path_factory.mktemp("cure"), files, "LDR103")
            for name, files in cases.items()
        }
    )


@pytest.mark.parametrize("name", REFUTED)
def test_refuted(name, verdicts):
    (verdict,) = verdicts[name]
    assert verdict.status == "refuted", verdict.detail


@pytest.mark.parametrize("name", UNSETTLED)
def test_inconclusive(name, verdicts):
    (verdict,) = verdicts[name]
    assert verdict.status == "inconclusive", verdict.detail
    assert UNSETTLED[name][1] in verdict.detail


@pytest.mark.parametrize("name", CONFIRMED)
def test_confirmed(name, verdicts):
    (verdict,) = verdicts[name]
    assert verdict.status == "confirmed", verdict.detail
