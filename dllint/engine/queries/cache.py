"""The answers of earlier runs. Each is kept until something that it read changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dllint.engine.cache import digest
from dllint.engine.queries.context import Record
from dllint.engine.queries.fingerprints import Fingerprint, changed_reads
from dllint.index.reads import SEARCH, number, unpacked
from dllint.index.store import Files

# Words that were once looked for are kept up to date, until there are this many.
_MAX_WORDS = 50_000


class QueryCache:
    def __init__(self, content: dict[str, Any], key: str, files: Files) -> None:
        """`content` is plain data, and is changed in place. No answer outlives a change of `key`."""
        if content.get("key") != key or len(content["holders"]) > _MAX_WORDS:
            content.update(
                key=key, answers={}, versions={}, holders={}, fingerprints=content.get("fingerprints", {})
            )
        self.content = content
        self._files = files
        # By file and query.
        self._answers: dict[str, dict[str, Any]] = content["answers"]
        self._configs: dict[str, str] = content["versions"].setdefault("configs", {})
        self._used: set[tuple[str, str]] = set()

    @property
    def fingerprints(self) -> dict[str, Fingerprint]:
        fingerprints: dict[str, Fingerprint] = self.content["fingerprints"]
        return fingerprints

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    @property
    def configs(self) -> list[str]:
        """What any answer has read besides the project's sources: configs, and what is installed."""
        return sorted(self._configs)

    def edited(self) -> list[str]:
        """The files that are new, or not as they were."""
        known = self.fingerprints
        return [
            path
            for path, file in self._files.items()
            if path not in known or known[path]["digest"] != file.digest
        ]

    def catch_up(self, edited: Mapping[str, Fingerprint]) -> None:
        """Takes the fingerprints of the edited files, and forgets all that no longer holds."""
        old, files = self.fingerprints, self._files
        touched = {*edited, *(old.keys() - files.keys())}
        changed = [read for path in touched for read in changed_reads(path, old.get(path), edited.get(path))]
        changed += self._restore_holders(list(old), touched)
        changed += [read for read, version in self._configs.items() if version != self._version_of(read)]
        self.forget(changed)
        for read in changed:
            self._configs.pop(read, None)
        self.content["fingerprints"] = {path: edited.get(path) or old[path] for path in files}

    def _restore_holders(self, paths: list[str], touched: set[str]) -> list[str]:
        """Gives the searches whose results have changed."""
        files, stored = self._files, self.content["holders"]
        now: dict[str, list[str]] = {}
        if not stored:
            return []
        for path in touched & files.keys():
            for word in files[path].held(stored):
                now.setdefault(word, []).append(path)
        changed = []
        for word, numbers in stored.items():
            before = files.holders[word] = [paths[found] for found in numbers]
            if word in now or not touched.isdisjoint(before):
                files.holders[word] = sorted([*(p for p in before if p not in touched), *now.get(word, ())])
                if files.holders[word] != before:
                    changed.append(SEARCH + word)
        return changed

    def keep_holders(self) -> None:
        numbers = {path: position for position, path in enumerate(self._files)}
        self.content["holders"] = {
            word: [numbers[path] for path in paths] for word, paths in self._files.holders.items()
        }

    def revise(self, family: str, versions: dict[str, str]) -> list[str]:
        """Keeps these versions, and gives the names of those that are new, gone or different."""
        old = self.content["versions"].get(family, {})
        self.content["versions"][family] = versions
        return [name for name in old.keys() | versions.keys() if old.get(name) != versions.get(name)]

    def forget(self, reads: Iterable[str]) -> None:
        numbers = set(map(number, reads))
        if not numbers:
            return
        for answers in self._answers.values():
            for query, (_, reads) in list(answers.items()):
                if not numbers.isdisjoint(unpacked(reads)):
                    del answers[query]

    def knows(self, path: str, query: str) -> bool:
        return query in self._answers.get(path, ())

    def answer(self, path: str, query: str) -> Any:
        self._used.add((path, query))
        return self._answers[path][query][0]

    def learn(self, path: str, query: str, record: Record) -> None:
        for read in record.watched:
            if read[0] == SEARCH:
                self._files.holding(read[1:])
            elif read not in self._configs:
                self._configs[read] = self._version_of(read)
        self._answers.setdefault(path, {})[query] = [record.answer, record.reads]

    def drop_unused(self) -> None:
        """Drops the answers that this run has not used, for the kinds of query that it has asked."""
        kinds = {query.partition(" ")[0] for _, query in self._used}
        for path, answers in list(self._answers.items()):
            for query in [key for key in answers if (path, key) not in self._used]:
                if query.partition(" ")[0] in kinds:
                    del answers[query]
            if not answers:
                del self._answers[path]

    def _version_of(self, read: str) -> str:
        return digest(self._files.version(read))
