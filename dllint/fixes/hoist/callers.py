"""Whether any code can tell a function from what a fix puts in its place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from dllint.finding import Finding
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.escapes import Escapes, Occurrence
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import (
    Def,
    Function,
    defaults,
    dotted,
    is_constant,
    last_name,
    parameters,
    unpacks_arguments,
)

# These call what they are given with the usual positional arguments, and do nothing else with it.
_PLAIN_RECEIVERS = re.compile(
    r"(?:torch|torchvision)\.|collections\.defaultdict$|builtins\.(?:callable|print|len)$"
)
_INSPECTING = re.compile(
    r"builtins\.(?:isinstance|type|hasattr|vars|dir)$|inspect\.(?!signature)|functools\.(?:wraps|update_w)"
)
_FUNCTION_ATTRIBUTE = re.compile(r"__(?!call__|getitem__|len__|iter__|init__|contains__)\w+__")
_IMMUTABLE_TYPES = ("int", "float", "str", "bool", "bytes")
_MAX_DEPTH = 4


class Callers:
    """The uses of one function or class, in all files."""

    def __init__(self, patch: Patch, finding: Finding, node: ast.AST) -> None:
        self._patch = patch
        self._finding = finding
        self._node = node
        self._escapes = Escapes(patch.codebase)
        self._uses = self._escapes.follow(self._starts(self._escapes))

    def _starts(self, escapes: Escapes) -> Iterator[Occurrence]:
        start = Occurrence(self._patch.module, self._node)
        if isinstance(self._node, ast.Lambda):
            yield start
        else:
            yield from escapes.bound(start, self._node)
        # The interpreter has followed calls that names alone cannot.
        stores = self._finding.places("stored")
        if not escapes.holders:
            stores = stores[:1] if self._is_cause else []
        for place in stores:
            module = self._patch.codebase.module(place.path)
            if not isinstance(self._node, Function):
                continue
            target = module.covering(place)[0]
            if isinstance(target, ast.Attribute):
                is_held_itself = self._finding.detail.get("path", "").endswith(f".{target.attr}")
                yield from escapes.bound(Occurrence(module, target, is_boxed=not is_held_itself), target)

    @property
    def calls(self) -> list[ast.Call]:
        return [call for use in self._uses if (call := use.module.call_of(use.node))]

    @property
    def are_all_seen(self) -> bool:
        """Whether nothing calls the definition but `calls`, a loader, and libraries that call it plainly."""
        receivers = self._escapes.receivers.items()
        return self._is_followed and all(
            call in self._loaders or _PLAIN_RECEIVERS.match(name) for call, name in receivers
        )

    @cached_property
    def _loaders(self) -> list[ast.AST]:
        codebase = self._patch.codebase
        return [codebase.module(place.path).covering(place)[0] for place in self._finding.places("loader")]

    @cached_property
    def _is_followed(self) -> bool:
        """Whether the source leads as far as the run did. If not, code on the way has not been read."""
        if not self._patch.codebase.is_of_a_run or not self._is_cause or isinstance(self._node, ast.ClassDef):
            return True
        receivers, detail = self._escapes.receivers, self._finding.detail
        if detail["path"] == detail["argument"]:
            return all(loader in receivers for loader in self._loaders)
        return bool(receivers or self._finding.places("stored"))

    @cached_property
    def _is_cause(self) -> bool:
        return self._patch.module.node_at(self._finding.location) is self._node

    @property
    def is_handed_an_argument(self) -> bool:
        """Whether a library may call the function with an argument. A `defaultdict` passes none."""
        return any(name != "collections.defaultdict" for name in self._escapes.receivers.values())

    def pass_only(self, count: int) -> bool:
        """Whether no call in the project gives more than this many arguments, or any by keyword."""
        return not any(
            call.keywords or len(call.args) > count or unpacks_arguments(call) for call in self.calls
        )

    def check(self, *, stays_a_function: bool) -> None:
        """Checks that no use can tell that the definition has another name, and is made only once."""
        if not self._is_followed:
            self._patch.risk(
                "its way to the loader does not show in the source, and code there may inspect it"
            )
        for occurrence in self._uses:
            module, use = occurrence.module, occurrence.node
            parent = module.parent[use]
            if isinstance(parent, ast.Attribute) and not isinstance(parent.ctx, ast.Load):
                if isinstance(self._node, ast.ClassDef):
                    self._patch.risk("its attributes then outlast the call")
                else:
                    self._refuse(occurrence, "it is given attributes")
            elif self._is_inspected(module, use):
                if stays_a_function:
                    self._patch.risk("the code inspects it, and would see another name")
                else:
                    # A `partial` has no names at all.
                    self._refuse(occurrence, "the code inspects it")
            elif _is_compared(module, use):
                self._patch.risk("it is compared with others, and is then made only once")
        if self._escapes.is_on_a_class and not stays_a_function:
            raise NoFix("it may be used as a method")

    def _refuse(self, occurrence: Occurrence, reason: str) -> None:
        """Withholds the fix. For a guessed use it only notes a risk, unless the loader is given that."""
        if not occurrence.is_guess:
            raise NoFix(reason)
        keywords = (keyword for loader in self._loaders for keyword in getattr(loader, "keywords", ()))
        given = [
            dotted(keyword.value) for keyword in keywords if keyword.arg == self._finding.detail.get("path")
        ]
        if dotted(occurrence.node) and dotted(occurrence.node) in given:
            raise NoFix(reason)
        self._patch.risk(f"if `{occurrence.module.text(occurrence.node)}` is this function, {reason}")

    def _is_inspected(self, module: ParsedModule, use: ast.AST) -> bool:
        parent = module.parent[use]
        if isinstance(self._node, ast.ClassDef):
            return last_name(parent) == "__qualname__"
        if isinstance(parent, ast.Attribute):
            return bool(_FUNCTION_ATTRIBUTE.fullmatch(parent.attr))
        if not isinstance(parent, ast.Call) or parent.args[:1] != [use]:
            return False
        name = self._patch.codebase.library_name(module, parent.func)
        asked = " ".join(map(ast.unparse, parent.args[1:2]))
        if name in ("builtins.isinstance", "builtins.hasattr", "builtins.getattr"):
            return bool(re.search(r"Function|Lambda|partial|type\(|__(?!call__)\w+__", asked))
        return bool(_INSPECTING.match(name))

    def check_copies(self, bound: Iterable[ast.expr], *, has_state: bool = False) -> None:
        """Notes a risk if a holder may be copied: a closure is never copied, but a `partial` is."""
        module, codebase = self._patch.module, self._patch.codebase
        if not has_state and all(_is_immutable(codebase, module, value, 0) for value in bound):
            return
        copiers = ("copy.deepcopy", "copy.copy") if has_state else ("copy.deepcopy",)
        try:
            if not has_state and not codebase.mentioning("deepcopy"):
                return
            escapes = Escapes(codebase, holders=True)
            escapes.follow(self._starts(escapes))
            is_copied = any(name in copiers for name in escapes.receivers.values())
        except NoFix:
            is_copied = True
        if is_copied:
            self._patch.risk("what holds it may be deep-copied, and the copy then gets values of its own")


def _is_compared(module: ParsedModule, use: ast.AST) -> bool:
    """Whether the use is compared with anything but a literal, be it as a key."""
    parent = module.parent[use]
    if isinstance(parent, ast.Compare):
        others = [side for side in (parent.left, *parent.comparators) if side is not use]
        is_container = use is parent.comparators[-1] and isinstance(parent.ops[-1], ast.In | ast.NotIn)
        return not is_container and not all(map(is_constant, others))
    keys = [*getattr(parent, "keys", ()), getattr(parent, "slice", None), getattr(parent, "key", None)]
    is_hashed = use in keys or isinstance(parent, ast.Set | ast.SetComp)
    return is_hashed or dotted(getattr(parent, "func", use)) == "id"


def _is_immutable(codebase: Codebase, module: ParsedModule, value: ast.AST | None, depth: int) -> bool:
    def are(*parts: ast.AST | None) -> bool:
        return all(_is_immutable(codebase, module, part, depth + 1) for part in parts)

    if value is None or depth > _MAX_DEPTH:
        return False
    if isinstance(value, ast.Name):
        binders = module.binders_of(value)
        return bool(binders) and are(
            *(b if isinstance(b, ast.arg | Def) else module.value_of(b) for b in binders)
        )
    if isinstance(value, ast.arg):
        return _is_given_immutables(codebase, module, value, depth)
    if isinstance(value, ast.Call):
        callee = codebase.library_name(module, value.func).removeprefix("builtins.")
        return callee in _IMMUTABLE_TYPES or callee == "len"
    if isinstance(value, ast.BinOp | ast.UnaryOp | ast.Tuple):
        return are(*(part for part in ast.iter_child_nodes(value) if isinstance(part, ast.expr)))
    return isinstance(value, ast.Constant | ast.JoinedStr) or (
        isinstance(value, Def) and module.scope[value] is module.tree
    )


def _is_given_immutables(codebase: Codebase, module: ParsedModule, parameter: ast.arg, depth: int) -> bool:
    function = module.scope[parameter]
    if not isinstance(function, Def) or parameter in (function.args.vararg, function.args.kwarg):
        return False
    if parameter.annotation is not None and dotted(parameter.annotation) in _IMMUTABLE_TYPES:
        return True
    if isinstance(module.scope[function], ast.ClassDef):
        return False
    given = [(module, value) for arg, value in defaults(function).items() if arg is parameter]
    position = parameters(function).index(parameter)
    for user, use in codebase.uses_of(module, function):
        call = user.call_of(use)
        if call is None or unpacks_arguments(call):
            return False
        given += [(user, value) for value in call.args[position : position + 1]]
        given += [(user, keyword.value) for keyword in call.keywords if keyword.arg in (parameter.arg, None)]
    return bool(given) and all(_is_immutable(codebase, user, value, depth + 1) for user, value in given)
