"""The batches that a loop gets from a loader."""

from __future__ import annotations

from dllint.domains import batch_uses, devices, dtypes, traffic
from dllint.domains.arrays import NOWHERE, Array, Layout, NoTensor, Place, Row, Traits, new_array
from dllint.domains.batch_uses import Part
from dllint.domains.facts import Loader
from dllint.domains.loaders import MOVES_BATCHES
from dllint.domains.survey import SURVEY
from dllint.flow import containers
from dllint.flow.copying import replace
from dllint.flow.guards import ALWAYS
from dllint.flow.machine import Machine
from dllint.flow.text import FRAGMENTS
from dllint.flow.values import MISSING, Const, Items, Object, Symbol, Table, Value, constant, is_none
from dllint.syntax.tree import Node, Template, last_word

_MAX_DEPTH = 3
_CPU = Place(cpu=ALWAYS)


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
    size = loader.arguments.get("batch_size", MISSING)
    is_stacked = "collate_fn" not in loader.arguments and not m.when(size, is_none).possible
    if len(options) == 1 and depth < _MAX_DEPTH:
        only = options[0]
        if (items := containers.exact_items(m, only)) is not None:
            row = Row(layout_of(m, item, loader, is_on_cpu=is_on_cpu, depth=depth + 1) for item in items)
            row.fields = tuple(getattr(only, "attributes", ()))
            return row
        if isinstance(only, Table) and only.is_exact:
            parts = containers.entries_of(m, only)
            return {
                key: layout_of(m, part, loader, is_on_cpu=is_on_cpu, depth=depth + 1)
                for _, key, part in parts
            }
        if isinstance(only, Const) and (isinstance(only.value, str) or not is_stacked):
            return Traits(None, is_plain=False), NOWHERE
        if isinstance(only, Array) and only.traits.is_plain:
            if only.traits.dtype == "text":
                return Traits(None, is_plain=False), NOWHERE
            # Where a collate function keeps one sample's number apart, it has no dimensions.
            is_scalar = only.traits.shape == () and not is_stacked
            traits = Traits(dtype=only.traits.dtype, picture=only.traits.picture, may_be_scalar=is_scalar)
            if only.traits.kind != "tensor" and "collate_fn" in loader.arguments:
                # Only the default collate makes tensors of arrays.
                return replace(traits, kind=only.traits.kind), NOWHERE
            if only.traits.kind == "tensor" and only.place.gpu.possible:
                return traits, only.place
            derived = only.traits.picture is not None or only.traits.kind != "tensor"
            return traits, _CPU if is_sent or all_known or (derived and is_on_cpu) else NOWHERE
    is_known = is_sent or (
        is_on_cpu and all(a.traits.picture or m.guard.implies(a.place.cpu) for a in arrays)
    )
    types = {_collated_type(option) for option in options}
    dtype = types.pop() if is_stacked and len(types) == 1 else None
    return Traits(dtype=dtype, is_plain=False), _CPU if is_known else NOWHERE


def _collated_type(sample: Value) -> str | None:
    """The default collate makes float64 of Python's floats."""
    dtype = sample.traits.dtype if isinstance(sample, Array) else dtypes.of_number(sample)
    return None if dtype == "text" else dtype


def next_batch(m: Machine, loader: Loader, node: Node) -> Value:
    if loader.target.state.get(MOVES_BATCHES) or loader.layout is None:
        return unplaced_batch(m, loader.target, node)
    is_sure = (
        loader.sure_run is not None
        and m.guard.implies(loader.sure_run.guard)
        and traffic.is_unchanged(loader.sure_run)
    )
    part = Part(loader, m.guard, m.budget.atoms, is_whole=True) if is_sure else None
    return _built(m, loader.layout, loader.target, node, part, is_whole=True)


def unplaced_batch(m: Machine, source: Object, node: Node) -> Value:
    return new_array(m, node, Traits(is_plain=False, batch_of=source, is_whole_batch=True))


def assumed_batch(m: Machine, source: Symbol, node: Node) -> Value:
    """A batch from something that is only named like a loader."""
    place = replace(devices.fresh_cpu(m, node), is_assumed=True, made_in_forward=False)
    return new_array(m, node, Traits(is_plain=False, batch_of=source, is_whole_batch=True), place)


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
    if place is _CPU:
        is_assumed = isinstance(source.attributes.get("dataset"), Symbol)
        place = replace(devices.fresh_cpu(m, node), made_in_forward=False, is_assumed=is_assumed)
        if is_assumed and m.world.state[SURVEY].places_batches:
            place = NOWHERE
    return new_array(m, node, replace(traits, batch_of=source, is_whole_batch=is_whole), place)
