"""What dllint believes of a program, to be held against what the real libraries do with it."""

from dataclasses import dataclass

from dllint.analysis.knowledge import knowledge_for
from dllint.analysis.process_settings import combined, settings_of
from dllint.analysis.roots import Root, RunContext, run_root
from dllint.config import Settings
from dllint.configs.files import Configs
from dllint.flow.core.values import External
from dllint.index.index import Index
from dllint.index.project import Project
from dllint.index.store import File, Files
from dllint.rules import RULES

_ROOT, _PATH = "/example", "/example/main.py"


@dataclass
class Belief:
    machine: object
    # The abstract values that the program prints, in order.
    printed: list
    # Each diagnostic, with its rule's code.
    diagnostics: list


def believe(source):
    settings, printed, machines = Settings(), [], []
    knowledge = knowledge_for(settings)
    files = Files({_PATH: File(_PATH, source)}, Configs(_ROOT, settings, {}))
    index = Index(Project(_ROOT, files, (), knowledge.callables), knowledge.vocabulary)
    module = index.project.module(_PATH)

    def watch(m, callee, arguments, result):
        machines.append(m)
        if isinstance(callee, External) and callee.name == "builtins.print":
            printed.extend(map(m.narrow, arguments.positional))

    process_settings = combined({_PATH: settings_of(index, module)}, lambda path: [path], lambda path: [path])
    passes = [*dict.fromkeys(conclude for rule in RULES.values() for conclude in rule.passes)]
    context = RunContext(
        index, knowledge, set(module.definitions), process_settings, settings.start_method, watch, passes
    )
    run = run_root(Root("script", module, None), context)
    assert not run.ran_out and not run.unreadable
    run.budget.lift()
    diagnostics = [(code, diagnostic) for code, rule in RULES.items() for diagnostic in rule.check(run)]
    return Belief(machines[0] if machines else None, printed, diagnostics)
