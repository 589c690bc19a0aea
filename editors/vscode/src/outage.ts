// Shows why there is no server, for as long as there is none.

import { type Disposable, ProgressLocation, StatusBarAlignment, ThemeColor, window } from "vscode";
import { asText } from "./messages";

const ACTIONS =
  "[Open Settings](command:dllint.openSettings) · [Try Again](command:dllint.restart) · " +
  "[Show Log](command:dllint.showLog)";

export class Outage implements Disposable {
  private readonly item = window.createStatusBarItem(StatusBarAlignment.Left);
  private withdraw: (() => void) | undefined;

  constructor() {
    this.item.text = "$(error) dllint is not running";
    this.item.backgroundColor = new ThemeColor("statusBarItem.errorBackground");
    this.item.command = "dllint.restart";
  }

  show(reason: string): void {
    this.clear();
    this.item.tooltip = reason;
    this.item.show();
    const withdrawn = new Promise<void>((resolve) => {
      this.withdraw = resolve;
    });
    // An error message cannot be taken back. A notification of progress can, and has links for buttons.
    const title = `${asText(reason)} ${ACTIONS}`;
    void window.withProgress({ location: ProgressLocation.Notification, title, cancellable: true }, (bar) => {
      bar.report({ increment: 100 });
      return withdrawn;
    });
  }

  clear(): void {
    this.withdraw?.();
    this.item.hide();
  }

  dispose(): void {
    this.clear();
    this.item.dispose();
  }
}
