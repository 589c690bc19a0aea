"""LDR202."""

from __future__ import annotations

from collections.abc import Iterator

from dllint.analysis.roots import Run
from dllint.analysis.sinks import Need
from dllint.config import nearest
from dllint.domains.facts import DatasetClass, DatasetUse
from dllint.rules.rule import Diagnostic, Rule, related_at, severity_by_default
from dllint.syntax.sites import site_of

_EXPLANATION = """\
A map-style dataset needs `__getitem__`, and `__len__` unless the loader has a sampler of its own. An
`IterableDataset` needs `__iter__`. A missing method, unlike a misspelt one, is reported only if a
loader receives the class. A class with a base that dllint cannot read is not reported.

A subclass of `Subset` that overrides `__getitem__` needs `__getitems__` too. Without it, recent
versions of torch raise `NotImplementedError`, and earlier ones bypass the override.

Faulty:

```python
class Rows(Dataset):
    def __get_item__(self, index):
        return self.rows[index]
```

Mended:

```python
class Rows(Dataset):
    def __getitem__(self, index):
        return self.rows[index]
```
"""


def _misspelling(cls: DatasetClass, wanted: str) -> str | None:
    def is_meant(name: str) -> bool:
        letters = name.replace("_", "").lower()
        is_dunder = name.startswith("__") and name.endswith("__")
        is_length = wanted == "__len__" and letters.startswith("len")
        is_typo = (
            is_length
            or sorted(letters) == sorted(wanted.strip("_"))
            or nearest(name, [wanted], 0.9) is not None
        )
        is_near = letters == wanted.strip("_") or (is_dunder and is_typo and name != "__getitems__")
        return is_near and name.startswith("_") and name.endswith("_")

    return None if wanted in cls.methods else next((name for name in cls.methods if is_meant(name)), None)


def _needed(use: DatasetUse) -> list[str]:
    if use.cls.is_iterable:
        return ["__iter__"]
    has_sampler = use.loader.is_open or {"sampler", "batch_sampler"} & use.loader.arguments.keys()
    fetches = [] if "__getitems__" in use.cls.methods else ["__getitem__"]
    return fetches + ([] if has_sampler or not use.is_direct else ["__len__"])


def _check(run: Run) -> Iterator[Diagnostic]:
    uses = [use for use in run.of(DatasetUse) if use.cls.is_whole]
    for cls in [*run.of(DatasetClass), *(use.cls for use in uses)]:
        if cls.is_whole:
            yield from _misspelt_methods(cls)
    for use in uses:
        yield from _bypassed_getitem(use)
        yield from _missing_method(use)


def _misspelt_methods(cls: DatasetClass) -> Iterator[Diagnostic]:
    expected = ("__iter__",) if cls.is_iterable else ("__getitem__", "__len__")
    for wanted in expected:
        name = _misspelling(cls, wanted)
        if name and (node := cls.methods[name]):
            yield Diagnostic(
                site_of(node),
                f"`{name}` is not `{wanted}`, so a loader will not call it",
                f"rename it to `{wanted}`",
                "error",
                [related_at(cls.name_node, "this is a dataset", "class")],
                detail={"method": wanted},
            )


def _bypassed_getitem(use: DatasetUse) -> Iterator[Diagnostic]:
    cls = use.cls
    has_library_getitems = "__getitems__" in cls.methods and cls.methods["__getitems__"] is None
    if cls.methods.get("__getitem__") and has_library_getitems:
        yield Diagnostic(
            site_of(cls.name_node),
            f"`{cls.name}` overrides `__getitem__`, but the loader calls the `__getitems__` of `Subset`",
            "define `__getitems__` too, as `[self[index] for index in indices]`",
            severity_by_default(use.guard) if use.is_direct and not use.is_assumed else "warning",
            [related_at(use.loader.node, "this loader receives it", "loader")],
            detail={"method": "__getitems__"},
        )


def _missing_method(use: DatasetUse) -> Iterator[Diagnostic]:
    cls = use.cls
    missing = next((name for name in _needed(use) if name not in cls.methods), None)
    if missing is None or use.is_assumed or _misspelling(cls, missing):
        return
    is_stream = "__iter__" in cls.methods and not cls.is_iterable
    yield Diagnostic(
        site_of(cls.name_node),
        f"`{cls.name}` has no `{missing}`, which the loader needs",
        "inherit from `IterableDataset`" if is_stream else f"define `{missing}`",
        severity_by_default(use.guard),
        [related_at(use.loader.node, "this loader receives it", "loader")],
        detail={"method": missing},
    )


RULE = Rule(
    "LDR202",
    "missing-dataset-method",
    "A dataset misspells or lacks a method that the loader needs",
    _EXPLANATION,
    needs=Need.LOADERS | Need.DATASETS,
    check=_check,
)
