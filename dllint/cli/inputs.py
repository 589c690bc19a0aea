"""What a command is to read: paths or standard input, and their settings."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import dataclass, field

from dllint.cli.arguments import COMMANDS
from dllint.cli.options import options_from
from dllint.cli.wildcards import expanded
from dllint.config import Options, Settings, UsageError, nearest
from dllint.engine.scope import folder_for
from dllint.paths import Speller, stored_path
from dllint.source.decoding import SUFFIXES, Unreadable, decode, is_notebook

_UNNAMED_INPUT = "stdin.py"


@dataclass(frozen=True)
class Inputs:
    paths: list[str]
    options: Options
    # The settings of the folder that holds all the paths. They decide what concerns the whole run.
    settings: Settings
    overlays: dict[str, str] = field(default_factory=dict)
    stdin: bytes | None = None

    @property
    def root(self) -> str:
        """The folder of the project that holds all the paths."""
        return folder_for(_common_folder(self.paths))


def gather(arguments: Namespace) -> Inputs:
    refuse_to_overwrite_source(arguments.output_file)
    options = options_from(arguments)
    name = getattr(arguments, "stdin_filename", None)
    if name is None and "-" not in arguments.paths:
        paths = [path for word in arguments.paths or ["."] for path in expanded(word)]
        _require(paths, arguments.implicit)
        paths = list(map(Speller().stored_path, paths))
        return Inputs(paths, options, options.settings_for(_common_folder(paths)))
    if "stdin_filename" not in arguments:
        raise UsageError(
            f"`dllint {arguments.name}` runs the files on disk, so it cannot read standard input"
        )
    if arguments.paths not in ([], ["-"]):
        raise UsageError("standard input cannot be checked together with other paths")
    path = stored_path(name or _UNNAMED_INPUT)
    if os.path.isdir(path):
        raise UsageError(f"--stdin-filename must name a file, and {name} is a folder")
    settings = options.settings_for(path)
    data = sys.stdin.buffer.read() if sys.stdin else b""
    return Inputs([path], options, settings, {path: _text(data, path)}, data)


def _require(paths: list[str], may_be_command: bool) -> None:
    for path in paths:
        if not os.path.lexists(path):
            close = nearest(path, list(COMMANDS)) if may_be_command and path.isalpha() else None
            hint = f"; for the command, start with `dllint {close}`" if close else ""
            if path.startswith("-"):
                hint = "; to run a script after `--`, put `python` before it"
            raise UsageError(f"{path or 'an empty path'} does not exist{hint}")


def refuse_to_overwrite_source(file: str | None) -> None:
    if file is not None and file.lower().endswith(SUFFIXES) and os.path.exists(file):
        raise UsageError(f"--output-file would overwrite the source file {file}")


def _common_folder(paths: list[str]) -> str:
    try:
        return os.path.commonpath(paths)
    except ValueError:  # On several Windows drives.
        return os.getcwd()


def _text(data: bytes, path: str) -> str:
    try:
        return data.decode("utf-8-sig") if is_notebook(path) else decode(data)
    except Unreadable as error:
        raise UsageError(f"cannot read standard input: {error.reason}") from None
    except UnicodeDecodeError:
        raise UsageError("cannot read standard input: it is not valid utf-8") from None
