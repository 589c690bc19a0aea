"""The one `Knowledge` that every library file adds to."""

from dllint.flow.knowledge import Knowledge

KNOWN = Knowledge()
