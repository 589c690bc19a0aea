"""Import resolution over what is on disk, since a program that runs sees ignored and excluded files too."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Callable, Sequence

from dllint.config import project_root
from dllint.index.imports import ImportResolver
from dllint.paths import stored_path
from dllint.syntax.tree import Binding


class _Paths(set[str]):
    """All the paths that pass a test. It lists none, so nothing is guessed from elsewhere in the project."""

    def __init__(self, test: Callable[[str], bool]) -> None:
        self._test = test
        self.asked: set[str] = set()

    def __contains__(self, path: object) -> bool:
        self.asked.add(str(path))
        # `from models import Unet` does not import unet.py, even where the disk ignores case.
        named = str(path).removesuffix(os.sep + "__init__.py")
        return self._test(str(path)) and stored_path(named).endswith(os.path.basename(named))


def _holds_code(folder: str) -> bool:
    modules = (glob.iglob(pattern, root_dir=folder) for pattern in ("*.py", "*/__init__.py"))
    return any(itertools.chain(*modules))


class DiskResolver(ImportResolver):
    def __init__(self, program: Sequence[str], extra_roots: Sequence[str]) -> None:
        """`program` is files that run together, the likeliest script first."""
        root = project_root(program[-1])
        roots = [*extra_roots, root or os.getcwd()]
        super().__init__(root or os.path.dirname(program[-1]), (), roots, (), lambda path: False, {})
        self._files, self._folders = _Paths(os.path.isfile), _Paths(os.path.isdir)
        # The files that it has looked for.
        self.probed = self._files.asked
        self._program = program

    def source_of(self, importer: str, binding: Binding) -> str | None:
        path = super().source_of(importer, binding)
        if path is None or os.path.isfile(path) or binding.member not in (None, "*") or "." in binding.loads:
            return path
        # A folder of data must not hide an installed library of its name.
        return path if _holds_code(path) else None

    def _may_be_named(self, name: str) -> bool:
        return True

    def _search_path(self, importer: str, top: str, *, guess: bool) -> list[str]:
        """All of a program has one `sys.path`, which starts at the script's folder."""
        search = super()._search_path
        each = [search(path, top, guess=guess) for path in (*self._program, importer)]
        folder = os.path.dirname(importer)
        homes = [folder, *(found[0] for found in each), *(home for found in each for home in found[1:])]
        # In a package, `import json` does not mean the `json.py` beside it.
        last_resorts = [*self._extra_roots, folder] if guess else []
        return [home for home in dict.fromkeys(homes) if not self._is_package(home)] + last_resorts
