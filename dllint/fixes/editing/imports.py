"""Spelling a library's name as the file does, and importing it where the file does not."""

from __future__ import annotations

import ast
import re
import sys

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import Import, alias_name, imported_name, nodes


def spell(patch: Patch, qualified: str, at: ast.AST, *, bare: bool = False) -> str:
    """How to write `functools.partial` at a node. If it is `bare`, a new import is a `from` import."""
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
    for other in patch.codebase.mentioning(name):
        for binder in other.binders(name, other.tree):
            if not isinstance(binder, ast.alias) or not f"{qualified}.".startswith(
                f"{imported_name(other.parent[binder], binder)}."
            ):
                return True
    return False


def statement_for(module: ParsedModule, alias: ast.alias) -> str:
    """An import of this one name."""
    statement = module.parent[alias]
    if isinstance(statement, ast.ImportFrom):
        return ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))
    return ast.unparse(ast.Import([alias]))


def add(patch: Patch, statement: str, before: ast.stmt) -> None:
    """Adds an import to the file's first run of them, in the usual order."""
    module = patch.module
    earlier = module.tree.body[: module.tree.body.index(before)]
    run: list[ast.stmt] = []
    for found in earlier:
        if isinstance(found, Import) and layout.alone_on_its_lines(module, found):
            if getattr(found, "module", "") != "__future__":
                run.append(found)
        elif run:
            break
    source, _, name = statement.rpartition(" import ")
    for found in run if source else ():
        if re.fullmatch(rf"{re.escape(source)} import [\w, ]+", module.text(found)):
            after = next((alias for alias in nodes(found, ast.alias) if alias.name > name), None)
            patch.insert(*((module.start(after), f"{name}, ") if after else (module.end(found), f", {name}")))
            return
    standard = _is_standard(statement)
    group = [found for found in run if _is_standard(module.text(found)) == standard]
    lower = [found for found in group if _sort_key(module.text(found)) < _sort_key(statement)]
    if lower or (run and not group and not standard):
        offset, text = layout.lines_of(module, (lower or run)[-1])[1], f"{statement}\n"
        # The end of a cell is also the start of the next.
        if any(cell.start == offset for cell in module.document.cells):
            offset, text = offset - 1, f"\n{statement}"
        patch.insert(offset, text)
    else:
        code = [found for found in earlier if not isinstance(found, ast.Expr | ast.ImportFrom)]
        start, _ = layout.lines_of(module, (group or run or code or [before])[0], comments=not run)
        patch.insert(start, f"{statement}\n" + ("" if group else "\n" if run else "\n\n"))


def imported(module: ParsedModule, qualified: str, at: ast.AST) -> str | None:
    """The shortest spelling that the imports in force at the node give."""
    spellings = []
    holders = [node for node in (at, *module.ancestors(at)) if isinstance(node, ast.stmt)]
    for holder in holders:
        block = module.block(holder)
        for statement in block[: block.index(holder)]:
            for alias in statement.names if isinstance(statement, Import) else ():
                bound = alias_name(alias)
                source = imported_name(module.parent[alias], alias)
                binders = module.binders(bound, module.owner(bound, module.scope[at]))
                only_imported = alias in binders and all(
                    isinstance(found, ast.alias) and imported_name(module.parent[found], found) == source
                    for found in binders
                )
                if only_imported and f"{qualified}.".startswith(f"{source}."):
                    spellings.append(bound + qualified[len(source) :])
    return min(spellings, key=len, default=None)


def packages_above(module: ParsedModule, top: ast.stmt) -> set[str]:
    """The packages that have surely been imported by the time that a statement of the module runs."""
    earlier = [
        alias for alias in module.aliases if module.is_unconditional(alias) and module.runs_before(alias, top)
    ]
    return {imported_name(module.parent[alias], alias).partition(".")[0] for alias in earlier} - {""}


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
