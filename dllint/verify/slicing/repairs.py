"""Edits a slice where it failed for want of data, one expression at a time.

Constructors and `__getstate__` run as written, so whatever cures the fault at run time still does.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from dllint.fixes.keywords import LOADER_PARAMETERS
from dllint.syntax.nodes import (
    DefinitionNode,
    ancestors,
    calls_to,
    header_of,
    is_read,
    last_name,
    statement_of,
    walk,
)
from dllint.syntax.scopes import bound_by
from dllint.verify.events import Event
from dllint.verify.slicing.openers import stand_in_for_key, stand_in_for_path
from dllint.verify.slicing.pickling import PICKLING_HOOKS, overrides_pickling
from dllint.verify.slicing.reproducer import LEFT_OUT, Reproducer
from dllint.verify.slicing.routes import OPERATIONS
from dllint.verify.syntax import CannotRebuild, expression, replace_node, statement

_ABSENCE_KINDS = re.compile(r"OSError|lmdb\.|sqlite3\.|URLError|EOFError")
_ABSENCE_WORDS = re.compile(
    r"Absent|not found|no such|not exist|n't exist|download|no (valid )?(files|images|samples)|found 0|empty"
    r"|cuda|nvidia|process group|environment variable",
    re.IGNORECASE,
)
_ABSENCE_TESTS = re.compile(r"exists|is_?dir|is_?file|environ|getenv|len\(")
_SHAPE_WORDS = re.compile(r"shape|size|dimension|channels|indices|index")
_ESSENTIAL = ("loader", "iteration", "use", "train", "evaluation", "augmentation", "model")


def _absent() -> ast.expr:
    return ast.Name("ABSENT", ast.Load())


class Repair:
    """One edit for one crash of a slice. It raises `CannotRebuild` unless the crash is for want of data."""

    def __init__(self, script: Reproducer, path: str, crash: Event) -> None:
        self.script, self.path, self.crash = script, path, crash
        self.error: str = crash["error"]

    def apply(self) -> None:
        if "builtins.ImportError" in self.crash["kinds"]:
            raise CannotRebuild(f"the slice failed with {self.error}; install that, or name another --python")
        own, node = self._failing_code()
        in_hook = any(
            getattr(outer, "name", "") in PICKLING_HOOKS for outer in ancestors(own, self.script.parents)
        )
        is_override = overrides_pickling(walk(header_of(own)), self.script.tree)
        if in_hook or is_override or LEFT_OUT in self.error or not self._is_for_want_of_data(own):
            raise CannotRebuild(f"the slice failed for another reason, with {self.error}")
        if not (self._next_shape() or (node is not None and self._expression(node)) or self._statement(own)):
            raise CannotRebuild(f"`{_short(header_of(own)[-1])}` cannot run without the data: {self.error}")

    def _failing_code(self) -> tuple[ast.stmt, ast.expr | None]:
        """Returns the script's innermost statement on the stack, and the expression in it that failed."""
        statements = {node.lineno: node for node in ast.walk(self.script.tree) if isinstance(node, ast.stmt)}
        frames = [
            (line, span)
            for file, line, span in self.crash["stack"]
            if file == self.path and line in statements
        ]
        if not frames:
            raise CannotRebuild(f"the slice failed with {self.error}")
        line, span = frames[-1]
        return statements[line], self._failing_expression(statements[line], span)

    def _failing_expression(self, own: ast.stmt, span: list[int] | None) -> ast.expr | None:
        nodes = _evaluated_by(own)
        if "neither true nor false" in self.error and self.crash["stack"][-2][0] == self.path:
            if isinstance(own, ast.If | ast.While | ast.Assert):
                return None
            if choice := next((node for node in nodes if isinstance(node, ast.IfExp)), None):
                return choice
        if span is None:
            # Before Python 3.11 only the line is known, so its calls are tried from the inside out.
            calls = [node for node in reversed(nodes) if isinstance(node, ast.Call | ast.Subscript)]
            return next((call for call in calls if not last_name(call).startswith("stand_in")), None)
        return next(
            (n for n in nodes if [n.lineno, n.end_lineno, n.col_offset, n.end_col_offset] == span), None
        )

    def _is_for_want_of_data(self, own: ast.stmt) -> bool:
        script = self.script
        if script.stand_ins or script.invented or _ABSENCE_WORDS.search(self.error):
            return True
        if "builtins.SystemExit" in self.crash["kinds"] and re.search(r"\.parse_\w*args\(", ast.unparse(own)):
            return True
        if any(_ABSENCE_KINDS.search(kind) for kind in self.crash["kinds"]):
            return True
        tests = [own, *(outer.test for outer in ancestors(own, script.parents) if isinstance(outer, ast.If))]
        is_check = isinstance(own, ast.Raise | ast.Assert) or "builtins.SystemExit" in self.crash["kinds"]
        return any(_ABSENCE_TESTS.search(ast.unparse(test)) for test in tests if is_check) or (
            "builtins.KeyError" in self.crash["kinds"] and "environ" in ast.unparse(own)
        )

    def _note(self, node: ast.AST) -> bool:
        self.script.stand_ins.append(_short(node))
        return True

    def _holds_essentials(self, node: ast.AST) -> bool:
        essentials = {self.script.marks.get(0), *self.script.marked(*_ESSENTIAL)}
        return not essentials.isdisjoint(ast.walk(node))

    def _is_on_trail(self, node: ast.AST) -> bool:
        return not set(self.script.marks.values()).isdisjoint(ast.walk(node))

    # Expressions.

    def _expression(self, node: ast.expr) -> bool:
        script, before = self.script, _short(node)
        own = statement_of(node, script.parents)
        if isinstance(node, ast.IfExp):
            return self._branch(node)
        on_trail = any(map(self._is_on_trail, header_of(own)))
        if (
            stand_in_for_path(node, script.tree, on_trail, self.crash["missing"] or "")
            or (on_trail and stand_in_for_key(node, script.tree, script.parents))
            or (isinstance(node, ast.Call) and self._call(node, own))
        ):
            script.stand_ins.append(before)
            return True
        if self._holds_essentials(node) or ast.unparse(node) == "ABSENT":
            return False
        if isinstance(own, ast.Expr) and own.value is node:
            return False
        if isinstance(own, ast.For) and node is own.iter and self._stand_in_batches(own):
            return True
        replace_node(node, _absent(), script.parents)
        return self._note(node)

    def _call(self, call: ast.Call, own: ast.stmt) -> bool:
        name, parents = last_name(call), self.script.parents
        downloads = [keyword for keyword in call.keywords if keyword.arg in ("pretrained", "weights")]
        if downloads and name != "load_state_dict":
            call.keywords = [keyword for keyword in call.keywords if keyword not in downloads]
            return True
        if call in self.script.marked("loader") or name == "DataLoader":
            return _without_unknown_arguments(call)
        if name == "random_split" and call.args:
            targets = getattr(own, "targets", [None])[0]
            count = len(targets.elts) if isinstance(targets, ast.Tuple | ast.List) else 2
            call.func, call.keywords = expression("stand_in_split"), []
            call.args = [call.args[0], ast.Constant(count)]
            return True
        if name == "__init__" and isinstance(own, ast.Expr):
            # A library's constructor stores its arguments before it looks for the data.
            guarded = statement("try: pass\nexcept Exception: pass")
            replace_node(own, [guarded], parents)
            guarded.body = [own]
            return True
        if self._builds_library_dataset(call):
            call.args.insert(0, call.func)
            call.func = expression("StandInDataset")
            return True
        return False

    def _builds_library_dataset(self, call: ast.Call) -> bool:
        name = last_name(call)
        is_defined_here = any(getattr(own, "name", "") == name for own in self.script.tree.body)
        if not name[:1].isupper() or is_defined_here or name == "StandInDataset":
            return False
        keeps_steps = any("transform" in (keyword.arg or "") for keyword in call.keywords)
        return keeps_steps or call in self.script.marked("holder") or "datasets." in ast.unparse(call.func)

    # Statements.

    def _statement(self, own: ast.stmt) -> bool:
        parents = self.script.parents
        if isinstance(own, ast.If):
            return self._branch(own)
        if isinstance(own, ast.For):
            return self._loop(own)
        if isinstance(own, ast.Assign) and isinstance(own.targets[0], ast.Tuple | ast.List):
            if self._holds_essentials(own.value):
                return False
            self._note(own)
            own.targets, own.value = _flattened(own.targets[0]), _absent()
            return True
        if self._holds_essentials(own) or isinstance(own, DefinitionNode):
            return False
        # An object of the trail cannot be inside one that is absent.
        beside_the_point = "'Absent' object" in self.error and not self._is_on_trail(own)
        is_check = isinstance(own, ast.Raise | ast.Assert)
        if not (is_check or beside_the_point) and self.script.may_cure([own]):
            return False
        is_return = isinstance(own, ast.Return) and ast.unparse(own) != "return ABSENT"
        replace_node(own, [ast.Return(_absent())] if is_return else [], parents)
        return self._note(header_of(own)[0])

    def _branch(self, node: ast.If | ast.IfExp) -> bool:
        """Replaces a branch whose condition is unknown with one arm, that of the finding if it has one."""
        body: list[Any] = node.body if isinstance(node, ast.If) else [node.body]
        orelse: list[Any] = node.orelse if isinstance(node, ast.If) else [node.orelse]
        if any(map(self._leads_to_trail, body)):
            is_true, is_assumed = True, True
        elif any(map(self._leads_to_trail, orelse)):
            is_true, is_assumed = False, True
        elif self.script.may_cure(body) or self.script.may_cure(orelse):
            raise CannotRebuild(
                f"whether the fault is there depends on `{_short(node.test)}`, which is not known"
            )
        else:
            is_true = not _leaves(body) and bool(orelse or bound_by(body))
            is_assumed = _leaves(orelse if is_true else body)
        if is_assumed:
            self.script.assumptions.append(f"`{_short(node.test)}` is {'true' if is_true else 'false'}")
        replace_node(node, node.body if is_true else node.orelse, self.script.parents)
        return self._note(node.test)

    def _leads_to_trail(self, node: ast.AST) -> bool:
        names = {owner.name for owner in self.script.trail() if isinstance(owner, DefinitionNode)} - {
            "__init__"
        }
        return self._is_on_trail(node) or any(last_name(inner) in names for inner in ast.walk(node))

    def _loop(self, loop: ast.For) -> bool:
        if self._stand_in_batches(loop):
            return True
        if any(mark in ast.walk(loop.iter) for mark in self.script.marked("loader", "iteration")):
            return False
        if ast.unparse(loop.iter) == "ABSENT" and isinstance(loop.target, ast.Name):
            return False
        self._note(loop.iter)
        loop.body.insert(0, ast.Assign(_flattened(loop.target), _absent(), lineno=0))
        loop.target, loop.iter = ast.Name("_", ast.Store()), _absent()
        return True

    # Batches, for findings about a model's input.

    def _stand_in_batches(self, loop: ast.For) -> bool:
        if self.script.finding.code not in OPERATIONS or "stand_in_batches" in ast.unparse(loop.iter):
            return False
        if last_name(loop.iter) == "range" or not any(map(self._leads_to_trail, loop.body)):
            return False
        self._note(loop.iter)
        batches = f"stand_in_batches({_input_shapes(self.script.tree)[0]})"
        loop.iter = expression(f"enumerate({batches})" if "enumerate" in ast.unparse(loop.iter) else batches)
        return True

    def _next_shape(self) -> bool:
        made = calls_to(self.script.tree, "stand_in_batches")
        if not made or "Absent" in self.error or not _SHAPE_WORDS.search(self.error):
            return False
        shapes = [ast.unparse(expression(f"stand_in_batches({s})")) for s in _input_shapes(self.script.tree)]
        later = shapes[shapes.index(ast.unparse(made[0])) + 1 :] if ast.unparse(made[0]) in shapes else []
        if not later:
            raise CannotRebuild(f"no made-up batch fits the model: {self.error}")
        replace_node(made[0], expression(later[0]), self.script.parents)
        return True


def _evaluated_by(own: ast.stmt) -> list[ast.expr]:
    """Returns the expressions that a statement evaluates itself, from the outside in."""
    if isinstance(own, DefinitionNode):
        return []
    return [node for node in walk(header_of(own)) if isinstance(node, ast.expr) and is_read(node)]


def _input_shapes(tree: ast.AST) -> list[str]:
    layers = calls_to(tree, "Linear", "Conv1d", "Conv2d", "Embedding")
    shapes = []
    for call in sorted(layers, key=lambda call: (call.lineno, call.col_offset))[:1]:
        width = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else 3
        shapes = {
            "Linear": [f"{width!r}"],
            "Conv1d": [f"{width!r}, 128"],
            "Conv2d": [f"{width!r}, {side}, {side}" for side in (32, 28, 64, 224)],
            "Embedding": ["8, dtype='long'"],
        }[last_name(call)]
    return list(dict.fromkeys([*shapes, "3, 32, 32", "1, 28, 28", "3, 224, 224"]))


def _without_unknown_arguments(call: ast.Call) -> bool:
    if "known_arguments" in ast.unparse(call) or len(call.args) > len(LOADER_PARAMETERS):
        return False
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return False
    named = [ast.keyword(name, value) for name, value in zip(LOADER_PARAMETERS, call.args, strict=False)]
    named += (keyword for keyword in call.keywords if keyword.arg)
    mappings = [keyword.value for keyword in call.keywords if keyword.arg is None]
    call.args, call.keywords = (
        [],
        [ast.keyword(None, ast.Call(expression("known_arguments"), mappings, named))],
    )
    return True


def _leaves(arm: list[ast.AST]) -> bool:
    return any(isinstance(own, ast.Return | ast.Raise | ast.Continue) for own in arm)


def _flattened(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [inner for element in target.elts for inner in _flattened(element)]
    return _flattened(target.value) if isinstance(target, ast.Starred) else [target]


def _short(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return text if len(text) <= 60 else text[:57] + "..."
