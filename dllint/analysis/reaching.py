"""Which sinks a run has judged, so that their functions need no run of their own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from dllint.analysis.roots import Run, RunContext
from dllint.domains.facts import Loader, PickleResult
from dllint.flow.core.values import MISSING
from dllint.index.index import Index
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import statements_of
from dllint.syntax.tree import Call, FunctionDef, Node, last_word, walk

_SOURCES = Topic.TENSOR | Topic.UNPICKLABLE | Topic.DATASET | Topic.TRANSFORM


def open_sinks(run: Run, context: RunContext, sinks: Topic) -> dict[str, list[int]]:
    """The nodes that are still to be judged, by the key of each planned function that was called."""
    if run.ran_out:
        return {}
    project = context.index.project
    idle = set(_calls_that_withhold_workers(run, context.index))
    found = {}
    for definition in run.followed - run.guessed:
        if definition in context.relevant:
            leading = project.remembered(
                ("sinks", definition), partial(_leading_parts, context, definition, sinks)
            )
            found[definition.key] = [
                call.index for call in leading if call not in run.evaluated or call in idle
            ]
    for use in run.of(PickleResult):
        if use.loader:
            for base in _bases_in(context.index, use):
                found[base.key] = []
    return dict(sorted(found.items()))


def _bases_in(index: Index, pickled: PickleResult) -> set[Definition]:
    """The bases of the classes that a loader has got. A subclass says more than its base alone could."""
    bases: set[Definition] = set()
    for cls in pickled.classes:
        if isinstance(cls, Definition) and cls not in bases:
            bases.update(base for base in index.ancestry(cls)[1:] if isinstance(base, Definition))
    return bases


def _leading_parts(context: RunContext, function: Definition, sinks: Topic) -> list[Node]:
    """The calls that are a sink or lead to one, and all that makes something which may be sent to one."""
    words = _leading_words(context, function, sinks)
    inner = list(walk(statements_of(function)))[1:]
    return [
        part
        for part in inner
        if isinstance(part, FunctionDef) or (isinstance(part, Call) and last_word(part) in words)
    ]


def _leading_words(context: RunContext, function: Definition, sinks: Topic) -> set[str]:
    """The last word of each call in the function that may lead to a sink."""
    index = context.index
    module, summary = index.project.module_of(function), index.summary(function)
    words = {name for name in summary.methods if index.vocabulary.methods.get(name, Topic.NONE) & sinks}
    for chain in summary.calls:
        target = index.resolve(module, chain)
        parts = [target, *target.members] if isinstance(target, Definition) else []
        # A variable that is called may be a model.
        is_variable = target is None and "." not in chain
        if (
            is_variable
            or index.topic_of(target) & (sinks | _SOURCES)
            or any(part in context.relevant for part in parts)
        ):
            words.add(chain.rpartition(".")[2])
    if function.parent is not None:
        methods = (method for name in summary.own_calls for method in index.method(function.parent, name))
        words.update(method.name for method in methods if method in context.relevant)
    return words


def _calls_that_withhold_workers(run: Run, index: Index) -> Iterator[Node]:
    """The calls that pass 0 workers down to a loader. Another caller of a public function may give more."""
    for loader in run.of(Loader):
        origin = loader.arguments.get("num_workers", MISSING).origin
        if origin is None or loader.guard.meets(loader.workers.some):
            continue
        is_below = False
        for call in (*loader.stack, loader.node):
            is_below |= call.definition is origin.definition or origin.definition.kind == "statement"
            if is_below and not call.definition.is_private and index.summary(call.definition).parameters:
                yield call
