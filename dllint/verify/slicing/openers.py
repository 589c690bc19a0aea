"""Points a call that opens absent data at a small temporary file of the same format."""

from __future__ import annotations

import ast
import re

from dllint.syntax.nodes import Parents, calls_to, last_name, string_in
from dllint.syntax.scopes import Scopes
from dllint.verify.syntax import expression

_KINDS = {
    r"h5py\.File": "hdf5",
    r"lmdb\.(open|Environment)": "lmdb",
    r"sqlite3\.connect": "sqlite",
    r"zipfile\.ZipFile": "zip",
    r"tarfile\.(open|TarFile(\.open)?)": "tar",
    r"PIL\.Image\.open|torchvision\.io\.(read|decode)_image|skimage\.io\.imread|imageio\.imread": "image",
}
# Their stand-ins are of use only where the handle itself is the cause.
_PLAIN_KINDS = {
    r"((io|os|codecs|gzip|bz2|lzma)\.)?open|gzip\.GzipFile|bz2\.BZ2File|pandas\.read_(csv|table)": "file",
    r"numpy\.load": "npz",
}
_PATH_KEYWORDS = ("file", "name", "path", "filename", "database", "fp", "filepath_or_buffer")


def stand_in_for_path(call: ast.expr, tree: ast.Module, on_trail: bool, missing: str) -> bool:
    # `numpy.load` keeps no such file open, so an archive must not stand in for it.
    if not isinstance(call, ast.Call) or "stand_in_" in ast.unparse(call) or missing.endswith(".npy"):
        return False
    name = Scopes(tree).qualified(call.func).removeprefix("builtins.")
    kinds = _KINDS | _PLAIN_KINDS if on_trail else _KINDS
    kind = next((kind for pattern, kind in kinds.items() if re.fullmatch(pattern, name)), None)
    if kind is None:
        if on_trail and last_name(call) == "open" and isinstance(call.func, ast.Attribute):
            call.func.value = expression("__import__('pathlib').Path(stand_in_file())")
            return True
        return False
    keys = _keys_in(tree) if kind == "hdf5" else []
    path = expression(f"stand_in_{kind}({', '.join(map(repr, keys))})")
    call.keywords = [
        item for item in call.keywords if item.arg not in (*_PATH_KEYWORDS, "subdir", "uri", None)
    ]
    call.args[:1] = [path]
    return True


def _keys_in(tree: ast.AST) -> list[str]:
    """Returns the keys that the script may look up in an HDF5 file: `a/b` for `["a"]["b"]`."""
    paths = {"data"}
    for node in ast.walk(tree):
        parts: list[str] = []
        while isinstance(node, ast.Subscript) and (key := string_in(node.slice)) is not None:
            parts.insert(0, key.strip("/"))
            node = node.value
        if parts and all(re.fullmatch(r"\w[\w./-]*", part) for part in parts):
            paths.add("/".join(parts))
    return sorted(path for path in paths if not any(other.startswith(path + "/") for other in paths))


def stand_in_for_key(node: ast.expr, tree: ast.AST, parents: Parents) -> bool:
    """Replaces a key that is only known at run time with one that the stand-in file has."""
    if not isinstance(node, ast.Subscript) or isinstance(node.slice, ast.Slice | ast.Tuple | ast.Constant):
        return False
    files = calls_to(tree, "stand_in_hdf5")
    opened = [parents[call] for call in files]
    names = {ast.unparse(target) for call in opened for target in getattr(parents[call], "targets", ())}
    if node.value not in opened and ast.unparse(node.value) not in names:
        return False
    outer = parents[node]
    inner_key = getattr(outer.slice, "value", None) if isinstance(outer, ast.Subscript) else None
    key = "group" if isinstance(inner_key, str) else "data"
    for call in files:
        if key == "group" and f"'group/{inner_key}'" not in ast.unparse(call):
            call.args.append(ast.Constant(f"group/{inner_key}"))
    node.slice = ast.Constant(key)
    return True
