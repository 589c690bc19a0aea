// Shows text that may quote the user's files, as text.

import { window } from "vscode";

/** VS Code makes a link of `[a](command:b)` in a notification, and an icon of `$(a)` in a list. */
export function asText(text: string): string {
  return text.replace(/([\]$])\(/g, "$1\u200b(");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function showError(error: unknown): void {
  void window.showErrorMessage(asText(messageOf(error)));
}
