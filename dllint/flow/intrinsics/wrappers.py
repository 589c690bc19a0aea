"""`functools`: partials, caches, and functions that go by another's name."""

from __future__ import annotations

from dllint.flow import calls, containers
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Function, Method, Object, Value
from dllint.index.vocabulary import Topic

_BOUND = Slot[Arguments]()


# On a wrapper: the function whose names `functools.wraps` has given it.
IMITATES = Slot[Value]()


WRAPPED = Slot[Value]()


class _Partial(Behaviour):
    is_tracked = True

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        bound: Arguments = target.state[_BOUND]
        merged = arguments.shifted(bound.positional)
        merged.keywords = {**bound.keywords, **arguments.keywords}
        merged.extra = arguments.extra or bound.extra
        merged.has_spread |= bound.has_spread
        return calls.call(m, target.attributes["func"], merged)


PARTIAL = _Partial()


def _partial(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if not arguments.positional:
        return None
    made = m.new(Object(), PARTIAL, arguments.node)
    made.type_name = name
    bound = made.state[_BOUND] = arguments.shifted([], drop=1)
    keywords = containers.new_table(m, arguments.node)
    keywords.entries = dict(bound.keywords)
    positional = containers.new_tuple(m, bound.positional, arguments.node)
    made.attributes.update(func=arguments.positional[0], args=positional, keywords=keywords)
    return made


class _Wrapper(Behaviour):
    """`lru_cache` and `wraps`: first given their options, then the function."""

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        if WRAPPED in target.state:
            return calls.call(m, target.state[WRAPPED], arguments)
        function = arguments.get(0)
        if function is None or IMITATES in target.state:
            if isinstance(function, Function):
                function.state[IMITATES] = target.state[IMITATES]
            return function
        cached = m.new(Object(), self, arguments.node)
        cached.type_name = "functools.lru_cache"
        cached.state[WRAPPED] = function
        return cached


WRAPPER = _Wrapper()


def _wrap(m: Machine, name: str, arguments: Arguments) -> Value | None:
    decorator = m.new(Object(), WRAPPER, arguments.node)
    if name.endswith("wraps"):
        decorator.state[IMITATES] = arguments.get(0) or NONE
    elif isinstance(arguments.get(0), Function | Method):
        return WRAPPER.call(m, decorator, arguments)
    return decorator


def _update_wrapper(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if isinstance(wrapper := arguments.get(0, "wrapper"), Object):
        wrapper.state[IMITATES] = arguments.get(1, "wrapped") or NONE
    return wrapper


def register(knowledge: Knowledge) -> None:
    knowledge.function(_partial, "functools.partial", topic=Topic.UNPICKLABLE)
    knowledge.function(_wrap, *each("functools.", "lru_cache cache wraps"), topic=Topic.UNPICKLABLE)
    knowledge.function(_update_wrapper, "functools.update_wrapper")
