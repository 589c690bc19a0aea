"""Lowers LibCST's tree to that of `tree`, walking by fields: a visitor is ten times slower."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import libcst as cst

from dllint.syntax import tree as s
from dllint.syntax.outline import Definition

N = TypeVar("N", bound=s.Node)

_OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "MatrixMultiply": "@",
    "BitOr": "|",
    "BitAnd": "&",
    "BitXor": "^",
    "LeftShift": "<<",
    "RightShift": ">>",
    "Plus": "+",
    "Minus": "-",
    "BitInvert": "~",
    "Not": "not",
    "And": "and",
    "Or": "or",
    "Equal": "==",
    "NotEqual": "!=",
    "In": "in",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "NotIn": "not in",
    "Is": "is",
    "IsNot": "is not",
}
# Python refuses to print an integer of thousands of digits.
_MAX_DIGITS = 100
_KEYWORD_VALUES = {"None": None, "True": True, "False": False}
_COMPREHENSIONS = {"ListComp": "list", "SetComp": "set", "GeneratorExp": "generator"}


@dataclass
class _Region:
    words: set[str] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    yields: bool = False


class Lowering:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._region = _Region()
        # The LibCST node behind each lowered one, by index.
        self.originals: list[cst.CSTNode] = []

    def _mark(self, node: N, original: cst.CSTNode) -> N:
        node.definition = self._definition
        node.index = len(self.originals)
        self.originals.append(original)
        return node

    @contextmanager
    def _inner_region(self, *, is_function: bool) -> Iterator[_Region]:
        outer, self._region = self._region, _Region()
        inner = self._region
        yield inner
        self._region = outer
        outer.words |= inner.words
        outer.members |= inner.members
        if not is_function:
            outer.assigned |= inner.assigned
            outer.yields |= inner.yields

    def block(self, statements: Sequence[Any]) -> list[s.Node]:
        lowered = []
        for statement in statements:
            if type(statement) is cst.SimpleStatementLine:
                lowered += self.block(statement.body)
            elif node := self._statement(statement):
                lowered.append(self._mark(node, statement))
        return lowered

    def _suite(self, clause: Any) -> list[s.Node]:
        return [] if clause is None else self.block(clause.body.body)

    def _statement(self, node: Any) -> s.Node | None:
        value = self._expression
        match type(node).__name__:
            case "Expr":
                return None if type(node.value) is cst.SimpleString else s.Evaluate(value(node.value))
            case "Assign":
                return s.Assign([self._target(item.target) for item in node.targets], value(node.value))
            case "AnnAssign":
                annotation = value(node.annotation.annotation)
                return s.Assign([self._target(node.target)], self._optional(node.value), annotation)
            case "AugAssign":
                operator = _OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
                return s.AugmentedAssign(self._target(node.target), operator, value(node.value))
            case "Return":
                return s.Return(self._optional(node.value))
            case "If":
                chained = type(node.orelse) is cst.If
                test, body = value(node.test), self._suite(node)
                return s.If(test, body, self.block([node.orelse]) if chained else self._suite(node.orelse))
            case "For" | "While":
                return self._loop(node)
            case "FunctionDef":
                return self._function(node)
            case "ClassDef":
                bases = [value(base.value) for base in node.bases]
                keywords = [self._argument(item) for item in node.keywords]
                return s.ClassDef(
                    self._name(node.name), bases, keywords, self._suite(node), self._decorators(node)
                )
            case "With":
                items = [(value(i.item), i.asname and self._target(i.asname.name)) for i in node.items]
                return s.With(items, self._suite(node))
            case "Try" | "TryStar":
                body = self._suite(node) + self._suite(node.orelse)
                handlers = [(h.name and h.name.name.value, self._suite(h)) for h in node.handlers]
                caught = [_caught_by(handler.type) for handler in node.handlers]
                return s.Try(body, handlers, self._suite(node.finalbody), caught)
            case "Raise":
                return s.Jump("raise")
            case "Break":
                return s.Jump("break")
            case "Continue":
                return s.Jump("continue")
            case "Assert":
                return s.Assert(value(node.test))
            case "Del":
                return s.Delete(value(node.target))
            case "Global" | "Nonlocal":
                return s.Declare([item.name.value for item in node.names], type(node) is cst.Global)
            case "Import" | "ImportFrom" | "LazyImport" | "LazyImportFrom":
                return s.Import(_bindings(node))
            case "Match":
                return self._cases(value(node.subject), node.cases)
        return None

    def _loop(self, node: Any) -> s.Node:
        is_for = type(node) is cst.For
        source = self._expression(node.iter if is_for else node.test)
        target = self._target(node.target) if is_for else None
        with self._inner_region(is_function=False) as region:
            body = self._suite(node)
        assigned = tuple(sorted(region.assigned))
        return s.Loop(target, source, body, self._suite(node.orelse), assigned)

    def _cases(self, subject: s.Node, cases: Sequence[cst.MatchCase]) -> s.Node:
        """A `match` as an `if` chain."""
        case = cases[0]
        test = self._pattern(subject, case.pattern)
        if case.guard is not None:
            test = self._mark(s.Logical("and", test, self._expression(case.guard)), case.guard)
        body = self._suite(case)
        rest = [self._mark(self._cases(subject, cases[1:]), cases[1])] if len(cases) > 1 else []
        return s.If(test, body, rest)

    def _pattern(self, subject: s.Node, pattern: Any) -> s.Node:
        test: s.Node = s.Opaque()
        if type(pattern) in (cst.MatchValue, cst.MatchSingleton):
            test = s.Compare(subject, [("==", self._expression(pattern.value))])
        elif type(pattern) is cst.MatchAs and pattern.pattern is None:
            test = s.Constant(True)
        elif type(pattern) is cst.MatchOr:
            test = s.Constant(False)
            for option in pattern.patterns:
                test = s.Logical("or", self._mark(test, pattern), self._pattern(subject, option.pattern))
        return self._mark(test, pattern)

    def _decorators(self, node: Any) -> list[s.Node]:
        return [self._expression(decorator.decorator) for decorator in node.decorators]

    def _function(self, node: Any) -> s.Node:
        is_lambda = type(node) is cst.Lambda
        given = node.params
        parameters = [self._parameter(item, "plain") for item in (*given.posonly_params, *given.params)]
        if type(given.star_arg) is cst.Param:
            parameters.append(self._parameter(given.star_arg, "*"))
        parameters += [self._parameter(item, "keyword") for item in given.kwonly_params]
        if given.star_kwarg is not None:
            parameters.append(self._parameter(given.star_kwarg, "**"))
        with self._inner_region(is_function=True) as region:
            if is_lambda:
                body: list[s.Node] = [self._mark(s.Return(self._expression(node.body)), node.body)]
            else:
                body = self._suite(node)
        name, decorators = (None, []) if is_lambda else (self._name(node.name), self._decorators(node))
        members = frozenset(region.members)
        return s.FunctionDef(
            name, parameters, body, decorators, region.yields, frozenset(region.words | members), members
        )

    def _parameter(self, node: cst.Param, kind: Any) -> s.Parameter:
        annotation = self._optional(node.annotation.annotation if node.annotation else None)
        return s.Parameter(self._name(node.name), kind, self._optional(node.default), annotation)

    def _name(self, node: cst.Name) -> s.Name:
        return self._mark(s.Name(sys.intern(node.value)), node)

    def _target(self, node: Any) -> s.Node:
        target = self._expression(node)
        pending = [target]
        while pending:
            part = pending.pop()
            if isinstance(part, s.Name):
                self._region.assigned.add(part.id)
            elif isinstance(part, s.Display):
                pending += part.items
        return target

    def _optional(self, node: Any) -> s.Node | None:
        return None if node is None else self._expression(node)

    def _expression(self, node: Any) -> s.Node:
        return self._mark(self._unmarked(node), node)

    def _unmarked(self, node: Any) -> s.Node:
        value = self._expression
        match kind := type(node).__name__:
            case "Name":
                if node.value in _KEYWORD_VALUES:
                    return s.Constant(_KEYWORD_VALUES[node.value])
                self._region.words.add(sys.intern(node.value))
                return s.Name(sys.intern(node.value))
            case "Attribute":
                self._region.members.add(node.attr.value)
                return s.Attribute(value(node.value), node.attr.value)
            case "Call":
                return s.Call(value(node.func), [self._argument(item) for item in node.args])
            case "SimpleString" | "Integer" | "Float":
                return _literal(node.value)
            case "Subscript":
                keys = [value(item.slice) for item in node.slice]
                key = keys[0] if len(keys) == 1 else self._mark(s.Display("tuple", keys), node)
                return s.Subscript(value(node.value), key)
            case "Index" | "Element":
                return self._unmarked(node.value)
            case "Slice":
                optional = self._optional
                return s.Slice((optional(node.lower), optional(node.upper), optional(node.step)))
            case "BinaryOperation":
                return s.Binary(_OPERATORS[type(node.operator).__name__], value(node.left), value(node.right))
            case "BooleanOperation":
                return s.Logical(
                    _OPERATORS[type(node.operator).__name__], value(node.left), value(node.right)
                )
            case "UnaryOperation":
                return s.Unary(_OPERATORS[type(node.operator).__name__], value(node.expression))
            case "Comparison":
                links = [
                    (_OPERATORS[type(c.operator).__name__], value(c.comparator)) for c in node.comparisons
                ]
                return s.Compare(value(node.left), links)
            case "Tuple" | "List" | "Set":
                items = [item.value if type(item) is cst.Element else item for item in node.elements]
                return s.Display(kind.lower(), [value(item) for item in items])
            case "StarredElement":
                return s.Starred(value(node.value))
            case "Dict":
                keys_and_values = [(getattr(item, "key", None), item.value) for item in node.elements]
                return s.DictDisplay([(self._optional(key), value(item)) for key, item in keys_and_values])
            case "IfExp":
                return s.Conditional(value(node.test), value(node.body), value(node.orelse))
            case "Lambda":
                return self._function(node)
            case "ListComp" | "SetComp" | "GeneratorExp":
                return s.Comprehension(
                    _COMPREHENSIONS[kind], None, value(node.elt), self._clauses(node.for_in)
                )
            case "DictComp":
                return s.Comprehension("dict", value(node.key), value(node.value), self._clauses(node.for_in))
            case "FormattedString":
                return s.Template([self._template_part(part) for part in node.parts])
            case "ConcatenatedString":
                return s.Template([value(node.left), value(node.right)])
            case "NamedExpr":
                return s.Walrus(self._target(node.target), value(node.value))
            case "Await":
                return self._unmarked(node.expression)
            case "Yield":
                self._region.yields = True
                delegates = type(node.value) is cst.From
                return s.Yield(self._optional(node.value.item if delegates else node.value), delegates)
            case "Ellipsis":
                return s.Constant(...)
        return s.Opaque()

    def _argument(self, node: cst.Arg) -> s.Argument:
        if node.keyword is None:
            return s.Argument(self._expression(node.value), None, node.star)
        self._region.members.add(node.keyword.value)
        return s.Argument(self._expression(node.value), self._name(node.keyword), "")

    def _template_part(self, node: Any) -> s.Node:
        if type(node) is cst.FormattedStringText:
            return self._mark(s.Constant(node.value), node)
        return self._expression(node.expression)

    def _clauses(self, node: cst.CompFor | None) -> list[s.Clause]:
        clauses = []
        while node is not None:
            conditions = [self._expression(condition.test) for condition in node.ifs]
            clauses.append(s.Clause(self._expression(node.target), self._expression(node.iter), conditions))
            node = node.inner_for_in
        return clauses


def _literal(text: str) -> s.Node:
    if text[0] in "'\"" and "\\" not in text:
        quotes = 3 if len(text) >= 6 and text[0] == text[1] else 1
        return s.Constant(text[quotes:-quotes])
    if text.isdecimal() and len(text) < 20:
        return s.Constant(int(text))
    if text[0].isdecimal() and len(text) > _MAX_DIGITS:
        return s.Opaque()
    try:
        with warnings.catch_warnings(action="ignore"):
            return s.Constant(ast.literal_eval(text))
    except (SyntaxError, ValueError):
        return s.Opaque()


def _dotted(node: Any) -> str:
    if node is None:
        return ""
    return str(node.value) if type(node) is cst.Name else f"{_dotted(node.value)}.{node.attr.value}"


def _caught_by(classes: Any) -> tuple[str, ...]:
    if classes is None:
        return ("BaseException",)
    listed = [element.value for element in classes.elements] if type(classes) is cst.Tuple else [classes]
    return tuple(item.value for item in listed if type(item) is cst.Name)


def _bindings(node: Any) -> list[s.Binding]:
    if type(node.names) is cst.ImportStar:
        names: list[tuple[str, str | None]] = [("*", None)]
    else:
        names = [(_dotted(item.name), item.asname and item.asname.name.value) for item in node.names]
    if type(node).__name__.endswith("Import"):
        return [s.module_binding(name, alias) for name, alias in names]
    return [s.Binding(alias or name, _dotted(node.module), name, len(node.relative)) for name, alias in names]
