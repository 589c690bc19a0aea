"""`import dllint`."""

import inspect

import pytest

import dllint

from .tools import RELEASE

API = RELEASE["python"]


def test_the_public_names(small):
    assert set(API["names"]) <= set(dllint.__all__) <= set(dir(dllint))
    assert small.run("--version", status=0).stdout == f"dllint {dllint.__version__}\n"


@pytest.mark.parametrize("name", API["functions"])
def test_a_signature(name):
    positional, keywords = API["functions"][name]["positional"], API["functions"][name]["keywords"]
    parameters = list(inspect.signature(getattr(dllint, name)).parameters.values())
    spelt = [str(item.replace(annotation=item.empty)) for item in parameters]
    count = len(positional)
    assert spelt[:count] == positional and set(keywords) <= set(spelt)
    assert {item.kind for item in parameters[:count]} == {inspect.Parameter.POSITIONAL_OR_KEYWORD}
    assert [item for item in parameters[count:] if item.default is item.empty] == []


def test_a_loader_error_is_a_runtime_error():
    assert issubclass(dllint.LoaderError, RuntimeError)


def test_a_finding(small):
    (found,) = dllint.check([small.root / "train.py"])
    assert isinstance(found, dllint.Finding)
    assert [name for name in API["Finding"] if not hasattr(found, name)] == []
    assert (found.code, found.name, found.severity) == ("LDR101", "unpicklable-collate-fn", "error")
    assert (found.path, found.cell, found.line, found.column) == (str(small.root / "train.py"), None, 5, 59)
    assert found.message and found.help and found.related[0].message and found.fix.safe


def test_paths_and_config(small, monkeypatch):
    def codes(*arguments, **keywords):
        findings = dllint.check(*arguments, **keywords)
        assert isinstance(findings, list)
        return [found.code for found in findings]

    monkeypatch.chdir(small.root)
    small.write("other.toml", 'select = ["LDR501"]')
    assert codes(".") == codes(small.root) == codes(iter(["."])) == ["LDR101", "LDR501", "LDR103"]
    assert codes(paths=["."], config={"select": ["LDR1"]}) == ["LDR101", "LDR103"]
    assert codes(".", {"start-method": "fork"}) == codes(".", {"start_method": "fork"}) == ["LDR501"]
    assert codes(".", "other.toml") == codes(".", small.root / "other.toml") == ["LDR501"]


def test_no_baseline_is_applied(recorded):
    recorded.write("dllint.toml", 'baseline = "baseline-0.1.0.json"')
    assert "LDR107" in [found.code for found in dllint.check(recorded.root / "unguarded.py")]


@pytest.mark.parametrize(("name", "config"), [("missing.py", None), ("train.py", {"no-such-setting": 1})])
def test_usage_errors(small, name, config):
    with pytest.raises(dllint.UsageError):
        dllint.check(small.root / name, config)
