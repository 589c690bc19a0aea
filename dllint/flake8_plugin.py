"""The flake8 plugin. flake8 imports it on every run, so the engine is imported only when it is used."""

from __future__ import annotations

import multiprocessing
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from dllint.config import Options, UsageError, folders_above
from dllint.finding import Finding
from dllint.paths import Speller
from dllint.version import __version__

_PREFIX = "LDR"
# Not a rule: flake8 has no other way to hear that a plugin could not do its work.
_FAILURE_CODE = "LDR000"


class Plugin:
    name = "dllint"
    version = __version__
    _run: ClassVar[_Run | None] = None

    def __init__(self, tree: object, filename: str, lines: list[str], options: Namespace) -> None:
        """Asking for `tree` is what makes flake8 call a plugin once a file."""
        self.filename = filename
        self.lines = lines
        self.options = options

    @staticmethod
    def add_options(manager: Any) -> None:
        manager.add_option(
            "--dllint-config",
            metavar="FILE",
            parse_from_config=True,
            normalize_paths=True,
            help="Take dllint's settings from this file, not from the nearest pyproject.toml or dllint.toml.",
        )

    @staticmethod
    def parse_options(options: Namespace) -> None:
        """Analyses before flake8 starts its workers, which inherit the findings or find them cached."""
        if _is_selected(options) and _is_about_to_check_files(options):
            Plugin._run = _Run(options)
            Plugin._run.analyse_ahead(options.jobs.n_jobs if not options.jobs.is_auto else None)

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        if not _is_selected(self.options):
            return
        from dllint.report.text import printable

        if Plugin._run is None or Plugin._run.named is not self.options.filenames:
            Plugin._run = _Run(self.options)
        for finding in Plugin._run.findings(self.filename, "".join(self.lines)):
            yield finding.line, finding.column - 1, f"{finding.code} {_message(finding)}", Plugin
        for failure in Plugin._run.new_failures():
            yield 1, 0, f"{_FAILURE_CODE} dllint could not finish: {printable(failure)}", Plugin


class _Run:
    """One run of flake8, all of whose paths are analysed at once."""

    def __init__(self, options: Namespace) -> None:
        self.named = options.filenames
        self._stored_path = Speller().stored_path
        self._paths = {self._stored_path(path) for path in self.named or ["."] if os.path.exists(path)}
        self._config_file = options.dllint_config
        self._on_disk: dict[str, list[Finding]] | None = None
        self._failures: dict[str, bool] = {}

    def analyse_ahead(self, jobs: int | None) -> None:
        self._on_disk = self._analyse(sorted(self._paths), {}, jobs)

    def findings(self, filename: str, text: str) -> list[Finding]:
        path = self._stored_path("stdin.py" if filename == "stdin" and "-" in self.named else filename)
        if not _is_on_disk(text, path) or self._paths.isdisjoint([path, *folders_above(path)]):
            return self._analyse([path], {path: text}).get(path, [])
        if self._on_disk is None:
            self._on_disk = self._analyse(sorted(self._paths), {})
        return self._on_disk.get(path, [])

    def new_failures(self) -> list[str]:
        new = [failure for failure, told in self._failures.items() if not told]
        self._failures = dict.fromkeys(self._failures, True)
        return new

    def _analyse(
        self, paths: Sequence[str], overlays: Mapping[str, str], jobs: int | None = 1
    ) -> dict[str, list[Finding]]:
        """The findings by path.

        `jobs` defaults to 1, as flake8's workers cannot start processes; None leaves it to the settings.
        """
        # flake8 names files that the settings exclude.
        overrides = {"force_exclude": True} | ({} if jobs is None else {"jobs": jobs})
        by_path: dict[str, list[Finding]] = {}
        try:
            from dllint.engine.baseline import BaselineSession

            session = BaselineSession(Options(overrides, self._config_file), offers_fixes=False)
            result = session.analyse(paths, overlays=overlays)
        except UsageError as error:
            failures = [str(error)]
        except Exception as error:  # It would end the whole flake8 run.
            failures = [f"internal error: {type(error).__name__}: {error}"]
        else:
            failures = result.errors
            for finding in map(Finding.in_python, result.findings):
                by_path.setdefault(finding.path, []).append(finding)
        self._failures = dict.fromkeys(failures, False) | self._failures
        return by_path


def _is_selected(options: Namespace) -> bool:
    """flake8 runs a plugin even when `select` leaves out all its codes."""
    if options.select is None:
        return True
    chosen = [*options.select, *(options.extend_select or ())]
    return any(code.startswith(_PREFIX) or _PREFIX.startswith(code) for code in chosen)


def _is_about_to_check_files(options: Namespace) -> bool:
    """Options are parsed in its workers too, and by programs that use its API and name the files later."""
    program = getattr(sys.modules["__main__"], "main", None)
    is_the_command = getattr(program, "__module__", None) == "flake8.main.cli"
    is_first_process = multiprocessing.current_process().name == "MainProcess"
    return is_the_command and is_first_process and not options.bug_report and "-" not in options.filenames


def _is_on_disk(text: str, path: str) -> bool:
    from dllint.source.decoding import Unreadable, decode, read_bytes, with_line_feeds

    try:
        return with_line_feeds(decode(read_bytes(path))) == with_line_feeds(text)
    except Unreadable:
        return False


def _message(finding: Finding) -> str:
    from dllint.report.text import place, printable

    for role, noun in (("loader", "loader"), ("use", "used"), ("train", "training pipeline")):
        places = [item.location for item in finding.related if item.tag == role]
        if places := list(dict.fromkeys(places)):
            more = f" and {len(places) - 1} more" if len(places) > 1 else ""
            return f"{printable(finding.message)} ({noun} at {place(places[0])}{more})"
    return printable(finding.message)
