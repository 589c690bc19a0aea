"""Moves lambdas, nested functions and local classes to where a worker can import them."""

from __future__ import annotations

import ast
from functools import cached_property

from dllint.finding import Finding, Fix
from dllint.fixes.analysis.codebase import Global
from dllint.fixes.analysis.module import nameless
from dllint.fixes.analysis.movables import Movable, movables_in
from dllint.fixes.editing import imports, layout, signatures
from dllint.fixes.editing.names import variants
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist import functions, instance, naming
from dllint.fixes.hoist.callers import Callers
from dllint.fixes.hoist.captures import Captures, binding_point, captures_of, check_bound
from dllint.fixes.hoist.classes import free_class
from dllint.fixes.hoist.conditions import check_names_are_not_listed
from dllint.fixes.hoist.shortcuts import Reference, shortcut
from dllint.fixes.hoist.uses import check_defaults, local_name_of, rename, returned_at_once, share_state
from dllint.syntax.nodes import Def, Function, annotations_of, defaults, parameters
from dllint.syntax.standard import try_parse


def hoist(patch: Patch, finding: Finding, node: Movable) -> Fix:
    hoister = _Hoister(patch, finding)
    hoister.move(node)
    check_names_are_not_listed(patch, patch.module.scope[node])
    for top, definitions in hoister.definitions.items():
        hoister.patch.define_above(top, definitions)
    return hoister.patch.fix(hoister.message)


class _Hoister:
    """Moves one definition, and every local definition that it needs."""

    def __init__(self, patch: Patch, finding: Finding) -> None:
        self.module = patch.module
        self.finding = finding
        self.patch = patch
        # The new module-level definitions, by the statement that they go above.
        self.definitions: dict[ast.stmt, list[str]] = {}
        self.message = ""
        self._names: set[str] = set()
        self._moving: list[Movable] = []
        self._gone: dict[Movable, bool] = {}
        self._renamed: dict[ast.AST, str] = {}

    def move(self, node: Movable) -> bool:
        """Moves a definition once. Returns whether it leaves no local variable behind."""
        if node in self._moving:
            return False
        if node not in self._gone:
            self._moving.append(node)
            self._gone[node] = self._class(node) if isinstance(node, ast.ClassDef) else self._function(node)
            self._moving.pop()
        return self._gone[node]

    def _class(self, cls: ast.ClassDef) -> bool:
        module, patch = self.module, self.patch
        free_class(patch, cls, self.move)
        Callers(patch, self.finding, cls).check(stays_a_function=True)
        variable = local_name_of(module, cls)
        own = self._reusable(cls, variable)
        name = self._claim(own or f"_{cls.name.lstrip('_')}", own)
        if name != cls.name:
            patch.risk(f"the class is renamed, as `{cls.name}` is taken")
        elif not (self._keeps_its_names or name.startswith("_")):
            patch.risk("`import *` then exports it")
        patch.edit(*module.name_span(cls), name)
        rename(patch, cls, name, everywhere=variable is not None)
        text = patch.take(*layout.own_lines(module, cls, comments=True))
        self._define(cls, layout.reindent(text, module.indent(cls), ""))
        self.message = f"Move `{cls.name}` to module level"
        return self._leave(cls, cls, (name, []), gone=variable is not None)

    def _function(self, function: Function) -> bool:
        patch = self.patch
        callers = Callers(patch, self.finding, function)
        if self._convert_in_place(function):
            callers.check(stays_a_function=True)
            return False
        captures = captures_of(patch, function, self.move)
        check_bound(patch, self.finding, [(name, uses[0]) for name, uses in captures.values.items()])
        point = binding_point(patch, self.finding, function, captures)
        if isinstance(function, ast.Lambda):
            reference = shortcut(patch, function, captures, callers, self._renamed)
            if reference:
                self._check_shortcut(function, captures, callers)
                self.message = f"Use `{reference[0]}` in place of the lambda"
                return self._leave(function, point, reference, gone=False)
        if captures.state:
            callers.check(stays_a_function=False)
            callers.check_copies((), has_state=True)
            return self._to_callable_class(function, point, captures)
        attributes = self._bind_instance(function, captures.instance) if captures.instance else {}
        as_method = bool(captures.instance) and not attributes
        bound = {name: name for name in captures.values} | attributes
        arguments = self._bind(function, bound, captures, callers, as_method=as_method)
        callers.check(stays_a_function=not arguments and not as_method)
        if as_method:
            return self._to_method(function, point, captures, arguments)
        return self._to_function(function, point, captures, arguments)

    def _check_shortcut(self, function: ast.Lambda, captures: Captures, callers: Callers) -> None:
        callers.check(stays_a_function=False)
        callers.check_copies(uses[0] for uses in captures.values.values())
        if captures.instance:
            check_bound(self.patch, self.finding, [(captures.instance[0].id, None)])
            instance.send_whole(self.patch, self.finding, function, captures.instance[0], self.move)

    def _bind_instance(self, function: Function, uses: list[ast.Name]) -> dict[str, str]:
        """Returns the attributes that go to the workers in place of `self`. With none, all of it goes."""
        _, cls = instance.method_and_class(self.module, uses[0])
        attributes: dict[str, str] = {}
        if not instance.already_travels(self.module, self.finding, cls):
            attributes = instance.bind_attributes(self.patch, function, uses, self.move) or {}
        sent = list(attributes.values()) or [uses[0].id]
        check_bound(self.patch, self.finding, [(name, None) for name in sent])
        return attributes

    def _bind(
        self,
        function: Function,
        bound: dict[str, str],
        captures: Captures,
        callers: Callers,
        *,
        as_method: bool,
    ) -> list[str]:
        """Gives the function parameters for what it captured, and returns the arguments for them."""
        patch = self.patch
        staying = functions.local_defaults(function)
        self._check_defaults(function, staying, captures, callers)
        arguments = [f"{arg.arg}={signatures.take_default(patch, function, arg)}" for arg in staying]
        added = self._new_parameters(function, bound, captures)
        if isinstance(function, Def):
            functions.settle_decorators(patch, function, binds=bool(bound or staying))
            functions.settle_annotations(patch, annotations_of(function), function)
        # Keywords read better, but a caller could override them. Leading arguments keep the signature.
        by_keyword = callers.are_all_seen and not any(call.keywords for call in callers.calls)
        leading = [captures.instance[0].id] if as_method else []
        if not by_keyword:
            leading += added
        if leading and function.args.kwarg and not function.args.posonlyargs:
            leading.append("/")
        if leading:
            signatures.add_first_parameter(patch, function, ", ".join(leading))
        if not by_keyword:
            return [*bound.values(), *arguments]
        signatures.add_parameters(patch, function, added, staying, is_first=not leading)
        return [*arguments, *(f"{name}={value}" for name, value in bound.items())]

    def _check_defaults(
        self, function: Function, staying: list[ast.arg], captures: Captures, callers: Callers
    ) -> None:
        """Checks that a `partial` can hold the defaults that stay behind, and moves what those need."""
        values = {arg.arg: defaults(function)[arg] for arg in staying}
        for value in values.values():
            for movable in movables_in(self.module, value):
                self.move(movable)
        check_bound(self.patch, self.finding, values.items())
        check_defaults(self.patch, function, staying, callers)
        callers.check_copies([*values.values(), *(uses[0] for uses in captures.values.values())])

    def _new_parameters(self, function: Function, bound: dict[str, str], captures: Captures) -> list[str]:
        """Writes a parameter for each bound value, with an annotation if the function's own have any."""
        if not any(arg.annotation for arg in parameters(function)):
            return list(bound)
        top = self.module.top(function)
        annotations = {
            name: functions.annotation_for(self.patch, uses[0], top) for name, uses in captures.values.items()
        }
        return [name + annotations.get(name, "") for name in bound]

    def _to_function(
        self, function: Function, point: ast.AST, captures: Captures, arguments: list[str]
    ) -> bool:
        module, patch = self.module, self.patch
        if module.classes_around(function) and functions.uses_private_names(function):
            raise NoFix("it uses a private name of its class")
        variable = None if arguments else local_name_of(module, function)
        if captures.recursion and variable is None:
            raise NoFix("it calls itself")
        stem, own = self._stem_for(function, variable)
        if isinstance(function, ast.Lambda):
            name = self._define_lambda(function, captures, variable, stem, own)
        else:
            name = self._claim(stem, own)
        if variable is not None:
            rename(patch, function, name, everywhere=True)
            self._renamed[function] = name
        if isinstance(function, Def):
            self._define(function, functions.def_text(patch, function, name, "", captures.imports))
        what = "the lambda" if isinstance(function, ast.Lambda) else f"`{function.name}`"
        self.message = f"Move {what} to module level" + ("" if what == f"`{name}`" else f" as `{name}`")
        return self._leave(function, point, (name, arguments), gone=variable is not None)

    def _stem_for(self, function: Function, variable: str | None) -> tuple[str, str | None]:
        """Returns the best module-level name for a function, and its old one if that can be reused."""
        module = self.module
        name = naming.function_name(module, function, self._argument())
        own = self._reusable(function, variable)
        if own and (module.scope[function] is module.tree or (own == name and self._keeps_its_names)):
            return own, own
        stem = f"_{name}"
        if stem != own and module.has_variable(stem) and (split := naming.split_of(module, function)):
            stem = f"_{split}_{name}"
        return stem, own

    def _define_lambda(
        self, function: ast.Lambda, captures: Captures, variable: str | None, stem: str, own: str | None
    ) -> str:
        """Writes a lambda as a module-level function, unless the module has one like it. Returns its name."""
        module = self.module
        text = functions.lambda_text(self.patch, function, "{}", "", captures.imports)
        if variable is not None:
            text = functions.with_comments(module, module.statement(function), text, above=True)
        is_global = variable is not None and module.scope[function] is module.tree
        if not is_global and (twin := self._twin(function, text)):
            return twin
        name = self._claim(stem, own)
        self._define(function, layout.fitted(module, text.replace("def {}(", f"def {name}(", 1)))
        return name

    def _to_method(
        self, function: Function, point: ast.AST, captures: Captures, arguments: list[str]
    ) -> bool:
        module, patch = self.module, self.patch
        if captures.recursion:
            raise NoFix("it calls itself")
        this = captures.instance[0]
        method, cls = instance.method_and_class(module, this)
        instance.send_whole(patch, self.finding, function, this, self.move)
        # A library's base class has private methods of its own, such as `_apply`.
        suffix = "" if instance.has_plain_bases(patch, cls) else "_fn"
        name = self._claim(
            f"_{naming.function_name(module, function, self._argument())}{suffix}", method=True
        )
        indent = module.indent(method)
        if isinstance(function, ast.Lambda):
            text = functions.lambda_text(patch, function, name, indent, captures.imports)
        else:
            text = functions.def_text(patch, function, name, indent, captures.imports)
        self._refuse_in_notebook()
        patch.define_method(method, text)
        self.message = f"Make it the method `{name}`"
        return self._leave(function, point, (f"{this.id}.{name}", arguments), gone=False)

    def _to_callable_class(self, function: Function, point: ast.AST, captures: Captures) -> bool:
        module, patch = self.module, self.patch
        if not isinstance(function, ast.FunctionDef) or captures.instance or captures.recursion:
            raise NoFix("it cannot become a class")
        share_state(patch, function, point, captures)
        functions.settle_annotations(patch, annotations_of(function), function)
        name = self._claim("_" + naming.class_name(naming.function_name(module, function, self._argument())))
        text = functions.callable_class_text(patch, function, name, captures.values, captures.imports)
        self._define(function, text)
        self.message = f"Move `{function.name}` and its state into the class `{name}`"
        return self._leave(function, point, (f"{name}({', '.join(captures.values)})", []), gone=False)

    def _convert_in_place(self, function: Function) -> bool:
        """Turns a `name = lambda...` of a module or class into a `def`. Returns whether that was enough."""
        module = self.module
        statement, scope = module.parent[function], module.scope[function]
        if not isinstance(function, ast.Lambda) or not isinstance(statement, ast.Assign):
            return False
        target, *others = statement.targets
        in_class = isinstance(scope, ast.ClassDef)
        if others or not isinstance(target, ast.Name) or not (in_class or module.importable(function)):
            return False
        # Pickle finds a function by its name, so the name must go on meaning this one.
        has_rivals = any(found is not target for found in module.binders(target.id, scope))
        if has_rivals or any(isinstance(outer, ast.For | ast.While) for outer in module.ancestors(statement)):
            if in_class:
                raise NoFix("the method's name is bound twice")
            return False
        if not in_class and captures_of(self.patch, function, self.move).values:
            return False
        self._refuse_in_notebook()
        functions.replace_with_def(self.patch, statement, function, target.id)
        self.message = f"Define `{target.id}` with `def`"
        return True

    def _leave(self, node: Movable | ast.Name, point: ast.AST, reference: Reference, *, gone: bool) -> bool:
        """Puts what is left in the definition's old place."""
        module, patch = self.module, self.patch
        if gone:
            statement = module.statement(node)
            patch.take_node(statement)
            patch.remove(statement, comments=True)
            return True
        text, arguments = reference
        if isinstance(node, Def) and (use := returned_at_once(module, node, point)):
            patch.remove(node, comments=True)
            node = use
        indent, start = module.indent(point), module.start(node)
        if isinstance(node, ast.expr):
            rest_of_line = module.line_end(module.end(node)) - 1 - module.end(node)
            taken = start - module.line_start(start) + rest_of_line
        else:
            taken = len(f"{indent}{node.name} = ")
        if arguments:
            partial = imports.spell(patch, "functools.partial", node, bare=True)
            text = layout.call(module, partial, [text, *arguments], indent, taken)
        if isinstance(node, ast.expr):
            patch.take_node(node)
            patch.replace(node, text)
        elif isinstance(point, ast.stmt) and point is not node:
            patch.remove(node, comments=True)
            patch.insert(layout.own_lines(module, point, comments=True)[0], f"{indent}{node.name} = {text}\n")
        else:
            patch.edit(*layout.own_lines(module, node, comments=True), f"{indent}{node.name} = {text}\n")
        return False

    def _argument(self) -> str:
        """Returns the loader's argument that the function is used as. A helper of it has no such role."""
        return self.finding.detail.get("argument", "dataset") if len(self._moving) == 1 else "dataset"

    def _twin(self, function: ast.Lambda, text: str) -> str | None:
        """Returns the name of a function of the module that is already exactly this one."""
        module = self.module
        wanted = try_parse(text.replace("{}", "_", 1))
        if wanted is None or "#" in text or not isinstance(new := wanted.body[0], ast.FunctionDef):
            return None
        for old in module.functions_by_text.get(nameless(new), ()):
            if (
                module.start(old) < module.start(module.top(function))
                and module.owner(old.name, module.scope[function]) is module.tree
                and module.binders(old.name, module.tree) == [old]
                and not module.has_star_import
                and not self.patch.codebase.attributes(old.name)
                and not self.patch.codebase.rebindings(Global(module, old.name))
            ):
                return old.name
        return None

    def _reusable(self, node: Movable, variable: str | None) -> str | None:
        """Returns the name of a variable that goes away, if the module can have it."""
        if variable is None or variable in self._names:
            return None
        module = self.module
        return variable if module.scope[node] is module.tree or module.is_free(variable) else None

    def _claim(self, stem: str, reusable: str | None = None, *, method: bool = False) -> str:
        """Reserves and returns a free name that starts with the stem."""
        module = self.module
        # An attribute is in no function's way.
        attributes = {name for name in module.attributes if not module.has_variable(name) and not method}
        taken = (module.words - attributes - {reusable}) | self._names
        codebase, is_shared = self.patch.codebase, imports.shares_its_names(self.patch)

        def is_taken_elsewhere(name: str) -> bool:
            others = (other for other in codebase.mentioning(name) if other is not module)
            return any(method or other.binders(name, other.tree) or name in other.names for other in others)

        free = (name for name in variants(stem) if name not in taken)
        name = next(name for name in free if not ((method or is_shared) and is_taken_elsewhere(name)))
        self._names.add(name)
        return name

    @cached_property
    def _keeps_its_names(self) -> bool:
        """Whether a new public global cannot meet another of its name through `import *`."""
        module = self.module
        is_private = module.is_script or bool(module.binders("__all__", module.tree))
        return is_private and not imports.shares_its_names(self.patch)

    def _define(self, node: Movable, text: str) -> None:
        self._refuse_in_notebook()
        self.definitions.setdefault(self.module.top(node), []).append(text)

    def _refuse_in_notebook(self) -> None:
        if self.module.document.is_notebook:
            raise NoFix("a worker cannot import what a notebook defines")
