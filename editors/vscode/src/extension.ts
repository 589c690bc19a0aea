// The entry point: ties the commands and the editor's events to the server.

import { commands, type ExtensionContext, window, workspace } from "vscode";
import { fixAll } from "./fixAll";
import { listLoaders } from "./loaders";
import { showError } from "./messages";
import { Outage } from "./outage";
import { SelectedPython } from "./python";
import { Server } from "./server";
import { openSettings } from "./settings";

let server: Server | undefined;

export function activate(context: ExtensionContext): void {
  const log = window.createOutputChannel("dllint", { log: true });
  const python = new SelectedPython(log, () => restart());
  const outage = new Outage();
  const started = new Server(log, python, outage);
  const restart = () => started.restart();
  server = started;

  context.subscriptions.push(
    log,
    python,
    outage,
    commands.registerCommand("dllint.restart", restart),
    commands.registerCommand("dllint.listLoaders", async () => {
      const program = await started.program();
      if (program) {
        await listLoaders(program, log).catch(showError);
      }
    }),
    commands.registerCommand("dllint.fixAll", () => fixAll(started)),
    commands.registerCommand("dllint.openSettings", openSettings),
    commands.registerCommand("dllint.showLog", () => log.show()),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("dllint.path") || change.affectsConfiguration("dllint.settings")) {
        void restart();
      } else if (change.affectsConfiguration("dllint.diagnosticMode")) {
        void started.sendSettings();
      }
    }),
    workspace.onDidGrantWorkspaceTrust(restart),
  );
  void restart();
}

export async function deactivate(): Promise<void> {
  await server?.stop();
}
