"""A misspelt `DataLoader` keyword."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import key_of

# The first of `DataLoader`'s parameters, which are those that programs pass by position.
LOADER_PARAMETERS = (
    "dataset",
    "batch_size",
    "shuffle",
    "sampler",
    "batch_sampler",
    "num_workers",
    "collate_fn",
)


def respell(finding: Finding, codebase: Codebase) -> Fix | None:
    right = finding.detail.get("suggestion")
    if not right:
        return None
    module = codebase.module(finding.path)
    node, holder = _keyword_at(module, module.at(finding.location, ast.AST))
    loaders = module.marked(finding, "loader")
    patch = Patch(module, codebase)
    if isinstance(node, ast.keyword) and node.arg and isinstance(holder, ast.Call):
        wrong, start = node.arg, module.start(node)
        given = [keyword.arg for keyword in holder.keywords]
        if holder in loaders:
            given += LOADER_PARAMETERS[: len(holder.args)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        wrong, start = node.value, module.code.index(node.value, module.start(node), module.end(node))
        given = [getattr(key, "value", None) for key in getattr(holder, "keys", ())]
        if sum(module.code.count(quote + wrong + quote) for quote in "'\"") > 1:
            raise NoFix("other code uses the key")
    else:
        raise NoFix("no keyword is there")
    given += [keyword.arg for call in loaders for keyword in getattr(call, "keywords", ())]
    if right in given:
        raise NoFix(f"`{right}` is given too")
    patch.edit(start, start + len(wrong), right)
    patch.risk("it is the nearest keyword, which is a guess")
    return patch.fix(f"Rename `{wrong}` to `{right}`")


def _keyword_at(module: ParsedModule, node: ast.AST) -> tuple[ast.AST, ast.AST]:
    """Returns the keyword or key, and what holds it. A finding may point at its value instead."""
    holder = module.parent[node]
    if isinstance(holder, ast.keyword):
        return holder, module.parent[holder]
    if isinstance(holder, ast.Dict) and node in holder.values:
        return key_of(node, holder) or holder, holder
    if isinstance(holder, ast.Assign):
        return getattr(holder.targets[0], "slice", holder), holder
    return node, holder
