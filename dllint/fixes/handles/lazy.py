"""Turns a handle into a property that opens it in each process, and leaves it out of the pickle."""

from __future__ import annotations

import ast

from dllint.finding import Finding, Fix
from dllint.fixes.editing import imports, layout
from dllint.fixes.editing.names import variants
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.handles.related_code import check_related_code
from dllint.fixes.handles.reopening import Reopening
from dllint.fixes.handles.stored import (
    Assignment,
    StoredHandle,
    closers,
    is_closed,
    own_uses,
    reads_on,
    target_of,
)
from dllint.syntax.nodes import Def, dotted, last_name, nodes, parameters


def open_lazily(patch: Patch, finding: Finding, handle: StoredHandle) -> Fix:
    if parameters(handle.method)[0].arg != "self":
        raise NoFix("the instance is not called self")
    check_related_code(patch, finding, handle)
    return _Rewrite(patch, handle).fix()


class _Rewrite:
    def __init__(self, patch: Patch, handle: StoredHandle) -> None:
        self.module = module = patch.module
        self.handle = handle
        self.patch = patch
        self.indent = module.indent(handle.method)
        self._taken = set(module.words)
        self._related_modules = {home for home, _ in patch.codebase.hierarchy(module, handle.cls)}
        root, *parts = map(target_of, handle.statements)
        self.local = root.id if isinstance(root, ast.Name) else None
        stem = "file" if self.local and len(self.local) < 3 else last_name(root).strip("_")
        # The attribute that holds each handle while it is open, by the expression that used to.
        self.slots = {dotted(root): self._slot(stem)}
        self.slots |= {dotted(part): self._slot(last_name(part).strip("_")) for part in parts}
        self.slot = self.slots[dotted(root)]
        # py-lmdb refuses to open a store that the process has inherited, and reads well through that one.
        self.pid = None if handle.kind.startswith("lmdb.") else self._fresh(f"_{stem}_pid")
        self.opener = self._fresh(f"_open_{stem}") if parts else None
        self.opening = Reopening(self.patch, handle, self.slots, lambda role: self._fresh(f"_{stem}_{role}"))

    def fix(self) -> Fix:
        handle, patch = self.handle, self.patch
        inner = self.indent + self.module.unit * 2
        opening = "".join(self.opening.line(statement, inner) for statement in handle.statements)
        self._rewrite_method()
        self._rewrite_absences()
        self._rewrite_closers()
        patch.define_method(handle.method, "\n".join([*self._properties(opening), *self._getstate()]))
        patch.risk("the file is then opened at first use")
        if handle.is_stream and reads_on(self.module, handle):
            patch.risk("each process reads it from the start, so workers may repeat one another's data")
        return patch.fix(f"Open `{handle.attributes[0]}` in each process and leave it out of the pickle")

    def _fresh(self, stem: str) -> str:
        free = (name for name in variants(stem) if name not in self._taken)
        name = next(name for name in free if not any(name in home.words for home in self._related_modules))
        self._taken.add(name)
        return name

    def _slot(self, stem: str) -> str:
        return self._fresh(f"_{stem}_handle" if f"_{stem}" in self._taken else f"_{stem}")

    def _indented(self, template: str) -> str:
        return layout.indented(self.module, template, self.indent)

    def _rewrite_method(self) -> None:
        module, statements = self.module, self.handle.statements
        uses = module.uses(self.local or "", self.handle.method)
        needs_local = any(module.statement(use) not in statements for use in uses)
        reopens_at = statements[0] if self._is_used_before(statements[-1]) else statements[-1]
        for statement in statements:
            indent = module.indent(statement)
            start, end = layout.own_lines(module, statement)
            text = self._stores_for(statement)
            if statement is statements[0]:
                text += "".join(
                    f"{indent}self.{name} = None\n" for name in (*self.slots.values(), self.pid) if name
                )
            if needs_local and statement is reopens_at:
                text += f"{indent}{self.local} = self.{self.opener}()\n"
            if text:
                self.patch.edit(start, end, text)
            else:
                self.patch.remove(statement)

    def _stores_for(self, statement: Assignment) -> str:
        """Writes the lines that keep this statement's arguments for the time when the handle opens."""
        module, indent = self.module, self.module.indent(statement)
        kept = {name: value for name, value in self.opening.kept.items() if module.inside(value, statement)}
        if kept and self._is_used_before(statement):
            raise NoFix("the handle is used before all that it needs is known")
        return "".join(
            layout.assignment(module, f"self.{name}", module.text(value), value, indent)
            for name, value in kept.items()
        )

    def _rewrite_absences(self) -> None:
        for statement in self.handle.absences:
            if not self.opening.kept:
                raise NoFix("nothing would tell whether there is a file")
            path, slot = next(iter(self.opening.kept)), self.slots[dotted(statement.targets[0])]
            self.patch.replace(statement, f"self.{path} = self.{slot} = None")

    def _is_used_before(self, statement: Assignment) -> bool:
        """Whether the method may use a handle between opening it and this statement."""
        module, statements = self.module, self.handle.statements
        block = module.block(statement)
        between = block[block.index(statements[0]) : block.index(statement)]
        parts = [part for found in between if found not in statements for part in ast.walk(found)]
        methods = [part for part in parts if isinstance(part, ast.Attribute) and module.call_of(part)]
        return any(dotted(part) in self.slots for part in parts) or any(
            module.is_self(found.value) for found in methods
        )

    def _rewrite_closers(self) -> None:
        """Makes the methods that close the handle use its slot, so that closing does not open it first."""
        module, patch = self.module, self.patch
        methods = closers(module, self.handle)
        for use in own_uses(module, self.handle):
            tests = [outer.test for outer in module.ancestors(use) if isinstance(outer, ast.If)]
            tested = any(dotted(part) in self.slots for test in tests for part in ast.walk(test))
            closed = is_closed(module, use)
            if module.scope[use] not in methods or (isinstance(use.ctx, ast.Load) and not (tested or closed)):
                continue
            slot = f"self.{self.slots[dotted(use)]}"
            patch.replace(use, slot)
            if closed and not tested:
                start, _ = layout.own_lines(module, module.statement(use))
                patch.insert(start, f"{module.indent_at(start)}if {slot} is not None:\n{module.unit}")

    def _properties(self, opening: str) -> list[str]:
        test = f"self.{self.slot} is None"
        note = "Opened at first use: a worker cannot be sent an open handle."
        if self.pid:
            getpid = imports.spell(self.patch, "os.getpid", self.handle.method)
            test += f" or self.{self.pid} != {getpid}()"
            opening += self._indented(f"\t\tself.{self.pid} = {getpid}()\n")
            note = "Opened once in each process: workers cannot share an open handle."
        head = f"def {self.opener}" if self.opener else f"@property\ndef {self.handle.attributes[0]}"
        head += f"(self):\n\t# {note}\n"
        if self.handle.absences:
            head += f"\tif self.{next(iter(self.opening.kept))} is None:\n\t\treturn None\n"
        head += f"\tif {test}:\n"
        if self.opening.imported:
            head += f"\t\t{self.opening.imported}\n\n"
        members = [self._indented(head) + opening + self._indented(f"\treturn self.{self.slot}\n")]
        if self.opener:
            members += map(self._property_over_opener, self.handle.attributes)
        return members

    def _property_over_opener(self, name: str) -> str:
        slot, call = self.slots[f"self.{name}"], f"self.{self.opener}()"
        body = f"\treturn {call}\n" if slot == self.slot else f"\t{call}\n\treturn self.{slot}\n"
        return self._indented(f"@property\ndef {name}(self):\n{body}")

    def _getstate(self) -> list[str]:
        """Adds to the class's `__getstate__`, or else gives the text of a new one."""
        module = self.module
        keys = [f"[{module.quote}{slot}{module.quote}] = None" for slot in self.slots.values()]
        classes = self.patch.codebase.ancestry(module, self.handle.cls)
        hooks = [home.binders("__getstate__", cls) for home, cls in classes]
        if hooks[0]:
            last, state = self._returned_copy(hooks[0][-1])
            for key in keys:
                self.patch.insert_before(last, state + key)
            return []
        source = "dict(super().__getstate__())" if any(hooks) else "self.__dict__.copy()"
        blanks = "".join(f"\tstate{key}\n" for key in keys)
        return [self._indented(f"def __getstate__(self):\n\tstate = {source}\n{blanks}\treturn state\n")]

    def _returned_copy(self, hook: ast.AST) -> tuple[ast.Return, str]:
        """Returns the `return state` of a `__getstate__` that works on a copy, and the copy's name."""
        module, returns = self.module, nodes(hook, ast.Return)
        if (
            isinstance(hook, Def)
            and returns == hook.body[-1:]
            and isinstance(state := returns[0].value, ast.Name)
        ):
            sources = module.values_of(state)
            fresh = [found for found in sources if isinstance(found, ast.Call | ast.Dict | ast.DictComp)]
            mentioned = {found.value for found in nodes(hook, ast.Constant)} & set(self.handle.attributes)
            if sources and fresh == sources and "vars" not in map(last_name, fresh) and not mentioned:
                return returns[0], state.id
        raise NoFix("its __getstate__ is unusual")
