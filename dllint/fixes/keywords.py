"""A misspelt `DataLoader` keyword."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix

_POSITIONAL = ("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn")


def respell(finding: Finding, codebase: Codebase) -> Fix | None:
    right = finding.detail.get("suggestion")
    if not right:
        return None
    module = codebase.module(finding.path)
    node = module.at(finding.location, ast.AST)
    holder = module.parent[node]
    # Keywords that come from a dict are found by their value.
    if isinstance(holder, ast.keyword):
        node, holder = holder, module.parent[holder]
    elif isinstance(holder, ast.Dict) and node in holder.values:
        node = dict[ast.AST, ast.AST | None](zip(holder.values, holder.keys, strict=True))[node] or holder
    elif isinstance(holder, ast.Assign):
        node = getattr(holder.targets[0], "slice", holder)
    patch = Patch(module, codebase)
    if isinstance(node, ast.keyword) and node.arg and isinstance(holder, ast.Call):
        wrong, start = node.arg, module.start(node)
        given = [keyword.arg for keyword in holder.keywords]
        if any(module.covering(place)[:1] == [holder] for place in finding.places("loader")):
            given += _POSITIONAL[: len(holder.args)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        wrong, start = node.value, module.code.index(node.value, module.start(node), module.end(node))
        given = [getattr(key, "value", None) for key in getattr(holder, "keys", ())]
        if sum(module.code.count(quote + wrong + quote) for quote in "'\"") > 1:
            raise NoFix("other code uses the key")
    else:
        raise NoFix("no keyword is there")
    loaders = [found[0] for place in finding.places("loader") if (found := module.covering(place))]
    given += [keyword.arg for call in loaders for keyword in getattr(call, "keywords", ())]
    if right in given:
        raise NoFix(f"`{right}` is given too")
    patch.edit(start, start + len(wrong), right)
    patch.risk("it is the nearest keyword, which is a guess")
    return patch.fix(f"Rename `{wrong}` to `{right}`")
