"""Reads the cases in cases/*.md. cases/README.md describes them."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

HEAD = "import torch\nfrom torch.utils.data import DataLoader, Dataset\n"
FOOT = '\n\nif __name__ == "__main__":\n    print(list(make()))\n'
_CASE = re.compile(
    r"^## (?P<title>[^\n]+)\n```python(?P<marks>[^\n]*)\n(?P<code>.*?)^```\n"
    r"(?:No fix\.\n|```diff (?P<safety>safe|unsafe)\n(?P<diff>.*?)^```\n)",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Case:
    name: str
    marks: tuple
    source: str
    safe: bool
    diff: str | None


def program(code):
    imports_more = code.startswith(("import ", "from "))
    text = HEAD + ("" if imports_more else "\n\n") + code
    return text + FOOT if "def make(" in code and "__main__" not in code else text


def short_diff(before, after):
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm="")
    return "".join(("@@" if line.startswith("@@") else line.rstrip()) + "\n" for line in list(lines)[3:])


def _cases(path):
    text = path.read_text(encoding="utf-8")
    found = list(_CASE.finditer(text))
    assert len(found) == text.count("\n## "), f"a case in {path.name} is malformed"
    for case in found:
        name = f"{path.stem}: {case['title']}"
        yield Case(
            name, tuple(case["marks"].split()), program(case["code"]), case["safety"] == "safe", case["diff"]
        )


CASES = [case for path in sorted(Path(__file__).with_name("cases").glob("*.md")) for case in _cases(path)]
FIXED = [case for case in CASES if case.diff is not None]
