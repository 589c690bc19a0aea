"""The commands and their flags."""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
from collections.abc import Callable
from typing import NoReturn

from dllint.cli.terminal import NORMAL, QUIET, SILENT, VERBOSE
from dllint.config import OUTPUT_FORMATS, SEVERITIES, START_METHODS, UsageError, nearest
from dllint.version import __version__

COMMANDS = {
    "check": "Lint Python files and notebooks (the default command)",
    "verify": "Lint, then run code to confirm each finding and to find more",
    "loaders": "List every loader, with what is known of it under spawn",
    "explain": "Say what is known of the calls on one line, and where the trail is lost",
    "rule": "Explain a rule, or list them all",
    "server": "Run the language server on standard input and output",
}
_OPERANDS = {
    "check": " [PATHS]",
    "verify": " [PATHS] [-- COMMAND...]",
    "loaders": " [PATHS] [-- COMMAND...]",
    "explain": " PATH:LINE",
    "rule": " [CODE or NAME]",
    "server": "",
}
_EXIT_STATUS = "exit status: 0 nothing to report, 1 findings remain, 2 bad usage or an internal error"


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, epilog: str | None = None) -> None:
        super().__init__(prog, usage, description, epilog, formatter_class=_formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments:.*? (--[\w-]+)", message):
            close = nearest(unknown[1], list(self._option_string_actions))
            if close and nearest(unknown[1][2:], [close[2:]]):
                raise UsageError(f"unknown flag {unknown[1]}; did you mean {close}?")
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def section(self, title: str) -> _Section:
        return _Section(self.add_argument_group(title).add_argument)


def _formatter(prog: str) -> argparse.HelpFormatter:
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=32)


class _Section:
    """Flags under one heading. Each defaults to None, which leaves the setting as it is."""

    def __init__(self, add: Callable[..., argparse.Action]) -> None:
        self.add = add

    def items(self, flag: str, metavar: str, text: str) -> None:
        self.add(flag, metavar=metavar, type=_items, action="extend", help=text)

    def choice(self, flag: str, metavar: str, choices: tuple[str, ...], text: str) -> None:
        self.add(flag, metavar=metavar, choices=choices, help=f"{text}: {', '.join(choices)}")

    def switch(self, flag: str, text: str) -> None:
        """Adds a flag and its `--no-` opposite, which overrules a settings file."""
        name = flag[2:].replace("-", "_")
        self.add(flag, action="store_true", default=None, help=text)
        self.add(f"--no-{flag[2:]}", dest=name, action="store_false", default=None, help=argparse.SUPPRESS)


def parse(words: list[str]) -> argparse.Namespace:
    if words[:1] == ["help"] and all(word in COMMANDS for word in words[1:2]):
        words = [*words[1:2], "--help"]
    cut = words.index("--") if "--" in words else len(words)
    words, tail = words[:cut], words[cut + 1 :]
    name = _take_command(words)
    arguments = _parser(name).parse_intermixed_args(words)
    arguments.name = name or "check"
    arguments.implicit = name is None
    arguments.command = None
    if name == "verify" or (name == "loaders" and tail and _is_a_command(tail)):
        arguments.command = tail or None
    elif "paths" in arguments:
        arguments.paths = [*arguments.paths, *tail]
    elif tail:
        raise UsageError(f"`dllint {name}` takes nothing after `--`")
    return arguments


def _is_a_command(words: list[str]) -> bool:
    """Whether the words after `loaders --` are a command, and not paths. A source file is never run."""
    first = words[0]
    if first == "-" or first.lower().endswith((".py", ".ipynb")) or all(map(os.path.isdir, words)):
        return False
    if not os.path.isfile(first):
        return not os.path.isdir(first) or (
            shutil.which(first) is not None and not all(map(os.path.exists, words))
        )
    if not all(map(os.path.exists, words)):
        return True
    if not os.access(first, os.R_OK | os.X_OK):
        return False
    with open(first, "rb") as stream:
        return not re.match(rb"#!.*python", stream.read(200))


def _take_command(words: list[str]) -> str | None:
    """Removes the command's name, which only the flags of every command may precede."""
    index = 0
    while index < len(words):
        if words[index] in COMMANDS:
            return words.pop(index)
        if words[index] in ("--config", "--color"):
            index += 1
        elif not re.fullmatch(r"-[qsv]|--(quiet|silent|verbose|isolated|(config|color)=.*)", words[index]):
            break
        index += 1
    return None


def _parser(name: str | None) -> _Parser:
    if name is None:
        listed = "".join(f"\n  {command:<9} {text}" for command, text in COMMANDS.items())
        about = f"A linter for PyTorch data pipelines.\n\ncommands:{listed}\n\n"
        about += "The flags below are those of check. `dllint COMMAND --help` gives the others."
        parser = _Parser("dllint", "dllint [COMMAND] [FLAGS] [PATHS]", about, _EXIT_STATUS)
    else:
        usage = f"dllint {name} [FLAGS]{_OPERANDS[name]}"
        epilog = _EXIT_STATUS if name in ("check", "verify") else None
        parser = _Parser(f"dllint {name}", usage, f"{COMMANDS[name]}.", epilog)
    for add_flags in (*_FLAGS[name or "check"], _general):
        add_flags(parser)
    return parser


def _paths(parser: _Parser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATHS", help="files and folders (default: .)")


def _standard_input(parser: _Parser) -> None:
    text = "the file that standard input stands for; `-` as the path reads it without a name"
    parser.add_argument("--stdin-filename", metavar="PATH", help=text)


def _selection(parser: _Parser) -> None:
    flags = parser.section("rules (comma-separated codes, prefixes or names)")
    flags.items("--select", "RULES", "report only these")
    flags.items("--extend-select", "RULES", "report these too")
    flags.items("--ignore", "RULES", "do not report these")
    flags.items("--per-file-ignores", "PAIRS", "do not report these in some files, as PATTERN:RULE")


def _files(parser: _Parser) -> None:
    flags = parser.section("files")
    flags.items("--exclude", "PATTERNS", "leave these out, in place of the `exclude` setting")
    flags.items("--extend-exclude", "PATTERNS", "leave these out too")
    flags.switch("--force-exclude", "leave excluded files out even when they are named")
    flags.switch("--respect-gitignore", "leave out what git ignores (on unless --no-respect-gitignore)")


def _analysis(parser: _Parser) -> None:
    flags = parser.section("analysis")
    flags.choice("--start-method", "METHOD", START_METHODS, "how workers will be started")
    flags.items("--src", "FOLDERS", "more folders that imports resolve from")
    flags.items("--loader-classes", "NAMES", "dotted names of classes that are called like DataLoader")
    flags.items("--unpicklable-types", "NAMES", "dotted names of more types that cannot be pickled")
    flags.items("--config-files", "PATTERNS", "the configs that the programs are run with")
    flags.add(
        "--python", metavar="PATH", help="the interpreter or environment that has your project's packages"
    )
    flags.switch("--read-packages", "read the source of installed packages (on unless --no-read-packages)")
    flags.add("-j", "--jobs", metavar="N", type=_count, help="processes to use (default: 0, which chooses)")
    flags.add("-n", "--no-cache", action="store_true", default=None, help="neither read nor write the cache")
    flags.add("--cache-dir", metavar="FOLDER", help="where the cache is kept")


def _fixes(parser: _Parser) -> None:
    flags = parser.section("fixes")
    flags.switch("--fix", "apply safe fixes")
    flags.switch("--unsafe-fixes", "include fixes that may change what the code does")
    flags.add("--diff", action="store_true", help="print the fixes as a diff and write nothing")
    flags.add("--exit-non-zero-on-fix", action="store_true", help="exit 1 if anything was fixed")


def _running(flags: _Section) -> None:
    flags.add("--timeout", metavar="SECONDS", type=_seconds, help="the time limit of each run")
    flags.add(
        "--batches",
        metavar="N",
        type=_batches,
        help="end each pass over a loader after N batches; the program then saves an untrained model",
    )
    flags.add("--simulate-gpu", action="store_true", help="pretend a GPU, on a machine that has none")


def _verification(parser: _Parser) -> None:
    flags = parser.section("verification (this runs your code; COMMAND is your real training command)")
    _running(flags)
    flags.add("--keep", metavar="FOLDER", help="save the reproducers here")
    _gate(parser)


def _watching(parser: _Parser) -> None:
    _running(parser.section("with a COMMAND (this runs your code, and tries each loader that it starts)"))
    _gate(parser)


def _gate(parser: _Parser) -> None:
    parser.section("gate").add(
        "--strict", action="store_true", help="exit 1 if any loader fails or is unknown"
    )


def _output_file(flags: _Section) -> None:
    flags.add("-o", "--output-file", metavar="FILE", help="write the report here, not to standard output")


def _reporting(parser: _Parser) -> None:
    flags = parser.section("report")
    flags.choice("--output-format", "FORMAT", OUTPUT_FORMATS, "one of")
    _output_file(flags)
    flags.switch("--statistics", "count the findings by rule")
    flags.choice("--fail-on", "SEVERITY", SEVERITIES, "the least severity that exits 1")
    flags.switch("--exit-zero", "exit 0 even with findings")
    flags.add("--baseline", metavar="FILE", help="report only findings that are not in this file")
    flags.add("--no-baseline", action="store_true", help="report what is in the baseline too")


def _check_only(parser: _Parser) -> None:
    flags = parser.section("in place of a report")
    flags.add("--write-baseline", metavar="FILE", help="record today's findings in this file")
    flags.add("--show-settings", action="store_true", help="print the settings that apply to the paths")


def _listing(parser: _Parser) -> None:
    flags = parser.section("report")
    choices = ("text", "json")
    # Kept apart from the setting of that name, whose formats are for findings.
    flags.add("--output-format", dest="listing", metavar="FORMAT", choices=(*choices, "full", "concise"),
              default="text", help=" or ".join(choices))  # fmt: skip
    _output_file(flags)


def _place(parser: _Parser) -> None:
    parser.add_argument(
        "place", metavar="PATH:LINE", help="such as train.py:42; in a notebook, PATH:CELL:LINE"
    )
    _output_file(parser.section("report"))


def _rule(parser: _Parser) -> None:
    parser.add_argument("rule", nargs="?", metavar="CODE or NAME", help="such as LDR101 (default: list all)")
    parser.add_argument("--all", action="store_true", help="explain every rule")


def _transport(parser: _Parser) -> None:
    # Some editors pass this to every server.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)


def _general(parser: _Parser) -> None:
    flags = parser.section("general")
    flags.add("--config", metavar="FILE", help="take all settings from this file")
    flags.add("--isolated", action="store_true", help="read no settings file")
    flags.choice("--color", "WHEN", ("auto", "always", "never"), "when to use colour")
    for short, long, level, text in (
        ("-v", "--verbose", VERBOSE, "say more, such as where the analysis stopped short"),
        ("-q", "--quiet", QUIET, "print findings and errors, and nothing else"),
        ("-s", "--silent", SILENT, "print errors only"),
    ):
        flags.add(short, long, dest="verbosity", action="store_const", const=level, default=NORMAL, help=text)
    flags.add("-V", "--version", action="version", version=f"dllint {__version__}", help="print the version")


_FLAGS: dict[str, tuple[Callable[[_Parser], None], ...]] = {
    "check": (_paths, _standard_input, _selection, _files, _analysis, _fixes, _reporting, _check_only),
    "verify": (_paths, _verification, _selection, _files, _analysis, _fixes, _reporting),
    "loaders": (_paths, _standard_input, _watching, _files, _analysis, _listing),
    "explain": (_place, _selection, _files, _analysis),
    "rule": (_rule, _listing),
    "server": (_transport, _selection, _files, _analysis),
}


def _batches(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not `{text}`")
    return int(text)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not `{text}`")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number of seconds above 0, not `{text}`")
