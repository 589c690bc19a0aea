"""The losses of `torch.nn`, whose inputs and weights must be on one device."""

from __future__ import annotations

from dataclasses import replace

from dllint.domains.arrays import PLACEMENT, Array, Traits, devices, new_array
from dllint.domains.models import PARENTS, model_calls, model_uses
from dllint.flow.core.evidence import SEEN, Evidence
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Object, Value
from dllint.libraries.torch.nn import TorchModule
from dllint.syntax.tree import Node

_MAX_PAIRS = 6
_WEIGHTS = Slot[list[tuple[Value, Node]]]()

# Each class with its function.
LOSSES = {
    "CrossEntropyLoss": "cross_entropy",
    "NLLLoss": "nll_loss",
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "MultiLabelSoftMarginLoss": "multilabel_soft_margin_loss",
    "MSELoss": "mse_loss",
    "L1Loss": "l1_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "HuberLoss": "huber_loss",
    "KLDivLoss": "kl_div",
    "SoftMarginLoss": "soft_margin_loss",
    "CosineSimilarity": "cosine_similarity",
}


OTHERS = [
    *each("monai.losses.*.", "DiceLoss DiceCELoss DiceFocalLoss FocalLoss TverskyLoss"),
    *each("timm.loss.*.", "LabelSmoothingCrossEntropy SoftTargetCrossEntropy"),
]


def _weights(arguments: Arguments, position: int) -> list[tuple[Value, Node]]:
    given = (
        (arguments.get(at, name), arguments.node_of(at, name))
        for at, name in ((position, "weight"), (None, "pos_weight"))
    )
    return [(value, node) for value, node in given if value is not None]


class _Loss(TorchModule):
    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.memo[_WEIGHTS] = _weights(arguments, 0) if target.type_name.startswith("torch.") else []

    def call(self, m: Machine, target: Object, arguments: Arguments) -> Value | None:
        if target.cls:
            return model_calls.call(m, target, arguments)
        # A loss's weights are buffers, which move with it and with whatever holds it.
        may_have_moved = PLACEMENT in target.state or PARENTS in target.memo or bool(target.attributes)
        return loss(m, arguments, [] if may_have_moved else target.memo[_WEIGHTS])


def loss(
    m: Machine, arguments: Arguments, weights: list[tuple[Value, Node]], evidence: Evidence = SEEN
) -> Value:
    """Computes a loss, whose operands must be on one device. `evidence` says how sure it is to be a loss."""
    absent = (NONE, arguments.node)
    (first, first_at), (second, second_at), *_ = [*model_calls.inputs_of(m, arguments), absent, absent]

    def operand(array: Array, at: Node) -> Array:
        placement = replace(array.placement, evidence=array.placement.evidence & evidence)
        return new_array(m, at, replace(array.traits, may_be_scalar=False), placement)

    def of(output: Value, target: Value) -> Value:
        given = [
            (value, at) for value, at in ((output, first_at), (target, second_at)) if isinstance(value, Array)
        ]
        operands = [(operand(array, at), at) for array, at in given]
        operands += [(array, at) for value, at in weights if isinstance(array := m.narrow(value), Array)]
        model_uses.note_comparison([array for array, _ in given])
        placement = devices.meet(m, operands, arguments.node)
        source = next((array.traits.batch_of for array, _ in given if array.traits.batch_of), None)
        return new_array(
            m,
            arguments.node,
            Traits(may_be_scalar=True, batch_of=source, is_output=True),
            replace(placement, cpu=~ALWAYS),
        )

    if len(m.possible_values(first)) * len(m.possible_values(second)) > _MAX_PAIRS:
        return of(NONE, NONE)
    return m.each(first, lambda output: m.each(m.narrow(second), lambda target: of(output, target)))


def _function(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return loss(m, arguments, _weights(arguments, 2))


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_Loss(), *(f"torch.nn.*.{name}" for name in LOSSES))
    knowledge.kind(_Loss(), *OTHERS)
    knowledge.function(_function, *(f"torch.nn.functional.{name}" for name in LOSSES.values()))
