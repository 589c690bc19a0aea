"""flake8, pre-commit, pytest and editors."""

import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pre_commit.clientlib import load_manifest

from .tools import DLLINT, LAMBDA, RELEASE, ROOT, environment, every_flag, needs_fork, needs_torch

FLAKE8 = RELEASE["flake8"]
PYTEST = RELEASE["pytest"]


def flake8(project, *flags):
    words = [f"--select={FLAKE8['prefix']}", "--format=%(code)s", "--jobs=1", *flags, "train.py", "typo.py"]
    return project.run(*words, program=[sys.executable, "-m", "flake8"], status=1).stdout.split()


def test_flake8_and_its_option(small):
    small.write("other.toml", 'select = ["LDR501"]')
    assert flake8(small) == ["LDR101", "LDR501"]
    assert flake8(small, f"--{FLAKE8['option']}", "other.toml") == ["LDR501"]
    small.write(".flake8", f"[flake8]\n{FLAKE8['option']} = other.toml\n")
    assert flake8(small) == ["LDR501"]


def test_flake8_is_told_of_bad_settings(small):
    small.write("dllint.toml", "no-such-setting = 1")
    assert set(flake8(small)) == {FLAKE8["failure code"]}


@pytest.mark.parametrize("name", RELEASE["pre-commit hooks"])
def test_a_pre_commit_hook(small, name):
    (hook,) = [hook for hook in load_manifest(str(ROOT / ".pre-commit-hooks.yaml")) if hook["id"] == name]
    assert set(RELEASE["pre-commit hooks"][name]) <= set(hook["types_or"])
    small.write("dllint.toml", 'exclude = ["typo.py"]')
    program, *words = shlex.split(hook["entry"])
    assert small.found(*words, "train.py", "typo.py", program=[sys.executable, "-m", program]) == {LAMBDA}


@needs_torch
@needs_fork
def test_the_pytest_plugin_and_check_loader(runnable):
    """They share one suite, since each run imports torch."""
    assert PYTEST["marker"] in runnable.read("suite.py")
    flags = ["-p", PYTEST["plugin"], *PYTEST["flags"], "--strict-markers", "--junit-xml=results.xml"]
    program = [sys.executable, "-m", "pytest"]
    done = runnable.run(*flags, "suite.py", program=program, status=1, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    tests = list(ElementTree.parse(runnable.root / "results.xml").iter("testcase"))
    outcomes = {test.get("name"): [outcome.tag for outcome in test] for test in tests}
    assert outcomes == {
        "test_iterating": ["failure"],
        "test_iterating_with_the_marker": [],
        "test_check_loader_raises": [],
        "test_check_loader_returns": [],
    }, done.stdout
    assert "LDR101" in tests[0].findtext("failure")


def test_the_settings_and_commands_of_the_extension():
    released = RELEASE["vscode"]
    manifest = json.loads((ROOT / "editors/vscode/package.json").read_text(encoding="utf-8"))
    assert f"{manifest['publisher']}.{manifest['name']}" == released["id"]
    assert set(released["commands"]) <= {item["command"] for item in manifest["contributes"]["commands"]}
    settings = manifest["contributes"]["configuration"]["properties"]
    for name, setting in released["settings"].items():
        assert setting.items() <= settings[name].items()


def send(server, method, params=None, **more):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def ask(server, method, params=None):
    send(server, method, params, id=method)
    while True:
        headers = dict(line.split(b":", 1) for line in iter(lambda: server.stdout.readline().strip(), b""))
        assert headers, "the server has ended"
        message = json.loads(server.stdout.read(int(headers[b"Content-Length"])))
        if message.get("id") == method:
            return message["result"]


def test_the_server_takes_all_its_flags(small):
    flags = every_flag("server", without=["--isolated", "--select", "--extend-select"])
    command = [
        *DLLINT,
        "server",
        *flags,
        "--start-method=spawn",
        "--select=LDR1,LDR5",
        "--extend-select=LDR002",
    ]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=small.root, env=environment(), **pipes) as server:
        pulls = {"textDocument": {"diagnostic": {}}, "workspace": {"diagnostics": {"refreshSupport": True}}}
        start = {"processId": None, "rootUri": small.root.as_uri(), "capabilities": pulls}
        start["initializationOptions"] = {"settings": {"loader-classes": ["ourlib.data.Batches"]}}
        actions = ask(server, "initialize", start)["capabilities"]["codeActionProvider"]["codeActionKinds"]
        send(server, "initialized", {})
        codes = []
        # The flags ignore the finding of the first, and only the editor's settings give that of the last.
        for name in ("train.py", "typo.py", "extra/loader_class.py"):
            document = {"uri": (small.root / name).as_uri()}
            opened = {**document, "languageId": "python", "version": 1, "text": small.read(name)}
            send(server, "textDocument/didOpen", {"textDocument": opened})
            items = ask(server, "textDocument/diagnostic", {"textDocument": document})["items"]
            codes += [(item["source"], item["code"]) for item in items]
        ask(server, "shutdown")
        send(server, "exit")
    assert (codes, server.returncode) == ([("dllint", "LDR501"), ("dllint", "LDR102")], 0)
    assert set(RELEASE["code actions"]) <= set(actions)
