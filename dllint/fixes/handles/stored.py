"""Finds a handle that an object opens for itself, and decides whether it can be opened again."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from dllint.finding import Finding
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.timing import in_loop
from dllint.fixes.errors import NoFix
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import Def, dotted, last_name, nodes, root_name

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
    cls: ast.ClassDef
    method: Def
    # The dotted name of what opens it.
    kind: str
    # The statement that opens it, then those that take handles from it: `self.txn = self.env.begin()`.
    statements: list[Assignment]
    # The `self.x = None` of a branch that opens nothing, or of the time before it opens.
    absences: list[ast.Assign] = field(default_factory=list)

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
    """`module` holds the object's class, and `cause` the call that opens the handle."""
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
        _is_own(module, target) or (isinstance(target, ast.Name) and len(module.binders_of(target)) == 1)
    ):
        raise NoFix("it is not kept in one attribute")
    handle = StoredHandle(cls, method, kind, [statement])
    _add_parts(module, handle)
    stored = [found[0] for place in finding.places("stored")[:1] if (found := module.covering(place))]
    if not handle.attributes or any(
        getattr(found, "attr", None) not in handle.attributes for found in stored
    ):
        raise NoFix("it is also kept somewhere else")
    _check_class(module, handle)
    _check_uses(module, handle)
    return handle


def own_uses(module: ParsedModule, handle: StoredHandle) -> list[ast.Attribute]:
    """Each `self.x` of the class, and of its subclasses in the file, for the handle's attributes."""
    family = [cls for cls in nodes(module.tree, ast.ClassDef) if handle.cls in lineage(module, cls)]
    return [
        use
        for name in handle.attributes
        for use in module.attributes[name]
        if module.is_self(use.value) and any(module.inside(use, cls) for cls in family)
    ]


def lineage(module: ParsedModule, cls: ast.ClassDef) -> list[ast.ClassDef]:
    """The class, and its bases that the file defines."""
    found = [cls]
    for member in found:
        binders = [b for base in member.bases if isinstance(base, ast.Name) for b in module.binders_of(base)]
        found += [base for base in binders if isinstance(base, ast.ClassDef) and base not in found]
    return found


def closers(module: ParsedModule, handle: StoredHandle) -> list[ast.AST]:
    """The other methods that close it or let go of it."""
    uses = own_uses(module, handle)
    ending = [use for use in uses if is_closed(module, use) or not isinstance(use.ctx, ast.Load)]
    starting = [handle.method, *(module.scope[found] for found in handle.absences)]
    return [module.scope[use] for use in ending if module.scope[use] not in starting]


def is_closed(module: ParsedModule, use: ast.AST) -> bool:
    method = module.parent[use]
    return last_name(method) in ("close", "release", "abort") and module.call_of(method) is not None


def _reopenable_kind(module: ParsedModule, finding: Finding) -> str:
    """The kind of handle that the finding's call opens, if opening it again gives the same."""
    call = opener_of(module, module.at(finding.location, ast.expr))
    kind = module.qualified(call.func)
    if kind not in REOPENED:
        kind = finding.detail.get("type", "")
    if kind not in REOPENED:
        raise NoFix(f"{kind} cannot be opened again")
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    position = 0 if kind == "pathlib.Path.open" else 1
    if kind.partition(".")[0] not in ("lmdb", "sqlite3", "numpy", "cv2", "decord", "openslide"):
        mode = keywords.get("mode", call.args[position] if len(call.args) > position else ast.Constant("r"))
        letters = getattr(mode, "value", None)
        if not isinstance(letters, str) or not letters.startswith(("r", "b")) or "+" in letters:
            raise NoFix("it may be open for writing")
    if str(getattr(keywords.get("mmap_mode"), "value", "r")) not in ("r", "None"):
        raise NoFix("it may be open for writing")
    is_temporary = bool(call.args) and getattr(call.args[0], "value", None) == ""
    if (
        "fileobj" in keywords
        or is_temporary
        or any(":memory:" in str(found.value) for found in nodes(call, ast.Constant))
    ):
        raise NoFix("it has no file of its own")
    return kind


def _is_own(module: ParsedModule, node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and module.is_self(node.value)


def _origin(module: ParsedModule, node: ast.Name | ast.Attribute) -> ast.expr | None:
    """What a variable or attribute was last given in the same function."""
    same = module.attributes[node.attr] if isinstance(node, ast.Attribute) else module.names[node.id]
    values = [
        module.value_of(found)
        for found in same
        if dotted(found) == dotted(node) and module.scope[found] is module.scope[node]
    ]
    earlier = [value for value in values if value and module.end(value) < module.start(node)]
    return earlier[-1] if earlier else None


def opener_of(module: ParsedModule, node: ast.AST | None) -> ast.Call:
    """From `env.begin()` or `file["x"]` back to the call that opens it."""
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
    cause = module.covering(finding.location)[:1]
    candidates = [module.statement(opener_of(module, call)) for call in cause]
    if stored and not any(module.scope[found] is module.scope[stored[0]] for found in candidates):
        # A helper opens it, or the caller does.
        statement = module.statement(stored[0])
        value = getattr(statement, "value", None)
        call = value.elt if isinstance(value, ast.ListComp) else value
        root = root_name(call) if isinstance(call, ast.Call) else None
        reachable = root is not None and (module.is_self(root) or module.owner_of(root) is module.tree)
        candidates = [statement] if reachable and call and last_name(call) == opened_in else []
    for statement in candidates:
        if isinstance(statement, Assignment) and _is_plain(statement):
            return statement
    raise NoFix("it is not opened by an assignment in the object's own method")


def _is_plain(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return len(statement.targets) == 1
    return isinstance(statement, ast.AnnAssign) and statement.value is not None


def _add_parts(module: ParsedModule, handle: StoredHandle) -> None:
    block = module.block(handle.statements[0])
    for statement in nodes(handle.method, ast.stmt):
        if (
            not isinstance(statement, Assignment)
            or not _is_plain(statement)
            or statement in handle.statements
        ):
            continue
        known = [dotted(target_of(found)) for found in handle.statements]
        if _is_part(value_of(statement), known, handle.kind) and not isinstance(
            target_of(statement), ast.Name
        ):
            if statement not in block or not _is_own(module, target_of(statement)):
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
        module.start(handle.cls) <= piece.start < module.end(handle.cls) and piece.words & names
        for piece in module.broken
    ):
        raise NoFix("a method that uses it does not parse")
    targets = [target_of(statement) for statement in handle.statements]
    for use in own_uses(module, handle):
        if use in targets or isinstance(use.ctx, ast.Load):
            continue
        statement = module.statement(use)
        is_none = isinstance(statement, ast.Assign) and ast.unparse(statement.value) == "None"
        if not is_none or not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
            raise NoFix("other code assigns the attribute")
        if module.scope[use] is handle.method or getattr(module.scope[use], "name", "") == "__init__":
            handle.absences.append(statement)
    if any(
        module.start(found) > module.start(handle.statements[0])
        and found in module.block(handle.statements[0])
        for found in handle.absences
    ):
        raise NoFix("the method lets go of it again")


def _check_uses(module: ParsedModule, handle: StoredHandle) -> None:
    """A handle that is opened again has none of the state that the method gave the first."""
    uses: list[ast.expr] = [*own_uses(module, handle)]
    if isinstance(local := target_of(handle.statements[0]), ast.Name):
        uses += module.uses(local.id, handle.method)
    reads = [use for use in uses if isinstance(getattr(use, "ctx", None), ast.Load)]
    early = [use for use in reads if module.inside(use, handle.method)]
    for use in reads:
        check_state_is_not_kept(module, use)
    if handle.is_stream and any(moves_position(module, use) for use in early):
        rewound = ast.unparse(module.statement(max(early, key=module.start))).endswith(".seek(0)")
        if not rewound and reads_on(module, handle):
            raise NoFix("reading goes on from where the method left off")


def check_state_is_not_kept(module: ParsedModule, use: ast.expr) -> None:
    """Another process's handle would lack a setting, or what was written and not yet committed."""
    parent = module.parent[use]
    call = module.call_of(parent) if isinstance(parent, ast.Attribute) else None
    source = ast.unparse(call) if call else ""
    if last_name(parent) in _SET_UP or _CONFIGURES.search(source) or is_store(parent):
        raise NoFix("it is configured after it is opened")
    if last_name(parent) in ("commit", "put", "delete") or _WRITES.search(source):
        raise NoFix("the code writes through it")


def reads_on(module: ParsedModule, handle: StoredHandle) -> bool:
    """Whether a method other than the one that opens it reads from wherever it stands."""
    uses = (use for use in own_uses(module, handle) if not module.inside(use, handle.method))
    later = [use for use in uses if isinstance(use.ctx, ast.Load) and moves_position(module, use)]
    seeking = {module.scope[use] for use in later if last_name(module.parent[use]) in ("seek", "set")}
    return any(module.scope[use] not in seeking for use in later)


def moves_position(module: ParsedModule, use: ast.expr) -> bool:
    parent = module.parent[use]
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READS
    return not isinstance(parent, ast.Compare | ast.If | ast.UnaryOp | ast.BoolOp)
