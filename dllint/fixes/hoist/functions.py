"""The text of a function in its new place, with parameters for what it captured."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.editing.signatures import add_first_parameter
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist.conditions import is_settled, is_there_on_import
from dllint.syntax.nodes import (
    Def,
    Function,
    arguments_of,
    defaults,
    has_yield,
    is_constant,
    last_name,
    nodes,
)

# Decorators whose result pickles by name, and whether they take any argument that a `partial` adds.
_DECORATORS = {
    "torch.no_grad": True,
    "torch.inference_mode": True,
    "functools.lru_cache": False,
    "functools.cache": False,
}


def uses_private_names(node: ast.AST) -> bool:
    """Whether the code has a `__name`, whose meaning depends on the class round it."""
    names = [last_name(found) for found in ast.walk(node) if isinstance(found, ast.Name | ast.Attribute)]
    return any(name.startswith("__") and not name.endswith("__") for name in names)


def variable_names(function: Function) -> set[str]:
    """Returns the names of all parameters and variables in a function."""
    return {arg.arg for arg in nodes(function, ast.arg)} | {name.id for name in nodes(function, ast.Name)}


def local_defaults(function: Function) -> list[ast.arg]:
    """Returns the parameters whose defaults must still be worked out where the function was."""
    values = defaults(function)
    staying = [arg for arg, value in values.items() if not is_constant(value)]
    positional = [arg for arg in values if arg not in function.args.kwonlyargs]
    # A parameter with no default cannot follow one that has one.
    last = max((positional.index(arg) for arg in staying if arg in positional), default=-1)
    return [arg for arg in values if arg in staying or arg in positional[: last + 1]]


def annotation_for(patch: Patch, use: ast.Name, top: ast.stmt) -> str:
    """Returns the annotation that a captured parameter has, to go with it."""
    module = patch.module
    binders = module.binders_of(use)
    annotation = getattr(binders[0], "annotation", None) if len(binders) == 1 else None
    if annotation is None or not is_there_on_import(patch, annotation, top):
        return ""
    owner = module.owner_of(use)
    starred = isinstance(owner, Def) and binders[0] in (owner.args.vararg, owner.args.kwarg)
    return "" if starred or "\n" in module.text(annotation) else f": {module.text(annotation)}"


def settle_decorators(patch: Patch, function: Def, *, binds: bool) -> None:
    for decorator in function.decorator_list:
        name = patch.codebase.library_name(patch.module, getattr(decorator, "func", decorator))
        if name not in _DECORATORS or (binds and not _DECORATORS[name]) or not can_apply(patch, decorator):
            raise NoFix("its decorator cannot move")
        patch.risk("its decorator is applied once")


def can_apply(patch: Patch, decorator: ast.expr) -> bool:
    """Whether all that a decorator names is there on import."""
    parts = [decorator]
    if isinstance(decorator, ast.Call):
        parts = [decorator.func, *arguments_of(decorator)]
    return all(is_there_on_import(patch, part, patch.module.top(decorator)) for part in parts)


def settle_annotations(patch: Patch, annotations: Iterable[ast.expr], moved: ast.AST) -> None:
    """Quotes each annotation that might fail on import, and drops each that names a local variable."""
    module = patch.module
    is_postponed = any(
        isinstance(alias, ast.alias) and getattr(module.parent[alias], "module", "") == "__future__"
        for alias in module.binders("annotations", module.tree)
    )
    for annotation in annotations:
        names, top = nodes(annotation, ast.Name), module.top(annotation)
        is_doubtful = not is_postponed and not is_there_on_import(patch, annotation, top)
        if is_doubtful and (nodes(annotation, ast.Call) or not all(is_settled(patch, n, top) for n in names)):
            patch.risk("an annotation that is not there on import is no longer evaluated")
        owners = map(module.owner_of, names)
        if any(owner is not module.tree and not module.inside(owner, moved) for owner in owners):
            _drop_annotation(patch, annotation)
        elif is_doubtful:
            patch.take_node(annotation)
            quoted = repr(ast.unparse(annotation))
            patch.replace(annotation, quoted if '"' in quoted else module.quote + quoted[1:-1] + module.quote)


def def_text(patch: Patch, function: Def, name: str, indent: str, prelude: Sequence[str]) -> str:
    """Returns the lines of a `def`, with the comments above them, renamed and indented anew."""
    module = patch.module
    patch.edit(*module.name_span(function), name)
    if prelude:
        has_docstring = ast.get_docstring(function) is not None and len(function.body) > 1
        first = function.body[1 if has_docstring else 0]
        start, _ = layout.own_lines(module, first, comments=True)
        patch.insert(start, "".join(f"{module.indent(first)}{line}\n" for line in prelude) + "\n")
    text = patch.take(*layout.own_lines(module, function, comments=True))
    text = layout.reindent(text, module.indent(function), indent)
    return layout.fitted(module, text)


def lambda_text(patch: Patch, function: ast.Lambda, name: str, indent: str, prelude: Sequence[str]) -> str:
    """Writes a lambda as a `def`."""
    module = patch.module
    if has_yield(function):
        raise NoFix("it is a generator")
    colon = module.document.masked.rindex(":", 0, module.start(function.body)) + 1
    own = patch.take(module.start(function), colon)[len("lambda") : -1].strip()
    if "#" in own:
        raise NoFix("a comment is among its parameters")
    if "'" not in own and '"' not in own:
        own = re.sub(r"\s*\\?\n\s*", " ", own)
    written = patch.take(colon, module.end(function))
    body = re.sub(r"\A(?:\s|\\\n)+", "", written)
    offset = colon + len(written) - len(body)
    inner = indent + module.unit
    if layout.needs_brackets(body):
        deeper = inner + module.unit
        body = f"(\n{deeper}{layout.relocated(module, body, offset, deeper, len(deeper))}\n{inner})"
    else:
        body = layout.relocated(module, body, offset, inner, len(inner) + len("return "))
    imported = "".join(f"{inner}{line}\n" for line in prelude) + ("\n" if prelude else "")
    return f"{indent}def {name}({own}):\n{imported}{inner}return {body}\n"


def replace_with_def(patch: Patch, statement: ast.Assign, function: ast.Lambda, name: str) -> None:
    """Writes a `def` in the place of `name = lambda...`, with the usual blank lines round it."""
    module = patch.module
    start, end = layout.own_lines(module, statement)
    text = lambda_text(patch, function, name, module.indent(statement), ())
    text = with_comments(module, statement, text, above=False)
    block = module.block(statement)
    gap = 2 if block is module.tree.body else 1
    above, _ = layout.lines_of(module, statement, comments=True)
    if statement is not block[0]:
        patch.insert(above, "\n" * max(0, gap - layout.blank_lines_before(module, above)))
    if statement is not block[-1]:
        text += "\n" * max(0, gap - module.code.count("\n", end, layout.after_blank_lines(module, end)))
    patch.edit(start, end, text)


def with_comments(module: ParsedModule, statement: ast.stmt, text: str, *, above: bool) -> str:
    """Gives a `def` the comments of the `name = lambda...` that it replaces."""
    if comment := layout.trailing_comment(module, statement):
        text = text.replace(":\n", f":  {comment}\n", 1)
    start, _ = layout.own_lines(module, statement, comments=above)
    lines = module.code[start : module.line_start(module.start(statement))]
    return layout.reindent(lines, module.indent(statement), "") + text


def callable_class_text(
    patch: Patch, function: Def, name: str, values: Mapping[str, list[ast.Name]], prelude: Sequence[str]
) -> str:
    """Writes a class that keeps the function's variables as attributes, and runs it when called."""
    module = patch.module
    if "self" in variable_names(function) or function.decorator_list or local_defaults(function):
        raise NoFix("it cannot become a method")
    if uses_private_names(function):
        raise NoFix("a name would be mangled")
    for variable, uses in values.items():
        binders = [found for found in module.binders_of(uses[0]) if module.inside(found, function)]
        if any(found not in uses or isinstance(module.parent[found], ast.NamedExpr) for found in binders):
            raise NoFix(f"`{variable}` is not bound by plain assignment")
        for use in uses:
            patch.replace(use, f"self.{variable}")
    for declaration in nodes(function, ast.Nonlocal):
        if module.scope[declaration] is not function:
            raise NoFix("a function inside it shares the state")
        patch.remove(declaration)
    add_first_parameter(patch, function, "self")
    stores = "".join(f"\t\tself.{variable} = {variable}\n" for variable in values)
    head = f"class {name}:\n\tdef __init__(self, {', '.join(values)}):\n{stores}\n"
    return layout.indented(module, head, "") + def_text(patch, function, "__call__", module.unit, prelude)


def _drop_annotation(patch: Patch, annotation: ast.expr) -> None:
    module = patch.module
    patch.take_node(annotation)
    before = re.search(r"\s*(?::|->)\s*\Z", module.code[: module.start(annotation)][-80:])
    if before is None:
        raise NoFix("an annotation is in parentheses")
    patch.edit(module.start(annotation) - len(before[0]), module.end(annotation), "")
