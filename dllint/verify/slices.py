"""Slice mode: runs each finding's script, repairing it until it gets as far as the fault.

A slice refutes nothing if it used a stand-in, met a missing path, variable or argument, caught an error, or
may have skipped the flagged expression. It confirms nothing if the fault may depend on a folder or a large
file that was not copied.
"""

from __future__ import annotations

import ast
import contextlib
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dllint.config import UsageError
from dllint.finding import Finding, Verdict
from dllint.index.store import REPRODUCER_HEADER
from dllint.verify.blind_spots import doubt_about, lend_what_was_missed
from dllint.verify.events import ProbedRun
from dllint.verify.predictions import DEVICE_CODES, NOTHING_TO_RUN, is_testable, place_of, prediction_of
from dllint.verify.probe.plan import SourceRange
from dllint.verify.running.forkserver import ForkServer, ForkServerLost
from dllint.verify.running.runner import run_under_probe
from dllint.verify.running.workspace import Workspace, remove
from dllint.verify.slicing.building import scripts_for
from dllint.verify.slicing.options import command_lines, set_command_line
from dllint.verify.slicing.repairs import Repair
from dllint.verify.slicing.reproducer import MAX_LEVELS_UP, Reproducer
from dllint.verify.syntax import CannotRebuild

_PROGRAM_MODE = "`dllint verify -- COMMAND` would settle it with the real program"
# What goes wrong depends on the order of everything that the program does.
_WHOLE_PROGRAM = ("LDR306", "LDR405", "LDR406", "LDR409", "LDR410", "LDR503", "LDR504")
# What goes wrong depends on the samples, so made-up ones prove nothing.
_REAL_DATA = ("LDR108", "LDR203", "LDR204", "LDR207", "LDR208", "LDR408", "LDR505")
# Statements that a slice leaves out could bring these about.
_NEVER_REFUTED = ("LDR304", "LDR403", "LDR506")
# Slow to import, and the same whoever imports them.
_SHARED_IMPORTS = ("torchvision", "h5py", "lmdb", "numpy", "PIL.Image", "pandas")
# The workers that an experiment and its control start, by the rule's group.
_PREFORKED_WORKERS = {"LDR1": 1, "LDR2": 4}
_MAX_REPAIRS = 80
_MAX_LISTED = 3


class ReproducerFolder:
    """Saves the reproducers."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._names: set[str] = set()
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--keep: cannot make the folder {folder}: {error.strerror}") from None

    def save(self, finding: Finding, attempt: _Attempt) -> str:
        stem = re.sub(r"\W", "_", os.path.splitext(os.path.basename(finding.path))[0])
        name = "_".join(map(str, filter(None, (finding.code, stem, finding.cell, finding.line))))
        header = f"{REPRODUCER_HEADER}{finding.code} ({finding.name})"
        path = os.path.join(self.folder, f"{name}.py")
        number = 1
        while path in self._names or not _is_replaceable(path, header):
            number += 1
            path = os.path.join(self.folder, f"{name}_{number}.py")
        self._names.add(path)
        notes = [f"{os.path.basename(finding.path)}:{finding.line}: {finding.message}"]
        notes += f"{attempt.verdict.status}: {attempt.verdict.detail}".splitlines()
        if attempt.verdict.evidence == "simulated":
            notes.append("It fails only where there is a GPU.")
        notes += [f"It reads {name}, which is not included." for name in attempt.borrowed]
        # A line break in a name or message must not end the comment.
        comments = ("# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in note) for note in notes)
        try:
            with open(path, "w", encoding="utf-8") as stream:
                stream.write("\n".join((header, "#", *comments, "", attempt.text.lstrip("\n"))))
        except OSError as error:
            raise UsageError(f"--keep: cannot write {path}: {error.strerror}") from None
        return path


def _is_replaceable(path: str, header: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.readline().startswith(header.encode())
    except OSError:
        return not os.path.lexists(path)


@dataclass
class _Attempt:
    verdict: Verdict
    text: str = ""
    borrowed: Sequence[str] = ()
    # Whether the flagged code ran, so that no other script would say more.
    reached: bool = False


def verify_slices(
    findings: Sequence[Finding],
    workspace: Workspace,
    python: str,
    reproducers: ReproducerFolder | None,
    progress: Callable[[int, int], None],
) -> list[Verdict]:
    verdicts: dict[int, Verdict] = {}
    # A library that another slice had the server import could hide a dict view's failure.
    order = sorted(
        range(len(findings)), key=lambda number: findings[number].detail.get("kind") != "dict-view"
    )
    with contextlib.closing(ForkServer(workspace, python)) as server:
        for number in order:
            progress(len(verdicts), len(findings))
            attempt = _Slices(findings[number], workspace, server).best(to_keep=reproducers is not None)
            verdict = attempt.verdict
            if reproducers is not None and attempt.text:
                path = reproducers.save(findings[number], attempt)
                verdict = Verdict(verdict.status, verdict.evidence, f"{verdict.detail}\nsaved as {path}")
            verdicts[number] = verdict
    progress(len(findings), len(findings))
    return [verdicts[number] for number in range(len(findings))]


def _unsettled(reason: str) -> Verdict:
    return Verdict("inconclusive", "slice", f"{reason}\n{_PROGRAM_MODE}")


class _Slices:
    """The attempts at one finding, which share one time limit."""

    def __init__(self, finding: Finding, workspace: Workspace, server: ForkServer) -> None:
        self.finding, self.workspace, self.server = finding, workspace, server
        self._seconds_left = workspace.timeout

    def best(self, to_keep: bool) -> _Attempt:
        if self.finding.code in _WHOLE_PROGRAM:
            return _Attempt(_unsettled("this depends on all that the program does, which a slice leaves out"))
        if not is_testable(self.finding):
            return _Attempt(Verdict("inconclusive", "slice", NOTHING_TO_RUN))
        try:
            scripts = scripts_for(self.finding, self.workspace.settings)
        except CannotRebuild as reason:
            return _Attempt(_unsettled(f"no slice can be made: {reason}"))
        except RecursionError:
            return _Attempt(_unsettled("no slice can be made: the code is nested too deeply"))
        return self._best_of(scripts, to_keep)

    def _best_of(self, scripts: Sequence[Reproducer], to_keep: bool) -> _Attempt:
        needs_workers = self.finding.code < "LDR300"
        attempts: list[_Attempt] = []
        for script in scripts:
            # Once the user's own calls have run, made-up ones must not overrule them.
            if attempts and script.invented and not scripts[0].invented:
                break
            for words in command_lines(script.tree, script.marks.values(), needs_workers):
                if attempts and self._seconds_left <= 0:
                    break
                attempt = self._attempt(script.copy(), words)
                if attempt.verdict.status == "confirmed":
                    return self._standalone(attempt, script, words) if to_keep else attempt
                if not script.shortened or self._seconds_left <= 0:
                    attempts.append(attempt)
            if any(attempt.reached for attempt in attempts):
                break
        # A refutation must hold for each command line that got there.
        return max(attempts, key=lambda attempt: (attempt.reached, attempt.verdict.status != "refuted"))

    def _standalone(self, attempt: _Attempt, script: Reproducer, words: list[str]) -> _Attempt:
        """A reproducer should not need the project's files, if the fault does not."""
        if attempt.borrowed:
            alone = self._attempt(replace(script.copy(), sources=[]), words)
            if alone.verdict.status == "confirmed":
                return _Attempt(attempt.verdict, alone.text)
        return attempt

    def _attempt(self, script: Reproducer, words: list[str]) -> _Attempt:
        set_command_line(script.tree, words)
        text = ""
        try:
            for _ in range(_MAX_REPAIRS):
                text = script.render()
                if 0 not in script.marks:
                    raise CannotRebuild("the flagged code cannot run without the data")
                run, path = self._run(script, text)
                event, crashes = run.verdict(0), run.all("crash")
                if not run.timed_out and lend_what_was_missed(script, run, path):
                    continue
                is_settled = event and event["final"] and event["status"] != "inconclusive"
                if is_settled or run.timed_out or not crashes:
                    break
                try:
                    Repair(script, path, crashes[-1]).apply()
                except CannotRebuild:
                    if event is None or not event["reached"]:
                        raise
                    break
            else:
                raise CannotRebuild("too much of the code cannot run without the data")
        except CannotRebuild as reason:
            return _Attempt(_unsettled(str(reason)), text, list(script.borrowed))
        except ForkServerLost:
            self.server.close()
            return _Attempt(_unsettled("the interpreter that runs the slices died"), text)
        reached = bool(event and event["reached"]) or run.timed_out
        return _Attempt(self._judge(script, run, path, words), text, list(script.borrowed), reached)

    def _run(self, script: Reproducer, text: str) -> tuple[ProbedRun, str]:
        if self.finding.detail.get("kind") == "dict-view":
            self.server.preload([])
        else:
            self.server.preload(_shared_imports(text))
        started = time.monotonic()
        top = self.workspace.new_folder()
        path = os.path.join(top, *["in"] * MAX_LEVELS_UP, "reproducer.py")
        os.makedirs(os.path.dirname(path))
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(text)
        _lend_files(script, os.path.dirname(path))
        places = {key: place_of(node, script.parents, path) for key, node in script.marks.items()}
        prediction = prediction_of(0, self.finding, _one_loader(self.finding, places))
        plan = self.workspace.new_plan([prediction], self._seconds_left)
        plan = replace(plan, is_slice=True, simulate=self.finding.code in DEVICE_CODES)
        launch = self.server.launcher(path, _PREFORKED_WORKERS.get(self.finding.code[:4], 0))
        run = run_under_probe(self.workspace, launch, plan)
        remove(top)
        self._seconds_left -= time.monotonic() - started
        return run, path

    def _judge(self, script: Reproducer, run: ProbedRun, path: str, words: list[str]) -> Verdict:
        event = run.verdict(0)
        if event is None:
            ending = f"{run.ending('the slice')}, before the flagged code was put to the test"
            return _unsettled(run.trouble or ending + run.last_words())
        status, detail = event["status"], event["detail"] + _what_was_supplied(script, words)
        if status == "inconclusive":
            return _unsettled(detail)
        is_made_up = script.stand_ins or script.assumptions or script.invented
        if status == "confirmed" and is_made_up and self.finding.code in _REAL_DATA:
            return _unsettled("this depends on the real samples, which a slice does not have")
        if status == "refuted":
            if not event["reached"]:
                return _unsettled("the slice ran, but never came to the flagged line")
            if (
                is_made_up
                or "absent" in words
                or self.finding.code in _NEVER_REFUTED
                or not script.is_whole()
            ):
                return _unsettled(f"the slice shows no fault, but it is not the real thing: {detail}")
        if doubt := doubt_about(status, script, run, path):
            return _unsettled(f"{doubt}, so this may not hold for the real program: {detail}")
        return Verdict(status, "simulated" if event["simulated"] else "slice", detail)


def _what_was_supplied(script: Reproducer, words: list[str]) -> str:
    """Returns the lines of a verdict that say how the slice differs from the program."""
    text = ""
    if words:
        text += f"\noptions: {shlex.join(words)}"
    if script.assumptions:
        text += f"\nassuming that {' and '.join(dict.fromkeys(script.assumptions))}"
    if script.stand_ins:
        text += f"\nstand-ins for: {_listed(list(dict.fromkeys(script.stand_ins)))}"
    return text


def _one_loader(finding: Finding, places: dict[int, SourceRange]) -> dict[int, SourceRange]:
    """A slice starts one loader, though it may build several."""
    keys = [key for key in places if key and finding.related[key - 1].tag == "loader"]
    return {key: place for key, place in places.items() if key not in keys[1:]}


def _shared_imports(text: str) -> list[str]:
    imported = set(re.findall(r"^\s*(?:import|from) (\w+)", text, re.MULTILINE))
    names = [name for name in _SHARED_IMPORTS if name.partition(".")[0] in imported]
    # An optimizer imports the compiler.
    if "optim" in text:
        names.append("torch._dynamo")
    return names


def _lend_files(script: Reproducer, folder: str) -> None:
    """Copies the settings files that the script names, or has been seen to miss."""
    for node in ast.walk(script.tree):
        name = node.value if isinstance(node, ast.Constant) else None
        if isinstance(name, str) and re.fullmatch(r"[\w./-]+\.(json|ya?ml|toml|ini|cfg)", name):
            script.borrow(name)
    for name, real in script.borrowed.items():
        target = os.path.normpath(os.path.join(folder, name))
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copyfile(real, target)


def _listed(texts: list[str]) -> str:
    more = f" and {len(texts) - _MAX_LISTED} more" if len(texts) > _MAX_LISTED else ""
    return ", ".join(f"`{text}`" for text in texts[:_MAX_LISTED]) + more
