"""A method that is too long to follow may still undo what an earlier one did."""

import pytest

import dllint

SOURCE = """
import sqlite3
from torch.utils.data import DataLoader, Dataset

class Events(Dataset):
    def __init__(self):
        self.connection = sqlite3.connect("events.db")
        self.finish()

    def finish(self):
{padding}
        {last}

    def release(self):
        self.connection = None

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return index

def build():
    return DataLoader(Events(), num_workers=2)
"""


@pytest.mark.parametrize(("last", "codes"), [("self.release()", []), ("pass", ["LDR103"])])
def test_what_it_delegates_is_forgotten(last, codes, tmp_path):
    padding = "        print(self.connection, self.connection)\n" * 400
    (tmp_path / "main.py").write_text(SOURCE.format(padding=padding, last=last))
    assert [finding.code for finding in dllint.check(tmp_path, {"no_cache": True})] == codes
