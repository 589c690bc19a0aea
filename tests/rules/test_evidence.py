"""What each level of evidence gives. The cases of cases/evidence.md cannot see a finding's notes."""

from markdown_cases import Case
from test_cases import analyse

PROGRAM = """
import torch

def run(device):
    model = torch.nn.Linear(4, 2).to(device)
    print(model(torch.zeros(1, 4)))
"""


def finding_of(text, folder):
    (finding,) = analyse(Case("A program", files={"main.py": text}), folder).findings
    return finding


def assumptions_of(finding):
    return [note for note in finding.notes if note.startswith("this assumes that ")]


def test_what_is_assumed_is_a_warning_that_says_so(tmp_path):
    finding = finding_of(PROGRAM, tmp_path)
    assert (finding.code, finding.severity) == ("LDR401", "warning")
    assert assumptions_of(finding) == ["this assumes that `device` is an accelerator"]


def test_what_is_seen_is_an_error_that_assumes_nothing(tmp_path):
    finding = finding_of(PROGRAM + "\nrun('cuda')\n", tmp_path)
    assert (finding.code, finding.severity) == ("LDR401", "error")
    assert assumptions_of(finding) == []
