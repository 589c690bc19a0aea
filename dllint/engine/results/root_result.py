"""What the run of one root gives, as plain data that is fit for the cache or another process."""

from __future__ import annotations

from dataclasses import dataclass, field

from dllint.rules.claims import Claim
from dllint.rules.rule import Collected, Diagnostic
from dllint.syntax.sites import Site


@dataclass(frozen=True)
class Limit:
    """A limit that a root met. It bears on all of that root's loaders."""

    reason: str
    # Where it is listed if no loader shows it. None if it can hide no loader, or is listed anyway.
    site: Site | None
    # The claims of runs that know more than the root.
    better: list[Claim]


@dataclass(frozen=True)
class LoaderRecord:
    """What one root knows of one loader."""

    site: Site
    # For a subclass, the call of the class; `site` is where that builds the loader.
    made_at: Site
    workers: str
    has_workers: bool
    may_spawn: bool
    dataset: str
    collate: str
    # Why its fate under spawn cannot be told.
    gaps: list[str]
    # What it cannot send because a notebook for Colab or Kaggle defines it.
    hosted: list[str]
    # The claims of runs that know more than the root.
    better: list[Claim]
    # The files of the program that builds it, of what it cannot send, and of what is past a limit.
    files: list[str]
    # The keys of the root, and of the definitions that were running when it was built.
    root: list[str]
    through: list[str]


@dataclass
class RootResult:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    claims: set[Claim] = field(default_factory=set)
    # By the rule's code.
    collected: dict[str, list[Collected]] = field(default_factory=dict)
    loaders: list[LoaderRecord] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    # By the key of each definition that leads to a root: why a call of it was not followed.
    passed_over: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # Each config that it read, with the call that did.
    readers: dict[str, Site] = field(default_factory=dict)
    # By the key of each planned function that it called: the indexes of the sinks there that it left open.
    reached: dict[str, list[int]] = field(default_factory=dict)


def described(error: Exception) -> str:
    """An internal error, as a result reports it."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
