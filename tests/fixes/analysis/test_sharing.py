"""Fixes share parsed files and searches, and read only so much. Neither may make an answer stale."""

from dllint.fixes.analysis.module import ModuleCache
from dllint.source.document import Document

from ..main_guard.test_repeatable import missing_guard, script
from ..tools import save, session

LONG_FUNCTION = "def unused():\n    return '{}'\n"
TOO_LONG = "a" * 750_000


def reasons(using, folder):
    return {found.location.path: found.fix_withheld for found in using.analyse([str(folder)]).findings}


def test_the_modules_that_were_used_longest_ago_make_room():
    first, second, third = (Document(f"{name}.py", f"{name} = 1\n") for name in "abc")
    recent = ModuleCache(2 * len(first.code))
    kept, dropped = recent.module_of(first), recent.module_of(second)
    recent.module_of(first)
    recent.module_of(third)
    assert recent.module_of(first) is kept
    assert recent.module_of(second) is not dropped


def test_a_module_larger_than_the_room_is_kept_until_the_next():
    large, recent = Document("a.py", "a = 1\n"), ModuleCache(1)
    kept = recent.module_of(large)
    assert recent.module_of(large) is kept
    recent.module_of(Document("b.py", "b = 1\n"))
    assert recent.module_of(large) is not kept


def test_a_guard_is_withheld_when_the_importers_are_too_long(tmp_path):
    path = script(tmp_path, "x = 1")
    save(tmp_path, "import train\n" + LONG_FUNCTION.format(""), "user.py")
    assert missing_guard(path).fix
    save(tmp_path, "import train\n" + LONG_FUNCTION.format(TOO_LONG), "user.py")
    assert missing_guard(path).fix_withheld == "the proof would read too much of the project"


def test_a_guard_is_offered_once_an_imported_function_is_short_enough(tmp_path):
    using = session()
    path = script(tmp_path, "x = 1", LONG_FUNCTION.format(TOO_LONG))
    assert reasons(using, tmp_path) == {str(path): "it imports too much of the project to check"}
    save(tmp_path, LONG_FUNCTION.format(""), "other.py")
    assert reasons(using, tmp_path) == {str(path): None}


def test_an_edit_reaches_each_fix_that_shared_a_search_of_it(tmp_path):
    using, mention = session(), "def unused():\n    return '__main__'"
    first = script(tmp_path, "x = 1", mention)
    second = save(tmp_path, first.read_text(), "again.py")
    assert reasons(using, tmp_path) == {str(first): None, str(second): None}
    save(tmp_path, mention.replace("'__main__'", "sys.modules['__main__']"), "other.py")
    assert [reason.endswith("`__main__`") for reason in reasons(using, tmp_path).values()] == [True, True]
