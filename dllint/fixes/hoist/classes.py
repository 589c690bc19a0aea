"""Whether a local class can stand at module level, where its statement runs on import."""

from __future__ import annotations

import ast
import re
import sys

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import imports
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist import functions
from dllint.fixes.hoist.captures import Mover, imported_globally, only_import
from dllint.fixes.hoist.conditions import check_worker_sees_the_same, is_there_on_import
from dllint.syntax.nodes import Def, annotations_of, defaults, dotted, is_constant, last_name, root_name

# These keep no record of their subclasses, and check nothing when one is made.
_PLAIN_BASE = re.compile(
    r"builtins\.\w+|abc\.ABC|typing\.(?:Generic|NamedTuple)|collections\.\w+|torch\.nn\.\w+"
    r"|torch\.utils\.data\.(?!.*Pipe)[\w.]+|torchvision\.(?:datasets|transforms)\.[\w.]+"
)
_PLAIN_DECORATOR = re.compile(
    r"builtins\.(?:staticmethod|classmethod|property)|functools\.cached_property|dataclasses\.dataclass"
    r"|abc\.abstractmethod|torch\.(?:no_grad|inference_mode)"
)
_ONCE = "the class statement then runs once, on import"


def free_class(patch: Patch, cls: ast.ClassDef, move: Mover) -> None:
    """Moves the definitions and imports that the class needs. Raises `NoFix` if it captures a value."""
    module = patch.module
    brought: set[str] = set()
    annotations = [
        found for member in cls.body if isinstance(member, Def) for found in annotations_of(member)
    ]
    for use in module.free_names(cls):
        binders = module.binders_of(use)
        is_global = module.owner_of(use) is module.tree and (
            not binders or any(map(module.importable, binders))
        )
        in_annotation = any(module.inside(use, annotation) for annotation in annotations)
        if binders == [cls] or use.id == "__class__" or is_global or in_annotation:
            continue
        if statement := only_import(module, binders):
            _lift_import(patch, use, statement, cls)
        elif not (len(binders) == 1 and isinstance(binders[0], Def | ast.ClassDef) and move(binders[0])):
            raise NoFix(f"the class captures `{use.id}`")
        brought.add(use.id)
    functions.settle_annotations(patch, annotations, cls)
    _check_bases(patch, cls, brought)
    _check_body(patch, cls)
    check_worker_sees_the_same(patch, cls, set())


def _lift_import(patch: Patch, use: ast.Name, statement: str, cls: ast.ClassDef) -> None:
    module = patch.module
    top = module.top(cls)
    if imported_globally(module, use.id, statement, top):
        return
    on_top = [found for found in module.binders(use.id, module.tree) if module.importable(found)]
    is_local = module.owner_of(use) is not module.tree
    if on_top or imports.shares_its_names(patch) or (is_local and not module.is_free(use.id)):
        raise NoFix(f"`{use.id}` may mean something else at module level")
    package = patch.codebase.library_name(module, use).partition(".")[0]
    if package not in sys.stdlib_module_names and package not in imports.packages_above(module, top):
        raise NoFix(f"importing `{use.id}` may fail at the top of the file")
    imports.add(patch, statement, top)
    patch.risk(f"`{use.id}` is then imported with the module")


def _check_bases(patch: Patch, cls: ast.ClassDef, brought: set[str]) -> None:
    module, codebase = patch.module, patch.codebase
    foreign = codebase.foreign_bases(module, cls)
    if not all(_is_base_there(patch, base, brought) for base in cls.bases):
        raise NoFix("a base may not be there on import")
    for home, member in codebase.ancestry(module, cls):
        is_abstract = all(last_name(keyword.value) == "ABCMeta" for keyword in member.keywords)
        if not is_abstract or (member is not cls and home.binders("__init_subclass__", member)):
            raise NoFix("making the class runs other code")
    if "" in foreign:
        raise NoFix("a base is not known")
    if not all(map(_PLAIN_BASE.fullmatch, foreign)) or codebase.attributes("__subclasses__"):
        patch.risk(_ONCE)


def _is_base_there(patch: Patch, written: ast.expr, brought: set[str]) -> bool:
    """Whether a base can be evaluated on import. `brought` are the names that this fix moves there."""
    top = patch.module.top(written)
    base = written.value if isinstance(written, ast.Subscript) else written
    is_plain = _PLAIN_BASE.fullmatch(patch.codebase.library_name(patch.module, base))
    # A well-known base is there as soon as the name that it starts with is.
    needed = root_name(base) if is_plain else base
    if needed is None:
        return False
    if isinstance(written, ast.Subscript):
        return is_there_on_import(patch, needed, top) and is_there_on_import(patch, written.slice, top)
    return (isinstance(needed, ast.Name) and needed.id in brought) or is_there_on_import(patch, needed, top)


def _check_body(patch: Patch, cls: ast.ClassDef) -> None:
    module = patch.module
    values = [value for member in cls.body for value in _values_of_member(patch, member)]
    for definition in (cls, *(member for member in cls.body if isinstance(member, Def))):
        if not all(_can_decorator_move(patch, decorator, cls) for decorator in definition.decorator_list):
            raise NoFix("a decorator cannot move")
    for value in values:
        if not _cannot_fail(patch, value, module.top(cls)):
            raise NoFix("its body may fail on import")
        if not is_constant(value) and not dotted(value):
            patch.risk(_ONCE)
    if _changes_its_class(module, cls):
        patch.risk(_ONCE)


def _values_of_member(patch: Patch, member: ast.stmt) -> list[ast.expr]:
    """Returns what a statement of a class body evaluates. Any but the simple kinds withholds the fix."""
    if isinstance(member, Def):
        return list(defaults(member).values())
    if isinstance(member, ast.AnnAssign) and isinstance(member.target, ast.Name):
        if not is_there_on_import(patch, member.annotation, patch.module.top(member)):
            raise NoFix("an annotation may fail on import")
        return [member.value] if member.value else []
    if isinstance(member, ast.Assign) and all(isinstance(target, ast.Name) for target in member.targets):
        return [member.value]
    if isinstance(member, ast.Expr):
        return [member.value]
    if isinstance(member, ast.Pass):
        return []
    raise NoFix("its body may fail on import")


def _can_decorator_move(patch: Patch, decorator: ast.expr, cls: ast.ClassDef) -> bool:
    name = patch.codebase.library_name(patch.module, getattr(decorator, "func", decorator))
    # Such as `@size.setter`.
    if isinstance(decorator, ast.Attribute) and patch.module.owner(dotted(decorator.value), cls) is cls:
        return True
    return bool(_PLAIN_DECORATOR.fullmatch(name)) and functions.can_apply(patch, decorator)


def _cannot_fail(patch: Patch, value: ast.expr, top: ast.stmt) -> bool:
    if isinstance(value, ast.Dict):
        return all(key and is_constant(key) for key in value.keys) and all(
            _cannot_fail(patch, part, top) for part in value.values
        )
    if isinstance(value, ast.Call):
        callee = patch.codebase.library_name(patch.module, value.func).removeprefix("builtins.")
        return callee in ("list", "dict", "set") and not value.args and not value.keywords
    return is_there_on_import(patch, value, top)


def _changes_its_class(module: ParsedModule, cls: ast.ClassDef) -> bool:
    """Whether the module may assign an attribute of the class, which would now outlast the call."""
    stores = (found for group in module.attributes.values() for found in group)
    holders = [found.value for found in stores if not isinstance(found.ctx, ast.Load)]
    holders += [call.args[0] for call in module.calls_by_name("setattr")]
    return any(
        last_name(holder) in ("type", "__class__", cls.name) or _is_own_class(module, holder, cls)
        for holder in holders
    )


def _is_own_class(module: ParsedModule, node: ast.expr, cls: ast.ClassDef) -> bool:
    method = module.owner_of(node) if isinstance(node, ast.Name) else None
    is_class_method = isinstance(method, Def) and "classmethod" in map(dotted, method.decorator_list)
    return is_class_method and module.inside(node, cls)
