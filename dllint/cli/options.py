"""From flags to the engine's options."""

from __future__ import annotations

import os
from argparse import Namespace
from dataclasses import fields
from typing import Any

from dllint.config import Options, Settings, UsageError, by_way_of
from dllint.paths import stored_path
from dllint.source.discovery import is_inside


class _FlagOptions(Options):
    """Patterns are matched from the settings' folder, but a flag's are typed from the working directory."""

    def settings_for(self, path: str) -> Settings:
        base = super().settings_for(path).base
        overrides = dict(self.overrides)
        for key in overrides.keys() & {"exclude", "extend_exclude", "config_files"}:
            overrides[key] = [_rebased(pattern, base) for pattern in overrides[key]]
        if ignores := overrides.get("per_file_ignores"):
            overrides["per_file_ignores"] = {_rebased(key, base): rules for key, rules in ignores.items()}
        return Options(overrides, self.config_file, self.isolated).settings_for(path)


def options_from(arguments: Namespace) -> Options:
    given = {item.name: getattr(arguments, item.name, None) for item in fields(Settings)}
    overrides: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if "per_file_ignores" in overrides:
        overrides["per_file_ignores"] = _by_pattern(overrides["per_file_ignores"])
    if arguments.config is not None and arguments.isolated:
        raise UsageError("--config and --isolated exclude each other")
    return _FlagOptions(overrides, arguments.config, arguments.isolated)


def _rebased(pattern: str, base: str) -> str:
    # In a pattern a backslash is an escape, but in a Windows shell it is what completion writes.
    pattern = pattern.replace(os.sep, "/")
    body = pattern.removeprefix("!")
    is_anchored = "/" in body.rstrip("/") and not body.startswith("**/")
    absolute = by_way_of(base, stored_path(body))
    if not is_anchored or not is_inside(absolute, base):
        return pattern
    inside = os.path.relpath(absolute, base).replace(os.sep, "/")
    anchored = inside if "/" in inside else f"/{inside}"
    return pattern.removesuffix(body) + ("*" if inside == "." else anchored)


def _by_pattern(pairs: list[str]) -> dict[str, list[str]]:
    """Groups rules by pattern.

    A bare rule belongs to the pattern before it, as in `tests/*:LDR101,LDR103`.
    """
    rules: dict[str, list[str]] = {}
    pattern = ""
    for pair in pairs:
        named, _, rule = pair.rpartition(":")
        pattern = named or pattern
        if not pattern or not rule:
            raise UsageError(f"--per-file-ignores takes PATTERN:RULE, not `{pair}`")
        rules.setdefault(pattern, []).append(rule)
    return rules
