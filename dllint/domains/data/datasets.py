"""Datasets: torch's base classes and wrappers, and the shape that other libraries' datasets share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dllint.domains.arrays import ImageFormat, Traits, new_array
from dllint.domains.arrays.devices import HAS_MOVED_DATA
from dllint.domains.facts import DatasetClass, Mistake, Role, SharedOverwrite, WorkerRun
from dllint.domains.hints import role_of_names
from dllint.flow import callables, calls, containers, iteration, unasked
from dllint.flow.core.conditions import truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.knowledge import Behaviour
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Alternative,
    Arguments,
    Class,
    Const,
    Elements,
    External,
    Function,
    Object,
    Value,
    constant,
    is_none,
)
from dllint.index.patches import may_be_given
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Attribute, FunctionDef, Node

SPLIT = Slot[Role | None]()
SUBSETS = Slot[list[Object]]()
# No unknown `*args` or `**kwargs` went to the dataset's constructor.
HAS_ALL_ARGUMENTS = Slot[bool]()
# What a dataset's outermost constructor was given, by name where that is known.
GIVEN = Slot[dict[str | int, Value]]()
MAY_HOLD_MOVED_DATA = Slot[bool]()
# On a library's dataset that an argument makes a stream: when it is one.
IS_STREAM = Slot[Guard]()
# On the world: the datasets that the main process has made.
DATASETS = Slot[dict[Object, None]]()

_SPECIAL = ("__getitem__", "__getitems__", "__len__", "__iter__")
_UNRELATED = (
    "__init__",
    "__repr__",
    "__str__",
    "__getstate__",
    "__setstate__",
    "__del__",
    "__call__",
    "__add__",
)
_SPLIT_ARGUMENTS = ("split", "mode", "phase", "image_set", "subset", "stage", "set")


class Dataset(Behaviour):
    """`torch.utils.data.Dataset`, which supplies nothing."""

    topic = Topic.DATASET
    is_tracked = True
    supplies: tuple[str, ...] = ()

    @property
    def has_constructor(self) -> bool:  # type: ignore[override]
        return bool(self.supplies)

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None

    def wrapped(self, target: Object) -> list[Alternative]:
        """The datasets whose samples this dataset hands on."""
        return []

    def is_instance(self, target: Object, class_name: str) -> bool | None:
        if class_name == "IterableDataset":
            return isinstance(self, Stream)
        return True if class_name == "Dataset" else None

    def supplies_method(self, name: str) -> bool | None:
        # Only torch's two bare bases are known to have no length.
        is_bare = type(self) in (Dataset, Stream)
        return False if is_bare and name == "__len__" else None

    def truth(self, m: Machine, target: Object) -> Guard | None:
        unasked.test_truth(m, target)
        return None

    def stored(self, m: Machine, target: Object, name: str, value: Value, node: Node) -> Value:
        if name == "__getitem__":
            m.facts.append(Mistake("patched-getitem", node, m.guard, name))
        elif (
            "transform" in name
            and isinstance(node, Attribute)
            and getattr(node.value, "name", "") == "dataset"
        ):
            _note_shared_overwrite(m, target, value, node)
        return value

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "__getitem__" and arguments.positional:
            return self.item(m, target, arguments.positional[0], arguments.node)
        return None

    def operate(self, m: Machine, operator: str, left: Value, right: Value, node: Node) -> Value | None:
        if operator != "+":
            return None
        parts = containers.new_tuple(m, [left, right], node)
        return calls.call(m, External("torch.utils.data.ConcatDataset"), Arguments(node, [parts]))

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        return Elements([(ALWAYS, containers.get_item(m, target, index_symbol(m, node), node))])


class Stream(Dataset):
    """`IterableDataset`."""

    def iterate(self, m: Machine, target: Object, node: Node) -> Elements | None:
        return None


@dataclass(eq=False)
class Transforming(Dataset):
    """A library's dataset, which keeps its transforms and applies them to what it reads."""

    positional: tuple[str, ...] = ()
    # What the dataset reads, before any transform; None where that is no plain image.
    image: ImageFormat | None = None
    supplies = ("__getitem__", "__len__")
    # Callables that the dataset uses only while it is built.
    _dropped = ("is_valid_file",)

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        given = dict(zip(self.positional, arguments.positional, strict=False)) | arguments.keywords
        for position, value in enumerate(arguments.positional[len(self.positional) :], len(self.positional)):
            if isinstance(value, Function) or getattr(getattr(value, "behaviour", None), "is_step", False):
                given.setdefault("transform" if "transform" not in given else f"<{position}>", value)
        note_split(m, target, given)
        note_dataset(m, target)
        note_given(target, arguments, self.positional)
        target.memo[HAS_ALL_ARGUMENTS] = arguments.extra is None and not arguments.has_spread
        if "transforms" in given and "transform" in given:
            # torchvision makes the joint transform from the separate ones.
            is_joined = m.when(given["transform"], lambda value: value is not MISSING and not is_none(value))
            given["transforms"] = m.either(is_joined, m.unknown(arguments.node), given["transforms"])
        for name, value in given.items():
            if name not in self._dropped:
                m.write(target.attributes, name, m.present(value, lambda: NONE), target.born)

    def source(self, m: Machine, target: Object, node: Node) -> Value:
        if self.image is None or "loader" in target.attributes or "transforms" in target.attributes:
            return m.unknown(node)
        return new_array(m, target.origin, Traits("pil", "uint8", image_format=self.image))

    def transformed(self, m: Machine, target: Object, sample: Value, node: Node) -> Value:
        transform = target.attributes.get(
            "transform", NONE if target.memo.get(HAS_ALL_ARGUMENTS) else m.unknown(node)
        )
        return through(m, transform, sample, node)

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        image = self.transformed(m, target, self.source(m, target, node), node)
        if isinstance(m.process, WorkerRun) and self.image is None:
            m.process.has_guessed_sample = True
        return containers.new_tuple(m, [image, m.unknown(node)], node)


def through(m: Machine, transform: Value, sample: Value, node: Node) -> Value:
    def apply(step: Value) -> Value:
        return sample if isinstance(step, Const) else calls.call(m, step, Arguments(node, [sample]))

    return m.each(m.present(transform, lambda: NONE), apply)


def is_streaming(m: Machine) -> bool:
    """Whether the running function hands items on, and does not only prepare them."""
    function = m.frame.function
    return (
        function is None
        or function.name in ("__iter__", "__next__")
        or bool(function.node and function.node.is_generator)
    )


def note_foreign_stream(m: Machine) -> None:
    """Notes that items come from something that may split them between workers by itself."""
    if isinstance(m.process, WorkerRun) and is_streaming(m):
        m.process.has_foreign_stream = True


def note_dataset(m: Machine, dataset: Object) -> None:
    if m.process is None:
        m.world.memo.setdefault(DATASETS, {})[dataset] = None
        dataset.memo[MAY_HOLD_MOVED_DATA] = HAS_MOVED_DATA in m.world.memo and not dataset.type_name


def note_given(dataset: Object, arguments: Arguments, names: Sequence[str] = ()) -> None:
    is_own_call = dataset.cls is None or arguments.node is dataset.origin
    if is_own_call and arguments.extra is None and not arguments.has_spread:
        keys: list[str | int] = [*names, *range(len(names), len(arguments.positional))]
        given = dict(zip(keys, arguments.positional, strict=False))
        given.update(arguments.keywords.items())
        dataset.memo.setdefault(GIVEN, given)


def index_symbol(m: Machine, node: Node) -> Value:
    index = m.unknown(node, "index")
    index.varies = True
    index.answers["equals", None] = ~ALWAYS
    index.answers["instance", "int"] = ALWAYS
    for other in ("slice", "list", "tuple", "str", "Tensor"):
        index.answers["instance", other] = ~ALWAYS
    return index


def is_dataset(value: Object) -> bool:
    return isinstance(value.behaviour, Dataset)


def when_a_stream(m: Machine, value: Value) -> Guard:
    """When the value is an `IterableDataset` that is no DataPipe, which torch exempts."""

    def streams(alternative: Object) -> Guard:
        if isinstance(alternative.behaviour, Stream) and not (
            alternative.cls and callables.unread_base(m, alternative.cls)
        ):
            return ALWAYS
        return alternative.memo.get(IS_STREAM, NEVER)

    return any_of(
        guard & streams(alternative)
        for guard, alternative in m.alternatives(value)
        if isinstance(alternative, Object)
    )


def note_split(m: Machine, target: Object, given: dict[str, Value]) -> None:
    """Takes a dataset's role from its `train=` or `split=` argument."""
    for name, value in given.items():
        if name in ("train", "is_train", "training") and isinstance(constant(value), bool):
            target.state[SPLIT] = "train" if truth(m, value) is ALWAYS else "evaluation"
        elif name in _SPLIT_ARGUMENTS and isinstance(text := constant(value), str):
            target.state.setdefault(SPLIT, role_of_names([text]))


def members(m: Machine, value: Value, depth: int = 0) -> Iterator[tuple[Guard, Object, bool]]:
    """The datasets behind a value, seen through torch's wrappers, and whether each is the value itself."""
    for guard, alternative in m.alternatives(value):
        if not isinstance(alternative, Object) or depth > 4:
            continue
        yield guard, alternative, depth == 0
        inner = (
            alternative.behaviour.wrapped(alternative) if isinstance(alternative.behaviour, Dataset) else []
        )
        for present, part in inner:
            with m.under(guard & present):
                found = list(members(m, part, depth + 1))
            yield from found


def describe_class(m: Machine, cls: Class, *, is_alone: bool = False) -> DatasetClass | None:
    """A class that is looked at alone leaves the `__getitem__` of a dataset above it to that one's run."""
    node = callables.class_node(m, cls)
    if node is None:
        return None
    behaviour = callables.library_behaviour(m, callables.lineage(m, cls))
    methods: dict[str, Node | None] = dict.fromkeys(getattr(behaviour, "supplies", ()))
    arity = None
    for name, base in _owners_of_special_methods(m, cls).items():
        is_unread = name in (*_SPECIAL, "__getattr__")
        if name == "__getitem__":
            is_unread = is_alone and base is not cls and _has_a_root(m, base)
        method = None if is_unread else callables.class_member(m, base, name)
        found = callables.function_node(m, method) if isinstance(method, Function) else None
        # Only the library's `__getitems__` is left without a node.
        methods[name] = node.name if name == "__getitems__" else found and found.name
        if name == "__getitem__":
            arity = _arity(found) if found and not found.decorators else None
    is_whole = not callables.unread_base(m, cls) and not node.decorators and "__getattr__" not in methods
    is_stream = isinstance(behaviour, Stream)
    missing = ({"__iter__"} if is_stream else {"__getitem__", "__len__"}) - methods.keys()
    is_whole = is_whole and not any(_may_gain(m, base, missing) for base in callables.own_classes(m, cls))
    return DatasetClass(cls.name, node.name, is_stream, is_whole, methods, arity)


def _has_a_root(m: Machine, cls: Class) -> bool:
    definition = cls.definition
    if definition is None or definition.document.is_installed:
        return False
    return bool(m.index.topic_of(definition) & Topic.DATASET)


def _may_gain(m: Machine, cls: Class, methods: set[str]) -> bool:
    """Whether a class may be given a method: under an unknown name, or by code that was not run."""
    if cls.partly_known:
        return True
    return bool(methods) and cls.definition is not None and may_be_given(m.index, cls.definition, methods)


def _owners_of_special_methods(m: Machine, cls: Class) -> dict[str, Class]:
    """For each name that looks like a special method's, the nearest project class that has it."""
    return {
        name: base
        for base in reversed(callables.own_classes(m, cls))
        for name in (*callables.member_names(base), *base.attributes)
        if name.startswith("_") and name.endswith("_") and name not in _UNRELATED
    }


def _arity(method: FunctionDef) -> tuple[int, int]:
    plain = [parameter for parameter in method.parameters if parameter.kind == "plain"]
    required = sum(p.default is None for p in method.parameters if p.kind in ("plain", "keyword"))
    takes_any = any(parameter.kind == "*" for parameter in method.parameters)
    spare = len(_SPECIAL) if takes_any else 0
    return required - 1, len(plain) - 1 + spare


def _note_shared_overwrite(m: Machine, whole: Object, value: Value, node: Attribute) -> None:
    subsets = [subset for subset in whole.memo.get(SUBSETS, ()) if subset.attributes.get("dataset") is whole]
    earlier = m.narrow(whole.attributes.get(node.name, NONE))
    # Setting it before each phase of every epoch is a way to share one dataset.
    replaces_another = not isinstance(earlier, Const) and earlier is not value and not m.loops
    if len(subsets) > 1 and whole.origin is not None and replaces_another:
        m.facts.append(SharedOverwrite(node, whole.origin, m.guard))


def fetch(m: Machine, dataset: Value, node: Node) -> Value:
    """Takes one sample from a dataset."""
    if not isinstance(dataset, Object):
        return m.unknown(node)
    if isinstance(dataset.behaviour, Stream):
        return iteration.any_element(m, iteration.iterate(m, dataset, node), node)
    if callables.method_of(m, dataset, "__getitems__"):
        return m.unknown(node)
    return containers.get_item(m, dataset, index_symbol(m, node), node)
