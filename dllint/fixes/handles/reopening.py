"""Rewrites the expression that opens a handle, so that another method can run it."""

from __future__ import annotations

import ast
from collections.abc import Callable

from dllint.fixes.analysis.codebase import Global, is_in_any
from dllint.fixes.analysis.movables import movables_in
from dllint.fixes.editing import imports, layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.handles.stored import Assignment, StoredHandle, target_of, value_of
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import dotted, is_constant, last_name, root_name


class Reopening:
    """The code that opens a handle, cut loose from the local variables of the method that had it."""

    def __init__(
        self, patch: Patch, handle: StoredHandle, slots: dict[str, str], name: Callable[[str], str]
    ) -> None:
        """`slots` gives the attribute that now holds each handle, and `name` makes a new attribute."""
        self.patch = patch
        self.module = patch.module
        self.handle = handle
        self.slots = slots
        self._name = name
        # What the method must store for the opening, by attribute.
        self.kept: dict[str, ast.expr] = {}
        # An import of the method's that the opening needs.
        self.imported: str | None = None

    def line(self, statement: Assignment, indent: str) -> str:
        module, value = self.module, value_of(statement)
        self._detach(value, "path" if statement is self.handle.statements[0] else "key")
        slot = self.slots[dotted(target_of(statement))]
        line = layout.assignment(module, f"self.{slot}", self.patch.take_node(value), value, indent)
        comment = layout.trailing_comment(module, statement)
        return f"{line[:-1]}  {comment}\n" if comment else line

    def _detach(self, node: ast.expr, role: str) -> None:
        """Leaves the steps that need an open handle, and has the method work out the rest."""
        module = self.module
        if dotted(node) in self.slots:
            self.patch.replace(node, f"self.{self.slots[dotted(node)]}")
        elif isinstance(node, ast.Call):
            self._detach_call(node, role)
        elif isinstance(node, ast.Subscript):
            self._detach(node.value, role)
            self._keep(node.slice, "key")
        elif isinstance(node, ast.ListComp | ast.DictComp):
            for name in module.free_names(node):
                outer = module.parent[name]
                is_setting = module.is_self(name) and not module.call_of(outer)
                self._keep(outer if is_setting and isinstance(outer, ast.Attribute) else name, "")
        elif isinstance(node, ast.IfExp):
            self._keep(node.test, "wanted")
            self._detach(node.body, role)
            self._detach(node.orelse, role)
        else:
            self._keep(node, role)

    def _detach_call(self, call: ast.Call, role: str) -> None:
        module, callee = self.module, call.func
        root = root_name(callee)
        if isinstance(callee, ast.Attribute) and not module.qualified(callee):
            self._detach(callee.value, role)
        elif isinstance(callee, ast.Call):
            self._detach(callee, "opener")
        elif root is None or not dotted(callee):
            raise NoFix("what opens it has no name")
        elif module.owner_of(root) is not module.tree:
            binders = module.binders_of(root)
            if len(binders) != 1 or not isinstance(binders[0], ast.alias):
                raise NoFix("a local function opens it")
            self.imported = imports.statement_for(module, binders[0])
        for index, argument in enumerate(call.args):
            if isinstance(argument, ast.Starred):
                self._keep(argument.value, "args")
            else:
                self._keep(argument, "" if index else role)
        for keyword in call.keywords:
            self._keep(keyword.value, keyword.arg or "options")

    def _keep(self, value: ast.expr, role: str) -> None:
        """Has the method store a value, unless any method has it at hand."""
        module = self.module
        if any(dotted(part) in self.slots for part in ast.walk(value)):
            if not isinstance(value, ast.Call | ast.Subscript) and dotted(value) not in self.slots:
                raise NoFix("an argument is computed from the handle")
            self._detach(value, role)
            return
        if is_constant(value) or module.is_self(value) or self._is_global(value):
            return
        if self.handle.is_wrapper:
            raise NoFix("it is opened on another handle")
        if movables_in(module, value):
            raise NoFix("an argument cannot be pickled")
        same = (name for name, kept in self.kept.items() if module.text(kept) == module.text(value))
        attribute = next(same, None) or self._existing(value)
        if attribute is None:
            attribute = self._name(role or last_name(value).strip("_") or "argument")
            self.kept[attribute] = value
        self.patch.replace(value, f"self.{attribute}")

    def _is_global(self, value: ast.expr) -> bool:
        module, root = self.module, root_name(value)
        if root is None or not dotted(value) or module.owner_of(root) is not module.tree:
            return False
        binders = module.binders_of(root)
        if len(binders) > 1 or not all(map(module.importable, binders)):
            return False
        # It is read later than it was, so it must not change.
        codebase = self.patch.codebase
        is_set = isinstance(value, ast.Attribute) and codebase.is_assigned(value.attr)
        return not is_set and not codebase.is_rebound(Global(module, root.id))

    def _existing(self, value: ast.expr) -> str | None:
        """Returns an attribute that the object already has for this value, and never changes."""
        module, method = self.module, self.handle.method
        # Where there may be no file, the first stored value says whether there is.
        if not dotted(value) or (self.handle.absences and not self.kept):
            return None
        for store in module.own_stores(self.handle.cls):
            statement = module.statement(store)
            is_only_store = list(filter(is_store, module.attributes[store.attr])) == [store]
            has_run = statement in method.body and module.end(statement) <= module.start(value)
            if not (is_only_store and has_run):
                continue
            copies = dotted(module.value_of(store) or store) == dotted(value)
            if dotted(store) == dotted(value) or (copies and len(module.binders(dotted(value), method)) == 1):
                return None if self._is_assigned_from_outside(store.attr) else store.attr
        return None

    def _is_assigned_from_outside(self, name: str) -> bool:
        codebase = self.patch.codebase
        heirs = codebase.descendants(self.module, self.handle.cls)[1:]
        stores = [(user, use) for user, use in codebase.attributes(name) if is_store(use)]
        return codebase.is_assigned_by_string(name) or any(
            not user.is_own_attribute(use) or is_in_any(heirs, user, use) for user, use in stores
        )
