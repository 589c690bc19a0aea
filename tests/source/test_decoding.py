import importlib.util
import os

import pytest

from dllint.source.decoding import MAX_SCRIPT_BYTES, Unreadable, decode, read_bytes, with_line_feeds


@pytest.mark.parametrize(
    "data",
    [
        "x = 'é'\n".encode(),
        "x = 'é'\r\n".encode("utf-8-sig"),
        "# -*- coding: latin-1 -*-\nx = 'é'\n".encode("latin-1"),
        "#!/bin/python\r\n# vim: set fileencoding=cp1252 :\r\nx = '€'\r\n".encode("cp1252"),
        "\n# coding=gbk\nx = '数据'\n".encode("gbk"),
        "# coding: shift_jis\nx = '表'\n".encode("shift_jis"),
        "# coding: utf-8-unix\nx = 'é'\n".encode(),
        "x = 1\n# coding: latin-1\ny = 'é'\n".encode(),
        "#\n#\n# coding: latin-1\nx = 'é'\n".encode(),
        b"",
    ],
)
def test_text_is_what_python_reads(data):
    assert with_line_feeds(decode(data)) == importlib.util.decode_source(data)


@pytest.mark.parametrize(
    ("data", "reason", "line"),
    [
        ("x = 1\n".encode("utf-16"), "UTF-16", 1),
        (b"\x7fELF\0\0", "null bytes", 1),
        ("x = 1\ny = 'é'\n".encode("latin-1"), "not valid utf-8", 2),
        (b"# coding: klingon\n", "unknown encoding klingon", 1),
        (b"# coding: hex\n", "unknown encoding hex", 1),
        (b"# coding: utf-16\n\n", "cannot be written in", 1),
        (b"# coding: punycode\n", "punycode", 1),
    ],
)
def test_a_refusal_names_its_cause(data, reason, line):
    with pytest.raises(Unreadable, match=reason) as caught:
        decode(data)
    assert caught.value.line == line


def test_the_size_limit_is_exact(tmp_path):
    path = tmp_path / "a.py"
    path.touch()
    os.truncate(path, MAX_SCRIPT_BYTES)
    assert len(read_bytes(str(path))) == MAX_SCRIPT_BYTES
    os.truncate(path, MAX_SCRIPT_BYTES + 1)
    with pytest.raises(Unreadable, match="10 MiB"):
        read_bytes(str(path))
