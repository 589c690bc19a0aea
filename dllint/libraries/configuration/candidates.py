"""Which of the project's files may be the config whose path the user gives."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping

from dllint.configs.tree import Branch, Tree, Unread
from dllint.domains import variants
from dllint.domains.facts import Loader
from dllint.domains.variants import Variant
from dllint.flow.core.machine import Machine
from dllint.flow.modules.lookups import IS_BLOCKED
from dllint.libraries.configuration import novelty
from dllint.source.decoding import is_config
from dllint.syntax.tree import Node

# The most files that are parsed as candidates, and the most whose text is searched for the keys.
MAX_CANDIDATES = 400
_MAX_SEARCHED = 2_000

# The keys that a program reads, each with those that it reads below it.
Wanted = Mapping[object, Collection[object]]
Load = Callable[[str], Tree | None]


def within_limit(m: Machine, candidates: list[str], node: Node) -> list[str]:
    if len(candidates) > MAX_CANDIDATES:
        what = f"{len(candidates):,} configs may fit, past the limit of {MAX_CANDIDATES}"
        variants.leave_untried(m, what, node)
    return candidates[:MAX_CANDIDATES]


def fitting(
    m: Machine,
    node: Node,
    suffixes: tuple[str, ...],
    wanted: Wanted,
    load: Load,
) -> Iterator[Variant]:
    has_data = IS_BLOCKED in m.world.memo or any(isinstance(fact, Loader) for fact in m.facts)
    if not wanted or not has_data:
        return
    configs = m.project.files.configs
    every = _files_ending_in(m, suffixes)
    named = list(filter(configs.is_named, every))
    candidates = named or within_limit(m, _spelling_keys(m, every, wanted, node), node)
    shared = {path: _shared_keys(m, path, wanted, load, is_named=bool(named)) for path in candidates}
    best = max(shared.values(), default=0)
    best_first = sorted(
        (path for path, count in shared.items() if count and (named or 4 * count >= 3 * best)),
        key=lambda path: -shared[path],
    )
    trees = ((path, tree) for path in best_first if (tree := load(path)))
    worth_a_run = best_first if named else novelty.novel(m, None, trees)
    for path in worth_a_run:
        yield Variant(node, path, _label(m, path), fills_a_blank=True, is_named=bool(named))


def named_in_place_of(
    m: Machine, node: Node, suffixes: tuple[str, ...], default: str, usual: Branch, load: Load
) -> Iterator[Variant]:
    """Yields the configs that the settings name, to be run in place of a program's default one."""
    configs = m.project.files.configs
    if not configs.are_any_named:
        return
    wanted: Wanted = dict.fromkeys(usual.entries, ())
    for path in filter(configs.is_named, _files_ending_in(m, suffixes)):
        if path != default and _shared_keys(m, path, wanted, load, is_named=True):
            yield Variant(node, path, _label(m, path), fills_a_blank=False, is_named=True)


def _files_ending_in(m: Machine, suffixes: tuple[str, ...]) -> list[str]:
    every = (*m.project.configs_under(m.project.root), *m.project.paths())
    return [path for path in every if path.endswith(suffixes)]


def _label(m: Machine, path: str) -> str:
    return f"the config `{m.project.relative(path)}`"


def _spelling_keys(m: Machine, paths: list[str], wanted: Wanted, node: Node) -> list[str]:
    """The files whose text has enough of the keys, likeliest first. Nothing is parsed for this."""
    keys = [str(key) for key in wanted]
    sources = Counter(path for key in keys for path in m.project.search(key)) if _has_source(paths) else {}
    neighbours = Counter(map(os.path.dirname, paths))

    def remoteness(path: str) -> tuple[bool, int]:
        # A crowded folder is most likely a data set's.
        is_crowded = neighbours[os.path.dirname(path)] > MAX_CANDIDATES
        return is_crowded, -len(os.path.commonpath([path, m.root.module.path]))

    def spells_keys(path: str) -> bool:
        file = m.project.config(path) if is_config(path) else None
        return (file.count_of(keys) if file else sources.get(path, 0)) >= min(2, len(keys))

    likeliest = sorted(paths, key=remoteness)
    if len(likeliest) > _MAX_SEARCHED:
        what = f"the project has more files than the limit of {_MAX_SEARCHED:,} that could be its config"
        variants.leave_untried(m, what, node)
    return list(filter(spells_keys, likeliest[:_MAX_SEARCHED]))


def _has_source(paths: list[str]) -> bool:
    return not all(map(is_config, paths))


def _shared_keys(m: Machine, path: str, wanted: Wanted, load: Load, *, is_named: bool) -> int:
    """How many keys of a file's top two levels the program reads; 0 if too few for it to be the config."""
    held: dict[object, Collection[object]] = {}
    if (module := m.project.module(path)) is not None:
        if not (module.by_name or module.is_program):
            held = dict.fromkeys(module.body.binders, ())
    elif (file := m.project.config(path)) is not None and isinstance(file.tree, Branch):
        held = {key: getattr(part, "entries", ()) for key, part in file.tree.entries.items()}
    elif file is not None and isinstance(file.tree, Unread):
        spelt = sum(file.has_key(str(key)) for key in wanted)
        if is_named or _are_enough(spelt, len(wanted), wanted):
            # This file may be the config, so the reason why it is not read counts.
            load(path)
    shared = held.keys() & wanted.keys()
    if not is_named and not _are_enough(len(shared), min(len(held), len(wanted)), wanted):
        return 0
    return sum(1 + len({*held[key]} & {*wanted[key]}) for key in shared)


def _are_enough(shared: int, possible: int, wanted: Wanted) -> bool:
    """Whether the shared keys are two thirds of the possible ones, and two if that many are wanted."""
    return shared >= min(2, len(wanted)) and 3 * shared >= 2 * possible
