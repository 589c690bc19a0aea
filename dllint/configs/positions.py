"""Where an entry of a JSON or TOML file is. Their own parsers keep no positions."""

from __future__ import annotations

import re
from typing import Any

import tomlkit
import yaml
from tomlkit.items import AoT

from dllint.configs.reading import YamlLoader
from dllint.configs.tree import Keys


def span_in(path: str, text: str, keys: Keys) -> tuple[int, int, int, int]:
    """The span from an entry's start to the end of that line; the first line if the entry is not found."""
    try:
        offset = (_offset_in_json if path.endswith(".json") else _offset_in_toml)(text, keys)
    except (yaml.YAMLError, ValueError, LookupError):
        offset = 0
    line, start = text.count("\n", 0, offset) + 1, text.rfind("\n", 0, offset) + 1
    length = len(text[start:].partition("\n")[0].rstrip(", \t"))
    return line, offset - start + 1, line, max(length, offset - start) + 1


def _offset_in_json(text: str, keys: Keys) -> int:
    # JSON is YAML but for tabs, the escapes of surrogates, and characters that YAML forbids or ends lines at.
    plain = re.sub("[\t\x7f-\x9f\u2028\u2029]", " ", text).replace("\\ud", "-ud").replace("\\uD", "-uD")
    node: Any = yaml.compose(plain, YamlLoader)
    start = node
    for key in keys:
        if isinstance(key, int):
            start = node = node.value[key]
        else:
            start, node = {name.value: (name, value) for name, value in node.value}[key]
    lines = text.split("\n")[: start.start_mark.line]
    return int(sum(map(len, lines)) + len(lines) + start.start_mark.column)


def _offset_in_toml(text: str, keys: Keys) -> int:
    """tomlkit writes back what it read, so an entry starts where the text without it first differs."""
    document = tomlkit.parse(text)
    holder: Any = document
    for key in keys[:-1]:
        holder = holder[key]
    if isinstance(holder, AoT):
        # The tables of an array start alike, so without this one the next would look like it.
        holder[int(str(keys[-1]))].comment("this one")
    elif isinstance(holder[keys[-1]], dict | list):
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = not isinstance(holder[keys[-1]], bool) or 0
    changed = tomlkit.dumps(document)
    offset = next((n for n, character in enumerate(changed) if character != text[n : n + 1]), len(changed))
    start = text.rfind("\n", 0, offset) + 1
    return len(text) - len(text[start:].lstrip())
