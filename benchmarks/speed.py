"""Times two builds of dllint on the pinned corpus beside other tools, and prints a Markdown table.

Everything runs on temporary copies of the corpus, with each tool's default number of processes.
The two builds take turns.
"""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from builds import Build, build_at, compile_build_in_use
from choosing import (
    DatasetClass,
    dataset_classes,
    loader_builders,
    most_used_first,
    of_different_files,
    training_scripts,
)
from editing import Editor
from measuring import Run, hardware, measure, median_cpu_seconds, median_seconds, peak_megabytes
from peers import PYREFLY, TORCHFIX, TY, run_pyrefly, run_ruff, run_torchfix, run_ty
from pinned import add_corpus_option, as_project, corpus_at, lines_in, scripts_in

DLLINT = [sys.executable, "-m", "dllint"]
CHECK = [*DLLINT, "check", "--quiet", "--output-format", "concise"]
UNCACHED = [*CHECK, "--no-cache"]
FLAKE8 = [sys.executable, "-m", "flake8", "--isolated"]
COPIES = 10
NAMED_SCRIPTS = 5
RELEASE_0_2_0 = "87b702b"
SERVER_LINES, SERVER_FILES, SERVER_EDITS = 100_000, 5, 6
# flake8 and TorchFix would take from minutes to an hour on the whole corpus.
SUBSET_LINES = 56_000


class Row(NamedTuple):
    measure: str
    result: str
    earlier_result: str = ""

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


class Turns(NamedTuple):
    """The runs of each build."""

    ours: list[Run]
    earlier: list[Run]


class Bench:
    """The copies, and the runs that several rows share."""

    def __init__(self, source: Path, scratch: Path, arguments: argparse.Namespace) -> None:
        self.source = source
        self.scratch = scratch
        self.repeat: int = arguments.repeat
        self.against: str = arguments.against
        self.repositories: Path | None = arguments.repositories
        self.sizes = {path.name: lines_in(path) for path in sorted(source.iterdir()) if path.is_dir()}

    def repeated(self, run: Callable[[Path], Run], project: Path) -> list[Run]:
        return [run(project) for _ in range(self.repeat)]

    def runs(self, command: list[str], project: Path) -> list[Run]:
        return [measure(command, project) for _ in range(self.repeat)]

    def turns(self, commands: Iterable[list[str]], project: Path) -> Turns:
        """Both builds run a command before the next is asked for."""
        turns = Turns([], [])
        for command in commands:
            for build, runs in zip(self.builds, turns, strict=True):
                runs.append(build.measure(command, project))
        return turns

    def repeated_turns(self, command: list[str], project: Path) -> Turns:
        return self.turns(itertools.repeat(command, self.repeat), project)

    @cached_property
    def builds(self) -> tuple[Build, Build]:
        earlier = build_at(self.against, self.scratch / "earlier")
        return Build({}, self.scratch / "our-caches"), Build(earlier, self.scratch / "earlier-caches")

    @cached_property
    def corpus(self) -> Path:
        return as_project(self.source, self.scratch / "corpus")

    @cached_property
    def ruff(self) -> list[Run]:
        return self.repeated(run_ruff, self.corpus)

    @cached_property
    def uncached(self) -> Turns:
        return self.repeated_turns(UNCACHED, self.corpus)

    @cached_property
    def cache_filling(self) -> Turns:
        return self.turns([CHECK], self.corpus)

    def library_nearest(self, lines: int) -> tuple[Path, str]:
        """A copy of the library of about this size, among those with a dataset class, and its description."""
        for name in sorted(self.sizes, key=lambda name: abs(self.sizes[name] - lines)):
            if any(dataset_classes(self.source / name)):
                copy = Path(tempfile.mkdtemp(dir=self.scratch))
                return as_project(self.source / name, copy), f"{name}, {self.sizes[name]:,} lines"
        sys.exit("no library in the corpus has a dataset class")

    def beside_ruff(self, runs: list[Run]) -> str:
        ratio = median_seconds(runs) / median_seconds(self.ruff)
        return f"{timing(runs)}; {ratio:.2f} times ruff"


def timing(runs: list[Run]) -> str:
    seconds = sorted(run.seconds for run in runs)
    spread = f"{seconds[0]:.2f} to {seconds[-1]:.2f}; " if len(runs) > 1 else ""
    return f"{median_seconds(runs):.2f} s ({spread}CPU {median_cpu_seconds(runs):.2f} s)"


def findings_in(run: Run) -> int:
    return len(re.findall(r"^.+?:\d+:\d+: .*?LDR\d{3}", run.output, re.MULTILINE))


def ruff(bench: Bench) -> Iterator[Row]:
    yield Row("Corpus, `ruff check --isolated --no-cache`", timing(bench.ruff))


def ty(bench: Bench) -> Iterator[Row]:
    yield Row(f"Corpus, `{TY}`", bench.beside_ruff(bench.repeated(run_ty, bench.corpus)))


def pyrefly(bench: Bench) -> Iterator[Row]:
    yield Row(f"Corpus, `{PYREFLY}`", bench.beside_ruff(bench.repeated(run_pyrefly, bench.corpus)))


def cold(bench: Bench) -> Iterator[Row]:
    results = (f"{bench.beside_ruff(runs)}; {findings_in(runs[0])} findings" for runs in bench.uncached)
    yield Row("Corpus, `--no-cache`", *results)


def warm(bench: Bench) -> Iterator[Row]:
    filling = bench.cache_filling
    turns = bench.repeated_turns(CHECK, bench.corpus)
    for (first,), runs in zip(filling, turns, strict=True):
        if any(run.output != first.output for run in runs):
            sys.exit("the cache changed the findings")
    yield Row("Corpus, filling the cache", *map(timing, filling))
    yield Row("Corpus, cache warm, nothing changed", *map(bench.beside_ruff, turns))


def edit(bench: Bench) -> Iterator[Row]:
    """Each repeat adds a statement to the `__getitem__` of another file."""
    classes = list(dataset_classes(bench.corpus))
    if not classes:
        sys.exit("the corpus has no dataset class to edit")
    much_used = of_different_files(most_used_first(classes, bench.corpus), bench.repeat)
    names = ", ".join(
        f"`{each.name}` of {each.path.relative_to(bench.corpus).parts[0]}" for each in much_used
    )
    before = {each.path: each.path.read_bytes() for each in classes}
    numbers = itertools.count()

    def after_each_edit(datasets: list[DatasetClass]) -> Iterator[list[str]]:
        for dataset in datasets:
            dataset.path.write_text(dataset.edited(next(numbers)), encoding="utf-8")
            yield CHECK

    _ = bench.cache_filling
    for kind, datasets in (
        (f"a much used dataset ({names})", much_used),
        ("a dataset taken at random", of_different_files(classes, bench.repeat)),
    ):
        turns = bench.turns(after_each_edit(datasets), bench.corpus)
        yield Row(f"Corpus, cache warm, `__getitem__` edited in {kind}", *map(bench.beside_ruff, turns))
    # Only now, or the run after an edit would pay for the undoing of the last one too.
    for path, data in before.items():
        path.write_bytes(data)


def named(bench: Bench) -> Iterator[Row]:
    """Each of the programs that build a loader is named once, whatever `--repeat` is."""
    scripts = list(itertools.islice(training_scripts(bench.corpus), NAMED_SCRIPTS))
    if not scripts:
        sys.exit("the corpus has no training script")
    yield each_named(bench, scripts, f"one of {len(scripts)} training scripts named")


def library(bench: Bench) -> Iterator[Row]:
    """Each repeat names the file of another of the most used definitions that build a loader."""
    builders = most_used_first(loader_builders(bench.corpus), bench.corpus)
    files = [builder.path for builder in of_different_files(builders, bench.repeat)]
    if not files:
        sys.exit("the corpus has no library file that builds a loader")
    names = ", ".join(f"`{path.relative_to(bench.corpus)}`" for path in files)
    yield each_named(bench, files, f"one library file that builds a loader named ({names})")


def each_named(bench: Bench, files: list[Path], description: str) -> Row:
    turns = bench.turns(([*UNCACHED, str(path)] for path in files), bench.corpus)
    return Row(f"Corpus, `--no-cache`, {description}", *map(bench.beside_ruff, turns))


def repositories(bench: Bench) -> Iterator[Row]:
    for folder in sorted(bench.repositories.iterdir()) if bench.repositories else ():
        project = shutil.copytree(folder, bench.scratch / "repositories" / folder.name, symlinks=True)
        ours, earlier = bench.repeated_turns([*UNCACHED, "--isolated"], project)
        by_clock = median_seconds(earlier) / median_seconds(ours)
        by_cpu = median_cpu_seconds(earlier) / median_cpu_seconds(ours)
        result = f"{timing(ours)}; {by_clock:.2f} times as fast, {by_cpu:.2f} in CPU time"
        yield Row(f"{folder.name}, {lines_in(project):,} lines, `--no-cache`", result, timing(earlier))


def memory(bench: Bench) -> Iterator[Row]:
    name = f"Peak memory on the corpus, largest process (ruff: {peak_megabytes(bench.ruff):.0f} MB)"
    yield Row(name, *(f"{peak_megabytes(runs):.0f} MB" for runs in bench.uncached))


def copies(bench: Bench) -> Iterator[Row]:
    """One project that holds them all. It runs once, whatever `--repeat` is."""
    project = bench.scratch / "copies"
    for number in range(COPIES):
        as_project(bench.source, project / f"copy{number}").joinpath("dllint.toml").unlink()
    (project / "dllint.toml").touch()
    run = measure(UNCACHED, project)
    shutil.rmtree(project)
    slower = run.seconds / median_seconds(bench.uncached.ours)
    larger = run.peak_megabytes / peak_megabytes(bench.uncached.ours)
    name = f"{COPIES} copies of the corpus"
    result = f"{timing([run])}; {slower:.1f} times one copy"
    yield Row(f"{name} ({findings_in(run)} findings)", result)
    result = f"{run.peak_megabytes:.0f} MB; {larger:.1f} times one copy"
    yield Row(f"{name}, peak memory", result)


def imports(bench: Bench) -> Iterator[Row]:
    """The project with no torch code is the standard library's `json` and `email`."""
    project = bench.scratch / "plain"
    for package in ("json", "email"):
        as_project(Path(os.__file__).with_name(package), project / package).joinpath("dllint.toml").unlink()
    (project / "dllint.toml").touch()
    for name, command in (
        ("`dllint --version`", [*DLLINT, "--version"]),
        (f"A project with no torch code, {lines_in(project):,} lines", UNCACHED),
    ):
        log = measure(command, project, {"PYTHONPROFILEIMPORTTIME": "1"}).errors
        imported = set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))
        if "dllint.cli" not in imported:
            sys.exit("Python did not list its imports")
        is_light = "libcst" not in imported
        result = f"{timing(bench.runs(command, project))}; LibCST is {'not ' * is_light}imported"
        yield Row(name, result)


def server(bench: Bench) -> Iterator[Row]:
    """Opens several dataset files in turn, and edits each one's `__getitem__` several times."""
    from dllint.lsp.checker import _TYPING_PAUSE

    project, description = bench.library_nearest(SERVER_LINES)
    first_results, edit_results = [], []
    for build in bench.builds:
        openings, edits = [], []
        with Editor(project, build.environment(project)) as editor:
            for file in of_different_files(dataset_classes(project), SERVER_FILES):
                openings.append(editor.open(file.path, file.text) - _TYPING_PAUSE)
                for number in range(1, SERVER_EDITS + 1):
                    edits.append(
                        1000 * (editor.change(file.path, file.edited(number), number) - _TYPING_PAUSE)
                    )
        first_results.append(f"{openings[0]:.2f} s")
        edit_results.append(
            f"median {statistics.median(edits):.0f} ms, slowest {max(edits):.0f} ms, of {len(edits)} edits"
        )
    yield Row(f"Server, first diagnostics ({description})", *first_results)
    name = f"Server, edit to diagnostics, less the {1000 * _TYPING_PAUSE:.0f} ms pause for typing"
    yield Row(name, *edit_results)


def flake8(bench: Bench) -> Iterator[Row]:
    """With no LDR code selected, the plugin returns before it imports the engine."""
    project, description = bench.library_nearest(SUBSET_LINES)
    with_plugin = [*FLAKE8, "--select=C,E,F,W,LDR"]
    without, filling, cached = [], Turns([], []), Turns([], [])
    for _ in range(bench.repeat):
        without.append(measure([*FLAKE8, "--select=C,E,F,W"], project))
        for build, first_runs, second_runs in zip(bench.builds, filling, cached, strict=True):
            first_runs.append(build.measure(with_plugin, project))
            if "LDR000" in first_runs[-1].output or not build.cache(project).is_dir():
                sys.exit("the flake8 plugin did not run to its end; is dllint installed?")
            second_runs.append(build.measure(with_plugin, project))
            shutil.rmtree(build.cache(project))

    def beside_flake8(runs: list[Run]) -> str:
        return f"{timing(runs)}; {median_seconds(runs) / median_seconds(without) - 1:+.0%}"

    yield Row(f"Subset ({description}), flake8 without the plugin", timing(without))
    yield Row("Subset, flake8 with the plugin, no cache yet", *map(beside_flake8, filling))
    yield Row("Subset, flake8 with the plugin, cache warm", *map(beside_flake8, cached))


def torchfix(bench: Bench) -> Iterator[Row]:
    """TorchFix runs once, whatever `--repeat` is."""
    project, description = bench.library_nearest(SUBSET_LINES)
    ours = bench.runs(UNCACHED, project)
    yield Row(f"Subset ({description}), dllint `--no-cache`", timing(ours))
    yield Row("Subset, ruff", timing(bench.repeated(run_ruff, project)))
    theirs = run_torchfix(project)
    result = f"{timing([theirs])}; {theirs.seconds / median_seconds(ours):.1f} times dllint"
    yield Row(f"Subset, `{TORCHFIX}`", result)


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    row.__name__: row
    for row in (
        ruff,
        ty,
        pyrefly,
        cold,
        warm,
        edit,
        named,
        library,
        repositories,
        memory,
        copies,
        imports,
        server,
        flake8,
        torchfix,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_option(parser)
    parser.add_argument("--only", metavar="ROW,...", help="some of " + ", ".join(ROWS))
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="runs for each median (default 3)")
    parser.add_argument("--repositories", type=Path, metavar="DIR", help="a folder of checkouts to time too")
    parser.add_argument(
        "--against",
        default=RELEASE_0_2_0,
        metavar="COMMIT",
        help="the build to compare with (default: 0.2.0)",
    )
    arguments = parser.parse_args()
    chosen = arguments.only.split(",") if arguments.only else list(ROWS)
    if unknown := [name for name in chosen if name not in ROWS]:
        parser.error(f"there is no row `{unknown[0]}`; the rows are {', '.join(ROWS)}")
    if arguments.repeat < 1:
        parser.error("--repeat must be 1 or more")
    source = corpus_at(arguments.corpus)
    compile_build_in_use()
    with tempfile.TemporaryDirectory(prefix="dllint-speed-") as scratch:
        bench = Bench(source, Path(scratch).resolve(), arguments)
        tools = ", ".join(f"{name} {version(name)}" for name in ("dllint", "libcst", "ruff", "flake8"))
        print(f"{hardware()}; load average {os.getloadavg()[0]:.1f} at the start.\n{tools}.")
        size = f"{len(scripts_in(source)):,} files, {sum(bench.sizes.values()):,} lines"
        print(f"Corpus: {size}. Times are by the clock, the median of {arguments.repeat}.\n")
        print(f"| Measure | Result | With dllint at {arguments.against} |\n|---|---|---|", flush=True)
        for name, rows in ROWS.items():
            for row in rows(bench) if name in chosen else ():
                print(row, flush=True)


if __name__ == "__main__":
    main()
