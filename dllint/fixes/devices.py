"""Tensors and models that are on the wrong device."""

from __future__ import annotations

import ast
import re

from dllint.finding import Finding, Fix, Tag
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.timing import timing
from dllint.fixes.editing import layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import dotted, is_read, last_name, nodes, string_in
from dllint.syntax.standard import try_parse

_MOVES = ("to", "cuda", "cpu", "float", "half", "long", "double", "type", "type_as", "contiguous")
_MAKES_A_LEAF = re.compile(r"\bParameter\(|\brequires_grad(_\(|\s*=\s*True)")


def keep_result(finding: Finding, codebase: Codebase) -> Fix:
    """Turns `x.to(d)` into `x = x.to(d)`."""
    module = codebase.module(finding.path)
    call = module.at(finding.location, ast.Call)
    statement = module.statement(call)
    whole = getattr(statement, "value", None)
    moves = whole.elts if isinstance(whole, ast.Tuple) else [whole]
    if not isinstance(statement, ast.Expr) or call not in moves:
        raise NoFix("it is not a statement of its own")
    tensors = [_moved(module, move, statement) for move in moves]
    targets = ", ".join(map(module.text, tensors))
    later = (
        use for use in module.attributes.get("numpy", ()) if module.scope[use] is module.scope[statement]
    )
    if any(module.text(use.value).removesuffix(".detach()") in targets.split(", ") for use in later):
        raise NoFix("later code needs it on the CPU")
    if any(_is_trained(module, tensor) for tensor in tensors):
        raise NoFix("the moved copy would not be the tensor that gets the gradient")
    patch = Patch(module, codebase)
    patch.insert(module.start(statement), f"{targets} = ")
    patch.risk("later code then gets a copy, with the new device and type")
    return patch.fix(f"Assign the result to `{targets}`")


def move_operand(finding: Finding, codebase: Codebase) -> Fix:
    if finding.detail.get("cpu") == "model":
        return _move_model(finding, codebase)
    module = codebase.module(finding.path)
    operand = module.at(finding.location, ast.expr)
    if isinstance(operand, ast.Starred | ast.List | ast.Tuple | ast.Dict | ast.ListComp):
        raise NoFix("it is not one tensor")
    if getattr(module.parent[operand], "arg", "") is None or isinstance(module.parent[operand], ast.Starred):
        raise NoFix("it is not one tensor")
    if not is_read(operand):
        raise NoFix("it is the target of an assignment")
    _check_is_a_batch(module, operand)
    move = (
        _move_like(module, finding, operand, "model") or f".to({_device_of_other(module, finding, operand)})"
    )
    patch = Patch(module, codebase)
    statement = module.statement(operand)
    if isinstance(operand, ast.Name) and _is_better_rebound(module, operand, statement):
        patch.insert(
            layout.lines_of(module, statement, comments=True)[0],
            f"{module.indent(statement)}{operand.id} = {operand.id}{move}\n",
        )
        patch.risk("later code then gets the moved copy")
    else:
        patch.append_to(operand, move)
    patch.risk("it is taken to be a tensor, and the device is inferred")
    return patch.fix(f"Move it with `{move}`")


def bring_back(finding: Finding, codebase: Codebase) -> Fix:
    """Turns `x.numpy()` into `x.cpu().numpy()`, and `np.array(x)` into `np.array(x.cpu())`."""
    if finding.detail["holds"] == "list":
        raise NoFix("its items have to be moved where they are added")
    module = codebase.module(finding.path)
    tensor = module.at(finding.location, ast.expr)
    patch = Patch(module, codebase)
    if finding.detail["holds"] == "call":
        if (
            not isinstance(tensor, ast.Call)
            or not isinstance(tensor.func, ast.Attribute)
            or tensor.func.attr != "numpy"
        ):
            raise NoFix("it is not called as a method")
        patch.insert(module.end(tensor.func) - len("numpy"), "cpu().")
    else:
        patch.append_to(tensor, ".cpu()")
    patch.risk("it is taken to be a tensor every time")
    return patch.fix("Copy it back with `.cpu()`")


def _check_is_a_batch(module: ParsedModule, operand: ast.expr) -> None:
    if any(last_name(call) in ("to", "cuda", "cpu") for call in nodes(operand, ast.Call)):
        raise NoFix("it has been moved on purpose")
    if any(module.binders("forward", cls) for cls in module.classes_around(operand)):
        raise NoFix("inside a model, the tensor should be made on the right device")


def _move_model(finding: Finding, codebase: Codebase) -> Fix:
    place = finding.places("model")[0]
    module = codebase.module(place.path)
    made = module.at(place, ast.Call)
    if last_name(made) in _MOVES or not isinstance(module.parent[made], ast.Assign | ast.AnnAssign):
        raise NoFix("the model is on the CPU on purpose")
    move = _move_like(module, finding, made, "input")
    if move is None:
        raise NoFix("the device is not known where the model is made")
    patch = Patch(module, codebase)
    patch.insert(module.end(made), move)
    patch.risk("the model's other inputs must then move too")
    return patch.fix(f"Move the model with `{move}`")


def _moved(module: ParsedModule, move: ast.AST | None, statement: ast.stmt) -> ast.expr:
    """Returns the `x` of `x.float().to(d)`, if the result can be assigned to it."""
    target = move
    while (
        isinstance(target, ast.Call) and isinstance(target.func, ast.Attribute) and target.func.attr in _MOVES
    ):
        target = target.func.value
    if not isinstance(target, ast.Name | ast.Attribute | ast.Subscript) or nodes(target, ast.Call):
        raise NoFix("there is nothing to assign to")
    if isinstance(target, ast.Subscript) and string_in(target.slice) is None:
        # Assigning to part of a tensor copies the values back to where they were.
        raise NoFix("it may be part of a tensor or a tuple")
    if isinstance(target, ast.Name):
        _check_can_be_rebound(module, target, statement)
    return target


def _check_can_be_rebound(module: ParsedModule, name: ast.Name, statement: ast.stmt) -> None:
    owner, scope = module.owner_of(name), module.scope[statement]
    binders = module.binders_of(name)
    if owner is not scope and not any(module.scope[binder] is scope for binder in binders):
        raise NoFix("assigning would make it a local variable")
    # A loop's variable keeps its new value only for the rest of the loop's body.
    loops = (found for found in map(module.statement, binders) if isinstance(found, ast.For))
    extent = next((loop for loop in loops if module.inside(statement, loop)), owner)
    later = (use for use in module.uses(name.id, owner) if module.start(use) > module.end(statement))
    if not any(module.inside(use, extent) for use in later):
        raise NoFix("nothing would read the result")


def _is_trained(module: ParsedModule, tensor: ast.expr) -> bool:
    """Whether the code reads a tensor's gradient, or made it a leaf that has one."""
    text = module.text(tensor)
    uses = [
        use for name in ("grad", "requires_grad_", "requires_grad") for use in module.attributes.get(name, ())
    ]
    if any(module.text(use.value) == text and module.scope[use] is module.scope[tensor] for use in uses):
        return True
    same = module.attributes.get(last_name(tensor), []) if isinstance(tensor, ast.Attribute) else []
    binders = module.binders_of(tensor) if isinstance(tensor, ast.Name) else same
    values = filter(None, map(module.value_of, binders))
    return any(_MAKES_A_LEAF.search(module.text(value)) for value in values)


def _move_like(module: ParsedModule, finding: Finding, at: ast.expr, tag: Tag) -> str | None:
    """Returns the text of the other side's move, if it means the same at this node."""
    device = finding.detail.get("device")
    other = next(iter(module.marked(finding, tag)), None)
    if device is None or (other is not None and _conditions(module, other) - _conditions(module, at)):
        return None
    if device == "":
        # An alias of a tensor class, or another tensor's device, may be the CPU on another machine.
        return ".cuda()" if other is not None and last_name(other) == "cuda" else None
    parsed = try_parse(device)
    if parsed is None or "\n" in device:
        return None
    shared = all(_means_the_same(module, name.id, at, other) for name in nodes(parsed, ast.Name))
    return f".to({device})" if shared else None


def _means_the_same(module: ParsedModule, name: str, at: ast.AST, other: ast.AST | None) -> bool:
    owner = module.owner(name, module.scope[at])
    binders = module.binders(name, owner)
    if not binders or (owner is module.scope[at] and not timing(module, name, owner, at).bound):
        return False
    theirs = other and module.owner(name, module.scope[other])
    if name == "self":
        return theirs is not None and module.class_of(theirs) is module.class_of(owner)
    # A parameter of the same name is how the device is handed on.
    return theirs is owner or isinstance(binders[0], ast.arg)


def _conditions(module: ParsedModule, node: ast.AST) -> set[ast.AST]:
    """Returns the branches round a node. Any test of `__name__` is taken to hold, and is left out."""
    outer = (found for found in module.ancestors(node) if isinstance(found, ast.If | ast.IfExp))
    return {found for found in outer if "__name__" not in module.text(found.test)}


def _device_of_other(module: ParsedModule, finding: Finding, operand: ast.expr) -> str:
    """Returns an expression that asks the model, or the other operand, where it is."""
    use = module.at(finding.places("use")[0], ast.AST)
    if finding.code == "LDR401":
        if not isinstance(use, ast.Call) or not dotted(use.func):
            raise NoFix("the model has no name")
        return f"next({dotted(use.func).removesuffix('.forward')}.parameters()).device"
    sides: list[ast.AST] = [*use.args] if isinstance(use, ast.Call) else [*ast.iter_child_nodes(use)]
    if isinstance(use, ast.Call) and isinstance(use.func, ast.Attribute) and len(sides) == 1:
        sides.append(use.func.value)
    others = [side for side in sides if isinstance(side, ast.expr) and not module.inside(operand, side)]
    if len(others) != 1 or not dotted(others[0]):
        raise NoFix("the other operand has no name")
    binders = [found for name in nodes(operand, ast.Name) for found in module.binders_of(name)]
    if any(isinstance(binder, ast.arg) for binder in binders):
        raise NoFix("it is for the caller to move")
    return f"{dotted(others[0])}.device"


def _is_better_rebound(module: ParsedModule, name: ast.Name, statement: ast.stmt) -> bool:
    """Whether the variable is used again, as a tensor that would have to move as well."""
    owner = module.owner_of(name)
    simple = not hasattr(statement, "body") and layout.alone_on_its_lines(module, statement)
    if owner is not module.scope[statement] or owner is not module.scope[name] or not simple:
        return False
    following = [statement, *module.statements_after(statement)]
    uses = [
        use
        for use in module.uses(name.id, owner)
        if use is not name and any(module.inside(use, found) for found in following)
    ]
    reads = [module.parent[use] for use in uses if isinstance(use.ctx, ast.Load)]
    if any(last_name(read) in ("numpy", "append", "extend", "array") for read in reads):
        return False
    # A copy would take the gradient, or a change in place, away from the tensor that others hold.
    if _is_trained(module, name) or any(is_store(read) or last_name(read).endswith("_") for read in reads):
        return False
    return any(not isinstance(read, ast.Attribute) and last_name(read) != "len" for read in reads)
