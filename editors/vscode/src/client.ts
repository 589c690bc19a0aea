// The language client, with its own messages and restarts turned off: `Server` sees to those.

import type { LogOutputChannel } from "vscode";
import {
  CloseAction,
  ErrorAction,
  type InitializeParams,
  LanguageClient,
  RevealOutputChannelOn,
  ShowMessageNotification,
} from "vscode-languageclient/node";
import { showError } from "./messages";
import { environment, type Program } from "./program";
import { workingFolder } from "./search";

const DOCUMENTS = [
  { scheme: "file", language: "python" },
  { scheme: "untitled", language: "python" },
  { notebook: "jupyter-notebook", language: "python" },
  // By name, since their language depends on the other extensions, and VS Code has none for TOML.
  { scheme: "file", pattern: "**/*.{yaml,yml,json,toml}" },
];

export class Client extends LanguageClient {
  constructor(program: Program, settings: object, log: LogOutputChannel) {
    super(
      "dllint",
      {
        command: program.command,
        args: [...program.args, "server"],
        options: { cwd: workingFolder(), env: environment(program) },
      },
      {
        documentSelector: DOCUMENTS,
        initializationOptions: { settings },
        outputChannel: log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        initializationFailedHandler: () => false,
        errorHandler: {
          error: () => ({ action: ErrorAction.Continue }),
          closed: () => ({ action: CloseAction.DoNotRestart, message: "The server has ended." }),
        },
      },
    );
    // The server's messages are all errors, and they quote settings files.
    this.onNotification(ShowMessageNotification.type, ({ message }) => showError(message));
  }

  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }

  /** It would pull only for documents that have a tab, and one that is open without would show nothing. */
  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    delete params.capabilities.textDocument?.diagnostic;
  }
}
