"""Findings for the failures that a program showed and the static pass had not predicted."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from dllint.config import Settings
from dllint.engine.selection import Selection
from dllint.finding import Finding, Location, Related, Verdict
from dllint.paths import stored_path
from dllint.rules import RULES
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document
from dllint.source.suppression import suppressions_in
from dllint.syntax.nodes import Definition, ancestors
from dllint.verify.events import Event, Run
from dllint.verify.syntax import CannotRebuild, Source

_HELP = {
    "LDR101": "use a module-level function, or a `functools.partial` of one with picklable arguments",
    "LDR102": "use a module-level function, or a `functools.partial` of one with picklable arguments",
    "LDR103": "make it on first use in each worker, and leave it out in `__getstate__`",
    "LDR104": "use a module-level function or class for this step",
    "LDR105": "define the class at module level",
    "LDR106": "define it at the top level of an importable module, under the name that it has",
    "LDR107": 'move this under `if __name__ == "__main__":`',
}
# LDR003's, by what became of the worker.
_WORKER_HELP = {
    "unsent": "return only what can be pickled from `__getitem__` and `collate_fn`",
    "silent": "see what this line waits for, such as a lock or a thread of the main process; "
    "if it is only slow, give a longer time limit",
    "unpickled": "leave what the error names out of `__getstate__`, and make it in each worker",
    "dead": "use fewer workers or smaller batches if memory ran out; "
    "else look for native code that crashes, or a call that exits",
    "unstarted": "let importing the script, and unpickling the dataset, work in a new process",
    "raised": "mend the error in the code that the worker runs",
    "raised only there": "give the dataset what it needs as attributes: "
    "a worker has nothing that the main process set up after its imports",
    "raised anywhere": "mend the error, which has nothing to do with workers",
}


def discovered_findings(run: Run, known: Sequence[Finding], settings: Settings) -> list[Finding]:
    events = run.all("found")
    if not events:
        return []
    selection = Selection(settings)
    taken: set[tuple[str, str, int | str]] = {(found.code, found.path, found.line) for found in known}
    failed_loaders = set()
    findings = []
    for event in events:
        code, site = event["code"], tuple(event["loader"] or ())
        # The program's own loop meets again what the trial met.
        if not (site or event.get("at")) or (code == "LDR003" and site in failed_loaders):
            continue
        if code == "LDR003":
            failed_loaders.add(site)
        finding = finding_of(event, run.output)
        key = (code, finding.path, finding.line if event.get("at") else finding.message)
        places = (finding.location, *finding.places("loader"))
        hidden = any(is_suppressed(code, finding.name, place) for place in places)
        if key not in taken and not hidden and selection.allows(code, finding.path):
            taken.add(key)
            findings.append(finding)
    return findings


def finding_of(event: Event, output: str = "", overlays: Mapping[str, str] | None = None) -> Finding:
    """The event must have a place, its own or its loader's. `output` is the last that the program printed."""
    code, site = event["code"], event["loader"]
    places = [_locate(event["at"][0], event["at"][1], event, overlays)] if event.get("at") else []
    places += [_locate(site[0], site[1], None, overlays)] if site else []
    detail = event["detail"] + (f"\nthe last output: {output}" if event.get("with_output") and output else "")
    remedy = _WORKER_HELP[event["kind"]] if code == "LDR003" else _HELP[code]
    if code == "LDR103" and event["is_lazy"]:
        remedy = "store `list(...)` of it, or make it where it is used"
    related = tuple(Related(place, "the loader is built here", "loader") for place in places[1:])
    verdict = Verdict("confirmed", "program", detail)
    return Finding(
        code, RULES[code].name, "error", event["message"], remedy, places[0], related, None, verdict
    )


def is_suppressed(code: str, name: str, location: Location) -> bool:
    try:
        comments = suppressions_in(read_document(location.path))
    except Unreadable:
        return False
    return any(comment.line in (None, location.line) and comment.hides(code, name) for comment in comments)


def _locate(path: str, line: int, event: Event | None, overlays: Mapping[str, str] | None) -> Location:
    """Without an event, the place is a loader's call."""
    path = stored_path(path)
    whole_line = Location(path, None, max(line, 1), 1, max(line, 1), 1)
    try:
        source = Source(path, overlays)
    except CannotRebuild:
        return whole_line
    node = _node_for(source, line, event or {}, calls=event is None)
    if node is None:
        return whole_line
    return source.location_of(node, node.name if isinstance(node, Definition) else None)


def _qualified_name(node: Definition, source: Source) -> str:
    outer = [parent.name for parent in ancestors(node, source.parents) if isinstance(parent, Definition)]
    return ".".join([*reversed(outer), node.name])


def _node_for(source: Source, line: int, event: Event, calls: bool) -> ast.AST | None:
    nodes = list(ast.walk(source.tree))
    qualified = event.get("name", "").replace(".<locals>", "")
    name = qualified.rpartition(".")[2]
    if name == "<lambda>":
        return next((node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == line), None)
    if name:
        named = [node for node in nodes if isinstance(node, Definition) and node.name == name]
        named.sort(key=lambda node: (_qualified_name(node, source) != qualified, abs(node.lineno - line)))
        owner = named[0] if named else None
        stores = [
            node
            for node in (ast.walk(owner) if owner else ())
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        ]
        stores = [node for node in stores if node.attr == event.get("attribute")]
        # `self.file = None` is not what opened it.
        stores.sort(key=lambda node: isinstance(getattr(source.parents[node], "value", None), ast.Constant))
        return stores[0] if stores else owner
    kinds = (ast.Call, ast.stmt) if calls else (ast.stmt,)
    on_line = [node for kind in kinds for node in nodes if isinstance(node, kind) and node.lineno == line]
    loaders = [node for node in on_line if isinstance(node, ast.Call) and "Loader" in ast.unparse(node.func)]
    return next(iter(loaders + on_line), None)
