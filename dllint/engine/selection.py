"""Which rules are on, and for which files."""

from __future__ import annotations

from collections.abc import Iterable

from dllint.config import Settings
from dllint.rules import RULES, find_rule
from dllint.source.discovery import matches


def _named(selector: str) -> dict[str, int]:
    """The codes that a selector names, with how exactly it names them."""
    if selector.upper() == "ALL":
        return dict.fromkeys(RULES, 0)
    codes = [
        code for code in RULES if selector.upper().startswith("LDR") and code.startswith(selector.upper())
    ]
    if codes and selector.upper() not in RULES:
        return dict.fromkeys(codes, len(selector))
    return {find_rule(selector).code: len("LDR000")}


def _strongest(selectors: Iterable[str], *, skips_opt_in: bool) -> dict[str, int]:
    """To be turned on, an opt-in rule needs its own code or name, or ALL."""
    strength: dict[str, int] = {}
    for selector in selectors:
        for code, exactness in _named(selector).items():
            if not (skips_opt_in and RULES[code].opt_in and 0 < exactness < len(code)):
                strength[code] = max(exactness, strength.get(code, 0))
    return strength


class Selection:
    """The more exact selector wins; in a tie, `ignore`. Raises `UsageError` for one that names no rule."""

    def __init__(self, settings: Settings, *, is_observed: bool = False) -> None:
        """With `is_observed`, opt-in rules are on, since they are opt-in only for their guesses."""
        chosen = _strongest(settings.extend_select, skips_opt_in=not is_observed)
        if settings.select is None:
            base = {code: 0 for code, rule in RULES.items() if is_observed or not rule.opt_in}
        else:
            base = _strongest(settings.select, skips_opt_in=not is_observed)
        ignored = _strongest(settings.ignore, skips_opt_in=False)
        strength = {code: max(base.get(code, -1), chosen.get(code, -1)) for code in RULES}
        self.codes = frozenset(code for code in RULES if strength[code] > ignored.get(code, -1))
        self._base = settings.base
        self._per_file = [
            (pattern, _strongest(rules, skips_opt_in=False))
            for pattern, rules in settings.per_file_ignores.items()
        ]
        for pattern, _ in self._per_file:
            # A bad pattern is an error now, and not only once there is a finding to match.
            matches([pattern], self._base, self._base)

    def allows(self, code: str, path: str) -> bool:
        if code not in self.codes:
            return False
        return not any(
            code in ignored and matches([pattern], path, self._base) for pattern, ignored in self._per_file
        )
