"""The batches that a loop gets from a loader."""

from __future__ import annotations

from dllint.domains.arrays import (
    NOWHERE,
    Alternatives,
    Array,
    Layout,
    NoTensor,
    Picture,
    Place,
    Row,
    Traits,
    devices,
    dtypes,
    new_array,
)
from dllint.domains.data import batch_uses
from dllint.domains.data.batch_uses import Part
from dllint.domains.facts import Loader
from dllint.domains.loaders import MOVES_BATCHES, shared_state
from dllint.flow import containers
from dllint.flow.core.copying import replace
from dllint.flow.core.evidence import SEEN, Evidence, assumed
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Const, Items, Object, Symbol, Table, Value, constant, is_none
from dllint.flow.text import FRAGMENTS
from dllint.syntax.tree import Node, Template, last_word

_MAX_DEPTH = 3
_CPU = Place(cpu=ALWAYS)
# Nothing that makes the batch names a device, but not all of it was followed.
_LIKELY_CPU = Place(cpu=ALWAYS)
_ON_THE_CPU = "the loader gives its batches on the CPU"
# The order of channels that a batch has until it is indexed.
AS_LOADED = "as loaded"


def layout_of(m: Machine, batch: Value, loader: Loader, *, is_on_cpu: bool, depth: int = 0) -> Layout:
    """A batch's structure. What is unknown of it is on the CPU, unless its makers name a device."""
    layout = _layout_of(m, batch, loader, is_on_cpu, depth)
    if not isinstance(layout, tuple):
        return layout
    options, marked = m.alternatives(batch), NoTensor(layout)
    if "collate_fn" not in loader.arguments and all(map(_is_text, options)):
        marked.what = "a sequence of strings"
    elif all(isinstance(option, Items) and not option.cls for option in options):
        marked.what = "a sequence"
    return marked if marked.what and options else layout


def _is_text(sample: Value) -> bool:
    if isinstance(sample, Symbol):
        is_written = isinstance(sample.origin, Template) or last_word(sample.origin) in ("join", "format")
        return is_written and FRAGMENTS in sample.memo and not sample.type_name
    return sample.traits.dtype == "text" if isinstance(sample, Array) else isinstance(constant(sample), str)


def _layout_of(m: Machine, batch: Value, loader: Loader, is_on_cpu: bool, depth: int) -> Layout:
    options = m.alternatives(batch)
    arrays = [option for option in options if isinstance(option, Array)]
    is_sent = m.guard.implies(loader.workers.some)
    all_known = all(m.guard.implies(array.place.cpu) or array.traits.kind != "tensor" for array in arrays)
    otherwise = _LIKELY_CPU if is_on_cpu and "collate_fn" not in loader.arguments else NOWHERE
    size = loader.arguments.get("batch_size", MISSING)
    is_stacked = "collate_fn" not in loader.arguments and not m.when(size, is_none).possible
    if len(options) > 1 and depth < _MAX_DEPTH and (columns := _columns(m, batch)):
        parts = {
            key: layout_of(m, part, loader, is_on_cpu=is_on_cpu, depth=depth + 1)
            for key, part in columns.items()
        }
        return Row(parts.values()) if isinstance(options[0], Items) else parts
    if len(options) == 1 and depth < _MAX_DEPTH:
        only = options[0]
        if (items := containers.exact_items(m, only)) is not None:
            row = Row(layout_of(m, item, loader, is_on_cpu=is_on_cpu, depth=depth + 1) for item in items)
            row.fields = tuple(getattr(only, "attributes", ()))
            return row
        if isinstance(only, Table) and only.is_exact:
            entries = containers.entries_of(m, only)
            return {
                key: layout_of(m, part, loader, is_on_cpu=is_on_cpu, depth=depth + 1)
                for _, key, part in entries
            }
        if isinstance(only, Const) and (isinstance(only.value, str) or not is_stacked):
            return Traits(None, is_plain=False), NOWHERE
        if isinstance(only, Array) and only.traits.is_plain:
            if only.traits.dtype == "text":
                return Traits(None, is_plain=False), NOWHERE
            # Where a collate function keeps one sample's number apart, it has no dimensions.
            is_scalar = only.traits.shape == () and not is_stacked
            traits = Traits(
                dtype=only.traits.dtype,
                picture=only.traits.picture,
                rows=only.traits.rows,
                may_be_scalar=is_scalar,
            )
            if only.traits.kind != "tensor" and "collate_fn" in loader.arguments:
                # Only the default collate makes tensors of arrays.
                return replace(traits, kind=only.traits.kind), NOWHERE
            if only.traits.kind == "tensor" and only.place.gpu.possible:
                return traits, only.place
            derived = only.traits.picture is not None or only.traits.kind != "tensor"
            return traits, _CPU if is_sent or all_known or (derived and is_on_cpu) else otherwise
    is_known = is_sent or (
        is_on_cpu and all(a.traits.picture or m.guard.implies(a.place.cpu) for a in arrays)
    )
    types = {_collated_type(option) for option in options}
    dtype = types.pop() if is_stacked and len(types) == 1 else None
    return Traits(
        dtype=dtype, picture=_any_picture(m, batch), is_plain=False
    ), _CPU if is_known else otherwise


def _columns(m: Machine, batch: Value) -> dict[object, Value] | None:
    """What each position or key can hold, if the batch has the same ones whatever it is."""
    rows: list[tuple[Guard, dict[object, Value]]] = []
    for guard, option in m.options(batch):
        with m.under(guard):
            items = containers.exact_items(m, option)
            if isinstance(option, Items) and items is not None and not option.attributes:
                rows.append((guard, dict(enumerate(items))))
            elif isinstance(option, Table) and option.is_exact:
                rows.append((guard, {key: part for _, key, part in containers.entries_of(m, option)}))
            else:
                return None
    keys = rows[0][1].keys()
    if any(row.keys() != keys for _, row in rows):
        return None
    return {key: m.choice([(guard, row[key]) for guard, row in rows], m.guard) for key in keys}


def _any_picture(m: Machine, part: Value) -> Picture | None:
    """One picture for all, so that what the loop does with it is not worked out for each."""
    arrays = [(guard, option) for guard, option in m.options(part) if isinstance(option, Array)]
    found = tuple((guard, array.traits) for guard, array in arrays if array.traits.picture)
    return Picture(is_bytes=False, order=AS_LOADED, loaded_as=Alternatives(found)) if found else None


def _collated_type(sample: Value) -> str | None:
    """The default collate makes float64 of Python's floats."""
    dtype = sample.traits.dtype if isinstance(sample, Array) else dtypes.of_number(sample)
    return None if dtype == "text" else dtype


def next_batch(m: Machine, loader: Loader, node: Node) -> Value:
    if loader.target.state.get(MOVES_BATCHES):
        return new_array(m, node, Traits(is_plain=False, batch_of=loader.target, is_whole_batch=True))
    is_sure = (
        loader.sure_run is not None
        and m.guard.implies(loader.sure_run.guard)
        and shared_state.is_unchanged(loader.sure_run)
    )
    part = Part(loader, m.guard, m.budget.atoms, is_whole=True) if is_sure else None
    return _built(m, loader.layout, loader.target, node, part, is_whole=True)


def assumed_batch(m: Machine, source: Symbol, node: Node) -> Value:
    """A batch from something that is only named like a loader."""
    is_a_parameter = source.is_assumed and not m.runs_a_program
    evidence = assumed(_ON_THE_CPU) if is_a_parameter else _if_a_part_is_moved(source)
    place = NOWHERE if MOVES_BATCHES in source.state else _as_it_comes(m, node, evidence)
    return new_array(m, node, Traits(is_plain=False, batch_of=source, is_whole_batch=True), place)


def _if_a_part_is_moved(source: Object) -> Evidence:
    """Whoever moves one part of a batch takes it to come on the CPU."""
    return assumed(_ON_THE_CPU, devices.moved_input(source))


def _as_it_comes(m: Machine, node: Node, evidence: Evidence) -> Place:
    return replace(devices.fresh_cpu(m, node), made_in_forward=False, evidence=evidence)


def _built(
    m: Machine, layout: Layout, source: Object, node: Node, part: Part | None, *, is_whole: bool = False
) -> Value:
    built: Object
    if isinstance(layout, Row):
        parts = [_built(m, inner, source, node, part) for inner in layout]
        built = containers.new_tuple(m, parts, node)
        built.attributes.update(zip(layout.fields, parts, strict=False))
    elif isinstance(layout, dict):
        built = containers.new_table(m, node)
        built.entries = {key: _built(m, inner, source, node, part) for key, inner in layout.items()}
    else:
        built = _array(m, layout, source, node, is_whole)
    if part is not None:
        batch_uses.watch(built, replace(part, is_whole=is_whole, what=getattr(layout, "what", "")))
    return built


def _array(
    m: Machine, layout: tuple[Traits, Place] | None, source: Object, node: Node, is_whole: bool
) -> Array:
    traits, place = layout or (Traits(is_plain=False), NOWHERE)
    if place is _CPU or place is _LIKELY_CPU:
        is_unseen = place is _LIKELY_CPU or isinstance(source.attributes.get("dataset"), Symbol)
        place = _as_it_comes(m, node, assumed(_ON_THE_CPU) if is_unseen else SEEN)
    elif place is NOWHERE and traits.kind == "tensor":
        place = _as_it_comes(m, node, _if_a_part_is_moved(source))
    return new_array(m, node, replace(traits, batch_of=source, is_whole_batch=is_whole), place)
