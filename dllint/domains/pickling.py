"""What pickle does with the things that a loader sends to a worker."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from dllint.domains import access, hints
from dllint.domains.access import AccessPath
from dllint.domains.arrays import Array
from dllint.domains.data import datasets
from dllint.domains.facts import FailureKind, Holder, PickleFailure, SentArgument
from dllint.domains.handles import HANDLE, IS_CLOSED, Handle
from dllint.domains.images.pipelines import Step
from dllint.domains.loaders import LOADER
from dllint.domains.models import Model
from dllint.flow import attributes, callables, calls, decorating, iteration, scopes
from dllint.flow.containers import IS_PRUNED
from dllint.flow.core import limits
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    TRUE,
    Arguments,
    Choice,
    Class,
    Const,
    External,
    Function,
    Gap,
    Items,
    Method,
    Object,
    ProjectModule,
    Symbol,
    Table,
    Value,
    gap_of,
    is_none,
)
from dllint.flow.intrinsics import wrappers
from dllint.flow.intrinsics.python import IS_STARTED
from dllint.flow.intrinsics.wrappers import IMITATES, WRAPPED
from dllint.flow.modules import deferred, installed
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

_MAX_DEPTH = 14
_MAX_OBJECTS = 1500
# An object that is reached under several guards is walked again for each, up to this.
_MAX_VISITS = 4
_SUBMODULES = {
    *("numpy.random", "numpy.linalg", "numpy.fft", "os.path", "PIL.Image", "matplotlib.pyplot", "torch.nn"),
    *("torch.nn.functional", "torch.cuda", "torch.random", "torch.distributed", "torchaudio.functional"),
    *("torchvision.transforms", "torchvision.transforms.functional", "torchvision.transforms.v2"),
}
_STREAMS = {"sys.stdout", "sys.stderr", "sys.stdin"}
_CUSTOM_REDUCTION = ("__reduce__", "__reduce_ex__")


@dataclass(frozen=True)
class _Way:
    """How a value was reached."""

    path: str
    access: AccessPath
    holders: tuple[Holder, ...] = ()
    within: tuple[Value, ...] = ()
    is_certain: bool = True
    in_transform: bool = False
    # Only callables and the project's own objects are taken to be kept by a constructor that was not read.
    only_callables: bool = False
    only_on: Guard = ALWAYS


# When code reads an attribute that an `_Empty` instance lacks.
_MISSES = Slot[Guard]()


class _Empty(Behaviour):
    """An instance as a worker has it, before its state is set."""

    is_tracked = True

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        # Inside `try`, the handler may be what ends the recursion.
        is_tried = m.frame.function is not None and "try" in callables.words_of(m.frame.function)
        if (
            not is_tried
            and not name.startswith("__")
            and m.frame.function
            and m.frame.function.name == "__getattr__"
        ):
            target.memo[_MISSES] = target.memo.get(_MISSES, NEVER) | m.guard
        return None


class Pickler:
    """Walks values as pickle would. Use it inside a sandbox: it runs `__getstate__`."""

    def __init__(self, m: Machine, node: Node, *, has_a_loader: bool = True) -> None:
        self.m = m
        self._has_a_loader = has_a_loader
        self.node = node
        self.failures: list[PickleFailure] = []
        self.classes: dict[Definition | Node, None] = {}
        # Each path at which the walk met something that it could not see into, with the reason.
        self.gaps: dict[Gap, str] = {}
        self._argument: SentArgument = "dataset"
        self._is_a_part = False
        self._seen: dict[Value, list[Guard]] = {}
        self._reading = deferred.DeferredCalls(m)
        self._start = m.guard
        # What has been looked into for the sake of a gap, and whether that settled the gap.
        self._sources: dict[Value, bool] = {}

    def send(self, argument: SentArgument, value: Value, besides: Collection[Value] = ()) -> None:
        """With `besides`, the value is a part of what those hold, and may be plain data."""
        self._argument, self._seen = argument, {known: [ALWAYS] for known in besides}
        self._is_a_part = bool(besides)
        self._walk(value, _Way(argument, AccessPath(argument)))

    def note_classes(self, dataset: Value) -> None:
        """Notes the classes of a dataset whose loader has no workers, and so sends nothing."""
        for _, member, _ in datasets.members(self.m, dataset):
            self._note_class(member)
            attributes.initialise(member)
            for held in calls.reachable_nearby(self.m, list(member.attributes.values())):
                self._note_class(held)

    def _note_class(self, value: Object) -> None:
        for cls in callables.own_classes(self.m, value.cls):
            if (definition := cls.definition or cls.node) and not installed.defines(cls):
                self.classes[definition] = None

    def _walk(self, value: Value, way: _Way) -> None:
        m = self.m
        if limit := self._limit_at(way):
            self._give_up(way, Gap(limit, None))
            return
        for guard, alternative in m.alternatives(value):
            if isinstance(alternative, Const) or alternative is MISSING:
                continue
            visits = self._seen.setdefault(alternative, [])
            if any(guard.implies(earlier) for earlier in visits):
                continue
            if len(visits) == _MAX_VISITS:
                if alternative in self._sources or not self._is_sound_everywhere(alternative, way):
                    self._give_up(
                        way, Gap(f"it is reached in more ways than the limit of {_MAX_VISITS}", None)
                    )
                continue
            visits.append(guard)
            with m.under(guard):
                self._visit(alternative, replace(way, within=(*way.within, alternative)))

    def _limit_at(self, way: _Way) -> str | None:
        if len(way.holders) > _MAX_DEPTH:
            return f"it lies deeper than the limit of {_MAX_DEPTH} objects"
        if len(self._seen) > _MAX_OBJECTS:
            return f"it is past the limit of {_MAX_OBJECTS:,} objects"
        # A dataset that is dear to walk must not hide what `collate_fn` itself is.
        if way.holders and self.m.budget.left < self.m.reserve // 10:
            return "the analysis ran out of steps"
        return None

    def _give_up(self, way: _Way, gap: Gap | None) -> None:
        if gap is None:
            return
        for own in (gap, *gap.others):
            if own.source is None or not self._gives_only_what_pickles(own.source, way):
                self.gaps.setdefault(own, way.access.text)

    def _gives_only_what_pickles(self, source: Value, way: _Way) -> bool:
        """Whether a source is a list whose items all pickle, or a call that proves to give plain data."""
        if source not in self._sources:
            self._sources[source] = False
            if isinstance(source, Items):
                self._sources[source] = self._is_sound(source, way)
            elif isinstance(source, Object) and (read := self._reading.value_of(source)):
                self._sources[source] = limits.is_plain_data(read)
        return self._sources[source]

    def _is_sound_everywhere(self, value: Value, way: _Way) -> bool:
        self._sources[value] = False
        if is_sound := self._is_sound(value, way):
            self._seen[value] = [ALWAYS]
        return is_sound

    def _is_sound(self, value: Value, way: _Way) -> bool:
        """Whether all that a value holds is known to pickle, under any condition. Nothing is reported."""
        before = self.failures, self.gaps, self._seen
        self.failures, self.gaps, self._seen = [], {}, {}
        try:
            with self.m.under(self._start & getattr(value, "born", ALWAYS)):
                self._walk(value, way)
            return not self.failures and not self.gaps
        finally:
            self.failures, self.gaps, self._seen = before

    def _report(
        self,
        kind: FailureKind,
        value: Value,
        node: Node | None,
        description: str,
        way: _Way,
        is_dataset_class: bool = False,
    ) -> None:
        if not self.m.guard.meets(getattr(value, "born", ALWAYS)):
            # Only a simplified condition leads to the value: it is made on another path than this one.
            return
        if installed.is_installed(node) and self._rests_on_a_guess(value):
            self._give_up(
                way, Gap(f"it may be {description}, by a test in its package that is not known", node)
            )
            return
        stored = next((h.stored_at or h.made_at for h in reversed(way.holders)), None)
        self.failures.append(
            PickleFailure(
                kind,
                node or stored or self.node,
                getattr(value, "stack", ()),
                self.m.guard & way.only_on,
                description,
                self._argument,
                way.path,
                way.access,
                way.holders,
                value,
                getattr(value, "type_name", ""),
                way.is_certain,
                way.in_transform,
                fails_everywhere=way.only_on is ALWAYS,
                is_dataset_class=is_dataset_class,
                within=way.within,
            )
        )

    def _rests_on_a_guess(self, made: Value) -> bool:
        """A package serves many kinds of argument, and most of its branches are for others than these."""
        return (self.m.guard & getattr(made, "born", ALWAYS)).given(self._start).rests_on_data

    def _visit(self, value: Value, way: _Way) -> None:
        if isinstance(value, Function):
            self._function(value, way)
        elif isinstance(value, Class):
            self._class(value, f"the class `{value.name}`", way)
        elif isinstance(value, Method):
            self._method(value, way)
        elif isinstance(value, Object):
            self._object(value, way)
        elif way.only_callables:
            return
        elif isinstance(value, ProjectModule) or (
            isinstance(value, External) and _is_module(self.m, value.name)
        ):
            named = f"the module `{value.name}`" if isinstance(value, External) else "a module"
            self._report("module", value, None, named, way)
        elif isinstance(value, External) and value.name in _STREAMS:
            self._report("handle", value, None, f"the open file `{value.name}`", way)
        elif isinstance(value, External) and not self._is_known(value.name):
            self._library_name(value.name, way)

    def _library_name(self, name: str, way: _Way) -> None:
        source = installed.source_of(self.m, name, self.node)
        if source is None:
            self._give_up(way, Gap(f"dllint does not know whether `{name}` can be pickled", None))
        else:
            self._walk(source, way)

    def _is_known(self, name: str) -> bool:
        knowledge = self.m.knowledge
        return name.startswith("builtins.") or bool(
            knowledge.callables.get(name)
            or knowledge.gives_data.get(name)
            or name.startswith(("torch.", "cv2.", "sys.maxsize", "sys.float_info"))
        )

    def _function(self, function: Function, way: _Way) -> None:
        m = self.m
        node = callables.function_node(m, function) if function.definition is None else None
        if node is not None and node.name is None:
            self._report("lambda", function, node, "a lambda", way)
        elif (
            function.is_local and not self._is_declared_global(function) and not self._is_disguised(function)
        ):
            described = f"the nested function `{function.name}`"
            if original := function.memo.get(decorating.REPLACES):
                described = (
                    f"the nested `{function.name}` that a decorator puts in place of `{original.name}`"
                )
            self._report("local-function", function, function.origin, described, way)
        elif self._is_rebound(function):
            callables.function_node(m, function)
            described = f"the function `{function.name}` under a name that is bound again"
            self._report("renamed", function, function.origin, described, way)
        else:
            self._unimportable(function, f"the function `{function.name}`", way)

    def _is_declared_global(self, made: Function | Class) -> bool:
        return made.name in made.scope.declared

    def _is_disguised(self, wrapper: Function) -> bool:
        """Whether a wrapper has replaced a function that pickle can find, and has taken its name."""
        original = wrapper.memo.get(decorating.REPLACES)
        imitated = wrapper.state.get(IMITATES)
        if original is None and isinstance(imitated, Function) and self._is_bound_to(imitated, wrapper):
            original = imitated
        is_named_so = imitated is not None or "__qualname__" in wrapper.attributes
        return original is not None and not original.is_local and is_named_so

    def _current(self, made: Function | Class) -> list[Value]:
        """What a module-level definition's name now means."""
        scope = made.scope.parent if isinstance(made, Class) else made.scope
        if scope is None or scope.kind != "module" or scope.module.document.is_notebook:
            return []
        return self.m.possible_values(scopes.own_variable(self.m, scope, made.name))

    def _is_bound_to(self, made: Function, value: Value) -> bool:
        return value in self._current(made)

    def _is_rebound(self, made: Function | Class) -> bool:
        """Whether a definition's name now means something else, which pickle checks."""
        current = self._current(made)
        are_others = all(
            isinstance(found, Object) and not isinstance(found, Symbol) and found is not made
            for found in current
        )
        # A root's class is made afresh where the module has bound its name again.
        is_twin = any(isinstance(found, Class) and found.definition is made.definition for found in current)
        return bool(current) and are_others and not is_twin and self._has_a_loader

    def _unimportable(self, made: Function | Class, described: str, way: _Way) -> None:
        m = self.m
        is_notebook = made.scope.module.document.is_notebook
        if not is_notebook and not (made.born.implies(m.is_main) and made.definition is None):
            return
        if isinstance(made, Function):
            callables.function_node(m, made)
        else:
            callables.class_node(m, made)
        self._report("notebook" if is_notebook else "main-guard", made, made.origin, described, way)

    def _class(self, cls: Class, described: str, way: _Way, *, is_dataset: bool = False) -> None:
        if cls.is_local and not (cls.scope.parent and cls.name in cls.scope.parent.declared):
            self._report("local-class", cls, cls.origin, described, way, is_dataset_class=is_dataset)
        elif self._is_rebound(cls):
            callables.class_node(self.m, cls)
            at = cls.scope.top.targets.get(cls.name) or cls.origin
            self._report(
                "renamed",
                cls,
                at,
                f"{described}, a class whose name is bound again",
                way,
                is_dataset_class=is_dataset,
            )
        else:
            self._unimportable(cls, described, way)

    def _method(self, method: Method, way: _Way) -> None:
        function = method.function
        if function.name.startswith("__") and not function.name.endswith("__"):
            callables.function_node(self.m, function)
            self._report("private-method", function, function.origin, f"the method `{function.name}`", way)
        self._note_override(method.receiver, function.name, function, way)
        holders = (*way.holders, Holder(method.origin, None, None))
        onward = replace(way, path=f"{way.path}.__self__", access=way.access.then(".__self__"))
        self._walk(method.receiver, replace(onward, holders=holders))

    def _note_override(self, receiver: Value, name: str, meant: Value, way: _Way) -> None:
        """A bound method is stored by its name, so one from `super()` comes back as the override."""
        own = callables.method_of(self.m, receiver, name) if isinstance(receiver, Object) else None
        if own is not None and own is not meant and own.name == name:
            self._give_up(way, Gap(f"a worker gets the class's own `{name}` in its place", meant.origin))

    def _object(self, value: Object, way: _Way) -> None:
        handle = value.memo.get(HANDLE, value.behaviour)
        if isinstance(handle, Handle) and not way.only_callables:
            self._handle(value, handle, way)
        elif isinstance(value, Array) and value.traits.has_history and not way.only_callables:
            self._report("handle", value, value.origin, "a tensor that is part of an autograd graph", way)
        elif isinstance(value, iteration.Iterator):
            self._iterator(value, way)
        elif value.behaviour is wrappers.WRAPPER and WRAPPED in value.state:
            self._cached(value, way)
        elif (read := self._reading.value_of(value)) is not None:
            self._walk(read, way)
        elif value.cls is not None:
            self._instance(value, value.cls, replace(way, only_callables=False))
        else:
            self._other_object(value, way)

    def _handle(self, value: Object, handle: Handle, way: _Way) -> None:
        m = self.m
        if handle.picklable_once_closed:
            m.guard &= ~m.when(value.state.get(IS_CLOSED, MISSING), lambda closed: closed is TRUE)
        if m.guard.possible:
            only_on = handle.only_on(m.platform) if handle.only_on else ALWAYS
            self._report("handle", value, value.origin, handle.description, replace(way, only_on=only_on))

    def _other_object(self, value: Object, way: _Way) -> None:
        """Walks a container, an unknown or a library's object."""
        if isinstance(value, Symbol) and value.parent:
            self._note_override(*value.parent, value, way)
        if value.gap:
            self._give_up(way, value.gap)
        elif isinstance(value, Symbol) and not way.holders and not value.type_name and not self._is_a_part:
            self._give_up(way, Gap("its value is not known", value.origin))
        attributes.initialise(value)
        self._contents(value, value, way)

    def _iterator(self, value: iteration.Iterator, way: _Way) -> None:
        if way.only_callables:
            return
        if value.type_name == "generator":
            self._report("generator", value, value.origin, "a generator", way)
        elif value.type_name.startswith("dict_"):
            self._report("dict-view", value, value.origin, f"a view of a dict's {value.type_name[5:]}", way)
        elif value.type_name.startswith("itertools."):
            described = f"an `{value.type_name}` object"
            only_on = self.m.platform.python_from(14)
            self._report("handle", value, value.origin, described, replace(way, only_on=only_on))
        elif any(isinstance(source, Object) and LOADER in source.state for source in value.sources):
            self._report("handle", value, value.origin, "a running loader's iterator", way)
        elif not value.state.get(IS_STARTED) or any(isinstance(s, iteration.Iterator) for s in value.sources):
            holders = (*way.holders, Holder(value.origin, None, None))
            for source in value.sources:
                is_view = isinstance(source, iteration.Iterator) and source.type_name.startswith("dict_")
                if not is_view:
                    self._walk(source, replace(way, access=way.access.then(None), holders=holders))

    def _cached(self, value: Object, way: _Way) -> None:
        wrapped = value.state[WRAPPED]
        if isinstance(wrapped, Function) and (wrapped.is_local or wrapped.name == "<lambda>"):
            self._function(wrapped, way)
            return
        is_global = isinstance(wrapped, Function) and wrapped.scope.variables.get(wrapped.name) is value
        if not is_global:
            described = "an `lru_cache` wrapper that goes by another function's name"
            self._report("renamed", value, value.origin, described, way)

    def _instance(self, value: Object, cls: Class, way: _Way) -> None:
        m = self.m
        self._note_class(value)
        if installed.defines(cls) and callables.method_of(m, value, "__new__"):
            self._give_up(way, Gap("its class decides what to make", cls.origin))
            return
        # A dict with attribute access has a `__setattr__` for that alone.
        hooks = _CUSTOM_REDUCTION if isinstance(value, Table) else (*_CUSTOM_REDUCTION, "__setattr__")
        if any(callables.method_of(m, value, name) for name in hooks):
            self._give_up(way, Gap("it decides for itself how it is stored", cls.origin))
            return
        is_dataset = self._argument == "dataset" and (not way.holders or datasets.is_dataset(value))
        self._class(cls, f"an instance of `{cls.name}`", way, is_dataset=is_dataset)
        attributes.initialise(value)
        self._give_up(way, value.gap)
        if callables.unread_base(m, cls):
            way = replace(way, is_certain=False)
        elif forwarder := self._endless_forwarder(value, cls):
            self._report(
                "recursive-getattr", forwarder, forwarder.origin, f"an instance of `{cls.name}`", way
            )
        state = calls.call_special(m, value, "__getstate__", [], self.node)
        if state is None:
            self._contents(value, value, way)
            return
        for guard, alternative in m.alternatives(state):
            with m.under(guard):
                if isinstance(alternative, Items | Table):
                    self._contents(alternative, value, way)
                elif isinstance(alternative, Symbol):
                    self._give_up(
                        way, Gap("the result of its `__getstate__` is not known", alternative.origin)
                    )

    def _endless_forwarder(self, value: Object, cls: Class) -> Function | None:
        """A `__getattr__` that reads a missing attribute when pickle asks the new instance for a hook."""
        m = self.m
        method = callables.method_of(m, value, "__getattr__")
        if (
            method is None
            or callables.method_of(m, value, "__setstate__")
            or isinstance(value.behaviour, Model)
        ):
            return None
        empty = m.new(Object(), _Empty(), self.node)
        empty.cls = cls
        with m.sandbox(m.guard, m.process):
            calls.call(m, method, Arguments(self.node, [empty, Const("__setstate__")]))
            return method if m.guard.implies(empty.memo.get(_MISSES, NEVER)) else None

    def _contents(self, container: Object, owner: Object, way: _Way) -> None:
        """Walks what `container` holds; that is `owner` itself, or the state that stands for it."""
        m = self.m
        if container.state.get(IS_PRUNED) or owner.state.get(IS_PRUNED):
            self._give_up(way, Gap("entries are removed by names that are not known", owner.origin))
            return
        if isinstance(container, Table):
            self._give_up(way, gap_of(container.source))
        class_name = owner.cls.origin if owner.cls and callables.class_node(m, owner.cls) else None
        is_transform = way.in_transform or isinstance(owner.behaviour, Step)

        def onward(step: str, written: str | None, key: object, held: Value) -> _Way:
            return replace(
                way,
                path=way.path + step,
                access=way.access.then(written),
                holders=(*way.holders, _holder(container, owner, class_name, key, held)),
                in_transform=is_transform or bool(hints.TRANSFORM.search(step)),
            )

        for step, written, key, entry in _parts(m, container, owner):
            if _is_mere_data(entry):
                continue
            is_cleared = _is_cleared_last(owner, key)
            for guard, held in m.alternatives(entry):
                # That a value outlives the clearing may be only what a dropped condition makes it seem.
                if is_cleared and not guard.given(m.guard).is_exact:
                    continue
                with m.under(guard):
                    self._walk(held, onward(step, written, key, held))
        if owner.kept is None:
            return
        for name, entry in [*enumerate(owner.kept.positional, 1), *owner.kept.keywords.items()]:
            step = f".{name}" if isinstance(name, str) else f"(argument {name})"
            guessed = onward(step, access.to_argument(name), None, entry)
            self._walk(entry, replace(guessed, is_certain=False, only_callables=True))


def _holder(container: Object, owner: Object, class_name: Node | None, key: object, held: Value) -> Holder:
    if isinstance(owner, Items | Table):
        return Holder(None, class_name, None)
    stores = [*owner.stores.get(key, ()), *container.stores.get(key, ())]
    stored_at = next((node for stored, node, _ in stores if stored is held), None)
    return Holder(owner.origin, class_name, stored_at)


def _is_cleared_last(owner: Object, key: object) -> bool:
    """Whether the last write to an attribute sets it to None or deletes it."""
    stores = owner.stores.get(key)
    if not stores:
        return False
    last, _, _ = stores[-1]
    return is_none(last) or last is MISSING


def _is_mere_data(value: Value) -> bool:
    """Whether a value is plain data, as most of a dataset is. No way to it need then be worked out."""
    if isinstance(value, Choice):
        return all(_is_mere_data(alternative) for _, alternative in value.alternatives)
    if type(value) is Symbol:
        return not (
            value.gap or value.attributes or value.state or value.memo or value.type_name or value.parent
        )
    return isinstance(value, Const) or value is MISSING


def _parts(m: Machine, container: Object, owner: Object) -> Iterator[tuple[str, str | None, object, Value]]:
    """Gives each part with its step in our model, the step that a program would write, and its key."""
    is_state = container is not owner
    for name, value in list(container.attributes.items()):
        yield f".{name}", None if is_state else access.to_attribute(owner, name), name, value
    if isinstance(container, Items):
        steps = access.to_items(container, m.guard)
        for index, ((guard, item), written) in enumerate(zip(container.items, steps, strict=True)):
            step = f"[{index}]" if container.is_exact else "[...]"
            yield step, None if is_state else written, None, m.either(guard, item, MISSING)
    elif isinstance(container, Table) and not container.is_shut:
        for key, value in list(container.entries.items()):
            if is_state:
                yield (
                    f".{key}",
                    access.to_attribute(owner, key) if key in owner.attributes else None,
                    key,
                    value,
                )
            else:
                yield f"[{key!r}]", access.to_entry(key), key, value
        for guard, value in container.loose:
            yield "[...]", None if is_state else access.ANY_ENTRY, None, m.either(guard, value, MISSING)


def _is_module(m: Machine, name: str) -> bool:
    if "." not in name or name in _SUBMODULES:
        return True
    # Only a module can follow a plain `import`.
    imports = (binding for scope in m.modules.values() for binding in scope.module.imports)
    return any(binding.member is None and name == (binding.loads or binding.module) for binding in imports)
