"""The list of loaders says "ok" only of what was read."""

import json

import pytest

from dllint.config import Options
from dllint.engine import Session

from .tools import ROWS, write

PRELUDE = f"""\
import os, configparser
import vendor
from torch.utils.data import DataLoader, Dataset


{ROWS}
"""


def loaders(folder, code):
    write(folder, {"dllint.toml": "", "main.py": PRELUDE + code})
    result = Session(Options({"jobs": 1, "no_cache": True})).analyse([str(folder)], loaders=True)
    assert result.errors == []
    return result.loaders


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("Rows([1, 2]), num_workers=2", "ok", ""),
        ("Rows(os.path.join('a', 'b')), num_workers=2", "ok", ""),
        ("Rows(configparser.ConfigParser().get('paths', 'images')), num_workers=2", "ok", ""),
        ("Rows(vendor.load()), num_workers=0", "ok", "it has no workers"),
        ("Rows(vendor.load()), num_workers=2, multiprocessing_context='fork'", "ok", "forked"),
        ("Rows(vendor.load()), num_workers=2", "unknown", "not know what `vendor.load` gives"),
        ("Rows({'inner': [vendor.Store()]}), num_workers=2", "unknown", "not know what `vendor.Store` gives"),
        ("Rows(given), num_workers=2", "unknown", "no caller in sight gives `given`"),
        ("Rows(), num_workers=2, collate_fn=nowhere", "unknown", "`nowhere`"),
        ("Rows(open('a')), num_workers=2", "fails", ""),
        ("Rows(), num_worker=2", "fails", "any start method"),
    ],
)
def test_the_status_and_its_reason(tmp_path, arguments, status, reason):
    (loader,) = loaders(tmp_path, f"def build(given):\n    return DataLoader({arguments})\n")
    assert loader.status == status
    assert reason in " ".join(loader.reasons)


def test_a_base_that_is_not_read_leaves_it_unknown(tmp_path):
    code = "class Own(vendor.Base):\n    pass\n\ndef build():\n    return DataLoader(Own(), num_workers=2)\n"
    (loader,) = loaders(tmp_path, code)
    assert loader.status == "unknown" and "vendor.Base" in loader.reasons[0]


def test_a_loader_that_no_root_reaches_is_listed(tmp_path):
    (loader,) = loaders(tmp_path, "def build():\n    return None\n    DataLoader(Rows(), num_workers=2)\n")
    assert (loader.status, loader.reasons) == ("unknown", ("the analysis did not reach it",))


@pytest.mark.parametrize(("call", "status"), [("build()", "unknown"), ("build(); build(2)", "fails")])
def test_a_count_of_0_fails_only_if_the_project_raises_it(tmp_path, call, status):
    code = (
        "def build(count=int(os.getenv('READERS', '0'))):\n"
        "    return list(DataLoader(Rows(open('a')), num_workers=count))\n\n"
        f"if __name__ == '__main__':\n    {call}\n"
    )
    (loader,) = loaders(tmp_path, code)
    assert loader.status == status


LONG_WORK = "    names = sorted(names)\n" * 30
PARTS = f"""
import os, vendor
class Part:
    def __init__(self, opens=False):
        self.stream = open("rows") if opens else None
    def opened(self):
        return open("rows")
def listed(folder):
    names = os.listdir(folder)
{LONG_WORK}    return names, len(names)
def fetched(folder):
    names = vendor.streams(folder)
{LONG_WORK}    return names
count = int(input())
"""


@pytest.mark.parametrize(
    ("value", "status"),
    [
        ("[Part(), Part()][:count]", "ok"),
        ("[Part(), Part(True)][:count]", "unknown"),
        ("[[Part(), Part()][:count][0].opened()]", "unknown"),
        ("[*[Part(), Part()][:count], *vendor.streams()]", "unknown"),
        ("[listed('rows')[0]]", "ok"),
        ("[name.lower() for name in listed('rows')[0]]", "ok"),
        ("[fetched('rows')]", "unknown"),
        ("[*listed('rows')[0], *fetched('rows')]", "unknown"),
    ],
)
def test_an_unknown_is_settled_by_what_it_was_taken_from(value, status, tmp_path):
    (loader,) = loaders(tmp_path, f"{PARTS}DataLoader({value}, num_workers=2)\n")
    assert loader.status == status


def test_a_class_of_a_hosted_notebook_fails_under_spawn_though_it_is_no_finding(tmp_path):
    source = "import torch\nclass Rows(list): ...\ntorch.utils.data.DataLoader(Rows(), num_workers=2)"
    notebook = {"nbformat": 4, "metadata": {"colab": {}}, "cells": [{"cell_type": "code", "source": source}]}
    (tmp_path / "main.ipynb").write_text(json.dumps(notebook))
    result = Session(Options({"no_cache": True})).analyse([str(tmp_path)], loaders=True)
    assert result.findings == []
    assert [loader.status for loader in result.loaders] == ["fails"]
    assert "Colab" in result.loaders[0].reasons[0]


def test_a_long_function_makes_each_loader_a_dataset_of_its_own(tmp_path):
    work = "    data = sorted(data)\n" * 60
    calls = "    DataLoader(rows(os.listdir()), num_workers=2)\n" * 6
    code = f"def rows(data):\n{work}    return Rows(data)\n\nif __name__ == '__main__':\n{calls}"
    assert [loader.status for loader in loaders(tmp_path, code)] == ["ok"] * 6
