"""A slice's verdict rests on what it saw: neither on what was absent, nor on how an error is worded."""

import textwrap

import pytest

from tests.verify.tools import lint_without_cure, verdicts_by_name

pytestmark = pytest.mark.long

PROGRAM = """
import collections, functools, glob, os, pathlib, threading
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    def __init__(self):
{body}

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index

{members}

if __name__ == "__main__":
    for batch in DataLoader(Rows(), num_workers=1):
        print(batch)
"""
LOCK = "self.held = threading.Lock()\n"


def project(body, members="", files=()):
    text = PROGRAM.format(body=textwrap.indent(body, " " * 8), members=textwrap.indent(members, " " * 4))
    return {"train.py": text, **dict.fromkeys(files, "0")}


def dropped_unless(test, **options):
    return project(f"{LOCK}if not {test}: self.held = None  # cure", **options)


# The code, the project, and the verdict with a phrase of it.
CASES = {
    "a path's test": (
        "LDR103",
        dropped_unless("pathlib.Path('/no/such/rows').is_dir()"),
        "inconclusive",
        "no `/no/such/rows`",
    ),
    "an empty listing": (
        "LDR103",
        dropped_unless("list(glob.iglob('*.bin'))"),
        "inconclusive",
        "no files in",
    ),
    "a variable": ("LDR103", dropped_unless("os.getenv('NO_SUCH_ROWS')"), "inconclusive", "`NO_SUCH_ROWS`"),
    "a caught error": (
        "LDR103",
        project("try:\n    self.held = open(['rows.bin'][len(os.sep)])\nexcept IndexError:\n    pass"),
        "inconclusive",
        "went on after IndexError",
    ),
    "a comprehension over nothing": (
        "LDR103",
        project("self.held = [open(name) for name in os.sep.split(os.sep)[2:]]"),
        "inconclusive",
        "may not have been evaluated",
    ),
    "a test of something that is there": (
        "LDR103",
        dropped_unless("os.path.isdir(__file__)"),
        "refuted",
        "real objects",
    ),
    "a file of the project that keeps the fault": (
        "LDR103",
        dropped_unless("os.path.isfile('a/b.txt')", files=["a/b.txt"]),
        "confirmed",
        "lock",
    ),
    "a file of the project that cures it": (
        "LDR103",
        project(f"{LOCK}if os.access('light', os.R_OK): self.held = None  # cure", files=["light"]),
        "refuted",
        "real objects",
    ),
    "a folder of the project that cures it": (
        "LDR103",
        project(f"{LOCK}if os.path.isdir('cache'): self.held = None  # cure", files=["cache/0"]),
        "inconclusive",
        "which the project has",
    ),
    "a folder of the project that is beside the point": (
        "LDR103",
        project(f"{LOCK}if os.path.isdir('cache'): self.first = 1", files=["cache/0"]),
        "confirmed",
        "lock",
    ),
    "a cached function": (
        "LDR103",
        project("@functools.lru_cache\ndef read(index): return index\nself.read = read"),
        "confirmed",
        "<locals>.read",
    ),
    "a class that a call makes": (
        "LDR103",
        project("self.size = collections.namedtuple('Size', 'a')(1)"),
        "confirmed",
        "Size",
    ),
    "a property": (
        "LDR103",
        project(
            LOCK, "held = property(lambda self: self._own, lambda self, value: vars(self).update(_own=value))"
        ),
        "confirmed",
        "`dataset._own`",
    ),
    "a __getattr__ without end": (
        "LDR106",
        project("self.rows = [1]", "def __getattr__(self, name):\n    return getattr(self.rows, name)"),
        "confirmed",
        "RecursionError",
    ),
    "an error that is wrapped in a worker": (
        "LDR201",
        project(
            "self.inner = Rows.Inner()",
            """
class Inner(Dataset):
    def __len__(self): return 2
    def __getitem__(self): return 0

def __getitems__(self, indices):
    try:
        return [self.inner[index] for index in indices]
    except Exception as error:
        raise ValueError("a bad sample") from error
""",
        ),
        "confirmed",
        "takes 1 positional argument",
    ),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return verdicts_by_name(
        {
            name: lint_without_cure(tmp_path_factory.mktemp("seen"), files, code)
            for name, (code, files, _, _) in CASES.items()
        }
    )


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, verdicts):
    (verdict,), (status, phrase) = verdicts[name], CASES[name][2:]
    assert verdict.status == status, verdict.detail
    assert phrase in verdict.detail
