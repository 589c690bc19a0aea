"""Which models get scaled rows in training and unscaled ones in evaluation, or the reverse."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.analysis import roles
from dllint.domains.arrays import Array
from dllint.domains.arrays.rows import Rows
from dllint.domains.models import model_uses
from dllint.domains.models.model_uses import ModelUse
from dllint.flow.core.evidence import SEEN, Evidence, assumed, of_conditions
from dllint.flow.core.machine import Machine
from dllint.syntax.tree import Node

_TWO_SOURCES = assumed("the other rows are not scaled at their source")


@dataclass(frozen=True)
class ScaledOnOneSide:
    is_training_scaled: bool
    # The scaler's call, and where the other side's rows come from.
    scaler: Node
    source: Node
    # The calls of the model.
    training: Node
    evaluation: Node
    evidence: Evidence


def note(m: Machine) -> None:
    uses = model_uses.outermost_uses(m)
    for use in uses:
        with m.under(use.guard):
            if (rows := _rows_of(m, use)) and (role := roles.evaluates(m, use)):
                training = [
                    other for other in uses if other.model is use.model and other.trains.meets(use.guard)
                ]
                _compare(m, training, use, rows, role)


def _rows_of(m: Machine, use: ModelUse) -> Rows | None:
    with m.under(m.guard & use.guard):
        given = m.narrow(use.input)
    rows = given.traits.rows if isinstance(given, Array) and not given.traits.image_format else None
    return None if rows is None or rows.is_lost else rows


def _compare(m: Machine, training: list[ModelUse], use: ModelUse, rows: Rows, role: Evidence) -> None:
    """All that the model is trained on must be known to differ."""
    trained = [found for other in training if (found := _rows_of(m, other))]
    if not training or len(trained) < len(training):
        return
    if any(found.is_scaled == rows.is_scaled or found.is_drawn != rows.is_drawn for found in trained):
        return
    scaled, raw = (rows, trained[0]) if rows.is_scaled else (trained[0], rows)
    evidence = (
        role & of_conditions(use.guard, training[0].guard) & (SEEN if scaled.source is raw else _TWO_SOURCES)
    )
    m.facts.append(
        ScaledOnOneSide(not rows.is_scaled, scaled.node, raw.node, training[0].node, use.node, evidence)
    )
