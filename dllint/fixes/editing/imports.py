"""Spelling a library's name as the file does, and importing it where the file does not."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import Import, alias_name, binding_of, nodes


def spell(patch: Patch, qualified: str, at: ast.AST, *, bare: bool = False) -> str:
    """Returns how to write a name such as `functools.partial` at a node. `bare` prefers a `from` import."""
    module = patch.module
    known = imported(module, qualified, at)
    if known and not _meets_another(patch, known.partition(".")[0], qualified):
        return known
    package, _, name = qualified.rpartition(".")
    # What a library's `*` brings is not known, but it does not hide a module of the standard library.
    choices = [(name, name, f"from {package} import {name}")] if bare and not module.has_star_import else []
    choices.append((package.partition(".")[0], qualified, f"import {package}"))
    for bound, spelling, statement in choices:
        is_seen = module.owner(bound, module.scope[at]) is module.tree
        if is_seen and _may_import(module, bound, statement) and not _meets_another(patch, bound, qualified):
            add(patch, statement, module.top(at))
            return spelling
    raise NoFix(f"the names for `{qualified}` are taken")


def shares_its_names(patch: Patch) -> bool:
    """Whether the module takes all of another's names, or gives another all of its own."""
    module = patch.module
    return module.has_star_import or any(alias.name == "*" for _, alias in patch.codebase.importers(module))


def _meets_another(patch: Patch, name: str, qualified: str) -> bool:
    """Whether `import *` may swap a name that leads to `qualified` with some other module's."""
    if not shares_its_names(patch):
        return False
    return any(
        not _leads_to(_source_of(other, binder), qualified)
        for other in patch.codebase.mentioning(name)
        for binder in other.binders(name, other.tree)
    )


def statement_for(module: ParsedModule, alias: ast.alias) -> str:
    """Writes an import statement for this one name."""
    statement = module.parent[alias]
    if isinstance(statement, ast.ImportFrom):
        return ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))
    return ast.unparse(ast.Import([alias]))


def add(patch: Patch, statement: str, before: ast.stmt) -> None:
    """Adds an import to the file's first run of them, in the usual order."""
    module = patch.module
    earlier = module.tree.body[: module.tree.body.index(before)]
    run = _first_run(module, earlier)
    if _add_to_existing(patch, statement, run):
        return
    is_standard = _is_standard(statement)
    group = [found for found in run if _is_standard(module.text(found)) == is_standard]
    lower = [found for found in group if _sort_key(module.text(found)) < _sort_key(statement)]
    if lower:
        _insert_after(patch, lower[-1], statement)
    elif group:
        patch.insert(layout.lines_of(module, group[0])[0], f"{statement}\n")
    elif run and is_standard:
        patch.insert(layout.lines_of(module, run[0])[0], f"{statement}\n\n")
    elif run:
        _insert_after(patch, run[-1], statement)
    else:
        code = (found for found in earlier if not isinstance(found, ast.Expr | ast.ImportFrom))
        patch.insert(layout.lines_of(module, next(code, before), comments=True)[0], f"{statement}\n\n\n")


def _first_run(module: ParsedModule, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Returns the first imports that follow one another, without those from `__future__`."""
    run: list[ast.stmt] = []
    for found in statements:
        if isinstance(found, Import) and layout.alone_on_its_lines(module, found):
            if getattr(found, "module", "") != "__future__":
                run.append(found)
        elif run:
            break
    return run


def _add_to_existing(patch: Patch, statement: str, run: list[ast.stmt]) -> bool:
    """Adds the name of a `from` import to a line that imports from the same module, if there is one."""
    module = patch.module
    source, _, name = statement.rpartition(" import ")
    if not source:
        return False
    for found in run:
        if re.fullmatch(rf"{re.escape(source)} import [\w, ]+", module.text(found)):
            if following := next((alias for alias in nodes(found, ast.alias) if alias.name > name), None):
                patch.insert(module.start(following), f"{name}, ")
            else:
                patch.insert(module.end(found), f", {name}")
            return True
    return False


def _insert_after(patch: Patch, previous: ast.stmt, statement: str) -> None:
    _, end = layout.lines_of(patch.module, previous)
    # The end of a cell is also the start of the next.
    if any(cell.start == end for cell in patch.module.document.cells):
        patch.insert(end - 1, f"\n{statement}")
    else:
        patch.insert(end, f"{statement}\n")


def imported(module: ParsedModule, qualified: str, at: ast.AST) -> str | None:
    """Returns the shortest spelling of a dotted name that the imports in force at the node give."""
    spellings = []
    for alias in _imports_above(module, at):
        name, source = alias_name(alias), _source_of(module, alias)
        binders = module.binders_at(name, at)
        is_only_imported = alias in binders and all(_source_of(module, found) == source for found in binders)
        if is_only_imported and source and _leads_to(source, qualified):
            spellings.append(name + qualified[len(source) :])
    return min(spellings, key=len, default=None)


def _imports_above(module: ParsedModule, node: ast.AST) -> Iterator[ast.alias]:
    """Yields the imports that precede the node in its own block and in the blocks round it."""
    for holder in (node, *module.ancestors(node)):
        if isinstance(holder, ast.stmt):
            block = module.block(holder)
            for statement in block[: block.index(holder)]:
                if isinstance(statement, Import):
                    yield from statement.names


def _source_of(module: ParsedModule, binder: ast.AST) -> str:
    """Returns the dotted name of what a binder imports. It is empty for any other binder."""
    return binding_of(module.parent[binder], binder).dotted if isinstance(binder, ast.alias) else ""


def _leads_to(source: str, qualified: str) -> bool:
    return f"{qualified}.".startswith(f"{source}.")


def packages_above(module: ParsedModule, top: ast.stmt) -> set[str]:
    """Returns the packages that have surely been imported by the time that a statement of the module runs."""
    earlier = [
        alias for alias in module.aliases if module.is_unconditional(alias) and module.runs_before(alias, top)
    ]
    return {_source_of(module, alias).partition(".")[0] for alias in earlier} - {""}


def _may_import(module: ParsedModule, name: str, statement: str) -> bool:
    binders = module.binders(name, module.tree)
    if not binders:
        # A star import may be where the file gets `os` from.
        return module.is_free(name) or (statement.startswith("import ") and module.has_star_import)
    return all(
        isinstance(found, ast.alias) and statement_for(module, found) == statement for found in binders
    )


def _is_standard(statement: str) -> bool:
    return statement.split()[1].rstrip(",").partition(".")[0] in sys.stdlib_module_names


def _sort_key(statement: str) -> tuple[bool, str]:
    return statement.startswith("from"), statement.split()[1].lower()
