"""Short ways to lint and fix files."""

from dllint.config import Options, Settings
from dllint.configs.files import Configs
from dllint.engine import Session
from dllint.engine.fixing import fix_paths
from dllint.fixes.analysis.codebase import Codebase
from dllint.index.project import Project
from dllint.index.store import Files, Store


def session():
    return Session(Options({"jobs": 1, "no_cache": True, "extend_select": ("LDR409",)}, isolated=True))


def findings(path):
    result = session().analyse([str(path)])
    assert result.errors == []
    return result.findings


def fix(path, *, unsafe=True, write=True, **more):
    outcome = fix_paths(session(), [str(path)], unsafe=unsafe, write=write, **more)
    assert outcome.result.errors == []
    return outcome


def codebase(folder, finding):
    store, paths = Store(), sorted(map(str, folder.rglob("*.py")))
    return Codebase(
        Project(
            str(folder),
            Files({path: store.current(path, {}) for path in paths}, Configs(str(folder), Settings(), {})),
            (),
        ),
        finding,
    )


def save(folder, source, name="train.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return path
