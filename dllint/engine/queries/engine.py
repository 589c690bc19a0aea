"""Puts questions about a project's files to the cache, and failing that to a pool of readers."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from dllint.engine.cache import digest
from dllint.engine.queries.cache import Memory
from dllint.engine.queries.context import Job, Reader, Recipe, Record
from dllint.engine.queries.fingerprints import summary_of
from dllint.engine.queries.pool import Pool
from dllint.index.project import closure
from dllint.index.reads import TEXT
from dllint.index.store import FEW_WORDS, Files
from dllint.index.vocabulary import Topic

Detail = TypeVar("Detail")
T = TypeVar("T")
# A function of a module, so that it pickles. It is given a path, and its answer is plain data.
Question = Callable[[Reader, str, Detail], T]

# How many files repay a process, where they are only indexed; and where they are parsed too.
INDEXED_FILES = 150
PARSED_FILES = 8


class Inquiry:
    def __init__(self, reader: Reader, memory: Memory, pool: Pool[Reader]) -> None:
        self.reader = reader
        self.project = reader.project
        self.memory = memory
        self.pool = pool
        memory.catch_up(dict(pool.each(summary_of, dict.fromkeys(memory.edited()), INDEXED_FILES)))
        self.readable = [path for path, summary in memory.summaries.items() if summary["is_readable"]]
        self._aliases: dict[str, list[str]] = {}
        for summary in memory.summaries.values():
            for alias, original in summary["aliases"]:
                self._aliases.setdefault(original, []).append(alias)
        self._teach_aliases(reader.index.vocabulary.spellings(~Topic.NONE))

    def ask(self, question: Question[Detail, T], path: str, detail: Detail) -> T:
        return self.ask_each(question, [(path, detail)])[0]

    def ask_each(
        self,
        question: Question[Detail, T],
        subjects: Iterable[tuple[str, Detail]],
        least: int = INDEXED_FILES,
    ) -> list[T]:
        keyed = [(path, key_of(question.__name__, detail), detail) for path, detail in subjects]
        unknown: dict[str, dict[str, Detail]] = {}
        for path, key, detail in keyed:
            if not self.memory.knows(path, key):
                unknown.setdefault(path, {})[key] = detail
        for path, records in self.pool.each(partial(_answers, question), unknown, least) if unknown else ():
            for key, record in records.items():
                self.memory.learn(path, key, record)
        return [self.memory.answer(path, key) for path, key, _ in keyed]

    def mentions(self, names: Iterable[str]) -> list[tuple[str, list[str]]]:
        """Each file that holds any of these names or their aliases, with those that it holds."""
        return self._holding(closure(names, lambda word: self._aliases.get(word, ())))

    def _holding(self, words: Collection[str]) -> list[tuple[str, list[str]]]:
        files = self.project.files
        if len(new := frozenset(words).difference(files.holders)) > FEW_WORDS:
            holders: dict[str, list[str]] = {word: [] for word in new}
            for path, held in sorted(
                self.pool.each(_held, dict.fromkeys(self.readable, new), 20 * INDEXED_FILES)
            ):
                for word in held:
                    holders[word].append(path)
            files.holders.update(holders)
        found: dict[str, list[str]] = {}
        for word in sorted(words):
            for path in files.holding(word):
                found.setdefault(path, []).append(word)
        return sorted(found.items())

    def _teach_aliases(self, spellings: Iterable[str]) -> None:
        meanings: dict[str, list[str]] = {}
        for word in sorted({spelling.removesuffix("(") for spelling in spellings}):
            for alias in closure([word], lambda known: self._aliases.get(known, ()))[1:]:
                meanings.setdefault(alias, []).append(word)
        changed = self.memory.revise("aliases", {alias: " ".join(meant) for alias, meant in meanings.items()})
        self.memory.forget(path for path, _ in (self._holding(changed) if self.memory.has_answers else ()))
        self.pool.tell(partial(_learn_aliases, meanings))


@contextmanager
def opened(job: Job, files: Files, overlays: Mapping[str, str], content: dict[str, Any]) -> Iterator[Inquiry]:
    """`content` is what an earlier inquiry left there, if there was one."""
    # Any import may mean something else once a folder or a package has come or gone.
    layout = sorted({path if path.endswith("__init__.py") else os.path.dirname(path) for path in files})
    memory = Memory(
        content, digest(layout, job.links, job.codes, job.settings.for_roots(), files.environment), files
    )
    reader = Reader(job, files)
    recipe = Recipe(
        job,
        {path: file.digest for path, file in files.items()},
        dict(overlays),
        files.configs,
        files.environment,
    )
    pool = Pool(reader, recipe, job.settings.jobs)
    try:
        yield Inquiry(reader, memory, pool)
        memory.keep_holders()
    except BaseException:
        # It may have been brought only half up to date.
        content.clear()
        raise
    finally:
        pool.close()


def key_of(kind: str, detail: object) -> str:
    text = repr(detail)
    return f"{kind} {text if len(text) <= 40 else digest(text)}"


def _answers(
    question: Question[Detail, object], reader: Reader, path: str, details: Mapping[str, Detail]
) -> dict[str, Record]:
    def answer(detail: Detail) -> object:
        reader.project.note(TEXT + path)
        return question(reader, path, detail)

    return {key: reader.recorded(partial(answer, detail)) for key, detail in details.items()}


def _held(reader: Reader, path: str, words: Collection[str]) -> set[str]:
    return reader.project.files[path].held(words)


def _learn_aliases(meanings: Mapping[str, Sequence[str]], reader: Reader) -> None:
    reader.index.aliases = meanings
