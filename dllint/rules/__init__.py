"""The rules. Each file in a folder here that defines `RULE` is one."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

from dllint.config import UsageError, nearest
from dllint.rules.rule import Rule

_FAMILIES = ("general", "workers", "datasets", "transforms", "devices", "loaders")


def _discover() -> dict[str, Rule]:
    rules: list[Rule] = []
    for family in _FAMILIES:
        package = import_module(f"{__name__}.{family}")
        modules = (
            import_module(f"{package.__name__}.{found.name}") for found in iter_modules(package.__path__)
        )
        rules += [module.RULE for module in modules if hasattr(module, "RULE")]
    return {rule.code: rule for rule in sorted(rules, key=lambda rule: rule.code)}


RULES = _discover()


def find_rule(code_or_name: str) -> Rule:
    for rule in RULES.values():
        if code_or_name.upper() == rule.code or code_or_name == rule.name:
            return rule
    close = nearest(code_or_name, [*RULES, *(rule.name for rule in RULES.values())])
    hint = f"did you mean `{close}`?" if close else "`dllint rule` lists them"
    raise UsageError(f"there is no rule `{code_or_name}`; {hint}")
