"""Makes a slice short: a reproducer is for reading."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection

from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Import,
    alias_name,
    blocks_of,
    calls_to,
    last_name,
    nodes,
    parameters,
)
from dllint.verify.slicing.options import destination_of

# These call only the methods that are named here, or those with double underscores.
_PLAIN_BASES = (
    "object",
    "ABC",
    "Dataset",
    "IterableDataset",
    "Module",
    "LightningDataModule",
    "LightningModule",
)
_CALLED_BY_TORCH = ("forward", "train", "eval", "to", "cuda", "cpu", "_apply")
_PLAIN_DECORATORS = ("staticmethod", "classmethod", "property", "no_grad", "dataclass")


def tidy(tree: ast.Module, marks: Collection[ast.AST], keep_imports: bool) -> None:
    for node in ast.walk(tree):
        if isinstance(node, DefinitionNode | ast.Module) and ast.get_docstring(node) is not None:
            node.body[:1] = [ast.Pass()]
        if isinstance(node, Def) and _has_plain_decorators(node):
            node.returns = None
            for parameter in parameters(node):
                parameter.annotation = None
    _Liveness(tree, set(marks)).drop_unused_definitions()
    while _drop_unused_statements(tree, set(marks), keep_imports):
        pass
    for node in ast.walk(tree):
        for block in blocks_of(node):
            rest = [own for own in block if not isinstance(own, ast.Pass)]
            block[:] = rest if rest or node is tree or block is getattr(node, "orelse", None) else block[:1]
    _gather_imports(tree)


def _has_plain_decorators(node: DefinitionNode) -> bool:
    return all(last_name(decorator) in _PLAIN_DECORATORS for decorator in node.decorator_list)


def _mentions(tree: ast.AST) -> Counter[str]:
    words: Counter[str] = Counter()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) or (
            isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)
        ):
            words[last_name(node)] += 1
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words[node.value] += 1
    return words


def _looks_up_by_name(node: ast.AST) -> bool:
    return any(
        not isinstance(name, ast.Constant) for call in calls_to(node, "getattr") for name in call.args[1:2]
    )


class _Liveness:
    """Finds the definitions that the top level names, then those that these name, and so on."""

    def __init__(self, tree: ast.Module, marks: set[ast.AST]) -> None:
        self._tree, self._marks = tree, marks
        self._classes = [own for own in tree.body if isinstance(own, ast.ClassDef)]
        self._words: set[str] = set()
        # Each statement that might go, with the class that it is in.
        self._waiting: list[tuple[ast.stmt, ast.ClassDef | None]] = [(own, None) for own in tree.body]
        # The classes of which any method may be called.
        self._open: set[ast.ClassDef] = set()

    def drop_unused_definitions(self) -> None:
        while ready := [entry for entry in self._waiting if self._is_live(*entry)]:
            self._waiting = [entry for entry in self._waiting if entry not in ready]
            for own, cls in ready:
                if cls is None and isinstance(own, ast.ClassDef):
                    self._keep_class(own)
                else:
                    self._keep(own, cls)
        for own, cls in self._waiting:
            block = (cls or self._tree).body
            block[block.index(own)] = ast.Pass()

    def _is_live(self, own: ast.stmt, cls: ast.ClassDef | None) -> bool:
        if not isinstance(own, DefinitionNode) or own.name in self._words or not _has_plain_decorators(own):
            return True
        if cls is None:
            return "globals" in self._words or self._is_marked(own)
        is_hook = own.name.startswith("__") or own.name in _CALLED_BY_TORCH
        return is_hook or cls in self._open or self._is_marked(own)

    def _is_marked(self, own: ast.stmt) -> bool:
        return not self._marks.isdisjoint(ast.walk(own))

    def _keep_class(self, cls: ast.ClassDef) -> None:
        self._waiting += ((member, cls) for member in cls.body)
        if not _has_plain_bases(cls, self._classes):
            self._open.add(cls)
        for part in (*cls.bases, *cls.keywords, *cls.decorator_list):
            self._words.update(_mentions(part))

    def _keep(self, own: ast.stmt, cls: ast.ClassDef | None) -> None:
        if _looks_up_by_name(own):
            # Any method of the finding's classes, or of this one, may be the one that is meant.
            self._open.update(other for other in self._classes if other is cls or self._is_marked(other))
        self._words.update(_mentions(own))


def _drop_unused_statements(tree: ast.Module, marks: set[ast.AST], keep_imports: bool) -> bool:
    """Drops the imports, variables and options that nothing reads. Returns whether there were any."""
    words = _mentions(tree)
    reads_all = _looks_up_by_name(tree) or any(words[word] for word in ("globals", "vars", "__dict__"))

    def is_unused(own: ast.stmt, at_top: bool) -> bool:
        if isinstance(own, Import):
            return at_top and not keep_imports and _is_unused_import(own, words)
        if isinstance(own, ast.Assign):
            return _is_unused_variable(own, words, at_top) and marks.isdisjoint(ast.walk(own))
        return not reads_all and _is_unused_option(own, words)

    changed = False
    for node in ast.walk(tree):
        for block in blocks_of(node):
            for index, own in enumerate(block):
                if is_unused(own, at_top=node is tree):
                    block[index] = ast.Pass()
                    changed = True
    return changed


def _is_unused_import(own: Import, words: Counter[str]) -> bool:
    has_an_effect = any(word in ast.unparse(own) for word in ("__future__", "managers", "*"))
    return not has_an_effect and not any(words[alias_name(alias)] for alias in own.names)


def _is_unused_variable(own: ast.Assign, words: Counter[str], at_top: bool) -> bool:
    if not all(isinstance(target, ast.Name) and not words[target.id] for target in own.targets):
        return False
    return last_name(own.value) == "ABSENT" or (at_top and not nodes(own, ast.Call) and not words["globals"])


def _is_unused_option(own: ast.stmt, words: Counter[str]) -> bool:
    call = own.value if isinstance(own, ast.Expr) else None
    if not isinstance(call, ast.Call) or last_name(call) != "add_argument":
        return False
    name = destination_of(call)
    return name is not None and words[name] == _mentions(own)[name]


def _has_plain_bases(cls: ast.ClassDef, classes: list[ast.ClassDef]) -> bool:
    """Whether all of a class's bases are well known, or are among `classes` and have such bases."""
    for name in set(map(last_name, cls.bases)).difference(_PLAIN_BASES):
        namesakes = [other for other in classes if other.name == name]
        others = [other for other in classes if other.name != name]
        if not namesakes or not all(_has_plain_bases(base, others) for base in namesakes):
            return False
    return True


def _gather_imports(tree: ast.Module) -> None:
    """Moves the imports to the top, but not past a change to the environment, which they may read."""
    settings = [index for index, own in enumerate(tree.body) if "os.environ[" in ast.unparse(own)[:40]]
    limit = settings[0] if settings else len(tree.body)
    futures = [own for own in tree.body[limit:] if getattr(own, "module", None) == "__future__"]
    imports = [own for own in [*tree.body[:limit], *futures] if isinstance(own, Import)]
    merged: dict[str, Import] = {}
    for own in imports:
        key = ast.unparse(own)
        if isinstance(own, ast.ImportFrom) and own.names[0].name != "*":
            key = f"from {own.module}"
        first = merged.setdefault(key, own)
        spelt = {ast.unparse(alias) for alias in first.names}
        first.names += [alias for alias in own.names if ast.unparse(alias) not in spelt]
    ordered = sorted(
        merged.items(), key=lambda item: ("__future__" not in item[0], item[0].startswith("from"))
    )
    tree.body = [*(own for _, own in ordered), *(own for own in tree.body if own not in imports)]
