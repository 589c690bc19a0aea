"""Changes to a case's files that leave the program's meaning alone. Each takes a tree and a seeded chance."""

import ast
import builtins
import re
import sys

from dllint.domains import hints
from dllint.index.module import imports_in

_LIBRARIES = {"torch", "torchvision", "numpy", "lightning", "monai", "h5py", *sys.stdlib_module_names}
_PROSE = [
    "DataLoader(dataset, num_workers=4, collate_fn=lambda batch: batch)",
    "torch.set_default_device('cuda'); model.eval(); with autocast(), torch.no_grad(): loss.backward()",
    "set_start_method('fork') get_worker_info() worker_id shard set_epoch(epoch) .cuda() .to(device)",
    "test-time augmentation, tta, monte carlo dropout, prefetch, accelerator.prepare, Normalize",
]
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def _of(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def _bound_names(tree):
    """Each name, once for every place that binds it."""
    names = [node.id for node in _of(tree, ast.Name) if not isinstance(node.ctx, ast.Load)]
    names += [node.arg for node in _of(tree, ast.arg)]
    names += [node.name for node in _of(tree, _FUNCTIONS | ast.ClassDef | ast.ExceptHandler)]
    return names + [(node.asname or node.name).partition(".")[0] for node in _of(tree, ast.alias)]


def _rename(tree, names):
    for node in _of(tree, ast.Name):
        node.id = names.get(node.id, node.id)


def _library_imports(tree):
    """Those at the top level whose name nothing else binds."""
    bound = _bound_names(tree)
    for statement in tree.body:
        for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
            module, name = getattr(statement, "module", alias.name) or "", alias.asname or alias.name
            if module.partition(".")[0] in _LIBRARIES - {"__future__"} and bound.count(name) == 1:
                yield statement, alias, name


def with_aliases(tree, chance):
    names = {}
    for _, alias, name in _library_imports(tree):
        if name != "*":
            alias.asname = names[name] = f"m{len(names)}_{chance.randrange(100)}"
    _rename(tree, names)


def with_from_imports(tree, chance):
    """`torch.zeros` becomes `zeros`."""
    imports = [found for found in _library_imports(tree) if isinstance(found[0], ast.Import)]
    modules = {name: alias.name for _, alias, name in imports}
    taken = {*_bound_names(tree), *dir(builtins)}
    taken |= {node.attr for node in _of(tree, ast.Attribute) if not isinstance(node.ctx, ast.Load)}
    sources = {}

    class Shortening(ast.NodeTransformer):
        def visit_Attribute(self, node):
            module = modules.get(getattr(node.value, "id", None))
            if module and node.attr not in taken and sources.setdefault(node.attr, module) == module:
                return ast.Name(node.attr)
            return self.generic_visit(node)

    Shortening().visit(tree)
    place = tree.body.index(imports[-1][0]) + 1 if imports else 0
    tree.body[place:place] = [ast.parse(f"from {source} import {name}") for name, source in sources.items()]


def _is_hint(name):
    patterns = (value for value in vars(hints).values() if isinstance(value, re.Pattern))
    return hints.role_of_names([name]) or any(
        pattern.search(name) for pattern in patterns if pattern is not hints._WORDS
    )


def with_other_names(tree, chance):
    """Renames the variables of functions, but for those whose names are hints."""
    kept = {node.arg for node in _of(tree, ast.arg)}
    kept |= {node.name for node in _of(tree, _FUNCTIONS | ast.ClassDef | ast.ExceptHandler)}
    kept |= {name for node in _of(tree, ast.Global | ast.Nonlocal) for name in node.names}
    kept |= {(node.asname or node.name).partition(".")[0] for node in _of(tree, ast.alias)}
    for top in tree.body:
        for function in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(function, _FUNCTIONS) and not _of(function, ast.ClassDef):
                names = sorted(name for name in set(_bound_names(function)) - kept if not _is_hint(name))
                numbers = chance.sample(range(1000), len(names))
                _rename(function, {name: f"v{number}" for name, number in zip(names, numbers, strict=True)})


def with_prose(tree, chance):
    """Docstrings and comments full of words that would matter in code."""
    for owner in _of(tree, ast.Module | ast.ClassDef | _FUNCTIONS):
        # A name is written out as it is, so it can stand for a comment.
        comment = ast.Expr(ast.Name(f"# {chance.choice(_PROSE)}"))
        owner.body[:0] = [ast.Expr(ast.Constant(" ".join(chance.sample(_PROSE, 3)))), comment]


def with_padding(tree, chance):
    for function in _of(tree, _FUNCTIONS):
        lines = [
            f"count{number} = {number} * 2 + len('{'x' * 260}')" for number in range(chance.randrange(10, 20))
        ]
        function.body[:0] = ast.parse("\n".join(lines)).body


def with_a_definition_moved(tree, chance):
    """To the file whose text it returns. Only one that needs nothing of its module but imports."""
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    imported = {binding.name for node in imports for binding in imports_in(ast.unparse(node))}
    others = [node for node in tree.body if node not in imports]
    own = [name for node in others for name in ([node.name] if hasattr(node, "name") else _bound_names(node))]
    movable = [
        node
        for node in others
        if isinstance(node, ast.ClassDef | _FUNCTIONS)
        and own.count(node.name) == 1
        and node.name not in imported
        and not _of(node, ast.Global)
        and not {name.id for name in _of(node, ast.Name)} & (set(own) - {node.name})
    ]
    if not movable:
        return None
    moved = chance.choice(movable)
    tree.body[tree.body.index(moved)] = ast.parse(f"from elsewhere import {moved.name}")
    return "\n".join(map(ast.unparse, [*imports, moved]))


RESTRUCTURINGS = [
    with_aliases,
    with_from_imports,
    with_other_names,
    with_prose,
    with_padding,
    with_a_definition_moved,
]
