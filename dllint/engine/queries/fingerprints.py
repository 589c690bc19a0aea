"""What is kept of each file, to tell which parts of it an edit has changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from typing import TypedDict

from dllint.engine.queries.context import Context
from dllint.index.reads import IMPORTS, LISTING, NAMESAKES, TEXT
from dllint.index.store import Problem
from dllint.source.decoding import Unreadable
from dllint.syntax.outline import definition_key


class Fingerprint(TypedDict):
    digest: str
    # Hashes of its imports and of its outline; and the address and hash of each function.
    imports: str
    shape: str
    functions: str
    # Each other name that it gives something, with the last word of the original.
    aliases: list[tuple[str, str]]
    is_readable: bool
    # Why all or some of it is not read.
    problem: Problem | None


def fingerprint_of(context: Context, path: str, _: None) -> Fingerprint:
    file = context.project.files[path]
    module = file.module
    if isinstance(module, Unreadable):
        return Fingerprint(
            digest=file.digest,
            imports="",
            shape="",
            functions="",
            aliases=[],
            is_readable=False,
            problem=file.problem,
        )
    functions = (
        f"{definition.address}:{_hash(definition.source)}"
        for definition in module.definitions
        if definition.kind == "def"
    )
    return {
        "digest": file.digest,
        "imports": _hash(repr((module.imports, module.edits_path))),
        "shape": _hash(module.shape),
        "functions": " ".join(functions),
        "aliases": module.aliases,
        "is_readable": True,
        "problem": file.problem,
    }


def changed_reads(path: str, old: Fingerprint | None, new: Fingerprint | None) -> Iterator[str]:
    yield TEXT + path
    if old is None or new is None or old["imports"] != new["imports"]:
        yield IMPORTS + path
    if old is None or new is None:
        yield from (path, LISTING, NAMESAKES + os.path.splitext(os.path.basename(path))[0])
    elif old["shape"] != new["shape"]:
        # Whatever read one of its functions has read this too.
        yield path
    else:
        for function in set(new["functions"].split()).difference(old["functions"].split()):
            yield definition_key(path, function.partition(":")[0])


def _hash(text: str) -> str:
    return hashlib.sha1(text.encode("utf-8", "replace"), usedforsecurity=False).hexdigest()[:12]
