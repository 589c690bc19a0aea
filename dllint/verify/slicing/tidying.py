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
    _drop_unused_definitions(tree, set(marks))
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


def _drop_unused_definitions(tree: ast.Module, marks: set[ast.AST]) -> None:
    """Keeps what the top level names, then what that names, and so on."""
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    words: set[str] = set()
    # Each statement that might go, with the class that it is in.
    waiting: list[tuple[ast.stmt, ast.ClassDef | None]] = [(own, None) for own in tree.body]
    open_classes: set[ast.ClassDef] = set()

    def is_live(own: ast.stmt, cls: ast.ClassDef | None) -> bool:
        if not isinstance(own, DefinitionNode) or own.name in words or not _has_plain_decorators(own):
            return True
        if cls is None:
            return "globals" in words or not marks.isdisjoint(ast.walk(own))
        is_hook = own.name.startswith("__") or own.name in _CALLED_BY_TORCH
        return is_hook or cls in open_classes or not marks.isdisjoint(ast.walk(own))

    while ready := [entry for entry in waiting if is_live(*entry)]:
        waiting = [entry for entry in waiting if entry not in ready]
        for own, cls in ready:
            parts: list[ast.AST] = [own]
            if cls is None and isinstance(own, ast.ClassDef):
                parts = [*own.bases, *own.keywords, *own.decorator_list]
                waiting += ((member, own) for member in own.body)
                bases = [last_name(base) for base in own.bases]
                if not all(base in _PLAIN_BASES or _is_plain_class(base, tree, classes) for base in bases):
                    open_classes.add(own)
            elif _looks_up_by_name(own):
                # Any method of the finding's classes, or of this one, may be the one that is meant.
                open_classes.update(
                    node
                    for node in tree.body
                    if isinstance(node, ast.ClassDef)
                    and (node is cls or not marks.isdisjoint(ast.walk(node)))
                )
            words.update(*map(_mentions, parts))
    for own, cls in waiting:
        block = (cls or tree).body
        block[block.index(own)] = ast.Pass()


def _drop_unused_statements(tree: ast.Module, marks: set[ast.AST], keep_imports: bool) -> bool:
    words = _mentions(tree)
    reads_all = _looks_up_by_name(tree) or any(words[word] for word in ("globals", "vars", "__dict__"))

    def is_unused(own: ast.stmt, at_top: bool) -> bool:
        if isinstance(own, Import):
            special = keep_imports or any(
                word in ast.unparse(own) for word in ("__future__", "managers", "*")
            )
            return at_top and not special and not any(words[alias_name(alias)] for alias in own.names)
        if isinstance(own, ast.Assign) and all(isinstance(name, ast.Name) for name in own.targets):
            if any(words[last_name(name)] for name in own.targets) or not marks.isdisjoint(ast.walk(own)):
                return False
            is_inert = not any(isinstance(node, ast.Call) for node in ast.walk(own))
            return last_name(own.value) == "ABSENT" or (at_top and is_inert and not words["globals"])
        call = own.value if isinstance(own, ast.Expr) else None
        if isinstance(call, ast.Call) and last_name(call) == "add_argument" and not reads_all:
            name = destination_of(call)
            return name is not None and words[name] == _mentions(own)[name]
        return False

    changed = False
    for node in ast.walk(tree):
        for block in blocks_of(node):
            for index, own in enumerate(block):
                if is_unused(own, at_top=node is tree):
                    block[index] = ast.Pass()
                    changed = True
    return changed


def _is_plain_class(name: str, tree: ast.Module, classes: set[str]) -> bool:
    own = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name in classes]
    bases = [last_name(base) for node in own for base in node.bases]
    return bool(own) and all(
        base in _PLAIN_BASES or _is_plain_class(base, tree, classes - {name}) for base in bases
    )


def _gather_imports(tree: ast.Module) -> None:
    """Moves them to the top, but not past a change to the environment, which they may read."""
    settings = [index for index, own in enumerate(tree.body) if "os.environ[" in ast.unparse(own)[:40]]
    limit = settings[0] if settings else len(tree.body)
    futures = [own for own in tree.body[limit:] if getattr(own, "module", None) == "__future__"]
    imports = [own for own in [*tree.body[:limit], *futures] if isinstance(own, Import)]
    merged: dict[str, Import] = {}
    for own in imports:
        is_from = isinstance(own, ast.ImportFrom) and own.names[0].name != "*"
        first = merged.setdefault(f"from {own.module}" if is_from else ast.unparse(own), own)  # type: ignore[union-attr]
        spelt = {ast.unparse(alias) for alias in first.names}
        first.names += [alias for alias in own.names if ast.unparse(alias) not in spelt]
    ordered = sorted(
        merged.items(), key=lambda item: ("__future__" not in item[0], item[0].startswith("from"))
    )
    tree.body = [*(own for _, own in ordered), *(own for own in tree.body if own not in imports)]
