"""Names for what a fix defines."""

from __future__ import annotations

import ast
import re

from dllint.fixes.analysis.module import ParsedModule
from dllint.syntax.nodes import Def, Function, dotted, key_of, last_name, nodes, parameters

_VAGUE = frozenset(
    "f g h fn func function inner wrapper wrapped helper lambd call op t tf".split()  # noqa: SIM905
)
_ROLES = re.compile(r"(?:target_|img_|image_)?transforms?|collate(?:_fn)?|worker_init(?:_fn)?|converter")
_CONVERSIONS = ("float", "long", "int", "double", "half", "bool", "str", "list", "tuple", "tensor", "array")
_SPLITS = ("train", "val", "valid", "validation", "eval", "test", "predict")
_INCIDENTAL = ("contiguous", "clone", "copy", "detach")
_OPERATIONS = {ast.Mult: "scale", ast.Div: "scale", ast.Add: "shift", ast.Sub: "shift", ast.Mod: "wrap"}


def function_name(module: ParsedModule, function: Function, slot: str) -> str:
    """Returns a name, without its underscore, that says what the function is for or what it does."""
    if isinstance(function, ast.Lambda):
        return _lambda_name(module, function, slot)
    outer = module.scope[function]
    if function.name.strip("_") in _VAGUE | {""} and isinstance(outer, Def):
        stem = re.sub(r"^(?:make|get|build|create)_", "", _snake(outer.name))
        return slot if slot != "dataset" else f"{stem.removesuffix('_fn')}_fn"
    return function.name.lstrip("_") or "function"


def _lambda_name(module: ParsedModule, function: ast.Lambda, slot: str) -> str:
    given = _snake(_given_name(module, function))
    if slot == "dataset" and _action(function, function.body) == "identity":
        return "identity"
    if given and given not in _VAGUE and not _ROLES.fullmatch(given):
        return given
    if slot == "collate_fn":
        return "unzip_batch" if "zip(*" in ast.unparse(function.body) else "collate"
    if slot == "worker_init_fn":
        return "seed_worker" if "seed" in ast.unparse(function.body).lower() else "init_worker"
    holder = module.parent[function]
    if last_name(holder) == "defaultdict":
        return f"default_{_snake(_given_name(module, holder)) or 'value'}"
    action = _action(function, function.body)
    if given.startswith("target") and action != "identity":
        return f"{action or 'transform'}_target"
    return action or "transform"


def split_of(module: ParsedModule, node: ast.AST) -> str:
    """Returns the `val` of `val_loader = ...` or `def val_dataloader`, to tell namesakes apart."""
    targets = getattr(module.statement(node), "targets", ())
    names = [*map(last_name, targets), getattr(module.scope[node], "name", "")]
    return next((word for name in names for word in _snake(name).split("_") if word in _SPLITS), "")


def class_name(name: str) -> str:
    return "".join(word.capitalize() for word in name.removesuffix("_fn").split("_"))


def _given_name(module: ParsedModule, value: ast.AST) -> str:
    """Returns the name of the variable, attribute, key or parameter that gets the value."""
    parent = module.parent[value]
    if isinstance(parent, ast.IfExp | ast.BoolOp) or last_name(parent) == "Lambda":
        return _given_name(module, parent)
    if isinstance(parent, ast.keyword):
        return parent.arg or ""
    named: ast.AST | None = None
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        named = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        named = named.slice if isinstance(named, ast.Subscript) else named
    elif isinstance(parent, ast.Dict):
        named = key_of(value, parent)
    if isinstance(named, ast.Constant):
        key = named.value
        return key if isinstance(key, str) and key.isascii() and key.isidentifier() else ""
    return last_name(named) if named else ""


def _action(function: ast.Lambda, body: ast.expr) -> str:
    """Returns a word for what a lambda's body does, or the empty string."""
    own = [parameter.arg for parameter in parameters(function)]
    if dotted(body) in own:
        return "identity"
    if own and not any(name.id in own for name in nodes(body, ast.Name)) and not nodes(body, ast.Call):
        return "constant"
    if isinstance(body, ast.IfExp):
        actions = [_action(function, arm) for arm in (body.body, body.orelse)]
        return next((action for action in actions if action not in ("", "identity")), "")
    if isinstance(body, ast.BinOp):
        return _arithmetic(body)
    if isinstance(body, ast.Subscript):
        return "slice" if nodes(body.slice, ast.Slice) else "select"
    if isinstance(body, ast.Tuple):
        actions = [_action(function, part) for part in body.elts]
        return next((action for action in actions if action != "identity"), "")
    if isinstance(body, ast.Compare):
        return "threshold"
    if isinstance(body, ast.ListComp):
        action = _action(function, body.elt)
        return f"{action}_each" if action else ""
    return _called(function, body) if isinstance(body, ast.Call) else ""


def _arithmetic(operation: ast.BinOp) -> str:
    if any("rand" in last_name(call) for call in nodes(operation, ast.Call)):
        return "add_noise"
    if isinstance(operation.left, ast.BinOp) or isinstance(operation.right, ast.BinOp):
        return "rescale"
    return _OPERATIONS.get(type(operation.op), "")


def _called(function: ast.Lambda, call: ast.Call) -> str:
    name = _snake(last_name(call.func))
    if name in _INCIDENTAL and isinstance(call.func, ast.Attribute):
        return _action(function, call.func.value)
    if dotted(call.func).endswith("path.join"):
        return "join_path"
    if name in _CONVERSIONS or (name.endswith("_tensor") and last_name(call.func)[0].isupper()):
        return f"to_{name}"
    mode = getattr(call.args[0], "value", None) if call.args else None
    if name == "convert" and mode in ("RGB", "RGBA", "L"):
        return "to_grayscale" if mode == "L" else f"to_{mode.lower()}"
    if name in ("view", "reshape"):
        return "flatten" if [ast.unparse(argument) for argument in call.args] == ["-1"] else "reshape"
    return {"to": "convert", "from_numpy": "to_tensor", "mul": "scale", "div": "scale"}.get(name, name)


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_")
