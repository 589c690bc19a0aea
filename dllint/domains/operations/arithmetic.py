"""Operations that combine arrays with each other or with numbers."""

from __future__ import annotations

from dllint.domains.arrays import (
    NUMBERS,
    Array,
    ImageFormat,
    Normalization,
    Traits,
    changed,
    devices,
    dtypes,
    literals,
    new_array,
    rows,
    shapes,
)
from dllint.domains.facts import WorkerRun
from dllint.domains.images import chance, formats, pipelines
from dllint.domains.models import model_calls, model_uses
from dllint.flow.core.copying import replace
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Const, Items, Value, constant, is_none
from dllint.syntax.tree import AugmentedAssign, Binary, Compare, Node, spelling

_SCALING = ("+", "-", "*", "/")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def summary(m: Machine, value: Value, node: Node) -> Array | None:
    """One array that stands for all that a value can be."""
    alternatives = m.possible_values(value)
    arrays = [alternative for alternative in alternatives if isinstance(alternative, Array)]
    if len(alternatives) == 1 or not arrays:
        return arrays[0] if arrays else None
    kinds, types = {array.traits.kind for array in arrays}, {array.traits.dtype for array in arrays}
    traits = Traits(
        "tensor" if "tensor" in kinds else kinds.pop() if len(kinds) == 1 else None,
        types.pop() if len(types) == 1 and len(arrays) == len(alternatives) else None,
        may_be_scalar=any(array.traits.may_be_scalar for array in arrays),
        **arrays[0].traits.provenance,
    )
    return new_array(m, node, traits, model_calls.placement_of_value(m, value))


def combine(
    m: Machine, operator: str, left: Value, right: Value, node: Node, sides: tuple[Node, Node] | None = None
) -> Value:
    if any(isinstance(side, Const) and not isinstance(side.value, int | float) for side in (left, right)):
        return m.unknown(node)
    may_be_a_list = any(isinstance(side, Array) and not side.traits.is_plain for side in (left, right))
    if may_be_a_list and any(isinstance(side, Items) for side in (left, right)):
        return m.unknown(node)
    if sides is None:
        sides = (node, node)
        if isinstance(node, Binary):
            sides = (node.left, node.right)
        elif isinstance(node, Compare):
            sides = (node.left, node.links[0][1])
    operands = [
        (value, at) for value, at in zip((left, right), sides, strict=True) if isinstance(value, Array)
    ]
    main = next((array for array, _ in operands if array.traits.image_format), operands[0][0])
    other = right if main is left else left
    if operator in _SCALING and not any(array.traits.is_output for array, _ in operands):
        pipelines.note_adjustment(main)
    if operator in _SCALING and main.traits.image_format:
        chance.note_drawn_amount(m, other, node)
        if isinstance(m.process, WorkerRun) and not m.process.running:
            m.process.rescales_by_hand = True
    if operator in COMPARISONS:
        model_uses.note_comparison([array for array, _ in operands])
    placement = devices.meet(m, operands, node)
    image_format = main.traits.image_format and _on_image(
        m, main.traits.image_format, operator, other, main is left, node, sides
    )
    is_plain_number = isinstance(constant(other), int | float)
    if is_plain_number:
        # Only another tensor could take a scalar off the CPU.
        placement = main.placement
    kinds = {array.traits.kind for array, _ in operands}
    kind = "tensor" if "tensor" in kinds else "numpy" if "numpy" in kinds else None
    extents = [_extent_of(m, side) for side in (left, right)]
    extent = shapes.multiplied(*extents) if operator == "@" else shapes.broadcast(extents)
    dtype = _type_of(m, operator, kind, left, right)
    if isinstance(node, AugmentedAssign) and isinstance(left, Array) and operator != "@":
        # It happens in place, unless the left side is a NumPy scalar.
        is_in_place = left.traits.kind == "tensor" or not left.traits.may_be_scalar
        dtype = left.traits.dtype if is_in_place else None
        rows.lose(left.traits.rows)
    source = next((array.traits.batch_of for array, _ in operands if array.traits.batch_of), None)
    traits = Traits(
        kind,
        dtype,
        image_format=image_format,
        rows=main.traits.rows if is_plain_number and rows.is_being_drawn(main.traits.rows, node) else None,
        batch_of=source,
        is_output=any(array.traits.is_output for array, _ in operands),
        **extent.traits,
    )
    is_followed = operator not in COMPARISONS and any(array.traits.wants_gradient for array, _ in operands)
    if is_followed and not model_uses.has_no_gradients(m):
        traits = replace(traits, wants_gradient=True, has_history=True)
    result = new_array(m, node, traits, placement)
    if (
        (held := main.memo.get(NUMBERS))
        and is_plain_number
        and operator in ("*", "/")
        and main is left
        and constant(other)
    ):
        factor = constant(other) if operator == "*" else 1 / constant(other)
        result.memo[NUMBERS] = tuple(number * factor for number in held)
    return result


def _extent_of(m: Machine, operand: Value) -> shapes.Extent:
    return shapes.of(operand) if isinstance(operand, Array) else literals.read(m, operand, "numpy")[1]


def _type_of(m: Machine, operator: str, kind: str | None, *sides: Value) -> str | None:
    if operator in COMPARISONS:
        return "bool"
    if operator == "**" and any(isinstance(side, Array) and side.traits.dtype == "bool" for side in sides):
        return None
    dtype = dtypes.promoted(m, kind, [_typed(m, side) for side in sides])
    if operator == "/" and dtype in dtypes.WHOLE:
        return dtypes.default_float(m, kind)
    return None if dtype == "bool" and operator not in ("+", "*", "&", "|", "^") else dtype


def _typed(m: Machine, operand: Value) -> Traits | Value:
    if isinstance(operand, Items):
        dtype, extent = literals.read(m, operand, "numpy")
        return Traits("numpy", dtype, **extent.traits)
    return operand.traits if isinstance(operand, Array) else operand


def _on_image(
    m: Machine,
    image_format: ImageFormat,
    operator: str,
    other: Value,
    is_first: bool,
    node: Node,
    sides: tuple[Node, Node],
) -> ImageFormat | None:
    if operator not in _SCALING:
        return None
    given = formats.numbers(m, other)
    label = f"{operator} {formats.shown(given) if given else spelling(sides[is_first])}"
    if given is None or (operator == "/" and (0 in given or not is_first)):
        shifts = Normalization(None, None) if operator == "-" or image_format.normalization else None
        return formats.stepped(image_format, label, node, levels=None, normalization=shifts)
    if operator in "*/":
        return formats.rescaled(
            image_format, tuple(n if operator == "*" else 1 / n for n in given), (0.0,), label, node
        )
    is_subtracted = operator == "-" and is_first
    gain = (-1.0,) if operator == "-" and not is_first else (1.0,)
    return formats.rescaled(image_format, gain, tuple(-n if is_subtracted else n for n in given), label, node)


def clipped(m: Machine, array: Array, arguments: Arguments) -> Value:
    low, high = (
        formats.number(arguments.get(0, "min", "a_min")),
        formats.number(arguments.get(1, "max", "a_max")),
    )
    label = "clip(...)" if low is None or high is None else f"clip({low:g}, {high:g})"
    image_format = array.traits.image_format and formats.clipped(
        array.traits.image_format, low, high, label, arguments.node
    )
    given = (arguments.get(0, "min", "a_min"), arguments.get(1, "max", "a_max"))
    bounds = [bound for bound in given if bound is not None and not is_none(bound)]
    traits = array.traits
    dtype = dtypes.promoted(m, traits.kind, [traits, *(_typed(m, bound) for bound in bounds)])
    extent = shapes.broadcast([shapes.of(array), *(_extent_of(m, bound) for bound in bounds)])
    if arguments.has_spread or arguments.extra or "dtype" in arguments.keywords:
        dtype, extent = None, shapes.Extent(may_be_scalar=traits.may_be_scalar)
    return changed(
        m, array, arguments.node, dtype=dtype, image_format=image_format, unbounded_from=None, **extent.traits
    )
