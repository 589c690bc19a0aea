"""Whether what one call reads may be what another writes.

A path is a pattern. `*` stands for any text, and `<name>` for a start that is known only by its name.
`$NAME` is a variable of the environment.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product, takewhile

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.main_guard.actions import Action
from dllint.fixes.main_guard.libraries import ActionKind
from dllint.fixes.main_guard.provenance import NodeRef, Provenance
from dllint.syntax.nodes import last_name

_ANY = "*"
_MAX_DEPTH = 12
_MAX_PATTERNS = 32
_PATH_KEYWORD = re.compile(r"f|fp|dst|root|top|name|.*(file|path|dir).*")
_TAKES_IT_SECOND = re.compile(r"torch\.save|.*save_(image|file)|joblib\.dump|shutil\.copy.*|.*urlretrieve")
_TAKES_TWO = re.compile(r"os\.(rename|replace|link|symlink)|shutil\.move")
_OF_ITS_OBJECT = re.compile(
    r"(read|write)_\w+|is_\w+|open|exists|stat|iterdir|r?glob|walk|unlink|rmdir|touch|mkdir|rename|replace"
)
_SAME_PLACE = re.compile(
    r"str|fspath|sorted|list|tqdm|enumerate|i?glob|abspath|realpath|normpath|expanduser|resolve|absolute|iterdir"
)
_PLACEHOLDER = re.compile(r"%[-+ #0-9.]*[a-z]|\{[^{}]*\}")


def paths_of(provenance: Provenance, action: Action) -> set[str]:
    """Returns the patterns of the files, folders and variables that an action reads or changes."""
    module, node = action.site
    if action.name.startswith(("os.environ", "os.getenv", "os.putenv")):
        key = node.slice if isinstance(node, ast.Subscript) else next(iter(getattr(node, "args", ())), None)
        return {f"${key.value!s}" if isinstance(key, ast.Constant) else "$*"}
    if action.name.startswith(("sys.argv", "parse_")):
        return {"<sys.argv>"}
    if action.kind is ActionKind.SETS or not isinstance(node, ast.Call):
        return set()
    if action.name == "os.chdir":
        return {_ANY}
    if last_name(node) in ("getcwd", "cwd"):
        return {"<cwd>"}
    patterns = _PathPatterns(provenance)
    if action.name == "glob" and isinstance(node.func, ast.Attribute):
        return patterns.joined(module, [node.func.value, *node.args], "/", 0)
    given = _path_arguments(action.name, node)
    if not given and action.name in ("os.listdir", "os.scandir"):
        return {"."}
    paths = {path for value in given for path in patterns.of(NodeRef(module, value), 0)}
    if action.name.startswith("numpy.save"):
        # NumPy adds a suffix to a name that lacks it.
        paths |= {f"{path}.np*" for path in paths}
    return paths


def _path_arguments(name: str, call: ast.Call) -> list[ast.expr]:
    if _OF_ITS_OBJECT.fullmatch(name) and isinstance(call.func, ast.Attribute):
        return [call.func.value, *call.args] if name in ("rename", "replace") else [call.func.value]
    if _TAKES_IT_SECOND.fullmatch(name):
        positional = call.args[1:2]
    elif _TAKES_TWO.fullmatch(name):
        positional = call.args[:2]
    else:
        positional = call.args[:1]
    return positional + [given.value for given in call.keywords if _PATH_KEYWORD.fullmatch(given.arg or "")]


def overlap(one: str, other: str) -> bool:
    """Whether two path patterns may be the same, or one may be inside the other."""
    if one.startswith("$") != other.startswith("$"):
        return False
    return all(map(_may_be_equal, _parts(one), _parts(other)))


def _parts(path: str) -> list[str]:
    parts = posixpath.normpath(path.replace("\\", "/")).split("/")
    return [part for part in takewhile(lambda part: part != "**", parts) if part != "."]


def _may_be_equal(one: str, other: str) -> bool:
    if _ANY not in one or _ANY not in other:
        return one == other or fnmatchcase(one, other) or fnmatchcase(other, one)
    starts = sorted((one.partition(_ANY)[0], other.partition(_ANY)[0]), key=len)
    ends = sorted((one.rpartition(_ANY)[2], other.rpartition(_ANY)[2]), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


class _PathPatterns:
    """Works out the patterns of the paths that an expression may give."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._known: dict[NodeRef, set[str]] = {}

    def of(self, site: NodeRef, depth: int) -> set[str]:
        if site not in self._known:
            # A path that is made from itself, as in `path = join(path, name)`, adds nothing to its start.
            self._known[site] = set()
            leaves = self._provenance.of(site) if depth < _MAX_DEPTH else []
            found = {path for leaf in leaves for path in self._written(leaf, depth + 1)}
            self._known[site] = found if leaves and len(found) <= _MAX_PATTERNS else {_ANY}
        return self._known[site]

    def joined(
        self, module: ParsedModule, parts: Sequence[ast.expr | str], separator: str, depth: int
    ) -> set[str]:
        parts = [part for part in parts if part != ""]
        choices = [
            {part} if isinstance(part, str) else self.of(NodeRef(module, part), depth) for part in parts
        ]
        # Only the start tells one place from another by its name.
        for index, choice in enumerate(choices[1:], 1):
            is_plain = len(choice) == 1 and "<" not in next(iter(choice))
            choices[index] = choice if is_plain else {_ANY}
        return {re.sub(r"\*+", _ANY, separator.join(chosen)) or "." for chosen in product(*choices)}

    def _written(self, site: NodeRef, depth: int) -> set[str]:
        module, node = site
        if isinstance(node, ast.Constant):
            return set() if node.value is None else {str(node.value)}
        if isinstance(node, ast.JoinedStr):
            parts = [part.value if isinstance(part, ast.FormattedValue) else part for part in node.values]
            return self.joined(module, parts, "", depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            return self._filled(module, node.left, getattr(node.right, "elts", [node.right]), depth)
        if isinstance(node, ast.BinOp):
            return self.joined(
                module, [node.left, node.right], "/" if isinstance(node.op, ast.Div) else "", depth
            )
        if isinstance(node, ast.List | ast.Tuple):
            return {path for item in node.elts for path in self.of(NodeRef(module, item), depth)}
        if isinstance(node, ast.Call):
            return self._returned(module, node, depth)
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return self._folders(NodeRef(module, node.value), depth)
        if last_name(node) == "__file__":
            return {module.file_name}
        return self._named(site, depth)

    def _named(self, site: NodeRef, depth: int) -> set[str]:
        """Returns the pattern of a value that is known by its name, and those of an option's defaults."""
        node = site.node
        key = node.slice if isinstance(node, ast.Subscript) else node
        defaults = self._provenance.option_defaults(site) or []
        name = key.value if isinstance(key, ast.Constant) else last_name(node)
        return {f"<{name!s}>", *(path for default in defaults for path in self.of(default, depth))}

    def _returned(self, module: ParsedModule, call: ast.Call, depth: int) -> set[str]:
        name = last_name(call)
        is_method = isinstance(call.func, ast.Attribute) and not module.qualified(call.func)
        subject = [getattr(call.func, "value", call)] if is_method else []
        if name == "format" and subject:
            return self._filled(module, subject[0], call.args, depth)
        if name in ("Path", "PurePath", "joinpath", "getcwd", "cwd") or (name == "join" and not subject):
            return self.joined(module, [*subject, *call.args], "/", depth)
        given = [*subject, *call.args]
        if given and _SAME_PLACE.fullmatch(name):
            return self.of(NodeRef(module, given[0]), depth)
        if given and name in ("dirname", "with_name", "with_suffix"):
            return self._folders(NodeRef(module, given[0]), depth)
        return {f"<{name}>"}

    def _folders(self, site: NodeRef, depth: int) -> set[str]:
        return {posixpath.dirname(path) or (path if "<" in path else ".") for path in self.of(site, depth)}

    def _filled(
        self, module: ParsedModule, template: ast.expr, values: Sequence[ast.expr], depth: int
    ) -> set[str]:
        found: set[str] = set()
        for text in self.of(NodeRef(module, template), depth):
            first, *texts = _PLACEHOLDER.split(text)
            parts: list[ast.expr | str] = [first]
            for index, following in enumerate(texts):
                parts += [values[index] if len(values) == len(texts) else _ANY, following]
            found |= self.joined(module, parts, "", depth)
        return found
