"""Chooses the roots: definitions that hold a trigger, and those that use them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from dllint.analysis.survey import survey_of
from dllint.analysis.triggers import RootKind
from dllint.domains import hints
from dllint.domains.survey import EVALUATING, Survey
from dllint.engine import scanning
from dllint.engine.inquiry import Inquiry
from dllint.engine.scanning import Trait, Trigger
from dllint.index.reads import PLAN
from dllint.syntax.limits import on_deep_stack
from dllint.syntax.outline import Kind, address_order, piece_key

_MAX_LEVELS = 3
_MAX_CALLERS = 8
_IS_TEST = re.compile(r"(?:^|[/\\_])tests?[/\\_.]")

# A file, and the address of a piece in it.
_Place = tuple[str, str]


class PlannedRoot(NamedTuple):
    # Empty for a script.
    address: str
    kind: RootKind
    # Its distance from a trigger. A far one need not run if a caller has run it.
    level: int


@dataclass
class Plan:
    # By file, callers first.
    roots: dict[str, list[PlannedRoot]]
    # The addresses of the pieces that calls are always followed into.
    relevant: dict[str, set[str]]
    survey: Survey
    # The names of the project's own.
    loader_classes: list[str]
    # By the key of each definition that has callers past a limit: the reason, and the keys of those.
    unrun_callers: dict[str, tuple[str, list[str]]]


class _Piece(NamedTuple):
    path: str
    address: str
    kind: Kind
    name: str
    top_name: str
    traits: int

    @property
    def place(self) -> _Place:
        return self.path, self.address

    @property
    def parent(self) -> _Place | None:
        return (self.path, self.address.rpartition(".")[0]) if "." in self.address else None

    @property
    def top(self) -> _Place:
        return self.path, self.address.partition(".")[0]

    def has(self, trait: Trait) -> bool:
        return bool(self.traits & trait.value)


class _Wanted(NamedTuple):
    """A definition whose users are looked for."""

    place: _Place
    name: str
    level: int
    # Whether its users are roots too, or only lead to it from a script.
    makes_roots: bool = True
    only_subclasses: bool = False
    # A class that matters however it is used, such as a data module.
    is_whole: bool = False


def make_plan(inquiry: Inquiry) -> Plan:
    paths = inquiry.readable
    scans = dict(zip(paths, inquiry.ask_each(scanning.scan, ((path, None) for path in paths)), strict=True))
    triggers = [(_Piece(path, *found["row"]), found) for path in paths for found in scans[path]["triggers"]]
    planner = _Planner(inquiry)
    planner.start_from(triggers)
    plan = Plan(
        {path: _callers_first(found) for path, found in sorted(planner.roots.items())},
        planner.relevant,
        survey_of({path: scan["survey"] for path, scan in scans.items()}),
        [piece.name for piece, trigger in triggers if trigger.get("is_loader")],
        planner.unrun_callers(),
    )
    versions = {PLAN + path: " ".join(sorted(addresses)) for path, addresses in plan.relevant.items()}
    versions[PLAN] = repr(replace(plan.survey, evaluating_methods=()))
    versions[EVALUATING] = " ".join(plan.survey.evaluating_methods)
    inquiry.memory.forget(inquiry.memory.revise("plan", versions))
    return plan


class _Planner:
    """Questions about many files are asked from the first thread, since only that can fork."""

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self.roots: dict[str, dict[tuple[str, RootKind], int]] = {}
        self.relevant: dict[str, set[str]] = {}
        self._wanted: dict[_Place, _Wanted] = {}
        self._frontier: list[_Wanted] = []
        # For each class, the methods of it and its bases that lead to a trigger.
        self._leading: dict[_Place, set[str]] = {}
        self._past_limit: dict[_Wanted, list[_Piece]] = {}

    def start_from(self, triggers: list[tuple[_Piece, Trigger]]) -> None:
        on_cpu = self._in_cpu_programs([piece for piece, trigger in triggers if trigger.get("below_forward")])
        on_deep_stack(partial(self._add_triggers, triggers, on_cpu))
        loading = {p.parent or p.place: p.top_name for p, trigger in triggers if trigger.get("loads_weights")}
        uses = [(target, user) for target, user in self._users(loading) if user.kind != "class"]
        are_fed = self._inquiry.ask_each(scanning.reads_an_input, (user.place for _, user in uses))
        fed = [use for use, is_fed in zip(uses, are_fed, strict=True) if is_fed]
        on_deep_stack(partial(self._add_inference, fed))
        while self._frontier:
            frontier, self._frontier = {wanted.place: wanted for wanted in self._frontier}, []
            uses = self._users({place: wanted.name for place, wanted in frontier.items()})
            on_deep_stack(partial(self._add_users, [(frontier[target], user) for target, user in uses]))

    def unrun_callers(self) -> dict[str, tuple[str, list[str]]]:
        found = {}
        for wanted, users in self._past_limit.items():
            if wanted.level < _MAX_LEVELS:
                reason = f"`{wanted.name}` has more callers than the limit of {_MAX_CALLERS}"
            else:
                reason = f"the callers of `{wanted.name}` are past the limit of {_MAX_LEVELS} calls from it"
            unrun = [piece_key(*user.place) for user in users if not self._is_root(user)]
            found[piece_key(*wanted.place)] = (reason, unrun)
        return found

    def _is_root(self, function: _Piece) -> bool:
        return (function.address, "function") in self.roots.get(function.path, ())

    def _users(self, names: Mapping[_Place, str]) -> list[tuple[_Place, _Piece]]:
        """Each of these definitions, with each piece that names it."""
        mentions = self._inquiry.mentions(names.values())
        answers = self._inquiry.ask_each(scanning.uses, mentions)
        return [
            ((home, address), _Piece(path, *row))
            for (path, _), uses in zip(mentions, answers, strict=True)
            for home, address, row in uses
            if (home, address) in names
        ]

    def _in_cpu_programs(self, models: list[_Piece]) -> set[_Place]:
        """Those that are part of programs alone, where the programs name no device."""
        users = {model.place: [model] * model.has(Trait.IN_A_PROGRAM) for model in models}
        for target, user in self._users({m.place: m.name for m in models if not m.has(Trait.IN_A_PROGRAM)}):
            users[target].append(user)
        return {
            place
            for place, found in users.items()
            if found
            and all(user.has(Trait.IN_A_PROGRAM) for user in found)
            and not any(
                self._inquiry.ask(scanning.may_name_a_device, path, None)
                for path in (place[0], *(user.path for user in found))
            )
        }

    def _root(self, place: _Place, kind: RootKind, level: int = 0) -> None:
        levels = self.roots.setdefault(place[0], {})
        key = ("" if kind == "script" else place[1], kind)
        levels[key] = min(level, levels.get(key, level))

    def _follow(self, place: _Place) -> None:
        self.relevant.setdefault(place[0], set()).add(place[1])

    def _want(self, wanted: _Wanted) -> None:
        known = self._wanted.get(wanted.place)
        strength = (not wanted.only_subclasses, wanted.makes_roots)
        if known is None or (not known.only_subclasses, known.makes_roots) < strength:
            self._wanted[wanted.place] = wanted
            self._frontier.append(wanted)

    def _add_triggers(self, triggers: list[tuple[_Piece, Trigger]], on_cpu: set[_Place]) -> None:
        for piece, trigger in triggers:
            wanted = partial(_Wanted, piece.place, piece.name)
            for kind, level in trigger["roots"]:
                if kind == "forward" and piece.place in on_cpu:
                    continue
                self._root(piece.place, kind, level)
                if kind == "forward":
                    for address in trigger["below_forward"]:
                        self._follow((piece.path, address))
                    self._want(wanted(_MAX_LEVELS, makes_roots=False, is_whole=True))
                elif kind in ("dataset", "data-module"):
                    self._want(wanted(0, only_subclasses=kind == "dataset", is_whole=True))
            for level, is_root in trigger.get("leads", ()):
                self._add(piece, level, is_root=is_root)
            if trigger.get("is_config"):
                self._want(wanted(1, makes_roots=False, is_whole=True))
            if trigger.get("is_loader"):
                self._want(wanted(0))
                for constructor in self._constructors(piece):
                    self._add(constructor, 0, is_root=True)

    def _constructors(self, cls: _Piece) -> list[_Piece]:
        return [_Piece(cls.path, *row) for row in self._inquiry.ask(scanning.constructors, *cls.place)]

    def _add_inference(self, uses: Iterable[tuple[_Place, _Piece]]) -> None:
        """Code that reads an input, and calls what loads a model's weights."""
        for loading, user in uses:
            if user.name:
                self._add(user, 2, is_root=True)
            elif user.parent is None:
                self._root(user.place, "script")
            self._follow(loading)

    def _add(self, piece: _Piece, level: int, *, is_root: bool) -> None:
        """A function or method that holds a trigger, or is `level` calls from one."""
        self._follow(piece.place)
        if is_root and not piece.has(Trait.RUN_WITH_ITS_CLASS):
            self._root(piece.place, "function", 0 if piece.has(Trait.TAKES_WORKERS) else level)
        only_subclasses = level == 0 and piece.has(Trait.ONLY_PREPARES_SAMPLES)
        self._want(_Wanted(piece.top, piece.top_name, level, is_root, only_subclasses))
        if piece.parent is not None:
            self._add_leading(piece.parent, piece.name, level, is_root=is_root)

    def _add_leading(self, cls: _Place, name: str, level: int, *, is_root: bool) -> None:
        """A method that leads to a trigger, and with it the class's other methods that name it."""
        if name not in self._leading.setdefault(cls, set()):
            self._leading[cls].add(name)
            is_root = is_root and name != "__init__" and level < _MAX_LEVELS
            for row in self._inquiry.ask(scanning.methods_naming, cls[0], (cls[1], name)):
                self._add(_Piece(cls[0], *row), level + 1, is_root=is_root)

    def _add_users(self, uses: Iterable[tuple[_Wanted, _Piece]]) -> None:
        callers: dict[_Wanted, list[_Piece]] = {}
        for wanted, user in uses:
            if user.kind == "class":
                self._add_subclass(user, wanted)
            elif wanted.only_subclasses or not self._may_reach(user, wanted):
                continue
            elif user.kind == "statement" and user.parent is None:
                self._root(user.place, "script")
            elif user.kind == "def" and user.place != wanted.place:
                callers.setdefault(wanted, []).append(user)
        relative = self._inquiry.project.relative
        for wanted, users in callers.items():
            if len(users) > 1:
                users.sort(key=lambda user: bool(_IS_TEST.search(relative(user.path))))
            for position, user in enumerate(users):
                is_near = wanted.level < _MAX_LEVELS or hints.is_entry_point(user.name)
                if is_near and position < _MAX_CALLERS:
                    self._add(user, wanted.level + 1, is_root=wanted.makes_roots)
                elif wanted.makes_roots:
                    self._past_limit.setdefault(wanted, []).append(user)

    def _may_reach(self, user: _Piece, wanted: _Wanted) -> bool:
        """A class leads to a trigger only through some of its methods, so its user must call one."""
        leading = self._leading.get(wanted.place)
        if not leading or wanted.is_whole or any(name.startswith("__") for name in leading):
            return True
        return self._inquiry.ask(scanning.names_a_member, user.path, (user.address, sorted(leading)))

    def _add_subclass(self, cls: _Piece, base: _Wanted) -> None:
        self._want(base._replace(place=cls.place, name=cls.name))
        leading = sorted(self._leading.get(base.place, ()))
        for name in leading:
            self._add_leading(cls.place, name, base.level + 1, is_root=base.makes_roots)
        for constructor in self._constructors(cls) if "__init__" in leading else ():
            self._follow(constructor.place)


def _callers_first(levels: dict[tuple[str, RootKind], int]) -> list[PlannedRoot]:
    roots = [
        PlannedRoot(address, kind, level)
        for (address, kind), level in sorted(levels.items())
        if kind != "devices" or (address, "function") not in levels
    ]
    roots.sort(
        key=lambda root: (root.kind == "script", root.level, address_order(root.address)), reverse=True
    )
    return roots
