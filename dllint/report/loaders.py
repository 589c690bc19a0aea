"""What is known of each loader, as a table or as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dllint.finding import ANY_START_METHOD, UNKNOWN_LOADER, BuiltLoader, LoaderSummary
from dllint.report.json import VERSION, dumps, location_data
from dllint.report.style import Style
from dllint.report.text import aligned, counted, place, printable

_HEADINGS = ("Loader", "Workers", "Dataset", "Collate", "Under spawn")
_HEADINGS_OF_A_RUN = ("Loader", "Class", *_HEADINGS[1:])
_WORDS = {"ok": "no problem found", "fails": "fails", "unknown": "unknown"}
_LOOKS = {"ok": "success", "fails": "error", "unknown": "warning"}
_MAX_CELL_LENGTH = 36
_REASON_INDENT = 4
_ACCEPTANCE = f"`# dllint: ignore[{UNKNOWN_LOADER}]`"


def as_json(loaders: Sequence[LoaderSummary]) -> str:
    entries = [
        {
            **location_data(loader.location),
            "workers": loader.workers,
            "dataset": loader.dataset,
            "collate": loader.collate,
            "status": loader.status,
            "reasons": list(loader.reasons),
            "codes": list(loader.codes),
            "accepted": loader.accepted,
            "unread": loader.is_unread,
            "run": loader.result
            and {"result": loader.result, "built": [*map(_built_data, loader.built or ())]},
        }
        for loader in loaders
    ]
    return dumps({"version": VERSION, "loaders": entries})


def _built_data(built: BuiltLoader) -> dict[str, Any]:
    names = ("dataset", "collate", "workers", "count", "result", "reasons", "codes")
    return {"class": built.kind, **{name: getattr(built, name) for name in names}}


class _Row(NamedTuple):
    facts: tuple[str, ...]
    status: str
    look: str
    notes: tuple[str, ...]


def as_table(loaders: Sequence[LoaderSummary], style: Style, *, verbose: bool = False) -> str:
    if not loaders:
        return ""
    rows = [(place(loader.location), row) for loader in loaders for row in _rows(loader)]
    cell = printable if verbose else _shortened
    table = [[where, *map(cell, row.facts), row.status] for where, row in rows]
    headings, *body = aligned([_HEADINGS if loaders[0].built is None else _HEADINGS_OF_A_RUN, *table])
    lines = [style.paint("  ".join(headings).rstrip(), "bold")]
    for (_, row), (*facts, status) in zip(rows, body, strict=True):
        lines.append("  ".join([*facts, style.paint(status.rstrip(), row.look)]))
        for note in row.notes:
            wrapped = style.wrap(printable(note), _REASON_INDENT)
            lines += [" " * _REASON_INDENT + style.paint(line, "dim") for line in wrapped]
    return "\n".join(lines) + "\n"


def _rows(loader: LoaderSummary) -> Iterator[_Row]:
    """The static verdict's row, or a row for each kind of loader that a run built at the place."""
    static = _static_row(loader)
    if loader.is_unread:
        columns = len(static.facts) if loader.built is None else len(static.facts) + 1
        yield static._replace(facts=("-",) * columns)
    elif loader.built is None:
        yield static
    elif not loader.built:
        yield static._replace(facts=("not built", *static.facts), status=f"never started; {static.status}")
    for built in loader.built or ():
        yield _built_row(loader, built, static)


def _static_row(loader: LoaderSummary) -> _Row:
    status = "invalid" if ANY_START_METHOD in loader.reasons else _WORDS[loader.status]
    status += _listed(loader.codes)
    if loader.accepted:
        status += ", accepted"
    reasons = tuple(f"because {reason}" for reason in loader.reasons)
    return _Row((loader.workers, loader.dataset, loader.collate), status, _LOOKS[loader.status], reasons)


def _built_row(loader: LoaderSummary, built: BuiltLoader, static: _Row) -> _Row:
    """The run's result for one kind of loader, with the static verdict where that adds something."""
    kind = f"{built.kind} x{built.count}" if built.count > 1 else built.kind
    facts = (kind, str(built.workers), built.dataset, built.collate)
    if built.result == "inconclusive" and not built.workers and loader.status == "ok":
        return _Row(facts, "ran without workers", static.look, ())
    status = f"failed{_listed(built.codes)}" if built.result == "failed" else built.result
    notes = built.reasons
    if built.result == "not tried":
        notes = tuple(f"not tried, as {reason}" for reason in built.reasons)
    # The verdict on a place where one loader failed says nothing of the others.
    if loader.status == "fails" and loader.result == "failed":
        look = {"failed": static.look, "passed": "success"}.get(built.result, "warning")
        return _Row(facts, status, look, notes)
    if built.result == "passed" and loader.status == "ok":
        return _Row(facts, status, "success", notes)
    return _Row(facts, f"{status}; {static.status}", static.look, notes + static.notes)


def _listed(codes: Sequence[str]) -> str:
    return f" ({', '.join(codes)})" if codes else ""


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 3] + "..."


def totals(listed: Sequence[LoaderSummary], files: int) -> str:
    loaders = [loader for loader in listed if not loader.is_unread]
    if not listed:
        return f"No loaders found in {counted(files, 'file')}.\n"
    judged = [loader for loader in loaders if ANY_START_METHOD not in loader.reasons]
    count = Counter(loader.status for loader in judged)
    words = {"fails": "failing", "unknown": "unknown", "ok": "with no problem found"}
    parts = [f"{count[status]} {words[status]}" for status in ("fails", "unknown", "ok") if count[status]]
    lines = [f"{counted(len(judged), 'loader')} under spawn: {', '.join(parts)}."] if judged else []
    if invalid := len(loaders) - len(judged):
        lines.append(f"{counted(invalid, 'loader')} invalid under any start method.")
    if unread := len(listed) - len(loaders):
        lines.append(f"{counted(unread, 'place')} not read, where a loader may be.")
    if results := Counter(loader.result for loader in loaders if loader.result):
        lines.append(f"In the run: {', '.join(f'{results[word]} {word}' for word in sorted(results))}.")
    return "\n" + "\n".join(lines) + "\n"


def gate(loaders: Sequence[LoaderSummary]) -> str:
    """What to do about the unknown loaders that fail `--strict`."""
    unknown = [loader for loader in loaders if loader.status == "unknown" and not loader.accepted]
    if not unknown:
        return ""
    if all(loader.is_unread for loader in unknown):
        return f"To accept a place that is not read, put {_ACCEPTANCE} on its line, or `exclude` it.\n"
    was_run = loaders[0].built is not None
    how = (
        "give a command under which it is tried"
        if was_run
        else "add `-- COMMAND` with a command that starts it"
    )
    return f"To settle an unknown loader, {how}.\nTo accept one, put {_ACCEPTANCE} on its line.\n"
