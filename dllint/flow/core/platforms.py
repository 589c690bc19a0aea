"""Where the program runs: one system and one version of Python, neither of which is known."""

from __future__ import annotations

from itertools import product

from dllint.flow.core.guards import ALWAYS, NEVER, Atom, Budget, Guard, any_of

# The minor versions of Python 3 that are told apart. The last stands for all later ones.
MINORS = range(8, 16)


class Platform:
    """Every test of the platform is a guard over the same few atoms, which are a run's oldest."""

    def __init__(self, budget: Budget, subject: object) -> None:
        windows, macos, *digits = (Atom(budget, None, subject).choose(ALWAYS, NEVER) for _ in range(5))
        self._newest = budget.atoms
        self._digits = digits
        self.windows = windows
        self.macos = macos & ~windows
        self.linux = ~(macos | windows)
        self.systems = {"Windows": self.windows, "macOS": self.macos, "Linux": self.linux}
        self._versions: dict[int, Guard] = {}

    @property
    def versions(self) -> dict[int, Guard]:
        """The guard of each minor version. Counting in binary keeps a comparison with any of them small."""
        if not self._versions:
            numbers = product(*((~digit, digit) for digit in self._digits))
            self._versions = {minor: a & b & c for minor, (a, b, c) in zip(MINORS, numbers, strict=True)}
        return self._versions

    def python_from(self, minor: int) -> Guard:
        return any_of(guard for version, guard in self.versions.items() if version >= minor)

    def asks(self, atom: Atom) -> bool:
        return atom.order <= self._newest

    def decides(self, guard: Guard) -> bool:
        """Whether the guard rests on the platform alone."""
        return guard in (ALWAYS, NEVER) or self.asks(guard.atom)

    def described(self, guard: Guard) -> str:
        """Names the platforms on which a guard can hold: with the default options, if it can with those."""
        usual = guard.assuming(lambda atom: atom.default)
        where = (usual if usual.possible else guard).forgetting(lambda atom: not self.asks(atom))
        by_versions: dict[tuple[int, int], list[str]] = {}
        for name, system in self.systems.items():
            if minors := [minor for minor, version in self.versions.items() if where.meets(system & version)]:
                by_versions.setdefault((minors[0], minors[-1]), []).append(name)
        if len(by_versions) == 1:
            ((span, names),) = by_versions.items()
            return _on_all_systems(*span) if len(names) == 3 else " and ".join(names) + _versions(*span)
        *earlier, last = (name + _versions(*span) for span, names in by_versions.items() for name in names)
        return f"{', '.join(earlier)}, and {last}"


def _versions(first: int, last: int) -> str:
    since = f" from Python 3.{first}" if first != MINORS[0] else ""
    if last == MINORS[-1]:
        return since
    return f"{since} to 3.{last}" if since else f" before Python 3.{last + 1}"


def _on_all_systems(first: int, last: int) -> str:
    if last == MINORS[-1] and first != MINORS[0]:
        return f"Python 3.{first} and later"
    return f"every platform{_versions(first, last)}"
