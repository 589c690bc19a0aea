"""The one structure that says what a definition is about, what it can reach, and who uses it."""

from __future__ import annotations

import builtins
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from operator import or_

from dllint.index.module import Module, is_plain_import
from dllint.index.package_topics import topic_of_installed
from dllint.index.project import Project, Target, closure
from dllint.index.reads import TEXT
from dllint.index.summaries import LOCAL, Entry, entry_of
from dllint.index.vocabulary import Topic, Vocabulary
from dllint.syntax.outline import Piece
from dllint.syntax.tree import Node, spelling

# In calls and assignments.
_SHORT = 25
_CONSTRUCTORS = ("__init__", "__post_init__")


class Index:
    """An answer is worked out at first need, and notes what it rests on in the project's `reads`."""

    def __init__(self, project: Project, vocabulary: Vocabulary) -> None:
        self.project = project
        self.vocabulary = vocabulary
        # Each name that the project gives to some of the vocabulary's words, with those.
        self.aliases: Mapping[str, Sequence[str]] = {}
        self._remembered = project.remembered
        self._words: dict[Topic, tuple[frozenset[str], set[str]]] = {}
        self._spelt: dict[tuple[Module, int], dict[Piece, None]] = {}
        self._held: dict[Module, set[str]] = {}

    def entry(self, piece: Piece) -> Entry:
        self.project.note_text(piece)
        entries = self.project.module_of(piece).entries
        return entries.get(piece) or entries.setdefault(piece, entry_of(piece))

    def words(self, piece: Piece) -> frozenset[str]:
        """Those of a class include its members'."""
        parts = [piece]
        for part in parts:
            self.project.note_text(part)
            parts += part.members
        return piece.words

    def resolve(self, module: Module, dotted: str) -> Target | None:
        return self._remembered((module, dotted), lambda: self._resolve(module, dotted))

    def library_name(self, node: Node) -> str:
        """What a dotted name means if it is a library's, such as `torch.zeros` for `tc.zeros`."""
        target = self.resolve(self.project.module_of(node.piece), spelling(node))
        return target if isinstance(target, str) else ""

    def ancestry(self, cls: Piece) -> list[Piece | str]:
        """The class and its bases. A base that cannot be found is its bare name."""
        return self._remembered(("ancestry", cls), lambda: self._ancestry(cls))

    def method(self, cls: Piece, name: str) -> list[Piece]:
        """The class's own method of this name, and each that it inherits."""
        return self._remembered((cls, name), lambda: self._method(cls, name))

    def _method(self, cls: Piece, name: str) -> list[Piece]:
        classes = (base for base in self.ancestry(cls) if isinstance(base, Piece))
        return [member for base in classes for member in base.members if member.name == name]

    def topic_of(self, target: Target | None) -> Topic:
        """What calling a library's name, or one of the project's classes, is about."""
        if isinstance(target, str):
            known = self.vocabulary.names.get(target)
            if known is None and self.project.may_be_installed(target):
                return self._remembered(("topic", target), lambda: topic_of_installed(self, target))
            return known or Topic.NONE
        if not isinstance(target, Piece):
            return Topic.NONE
        return self._remembered(("topic", target), lambda: self._topic_of_definition(target))

    def _topic_of_definition(self, target: Piece) -> Topic:
        bases = self.ancestry(target) if target.kind == "class" else [target]
        names = (base if isinstance(base, str) else self.taught_name(base) for base in bases)
        return Topic(_union(map(self.topic_of, names)))

    def taught_name(self, definition: Piece) -> str | None:
        """The name from the settings that means this definition."""
        if not self.vocabulary.taught:
            return None
        path = definition.document.path.removesuffix(".py").removesuffix(os.sep + "__init__")
        dotted = f"{path.replace(os.sep, '.')}.{definition.qualified_name}"
        return next((name for name in sorted(self.vocabulary.taught) if dotted.endswith(f".{name}")), None)

    def topics(self, piece: Piece) -> Topic:
        """What the piece itself is about."""
        return self._remembered(piece, lambda: self._topics(piece))

    def topics_of_words(self, module: Module, words: Iterable[str]) -> Topic:
        """What the words of a nested function, which is no piece, can be about."""
        vocabulary, found = self.vocabulary, Topic.NONE
        for word in words:
            found |= self.topic_of(self.resolve(module, word)) | self._by_last_word.get(word, Topic.NONE)
            found |= vocabulary.methods.get(word, Topic.NONE) | vocabulary.members.get(word, Topic.NONE)
        return found

    def reaches(self, piece: Piece, topics: Topic) -> bool:
        """Whether the piece, or any of the project's code that it names, is about one of these."""
        key, alike = (piece, int(topics)), list[Piece]()
        answer = self._remembered(key, lambda: self._reaches(piece, topics, alike))
        if alike:
            self.project.remember_too(key, ((other, int(topics)) for other in alike))
        return answer

    def is_short(self, function: Piece) -> bool:
        """With all that it names. Such code may work out a count, a flag or a name, and costs little."""
        return self._remembered(("short", function), lambda: self._is_short(function))

    def _is_short(self, function: Piece) -> bool:
        pieces, size = [function], 0
        for piece in pieces:
            size += self.entry(piece).size
            if size > _SHORT:
                return False
            pieces += [found for found in self._onward(piece) if found not in pieces]
        return True

    def gives(self, function: Piece, topics: Topic) -> bool:
        """Whether it may return something of these topics, or an object or function of the project's."""
        return self._remembered(
            ("gives", function, int(topics)),
            lambda: self._makes([(function, self.entry(function).returned)], topics),
        )

    def keeps(self, cls: Piece | None, function: Piece, topics: Topic) -> bool:
        """The same for what it stores in an object or a global, or has other methods of `cls` store."""
        pieces = self.dispatched(cls, function) if cls else [function]
        return self._remembered(
            ("keeps", cls, function, int(topics)),
            lambda: self._makes([(piece, self.entry(piece).stored) for piece in pieces], topics),
        )

    def _makes(self, pending: list[tuple[Piece, tuple[str, ...]]], topics: Topic) -> bool:
        """`pending` has the names that go into a value, with the piece that spells them."""
        seen = set[Piece]()
        for piece, chains in pending:
            module, entry = self.project.module_of(piece), self.entry(piece)
            if LOCAL in chains:
                return True
            for chain in chains:
                first, _, last = chain.rpartition(".")
                target = self.resolve(module, chain) if module.may_bind(chain.partition(".")[0]) else None
                if (self.topic_of(target) | self.vocabulary.methods.get(last, Topic.NONE)) & topics:
                    return True
                makers = [target] if isinstance(target, Piece) else []
                if piece.parent and first in ("", *entry.parameters[:1]) and "." in chain:
                    makers = self.method(piece.parent, last)
                for maker in makers:
                    is_passed_on = maker.kind == "def" and maker is target and chain not in entry.calls
                    if maker.kind == "class" or is_passed_on:
                        return True
                    if maker not in seen:
                        seen.add(maker)
                        made = self.entry(maker)
                        pending.append(
                            (maker, made.returned if maker.name else tuple(sorted(made.calls | made.reads)))
                        )
        return False

    def may_lead_to(self, pieces: Iterable[Piece], topics: Topic) -> bool:
        """Like `reaches`, where any method of a class that is named may come to be called."""
        pending = list(pieces)
        seen = set(pending)
        for current in pending:
            if current.kind == "class":
                bases = (base for base in self.ancestry(current) if isinstance(base, Piece))
                onward = [*current.members, *bases]
            elif self.topics(current) & topics:
                return True
            else:
                onward = self._named(current)
            pending += [found for found in onward if found not in seen]
            seen.update(onward)
        return False

    def reaches_on(self, cls: Piece | None, method: Piece, topics: Topic) -> bool:
        """The same for a method that runs on an instance of `cls`, whose overrides it may call."""
        if cls is None or cls is method.parent:
            return self.reaches(method, topics)
        return any(self.reaches(piece, topics) for piece in self.dispatched(cls, method))

    def dispatched(self, cls: Piece, method: Piece) -> list[Piece]:
        """The method, and all that it may call on its own object if that is an instance of `cls`."""
        return self._remembered((cls, method), lambda: self._dispatched(cls, method))

    def about(self, module: Module, topics: Topic) -> Iterator[Piece]:
        """Each of its pieces that is itself about one of these by a library's name."""
        return (piece for piece in self.spelling(module, topics) if self.is_about(piece, topics))

    def spelling(self, module: Module, topics: Topic) -> Iterator[Piece]:
        """Each of its pieces that has a word of one of these, whatever it means there."""
        self.project.note(TEXT + module.path)
        return iter(self._spelling(module, topics))

    def is_about(self, piece: Piece, topics: Topic) -> bool:
        """By a library's name. Far cheaper than `topics`, since few pieces and few names have the word."""
        if not self._spells(piece, topics):
            return False
        return any(self.naming(piece, topics)) or bool(self._topics_of_members(self.entry(piece)) & topics)

    def naming(self, piece: Piece, topics: Topic) -> Iterator[str]:
        """The piece's dotted names that are a library's, and about one of these."""
        if self._spells(piece, topics):
            for chain, target in self._targets(piece, self._words_of(topics)[0]):
                if self._topic_of_use(self.entry(piece), chain, target) & topics:
                    yield chain

    def uses(self, module: Module, words: Collection[str]) -> Iterator[tuple[Piece, Piece]]:
        """Each definition that it names with one of the words, with the piece that does.

        A class names its bases.
        """
        wanted = set(words)
        for user in self.mentioning(module, words):
            entry = self.entry(user)
            chains = entry.bases if user.kind == "class" else entry.calls | entry.reads
            named = sorted(chain for chain in chains if not wanted.isdisjoint(chain.split(".")))
            targets = dict.fromkeys(self.resolve(module, chain) for chain in named)
            yield from ((found, user) for found in targets if isinstance(found, Piece) and found.name)

    def users(self, definition: Piece) -> list[Piece]:
        """The pieces of the whole project that name it, under any alias."""
        project = self.project

        def aliases(word: str) -> Iterator[str]:
            for module in filter(None, map(project.module, project.search(word))):
                yield from (alias for alias, original in module.aliases if original == word)

        words = closure([definition.name], aliases)
        paths = sorted({path for word in words for path in project.search(word)})
        uses = (
            use for module in filter(None, map(project.module, paths)) for use in self.uses(module, words)
        )
        return [user for target, user in uses if target is definition]

    def mentioning(self, module: Module, words: Iterable[str]) -> list[Piece]:
        """Its innermost pieces whose code has one of the words. Imports are left out."""
        self.project.note(TEXT + module.path)
        return _mentioning(module, words, ())

    def _spells(self, piece: Piece, topics: Topic) -> bool:
        self.project.note_text(piece)
        return piece in self._spelling(self.project.module_of(piece), topics)

    def _spelling(self, module: Module, topics: Topic) -> dict[Piece, None]:
        key = (module, int(topics))
        if key not in self._spelt:
            if module not in self._held:
                self._held[module] = self.project.files[module.path].held(self._words_of(~Topic.NONE)[0])
            words, only_called = self._words_of(topics)
            self._spelt[key] = dict.fromkeys(_mentioning(module, self._held[module] & words, only_called))
        return self._spelt[key]

    def _words_of(self, topics: Topic) -> tuple[frozenset[str], set[str]]:
        """With their aliases; and those that count only where they are called."""
        if topics not in self._words:
            spellings = self.vocabulary.spellings(topics)
            words = {spelling.removesuffix("(") for spelling in spellings}
            aliases = (alias for alias, meant in self.aliases.items() if not words.isdisjoint(meant))
            self._words[topics] = frozenset(words.union(aliases)), words - spellings
        return self._words[topics]

    @cached_property
    def _by_last_word(self) -> dict[str, Topic]:
        table: dict[str, Topic] = {}
        for name, topic in self.vocabulary.names.entries.items():
            last = name.rpartition(".")[2]
            table[last] = table.get(last, Topic.NONE) | topic
        return table

    def _resolve(self, module: Module, dotted: str) -> Target | None:
        self.project.note(module.path)
        found = self.project.lookup(module, dotted) if module.may_bind(dotted.partition(".")[0]) else None
        return found or (f"builtins.{dotted}" if hasattr(builtins, dotted) else None)

    def _ancestry(self, cls: Piece) -> list[Piece | str]:
        found: dict[Piece | str, None] = {cls: None}
        pending = [cls]
        for member in pending:
            module = self.project.module_of(member)
            for name in self.entry(member).bases:
                base = self.resolve(module, name)
                if base is member:
                    base = self.project.imported(module, name)
                known = base if isinstance(base, str) or (isinstance(base, Piece) and base.name) else name
                pending += [known] if isinstance(known, Piece) and known not in found else []
                found[known] = None
        return list(found)

    def _targets(self, piece: Piece, words: Collection[str] | None = None) -> Iterator[tuple[str, Target]]:
        """What its dotted names mean. With `words`, only those that end in one."""
        module = self.project.module_of(piece)
        entry = self.entry(piece)
        for chain in entry.calls | entry.reads:
            is_wanted = words is None or chain.rpartition(".")[2] in words
            if (
                is_wanted
                and module.may_bind(chain.partition(".")[0])
                and (target := self.resolve(module, chain))
            ):
                yield chain, target

    def _topics(self, piece: Piece) -> Topic:
        entry = self.entry(piece)
        topics = int(Topic.STORE) * entry.stores | int(Topic.UNPICKLABLE) * entry.makes_local
        topics |= _union(self._topic_of_use(entry, chain, target) for chain, target in self._targets(piece))
        return Topic(topics | self._topics_of_members(entry))

    def _topic_of_use(self, entry: Entry, chain: str, target: Target) -> int:
        """`torch.Tensor` makes a tensor only where it is called."""
        topic = int(self.topic_of(target))
        return topic if chain in entry.calls else topic & ~int(Topic.TENSOR)

    def _topics_of_members(self, entry: Entry) -> int:
        methods, members = self.vocabulary.methods, self.vocabulary.members
        called = _union(methods[name] for name in methods.keys() & entry.methods)
        return called | _union(members[name] for name in members.keys() & entry.members)

    def _named(self, piece: Piece) -> list[Piece]:
        """The project's definitions and globals that it names."""
        return self._remembered(
            ("named", piece),
            lambda: sorted(
                {found for _, found in self._targets(piece) if isinstance(found, Piece)}, key=in_order
            ),
        )

    def _onward(self, piece: Piece) -> list[Piece]:
        """The pieces that may run if this one does."""
        return self._remembered(("onward", piece), lambda: self._find_onward(piece))

    def _find_onward(self, piece: Piece) -> list[Piece]:
        onward: list[Piece] = []
        called = self.entry(piece).methods.union(_CONSTRUCTORS)
        for target in self._named(piece):
            if target.kind == "class":
                classes = (base for base in self.ancestry(target) if isinstance(base, Piece))
                onward += [member for base in classes for member in base.members if member.name in called]
            else:
                onward.append(target)
        if piece.parent is not None:
            own_calls = self.entry(piece).own_calls
            onward += [method for name in own_calls for method in self.method(piece.parent, name)]
        return sorted(set(onward), key=in_order)

    def _dispatched(self, cls: Piece, method: Piece) -> list[Piece]:
        pieces, names = [method], set[str]()
        for piece in pieces:
            for name in self.entry(piece).own_calls:
                if name not in names:
                    names.add(name)
                    pieces += [found for found in self.method(cls, name) if found is not method]
        return pieces

    def _reaches(self, piece: Piece, topics: Topic, alike: list[Piece]) -> bool:
        """`alike` gets the pieces that turn out to have the same answer, so a chain is walked once."""
        pending = [piece]
        came_from: dict[Piece, Piece | None] = {piece: None}
        for current in pending:
            known = self.project.recalled((current, int(topics)))
            if known or (known is None and self.topics(current) & topics):
                while (earlier := came_from[current]) is not None:
                    alike.append(current := earlier)
                return True
            fresh = (
                [found for found in self._onward(current) if found not in came_from] if known is None else []
            )
            came_from.update(dict.fromkeys(fresh, current))
            pending += fresh
        alike += pending
        return False


def in_order(piece: Piece) -> tuple[str, int]:
    return piece.document.path, piece.start


def _union(topics: Iterable[int]) -> int:
    return reduce(or_, map(int, topics), 0)


def _mentioning(module: Module, words: Iterable[str], only_called: Collection[str]) -> list[Piece]:
    pieces = {piece for word in words for piece in _pieces_with(module, word, word in only_called)}
    return [piece for piece in sorted(pieces, key=in_order) if not is_plain_import(piece)]


def _pieces_with(module: Module, word: str, is_called: bool) -> Iterator[Piece]:
    masked, position, pattern = module.document.masked, 0, _pattern(word, is_called)
    while found := pattern.search(masked, position):
        position = found.end()
        if piece := module.piece_at(found.start()):
            yield piece
            position = position if piece.members else max(position, piece.end)


@lru_cache(maxsize=4096)
def _pattern(word: str, is_called: bool) -> re.Pattern[str]:
    # With the word first, the search is for a literal.
    literal = re.escape(word)
    return re.compile(rf"{literal}(?<!\w{literal})" + (r"\s*\(" if is_called else r"\b"))
