// The command that lists the workspace's loaders, and goes to the chosen one.

import { resolve } from "node:path";
import {
  type LogOutputChannel,
  NotebookEditorRevealType,
  NotebookRange,
  Position,
  ProgressLocation,
  type QuickPickItem,
  Range,
  type TextDocument,
  Uri,
  window,
  workspace,
} from "vscode";
import { asText, showError } from "./messages";
import { type Program, run } from "./program";

/** An entry of `dllint loaders --output-format json`. Cells, lines and columns count from 1. */
interface Loader {
  path: string;
  cell: number | null;
  line: number;
  column: number;
  workers: string;
  dataset: string;
  collate: string;
  status: string;
  reasons: string[];
  codes: string[];
}

interface Item extends QuickPickItem {
  file: Uri;
  loader: Loader;
}

const ICONS: Record<string, string> = { ok: "$(pass)", fails: "$(error)" };

export async function listLoaders(program: Program, log: LogOutputChannel): Promise<void> {
  const folders = (workspace.workspaceFolders ?? []).filter((folder) => folder.uri.scheme === "file");
  if (folders.length === 0) {
    void window.showInformationMessage("Open a folder to list its loaders.");
    return;
  }
  const cancel = new AbortController();
  const items: Item[] = [];
  await window.withProgress(
    { location: ProgressLocation.Notification, title: "dllint is looking for loaders", cancellable: true },
    async (_, token) => {
      token.onCancellationRequested(() => cancel.abort());
      for (const folder of folders) {
        items.push(...(await itemsIn(folder.uri.fsPath, program, cancel.signal, log)));
      }
    },
  );
  if (cancel.signal.aborted) {
    return;
  }
  if (items.length === 0) {
    void window.showInformationMessage("dllint found no loaders in the saved files of this workspace.");
    return;
  }
  const chosen = await window.showQuickPick(items, {
    title: "Loaders in the saved files, and how they fare under spawn",
    matchOnDescription: true,
    matchOnDetail: true,
  });
  if (chosen) {
    await goTo(chosen);
  }
}

async function itemsIn(
  folder: string,
  program: Program,
  signal: AbortSignal,
  log: LogOutputChannel,
): Promise<Item[]> {
  const args = ["loaders", "--output-format", "json", "--no-cache"];
  const { stdout, failure } = await run(program, args, folder, signal);
  if (signal.aborted) {
    return [];
  }
  const loaders = parsed(stdout);
  if (failure) {
    log.error(failure);
  }
  if (!loaders) {
    throw new Error(`The loaders could not be listed. ${failure ?? "dllint did not print a list of them."}`);
  }
  // After an internal error in one file, the loaders of the others still stand.
  if (failure) {
    showError(`The list of loaders may be incomplete. ${failure}`);
  }
  return loaders.map((loader) => item(loader, Uri.file(resolve(folder, loader.path))));
}

function parsed(output: string): Loader[] | undefined {
  try {
    const { loaders } = JSON.parse(output);
    return Array.isArray(loaders) ? loaders : undefined;
  } catch {
    return undefined;
  }
}

function item(loader: Loader, file: Uri): Item {
  const cell = loader.cell === null ? "" : `:cell ${loader.cell}`;
  const place = `${workspace.asRelativePath(file)}${cell}:${loader.line}`;
  const status = loader.status === "ok" ? "no problem found" : loader.status;
  const codes = loader.codes.length > 0 ? ` (${loader.codes.join(", ")})` : "";
  const reasons = loader.reasons.length > 0 ? `, because ${loader.reasons.join("; ")}` : "";
  return {
    label: `${ICONS[loader.status] ?? "$(question)"} ${asText(place)}`,
    description: asText(status + codes + reasons),
    detail: asText(`dataset: ${loader.dataset}, workers: ${loader.workers}, collate: ${loader.collate}`),
    file,
    loader,
  };
}

async function goTo({ file, loader }: Item): Promise<void> {
  const document =
    loader.cell === null ? await workspace.openTextDocument(file) : await showCell(file, loader.cell);
  const line = document.lineAt(Math.min(loader.line, document.lineCount) - 1);
  // dllint counts code points, and the editor UTF-16 units.
  const start = new Position(line.lineNumber, [...line.text].slice(0, loader.column - 1).join("").length);
  await window.showTextDocument(document, { selection: new Range(start, start) });
}

async function showCell(file: Uri, number: number): Promise<TextDocument> {
  const notebook = await workspace.openNotebookDocument(file);
  const cell = notebook.cellAt(number - 1);
  const range = new NotebookRange(cell.index, cell.index + 1);
  const editor = await window.showNotebookDocument(notebook, { selections: [range] });
  editor.revealRange(range, NotebookEditorRevealType.InCenterIfOutsideViewport);
  return cell.document;
}
