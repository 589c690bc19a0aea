// The packaged extension in a real editor, with a real dllint. scripts/test-editor runs these.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { openEditor } from "./editor";
import { notebook, Sandbox, toolPath } from "./sandbox";
import { eventually } from "./workbench";

const IMPORT = "from torch.utils.data import DataLoader";
const LAMBDA = "loader = DataLoader([1, 2], num_workers=2, collate_fn=lambda batch: batch[::-1])";
const IN_TRAIN = ["LDR101@30", "LDR401@51"];
const IN_BIRDSONG = ["LDR103@8", "LDR201@29", "LDR301@15"];
const IN_DEMO = [...IN_TRAIN, ...IN_BIRDSONG];
const OPEN_FILES_ONLY = { "dllint.diagnosticMode": "openFilesOnly" };
const PYTHON = join(dirname(toolPath("DLLINT")), "python");
// A workspace's own dllint, which notes its process and its arguments, and then is the real one.
const OWN_PROGRAM = {
  ".vscode/settings.json": JSON.stringify({ "dllint.path": "${workspaceFolder}/tools/dllint" }),
  "tools/dllint": `#!/bin/sh\necho "$$ $*" >> "$(dirname "$0")/calls"\nexec "${toolPath("DLLINT")}" "$@"\n`,
};
const MODULE_NAMED_DLLINT = { "dllint.py": "open(__file__ + '.imported', 'w').close()\n" };

function serversStarted(sandbox: Sandbox): number[] {
  return [...sandbox.read("tools/calls").matchAll(/^(\d+) server$/gm)].map((match) => Number(match[1]));
}

test("a Python file: findings, hover, a quick fix and fix-all", async (t) => {
  const sandbox = new Sandbox();
  const editor = await openEditor(t, sandbox);
  await editor.showProblems();
  await editor.open("train.py");
  await editor.expectProblems(...IN_DEMO);

  await editor.goToProblem("LDR101");
  const hover = await editor.hover();
  await hover.getByRole("heading", { name: "unpicklable-collate-fn (LDR101)" }).waitFor();
  assert.match(await hover.innerText(), /Pickle stores a function by name/);
  await editor.page.screenshot({ path: "build/demo.png" });
  await editor.page.keyboard.press("Escape");

  await editor.goToProblem("LDR401");
  await editor.quickFix("Move it with");
  await editor.expectProblems("LDR101@30", ...IN_BIRDSONG);
  await editor.run("dllint: Fix All in This File");
  await editor.expectProblems(...IN_BIRDSONG);
  await editor.save();
  assert.match(sandbox.read("train.py"), /model\(clip\.to\(/);
  assert.doesNotMatch(sandbox.read("train.py"), /lambda/);
  await editor.run("dllint: Fix All in This File");
  await editor.notification("has no fix").waitFor();
});

test("a notebook: an edit in a cell, hover, a quick fix and fix-all", async (t) => {
  const sandbox = new Sandbox({
    "explore.ipynb": notebook("# Birds", IMPORT, "loader = DataLoader([1, 2])"),
  });
  const editor = await openEditor(t, sandbox, {
    settings: { ...OPEN_FILES_ONLY, "dllint.settings": { "unsafe-fixes": true } },
  });
  const { keyboard } = editor.page;
  const typeArgument = async (text: string) => {
    await editor.page.locator(".notebook-editor .view-line", { hasText: "[1," }).click();
    await keyboard.press("End");
    await keyboard.press("ArrowLeft");
    await keyboard.type(text);
  };
  await editor.showProblems();
  await editor.open("explore.ipynb");

  await typeArgument(", batchsize=2");
  await editor.expectProblems("LDR501@1");
  await editor.goToProblem("LDR501");
  await (await editor.hover()).getByRole("heading", { name: "(LDR501)" }).waitFor();
  await keyboard.press("Escape");
  await editor.goToProblem("LDR501");
  await editor.quickFix("batch_size");
  await editor.expectProblems();

  await typeArgument(", shufle=True");
  await editor.expectProblems("LDR501@1");
  await editor.run("dllint: Fix All in This File");
  await editor.expectProblems();
  await editor.save();
  const { cells } = JSON.parse(sandbox.read("explore.ipynb"));
  assert.deepEqual(cells[2].source, ["loader = DataLoader([1, 2], batch_size=2, shuffle=True)"]);
});

test("fix-all on save, in a file and in a notebook", async (t) => {
  const sandbox = new Sandbox({ "explore.ipynb": notebook(IMPORT, "DataLoader([1], batchsize=2)") });
  const settings = {
    ...OPEN_FILES_ONLY,
    "editor.codeActionsOnSave": { "source.fixAll.dllint": "explicit" },
    "notebook.codeActionsOnSave": { "notebook.source.fixAll.dllint": "explicit" },
    "dllint.settings": { "unsafe-fixes": true },
  };
  const editor = await openEditor(t, sandbox, { settings });
  await editor.showProblems();
  for (const [name, problems, mended] of [
    ["train.py", IN_TRAIN, /collate_fn=_collate/],
    ["explore.ipynb", ["LDR501@1"], /batch_size=2/],
  ] as const) {
    await editor.open(name);
    await editor.expectProblems(...problems);
    await editor.run("File: Save");
    await editor.expectProblems();
    await eventually(() => assert.match(sandbox.read(name), mended));
  }
});

test("config files, and settings that change", async (t) => {
  const reader = (module: string, call: string, name: string) =>
    `import ${module}\n${IMPORT}\n\nDataLoader([1], **${module}.${call}(open("${name}", "rb")))\n`;
  const sandbox = new Sandbox({
    "first.py": reader("yaml", "safe_load", "loader.yaml"),
    "loader.yaml": "persistent_workers: true\n",
    "second.py": reader("json", "load", "loader.json"),
    "loader.json": '{\n  "persistent_workers": true\n}\n',
    "third.py": reader("tomllib", "load", "loader.toml"),
    "loader.toml": "\n\npersistent_workers = true\n",
  });
  const editor = await openEditor(t, sandbox, {
    settings: { ...OPEN_FILES_ONLY, "workbench.editor.enablePreview": false },
  });
  await editor.showProblems();
  for (const name of ["loader.json", "loader.toml", "loader.yaml"]) {
    await editor.open(name);
  }
  await editor.expectProblems("LDR502@1", "LDR502@2", "LDR502@3");
  await editor.goToProblem("[Ln 1,");
  await editor.quickFix("suppress for this line");
  await editor.expectProblems("LDR502@2", "LDR502@3");

  sandbox.write({
    ".vscode/settings.json": JSON.stringify({ "dllint.settings": { ignore: ["LDR401", "LDR5"] } }),
  });
  await editor.open("train.py");
  await editor.expectProblems("LDR101@30");

  sandbox.write({ "pyproject.toml": '[tool.dllint]\n"[here](command:dllint.restart)" = 1\n' });
  const message = editor.notification("unknown setting");
  assert.match(await message.innerText(), /\[here\].?\(command:dllint\.restart\)/);
  assert.equal(await message.locator(".notification-list-item-message a").count(), 0);
});

test("the commands that restart and list loaders", async (t) => {
  const sandbox = new Sandbox({
    ...OWN_PROGRAM,
    "$(bug).py": `${IMPORT}\n"😀"; DataLoader([1])\n`,
    "explore.ipynb": notebook("# Birds", IMPORT, `size = 2\n${LAMBDA}`),
  });
  const editor = await openEditor(t, sandbox, { settings: OPEN_FILES_ONLY });
  await editor.showProblems();
  await editor.open("train.py");
  await editor.expectProblems(...IN_TRAIN);
  const [first, ...others] = serversStarted(sandbox);
  assert.ok(first && others.length === 0);
  await editor.run("dllint: Restart Server");
  await eventually(() => assert.equal(serversStarted(sandbox).length, 2));
  await eventually(() => assert.throws(() => process.kill(first, 0), { code: "ESRCH" }));
  await editor.expectProblems(...IN_TRAIN);

  const choose = async (place: string) => {
    await editor.run("dllint: List Loaders");
    const row = editor.choices().filter({ hasText: place });
    await row.waitFor();
    const rows = await editor.choices().allTextContents();
    await row.click();
    return rows.map((text) => text.replaceAll("\u200b", "").trim());
  };
  const rows = await choose("train.py:25");
  assert.equal(rows.length, 4);
  assert.match(rows.join("\n"), /^\$\(bug\)\.py:2\s*no problem found/m);
  assert.match(rows.join("\n"), /^train\.py:25\s*fails \(LDR101, LDR103\).*dataset: Recordings/m);
  await editor.expectCursor(25, 20);
  await choose("(bug).py:2");
  await editor.expectCursor(2, 6);
  await choose("explore.ipynb:cell 3:2");
  await editor.page.locator(".statusbar-item", { hasText: "Cell 3 of 3" }).waitFor();
  await editor.page.locator(".notebook-editor .monaco-editor.focused", { hasText: "collate_fn" }).waitFor();
});

for (const isForced of [false, true]) {
  test(`nothing starts before the workspace is trusted${isForced ? ", even if forced on" : ""}`, async (t) => {
    const sandbox = new Sandbox(OWN_PROGRAM);
    const forced = { "extensions.supportUntrustedWorkspaces": { "dllint.dllint": { supported: true } } };
    const editor = await openEditor(t, sandbox, { asksForTrust: true, settings: isForced ? forced : {} });
    await editor.showProblems();
    await editor.open("train.py");
    await editor.page.locator(".statusbar-item", { hasText: "Restricted Mode" }).waitFor();
    if (isForced) {
      await editor.run("dllint: List Loaders");
      await editor.notification("dllint does not run until you trust").waitFor();
    } else {
      await editor.run("Extensions: Show Extensions Unsupported By Workspace");
      const disabled = editor.page.locator(".pane", { hasText: "Disabled in Restricted Mode" });
      await disabled.locator(".extension-list-item", { hasText: "dllint" }).waitFor();
    }
    await editor.expectProblems();
    assert.equal(sandbox.has("tools/calls"), false);

    await editor.run("Workspaces: Manage Workspace Trust");
    await editor.page
      .getByRole("button", { name: /^Trust/ })
      .first()
      .click();
    await eventually(() => assert.equal(serversStarted(sandbox).length, 1));
    await editor.page.keyboard.press("Escape");
    await editor.open("train.py");
    await editor.expectProblems(...IN_DEMO);
  });
}

test("a missing dllint and a wrong setting are explained, and can be put right", async (t) => {
  const sandbox = new Sandbox({ "tools/dllint": OWN_PROGRAM["tools/dllint"] });
  const setPath = (path: string) =>
    sandbox.write({ ".vscode/settings.json": JSON.stringify({ "dllint.path": path }) });
  // A relative entry leads into the workspace, and is passed over.
  const PATH = `tools:${sandbox.path({ withDllint: false })}`;
  const editor = await openEditor(t, sandbox, { environment: { PATH } });
  await editor.showProblems();
  await editor.open("train.py");
  assert.match(
    await editor.notification("was not found on PATH").innerText(),
    /pip install path\/to\/dllint/,
  );
  assert.equal(sandbox.has("tools/calls"), false);

  setPath("~/nowhere");
  await editor.notification(`names ${sandbox.home}/nowhere, which does not exist`).waitFor();
  setPath(PYTHON);
  await editor.notification("does not print dllint's version").waitFor();
  // VS Code closes a notification a moment after it is told to.
  await editor.notification("which does not exist").waitFor({ state: "detached" });
  assert.equal(await editor.notification("Try Again").count(), 1);
  setPath("dllint");
  await editor.notification("names dllint, which is not on PATH").waitFor();
  setPath("tools/dllint");
  await editor.expectProblems(...IN_DEMO);
  assert.equal(await editor.notification("dllint").count(), 0);
});

for (const [page, file] of [
  ["Workspace", ".vscode/settings.json"],
  ["Remote", "../../code-server/Machine/settings.json"],
] as const) {
  test(`a wrong path leads to the ${page} settings, where a plain name mends it`, async (t) => {
    const sandbox = new Sandbox({ [file]: JSON.stringify({ "dllint.path": "/nowhere/dllint" }) });
    const editor = await openEditor(t, sandbox);
    await editor.showProblems();
    const error = editor.notification("which does not exist");
    await editor.status("dllint is not running").waitFor();
    await error.getByText("Open Settings").click();

    const field = editor.page.locator('.settings-editor [data-key="dllint.path"] input');
    assert.equal(await field.inputValue(), "/nowhere/dllint");
    await field.fill("dllint");
    await field.press("Tab");
    await editor.expectProblems(...IN_DEMO);
    assert.match(sandbox.read(file), /"dllint.path": ?"dllint"/);
    assert.equal(await error.count(), 0);
    assert.equal(await editor.status("dllint is not running").count(), 0);
  });
}

test("the whole workspace has its findings, or by a setting only the open files", async (t) => {
  const sandbox = new Sandbox({ ...OWN_PROGRAM, "explore.ipynb": notebook(IMPORT, `size = 2\n${LAMBDA}`) });
  const setMode = (mode: string) => {
    const settings = { ...JSON.parse(sandbox.read(".vscode/settings.json")), "dllint.diagnosticMode": mode };
    sandbox.write({ ".vscode/settings.json": JSON.stringify(settings) });
  };
  const editor = await openEditor(t, sandbox);
  await editor.showProblems();
  await editor.expectProblems(...IN_DEMO, "LDR101@1");
  await editor.open("train.py");

  setMode("openFilesOnly");
  await editor.expectProblems(...IN_TRAIN);
  setMode("workspace");
  await editor.expectProblems(...IN_DEMO, "LDR101@1");
  assert.equal(serversStarted(sandbox).length, 1);

  await editor.problem("cell 2, line 2").dblclick();
  await editor.expectProblems(...IN_DEMO, "LDR101@2");
});

test("closing an edited file without saving brings back the findings of the saved one", async (t) => {
  const editor = await openEditor(t, new Sandbox());
  const { keyboard } = editor.page;
  await editor.showProblems();
  await editor.expectProblems(...IN_DEMO);
  for (const _ of ["once", "and after opening it again"]) {
    await editor.goToProblem("LDR101");
    await keyboard.press("ArrowUp");
    await keyboard.press("Home");
    await keyboard.type("# ");
    // Without workers, the file handle in store.py does no harm either.
    await editor.expectProblems("LDR201@29", "LDR301@15", "LDR401@51");
    await editor.run("View: Close Editor");
    await editor.page.getByRole("button", { name: "Don't Save" }).click();
    await editor.expectProblems(...IN_DEMO);
    assert.equal(await editor.notification("").count(), 0);
  }
});

test("the findings follow a folder that is renamed, moved or deleted", async (t) => {
  const sandbox = new Sandbox({ "extra/probe.py": `${IMPORT}\n${LAMBDA}\n` });
  const at = (name: string) => join(sandbox.workspace, name);
  const editor = await openEditor(t, sandbox);
  const expectProbeIn = async (folder: string) => {
    await editor.problem(`${folder}/probe.py`).waitFor();
    await editor.expectProblems(...IN_DEMO, "LDR101@2");
  };
  await editor.showProblems();
  await expectProbeIn("extra");

  await editor.page.locator(".explorer-item", { hasText: "extra" }).click();
  await editor.page.keyboard.press("F2");
  await editor.page.locator(".explorer-item input").fill("renamed");
  await editor.page.keyboard.press("Enter");
  await expectProbeIn("renamed");
  // Its tab stays open when the file is moved from outside.
  await editor.goToProblem("probe.py");
  await (await editor.hover()).getByRole("heading", { name: "(LDR101)" }).waitFor();
  renameSync(at("renamed"), at("birdsong/moved"));
  await expectProbeIn("birdsong/moved");
  renameSync(at("birdsong"), at("../birdsong"));
  await editor.expectProblems("LDR101@30");
  renameSync(at("../birdsong"), at("birdsong"));
  await expectProbeIn("birdsong/moved");
  rmSync(at("birdsong/moved"), { recursive: true });
  await editor.expectProblems(...IN_DEMO);
});

test("fix-all waits for a server that is starting", async (t) => {
  const held = `until [ "$1" != server ] || [ -e go ]; do sleep 0.1; done`;
  const sandbox = new Sandbox({
    ...OWN_PROGRAM,
    "tools/dllint": `#!/bin/sh\n${held}\nexec "${toolPath("DLLINT")}" "$@"\n`,
  });
  const editor = await openEditor(t, sandbox);
  await editor.open("train.py");
  await editor.run("dllint: Fix All in This File");
  await editor.status("waiting for the server").waitFor();
  sandbox.write({ go: "" });
  await editor.save();
  assert.match(sandbox.read("train.py"), /collate_fn=_collate/);
  assert.equal(await editor.notification("").count(), 0);
});

test("a server that crashes is started again, and fix-all starts one that was given up", async (t) => {
  const sandbox = new Sandbox(OWN_PROGRAM);
  const editor = await openEditor(t, sandbox);
  await editor.showProblems();
  await editor.open("train.py");
  for (const count of [1, 2]) {
    await eventually(() => assert.equal(serversStarted(sandbox).length, count));
    await editor.expectProblems(...IN_DEMO);
    process.kill(serversStarted(sandbox).at(-1) ?? assert.fail(), "SIGKILL");
  }
  await editor.notification("keeps crashing").waitFor();
  await editor.expectProblems();
  await editor.run("dllint: Fix All in This File");
  await editor.expectProblems("LDR401@55", ...IN_BIRDSONG);
  assert.equal(await editor.notification("").count(), 0);
});

test("fix-all says why it cannot, and works once that is mended", async (t) => {
  const sandbox = new Sandbox({ ".vscode/settings.json": OWN_PROGRAM[".vscode/settings.json"] });
  const editor = await openEditor(t, sandbox);
  // VS Code holds back a notification that follows three others within a second.
  const expectRefusal = (reason: string) =>
    eventually(async () => {
      await editor.run("dllint: Fix All in This File");
      const refusal = editor.notification("could not fix this file").filter({ hasText: reason });
      await refusal.waitFor({ timeout: 10_000 });
    });
  await editor.open("train.py");
  await expectRefusal("tools/dllint, which does not exist");

  sandbox.write({ "tools/dllint": `#!/bin/sh\n[ "$1" != server ] && exec "${toolPath("DLLINT")}" "$@"\n` });
  await expectRefusal("failed as it started");
  await editor.status("dllint is not running").waitFor();

  sandbox.write({ ...OWN_PROGRAM, "pyproject.toml": "[tool.dllint]\nselct = []\n" });
  await expectRefusal("unknown setting `selct`");
  assert.equal(await editor.status("dllint is not running").count(), 0);

  sandbox.write({ "pyproject.toml": "" });
  await editor.run("File: Save");
  await editor.run("dllint: Fix All in This File");
  await editor.save();
  assert.match(sandbox.read("train.py"), /collate_fn=_collate/);
});

test("a module of the workspace that is named dllint is not imported", async (t) => {
  const sandbox = new Sandbox({
    ...MODULE_NAMED_DLLINT,
    ".vscode/settings.json": OWN_PROGRAM[".vscode/settings.json"],
    "tools/dllint": `#!/bin/sh\nexec "${PYTHON}" -m dllint "$@"\n`,
  });
  const editor = await openEditor(t, sandbox, { environment: { PYTHONPATH: ".:" } });
  await editor.showProblems();
  await editor.open("train.py");
  await editor.expectProblems(...IN_DEMO);
  await editor.run("dllint: List Loaders");
  await editor.choices().filter({ hasText: "train.py:25" }).waitFor();
  assert.equal(sandbox.has("dllint.py.imported"), false);

  execFileSync("tools/dllint", { cwd: sandbox.workspace });
  assert.ok(sandbox.has("dllint.py.imported"), "outside the extension, the same program does import it");
});

const pythonExtension = process.env.PYTHON_EXTENSION;
test("the selected Python environment is used, and followed when it changes", {
  skip: !pythonExtension && "PYTHON_EXTENSION does not name the Python extension's .vsix",
}, async (t) => {
  const sandbox = new Sandbox(MODULE_NAMED_DLLINT);
  const bare = join(sandbox.home, "bare");
  execFileSync(PYTHON, ["-m", "venv", "--without-pip", bare]);
  const editor = await openEditor(t, sandbox, {
    extensions: [pythonExtension ?? ""],
    environment: { PATH: sandbox.path({ withDllint: false }) },
    settings: {
      "python.experiments.enabled": false,
      "python.languageServer": "None",
      "python.locator": "js",
    },
  });
  await editor.showProblems();
  await editor.open("train.py");
  const select = async (python: string) => {
    // Its list is redrawn as it finds environments, which can swallow a click.
    await eventually(async () => {
      await editor.run("Python: Select Interpreter");
      await editor.choices().filter({ hasText: "Enter interpreter path" }).click({ timeout: 5000 });
      await editor.choices().filter({ hasText: "Find..." }).waitFor({ timeout: 5000 });
    });
    await editor.page.locator(".quick-input-box input").fill(python);
    await editor.page.keyboard.press("Enter");
  };
  // The Python extension's own first choice would overrule an earlier one.
  await editor.page.locator(".statusbar-item", { hasText: /3\.\d+\.\d+/ }).waitFor();

  await select(join(bare, "bin", "python"));
  await editor.notification(`not found in the selected Python environment (${bare}`).waitFor();
  await select(PYTHON);
  await editor.expectProblems(...IN_DEMO);
  assert.equal(sandbox.has("dllint.py.imported"), false);
});
