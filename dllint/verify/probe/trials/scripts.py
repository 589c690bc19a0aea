"""Lets a worker import a script that has no main guard, by leaving statements out of it."""

from __future__ import annotations

import ast
import io
import symtable
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from typing import Any

from ..plan import real_path

# For each file, the lines to leave out.
Omissions = Mapping[str, Sequence[int]]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# How the names of methods begin that fill or set up their object. Another, such as `fit`, is not run again.
_MUTATORS = ("add", "append", "extend", "insert", "load", "pop", "register", "set", "sort", "update")


def as_if_guarded(file: str, line: int) -> list[int]:
    """Returns the lines that a main guard would hold, if it began at this one."""
    body = _statements(file)
    kept = [node for node in body if (node.end_lineno or 0) < line or isinstance(node, _SCOPES + _IMPORTS)]
    return _lines_of_others(body, kept)


def unguarded_line() -> tuple[str, int] | None:
    """Returns the top-level line of the main script that is running, unless it is under a main guard."""
    main = vars(sys.modules["__main__"])
    file = main.get("__file__")
    # In no variable: this frame would hold itself, and with that the program's loader.
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    lines = [line for frame, line in stack if frame.f_globals is main and frame.f_code.co_name == "<module>"]
    if not file or not lines or file.endswith("__main__.py"):
        return None
    running = next((node for node in _statements(file) if lines[-1] in _lines(node)), None)
    return None if running is None or _is_main_guard(running) else (file, lines[-1])


def unneeded(file: str, line: int, names: Iterable[str]) -> list[int]:
    """Returns all lines but the imports, and the statements before this line that these globals need.

    The rest may train a model or overwrite files, and a check must not do that a second time.
    """
    body = _statements(file)
    past = [node for node in body if (node.end_lineno or 0) < line and not _is_main_guard(node)]
    functions = {node.name: node for node in past if isinstance(node, _SCOPES)}
    imports = [node for node in past if _only_imports(node)]
    changes = {node: _changed_by(node, functions) for node in past}
    needed, kept = set(names), set(imports)
    while new := [node for node in past if node not in kept and not needed.isdisjoint(changes[node])]:
        kept.update(new)
        needed.update(name for node in new for name in _globals_read(node))
    return _lines_of_others(body, kept)


def leave_out(omissions: Omissions) -> None:
    """Has a worker import the script without these lines. The other lines keep their numbers."""
    by_path = {real_path(file): set(lines) for file, lines in omissions.items()}
    open_code, get_code = io.open_code, SourceFileLoader.get_code

    def shortened(path: str) -> bytes:
        with open_code(path) as stream:
            lines = stream.read().splitlines()
        omitted = by_path[real_path(path)]
        return b"\n".join(b"" if number in omitted else line for number, line in enumerate(lines, 1))

    def open_script(path: str) -> Any:
        return io.BytesIO(shortened(path)) if real_path(path) in by_path else open_code(path)

    def module_code(self: SourceFileLoader, name: str) -> Any:
        if real_path(self.path) in by_path:
            return compile(shortened(self.path), self.path, "exec", dont_inherit=True)
        return get_code(self, name)

    io.open_code = open_script
    SourceFileLoader.get_code = module_code  # type: ignore[method-assign,assignment]


def _statements(file: str) -> list[ast.stmt]:
    """Parses a script. Standard input, or a script that has gone, has no statements."""
    try:
        with open(file, "rb") as stream:
            return ast.parse(stream.read()).body
    except (OSError, SyntaxError):
        return []


def _lines(node: ast.stmt) -> range:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _lines_of_others(body: list[ast.stmt], kept: Iterable[ast.stmt]) -> list[int]:
    spared = {line for node in kept for line in _lines(node)}
    return [line for node in body for line in _lines(node) if line not in spared]


def _is_main_guard(node: ast.stmt) -> bool:
    tested = ast.walk(node.test) if isinstance(node, ast.If) else ()
    return any(isinstance(part, ast.Name) and part.id == "__name__" for part in tested)


def _only_imports(node: ast.stmt) -> bool:
    """Whether the statement only imports, with any `try` or `if` round that."""
    parts = list(_run_at_once(node))
    imports = any(isinstance(part, _IMPORTS) for part in parts)
    return imports and not any(isinstance(part, ast.Call) for part in parts)


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the node and all its parts, without the insides of functions and classes."""
    yield node
    if not isinstance(node, (*_SCOPES, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _run_at_once(child)


def _symbols(node: ast.stmt) -> Iterator[tuple[bool, symtable.Symbol]]:
    """Yields each name of each scope, with whether that scope is the statement's own."""
    top = symtable.symtable(ast.unparse(node), "<statement>", "exec")
    pending = [top]
    while pending:
        table = pending.pop()
        pending += table.get_children()
        for symbol in table.get_symbols():
            # A class body may read a global and then bind its name.
            if table.get_type() != "function" or symbol.is_global():
                yield table is top, symbol


def _globals_read(node: ast.stmt) -> set[str]:
    return {symbol.get_name() for _, symbol in _symbols(node) if symbol.is_referenced()}


def _changed_by(node: ast.stmt, functions: Mapping[str, ast.stmt]) -> set[str]:
    """Returns the globals that a statement binds or may alter, itself or through the script's functions."""
    changed = {
        symbol.get_name()
        for is_own, symbol in _symbols(node)
        if is_own and (symbol.is_assigned() or symbol.is_imported())
    }
    parts = list(_run_at_once(node))
    changed |= _altered(parts)
    decorators = [part for outer in parts for part in getattr(outer, "decorator_list", ())]
    pending = {_root(part) for part in (*decorators, *(p for p in parts if isinstance(p, ast.Call)))}
    followed: set[str] = set()
    while callees := (pending & functions.keys()) - followed:
        followed |= callees
        for callee in (functions[name] for name in callees):
            read = _globals_read(callee)
            inside = list(ast.walk(callee))
            changed |= _altered(inside) & read
            changed.update(name for part in inside if isinstance(part, ast.Global) for name in part.names)
            pending |= read
    return changed


def _altered(parts: Iterable[ast.AST]) -> set[str]:
    stores = []
    for part in parts:
        if isinstance(part, (ast.Attribute, ast.Subscript)) and not isinstance(part.ctx, ast.Load):
            stores.append(_root(part))
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            method = getattr(part.value.func, "attr", "")
            if method.startswith(_MUTATORS):
                stores.append(_root(part.value))
    return set(stores)


def _root(node: ast.AST) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")
