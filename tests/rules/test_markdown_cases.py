"""The harness must be able to fail: a wrong line, rule, severity or message is a difference."""

import json

import pytest
from markdown_cases import differences, read_cases

from dllint.finding import Finding, Location

PAGE = """\
```python
import torch
```

## One case

```python data/set.py
first = 1
second = 2  # expect: LDR101 error "lambda"
```
"""


def finding(folder, name="data/set.py", line=3, code="LDR101", severity="error", message="a lambda"):
    return Finding(code, "", severity, message, "", Location(str(folder / name), None, line, 1, line, 2))


def kinds(findings, folder):
    (case,) = read_cases(PAGE)
    return [line.split()[0] for line in differences(case, findings, folder)]


def test_files_get_the_prelude_and_lose_their_marks():
    (case,) = read_cases(PAGE)
    assert case.files == {"data/set.py": "import torch\nfirst = 1\nsecond = 2\n"}


def test_each_expectation_takes_exactly_one_finding(tmp_path):
    assert kinds([], tmp_path) == ["missing"]
    assert kinds([finding(tmp_path)], tmp_path) == []
    assert kinds([finding(tmp_path)] * 2, tmp_path) == ["surplus"]


@pytest.mark.parametrize(
    "change",
    [{"name": "main.py"}, {"line": 2}, {"code": "LDR102"}, {"severity": "warning"}, {"message": "a file"}],
)
def test_a_finding_that_differs_does_not_count(change, tmp_path):
    assert kinds([finding(tmp_path, **change)], tmp_path) == ["missing", "surplus"]


def test_notebook_lines_count_within_their_cell():
    (case,) = read_cases("## Cells\n```notebook\na = 1\n# %%\nb = 2  # expect: LDR106; LDR101\n```\n")
    assert [cell["source"] for cell in json.loads(case.files["main.ipynb"])["cells"]] == [
        ["a = 1\n"],
        ["b = 2\n"],
    ]
    assert [wanted.place for wanted in case.expectations] == [("main.ipynb", 2, 1)] * 2


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("## Case\n```python\na = 1  # expect: LDR101 eror\n```\n", "cannot read the expectation"),
        ("## Case\n```pyhton\na = 1\n```\n", "unknown kind of block"),
        ("## Case\n```python\na = 1\n```\n```python\nb = 1\n```\n", "two blocks"),
        ("## Case\nOnly prose.\n", "has no code"),
    ],
)
def test_a_mistake_in_a_page_is_refused(page, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_cases(page)
