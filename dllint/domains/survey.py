"""What is known of the whole project before any root runs."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.flow.machine import Machine
from dllint.flow.slots import Slot
from dllint.index.reads import PLAN
from dllint.index.vocabulary import Topic


@dataclass(frozen=True)
class Survey:
    # Those settings of a whole program that some code touches, such as the default device.
    topics: Topic
    # The same by path, for those of programs, which hold in no other program.
    of_programs: dict[str, Topic]
    # Some loader, dataset or collate puts batches on a device itself.
    places_batches: bool
    # The names of the methods that call `eval()`.
    evaluating_methods: tuple[str, ...]
    # Some `forward` moves any of its inputs; or its first.
    losses_move: bool
    forwards_move: bool
    # The files whose import chooses how processes start, each with all whose import runs it.
    choose_on_import: dict[str, list[str]]


SURVEY = Slot[Survey]()
# The one part of it that ordinary edits change is a read of its own.
EVALUATING = PLAN + "evaluating"


def evaluating_methods(m: Machine) -> tuple[str, ...]:
    m.project.note(EVALUATING)
    return m.world.state[SURVEY].evaluating_methods


def project_uses(m: Machine, topic: Topic) -> bool:
    survey = m.world.state[SURVEY]
    own = (found for path, found in survey.of_programs.items() if path in m.modules or not m.runs_a_program)
    return any(found & topic for found in (survey.topics, *own))
