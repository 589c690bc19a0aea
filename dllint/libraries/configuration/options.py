"""Where options come from: argparse, click, the environment and the machine."""

from __future__ import annotations

from dllint.domains.handles import HANDLE, Handle
from dllint.flow import callables, calls, containers, decorating, expressions
from dllint.flow.core.conditions import assume_true, restrict
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Const,
    External,
    Function,
    Object,
    Symbol,
    Value,
    constant,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration.sections import unknown_settings
from dllint.syntax.tree import Call

_OPTIONS = Slot[dict[str, Value]]()
_NAMESPACE = Slot[Symbol]()

# Stands in for the number of cores, which is above 1 wherever workers are worth having.
_TYPICAL_CORES = 8
_ENVIRONMENT = Slot[dict[str, Value]]()


def _declared(m: Machine, arguments: Arguments) -> tuple[str, Value] | None:
    """The name and value of an option, from the arguments of `add_argument` or `click.option`."""
    flags = [flag for flag in map(constant, arguments.positional) if isinstance(flag, str) and flag]
    if not flags:
        return None
    long_flag = next((flag for flag in flags if flag.startswith("--")), flags[0]).split("/")[0]
    bare = next((flag for flag in flags if not flag.startswith("-")), long_flag)
    name = constant(arguments.get(None, "dest")) or bare.lstrip("-").replace("-", "_")
    default = _declared_default(arguments, is_positional=not flags[0].startswith("-"))
    option = m.option(arguments.node, long_flag, default)
    allowed = containers.exact_items(m, arguments.get(None, "choices"))
    if isinstance(option, Symbol) and allowed and "nargs" not in arguments.keywords:
        restrict(m, option, [*allowed, default] if default else allowed)
    return name, option


def _declared_default(arguments: Arguments, *, is_positional: bool) -> Value | None:
    """An option's value when the user leaves it out, or None if the user must give it."""
    default = arguments.get(None, "default") or _implied_default(arguments, is_positional=is_positional)
    if not isinstance(default, Const):
        return default
    takes_integers = getattr(arguments.get(None, "type"), "name", "") == "builtins.int"
    if takes_integers and isinstance(default.value, str) and default.value.isdecimal():
        return Const(int(default.value), arguments.node)
    return Const(default.value, arguments.node) if default.origin is None else default


def _implied_default(arguments: Arguments, *, is_positional: bool) -> Value | None:
    action = constant(arguments.get(None, "action"))
    if action == "store_false":
        return TRUE
    if action == "store_true" or "is_flag" in arguments.keywords:
        return FALSE
    is_required = is_positional or constant(arguments.get(None, "required"))
    return None if is_required else NONE


class _Parser(Behaviour):
    topic = Topic.OPTION
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        options = target.memo[_OPTIONS] = {}
        target.memo[HANDLE] = Handle(
            "an `ArgumentParser`", only_on=lambda platform: ~platform.python_from(14)
        )
        for parent in containers.exact_items(m, arguments.get(None, "parents")) or ():
            options.update(parent.memo.get(_OPTIONS, {}) if isinstance(parent, Object) else {})

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        options: dict[str, Value] = target.memo.setdefault(_OPTIONS, {})
        if name in ("add_argument", "add", "add_option"):
            if declared := _declared(m, arguments):
                options.setdefault(*declared)
        elif name == "set_defaults":
            for key, default in arguments.keywords.items():
                is_callback = isinstance(default, Function)
                options[key] = default if is_callback else m.option(arguments.node, f"--{key}", default)
        elif name in ("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser"):
            return target
        elif name.startswith("parse_"):
            namespace = target.memo.setdefault(_NAMESPACE, unknown_settings(m, arguments.node))
            for key, option in options.items():
                namespace.attributes.setdefault(key, option)
            parts: list[Value] = [namespace, m.unknown(arguments.node)]
            return containers.new_tuple(m, parts, arguments.node) if "known" in name else parts[0]
        elif name == "error":
            return calls.call(m, External("sys.exit"), arguments)
        return m.unknown(arguments.node)


def _environment(m: Machine, name: str, arguments: Arguments) -> Value | None:
    variable, default = constant(arguments.get(0)), arguments.get(1, "default") or NONE
    if isinstance(text := constant(default), str) and text.isdecimal():
        default = Const(int(text), default.origin)
    if not isinstance(variable, str):
        return None
    option = m.option(arguments.node, f"${variable}", default)
    return m.world.memo.setdefault(_ENVIRONMENT, {}).setdefault(variable, option)


def _cpu_count(m: Machine, name: str, arguments: Arguments) -> Value | None:
    cores = assume_true(m.unknown(arguments.node, "the number of cores"))
    cores.default = Const(_TYPICAL_CORES, arguments.node)
    return cores


def _click_options(m: Machine, function: Function) -> dict[str, Value]:
    if _OPTIONS in function.memo:
        return function.memo[_OPTIONS]
    found = function.memo[_OPTIONS] = {}
    if not any(name.endswith(".option") for name in decorating.library_decorators(m, function)):
        return found
    node = callables.function_node(m, function)
    if node is None:
        return found
    for decorator in node.decorators:
        if not isinstance(decorator, Call):
            continue
        with m.inside(Frame(function.scope)):
            callee = expressions.evaluate(m, decorator.function)
            if not getattr(callee, "name", "").endswith(".option"):
                continue
            if declared := _declared(m, expressions.evaluate_arguments(m, decorator)):
                name, option = declared
                found[name] = option
    return found


def _typer_option(m: Machine, name: str, arguments: Arguments) -> Value | None:
    default = arguments.get(0, "default")
    return m.option(arguments.node, "an option", None if constant(default) is ... else default)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(
        _Parser(), "argparse.ArgumentParser", "configargparse.ArgumentParser", "configargparse.ArgParser"
    )
    knowledge.function(_environment, "os.getenv", "os.environ.get")
    knowledge.function(
        _cpu_count,
        *("os.cpu_count", "os.process_cpu_count", "multiprocessing.cpu_count", "psutil.cpu_count"),
        *("torch.multiprocessing.cpu_count", "torch.get_num_threads"),
        topic=Topic.OPTION,
    )
    knowledge.declared_options.append(_click_options)
    knowledge.function(_typer_option, "typer.Option", "typer.Argument")
    knowledge.about(Topic.OPTION, ".add_argument()")
