// The command that applies dllint's fix-all action alone. VS Code's own "Fix All" is for every extension.

import { ProgressLocation, type TextDocument, type WorkspaceEdit, window, workspace } from "vscode";
import { type CodeAction, CodeActionRequest, Range } from "vscode-languageclient/node";
import { messageOf, showError } from "./messages";
import type { Server } from "./server";

export async function fixAll(server: Server): Promise<void> {
  const document = activeDocument();
  if (!document) {
    void window.showInformationMessage("Open a Python file or a notebook for dllint to fix.");
    return;
  }
  try {
    const waiting = { location: ProgressLocation.Window, title: "dllint: Fix All is waiting for the server" };
    const edit = await window.withProgress(waiting, () => fixesFor(document, server));
    if (!edit?.size) {
      void window.showInformationMessage("dllint has no fix that it may apply here by itself.");
    } else if (!(await workspace.applyEdit(edit))) {
      throw new Error("The edit was refused. Is the file read-only?");
    }
  } catch (error) {
    showError(`dllint could not fix this file. ${messageOf(error)}`);
  }
}

/** Asks the server itself. Through the editor, a failure would look like having nothing to fix. */
async function fixesFor(document: TextDocument, server: Server): Promise<WorkspaceEdit | undefined> {
  const client = await server.running();
  const actions = await client
    .sendRequest(CodeActionRequest.type, {
      textDocument: client.code2ProtocolConverter.asTextDocumentIdentifier(document),
      range: Range.create(0, 0, 0, 0),
      context: { diagnostics: [], only: ["source.fixAll.dllint"] },
    })
    .catch((error) => {
      throw new Error(`The server gave no answer: ${messageOf(error)}`);
    });
  const action = actions?.[0] as CodeAction | undefined;
  if (action?.disabled) {
    throw new Error(`It was not checked: ${action.disabled.reason}`);
  }
  return client.protocol2CodeConverter.asWorkspaceEdit(action?.edit);
}

/** In a notebook, any Python cell stands for the whole. */
function activeDocument(): TextDocument | undefined {
  const text = window.activeTextEditor?.document;
  if (text && text.uri.scheme !== "vscode-notebook-cell") {
    return text;
  }
  const cells = window.activeNotebookEditor?.notebook.getCells() ?? [];
  return cells.find((cell) => cell.document.languageId === "python")?.document;
}
