"""Results kept between runs, as JSON under a checksum. A cache that cannot be used is as good as none."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from functools import cache
from typing import Any

from dllint.config import Settings
from dllint.version import __version__

_FOLDER = ".dllint_cache"
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


def digest(*parts: object) -> str:
    return hashlib.sha1(repr(parts).encode("utf-8", "replace"), usedforsecurity=False).hexdigest()


@cache
def _build() -> str:
    """Identifies this installation: its version, and the size and time of each of its files."""
    package = os.path.dirname(os.path.dirname(__file__))
    stamps = []
    for folder, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in names:
            with contextlib.suppress(OSError):
                status = os.stat(os.path.join(folder, name))
                stamps.append((folder, name, status.st_size, status.st_mtime_ns))
    return digest(__version__, sorted(stamps))


class ProjectCache:
    """Named sections for one project. They stay in memory too, even with `no_cache`."""

    def __init__(self, root: str, settings: Settings) -> None:
        self._folder = settings.cache_dir or os.environ.get("DLLINT_CACHE_DIR") or os.path.join(root, _FOLDER)
        self._root = root
        self._is_on = not settings.no_cache
        self._sections: dict[str, dict[str, Any]] = {}

    def _path(self, section: str) -> str:
        return os.path.join(self._folder, f"{digest(self._root)[:12]}-{section}.json")

    def _seal(self, body: bytes) -> bytes:
        # The installation is part of it, so a cache that came with a cloned repository is never believed.
        return (
            hashlib.sha256(f"{_build()} {self._root} ".encode("utf-8", "replace") + body).hexdigest().encode()
        )

    def load(self, section: str) -> dict[str, Any]:
        if section not in self._sections:
            self._sections[section] = self._read(section) if self._is_on else {}
        return self._sections[section]

    def _read(self, section: str) -> dict[str, Any]:
        try:
            if not os.path.isfile(self._path(section)):
                return {}
            with open(self._path(section), "rb") as stream:
                seal, _, body = stream.read().partition(b"\n")
        except OSError:
            return {}
        content: dict[str, Any] = json.loads(body) if seal == self._seal(body) else {}
        return content

    def save(self, section: str, content: dict[str, Any], *, to_disk: bool) -> None:
        self._sections[section] = content
        if not (self._is_on and to_disk) or os.path.islink(self._folder):
            return
        body = json.dumps(content, separators=(",", ":")).encode()
        temporary = f"{self._path(section)}.{os.urandom(6).hex()}"
        try:
            self._make_folder()
            with open(temporary, "xb") as stream:
                stream.write(self._seal(body) + b"\n" + body)
            os.replace(temporary, self._path(section))
        except OSError:
            pass
        finally:
            with contextlib.suppress(OSError):
                os.remove(temporary)

    def _make_folder(self) -> None:
        if not os.path.isdir(self._folder):
            os.makedirs(self._folder, exist_ok=True)
            for name, text in _MARKERS.items():
                with open(os.path.join(self._folder, name), "w") as stream:
                    stream.write(text)
