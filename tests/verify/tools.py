import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dllint
from dllint.config import Settings
from dllint.verify import program, verify
from tests import warm

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Another interpreter with torch, to run the probe in: see CONTRIBUTING.md.
PYTHON = os.environ.get("DLLINT_TEST_PYTHON", sys.executable)
TIMEOUT = 120


def lint(path, code=None):
    findings = dllint.check([str(path)], config={"no_cache": True, "jobs": 1, "extend_select": ["LDR408"]})
    return [finding for finding in findings if code in (None, finding.code)]


def in_slices(findings, timeout=TIMEOUT, keep=None):
    keep = keep and str(keep)
    return verify(
        findings, command=None, python=PYTHON, timeout=timeout, keep=keep, settings=Settings()
    ).findings


def in_program(findings, script, *arguments, timeout=TIMEOUT):
    return watched(script, *arguments, findings=findings, timeout=timeout).findings


def watched(script, *arguments, findings=(), timeout=TIMEOUT, **options):
    """The program starts with torch imported. Its spawned workers do not."""
    command = [PYTHON, str(script), *arguments]
    with pytest.MonkeyPatch.context() as patch:
        if warm.CAN_FORK and sys.executable == PYTHON:
            patch.setattr(program, "launcher", warm_launcher)
        return verify(
            findings, command=command, python=None, timeout=timeout, keep=None, settings=Settings(), **options
        )


def warm_launcher(command, environment):
    def launch(variables, log):
        with open(os.devnull, "rb") as nothing, open(log, "ab") as output:
            return warm.TORCH.start(command[1:], None, environment | variables, [nothing, output, output])

    return launch


def write(folder, files):
    """A project of its own."""
    for name, text in {"dllint.toml": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


def verdicts_by_name(findings_by_name, **options):
    """One run for all, as importing torch is what takes the time."""
    names = [name for name, findings in findings_by_name.items() for _ in findings]
    judged = in_slices([finding for findings in findings_by_name.values() for finding in findings], **options)
    return {
        name: [finding.verdict for own, finding in zip(names, judged, strict=True) if own == name]
        for name in findings_by_name
    }


def command_line(*words):
    return [
        sys.executable,
        "-m",
        "dllint",
        "verify",
        "--no-cache",
        "--output-format",
        "json",
        *map(str, words),
    ]


def run_cli(folder, *words, **options):
    run = subprocess.run(command_line(*words), cwd=folder, capture_output=True, text=True, **options)
    return run, json.loads(run.stdout)["findings"] if run.stdout else None


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def without_cure(text):
    """Each line that ends in `# cure` becomes `pass`, so that the others stay where they are."""
    return re.sub(r"^( *).*# cure$", r"\1pass", text, flags=re.MULTILINE)


def lint_without_cure(folder, files, code):
    """The one finding of a project without its cure. The cure is then put back."""
    (finding,) = lint(write(folder, {name: without_cure(text) for name, text in files.items()}), code)
    write(folder, files)
    return [finding]
