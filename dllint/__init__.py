"""A linter for PyTorch data pipelines."""

from dllint.finding import Finding
from dllint.version import __version__

__all__ = ["Finding", "__version__"]
