"""Reading a file for fixing, and replacing it all at once."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from dataclasses import dataclass

from dllint.source.decoding import Unreadable, decode, encoding_of, is_notebook, read_bytes


class LeftAlone(Exception):
    """Why a file is not changed."""


@dataclass(frozen=True)
class Original:
    text: str
    encoding: str = "utf-8"
    # None for an editor's buffer.
    data: bytes | None = None

    def encoded(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeError:
            raise LeftAlone(f"the fix cannot be written in {self.encoding}") from None


def read_original(path: str, data: bytes | None = None) -> Original:
    """Reads a file so that it can be written back byte for byte. `data` stands in for its content."""
    try:
        data = read_bytes(path) if data is None else data
        if is_notebook(path):
            original = Original(data.decode("utf-8"), "utf-8", data)
        else:
            original = Original(decode(data), encoding_of(data), data)
    except Unreadable as error:
        raise LeftAlone(error.reason) from None
    except UnicodeError:
        raise LeftAlone("it is not valid utf-8") from None
    if original.encoded(original.text) != data:
        raise LeftAlone(f"saving it as {original.encoding} would change other bytes")
    return original


def replace_file(path: str, original: Original, data: bytes) -> None:
    """Writes beside the file and renames, so that it is never seen half written."""
    target = os.path.realpath(path)
    temporary = None
    try:
        status = os.stat(target)
        if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
            raise LeftAlone("it is read-only")
        descriptor, temporary = tempfile.mkstemp(prefix=".dllint-", dir=os.path.dirname(target))
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        with contextlib.suppress(OSError, AttributeError):
            os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
        with open(target, "rb") as current:
            if current.read() != original.data:
                raise LeftAlone("it changed since it was read")
        os.replace(temporary, target)
        temporary = None
    except OSError as error:
        raise LeftAlone(f"it cannot be written ({error.strerror})") from None
    finally:
        if temporary is not None:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
