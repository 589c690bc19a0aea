"""Whether an edit leaves a document that Python accepts."""

from __future__ import annotations

import ast
import warnings

from dllint.source.document import Document
from dllint.syntax.standard import REFUSALS, parse_document


def faults(document: Document) -> int:
    """Counts the parts of a document that Python refuses. A fix may not raise this number."""
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(document.code, "<fix>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except REFUSALS:
            return 1 + len(parse_document(document)[1])
    return 0
