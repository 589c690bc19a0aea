"""Bytes to text, as CPython would read them."""

from __future__ import annotations

import codecs
import os
import re
import stat

SUFFIXES = (".py", ".ipynb")
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
MAX_CONFIG_BYTES = 2**20
MAX_SCRIPT_BYTES = 10 * 2**20
MAX_NOTEBOOK_BYTES = 200 * 2**20

_ASCII = b"# coding\n"
_COOKIE = re.compile(
    rb"(?:[ \t\f]*+(?:#[^\r\n]*+)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)


class Unreadable(Exception):
    """Source that cannot be decoded or parsed, or that is past a limit."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason, line)
        self.reason = reason
        self.line = line


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_config(path: str) -> bool:
    return path.endswith(CONFIG_SUFFIXES)


def _size_limit(path: str) -> int:
    if is_notebook(path):
        return MAX_NOTEBOOK_BYTES
    return MAX_CONFIG_BYTES if is_config(path) else MAX_SCRIPT_BYTES


def read_bytes(path: str) -> bytes:
    limit = _size_limit(path)
    try:
        status = os.stat(path)
        # A pipe would block. For a folder, opening gives the reason.
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise Unreadable("it is not a regular file")
        if status.st_size > limit:
            raise Unreadable(f"it is larger than the limit of {limit // 2**20} MiB")
        with open(path, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from None


def encoding_of(data: bytes) -> str:
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    cookie = _COOKIE.match(data)
    if cookie is None:
        return "utf-8"
    name = cookie[1].decode("ascii")
    # CPython allows Emacs' line-end suffixes after these two.
    plain = re.match(r"(utf[-_]8|latin[-_]1|iso[-_]8859[-_]1)[-_]", name, re.IGNORECASE)
    return plain[1] if plain else name


def decode_config(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable("it is not valid UTF-8", data.count(b"\n", 0, error.start) + 1) from None


def decode(data: bytes) -> str:
    """Decodes Python source, and keeps its line ends."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unreadable("it is saved as UTF-16, which Python does not read")
    if b"\0" in data:
        raise Unreadable("it holds null bytes, so it is not Python source")
    encoding = encoding_of(data)
    try:
        if _ASCII.decode(encoding, "replace") != _ASCII.decode():
            raise Unreadable(f"it declares the encoding {encoding}, which source cannot be written in")
        return data.decode(encoding)
    except LookupError:
        raise Unreadable(f"it declares the unknown encoding {encoding}") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(f"it is not valid {encoding.removesuffix('-sig')}", line) from None


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
