"""Finds the folders of the user's installed packages, from files alone. Nothing there is started or run."""

from __future__ import annotations

import ast
import glob
import os
import re
import shutil
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from dllint.config import Settings

# An editor sets the first to the interpreter that is selected there.
_VARIABLES = ("DLLINT_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
_SETTING = "the `python` setting"
_MARKER = "pyvenv.cfg"
_VERSION = re.compile(r"python(3\.\d+t?)")
# The folders of packages under a prefix. The last three are Debian's.
_SITES = (
    "Lib/site-packages",
    "lib/python{}/site-packages",
    "lib64/python{}/site-packages",
    "local/lib/python{}/dist-packages",
    "lib/python3/dist-packages",
    "lib/python{}/dist-packages",
)
_EDITABLE_FINDER = re.compile(r"import (__editable___\w+_finder)\b")
_EDITABLE_MAPPING = re.compile(r"^MAPPING\b[^=]*= *(\{.*\})$", re.MULTILINE)


@dataclass(frozen=True)
class Environment:
    # The environment as it was named, and the setting or variable that named it.
    name: str = ""
    chosen_by: str = ""
    # The folders of packages, in the order of `sys.path`.
    folders: tuple[str, ...] = ()
    # The packages and modules that an editable install maps to a place of their own, less any `.py`.
    mapped: dict[str, str] = field(default_factory=dict)

    @property
    def is_a_mistake(self) -> bool:
        return self.chosen_by == _SETTING and not self.folders

    def __str__(self) -> str:
        if not self.name:
            return "none, as `read-packages` is off"
        return f"{self.name} ({self.chosen_by})" + ("" if self.folders else ", where no packages were found")


def environment_for(settings: Settings, root: str) -> Environment:
    if not settings.read_packages:
        return Environment()
    name, chosen_by = (settings.python, _SETTING) if settings.python else next(detected(root))
    folders: list[str] = []
    mapped: dict[str, str] = {}
    for folder in _sites_of(name):
        folders.append(folder)
        for line in _pth_lines(folder):
            if finder := _EDITABLE_FINDER.match(line):
                mapped = _mapping_in(os.path.join(folder, f"{finder[1]}.py")) | mapped
            elif not line.startswith(("#", "import ", "import\t")):
                folders.append(os.path.normpath(os.path.join(folder, line)))
    return Environment(name, chosen_by, tuple(filter(os.path.isdir, dict.fromkeys(folders))), mapped)


def detected(root: str) -> Iterator[tuple[str, str]]:
    """Yields the environments that may be a project's, the likeliest first, each with what names it."""
    for variable in _VARIABLES:
        if value := os.environ.get(variable):
            yield value, variable
    if os.path.isfile(os.path.join(own := os.path.join(root, ".venv"), _MARKER)):
        yield own, "the project's"
    yield sys.executable, "dllint's own"


def _sites_of(name: str) -> list[str]:
    """The package folders of `name`: an environment's folder, an interpreter, or a program on PATH."""
    path = os.path.abspath(name if os.path.exists(name) else shutil.which(name) or name)
    if not os.path.exists(path):
        return []
    prefix = path if os.path.isdir(path) else _prefix_of(path)
    told = _VERSION.match(os.path.basename(os.path.realpath(path)))
    version = told[1] if told else _newest_version_in(prefix)
    settings = _venv_settings(prefix)
    if not settings:
        return [*_user_sites(version), *_sites_under(prefix, version)]
    own = _sites_under(prefix, version)
    if settings.get("include-system-site-packages") != "true" or "home" not in settings:
        return own
    return [*own, *_user_sites(version), *_sites_under(_above_programs(settings["home"]), version)]


def _prefix_of(interpreter: str) -> str:
    """An interpreter's prefix. Its link is followed only outside a virtual environment."""
    prefix = _above_programs(os.path.dirname(interpreter))
    if os.path.isfile(os.path.join(prefix, _MARKER)):
        return prefix
    return _above_programs(os.path.dirname(os.path.realpath(interpreter)))


def _above_programs(folder: str) -> str:
    """The folder above `bin` or `Scripts`. On Windows, only a virtual environment has such a folder."""
    return os.path.dirname(folder) if os.path.basename(folder).lower() in ("bin", "scripts") else folder


def _newest_version_in(prefix: str) -> str:
    """The highest Python version under a prefix. conda links `python3.1` to `python3.12`."""
    found = (
        _VERSION.fullmatch(name) for name in glob.glob("python3.*", root_dir=os.path.join(prefix, "lib"))
    )
    versions = [version[1] for version in found if version]
    return max(versions, key=lambda version: int(version[2:].rstrip("t")), default="")


def _sites_under(prefix: str, version: str) -> list[str]:
    every = (os.path.normpath(os.path.join(prefix, own.format(version))) for own in _SITES)
    distinct: dict[str, str] = {}
    for folder in filter(os.path.isdir, every):
        # `lib64` is often a link to `lib`.
        distinct.setdefault(os.path.realpath(folder), folder)
    return list(distinct.values())


def _user_sites(version: str) -> list[str]:
    """Where `pip install --user` puts packages. Windows names no version in its other folders."""
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    folder = site.getusersitepackages().replace(own, version or own)
    return [folder] if os.path.isdir(folder) and not os.environ.get("PYTHONNOUSERSITE") else []


def _venv_settings(prefix: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in _text_of(os.path.join(prefix, _MARKER)).splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _pth_lines(folder: str) -> Iterator[str]:
    for name in sorted(glob.glob("*.pth", root_dir=folder)):
        lines = (line.rstrip() for line in _text_of(os.path.join(folder, name)).splitlines())
        yield from filter(None, lines)


def _mapping_in(finder: str) -> dict[str, str]:
    """The `MAPPING` of an editable install's finder, which setuptools writes as a literal."""
    found = _EDITABLE_MAPPING.search(_text_of(finder))
    try:
        mapping = ast.literal_eval(found[1]) if found else {}
    except (SyntaxError, ValueError):
        return {}
    return {str(name): str(place) for name, place in mapping.items()} if isinstance(mapping, dict) else {}


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            return stream.read()
    except OSError:
        return ""
