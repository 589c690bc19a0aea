// The extension's settings, and the page that shows them.

import { commands, env, workspace } from "vscode";
import { firstFolder } from "./search";

/** As the server takes them. */
export function serverSettings(): object {
  const configuration = workspace.getConfiguration("dllint");
  const settings = configuration.get<unknown>("settings") ?? {};
  if (typeof settings !== "object" || Array.isArray(settings)) {
    throw new Error('The setting dllint.settings must be an object, such as { "start-method": "spawn" }.');
  }
  return { ...settings, diagnosticMode: configuration.get("diagnosticMode") };
}

export async function openSettings(): Promise<void> {
  await commands.executeCommand(`workbench.action.${pageOfPath()}`, { query: "@ext:dllint.dllint" });
}

/** The one whose `dllint.path` is in force. In a remote window, the user's page lacks that setting. */
function pageOfPath(): string {
  const values = workspace.getConfiguration("dllint", firstFolder()).inspect("path");
  if (workspace.workspaceFile && values?.workspaceFolderValue !== undefined) {
    return "openFolderSettings";
  }
  if (values?.workspaceValue !== undefined) {
    return "openWorkspaceSettings";
  }
  return env.remoteName ? "openRemoteSettings" : "openGlobalSettings";
}
