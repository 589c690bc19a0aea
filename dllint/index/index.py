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
from dllint.index.project import Project, Target
from dllint.index.reads import TEXT
from dllint.index.summaries import LOCAL, Summary, summary_of
from dllint.index.vocabulary import Topic, Vocabulary
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node, spelling

# The most calls and assignments that a short function has.
_SHORT = 25
_CONSTRUCTORS = ("__init__", "__post_init__")


class Index:
    """An answer is worked out at first need, and notes what it rests on in the project's `reads`."""

    def __init__(self, project: Project, vocabulary: Vocabulary) -> None:
        self.project = project
        self.vocabulary = vocabulary
        # Each other name that the project gives to words of the vocabulary, with those words.
        self.aliases: Mapping[str, Sequence[str]] = {}
        self._remembered = project.remembered
        self._words: dict[Topic, tuple[frozenset[str], set[str]]] = {}
        self._spelt: dict[tuple[Module, int], dict[Definition, None]] = {}
        self._held: dict[Module, set[str]] = {}

    def summary(self, definition: Definition) -> Summary:
        self.project.note_text(definition)
        summaries = self.project.module_of(definition).summaries
        return summaries.get(definition) or summaries.setdefault(definition, summary_of(definition))

    def words(self, definition: Definition) -> frozenset[str]:
        """The words of a definition. A class has those of its members too."""
        parts = [definition]
        for part in parts:
            self.project.note_text(part)
            parts += part.members
        return definition.words

    def resolve(self, module: Module, dotted: str) -> Target | None:
        return self._remembered((module, dotted), lambda: self._resolve(module, dotted))

    def library_name(self, node: Node) -> str:
        """What a dotted name means if it is a library's, such as `torch.zeros` for `tc.zeros`."""
        target = self.resolve(self.project.module_of(node.definition), spelling(node))
        return target if isinstance(target, str) else ""

    def ancestry(self, cls: Definition) -> list[Definition | str]:
        """The class and its bases. A base that cannot be found is its bare name."""
        return self._remembered(("ancestry", cls), lambda: self._ancestry(cls))

    def method(self, cls: Definition, name: str) -> list[Definition]:
        """The class's own method of this name, and each that it inherits."""
        return self._remembered((cls, name), lambda: self._method(cls, name))

    def _method(self, cls: Definition, name: str) -> list[Definition]:
        classes = (base for base in self.ancestry(cls) if isinstance(base, Definition))
        return [member for base in classes for member in base.members if member.name == name]

    def topic_of(self, target: Target | None) -> Topic:
        """What calling a library's name, or one of the project's classes, is about."""
        if isinstance(target, str):
            known = self.vocabulary.names.get(target)
            if known is None and self.project.may_be_installed(target):
                return self._remembered(("topic", target), lambda: topic_of_installed(self, target))
            return known or Topic.NONE
        if not isinstance(target, Definition):
            return Topic.NONE
        return self._remembered(("topic", target), lambda: self._topic_of_definition(target))

    def _topic_of_definition(self, target: Definition) -> Topic:
        bases = self.ancestry(target) if target.kind == "class" else [target]
        names = (base if isinstance(base, str) else self.taught_name(base) for base in bases)
        return Topic(_union(map(self.topic_of, names)))

    def taught_name(self, definition: Definition) -> str | None:
        """The name from the settings that means this definition."""
        if not self.vocabulary.taught:
            return None
        path = definition.document.path.removesuffix(".py").removesuffix(os.sep + "__init__")
        dotted = f"{path.replace(os.sep, '.')}.{definition.qualified_name}"
        return next((name for name in sorted(self.vocabulary.taught) if dotted.endswith(f".{name}")), None)

    def topics(self, definition: Definition) -> Topic:
        """What the definition itself is about."""
        return self._remembered(definition, lambda: self._topics(definition))

    def topics_of_words(self, module: Module, words: Iterable[str]) -> Topic:
        """What the words of a nested function, which is no definition, can be about."""
        vocabulary, found = self.vocabulary, Topic.NONE
        for word in words:
            found |= self.topic_of(self.resolve(module, word)) | self._by_last_word.get(word, Topic.NONE)
            found |= vocabulary.methods.get(word, Topic.NONE) | vocabulary.members.get(word, Topic.NONE)
        return found

    def reaches(self, definition: Definition, topics: Topic) -> bool:
        """Whether the definition, or any of the project's code that it names, is about one of the topics."""
        key, alike = (definition, int(topics)), list[Definition]()
        answer = self._remembered(key, lambda: self._reaches(definition, topics, alike))
        if alike:
            self.project.remember_too(key, ((other, int(topics)) for other in alike))
        return answer

    def is_short(self, function: Definition) -> bool:
        """Whether a function is short, with all that it names.

        Such code may work out a count, a flag or a name, and costs little.
        """
        return self._remembered(("short", function), lambda: self._is_short(function))

    def _is_short(self, function: Definition) -> bool:
        definitions, size = [function], 0
        for definition in definitions:
            size += self.summary(definition).size
            if size > _SHORT:
                return False
            definitions += [found for found in self._onward(definition) if found not in definitions]
        return True

    def gives(self, function: Definition, topics: Topic) -> bool:
        """Whether a function may return something of these topics, or a project's object or function."""
        return self._remembered(
            ("gives", function, int(topics)),
            lambda: self._makes([(function, self.summary(function).returned)], topics),
        )

    def keeps(self, cls: Definition | None, function: Definition, topics: Topic) -> bool:
        """Like `gives`, for what a function, or a method that it calls, stores in an object or a global."""
        definitions = self.dispatched(cls, function) if cls else [function]
        return self._remembered(
            ("keeps", cls, function, int(topics)),
            lambda: self._makes(
                [(definition, self.summary(definition).stored) for definition in definitions], topics
            ),
        )

    def _makes(self, pending: list[tuple[Definition, tuple[str, ...]]], topics: Topic) -> bool:
        """`pending` has the names that go into a value, with the definition that spells them."""
        seen = set[Definition]()
        for definition, chains in pending:
            module, summary = self.project.module_of(definition), self.summary(definition)
            if LOCAL in chains:
                return True
            for chain in chains:
                first, _, last = chain.rpartition(".")
                target = self.resolve(module, chain) if module.may_bind(chain.partition(".")[0]) else None
                if (self.topic_of(target) | self.vocabulary.methods.get(last, Topic.NONE)) & topics:
                    return True
                makers = [target] if isinstance(target, Definition) else []
                if definition.parent and first in ("", *summary.parameters[:1]) and "." in chain:
                    makers = self.method(definition.parent, last)
                for maker in makers:
                    is_passed_on = maker.kind == "def" and maker is target and chain not in summary.calls
                    if maker.kind == "class" or is_passed_on:
                        return True
                    if maker not in seen:
                        seen.add(maker)
                        made = self.summary(maker)
                        pending.append(
                            (maker, made.returned if maker.name else tuple(sorted(made.calls | made.reads)))
                        )
        return False

    def may_lead_to(self, definitions: Iterable[Definition], topics: Topic) -> bool:
        """Like `reaches`, where any method of a class that is named may come to be called."""
        pending = list(definitions)
        seen = set(pending)
        for current in pending:
            if current.kind == "class":
                bases = (base for base in self.ancestry(current) if isinstance(base, Definition))
                onward = [*current.members, *bases]
            elif self.topics(current) & topics:
                return True
            else:
                onward = self._named(current)
            pending += [found for found in onward if found not in seen]
            seen.update(onward)
        return False

    def reaches_on(self, cls: Definition | None, method: Definition, topics: Topic) -> bool:
        """Like `reaches`, for a method that runs on an instance of `cls`, whose overrides it may call."""
        if cls is None or cls is method.parent:
            return self.reaches(method, topics)
        return any(self.reaches(definition, topics) for definition in self.dispatched(cls, method))

    def dispatched(self, cls: Definition, method: Definition) -> list[Definition]:
        """The method, and all that it may call on its own object if that is an instance of `cls`."""
        return self._remembered((cls, method), lambda: self._dispatched(cls, method))

    def about(self, module: Module, topics: Topic) -> Iterator[Definition]:
        """The module's definitions that themselves use a library's name of these topics."""
        return (
            definition for definition in self.spelling(module, topics) if self.is_about(definition, topics)
        )

    def spelling(self, module: Module, topics: Topic) -> Iterator[Definition]:
        """The module's definitions that have a word of these topics, whatever it means there."""
        self.project.note(TEXT + module.path)
        return iter(self._spelling(module, topics))

    def is_about(self, definition: Definition, topics: Topic) -> bool:
        """Whether a definition uses a library's name of these topics. This is far cheaper than `topics`."""
        if not self._spells(definition, topics):
            return False
        return any(self.naming(definition, topics)) or bool(
            self._topics_of_members(self.summary(definition)) & topics
        )

    def naming(self, definition: Definition, topics: Topic) -> Iterator[str]:
        """The definition's dotted names that are a library's, and about one of the topics."""
        if self._spells(definition, topics):
            for chain, target in self._targets(definition, self._words_of(topics)[0]):
                if self._topic_of_use(self.summary(definition), chain, target) & topics:
                    yield chain

    def uses(self, module: Module, words: Collection[str]) -> Iterator[tuple[Definition, Definition]]:
        """Each definition that the module names with one of the words, paired with the code that names it.

        A class names its bases.
        """
        wanted = set(words)
        for user in self.mentioning(module, words):
            summary = self.summary(user)
            chains = summary.bases if user.kind == "class" else summary.calls | summary.reads
            named = sorted(chain for chain in chains if not wanted.isdisjoint(chain.split(".")))
            targets = dict.fromkeys(self.resolve(module, chain) for chain in named)
            yield from ((found, user) for found in targets if isinstance(found, Definition) and found.name)

    def users(self, definition: Definition) -> list[Definition]:
        """The code in the whole project that names a definition, under any alias."""
        project = self.project
        words = project.names_for(definition.name)
        paths = sorted({path for word in words for path in project.search(word)})
        uses = (
            use for module in filter(None, map(project.module, paths)) for use in self.uses(module, words)
        )
        return [user for target, user in uses if target is definition]

    def mentioning(self, module: Module, words: Iterable[str]) -> list[Definition]:
        """The module's innermost definitions whose code has one of the words. Imports are left out."""
        self.project.note(TEXT + module.path)
        return _mentioning(module, words, ())

    def _spells(self, definition: Definition, topics: Topic) -> bool:
        self.project.note_text(definition)
        return definition in self._spelling(self.project.module_of(definition), topics)

    def _spelling(self, module: Module, topics: Topic) -> dict[Definition, None]:
        key = (module, int(topics))
        if key not in self._spelt:
            if module not in self._held:
                self._held[module] = self.project.files[module.path].held(self._words_of(~Topic.NONE)[0])
            words, only_called = self._words_of(topics)
            self._spelt[key] = dict.fromkeys(_mentioning(module, self._held[module] & words, only_called))
        return self._spelt[key]

    def _words_of(self, topics: Topic) -> tuple[frozenset[str], set[str]]:
        """The words of some topics, with their aliases; and the words that count only where called."""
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
        may_be_bound = module.may_bind(dotted.partition(".")[0])
        found = self.project.names.lookup(module, dotted, set()) if may_be_bound else None
        return found or (f"builtins.{dotted}" if hasattr(builtins, dotted) else None)

    def _ancestry(self, cls: Definition) -> list[Definition | str]:
        found: dict[Definition | str, None] = {cls: None}
        pending = [cls]
        for member in pending:
            module = self.project.module_of(member)
            for name in self.summary(member).bases:
                base = self.resolve(module, name)
                if base is member:
                    binding = module.imported.get(name)
                    base = self.project.names.imported(module, binding, set()) if binding else None
                known = (
                    base if isinstance(base, str) or (isinstance(base, Definition) and base.name) else name
                )
                if isinstance(known, Definition) and known not in found:
                    pending.append(known)
                found[known] = None
        return list(found)

    def _targets(
        self, definition: Definition, words: Collection[str] | None = None
    ) -> Iterator[tuple[str, Target]]:
        """What a definition's dotted names mean. With `words`, only the names that end in one of those."""
        module = self.project.module_of(definition)
        summary = self.summary(definition)
        for chain in summary.calls | summary.reads:
            is_wanted = words is None or chain.rpartition(".")[2] in words
            if (
                is_wanted
                and module.may_bind(chain.partition(".")[0])
                and (target := self.resolve(module, chain))
            ):
                yield chain, target

    def _topics(self, definition: Definition) -> Topic:
        summary = self.summary(definition)
        topics = _union(
            self._topic_of_use(summary, chain, target) for chain, target in self._targets(definition)
        )
        if summary.stores:
            topics |= int(Topic.STORE)
        if summary.makes_local:
            topics |= int(Topic.UNPICKLABLE)
        return Topic(topics | self._topics_of_members(summary))

    def _topic_of_use(self, summary: Summary, chain: str, target: Target) -> int:
        """`torch.Tensor` makes a tensor only where it is called."""
        topic = int(self.topic_of(target))
        return topic if chain in summary.calls else topic & ~int(Topic.TENSOR)

    def _topics_of_members(self, summary: Summary) -> int:
        methods, members = self.vocabulary.methods, self.vocabulary.members
        called = _union(methods[name] for name in methods.keys() & summary.methods)
        return called | _union(members[name] for name in members.keys() & summary.members)

    def _named(self, definition: Definition) -> list[Definition]:
        """The project's definitions and globals that a definition names."""
        return self._remembered(
            ("named", definition),
            lambda: sorted(
                {found for _, found in self._targets(definition) if isinstance(found, Definition)},
                key=in_order,
            ),
        )

    def _onward(self, definition: Definition) -> list[Definition]:
        """The definitions that may run if this one does."""
        return self._remembered(("onward", definition), lambda: self._find_onward(definition))

    def _find_onward(self, definition: Definition) -> list[Definition]:
        onward: list[Definition] = []
        called = self.summary(definition).methods.union(_CONSTRUCTORS)
        for target in self._named(definition):
            if target.kind == "class":
                classes = (base for base in self.ancestry(target) if isinstance(base, Definition))
                onward += [member for base in classes for member in base.members if member.name in called]
            else:
                onward.append(target)
        if definition.parent is not None:
            own_calls = self.summary(definition).own_calls
            onward += [method for name in own_calls for method in self.method(definition.parent, name)]
        return sorted(set(onward), key=in_order)

    def _dispatched(self, cls: Definition, method: Definition) -> list[Definition]:
        definitions, names = [method], set[str]()
        for definition in definitions:
            for name in self.summary(definition).own_calls:
                if name not in names:
                    names.add(name)
                    definitions += [found for found in self.method(cls, name) if found is not method]
        return definitions

    def _reaches(self, definition: Definition, topics: Topic, alike: list[Definition]) -> bool:
        """`alike` gets the definitions that turn out to have the same answer, so a chain is walked once."""
        pending = [definition]
        came_from: dict[Definition, Definition | None] = {definition: None}
        for current in pending:
            known = self.project.recalled((current, int(topics)))
            if known or (known is None and self.topics(current) & topics):
                while (earlier := came_from[current]) is not None:
                    alike.append(current := earlier)
                return True
            if known is None:
                fresh = [found for found in self._onward(current) if found not in came_from]
                came_from.update(dict.fromkeys(fresh, current))
                pending += fresh
        alike += pending
        return False


def in_order(definition: Definition) -> tuple[str, int]:
    return definition.document.path, definition.start


def _union(topics: Iterable[int]) -> int:
    return reduce(or_, map(int, topics), 0)


def _mentioning(module: Module, words: Iterable[str], only_called: Collection[str]) -> list[Definition]:
    definitions = {
        definition for word in words for definition in _definitions_with(module, word, word in only_called)
    }
    return [definition for definition in sorted(definitions, key=in_order) if not is_plain_import(definition)]


def _definitions_with(module: Module, word: str, is_called: bool) -> Iterator[Definition]:
    masked, position, pattern = module.document.masked, 0, _pattern(word, is_called)
    while found := pattern.search(masked, position):
        position = found.end()
        if definition := module.definition_at(found.start()):
            yield definition
            position = position if definition.members else max(position, definition.end)


@lru_cache(maxsize=4096)
def _pattern(word: str, is_called: bool) -> re.Pattern[str]:
    # With the word first, the search is for a literal.
    literal = re.escape(word)
    return re.compile(rf"{literal}(?<!\w{literal})" + (r"\s*\(" if is_called else r"\b"))
