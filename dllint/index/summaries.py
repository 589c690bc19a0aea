"""What one definition or statement names and does, from one walk of its standard syntax tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from sys import intern
from typing import Any, NamedTuple

from dllint.syntax import nodes
from dllint.syntax.effects import FILLERS, MUTATORS
from dllint.syntax.outline import Definition
from dllint.syntax.standard import statements_in_definition

_CHANGING_METHODS = MUTATORS | FILLERS | {"close"}
_CONTAINER_CLASSES = ("list", "dict", "OrderedDict")
_CONTAINER_NODES = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_DOTTED_NAME = re.compile(r"(?<!\w)\.?[^\W\d][\w.]*")
_NOTHING: frozenset[str] = frozenset()
_RESULT = "return"
LOCAL = "lambda"


class CallShape(NamedTuple):
    chain: str
    # `**` stands for any.
    keywords: tuple[str, ...]
    # The method that is called at once on its result.
    then: str


@dataclass(slots=True)
class Summary:
    """Names are dotted, and as the file spells them. One that starts with a dot follows an expression.

    Annotations and `isinstance` name a class without using it, and are left out. A class's summary is its
    header, since its members have their own.
    """

    calls: frozenset[str] = _NOTHING
    reads: frozenset[str] = _NOTHING
    # The variables, attributes and keywords that get a value, less the variables of loops.
    given: frozenset[str] = _NOTHING
    # The shapes of the calls of each name that is never called bare: with no keyword, and no method after.
    shapes: tuple[CallShape, ...] = ()
    parameters: list[str] = field(default_factory=list)
    decorators: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)
    # What a method calls on its own object, through `super()` too; what it assigns there; and what it assigns
    # an item of.
    own_calls: list[str] = field(default_factory=list)
    assigned: list[str] = field(default_factory=list)
    filled: list[str] = field(default_factory=list)
    # The names that it declares `global`.
    globals: frozenset[str] = _NOTHING
    # The names from outside of which it sets an attribute or an item, or which it adds to.
    changed: tuple[str, ...] = ()
    # The calls whose results it puts in a list or dict of an attribute, by way of variables too.
    contained: tuple[str, ...] = ()
    # The words of the expressions that it loops over.
    iterated: tuple[str, ...] = ()
    # The names and calls that go into what it returns or yields, by way of variables too; and into what it
    # stores in an object or a global. A function or class that it makes is `LOCAL`.
    returned: tuple[str, ...] = ()
    stored: tuple[str, ...] = ()
    # Its number of calls and assignments.
    size: int = 0
    # The code may change an object or a global.
    stores: bool = False
    # The code makes a lambda, a function, a class or a generator.
    makes_local: bool = False
    makes_class: bool = False
    # The code has the number 255.
    has_byte_range: bool = False
    _methods: frozenset[str] | None = None
    _members: frozenset[str] | None = None

    @property
    def methods(self) -> frozenset[str]:
        """The last part of each dotted name that it calls."""
        if self._methods is None:
            self._methods = _frozen(chain.rpartition(".")[2] for chain in self.calls if "." in chain)
        return self._methods

    @property
    def members(self) -> frozenset[str]:
        """Every attribute that it names, and all of `given`."""
        if self._members is None:
            chains = (*self.calls, *self.reads, *self.given)
            self._members = self.given | _frozen(name for chain in chains for name in chain.split(".")[1:])
        return self._members


def summary_of(definition: Definition) -> Summary:
    statements = statements_in_definition(definition)
    try:
        return _unparsed(definition) if statements is None else _Walk(definition).summary_for(statements)
    except RecursionError:
        return _unparsed(definition)


def _unparsed(definition: Definition) -> Summary:
    """The summary of code that does not parse, which may do anything with the names that it spells."""
    masked = definition.masked[: len(definition.source)]
    chains = frozenset(_DOTTED_NAME.findall(masked)) - {definition.name}
    summary = Summary(chains, chains, chains, stores=True)
    summary.returned = summary.stored = _listed(chains)
    summary.iterated = _listed(word for chain in chains for word in chain.split("."))
    summary.bases = sorted(chains - {"class"}) if definition.kind == "class" else []
    return summary


class _Flow(NamedTuple):
    """A value that goes into a variable or an attribute, or into what that holds."""

    target: str
    value: ast.AST
    calls: list[str]
    reads: list[str]


class _Walk:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._summary = Summary()
        self._calls: list[str] = []
        self._reads: list[str] = []
        self._targets: list[str] = []
        self._loop_variables: list[str] = []
        self._keywords: list[str] = []
        # What has an item assigned, or a changing method called.
        self._items_of: list[str] = []
        self._changing: list[str] = []
        self._shapes: dict[ast.AST, CallShape] = {}
        self._iterated: list[str] = []
        self._flows: list[_Flow] = []

    def summary_for(self, statements: list[ast.stmt]) -> Summary:
        summary = self._summary
        first = statements[0] if statements and self._definition.name else None
        if isinstance(first, ast.FunctionDef | ast.AsyncFunctionDef):
            summary.parameters = [parameter.arg for parameter in nodes.parameters(first)]
            summary.decorators = _names_of(first.decorator_list)
            self._function_parts(first)
        elif isinstance(first, ast.ClassDef):
            summary.decorators, summary.bases = _names_of(first.decorator_list), _names_of(first.bases)
            self._each([*first.decorator_list, *(keyword.value for keyword in first.keywords), *first.body])
        else:
            self._each(statements)
        self._sum_up(summary)
        if summary.parameters:
            self._note_own(summary, summary.parameters[0])
        return summary

    def _sum_up(self, summary: Summary) -> None:
        summary.calls, summary.reads = _frozen(self._calls), _frozen(self._reads)
        summary.given = _frozen(self._targets + self._keywords)
        bare = {chain for chain, keywords, then in self._shapes.values() if not keywords and not then}
        summary.shapes = tuple({shape for shape in self._shapes.values() if shape.chain not in bare})
        summary.iterated = _listed(word for chain in self._iterated for word in chain.split("."))
        changed = [*self._items_of, *self._changing, *(chain for chain in self._targets if "." in chain)]
        summary.stores |= bool(changed) or not summary.calls.isdisjoint(("setattr", "delattr"))
        local = {*self._targets, *self._loop_variables, *summary.parameters} - summary.globals
        summary.changed = _listed({chain.partition(".")[0] for chain in changed} - local - {""})
        summary.contained = _listed(self._contained())
        summary.size = len(self._calls) + len(self._targets)
        outside = {*summary.changed, *summary.globals, *summary.parameters}
        summary.returned = self._flowing_into({_RESULT})
        summary.stored = self._flowing_into(outside) if summary.stores else ()

    def _flowing_into(self, variables: set[str]) -> tuple[str, ...]:
        """The names and calls that go into some variables, or into anything that those hold."""
        if not variables:
            return ()
        by_variable: dict[str, list[_Flow]] = {}
        for flow in self._flows:
            by_variable.setdefault(flow.target.partition(".")[0], []).append(flow)
        found: set[str] = set()
        pending = [*variables]
        for variable in pending:
            for flow in by_variable.pop(variable, ()):
                found.update(flow.calls, flow.reads)
                pending += (chain.partition(".")[0] for chain in (*flow.calls, *flow.reads))
        return _listed(found)

    def _note_own(self, summary: Summary, receiver: str) -> None:
        def attributes_in(chains: Iterable[str], owner: str = receiver) -> list[str]:
            split = (chain.split(".") for chain in chains)
            return list(dict.fromkeys(parts[1] for parts in split if len(parts) == 2 and parts[0] == owner))

        # An attribute of an attribute changes what that one holds.
        outermost = (".".join(chain.split(".")[:2]) for chain in self._targets)
        summary.assigned, summary.filled = attributes_in(outermost), attributes_in(self._items_of)
        if self._definition.parent is not None:
            inherited = attributes_in(sorted(summary.calls), "") if "super" in summary.calls else []
            summary.own_calls = inherited + attributes_in(sorted(summary.calls))

    def _contained(self) -> list[str]:
        containers = {flow.target for flow in self._flows if _is_container(flow.value)}
        if not containers:
            return []
        kept = {nodes.dotted(flow.value) for flow in self._flows if "." in flow.target}
        held = {name for name in containers if "." in name or name in kept}
        into = [flow for flow in self._flows if flow.target in held]
        variables = {name for flow in into for name in flow.reads}
        into += [flow for flow in self._flows if flow.target in variables]
        return [chain for flow in into for chain in flow.calls]

    def _each(self, parts: Iterable[Any]) -> None:
        for part in parts:
            if part is not None:
                _VISITORS.get(type(part), _Walk._any)(self, part)

    def _visit(self, node: ast.AST) -> None:
        _VISITORS.get(type(node), _Walk._any)(self, node)

    def _any(self, node: ast.AST) -> None:
        for name in node._fields:
            part = getattr(node, name)
            if type(part) is list:
                self._each(item for item in part if isinstance(item, ast.AST))
            elif isinstance(part, ast.AST) and part._fields:
                self._visit(part)

    def _chain(self, node: ast.AST) -> str:
        """Visits whatever the dotted name hangs on."""
        tail = ""
        while type(node) is ast.Attribute:
            tail, node = f".{node.attr}{tail}", node.value
        if type(node) is ast.Name:
            return node.id + tail
        self._visit(node)
        return tail

    def _name(self, node: ast.Name | ast.Attribute) -> None:
        chain = node.id if type(node) is ast.Name else self._chain(node)
        (self._reads if type(node.ctx) is ast.Load else self._targets).append(chain)

    def _constant(self, node: ast.Constant) -> None:
        self._summary.has_byte_range |= node.value == 255

    def _subscript(self, node: ast.Subscript) -> None:
        if type(node.ctx) is not ast.Load:
            self._items_of.append(_holder_of(node))
        self._visit(node.value)
        self._visit(node.slice)

    def _call(self, node: ast.Call) -> None:
        chain = self._chain(node.func)
        if chain == "isinstance":
            self._each(node.args[:1])
            return
        owner, dot, method = chain.rpartition(".")
        keywords = tuple([keyword.arg or "**" for keyword in node.keywords])
        if chain:
            self._calls.append(chain)
            self._shapes[node] = CallShape(chain, keywords, "")
        if isinstance(node.func, ast.Attribute) and node.func.value in self._shapes:
            self._shapes[node.func.value] = self._shapes[node.func.value]._replace(then=method)
        self._keywords += [keyword for keyword in keywords if keyword != "**"]
        if dot and method in _CHANGING_METHODS:
            self._changing.append(owner)
        if dot and method in FILLERS:
            self._into([owner], ast.Tuple(node.args))
        elif chain in ("iter", "enumerate"):
            self._over(ast.Tuple(node.args))
        else:
            self._each(node.args)
        for keyword in node.keywords:
            self._visit(keyword.value)

    def _sequence(self, node: ast.Tuple | ast.List | ast.Set) -> None:
        self._each(node.elts)

    def _into(self, targets: list[str], value: ast.AST) -> None:
        calls, reads = len(self._calls), len(self._reads)
        self._visit(value)
        for target in filter(None, targets):
            self._flows.append(_Flow(target, value, self._calls[calls:], self._reads[reads:]))

    def _assign(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign) -> None:
        if node.value is None:
            return
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        self._each(targets)
        if isinstance(node, ast.AugAssign):
            self._reads += filter(None, [nodes.dotted(node.target)])
        self._into([name for target in targets for name in _holders_in(target)], node.value)

    def _result(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> None:
        if not isinstance(node, ast.Return):
            self._summary.makes_local = True
            self._flows.append(_Flow(_RESULT, node, [], [LOCAL]))
        if node.value is not None:
            self._into([_RESULT], node.value)

    def _walrus(self, node: ast.NamedExpr) -> None:
        self._visit(node.target)
        self._into([node.target.id], node.value)

    def _over(self, source: ast.AST, target: ast.AST | None = None) -> None:
        calls, reads = len(self._calls), len(self._reads)
        self._into(_holders_in(target) if target else [], source)
        self._iterated += self._calls[calls:] + self._reads[reads:]

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        if isinstance(node, ast.While):
            self._visit(node.test)
        else:
            self._bind(node.target)
            self._over(node.iter, node.target)
        self._each(node.body + node.orelse)

    def _clause(self, node: ast.comprehension) -> None:
        self._bind(node.target)
        self._each(node.ifs)
        self._over(node.iter)

    def _bind(self, target: ast.AST) -> None:
        """A loop's variables are local, and are no members."""
        known = len(self._targets)
        self._visit(target)
        bound = self._targets[known:]
        self._targets[known:] = [chain for chain in bound if "." in chain]
        self._loop_variables += bound

    def _function_parts(self, node: nodes.Def) -> None:
        self._each([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults, *node.body])

    def _inner_function(self, node: nodes.Def) -> None:
        self._summary.makes_local = True
        self._flows.append(_Flow(node.name, node, [], [LOCAL]))
        self._function_parts(node)

    def _inner_class(self, node: ast.ClassDef) -> None:
        self._summary.makes_local = self._summary.makes_class = True
        self._flows.append(_Flow(node.name, node, [], [LOCAL]))
        self._any(node)

    def _lambda(self, node: ast.Lambda) -> None:
        self._summary.makes_local = True
        self._reads.append(LOCAL)
        self._any(node)

    def _declaration(self, node: ast.Global | ast.Nonlocal) -> None:
        self._summary.stores = True
        if isinstance(node, ast.Global):
            self._summary.globals |= frozenset(node.names)


_VISITORS: dict[type, Callable[[_Walk, Any], None]] = {
    **dict.fromkeys((ast.Name, ast.Attribute), _Walk._name),
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _Walk._sequence),
    **dict.fromkeys((ast.Assign, ast.AnnAssign, ast.AugAssign), _Walk._assign),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), _Walk._loop),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _Walk._inner_function),
    **dict.fromkeys((ast.Return, ast.Yield, ast.YieldFrom), _Walk._result),
    ast.Lambda: _Walk._lambda,
    ast.ClassDef: _Walk._inner_class,
    ast.NamedExpr: _Walk._walrus,
    **dict.fromkeys((ast.Global, ast.Nonlocal), _Walk._declaration),
    ast.Constant: _Walk._constant,
    ast.Subscript: _Walk._subscript,
    ast.Call: _Walk._call,
    ast.comprehension: _Walk._clause,
}


def _frozen(names: Iterable[str]) -> frozenset[str]:
    return frozenset({*map(intern, names)}) or _NOTHING


def _listed(names: Iterable[str]) -> tuple[str, ...]:
    """A tuple, for names that are only ever iterated: it takes a tenth of a set's room."""
    return tuple(sorted({*map(intern, names)}))


def _holder_of(target: ast.AST) -> str:
    """`a.b` of `a.b[c][d]`."""
    while isinstance(target, ast.Subscript):
        target = target.value
    return nodes.dotted(target)


def _holders_in(target: ast.AST) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _holders_in(part)]
    return [_holder_of(target.value if isinstance(target, ast.Starred) else target)]


def _names_of(expressions: list[ast.expr]) -> list[str]:
    """The dotted names of decorators or bases, less their arguments and subscripts."""
    heads = (found.func if isinstance(found, ast.Call) else found for found in expressions)
    return list(filter(None, map(_holder_of, heads)))


def _is_container(value: ast.AST) -> bool:
    while isinstance(value, ast.BinOp):
        value = value.left
    is_made = isinstance(value, ast.Call) and nodes.last_name(value) in _CONTAINER_CLASSES
    return is_made or isinstance(value, _CONTAINER_NODES)
