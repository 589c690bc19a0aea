"""Settings: what they are, where they are found and how flags override them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from dllint.paths import stored_path

START_METHODS = ("any", "spawn", "forkserver", "fork")
OUTPUT_FORMATS = ("full", "concise", "json", "lsp", "sarif", "github", "gitlab")
SEVERITIES = ("warning", "error")
SETTINGS_FILES = ("dllint.toml", "pyproject.toml")
_PROJECT_MARKERS = (*SETTINGS_FILES, ".git", ".hg", ".svn", ".jj")
_CHOICES = {"start_method": START_METHODS, "output_format": OUTPUT_FORMATS, "fail_on": SEVERITIES}


class UsageError(Exception):
    """A mistake in the command or the settings. The message names the cause."""


@dataclass(frozen=True)
class Settings:
    # The folder that patterns and paths in the settings are relative to.
    base: str = "."
    # The file that the settings came from.
    file: str | None = None

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    extend_exclude: tuple[str, ...] = ()
    force_exclude: bool = False
    respect_gitignore: bool = True
    src: tuple[str, ...] = ()
    start_method: str = "any"
    loader_classes: tuple[str, ...] = ()
    unpicklable_types: tuple[str, ...] = ()
    config_files: tuple[str, ...] = ()
    read_packages: bool = True
    output_format: str = "full"
    fix: bool = False
    unsafe_fixes: bool = False
    baseline: str | None = None
    statistics: bool = False
    fail_on: str = "warning"
    exit_zero: bool = False
    no_cache: bool = False
    cache_dir: str | None = None
    jobs: int = 0
    python: str | None = None
    # Seconds for one run: the program, or all attempts at one finding's slice.
    timeout: float = 120.0

    def for_analysis(self) -> tuple[object, ...]:
        """The settings that can change a project's findings."""
        rules = (
            self.select,
            self.extend_select,
            self.ignore,
            self.per_file_ignores and (self.base, self.per_file_ignores),
        )
        return (*rules, *self.for_roots())

    def for_roots(self) -> tuple[object, ...]:
        """The settings that can change what a root's run gives."""
        configs = self.config_files and (self.base, self.config_files)
        return (self.src, self.start_method, self.loader_classes, self.unpicklable_types, configs)


_KEYS = {item.name: str(item.type) for item in fields(Settings) if item.name not in ("base", "file")}


@dataclass(frozen=True)
class Options:
    """How to get settings for a path. `overrides` has setting names as keys and beats any file."""

    overrides: Mapping[str, Any] = field(default_factory=dict)
    config_file: str | None = None
    isolated: bool = False

    def settings_for(self, path: str) -> Settings:
        flags = _validated(self.overrides, "the given options")
        path, here = stored_path(path), stored_path(os.curdir)
        settings = self._stored_settings(path, here)
        if "select" in flags:
            settings = replace(settings, extend_select=(), ignore=())
        if "extend_select" in flags:
            still_ignored = tuple(item for item in settings.ignore if item not in flags["extend_select"])
            settings = replace(settings, ignore=still_ignored)
        for key in ("extend_select", "ignore", "extend_exclude"):
            if key in flags:
                flags[key] = getattr(settings, key) + flags[key]
        settings = replace(settings, **_with_absolute_paths(flags, here))
        src = tuple(by_way_of(path, folder) for folder in settings.src)
        return replace(settings, base=by_way_of(path, settings.base), src=src)

    def _stored_settings(self, path: str, here: str) -> Settings:
        if self.config_file is not None:
            file = stored_path(self.config_file)
            return _settings(_read_table(file) or {}, file, here)
        if not self.isolated:
            for folder in folders_above(path):
                if found := settings_in(folder):
                    return found
        return Settings(base=here)


def folders_above(path: str) -> list[str]:
    """The path's own folder, then each one that holds it."""
    folders = [path if os.path.isdir(path) else os.path.dirname(path)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def by_way_of(path: str, target: str) -> str:
    """`target`, reached through the links that `path` goes through, so that the two can be compared.

    The working directory comes with its links resolved: on macOS, a shell in /tmp is in /private/tmp.
    """
    way, holders = folders_above(path), folders_above(target)
    if target in way:
        return target
    for folder in way:
        if folder in holders:
            break
        if (real := os.path.realpath(folder)) in holders:
            return os.path.normpath(os.path.join(folder, os.path.relpath(target, real)))
    return target


def project_root(path: str) -> str | None:
    for folder in folders_above(path):
        if any(os.path.exists(os.path.join(folder, marker)) for marker in _PROJECT_MARKERS):
            return folder
    return None


def settings_in(folder: str) -> Settings | None:
    for name in SETTINGS_FILES:
        file = os.path.join(folder, name)
        if os.path.isfile(file) and (table := _read_table(file)) is not None:
            return _settings(table, file, folder)
    return None


def nearest(word: str, known: list[str], likeness: float = 0.5) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, known, n=1, cutoff=likeness)), None)


def _settings(table: Mapping[str, Any], file: str, base: str) -> Settings:
    return Settings(base=base, file=file, **_with_absolute_paths(_validated(table, file), base))


def _with_absolute_paths(values: dict[str, Any], base: str) -> dict[str, Any]:
    for key in ("baseline", "cache_dir"):
        if key in values:
            values[key] = _absolute(values[key], base)
    # A bare name that is no folder there is looked up on PATH.
    python = values.get("python")
    if python and (os.path.dirname(python) or os.path.isdir(_absolute(python, base))):
        values["python"] = _absolute(python, base)
    if "src" in values:
        values["src"] = tuple(_absolute(folder, base) for folder in values["src"])
    return values


def _absolute(path: str, base: str) -> str:
    if "\0" in path:
        raise UsageError(f"the path {path!r} in the settings holds a null character")
    return stored_path(os.path.join(base, os.path.expanduser(path)))


def _read_table(file: str) -> Mapping[str, Any] | None:
    shared_file = os.path.basename(file) == "pyproject.toml"
    try:
        with open(file, "rb") as stream:
            data = stream.read()
        # Another tool's broken table is not ours to report.
        if shared_file and b"dllint" not in data.replace(b"\0", b""):
            return None
        import tomllib

        document = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8, which TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    tools = document.get("tool")
    table = tools.get("dllint") if isinstance(tools, dict) else None
    if table is None:
        return None if shared_file else document
    if not isinstance(table, dict):
        raise UsageError(f"{file}: `tool.dllint` must be a table")
    return table


def _validated(table: Mapping[str, Any], source: str) -> dict[str, Any]:
    values = {}
    for spelling, value in table.items():
        key = spelling.replace("-", "_")
        if key not in _KEYS:
            close = nearest(key, list(_KEYS))
            known = f"did you mean `{close}`?" if close else "the settings are " + ", ".join(_KEYS)
            raise UsageError(f"{source}: unknown setting `{spelling}`; {known.replace('_', '-')}")
        try:
            values[key] = _converted(key, value)
        except TypeError as expected:
            raise UsageError(f"{source}: `{spelling}` must be {expected}, not {value!r}") from None
    return values


def _converted(key: str, value: object) -> object:
    declared = _KEYS[key]
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if declared.startswith("tuple"):
        return _strings(value)
    if declared.startswith("Mapping"):
        if not isinstance(value, Mapping):
            raise TypeError("a table from file patterns to lists of rules")
        return {pattern: _strings(rules) for pattern, rules in value.items()}
    if key in _CHOICES and value not in _CHOICES[key]:
        raise TypeError("one of " + ", ".join(_CHOICES[key]))
    if declared == "bool" and not isinstance(value, bool):
        raise TypeError("true or false")
    if declared == "int" and (type(value) is not int or value < 0):
        raise TypeError("a whole number, 0 or more")
    if declared == "float" and not (type(value) in (int, float) and 0 < value < float("inf")):  # type: ignore[operator]
        raise TypeError("a number of seconds above 0")
    if declared.startswith("str") and not isinstance(value, str):
        raise TypeError("a string")
    return value


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise TypeError("a list of strings")
    return tuple(value)
