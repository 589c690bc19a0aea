"""Chooses the roots: the programs that can reach a sink, the definitions that hold one, and their callers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from dllint.analysis.process_settings import combined
from dllint.analysis.sinks import RootKind
from dllint.domains.process_settings import ProcessSettings
from dllint.engine.plan import scanning
from dllint.engine.plan.scanning import Address, ClassCandidate, FunctionCandidate, Outline, Scan
from dllint.engine.queries.engine import QueryEngine
from dllint.graphs import closure
from dllint.index.reads import PLAN
from dllint.syntax.limits import on_deep_stack
from dllint.syntax.outline import address_order


class PlannedRoot(NamedTuple):
    # Empty for a script.
    address: str
    kind: RootKind
    # Those of wave 0 always run. A later one runs only if no earlier wave has reached its sinks.
    wave: int


@dataclass
class Plan:
    # By file.
    roots: dict[str, list[PlannedRoot]]
    # The addresses of the definitions that calls are always followed into.
    relevant: dict[str, set[str]]
    process_settings: ProcessSettings
    # The names of the project's own loader classes.
    loader_classes: list[str]


class _Wanted(NamedTuple):
    """A definition whose users are looked for."""

    place: Address
    name: str
    only_subclasses: bool = False
    # A class that matters however it is used, such as a data module.
    is_whole: bool = False
    # It leads to a loader or a pipeline, and not only to a use of a model.
    is_of_data: bool = True

    @property
    def reach(self) -> tuple[bool, bool]:
        return not self.only_subclasses, self.is_of_data


def make_plan(queries: QueryEngine) -> Plan:
    paths = queries.readable
    scans = dict(zip(paths, queries.ask_each(scanning.scan, ((path, None) for path in paths)), strict=True))
    planner = _Planner(queries)
    planner.start_from(scans)
    plan = Plan(
        planner.roots(),
        planner.relevant,
        combined(
            {path: scan.settings for path, scan in scans.items()},
            _ImportGraph(queries, at_once=False).leading_to,
            _ImportGraph(queries, at_once=True).leading_to,
        ),
        [found.cls.name for scan in scans.values() for found in scan.classes if found.is_loader],
    )
    versions = {PLAN + path: " ".join(sorted(addresses)) for path, addresses in plan.relevant.items()}
    versions[PLAN] = repr(plan.process_settings)
    queries.cache.forget(queries.cache.revise("plan", versions))
    return plan


@dataclass
class _ImportGraph:
    """Who imports whom. It is asked of each file, so processes share the work and an edit redoes little."""

    queries: QueryEngine
    at_once: bool

    def leading_to(self, path: str) -> list[str]:
        return sorted(closure([path], lambda imported: self._importers.get(imported, ())))

    @cached_property
    def _importers(self) -> dict[str, list[str]]:
        paths = self.queries.readable
        answers = self.queries.ask_each(scanning.imports, ((path, self.at_once) for path in paths))
        importers: dict[str, list[str]] = {}
        for path, imported in zip(paths, answers, strict=True):
            for other in imported:
                importers.setdefault(other, []).append(path)
        return importers


class _Planner:
    """Queries about many files are asked from the first thread, since only that can fork."""

    def __init__(self, queries: QueryEngine) -> None:
        self._queries = queries
        self.relevant: dict[str, set[str]] = {}
        # The roots that always run, and the functions and classes that do if nothing else reaches them.
        self._certain: set[tuple[Address, RootKind]] = set()
        self._spare: set[Address] = set()
        self._spare_datasets: set[Address] = set()
        # For each definition, those that name it. A class names its methods.
        self._callers: dict[Address, set[Address]] = {}
        self._wanted: dict[Address, _Wanted] = {}
        self._frontier: list[_Wanted] = []
        # For each class, the methods of it and its bases that lead to a sink.
        self._leading: dict[Address, set[str]] = {}
        # The methods that lead to a use of a model.
        self._feeding: set[Address] = set()

    def start_from(self, scans: Mapping[str, Scan]) -> None:
        self._certain.update(((path, ""), "script") for path, scan in scans.items() if scan.is_a_script)
        classes = [found for scan in scans.values() for found in scan.classes]
        functions = [found for scan in scans.values() for found in scan.functions]
        on_cpu = self._in_cpu_programs([found.cls for found in classes if found.below_forward])
        on_deep_stack(partial(self._add_candidates, classes, functions, on_cpu))
        self._add_users_of_weights(functions)
        while self._frontier:
            frontier, self._frontier = {wanted.place: wanted for wanted in self._frontier}, []
            uses = self._users({place: wanted.name for place, wanted in frontier.items()})
            on_deep_stack(partial(self._add_users, [(frontier[target], user) for target, user in uses]))

    def _add_users_of_weights(self, functions: list[FunctionCandidate]) -> None:
        loading = {
            own.parent or own.place: own.top_name for own, _, loads_weights in functions if loads_weights
        }
        uses = [(target, user) for target, user in self._users(loading) if user.kind == "def"]
        are_fed = self._queries.ask_each(scanning.reads_an_input, (user.place for _, user in uses))
        fed = [use for use, is_fed in zip(uses, are_fed, strict=True) if is_fed]
        on_deep_stack(partial(self._add_inference, fed))

    def roots(self) -> dict[str, list[PlannedRoot]]:
        waves = dict.fromkeys(self._certain, 0)
        depths = _depths(self._callers, self._spare)
        for place in self._spare:
            waves.setdefault((place, "function"), depths[place])
        waves.update(((place, "dataset"), 1) for place in self._spare_datasets)
        roots: dict[str, list[PlannedRoot]] = {}
        for ((path, address), kind), wave in waves.items():
            roots.setdefault(path, []).append(PlannedRoot(address, kind, wave))
        return {path: sorted(roots[path], key=_scripts_first, reverse=True) for path in sorted(roots)}

    def _users(self, names: Mapping[Address, str]) -> list[tuple[Address, Outline]]:
        """Each of these definitions, with each definition that names it."""
        mentions = self._queries.mentions(names.values())
        answers = self._queries.ask_each(scanning.uses, mentions)
        return [(target, user) for uses in answers for target, user in uses if target in names]

    def _in_cpu_programs(self, models: list[Outline]) -> set[Address]:
        """The models that only programs use, where neither they nor those programs name a device."""
        users = {model.place: [model] if model.is_in_a_program else [] for model in models}
        in_libraries = {model.place: model.name for model in models if not model.is_in_a_program}
        for target, user in self._users(in_libraries):
            users[target].append(user)
        on_cpu = set()
        for place, found in users.items():
            if found and all(user.is_in_a_program for user in found):
                paths = (place[0], *(user.path for user in found))
                if not any(self._queries.ask(scanning.may_name_a_device, path, None) for path in paths):
                    on_cpu.add(place)
        return on_cpu

    def _follow(self, place: Address) -> None:
        self.relevant.setdefault(place[0], set()).add(place[1])

    def _want(self, wanted: _Wanted) -> None:
        known = self._wanted.get(wanted.place)
        if known is None or known.reach < wanted.reach:
            self._wanted[wanted.place] = wanted
            self._frontier.append(wanted)

    def _add_candidates(
        self, classes: list[ClassCandidate], functions: list[FunctionCandidate], on_cpu: set[Address]
    ) -> None:
        for cls, kinds, below_forward, is_loader in classes:
            for kind in kinds:
                if kind != "forward" or cls.place not in on_cpu:
                    self._add_class(cls, kind, below_forward)
            if is_loader:
                self._want(_Wanted(cls.place, cls.name))
                for constructor in self._constructors(cls):
                    self._add_builder(constructor)
        for function, purpose, _ in functions:
            if purpose == "builds data":
                self._add_builder(function)
            elif purpose == "feeds a model":
                self._add(function, is_of_data=False)
                self._run_if_public(function)
            elif purpose == "stands alone":
                self._follow(function.place)
                self._spare.add(function.place)
                self._run_if_public(function)

    def _add_class(self, cls: Outline, kind: RootKind, below_forward: list[str]) -> None:
        if kind == "dataset" and cls.is_in_a_program:
            self._spare_datasets.add(cls.place)
        else:
            self._certain.add((cls.place, kind))
        if kind == "forward":
            for address in below_forward:
                self._follow((cls.path, address))
        elif kind in ("dataset", "data-module"):
            self._want(_Wanted(cls.place, cls.name, only_subclasses=kind == "dataset", is_whole=True))

    def _add_builder(self, function: Outline) -> None:
        self._add(function)
        self._run_if_public(function)

    def _run_if_public(self, function: Outline) -> None:
        """A library's public function may be given anything, whatever the project's own programs give it."""
        is_public = not (function.is_private or function.is_in_a_program)
        if is_public and function.place in self._spare:
            self._certain.add((function.place, "function"))

    def _constructors(self, cls: Outline) -> list[Outline]:
        return self._queries.ask(scanning.constructors, *cls.place)

    def _add_inference(self, uses: Iterable[tuple[Address, Outline]]) -> None:
        """Plans the functions that read an input, and call what loads a model's weights."""
        for loading, user in uses:
            self._add(user, is_of_data=False)
            self._follow(loading)

    def _add(self, function: Outline, callee: Address | None = None, *, is_of_data: bool = True) -> None:
        """Plans a function that holds a sink, or that calls what leads to one."""
        self._follow(function.place)
        if callee is not None:
            self._callers.setdefault(callee, set()).add(function.place)
        if not function.is_run_with_its_class:
            self._spare.add(function.place)
        if function.parent is None:
            self._want(_Wanted(function.place, function.name, is_of_data=is_of_data))
        elif is_of_data:
            self._want(_Wanted(function.top, function.top_name, function.only_prepares_samples))
            self._callers.setdefault(function.place, set()).add(function.parent)
            self._add_leading(function.parent, function.name, function.place)
        elif function.place not in self._feeding:
            # What an object does with its own model shows without the code that made the object.
            self._feeding.add(function.place)
            for caller in self._methods_naming(function.parent, function.name):
                self._add(caller, function.place, is_of_data=False)

    def _add_leading(self, cls: Address, name: str, method: Address) -> None:
        """Plans a method that leads to a sink, and with it the class's other methods that name it."""
        if name in self._leading.setdefault(cls, set()):
            return
        self._leading[cls].add(name)
        for caller in self._methods_naming(cls, name):
            self._add(caller, method)

    def _methods_naming(self, cls: Address, name: str) -> list[Outline]:
        if name == "__init__":
            return []
        return self._queries.ask(scanning.methods_naming, cls[0], (cls[1], name))

    def _add_users(self, uses: Iterable[tuple[_Wanted, Outline]]) -> None:
        for wanted, user in uses:
            if user.kind == "class":
                self._add_subclass(user, wanted)
            elif wanted.only_subclasses or user.place == wanted.place or not self._may_reach(user, wanted):
                continue
            elif user.kind == "def":
                self._add(user, wanted.place, is_of_data=wanted.is_of_data)
            elif user.parent is None:
                self._certain.add(((user.path, ""), "script"))

    def _may_reach(self, user: Outline, wanted: _Wanted) -> bool:
        """A class leads to a sink only through some of its methods, so its user must call one."""
        leading = self._leading.get(wanted.place)
        if not leading or wanted.is_whole or any(name.startswith("__") for name in leading):
            return True
        return self._queries.ask(scanning.names_a_member, user.path, (user.address, sorted(leading)))

    def _add_subclass(self, cls: Outline, base: _Wanted) -> None:
        self._want(base._replace(place=cls.place, name=cls.name))
        self._callers.setdefault(base.place, set()).add(cls.place)
        leading = sorted(self._leading.get(base.place, ()))
        for name in leading:
            self._add_leading(cls.place, name, base.place)
        if "__init__" in leading:
            for constructor in self._constructors(cls):
                self._follow(constructor.place)


def _depths(callers: Mapping[Address, set[Address]], functions: set[Address]) -> dict[Address, int]:
    """For each function, how many stand on the longest way down to it. A cycle is cut where it is met."""
    depths: dict[Address, int] = {}
    for start in sorted(functions):
        depths.setdefault(start, 0)
        way = [] if depths[start] else [(start, iter(sorted(callers.get(start, ()))))]
        while way:
            place, rest = way[-1]
            if (caller := next((found for found in rest if found not in depths), None)) is not None:
                depths[caller] = 0
                way.append((caller, iter(sorted(callers.get(caller, ())))))
                continue
            above = max((depths[found] for found in callers.get(place, ())), default=0)
            depths[place] = above + (place in functions)
            way.pop()
    return depths


def _scripts_first(root: PlannedRoot) -> tuple[bool, list[int], str]:
    return root.kind == "script", address_order(root.address), root.kind
