"""A main guard changes one script, so only the programs that run that script bear on it."""

import pytest

from ..tools import findings, save

HELPERS = "def apply(step):\n    return step()\n"
SCRIPT = """\
import os
from torch.utils.data import DataLoader
from helpers import apply, build

SIZE = apply(lambda: {})

def collate(rows):
    return rows[:SIZE]

for batch in build(collate):
    print(batch)
"""
BUILD = """
from torch.utils.data import DataLoader

def build(collate):
    return DataLoader([1], num_workers=2, collate_fn=collate)
"""
OTHER = "import os\nfrom helpers import apply\napply(lambda: os.remove('a'))\n"


@pytest.mark.parametrize(("step", "is_fixed"), [("2", True), ("os.remove('a')", False)])
def test_what_another_program_gives_a_helper_does_not_count(tmp_path, step, is_fixed):
    save(tmp_path, HELPERS + BUILD, "helpers.py")
    save(tmp_path, OTHER, "other.py")
    save(tmp_path, SCRIPT.format(step))
    (finding,) = findings(tmp_path)
    assert finding.code == "LDR107"
    assert (finding.fix is not None) == is_fixed
