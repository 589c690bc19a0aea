"""The pretended GPU. Its modules import torch, so they are imported only after the program has done so."""

import sys

from ..isolation import copies


def is_simulated() -> bool:
    return f"{__name__}.simulation" in sys.modules


def is_gpu_lost() -> bool:
    """Whether this process is a copy of a program that was using a real GPU."""
    return copies.is_copy() and bool(sys.modules["torch"].cuda._is_in_bad_fork())
