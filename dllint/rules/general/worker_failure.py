"""LDR003."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
Only a run (`dllint verify -- COMMAND`) reports this. A worker raised, died or never answered, and no
other rule explains it. The verdict holds the worker's own error. SIGBUS usually means that shared
memory ran out: give the container a larger `/dev/shm`.
"""


RULE = Rule(
    "LDR003",
    "worker-failure",
    "A worker failed while the program ran",
    _EXPLANATION,
)
