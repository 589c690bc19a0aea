"""One process's view of a project, which queries are put to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

from dllint.analysis.knowledge import knowledge_for
from dllint.analysis.roots import RunContext
from dllint.analysis.sinks import Need, Sinks
from dllint.config import Settings
from dllint.configs.files import Configs
from dllint.index import reads
from dllint.index.index import Index
from dllint.index.module import Module
from dllint.index.project import Project
from dllint.index.store import Files, Store
from dllint.rules import RULES
from dllint.source.environment import Environment


@dataclass(frozen=True)
class Job:
    root: str
    links: Mapping[str, str]
    settings: Settings
    # The rules to apply.
    codes: tuple[str, ...]


class Record(NamedTuple):
    """An answer as plain data, with what it rests on."""

    answer: Any
    # See `reads.packed`.
    reads: str
    # Those of the reads that are searches, configs or installed, in full: nothing else says when they change.
    watched: list[str]


class Context:
    # It is there once the plan is made.
    run_context: RunContext

    def __init__(self, job: Job, files: Files) -> None:
        self.job = job
        self.knowledge = knowledge_for(job.settings)
        self.project = Project(
            job.root, files, job.settings.src, self.knowledge.callables, job.links, self.knowledge.has_table
        )
        self.index = Index(self.project, self.knowledge.vocabulary)
        self.rules = [RULES[code] for code in job.codes]
        self.sinks = Sinks(self.index, reduce(or_, (rule.needs for rule in self.rules), Need.NOTHING))

    @cached_property
    def project_for_fixes(self) -> Project:
        """To be safe, a folder with a library's name counts there as the project's own."""
        return Project(self.job.root, self.project.files, self.job.settings.src, links=self.job.links)

    def module(self, path: str) -> Module:
        """The module of a file that is known to be readable."""
        module = self.project.module(path)
        assert module is not None
        return module

    def recorded(self, work: Callable[[], object]) -> Record:
        self.project.reads = set()
        answer = work()
        read = reads.flattened(self.project.reads)
        watched = [
            item for item in read if item[0] in (reads.SEARCH, reads.INSTALLED) or reads.is_of_configs(item)
        ]
        return Record(answer, reads.packed(read), watched)


@dataclass(frozen=True)
class Recipe:
    """What a spawned process needs to make its context."""

    job: Job
    digests: dict[str, str]
    overlays: Mapping[str, str]
    configs: Configs
    environment: Environment

    def __call__(self) -> Context | None:
        """Makes the context, or gives None if a file has changed since the analysis began."""
        store = Store()
        files = Files(
            {path: store.current(path, self.overlays) for path in self.digests},
            self.configs,
            self.environment,
        )
        is_same = all(file.digest == self.digests[path] for path, file in files.items())
        return Context(self.job, files) if is_same else None
