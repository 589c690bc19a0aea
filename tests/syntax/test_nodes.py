"""The quick walk of a standard tree, against Python's own."""

import argparse
import ast
import dataclasses
import inspect

import pytest

from dllint.syntax.nodes import nodes

SHARED = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)


@pytest.mark.parametrize("module", [argparse, ast, dataclasses])
def test_it_meets_the_nodes_that_python_does_and_in_that_order(module):
    tree = ast.parse(inspect.getsource(module))
    assert nodes(tree, ast.AST) == [node for node in ast.walk(tree) if not isinstance(node, SHARED)]
