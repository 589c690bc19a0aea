"""The outline against Python's own parser."""

import ast
import random
from pathlib import Path

import pytest

import dllint
from dllint.index.module import Module
from dllint.index.summaries import summary_of
from dllint.source.decoding import Unreadable
from dllint.source.document import Document
from dllint.source.masking import mask
from dllint.syntax.limits import on_deep_stack
from dllint.syntax.outline import outline
from dllint.syntax.parsing import locate, statements_of

from .programs import program

KINDS = {ast.FunctionDef: "def", ast.AsyncFunctionDef: "def", ast.ClassDef: "class"}


def definitions_of(text):
    return outline(Document("/a.py", text))


def assert_agree(definitions, statements):
    # Statements joined by semicolons are one definition.
    groups = []
    for node in statements:
        if groups and groups[-1][-1].end_lineno == node.lineno:
            groups[-1].append(node)
        else:
            groups.append([node])
    assert len(definitions) == len(groups)
    for definition, (node, *rest) in zip(definitions, groups, strict=True):
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        kind = KINDS.get(type(node), "statement")
        assert (definition.line, definition.kind) == (first, kind)
        assert definition.name == ("" if kind == "statement" else node.name)
        assert definition.document.line_at(definition.end - 1) >= [node, *rest][-1].end_lineno
        if kind == "class":
            body_line = definition.document.line_at(definition.colon)
            assert_agree(definition.members, node.body if node.body[0].lineno > body_line else [])


def imports_by_ast(tree):
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        for alias in node.names:
            if isinstance(node, ast.Import):
                yield (alias.asname or alias.name.partition(".")[0], alias.name, None, 0)
            else:
                yield (alias.asname or alias.name, node.module or "", alias.name, node.level)


def assert_read_as_python_does(text):
    tree, module = ast.parse(text), Module(Document("/a.py", text))
    assert_agree(module.body.definitions, tree.body)
    found = [(item.name, item.loads or item.module, item.member, item.level) for item in module.imports]
    assert found == list(imports_by_ast(tree))


def with_members(definitions):
    for definition in definitions:
        yield definition
        yield from with_members(definition.members)


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_modules(first_seed):
    for seed in range(first_seed, first_seed + 100):
        assert_read_as_python_does(program(seed))


def test_real_modules():
    paths = sorted(Path(dllint.__file__).parent.rglob("*.py"))
    for path in random.Random(0).sample(paths, 40):
        assert_read_as_python_does(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("seed", range(25))
def test_each_definition_parses_alone_and_a_name_is_located_on_itself(seed):
    text = program(seed)
    for definition in with_members(definitions_of(text)):
        statements = statements_of(definition)
        if definition.name:
            at = locate(definition, statements[0].name.index)
            assert text.split("\n")[at.line - 1][at.column - 1 : at.end_column - 1] == definition.name


def test_damaged_modules_are_cut_without_gaps_and_fail_only_as_unreadable():
    def read_all():
        outcomes = set()
        for seed in range(60):
            chance, text = random.Random(seed), program(seed)
            for _ in range(3):
                at = chance.randrange(len(text) + 1)
                text = text[:at] + chance.choice([*"([)'\"\\\n\t@:", '"""', 'f"{']) + text[at + 1 :]
            assert len(mask(text)) == len(text)
            definitions = definitions_of(text)
            assert [definition.end for definition in definitions[:-1]] == [
                definition.start for definition in definitions[1:]
            ]
            for definition in with_members(definitions):
                try:
                    statements_of(definition)
                    outcomes.add("parsed")
                except Unreadable as problem:
                    assert definition.line <= problem.line <= definition.document.line_at(definition.end)
                    outcomes.add("refused")
        return outcomes

    assert on_deep_stack(read_all) == {"parsed", "refused"}


@pytest.mark.parametrize("typed", ["x = call(", "x = [1, {", 'x = "text', "x = 1)", 'x = f"{a', "if"])
def test_a_half_typed_line_costs_only_its_own_function(typed):
    first, second = definitions_of(
        f"def first():\n    {typed}\n\n@deco(\n  1\n)\ndef second():\n    return 2\n"
    )
    with pytest.raises(Unreadable):
        statements_of(first)
    assert (second.line, statements_of(second)[0].name.id) == (4, "second")


@pytest.mark.parametrize(
    "string", ['f"{a["("]}"', 'f"{f"{a["["]}"}"', 'f"{\na\n}"', "t'{a['(']}'", 'f"{a:{b["{"]}}"']
)
def test_fields_that_reuse_quotes_or_span_lines(string):
    assert [definition.name for definition in definitions_of(f"x = {string}\ny = 1\ndef f(): pass\n")] == [
        "",
        "",
        "f",
    ]


def test_base_names_leave_out_subscripts_and_keywords():
    (definition,) = definitions_of(
        "class A[T: (X, Y)](data.Dataset[tuple[B, C]], Mixin, metaclass=M): pass\n"
    )
    assert summary_of(definition).bases == ["data.Dataset", "Mixin"]


def test_lines_can_be_asked_for_in_any_order():
    document = Document("/a.py", program(1))
    for offset in random.Random(0).choices(range(len(document.code)), k=200):
        assert document.line_at(offset) == document.code[:offset].count("\n") + 1
