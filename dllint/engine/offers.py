"""Gives findings their fixes, from the cache where the files are unchanged."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from typing import Any

from dllint.engine.cache import Cache, digest
from dllint.finding import Finding, finding_from_data
from dllint.project.module import Module
from dllint.project.store import File
from dllint.source.decoding import Unreadable
from dllint.source.document import Document
from dllint.source.limits import on_deep_stack


def with_fixes(
    findings: list[Finding], files: dict[str, File], cache: Cache, *, to_disk: bool
) -> list[Finding]:
    known = cache.load("fixes")
    current: dict[str, Any] = {}
    # A fix may depend on which files lie beside its own.
    beside: dict[str, list[str]] = {}
    for path in files if findings else ():
        beside.setdefault(path.rpartition(os.sep)[0], []).append(path)
    for finding in findings:
        key = digest(finding, sorted(finding.detail.items()), beside.get(finding.path.rpartition(os.sep)[0]))
        entry = known.get(key)
        if entry is None or any(
            path not in files or files[path].digest != version for path, version in entry["read"].items()
        ):
            entry = on_deep_stack(lambda finding=finding: _fixed(finding, files))  # type: ignore[misc]
        current[key] = entry
    if any(known.get(key) is not entry for key, entry in current.items()):
        # Those of other files are kept for a run that names them, within a bound.
        others = list(known.items())[-2000:]
        cache.save("fixes", {**dict(others), **current}, to_disk=to_disk)
    return [finding_from_data(entry["finding"]) for entry in current.values()]


def _fixed(finding: Finding, files: dict[str, File]) -> dict[str, Any]:
    from dllint.fixes import fix_for

    versions = {}

    def read(path: str) -> Document:
        if path not in files:
            raise Unreadable("it is not part of the project")
        versions[path] = files[path].digest
        module = files[path].module
        if not isinstance(module, Module):
            raise module
        return module.document.for_editing

    return {"finding": asdict(replace(finding, fix=fix_for(finding, read))), "read": versions}
