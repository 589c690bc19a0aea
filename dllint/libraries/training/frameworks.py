"""What training frameworks share: they take over loaders and models."""

from __future__ import annotations

from dllint.domains import model_calls
from dllint.domains.loaders import LOADER, hand_over
from dllint.domains.sampling import IS_ACCELERATED
from dllint.flow import calls, containers
from dllint.flow.knowledge import Behaviour
from dllint.flow.machine import Machine
from dllint.flow.values import TRUE, Arguments, Object, Value
from dllint.index.vocabulary import Topic


class Preparer(Behaviour):
    """Accelerate and Fabric, which give back what they are given, ready for the device."""

    topic = Topic.DEVICE
    replaces_local_copy = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "backward":
            model_calls.note_backward(m, arguments.get(0))
        if not name.startswith(("prepare", "setup")) or arguments.has_spread or not arguments.positional:
            return None

        def prepared(value: Value) -> Value:
            if isinstance(value, Object) and LOADER in value.state:
                hand_over(m, value)
                if name.startswith("prepare"):
                    m.write(value.state, IS_ACCELERATED, TRUE, value.born)
                return value
            calls.outdate(m, value)
            return m.unknown(
                arguments.node,
                "prepare()",
                m.give_up(f"dllint does not know what `{name}` makes of it", arguments.node),
            )

        results = [m.each(value, prepared) for value in arguments.positional]
        return results[0] if len(results) == 1 else containers.new_tuple(m, results, arguments.node)
