"""A plain list or dict of layers becomes one that the model knows of."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase, is_in_any
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.mutations import changes
from dllint.fixes.editing import imports
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import dotted, last_name, nodes, string_in, tests_membership_in

# A key of a `ModuleDict` cannot be the name of one of its attributes.
RESERVED_KEYS = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children clear compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu
    items keys load_state_dict modules mtia named_buffers named_children named_modules named_parameters
    parameters pop requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train
    training type update values xpu zero_grad""".split()  # noqa: SIM905
)
_SHARED_METHODS = ("append", "insert", "keys", "values", "items")
_ITERATING = ("len", "enumerate", "zip", "reversed", "list", "tuple", "iter", "sorted")
_MAX_DEPTH = 3

_Uses = list[tuple[ParsedModule, ast.expr]]


def register(finding: Finding, codebase: Codebase) -> Fix:
    stored = finding.places("stored")[0]
    module = codebase.module(stored.path)
    target = module.at(stored, ast.Attribute)
    value = module.value_of(target)
    maker = codebase.module(finding.path)
    made = maker.at(finding.location, ast.expr)
    if value is None:
        raise NoFix("it is not stored by a plain assignment")
    if value is not made and not (isinstance(value, ast.Name | ast.Call) and _is_whole(module, value, made)):
        raise NoFix("the container is inside something else")
    cls = module.class_of(module.scope[target])
    if cls is None or finding.detail.get("holds") != "layers":
        raise NoFix("it may hold more than layers")
    patch = Patch(module, codebase)
    uses = _attribute_uses(patch, cls, target) + _variable_uses(module, value)
    if any(user.scope[use] is not module.scope[target] for user, use in uses if _is_filled(user, use)):
        raise NoFix("another method fills it")
    is_dict = isinstance(made, ast.Dict | ast.DictComp) or last_name(made).lower().endswith("dict")
    if is_dict:
        _check_keys(maker, made, uses)
    calls = nodes(module.scope[target], ast.Call)
    if any(last_name(call) == "__init__" and module.start(call) > module.start(target) for call in calls):
        raise NoFix("a module cannot be assigned before Module.__init__")
    kind = "ModuleDict" if is_dict else "ModuleList"
    _wrap(patch, value, imports.spell(patch, f"torch.nn.{kind}", target))
    patch.risk("the layers are then trained, saved and switched by `eval()`, so old checkpoints lack keys")
    return patch.fix(f"Keep the layers in a `{kind}`")


def _attribute_uses(patch: Patch, cls: ast.ClassDef, target: ast.Attribute) -> _Uses:
    """Returns the uses of the attribute. Withholds the fix if any needs a plain container."""
    codebase = patch.codebase
    hierarchy = codebase.hierarchy(patch.module, cls)
    uses: _Uses = [
        (user, use)
        for user, use in codebase.attributes(target.attr)
        if not user.is_own_attribute(use) or is_in_any(hierarchy, user, use)
    ]
    if any(home.binders(target.attr, related) for home, related in hierarchy):
        raise NoFix("the class has an attribute of that name")
    do_all_suit = all(
        use is target or (user.is_own_attribute(use) and _suits(user, use)) for user, use in uses
    )
    if codebase.spellings(target.attr) or not do_all_suit:
        raise NoFix("the code may need a plain container")
    return uses


def _variable_uses(module: ParsedModule, value: ast.expr) -> _Uses:
    """Returns the uses of the variable that holds the container before it is stored, if there is one."""
    if not isinstance(value, ast.Name):
        return []
    uses = module.uses(value.id, module.owner_of(value))
    if any(module.start(use) > module.start(value) for use in uses):
        raise NoFix("the container is used after it is stored")
    return [(module, use) for use in uses]


def _check_keys(maker: ParsedModule, made: ast.expr, uses: _Uses) -> None:
    keys = [(maker, key) for key in _first_keys(made)]
    keys += [(user, getattr(user.parent[use], "slice", None)) for user, use in uses if _is_keyed(user, use)]
    if not all(_is_name(user, key, 0) for user, key in keys):
        raise NoFix("a key may not be a name that a module can have")


def _wrap(patch: Patch, value: ast.expr, wrapper: str) -> None:
    module = patch.module
    if ast.unparse(value) in ("[]", "{}", "list()", "dict()"):
        patch.replace(value, f"{wrapper}()")
        return
    is_bare_tuple = isinstance(value, ast.Tuple) and not module.text(value).startswith("(")
    opening, closing = ("([", "])") if is_bare_tuple else ("(", ")")
    patch.insert(module.start(value), wrapper + opening)
    patch.insert(module.end(value), closing)


def _is_whole(module: ParsedModule, value: ast.expr, made: ast.expr) -> bool:
    """Whether the stored variable or call gives the container itself."""
    if isinstance(value, ast.Name):
        return made in module.values_of(value)
    return made not in module.parent or module.scope[made] is not module.scope[value]


def _suits(module: ParsedModule, use: ast.expr) -> bool:
    """Whether a module container does the same as a plain one here."""
    parent = module.parent[use]
    if isinstance(parent, ast.Attribute):
        return parent.attr in _SHARED_METHODS
    if isinstance(parent, ast.Call):
        return dotted(parent.func) in _ITERATING
    if isinstance(parent, ast.Compare):
        return tests_membership_in(parent, use)
    if isinstance(parent, ast.Subscript):
        return _suits(module, parent) if isinstance(parent.slice, ast.Slice) else True
    is_read = isinstance(parent, ast.For | ast.comprehension | ast.Starred | ast.If | ast.IfExp | ast.UnaryOp)
    return is_read or (isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple))


def _is_keyed(module: ParsedModule, use: ast.expr) -> bool:
    parent = module.parent[use]
    return isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)


def _is_filled(module: ParsedModule, use: ast.expr) -> bool:
    return _is_keyed(module, use) or last_name(module.parent[use]) in ("append", "insert")


def _first_keys(made: ast.expr) -> list[ast.expr | None]:
    """Returns the keys that a dict is made with. None stands for keys that cannot be seen."""
    if isinstance(made, ast.Call):
        if made.args:
            return [None]
        return [ast.Constant(keyword.arg) if keyword.arg else None for keyword in made.keywords]
    if isinstance(made, ast.DictComp):
        return [made.key]
    return made.keys if isinstance(made, ast.Dict) else []


def _is_name(module: ParsedModule, key: ast.AST | None, depth: int) -> bool:
    """Whether a key is surely a string with no dot, and no attribute of a module."""
    if isinstance(key, ast.Constant):
        text = string_in(key)
        if not text or text.startswith(("_", "register_")):
            return False
        return "." not in text and text not in RESERVED_KEYS
    if isinstance(key, ast.JoinedStr):
        return _are_plain_parts(module, key.values)
    if key is not None and last_name(key) == "str":
        return _are_plain_parts(module, getattr(key, "args", []))
    if not isinstance(key, ast.Name) or depth > _MAX_DEPTH:
        return False
    values = [value for binder in module.binders_of(key) for value in _values(module, binder)]
    return bool(values) and all(_is_name(module, value, depth + 1) for value in values)


def _are_plain_parts(module: ParsedModule, parts: list[ast.expr]) -> bool:
    """Whether each part of a formatted key is a text with no dot, or a loop's counter."""
    values = (getattr(part, "value", part) for part in parts)
    return all("." not in value if isinstance(value, str) else _is_counter(module, value) for value in values)


def _values(module: ParsedModule, binder: ast.AST) -> list[ast.expr | None]:
    """Returns what a variable is given by an assignment, or by a loop over a literal or a constant."""
    source = getattr(module.parent[binder], "iter", None)
    if isinstance(source, ast.Name) and len(binders := module.binders_of(source)) == 1:
        source = None if changes(module, source.id, module.owner_of(source)) else module.value_of(binders[0])
    return [*source.elts] if isinstance(source, ast.Tuple | ast.List) else [module.value_of(binder)]


def _is_counter(module: ParsedModule, node: ast.AST) -> bool:
    binders = module.binders_of(node)
    loops = [getattr(module.parent[binder], "iter", binder) for binder in binders]
    return bool(loops) and all(last_name(loop) == "range" for loop in loops)
