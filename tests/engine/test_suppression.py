import pytest

from dllint.rules import RULES

from .tools import DATASET, LAMBDA, PAIR, TRAIN, brief, lint, notebook, write

HIDING = [
    "# noqa",
    "#NOQA:LDR101",
    "# noqa: E501, LDR101 because",
    "# noqa: LDR1",
    "# type: ignore # noqa: LDR101",
    "# dllint: ignore",
    "# dllint: ignore LDR103, LDR101 as it forks",
    "# dllint: ignore -- unlike LDR103",
    "# dllint: ignore[LDR103, LDR101]",
    f"# dllint: ignore[{RULES['LDR101'].name}]",
    "\n# dllint: ignore-file[LDR101]",
    "\n# flake8: noqa: LDR101",
]
NOT_HIDING = [
    "# noqa: E501",
    "# noqa: LDR103",
    "# noqa: LDR1011",
    "# dllint: ignore[LDR103]",
    "# dllint: ignore LDR103",
    "# dllint: ignore: ldr103",
    "# dllint: ignore(LDR103)",
    "# dllint: ignore[LDR103",
    "\n# dllint: ignore-file LDR103",
    "# dllint: ignored",
    "; x = '# noqa'",
    "\n# noqa",
    "\n# dllint: ignore-file[LDR103]",
]


@pytest.mark.parametrize("comment", HIDING + NOT_HIDING)
def test_a_comment_after_the_finding(root, comment):
    write(root, {"a.py": f"{LAMBDA.rstrip()}  {comment}\n"})
    assert brief(lint()) == ([] if comment in HIDING else [("a.py", "LDR101")])


def test_a_comment_on_its_own_line_covers_the_next(root):
    write(root, {"a.py": LAMBDA.replace("    return", "    # dllint: ignore[LDR101]\n    return")})
    assert lint() == []


def test_a_loaders_comment_takes_out_only_that_loader(root):
    write(root, {**PAIR, "quiet.py": TRAIN.replace("=2,", "=2,  # noqa: LDR103")})
    (finding,) = lint(extend_select=["LDR002"])
    assert [place.path for place in finding.places("loader")] == [str(root / "train.py")]
    (root / "train.py").unlink()
    assert lint() == []


def test_a_comment_at_the_cause_takes_out_every_loader(root):
    write(root, {**PAIR, "other.py": TRAIN, "lines.py": DATASET.replace("open(path)", "open(path)  # noqa")})
    assert lint() == []


def test_a_comment_stays_in_its_cell(root):
    write(root, {"a.ipynb": notebook(LAMBDA.rstrip() + "  # noqa", LAMBDA.replace("build", "other"))})
    assert [finding.cell for finding in lint()] == [2]


def test_only_our_own_selected_codes_are_called_unused(root):
    write(root, {"a.py": LAMBDA.rstrip() + "  # noqa: E501, LDR101, LDR103, LDR201\nx = 1  # noqa\n"})
    (finding,) = lint(extend_select=["LDR002"], ignore=["LDR201"])
    assert (finding.code, finding.line) == ("LDR002", 5)
    assert "LDR103" in finding.message
