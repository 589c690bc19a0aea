"""`torch.distributed`, and the seeds that decide whether ranks shuffle alike."""

from __future__ import annotations

from dllint.domains.loaders import ranks
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Arguments, Value, constant
from dllint.index.vocabulary import Topic


def _seed(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if m.process is None:
        is_common = ranks.is_fixed(m, arguments.get(0, "seed"))
        m.world.memo[ranks.COMMON_SEED] = (arguments.node, m.guard) if is_common else None
    return None


def _join(m: Machine, name: str, arguments: Arguments) -> Value | None:
    m.world.memo[ranks.IS_ALONE] = constant(arguments.get(3, "world_size")) == 1
    return None


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _seed,
        *each("torch.", "manual_seed random.manual_seed seed"),
        *each("", "lightning.*.seed_everything pytorch_lightning.*.seed_everything transformers.*.set_seed"),
        topic=Topic.SEED,
    )
    knowledge.function(_join, "torch.distributed.init_process_group")
    knowledge.gives_data.add(True, each("torch.distributed.", "get_rank get_world_size"))
