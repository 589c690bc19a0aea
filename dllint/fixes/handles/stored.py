"""Finds a handle that an object opens for itself, and decides whether it can be opened again."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import TypeGuard

from dllint.finding import Finding
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.timing import in_loop
from dllint.fixes.errors import NoFix
from dllint.graphs import closure
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import Def, argument, dotted, is_read, last_name, nodes, root_name, string_in

Assignment = ast.Assign | ast.AnnAssign

# Calls that open something by name, so that another process can open it again.
REOPENED = frozenset(
    """builtins.open io.open codecs.open gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile
    zipfile.ZipFile tarfile.open tarfile.TarFile h5py.File lmdb.open lmdb.Environment sqlite3.connect
    tables.open_file netCDF4.Dataset rasterio.open pandas.HDFStore cv2.VideoCapture openslide.OpenSlide
    openslide.open_slide decord.VideoReader numpy.load pathlib.Path.open zarr.open
    xarray.open_dataset""".split()  # noqa: SIM905
)
_STREAMS = ("builtins", "io", "codecs", "gzip", "bz2", "lzma", "pathlib", "cv2")
_WITHOUT_A_MODE = ("lmdb", "sqlite3", "numpy", "cv2", "decord", "openslide")
_READS = ("read", "readline", "readlines", "readinto", "seek", "grab", "set")
_SET_UP = ("create_function", "executescript", "enable_load_extension", "setpassword", "load_extension")
_CONFIGURES = re.compile(r"PRAGMA|ATTACH| TEMP", re.IGNORECASE)
_WRITES = re.compile(
    r"""['"]\s*(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER)\s|\bwrite=True""", re.IGNORECASE
)
_PARTS = ("begin", "cursor", "open_db")
HOOKS = ("__slots__", "__reduce__", "__reduce_ex__", "__setattr__", "__getattribute__")


@dataclass
class StoredHandle:
    """A handle that a method opens and keeps on its own object."""

    cls: ast.ClassDef
    method: Def
    # The dotted name of what opens it.
    kind: str
    # The statement that opens it, then those that take handles from it: `self.txn = self.env.begin()`.
    statements: list[Assignment]
    # The `self.x = None` of a branch that opens nothing, or of the time before it opens.
    absences: list[ast.Assign] = field(default_factory=list)
    # It is opened on another handle.
    is_wrapper: bool = False

    @property
    def is_stream(self) -> bool:
        return self.kind.partition(".")[0] in _STREAMS

    @property
    def attributes(self) -> list[str]:
        targets = map(target_of, self.statements)
        return [target.attr for target in targets if isinstance(target, ast.Attribute)]


def target_of(statement: Assignment) -> ast.expr:
    return statement.targets[0] if isinstance(statement, ast.Assign) else statement.target


def value_of(statement: Assignment) -> ast.expr:
    assert statement.value is not None
    return statement.value


def find_handle(module: ParsedModule, finding: Finding, cause: ParsedModule) -> StoredHandle:
    """Finds a finding's handle. `module` holds the object's class, and `cause` the opening call."""
    kind = _reopenable_kind(cause, finding)
    opened_in = getattr(cause.scope[cause.at(finding.location, ast.expr)], "name", "")
    statement = _opening_statement(module, finding, opened_in)
    method = module.scope[statement]
    cls = module.class_of(method)
    if cls is None or not isinstance(method, Def) or in_loop(module, statement):
        raise NoFix("no method opens it for its own object")
    if method.decorator_list:
        raise NoFix("the method that opens it is a property, or is wrapped")
    target = target_of(statement)
    if not (
        module.is_own_attribute(target)
        or (isinstance(target, ast.Name) and len(module.binders_of(target)) == 1)
    ):
        raise NoFix("it is not kept in one attribute")
    handle = StoredHandle(cls, method, kind, [statement], is_wrapper="wraps" in finding.detail)
    _add_parts(module, handle)
    stored = filter(None, map(module.node_at, finding.places("stored")[:1]))
    if not handle.attributes or any(
        getattr(found, "attr", None) not in handle.attributes for found in stored
    ):
        raise NoFix("it is also kept somewhere else")
    _check_class(module, handle)
    _add_absences(module, handle)
    _check_uses(module, handle)
    return handle


def own_uses(module: ParsedModule, handle: StoredHandle) -> list[ast.Attribute]:
    """Returns each `self.x` of the class, and of its subclasses in the file, for the handle's attributes."""
    family = [cls for cls in nodes(module.tree, ast.ClassDef) if handle.cls in _lineage(module, cls)]
    return [
        use
        for name in handle.attributes
        for use in module.attributes[name]
        if module.is_self(use.value) and any(module.inside(use, cls) for cls in family)
    ]


def _lineage(module: ParsedModule, cls: ast.ClassDef) -> list[ast.ClassDef]:
    """Returns the class, and the bases that its own file defines."""

    def bases_of(heir: ast.ClassDef) -> list[ast.ClassDef]:
        bases = (base.value if isinstance(base, ast.Subscript) else base for base in heir.bases)
        binders = (binder for base in bases for binder in module.binders_of(base))
        return [binder for binder in binders if isinstance(binder, ast.ClassDef)]

    return closure([cls], bases_of)


def closers(module: ParsedModule, handle: StoredHandle) -> list[ast.AST]:
    """Returns the other methods that close the handle or let go of it."""
    uses = own_uses(module, handle)
    ending = [use for use in uses if is_closed(module, use) or not isinstance(use.ctx, ast.Load)]
    starting = [handle.method, *(module.scope[found] for found in handle.absences)]
    return [module.scope[use] for use in ending if module.scope[use] not in starting]


def is_closed(module: ParsedModule, use: ast.AST) -> bool:
    method = module.parent[use]
    return last_name(method) in ("close", "release", "abort") and module.call_of(method) is not None


def _reopenable_kind(module: ParsedModule, finding: Finding) -> str:
    """Returns the kind of handle that the finding's call opens, if opening it again gives the same."""
    call = opener_of(module, module.at(finding.location, ast.expr))
    kind = module.qualified(call.func)
    if kind not in REOPENED:
        kind = finding.detail.get("type", "")
    if kind not in REOPENED:
        raise NoFix(f"dllint does not know how to reopen what `{kind}` gives")
    if _may_write(call, kind):
        raise NoFix("it may be open for writing")
    is_temporary = bool(call.args) and string_in(call.args[0]) == ""
    is_in_memory = any(":memory:" in str(found.value) for found in nodes(call, ast.Constant))
    if is_temporary or is_in_memory or argument(call, None, "fileobj"):
        raise NoFix("it has no file of its own")
    return kind


def _may_write(call: ast.Call, kind: str) -> bool:
    if str(getattr(argument(call, None, "mmap_mode"), "value", "r")) not in ("r", "None"):
        return True
    if kind.partition(".")[0] in _WITHOUT_A_MODE:
        return False
    mode = argument(call, None, "mode") or argument(call, 0 if kind == "pathlib.Path.open" else 1, "mode")
    letters = string_in(mode) if mode else "r"
    return letters is None or not letters.startswith(("r", "b")) or "+" in letters


def _origin(module: ParsedModule, node: ast.Name | ast.Attribute) -> ast.expr | None:
    """Returns what a variable or attribute was last given in the same function."""
    same = module.attributes[node.attr] if isinstance(node, ast.Attribute) else module.names[node.id]
    values = [
        module.value_of(found)
        for found in same
        if dotted(found) == dotted(node) and module.scope[found] is module.scope[node]
    ]
    earlier = [value for value in values if value and module.end(value) < module.start(node)]
    return earlier[-1] if earlier else None


def opener_of(module: ParsedModule, node: ast.AST | None) -> ast.Call:
    """Goes from `env.begin()` or `file["x"]` back to the call that opens the handle."""
    if isinstance(node, ast.Subscript):
        return opener_of(module, node.value)
    if isinstance(node, ast.Name | ast.Attribute):
        return opener_of(module, _origin(module, node))
    if not isinstance(node, ast.Call):
        raise NoFix("it is part of a handle that is opened elsewhere")
    if isinstance(node.func, ast.Attribute) and node.func.attr in (*_PARTS, "get"):
        return opener_of(module, node.func.value)
    return node


def _opening_statement(module: ParsedModule, finding: Finding, opened_in: str) -> Assignment:
    stored = [module.at(place, ast.Attribute) for place in finding.places("stored")[:1]]
    cause = module.node_at(finding.location)
    statement = module.statement(opener_of(module, cause)) if cause else None
    if stored and (statement is None or module.scope[statement] is not module.scope[stored[0]]):
        # A helper opens it, or the caller does.
        storing = module.statement(stored[0])
        statement = storing if _calls_helper(module, storing, opened_in) else None
    if statement is None or not _is_plain(statement):
        raise NoFix("it is not opened by an assignment in the object's own method")
    return statement


def _calls_helper(module: ParsedModule, statement: ast.stmt, name: str) -> bool:
    """Whether the statement's value comes from a function of this name that any method could call."""
    value = getattr(statement, "value", None)
    call = value.elt if isinstance(value, ast.ListComp) else value
    if not isinstance(call, ast.Call) or last_name(call) != name:
        return False
    root = root_name(call)
    return root is not None and (module.is_self(root) or module.owner_of(root) is module.tree)


def _is_plain(statement: ast.stmt) -> TypeGuard[Assignment]:
    if isinstance(statement, ast.Assign):
        return len(statement.targets) == 1
    return isinstance(statement, ast.AnnAssign) and statement.value is not None


def _add_parts(module: ParsedModule, handle: StoredHandle) -> None:
    block = module.block(handle.statements[0])
    for statement in filter(_is_plain, nodes(handle.method, ast.stmt)):
        target = target_of(statement)
        if statement in handle.statements or isinstance(target, ast.Name):
            continue
        known = [dotted(target_of(found)) for found in handle.statements]
        if _is_part(value_of(statement), known, handle.kind):
            if statement not in block or not module.is_own_attribute(target):
                raise NoFix("a part of it is kept conditionally, or in a container")
            handle.statements.append(statement)


def _is_part(value: ast.expr, known: list[str], kind: str) -> bool:
    """Whether the value is the handle, or something that lives only as long as it does."""
    if dotted(value) in known:
        return True
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
        taken = value.func.attr in _PARTS or (value.func.attr == "get" and kind == "h5py.File")
        return taken and _is_part(value.func.value, known, kind)
    if isinstance(value, ast.Subscript) and kind in ("h5py.File", "netCDF4.Dataset"):
        constant = isinstance(value.slice, ast.Constant) and not isinstance(value.slice.value, str)
        reads_data = constant or isinstance(value.slice, ast.Slice | ast.Tuple | ast.UnaryOp)
        return not reads_data and _is_part(value.value, known, kind)
    return False


def _check_class(module: ParsedModule, handle: StoredHandle) -> None:
    names = set(handle.attributes)
    if len(names) < len(handle.attributes) or any(name.startswith("__") for name in names):
        raise NoFix("an attribute is private or is assigned twice")
    if any(module.binders(name, handle.cls) for name in (*HOOKS, *names)):
        raise NoFix("the class manages its own attributes")
    if any(
        module.start(handle.cls) <= unread.start < module.end(handle.cls) and unread.words & names
        for unread in module.broken
    ):
        raise NoFix("a method that uses it does not parse")


def _add_absences(module: ParsedModule, handle: StoredHandle) -> None:
    """Collects each `self.x = None` that says there is no handle yet. Any other value withholds the fix."""
    targets = [target_of(statement) for statement in handle.statements]
    for use in own_uses(module, handle):
        if use in targets or is_read(use):
            continue
        statement = module.statement(use)
        if not isinstance(statement, ast.Assign) or not _assigns_none(statement):
            raise NoFix("other code assigns the attribute")
        if module.scope[use] is handle.method or getattr(module.scope[use], "name", "") == "__init__":
            handle.absences.append(statement)
    if any(found in module.statements_after(handle.statements[0]) for found in handle.absences):
        raise NoFix("the method lets go of it again")


def _assigns_none(statement: ast.Assign) -> bool:
    return len(statement.targets) == 1 and ast.unparse(statement.value) == "None"


def _check_uses(module: ParsedModule, handle: StoredHandle) -> None:
    """Withholds the fix if the code relies on state that a handle would lose by being opened again."""
    uses: list[ast.expr] = [*own_uses(module, handle)]
    if isinstance(local := target_of(handle.statements[0]), ast.Name):
        uses += module.uses(local.id, handle.method)
    reads = [use for use in uses if is_read(use)]
    early = [use for use in reads if module.inside(use, handle.method)]
    for use in reads:
        check_state_is_not_kept(module, use)
    if handle.is_stream and any(moves_position(module, use) for use in early):
        rewound = ast.unparse(module.statement(max(early, key=module.start))).endswith(".seek(0)")
        if not rewound and reads_on(module, handle):
            raise NoFix("reading goes on from where the method left off")


def check_state_is_not_kept(module: ParsedModule, use: ast.expr) -> None:
    """Withholds the fix if this use configures the handle, or writes through it."""
    parent = module.parent[use]
    call = module.call_of(parent) if isinstance(parent, ast.Attribute) else None
    source = ast.unparse(call) if call else ""
    if last_name(parent) in _SET_UP or _CONFIGURES.search(source) or is_store(parent):
        raise NoFix("it is configured after it is opened")
    if last_name(parent) in ("commit", "put", "delete") or _WRITES.search(source):
        raise NoFix("the code writes through it")


def reads_on(module: ParsedModule, handle: StoredHandle) -> bool:
    """Whether a method other than the one that opens the handle reads from its current position."""
    uses = (use for use in own_uses(module, handle) if not module.inside(use, handle.method))
    later = [use for use in uses if isinstance(use.ctx, ast.Load) and moves_position(module, use)]
    seeking = {module.scope[use] for use in later if last_name(module.parent[use]) in ("seek", "set")}
    return any(module.scope[use] not in seeking for use in later)


def moves_position(module: ParsedModule, use: ast.expr) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READS
    return not isinstance(parent, ast.Compare | ast.If | ast.UnaryOp | ast.BoolOp)
