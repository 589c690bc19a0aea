"""A plain list or dict of layers becomes one that the model knows of."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes import Reader, imports
from dllint.fixes.module import Module, NoFix, module_of
from dllint.fixes.patch import Patch
from dllint.fixes.scopes import dotted, last_name, nodes

# What a list or dict can do and its stand-in cannot.
_PLAIN_ONLY = ("reverse", "sort", "index", "copy", "remove", "count", "get", "setdefault")


def register(finding: Finding, read: Reader) -> Fix:
    stored = finding.places("stored")[0]
    module = module_of(read(stored.path))
    target = module.at(stored, ast.Attribute)
    value = module.value_of(target)
    made = module_of(read(finding.path)).at(finding.location, ast.expr)
    if value is None:
        raise NoFix("it is not stored by a plain assignment")
    if value is not made and not (isinstance(value, ast.Name | ast.Call) and _is_whole(module, value, made)):
        raise NoFix("the container is inside something else")
    holders = [use for use in module.attributes[target.attr] if module.is_self(use.value)]
    uses: list[ast.expr] = [*holders]
    if isinstance(value, ast.Name):
        uses += module.uses(value.id, module.owner_of(value))
        later = [use for use in uses if isinstance(use, ast.Name) and module.start(use) > module.start(value)]
        if any(
            isinstance(module.parent[use], ast.Attribute | ast.Subscript | ast.AugAssign) for use in later
        ):
            raise NoFix("the list is filled after it is stored")
    keys, items = _contents(module, made, uses)
    if any(_is_no_layer(module, item) for item in items) or any(map(_is_no_name, keys)):
        raise NoFix("it holds more than layers, or its keys are not names")
    if any(last_name(module.parent[use]) in _PLAIN_ONLY for use in holders):
        raise NoFix("the code needs a plain container")
    calls = nodes(module.scope[target], ast.Call)
    if any(last_name(call) == "__init__" and module.start(call) > module.start(target) for call in calls):
        raise NoFix("a module cannot be assigned before Module.__init__")
    is_dict = isinstance(made, ast.Dict | ast.DictComp) or last_name(made).lower().endswith("dict")
    holds_parameters = any(last_name(item) == "Parameter" for item in items)
    kind = ("Parameter" if holds_parameters else "Module") + ("Dict" if is_dict else "List")
    patch = Patch(module)
    wrapper = imports.spell(patch, f"torch.nn.{kind}", target)
    if ast.unparse(value) in ("[]", "{}", "list()", "dict()"):
        patch.replace(value, f"{wrapper}()")
    else:
        bare = isinstance(value, ast.Tuple) and not module.text(value).startswith("(")
        patch.insert(module.start(value), f"{wrapper}(" + "[" * bare)
        patch.insert(module.end(value), "]" * bare + ")")
    patch.risk("the layers are then trained and saved, so old checkpoints lack keys")
    return patch.fix(f"Keep the layers in a `{kind}`")


def _is_whole(module: Module, value: ast.expr, made: ast.expr) -> bool:
    """Whether the stored variable or call gives the container itself."""
    if isinstance(value, ast.Name):
        return any(module.value_of(binder) is made for binder in module.binders_of(value))
    return made not in module.parent or module.scope[made] is not module.scope[value]


def _contents(module: Module, made: ast.expr, uses: list[ast.expr]) -> tuple[list[ast.expr], list[ast.expr]]:
    """The keys and the items that the container is seen to get."""
    keys: list[ast.expr] = []
    items: list[ast.expr] = []
    if isinstance(made, ast.Dict):
        keys, items = [key for key in made.keys if key], [*made.values]
    elif isinstance(made, ast.DictComp):
        counts = last_name(made.generators[0].iter) == "range" and isinstance(made.key, ast.Name)
        keys, items = [ast.Constant(0) if counts else made.key], [made.value]
    elif isinstance(made, ast.ListComp):
        items = [made.elt]
    else:
        items = [*getattr(made, "elts", ())]
    for use in uses:
        parent = module.parent[use]
        call = module.call_of(parent) if isinstance(parent, ast.Attribute) else None
        if call and call.args and last_name(call) in ("append", "insert"):
            items.append(call.args[-1])
        elif isinstance(parent, ast.Subscript) and (item := module.value_of(parent)):
            keys += [parent.slice] if not isinstance(made, ast.List | ast.ListComp) else []
            items.append(item)
    return keys, items


def _is_no_layer(module: Module, item: ast.expr) -> bool:
    if isinstance(item, ast.Constant):
        return item.value is not None
    plain = ast.Lambda | ast.List | ast.ListComp | ast.Tuple | ast.Dict | ast.DictComp
    return isinstance(item, plain) or bool(item in module.parent and dotted(item) and module.qualified(item))


def _is_no_name(key: ast.expr) -> bool:
    if isinstance(key, ast.Constant):
        return (
            not isinstance(key.value, str) or "." in key.value or key.value in ("", "train", "eval", "type")
        )
    return isinstance(key, ast.Tuple)
