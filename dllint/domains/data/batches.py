"""The batches that a loop gets from a loader."""

from __future__ import annotations

from dllint.domains.arrays import (
    UNKNOWN_PLACEMENT,
    Alternatives,
    Array,
    ImageFormat,
    Layout,
    NoTensor,
    Placement,
    SequenceLayout,
    Traits,
    devices,
    dtypes,
    new_array,
)
from dllint.domains.data import batch_uses
from dllint.domains.data.batch_uses import BatchPart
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
_CPU = Placement(cpu=ALWAYS)
# Nothing that makes the batch names a device, but not all of it was followed.
_LIKELY_CPU = Placement(cpu=ALWAYS)
_ON_THE_CPU = "the loader gives its batches on the CPU"
# The order of channels that a batch has until it is indexed.
AS_LOADED = "as loaded"


def layout_of(m: Machine, batch: Value, loader: Loader, *, is_on_cpu: bool, depth: int = 0) -> Layout:
    """A batch's structure. What is unknown of it is on the CPU, unless its makers name a device."""
    layout = _layout_of(m, batch, loader, is_on_cpu, depth)
    if not isinstance(layout, tuple):
        return layout
    alternatives, marked = m.possible_values(batch), NoTensor(layout)
    if "collate_fn" not in loader.arguments and all(map(_is_text, alternatives)):
        marked.what = "a sequence of strings"
    elif all(isinstance(alternative, Items) and not alternative.cls for alternative in alternatives):
        marked.what = "a sequence"
    return marked if marked.what and alternatives else layout


def _is_text(sample: Value) -> bool:
    if isinstance(sample, Symbol):
        is_written = isinstance(sample.origin, Template) or last_word(sample.origin) in ("join", "format")
        return is_written and FRAGMENTS in sample.memo and not sample.type_name
    return sample.traits.dtype == "text" if isinstance(sample, Array) else isinstance(constant(sample), str)


def _layout_of(m: Machine, batch: Value, loader: Loader, is_on_cpu: bool, depth: int) -> Layout:
    alternatives = m.possible_values(batch)
    arrays = [alternative for alternative in alternatives if isinstance(alternative, Array)]
    is_sent = m.guard.implies(loader.workers.some)
    all_known = all(m.guard.implies(array.placement.cpu) or array.traits.kind != "tensor" for array in arrays)
    otherwise = _LIKELY_CPU if is_on_cpu and "collate_fn" not in loader.arguments else UNKNOWN_PLACEMENT
    size = loader.arguments.get("batch_size", MISSING)
    is_stacked = "collate_fn" not in loader.arguments and not m.when(size, is_none).possible
    if len(alternatives) > 1 and depth < _MAX_DEPTH and (columns := _columns(m, batch)):
        parts = {
            key: layout_of(m, part, loader, is_on_cpu=is_on_cpu, depth=depth + 1)
            for key, part in columns.items()
        }
        return SequenceLayout(parts.values()) if isinstance(alternatives[0], Items) else parts
    if len(alternatives) == 1 and depth < _MAX_DEPTH:
        only = alternatives[0]
        if (items := containers.exact_items(m, only)) is not None:
            row = SequenceLayout(
                layout_of(m, item, loader, is_on_cpu=is_on_cpu, depth=depth + 1) for item in items
            )
            row.fields = tuple(getattr(only, "attributes", ()))
            return row
        if isinstance(only, Table) and only.is_exact:
            entries = containers.entries_of(m, only)
            return {
                key: layout_of(m, part, loader, is_on_cpu=is_on_cpu, depth=depth + 1)
                for _, key, part in entries
            }
        if isinstance(only, Const) and (isinstance(only.value, str) or not is_stacked):
            return Traits(None, is_plain=False), UNKNOWN_PLACEMENT
        if isinstance(only, Array) and only.traits.is_plain:
            if only.traits.dtype == "text":
                return Traits(None, is_plain=False), UNKNOWN_PLACEMENT
            # Where a collate function keeps one sample's number apart, it has no dimensions.
            is_scalar = only.traits.shape == () and not is_stacked
            traits = Traits(
                dtype=only.traits.dtype,
                image_format=only.traits.image_format,
                rows=only.traits.rows,
                may_be_scalar=is_scalar,
            )
            if only.traits.kind != "tensor" and "collate_fn" in loader.arguments:
                # Only the default collate makes tensors of arrays.
                return replace(traits, kind=only.traits.kind), UNKNOWN_PLACEMENT
            if only.traits.kind == "tensor" and only.placement.gpu.possible:
                return traits, only.placement
            derived = only.traits.image_format is not None or only.traits.kind != "tensor"
            return traits, _CPU if is_sent or all_known or (derived and is_on_cpu) else otherwise
    is_known = is_sent or (
        is_on_cpu and all(a.traits.image_format or m.guard.implies(a.placement.cpu) for a in arrays)
    )
    types = {_collated_type(alternative) for alternative in alternatives}
    dtype = types.pop() if is_stacked and len(types) == 1 else None
    return Traits(
        dtype=dtype, image_format=_any_format(m, batch), is_plain=False
    ), _CPU if is_known else otherwise


def _columns(m: Machine, batch: Value) -> dict[object, Value] | None:
    """What each position or key can hold, if the batch has the same ones whatever it is."""
    rows: list[tuple[Guard, dict[object, Value]]] = []
    for guard, alternative in m.alternatives(batch):
        with m.under(guard):
            items = containers.exact_items(m, alternative)
            if isinstance(alternative, Items) and items is not None and not alternative.attributes:
                rows.append((guard, dict(enumerate(items))))
            elif isinstance(alternative, Table) and alternative.is_exact:
                rows.append((guard, {key: part for _, key, part in containers.entries_of(m, alternative)}))
            else:
                return None
    keys = rows[0][1].keys()
    if any(row.keys() != keys for _, row in rows):
        return None
    return {key: m.choice([(guard, row[key]) for guard, row in rows], m.guard) for key in keys}


def _any_format(m: Machine, part: Value) -> ImageFormat | None:
    """One image for all, so that what the loop does with it is not worked out for each."""
    arrays = [
        (guard, alternative) for guard, alternative in m.alternatives(part) if isinstance(alternative, Array)
    ]
    found = tuple((guard, array.traits) for guard, array in arrays if array.traits.image_format)
    return ImageFormat(is_bytes=False, order=AS_LOADED, loaded_as=Alternatives(found)) if found else None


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
    part = BatchPart(loader, m.guard, m.budget.atoms, is_whole=True) if is_sure else None
    return _built(m, loader.layout, loader.target, node, part, is_whole=True)


def assumed_batch(m: Machine, source: Symbol, node: Node) -> Value:
    """A batch from something that is only named like a loader."""
    is_a_parameter = source.is_assumed and not m.runs_a_program
    evidence = assumed(_ON_THE_CPU) if is_a_parameter else _if_a_part_is_moved(source)
    placement = UNKNOWN_PLACEMENT if MOVES_BATCHES in source.state else _as_it_comes(m, node, evidence)
    return new_array(m, node, Traits(is_plain=False, batch_of=source, is_whole_batch=True), placement)


def _if_a_part_is_moved(source: Object) -> Evidence:
    """Whoever moves one part of a batch takes it to come on the CPU."""
    return assumed(_ON_THE_CPU, devices.moved_input(source))


def _as_it_comes(m: Machine, node: Node, evidence: Evidence) -> Placement:
    return replace(devices.fresh_cpu(m, node), made_in_forward=False, evidence=evidence)


def _built(
    m: Machine, layout: Layout, source: Object, node: Node, part: BatchPart | None, *, is_whole: bool = False
) -> Value:
    built: Object
    if isinstance(layout, SequenceLayout):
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
    m: Machine, layout: tuple[Traits, Placement] | None, source: Object, node: Node, is_whole: bool
) -> Array:
    traits, placement = layout or (Traits(is_plain=False), UNKNOWN_PLACEMENT)
    if placement is _CPU or placement is _LIKELY_CPU:
        is_unseen = placement is _LIKELY_CPU or isinstance(source.attributes.get("dataset"), Symbol)
        placement = _as_it_comes(m, node, assumed(_ON_THE_CPU) if is_unseen else SEEN)
    elif placement is UNKNOWN_PLACEMENT and traits.kind == "tensor":
        placement = _as_it_comes(m, node, _if_a_part_is_moved(source))
    return new_array(m, node, replace(traits, batch_of=source, is_whole_batch=is_whole), placement)
