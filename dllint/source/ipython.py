"""A cell as the plain Python that IPython runs, with every line and column of its code in place.

What IPython cuts from the start of a line becomes form feeds, after which Python counts indentation afresh.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dllint.source.masking import mask, open_brackets, tokens, unclosed_string

# Magics that run the rest of their line as Python, each with the letters of its options that take a value.
_RUNNERS = {
    "time": "",
    "timeit": "nrpv",
    "prun": "DlsT",
    "debug": "b",
    "lprun": "fmDTu",
    "mprun": "fT",
    "memit": "rti",
    "snakeviz": "fHp",
    "pyinstrument": "",
}
# Cell magics whose body runs as Python in the notebook's own namespace.
_PYTHON_CELL_MAGICS = {*_RUNNERS, "capture", "wandb"}
_RUNNER = "|".join(
    rf"{name}(?: ++-(?:[^\W{valued}]*+[{valued}] *+\S++|\S++))*+" if valued else rf"{name}(?: ++--\S++)*+"
    for name, valued in _RUNNERS.items()
)
_RUNNERS_BEFORE_CODE = re.compile(rf"%{{0,2}}(?:{_RUNNER}) ++(?:%(?:{_RUNNER}) ++)*+(?![%!?#])")
_CELL_MAGIC = re.compile(r"(?:[ \t]*+(?:#.*)?\n)*+[ \t]*+(?P<magic>%%(?P<name>\w++)(?!\?).*)")
_MAGIC_LINE = re.compile(
    r"""^(?P<indent>[ \t]*+)(?P<target>(?:[\w,.:*()\ ]|\[[^\[\]\n]*+\])++=[ \t]*+(?=[%!]))?(?P<magic>
        [%!,;/](?!=)(?:.*\\\n)*.*
      | \?.* | [\w.*\[\]-]++\?\??[ \t]*$
      | (?:pip3?|conda|cd|ls|mkdir|cat|rm|cp|mv)[ \t]+[\w/~"'].*
      | (?:time|timeit|prun)[ ]++(?:-\w++[ ]++)*+(?!(?:if|in|is|or|and|not)\b)\w.*
    )""",
    re.VERBOSE | re.MULTILINE,
)
# What cannot follow `x =`.
_STATEMENT = re.compile(r"(?:for|while|with|if|def|class|import|from|del|assert|async|pass)\b")
_INDENT = re.compile(r"^[ \t]*+(?=[^\s#])", re.MULTILINE)
_IN = r"(?:\[nav\] |\[ins\] )?In \[\d+\]:"
# What shows that code was pasted from a shell, and the prompt that each of its lines may then have.
_PROMPTS = [
    (re.compile(sign, re.MULTILINE), re.compile(rf"^[ \t]*+(?:{prompt})[ \t]?", re.MULTILINE))
    for sign, prompt in (
        (r"^[ \t]*+>>>", r">>>|\.\.\."),
        (rf"^[ \t]*+{_IN} |\A\s*+(?:.*\n)?[ \t]*+\.{{3,}}+:", rf"{_IN}|\.{{3,}}+:"),
    )
]
_MAX_CELL_MAGICS = 8


def without_magics(cell: str) -> str:
    head, body = "", _without_margins(cell)
    for _ in range(_MAX_CELL_MAGICS):
        if not (header := _CELL_MAGIC.match(body)):
            break
        if header["name"] not in _PYTHON_CELL_MAGICS:
            return "\n" * cell.count("\n")
        # `%%timeit` runs the rest of its own line first.
        head += "\n" * header[0].count("\n") + _code_run_by(header["magic"])
        body = _without_margins(body[header.end() :])
    parts = [head]
    copied = 0
    for magic in _magics(body):
        parts += [body[copied : magic.start()], _stand_in(magic)]
        copied = magic.end()
    lines = zip(
        cell.split("\n"), (head + body).split("\n"), "".join([*parts, body[copied:]]).split("\n"), strict=True
    )
    return "\n".join(code and "\f" * (len(written) - len(cut)) + code for written, cut, code in lines)


def _without_margins(cell: str) -> str:
    """The cell without pasted prompts, and without the indentation of its first statement."""
    for sign, prompt in _PROMPTS:
        if sign.search(cell) and sign.search(mask(cell)):
            cell = prompt.sub("", cell)
    if (indent := _INDENT.search(cell)) and indent[0]:
        cell = "\n".join(line.removeprefix(indent[0]) for line in cell.split("\n"))
    return cell


def _magics(cell: str) -> Iterator[re.Match[str]]:
    """The lines that look like magics, less those that continue a statement or a string."""
    scanned = depth = 0
    for magic in _MAGIC_LINE.finditer(cell):
        if magic.start() < scanned:
            continue
        opening = unclosed_string(cell[scanned : magic.start()])
        end = magic.start() if opening is None else next(tokens(cell, scanned + opening))[1]
        masked = mask(cell[scanned:end])
        depth += open_brackets(masked, 0, len(masked))
        scanned = end
        if opening is None and depth <= 0 and not masked.endswith("\\\n"):
            yield magic
            scanned, depth = magic.end(), 0


def _code_run_by(magic: str) -> str:
    runners = _RUNNERS_BEFORE_CODE.match(magic)
    return magic[runners.end() :] if runners else ""


def _stand_in(line: re.Match[str]) -> str:
    indent, target, magic = line["indent"], line["target"], line["magic"]
    code = _code_run_by(magic)
    if not code:
        return indent + (f"{target}get_ipython()" if target else "pass") + "\n" * magic.count("\n")
    if not target or _STATEMENT.match(code):
        return (indent + code).rjust(len(line[0]), "\f")
    # Only `%time` gives the code's own value. `_` is a name that IPython defines, and an unknown to dllint.
    value = "" if magic.startswith("%time ") else "_;"
    return (indent + target + value).ljust(len(line[0]) - len(code)) + code
