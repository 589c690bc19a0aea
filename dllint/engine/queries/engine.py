"""Puts queries about a project's files to the cache, and failing that to a pool of processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from types import GenericAlias
from typing import Any, TypeVar, get_type_hints

import msgspec

from dllint.engine.cache import digest
from dllint.engine.queries.cache import QueryCache
from dllint.engine.queries.context import Context, Job, Recipe, Record
from dllint.engine.queries.fingerprints import fingerprint_of
from dllint.engine.queries.pool import Pool
from dllint.graphs import closure
from dllint.index.reads import TEXT
from dllint.index.store import FEW_WORDS, Files
from dllint.index.vocabulary import Topic

Detail = TypeVar("Detail")
T = TypeVar("T")
# A function of a module, so that it pickles. Its answer is stored as JSON, and read back as its return type.
Query = Callable[[Context, str, Detail], T]

# How many files repay a process, where they are only indexed; and where they are parsed too.
INDEXED_FILES = 150
PARSED_FILES = 8


class QueryEngine:
    def __init__(self, context: Context, cache: QueryCache, pool: Pool[Context]) -> None:
        self.context = context
        self.project = context.project
        self.cache = cache
        self.pool = pool
        cache.catch_up(dict(pool.each(fingerprint_of, dict.fromkeys(cache.edited()), INDEXED_FILES)))
        self.readable = [
            path for path, fingerprint in cache.fingerprints.items() if fingerprint["is_readable"]
        ]
        self._aliases: dict[str, list[str]] = {}
        for fingerprint in cache.fingerprints.values():
            for alias, original in fingerprint["aliases"]:
                self._aliases.setdefault(original, []).append(alias)
        self._teach_aliases(context.index.vocabulary.spellings(~Topic.NONE))

    def ask(self, query: Query[Detail, T], path: str, detail: Detail) -> T:
        return self.ask_each(query, [(path, detail)])[0]

    def ask_each(
        self,
        query: Query[Detail, T],
        subjects: Iterable[tuple[str, Detail]],
        least: int = INDEXED_FILES,
        *,
        reads_whole_file: bool = True,
        progress: Callable[[int], None] = lambda files_left: None,
    ) -> list[T]:
        """Answers the query for each file and detail. It takes `least` files to repay another process.

        A query that does not read its whole file must note each part that it does read.
        """
        keyed = [(path, _key_of(query.__name__, detail), detail) for path, detail in subjects]
        unknown: dict[str, dict[str, Detail]] = {}
        for path, key, detail in keyed:
            if not self.cache.knows(path, key):
                unknown.setdefault(path, {})[key] = detail
        if unknown:
            answered = self.pool.each(partial(_answers, query, reads_whole_file), unknown, least)
            for done, (path, records) in enumerate(answered, 1):
                for key, record in records.items():
                    self.cache.learn(path, key, record)
                progress(len(unknown) - done)
        else:
            progress(0)
        answers: list[T] = msgspec.convert(
            [self.cache.answer(path, key) for path, key, _ in keyed], _answers_type(query)
        )
        return answers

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
        changed = self.cache.revise("aliases", {alias: " ".join(meant) for alias, meant in meanings.items()})
        self.cache.forget(path for path, _ in (self._holding(changed) if self.cache.has_answers else ()))
        self.pool.tell(partial(_learn_aliases, meanings))


@contextmanager
def opened(
    job: Job, files: Files, overlays: Mapping[str, str], content: dict[str, Any]
) -> Iterator[QueryEngine]:
    """Opens a query engine on `content`, which is what an earlier one left there, if there was one."""
    # Any import may mean something else once a folder or a package has come or gone.
    layout = sorted({path if path.endswith("__init__.py") else os.path.dirname(path) for path in files})
    cache = QueryCache(
        content, digest(layout, job.links, job.codes, job.settings.for_roots(), files.environment), files
    )
    context = Context(job, files)
    recipe = Recipe(
        job,
        {path: file.digest for path, file in files.items()},
        dict(overlays),
        files.configs,
        files.environment,
    )
    pool = Pool(context, recipe, job.settings.jobs)
    try:
        yield QueryEngine(context, cache, pool)
        cache.keep_holders()
    except BaseException:
        # It may have been brought only half up to date.
        content.clear()
        raise
    finally:
        pool.close()


def _key_of(kind: str, detail: object) -> str:
    text = repr(detail)
    return f"{kind} {text if len(text) <= 40 else digest(text)}"


@lru_cache
def _answers_type(query: Callable[..., object]) -> Any:
    return GenericAlias(list, get_type_hints(query)["return"])


def _answers(
    query: Query[Detail, object],
    reads_whole_file: bool,
    context: Context,
    path: str,
    details: Mapping[str, Detail],
) -> dict[str, Record]:
    def answer(detail: Detail) -> object:
        if reads_whole_file:
            context.project.note(TEXT + path)
        return msgspec.to_builtins(query(context, path, detail))

    return {key: context.recorded(partial(answer, detail)) for key, detail in details.items()}


def _held(context: Context, path: str, words: Collection[str]) -> set[str]:
    return context.project.files[path].held(words)


def _learn_aliases(meanings: Mapping[str, Sequence[str]], context: Context) -> None:
    context.index.aliases = meanings
