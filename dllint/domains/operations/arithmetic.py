"""Operations that combine arrays with each other or with numbers."""

from __future__ import annotations

from dllint.domains.arrays import (
    NUMBERS,
    Array,
    ImageFormat,
    Normalization,
    Numbers,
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
    """The result of `left <operator> right`, where at least one operand is an array."""
    if not _is_arithmetic(left, right):
        return m.unknown(node)
    sides = sides or _sides_of(node)
    operands = [
        (value, at) for value, at in zip((left, right), sides, strict=True) if isinstance(value, Array)
    ]
    arrays = [array for array, _ in operands]
    main = next((array for array in arrays if array.traits.image_format), arrays[0])
    other = right if main is left else left
    if operator in _SCALING:
        _note_scaling(m, arrays, main, other, node)
    elif operator in COMPARISONS:
        model_uses.note_comparison(arrays)
    placement = devices.meet(m, operands, node)
    image_format = main.traits.image_format
    if image_format:
        image_format = _on_image(m, image_format, operator, other, main is left, node, sides)
    traits = _traits_of_result(m, operator, left, right, node, image_format)
    is_with_a_number = isinstance(constant(other), int | float)
    if is_with_a_number:
        # Only another tensor could take a scalar off the CPU.
        placement = main.placement
        if rows.is_being_drawn(main.traits.rows, node):
            traits = replace(traits, rows=main.traits.rows)
    result = new_array(m, node, traits, placement)
    if is_with_a_number and main is left:
        _scale_numbers(main, operator, constant(other), result)
    return result


def _is_arithmetic(left: Value, right: Value) -> bool:
    """False where the operator may act on text or on lists."""
    if any(isinstance(side, Const) and not isinstance(side.value, int | float) for side in (left, right)):
        return False
    may_be_a_list = any(isinstance(side, Array) and not side.traits.is_plain for side in (left, right))
    return not (may_be_a_list and any(isinstance(side, Items) for side in (left, right)))


def _sides_of(node: Node) -> tuple[Node, Node]:
    if isinstance(node, Binary):
        return node.left, node.right
    if isinstance(node, Compare):
        return node.left, node.links[0][1]
    return node, node


def _note_scaling(m: Machine, arrays: list[Array], main: Array, amount: Value, node: Node) -> None:
    if not any(array.traits.is_output for array in arrays):
        pipelines.note_adjustment(main)
    if main.traits.image_format:
        chance.note_drawn_amount(m, amount, node)
        if isinstance(m.process, WorkerRun) and not m.process.running:
            m.process.rescales_by_hand = True


def _traits_of_result(
    m: Machine, operator: str, left: Value, right: Value, node: Node, image_format: ImageFormat | None
) -> Traits:
    given = [side.traits for side in (left, right) if isinstance(side, Array)]
    kind = _kind_of_result(given)
    extents = [_extent_of(m, left), _extent_of(m, right)]
    extent = shapes.multiplied(*extents) if operator == "@" else shapes.broadcast(extents)
    dtype = _type_of(m, operator, kind, left, right)
    if isinstance(node, AugmentedAssign) and isinstance(left, Array) and operator != "@":
        # The operation happens in place, unless the left side is a NumPy scalar.
        is_in_place = left.traits.kind == "tensor" or not left.traits.may_be_scalar
        dtype = left.traits.dtype if is_in_place else None
        rows.lose(left.traits.rows)
    is_differentiable = operator not in COMPARISONS and any(traits.wants_gradient for traits in given)
    has_history = is_differentiable and not model_uses.has_no_gradients(m)
    return Traits(
        kind,
        dtype,
        image_format=image_format,
        batch_of=next((traits.batch_of for traits in given if traits.batch_of), None),
        is_output=any(traits.is_output for traits in given),
        wants_gradient=has_history,
        has_history=has_history,
        **extent.traits,
    )


def _kind_of_result(operands: list[Traits]) -> str | None:
    kinds = {traits.kind for traits in operands}
    if "tensor" in kinds:
        return "tensor"
    return "numpy" if "numpy" in kinds else None


def _scale_numbers(array: Array, operator: str, number: float, result: Array) -> None:
    """Keeps the values of a small literal array through a multiplication or a division."""
    held = array.memo.get(NUMBERS)
    if held and number and operator in ("*", "/"):
        factor = number if operator == "*" else 1 / number
        result.memo[NUMBERS] = tuple(value * factor for value in held)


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
    gain, bias = _gain_and_bias(operator, given, is_first)
    return formats.rescaled(image_format, gain, bias, label, node)


def _gain_and_bias(operator: str, given: Numbers, image_is_first: bool) -> tuple[Numbers, Numbers]:
    """Writes arithmetic on an image as `gain * image + bias`."""
    if operator == "*":
        return given, (0.0,)
    if operator == "/":
        return tuple(1 / number for number in given), (0.0,)
    if operator == "+":
        return (1.0,), given
    if image_is_first:
        return (1.0,), tuple(-number for number in given)
    return (-1.0,), given


def clipped(m: Machine, array: Array, arguments: Arguments) -> Value:
    given = (arguments.get(0, "min", "a_min"), arguments.get(1, "max", "a_max"))
    low, high = map(formats.number, given)
    label = "clip(...)" if low is None or high is None else f"clip({low:g}, {high:g})"
    image_format = array.traits.image_format and formats.clipped(
        array.traits.image_format, low, high, label, arguments.node
    )
    bounds = [bound for bound in given if bound is not None and not is_none(bound)]
    traits = array.traits
    dtype = dtypes.promoted(m, traits.kind, [traits, *(_typed(m, bound) for bound in bounds)])
    extent = shapes.broadcast([shapes.of(array), *(_extent_of(m, bound) for bound in bounds)])
    if arguments.has_spread or arguments.extra or "dtype" in arguments.keywords:
        dtype, extent = None, shapes.Extent(may_be_scalar=traits.may_be_scalar)
    return changed(
        m, array, arguments.node, dtype=dtype, image_format=image_format, unbounded_from=None, **extent.traits
    )
