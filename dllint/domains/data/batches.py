"""The batches that a loop gets from a loader."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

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
    all_known = _are_all_on_cpu(m, arrays)
    has_own_collate = "collate_fn" in loader.arguments
    size = loader.arguments.get("batch_size", MISSING)
    is_stacked = not has_own_collate and not m.when(size, is_none).possible
    fallback = _LIKELY_CPU if is_on_cpu and not has_own_collate else UNKNOWN_PLACEMENT

    if depth < _MAX_DEPTH:
        layout_of_part = partial(layout_of, m, loader=loader, is_on_cpu=is_on_cpu, depth=depth + 1)
        structure = _container_layout(m, batch, alternatives, layout_of_part)
        if structure is not None:
            return structure
        only = alternatives[0] if len(alternatives) == 1 else MISSING
        if _stays_no_array(only, is_stacked):
            return Traits(None, is_plain=False), UNKNOWN_PLACEMENT
        if isinstance(only, Array) and only.traits.is_plain:
            is_known = is_sent or all_known or (is_on_cpu and _is_made_on_the_host(only))
            return _array_layout(only, _CPU if is_known else fallback, is_stacked, has_own_collate)

    is_known = is_sent or (is_on_cpu and _are_images_or_on_cpu(m, arrays))
    return _shared_traits(m, batch, alternatives, is_stacked), _CPU if is_known else fallback


def _shared_traits(m: Machine, batch: Value, alternatives: list[Value], is_stacked: bool) -> Traits:
    """What is known of a batch whose structure is not."""
    dtype = _collated_type(alternatives) if is_stacked else None
    return Traits(dtype=dtype, image_format=_any_format(m, batch), is_plain=False)


def _container_layout(
    m: Machine, batch: Value, alternatives: list[Value], layout_of_part: Callable[[Value], Layout]
) -> Layout:
    """The layout of a batch that is a sequence or a dict with known parts, or else None."""
    if len(alternatives) > 1 and (columns := _columns(m, batch)):
        parts = {key: layout_of_part(part) for key, part in columns.items()}
        return SequenceLayout(parts.values()) if isinstance(alternatives[0], Items) else parts
    if len(alternatives) != 1:
        return None
    only = alternatives[0]
    items = containers.exact_items(m, only)
    if items is not None:
        row = SequenceLayout(layout_of_part(item) for item in items)
        row.fields = tuple(getattr(only, "attributes", ()))
        return row
    if isinstance(only, Table) and only.is_exact:
        return {key: layout_of_part(part) for _, key, part in containers.entries_of(m, only)}
    return None


def _stays_no_array(part: Value, is_stacked: bool) -> bool:
    """Text never becomes a tensor, and another constant does only if it is stacked."""
    if isinstance(part, Const):
        return isinstance(part.value, str) or not is_stacked
    return isinstance(part, Array) and part.traits.is_plain and part.traits.dtype == "text"


def _is_made_on_the_host(array: Array) -> bool:
    return array.traits.image_format is not None or array.traits.kind != "tensor"


def _are_all_on_cpu(m: Machine, arrays: list[Array]) -> bool:
    return all(m.guard.implies(array.placement.cpu) or array.traits.kind != "tensor" for array in arrays)


def _are_images_or_on_cpu(m: Machine, arrays: list[Array]) -> bool:
    return all(array.traits.image_format or m.guard.implies(array.placement.cpu) for array in arrays)


def _array_layout(array: Array, placement: Placement, is_stacked: bool, has_own_collate: bool) -> Layout:
    """The layout of a batch of one array. `placement` holds unless the array may be on an accelerator."""
    given = array.traits
    # Where a collate function keeps one sample's number apart, the number has no dimensions.
    is_scalar = given.shape == () and not is_stacked
    traits = Traits(
        dtype=given.dtype, image_format=given.image_format, rows=given.rows, may_be_scalar=is_scalar
    )
    if given.kind != "tensor" and has_own_collate:
        # Only the default collate makes tensors of arrays.
        return replace(traits, kind=given.kind), UNKNOWN_PLACEMENT
    if given.kind == "tensor" and array.placement.gpu.possible:
        return traits, array.placement
    return traits, placement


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
    """One image format for all alternatives, so that what the loop does is not worked out for each."""
    arrays = [
        (guard, alternative) for guard, alternative in m.alternatives(part) if isinstance(alternative, Array)
    ]
    found = tuple((guard, array.traits) for guard, array in arrays if array.traits.image_format)
    return ImageFormat(is_bytes=False, order=AS_LOADED, loaded_as=Alternatives(found)) if found else None


def _collated_type(samples: list[Value]) -> str | None:
    """The type that all the samples are stacked to. The default collate makes float64 of Python's floats."""
    types = {one.traits.dtype if isinstance(one, Array) else dtypes.of_number(one) for one in samples}
    return types.pop() if len(types) == 1 and "text" not in types else None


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
