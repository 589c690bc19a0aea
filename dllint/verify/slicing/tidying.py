"""Makes a slice short: a reproducer is for reading."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection

from dllint.verify.slicing.names import alias_name, parameters_of
from dllint.verify.slicing.options import destination_of
from dllint.verify.syntax import DEFINITIONS, FUNCTIONS, blocks_of, last_name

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
        if isinstance(node, (*DEFINITIONS, ast.Module)) and ast.get_docstring(node) is not None:
            node.body[:1] = [ast.Pass()]
        if isinstance(node, FUNCTIONS) and _has_plain_decorators(node):
            node.returns = None
            for parameter in parameters_of(node.args):
                parameter.annotation = None
    while _drop_unused(tree, set(marks), keep_imports):
        pass
    for node in ast.walk(tree):
        for block in blocks_of(node):
            rest = [own for own in block if not isinstance(own, ast.Pass)]
            block[:] = rest if rest or node is tree or block is getattr(node, "orelse", None) else block[:1]
    _gather_imports(tree)


def _has_plain_decorators(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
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


def _drop_unused(tree: ast.Module, marks: set[ast.AST], keep_imports: bool) -> bool:
    words = _mentions(tree)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    by_name = any(
        last_name(call) == "getattr" and not all(isinstance(name, ast.Constant) for name in call.args[1:2])
        for call in calls
    ) or any(words[word] for word in ("globals", "dir"))
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}

    def is_unused(own: ast.stmt) -> bool:
        if isinstance(own, ast.Import | ast.ImportFrom):
            special = keep_imports or any(
                word in ast.unparse(own) for word in ("__future__", "managers", "*")
            )
            return not special and not any(words[alias_name(alias)] for alias in own.names)
        if by_name or not marks.isdisjoint(ast.walk(own)):
            return False
        if isinstance(own, DEFINITIONS):
            is_hook = own.name.startswith("__") or own.name in _CALLED_BY_TORCH
            return not is_hook and _has_plain_decorators(own) and words[own.name] == _mentions(own)[own.name]
        return False

    def is_unused_stand_in(own: ast.stmt) -> bool:
        if not isinstance(own, ast.Assign) or ast.unparse(own.value) != "ABSENT" or own in marks:
            return False
        return all(isinstance(name, ast.Name) and not words[name.id] for name in own.targets)

    def is_unused_option(own: ast.stmt) -> bool:
        call = own.value if isinstance(own, ast.Expr) else None
        if not isinstance(call, ast.Call) or last_name(call) != "add_argument" or by_name or words["vars"]:
            return False
        name = destination_of(call)
        return name is not None and words[name] == _mentions(own)[name] and not words["__dict__"]

    changed = False
    for node in ast.walk(tree):
        is_plain = isinstance(node, ast.ClassDef) and all(
            last_name(base) in _PLAIN_BASES or _is_plain_class(last_name(base), tree, classes)
            for base in node.bases
        )
        for block in blocks_of(node):
            for index, own in enumerate(block):
                if ((node is tree or is_plain) and is_unused(own)) or is_unused_option(own) or is_unused_stand_in(own):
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
    imports = [own for own in [*tree.body[:limit], *futures] if isinstance(own, ast.Import | ast.ImportFrom)]
    merged: dict[str, ast.Import | ast.ImportFrom] = {}
    for own in imports:
        is_from = isinstance(own, ast.ImportFrom) and own.names[0].name != "*"
        first = merged.setdefault(f"from {own.module}" if is_from else ast.unparse(own), own)  # type: ignore[union-attr]
        spelt = {ast.unparse(alias) for alias in first.names}
        first.names += [alias for alias in own.names if ast.unparse(alias) not in spelt]
    ordered = sorted(
        merged.items(), key=lambda item: ("__future__" not in item[0], item[0].startswith("from"))
    )
    tree.body = [*(own for _, own in ordered), *(own for own in tree.body if own not in imports)]
