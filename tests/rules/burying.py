"""Buries a case in what a real project has round it: wrappers, tests of options, and unrelated code.

With every option at its default the program does what it did, and no other value makes it do more.
"""

import ast
import re
import symtable
from pathlib import PurePosixPath

WRAPPERS = 5

UNRELATED = """\
import torch
from torch import nn


class Bystander(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, signal):
        return self.layer(signal.cuda())

    def evaluate(self, signal):
        self.eval()
        with torch.no_grad():
            return self(signal)


def collate_signals(signals):
    return torch.stack(signals).cuda()


def inspect_bystander(signals):
    bystander = Bystander().cuda()
    bystander.eval()
    return bystander(collate_signals(signals))
"""

_PARSER = """\
import argparse as switching

def read_switches():
    switch_parser = switching.ArgumentParser()
    switch_parser.add_argument("--verbose", action="store_true")
    switch_parser.add_argument("--quiet", action="store_true")
    switch_parser.add_argument("--dry-run", action="store_true")
    switch_parser.add_argument("--version", action="store_true")
    switch_parser.add_argument("--skip", action="store_true")
    switch_parser.add_argument("--no-banner", dest="banner", action="store_false")
    switch_parser.add_argument("--no-work", dest="work", action="store_false")
    switch_parser.add_argument("--colour", default="auto", choices=["auto", "always", "never"])
    switch_parser.add_argument("--language", default="en")
    switch_parser.add_argument("--units", default="metric")
    switch_parser.add_argument("--note")
    switch_parser.add_argument("--owner")
    switch_parser.add_argument("--retries", type=int, default=3)
    switch_parser.add_argument("--columns", type=int, default=80)
    switch_parser.add_argument("--indent", type=int, default=2)
    switch_parser.add_argument("--niceness", type=int, default=0)
    switch_parser.add_argument("--patience", type=float, default=1.5)
    return switch_parser.parse_known_args()[0]
"""

# Seventeen tests, counting the nested ones, that run before the case's code.
_BEFORE = [
    "if switches.verbose:\n print('starting')",
    "if switches.version:\n print('1.0')\n return",
    "if switches.dry_run and not switches.quiet:\n return",
    "if switches.retries < 0:\n raise ValueError('retries')",
    "if switches.language not in ('en', 'fr', 'de'):\n raise SystemExit('language')",
    "if switches.patience > 60 or switches.niceness > 19:\n raise ValueError('too slow')",
    "if switches.colour == 'always':\n tint = 2\nelif switches.colour == 'never':\n tint = 0\n"
    "else:\n tint = 1",
    "margin = 0\nif switches.columns >= 120:\n margin = 8\nprint(margin)",
    "if switches.units != 'metric':\n yardstick = 0.9144\nelse:\n yardstick = 1\nprint(yardstick)",
    "if switches.note is not None:\n if switches.owner is None:\n  raise ValueError('whose note?')",
    "if switches.banner:\n if not switches.quiet:\n  if switches.indent > 4:\n   print('welcome')",
    "if switches.owner:\n print(switches.owner)\n if switches.niceness:\n  return",
]
# And three that it runs inside.
_AROUND = ["switches.work", "not switches.skip", "switches.retries <= 10"]

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
# In a function, a definition would no longer pickle, and the others would bind or mean something else.
_STAYING = _FUNCTIONS | ast.ClassDef | ast.Import | ast.ImportFrom | ast.AnnAssign | ast.Global


def _parsed(text):
    return ast.parse(text).body


def _behind_tests(body, before, around):
    for test in around:
        body = [ast.If(ast.parse(test, mode="eval").body, body, [])]
    return [*_parsed("\n".join(before)), *body]


def _function(name, body):
    (function,) = _parsed(f"def {name}(switches): pass")
    function.body = body
    return function


def _wrappers(work, shared, chance):
    """The innermost comes first. Each has its share of the tests."""
    before = chance.sample(_BEFORE, len(_BEFORE))
    wrappers, body = [], work
    for depth in range(WRAPPERS):
        tested = _behind_tests(body, before[depth::WRAPPERS], _AROUND[depth::WRAPPERS])
        wrappers.append(_function(f"wrapper_{depth}", tested))
        body = _parsed(f"wrapper_{depth}(switches)")
    if shared:
        wrappers[0].body.insert(0, ast.Global(sorted(shared)))
    return wrappers


def _cut_work(block):
    """Takes out the statements that follow the last one which has to stay."""
    work = []
    while block and not any(isinstance(node, _STAYING) for node in ast.walk(block[-1])):
        work.insert(0, block.pop())
    return work


def _table(statements):
    return symtable.symtable("\n".join(map(ast.unparse, statements)), "case", "exec")


def _globals_in(table):
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return own.union(*map(_globals_in, table.get_children()))


def _shared_names(work, tree):
    """Those that the work binds, and that have to stay globals since the rest of the file uses them."""
    bound = {symbol.get_name() for symbol in _table(work).get_symbols() if symbol.is_assigned()}
    used = _globals_in(_table(tree.body))
    return bound if used & {"globals", "eval"} else bound & used


def _is_main_block(statement):
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _wrap_program(tree, is_library, chance):
    """The call stays where the work was, so a main guard is neither gained nor lost."""
    main = next(filter(_is_main_block, reversed(tree.body)), None)
    block = main.body if main else tree.body
    work = _cut_work(block) if main or not is_library else []
    if not work:
        return False
    block.extend(_parsed(f"wrapper_{WRAPPERS - 1}(read_switches())"))
    place = tree.body.index(main or block[-1])
    tree.body[place:place] = [*_parsed(_PARSER), *_wrappers(work, _shared_names(work, tree), chance)]
    return True


def _test_options_in_definitions(tree, text_of_case, chance):
    """In each function that the case never names, which is where a caller would come in."""
    functions = [node for node in tree.body if isinstance(node, _FUNCTIONS) and not node.decorator_list]
    entries = [node for node in functions if len(re.findall(rf"\b{node.name}\b", text_of_case)) == 1]
    if not entries:
        entries = _parsed("def greet():\n print('hello')")
        tree.body += entries
    for entry in entries:
        tested = _behind_tests(entry.body, chance.sample(_BEFORE, len(_BEFORE)), _AROUND)
        entry.body = [*_parsed("switches = read_switches()"), *tested]
    tree.body += _parsed(_PARSER)


def _is_library(name, files):
    """Whether its top level is there for other files to use."""
    stem = PurePosixPath(name).stem
    others = "\n".join(text for other, text in files.items() if other != name)
    is_imported = stem == "__init__" or re.search(rf"(import|from) .*\b{stem}\b", others)
    return is_imported or ("main.py" in files and name != "main.py")


def bury(tree, name, files, chance):
    """Changes the tree of the file `name`, which is one of the case's `files`."""
    if not _wrap_program(tree, _is_library(name, files), chance):
        _test_options_in_definitions(tree, "\n".join(files.values()), chance)
