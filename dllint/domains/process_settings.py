"""What is known of the whole project before any root runs."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.index.vocabulary import Topic


@dataclass(frozen=True)
class ProcessSettings:
    # By file: the settings of a whole process that it touches, such as the default device; and all files
    # whose import runs it, or may come to.
    settings: dict[str, tuple[Topic, list[str]]]
    # The files whose import chooses how processes start, each with all whose import runs it.
    choose_on_import: dict[str, list[str]]


PROCESS_SETTINGS = Slot[ProcessSettings]()


def program_uses(m: Machine, topic: Topic) -> bool:
    """Whether code that the running program imports touches a setting. Top levels are not all run."""
    own = m.root.module.path
    return any(
        topics & topic and (own in importers or path in m.modules)
        for path, (topics, importers) in m.world.state[PROCESS_SETTINGS].settings.items()
    )
