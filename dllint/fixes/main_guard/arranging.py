"""Puts a script's work under `if __name__ == "__main__":`."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Codebase, Global
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import imports, layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.main_guard.libraries import ActionKind
from dllint.fixes.main_guard.needs import WorkerNeeds
from dllint.fixes.main_guard.repeating import check_imports, check_repeatable, reads_files
from dllint.fixes.main_guard.script import ScriptAnalysis
from dllint.syntax.nodes import DefinitionNode, Import, dotted, is_main_guard, last_name, nodes, walk
from dllint.syntax.scopes import bound_by

# These make no constants, and belong with the work that uses them.
_WORK = re.compile(r"argparse\.|torch\.(nn|optim|utils)\.")
_HARMLESS_EARLY = re.compile(
    r"parse_|warnings\.|matplotlib\.use|cv2\.set|cv2\.ocl|torch\.multiprocessing\.set_sharing"
)


@dataclass
class _Block:
    """Statements that share lines, with the comments and blank lines above them."""

    statements: list[ast.stmt]
    start: int
    end: int
    stays: bool = False


def fix(finding: Finding, codebase: Codebase) -> Fix:
    codebase.keep_to(finding.path)
    module = codebase.module(finding.path)
    if module.document.is_notebook:
        raise NoFix("a notebook is not imported")
    if module.broken:
        raise NoFix("some of the script does not parse")
    flagged = module.top(module.at(finding.location, ast.AST))
    loaders = module.marked(finding, "loader")
    loaders += [call for call in nodes(module.tree, ast.Call) if last_name(call).endswith("Loader")]
    patch = Patch(module, codebase)
    script = ScriptAnalysis(module, codebase)
    loaders = loaders or [module.at(finding.location, ast.AST)]
    with codebase.limited():
        # This comes first since it is cheap: `WorkerNeeds` follows all of the script's work.
        imported = check_imports(script)
        exported = _imported_elsewhere(module, codebase)
        needs = WorkerNeeds(script, flagged, loaders, exported, _sent(finding, codebase))
    blocks = _blocks(module)
    for block in blocks:
        block.stays = block.statements[0] in needs.statements
    _check_no_iteration_stays(module, blocks, flagged, loaders)
    reads = check_repeatable(script, needs, imported)
    _leave_constants(script, blocks, flagged)
    first = next(index for index, block in enumerate(blocks) if not block.stays)
    start = blocks[first].start
    patch.edit(start, blocks[-1].end, _arranged(script, blocks[first:]))
    patch.risk("importing the script then runs none of it")
    if read := next(filter(reads_files, reads), None):
        patch.risk(f"each worker runs {read} again, so what that reads must not change during a run")
    return patch.fix("Put the script's work under a main guard")


def _sent(finding: Finding, codebase: Codebase) -> list[Global]:
    """Returns the definitions that a run saw go to the workers, which the source may not lead to."""
    pairs = (line.split(" ", 1) for line in finding.detail.get("sent", "").splitlines())
    return [Global(codebase.module(path), name) for name, path in pairs if name.isidentifier()]


def _blocks(module: ParsedModule) -> list[_Block]:
    blocks: list[_Block] = []
    for statement in module.tree.body:
        start, end = layout.lines_of(module, statement, comments=True)
        if blocks and module.line_start(module.start(statement)) < blocks[-1].end:
            blocks[-1].statements.append(statement)
            blocks[-1].end = end
        else:
            blocks.append(_Block([statement], blocks[-1].end if blocks else start, end))
    return blocks


def _check_no_iteration_stays(
    module: ParsedModule, blocks: list[_Block], flagged: ast.stmt, loaders: list[ast.AST]
) -> None:
    names = {dotted(target) for call in loaders for target in getattr(module.parent[call], "targets", ())}
    for statement in (found for block in blocks if block.stays for found in block.statements):
        if statement is flagged:
            raise NoFix("workers read what the statement that starts them computes")
        if not isinstance(statement, DefinitionNode) and not is_main_guard(statement):
            reads = [name for name in nodes(statement, ast.Name) if isinstance(name.ctx, ast.Load)]
            if any(
                name.id in names and last_name(module.parent[name]) not in ("len", "dataset")
                for name in reads
            ):
                raise NoFix("workers need something that comes from a loader")


def _leave_constants(script: ScriptAnalysis, blocks: list[_Block], flagged: ast.stmt) -> None:
    """Leaves the settings at the top of the script, and constants in capitals, where they are."""
    leading = True
    kept: set[ast.stmt] = set()
    for block in blocks:
        statement = block.statements[0]
        if not block.stays and len(block.statements) == 1 and statement is not flagged:
            name = _constant(script, statement, kept)
            block.stays = bool(name) and (leading or name.isupper())
        if block.stays:
            kept.update(block.statements)
        else:
            leading = False


def _constant(script: ScriptAnalysis, statement: ast.stmt, kept: set[ast.stmt]) -> str:
    """Returns the name that the statement gives its only value, from nothing but what stays."""
    module = script.module
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return ""
    name = dotted(statement.targets[-1] if isinstance(statement, ast.Assign) else statement.target)
    is_work = any(_WORK.match(module.qualified(call.func)) for call in nodes(statement, ast.Call))
    if is_work or nodes(statement, ast.Lambda) or len(module.binders(name, module.tree)) != 1:
        return ""
    summary = script.on_import(module, statement)
    if summary.actions or any(isinstance(node, ast.stmt) for node in summary.code.nodes - {statement}):
        return ""
    inputs = summary.named - {Global(module, name)}
    changers = (found for variable in inputs for found in script.changers(variable))
    return name if kept.issuperset(changers) else ""


def _can_go_first(script: ScriptAnalysis, block: _Block, waiting: list[_Block]) -> bool:
    """Whether a block that stays can be put above the work that now precedes it."""
    work = [statement for found in waiting for statement in found.statements]
    named = {variable for statement in work for variable in script.in_main(statement).named}
    actions = (action for statement in work for action in script.in_main(statement).actions)
    # The work may set a library up for the block, or check what that relies on.
    prepares = any(action.kind is ActionKind.SETS for action in actions) or _may_stop(work)
    for statement in block.statements:
        if not _is_harmless_early(script, statement) or (prepares and _computes(script, statement)):
            return False
        # The work would see the new value, or would overwrite it.
        if any(statement in script.changers(variable) for variable in named):
            return False
        bound = {Global(script.module, name) for name in bound_by([statement])}
        if any(found in work for variable in bound for found in script.changers(variable)):
            return False
    return True


def _may_stop(work: list[ast.stmt]) -> bool:
    return any(isinstance(part, ast.Raise | ast.Assert) or last_name(part) == "exit" for part in walk(work))


def _computes(script: ScriptAnalysis, statement: ast.stmt) -> bool:
    if isinstance(statement, DefinitionNode):
        return False
    return bool(script.on_import(script.module, statement).actions or nodes(statement, ast.Call))


def _is_harmless_early(script: ScriptAnalysis, statement: ast.stmt) -> bool:
    module = script.module
    summary = script.on_import(module, statement)
    if not all(_HARMLESS_EARLY.match(action.name) for action in summary.actions) or is_main_guard(statement):
        return False
    imported = [node for home, node in summary.code.sites if home is module and isinstance(node, Import)]
    return all(_is_importable_early(module, found) for found in imported)


def _is_importable_early(module: ParsedModule, statement: Import) -> bool:
    """Whether an import surely succeeds before the work, which may be what makes it importable."""
    sources = [getattr(statement, "module", alias.name) or "" for alias in statement.names]
    known = sys.stdlib_module_names | imports.packages_above(module, module.top(statement))
    return statement.names[0].name != "*" and all(source.partition(".")[0] in known for source in sources)


def _arranged(script: ScriptAnalysis, blocks: list[_Block]) -> str:
    """Writes the script from its first work on, in its own order as far as that matters."""
    module = script.module
    sections: list[str] = []
    outside: list[_Block] = []
    waiting: list[_Block] = []
    for block in blocks:
        if not block.stays:
            waiting.append(block)
        elif waiting and _is_plain_guard(block):
            sections += [_joined(module, outside), _guarded(module, waiting, block)]
            outside, waiting = [], []
        elif waiting and not _can_go_first(script, block, waiting):
            above = [found for found in outside if found.start < waiting[-1].start]
            sections += [_joined(module, above), _guarded(module, waiting)]
            outside, waiting = [*outside[len(above) :], block], []
        else:
            outside.append(block)
    sections += [_joined(module, outside), _guarded(module, waiting)]
    text = "\n\n".join(filter(None, sections))
    previous = _previous(module, blocks[0])
    if previous is None:
        return text
    opens_block = text.startswith(("if __name__", "def ", "class ", "@", "#"))
    gap = "\n\n" if opens_block or isinstance(previous, DefinitionNode) else "\n"
    return gap + text


def _guarded(module: ParsedModule, work: list[_Block], existing: _Block | None = None) -> str:
    """Writes the work under a new guard, or at the start of one that is there."""
    if existing is None or not isinstance(guard := existing.statements[0], ast.If):
        line = f"if __name__ == {module.quote}__main__{module.quote}:\n"
        return line + layout.reindent(_joined(module, work), "", module.unit) if work else ""
    body = module.line_end(module.end(guard.test))
    head = module.code[layout.after_blank_lines(module, existing.start) : body]
    text = layout.reindent(_joined(module, work), "", module.indent(guard.body[0]))
    return f"{head}{text}\n{module.code[body : existing.end]}"


def _previous(module: ParsedModule, block: _Block) -> ast.stmt | None:
    index = module.tree.body.index(block.statements[0])
    return module.tree.body[index - 1] if index else None


def _is_plain_guard(block: _Block) -> bool:
    """Whether the block is a main guard with no other condition, and with its body on lines of its own."""
    guard = block.statements[0]
    if not is_main_guard(guard) or not isinstance(guard.test, ast.Compare):
        return False
    return guard.body[0].lineno > (guard.test.end_lineno or 0)


def _joined(module: ParsedModule, blocks: list[_Block]) -> str:
    """Returns the blocks' text. Where others were between two of them, blank lines take their place."""
    parts = []
    for index, block in enumerate(blocks):
        start = block.start
        if index == 0 or blocks[index - 1].end != block.start:
            start = layout.after_blank_lines(module, start)
            if index:
                neighbours = (blocks[index - 1].statements[-1], block.statements[0])
                parts.append(
                    "\n\n" if any(isinstance(found, DefinitionNode) for found in neighbours) else "\n"
                )
        parts.append(module.code[start : block.end])
    return "".join(parts)


def _imported_elsewhere(module: ParsedModule, codebase: Codebase) -> Iterator[str]:
    """Yields the script's names that other files use."""
    for other in codebase.users(module):
        if other is not module:
            uses = (use for use in other.scope if isinstance(use, ast.Name | ast.Attribute))
            for origin in [codebase.origin(other, use) for use in uses]:
                if isinstance(origin, Global) and origin.module is module:
                    yield origin.name
        for alias in other.aliases:
            source = getattr(other.parent[alias], "module", None) or ""
            if source.rpartition(".")[2] == module.name:
                yield alias.name
