// What a user does and sees in the editor's window.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import type { Locator, Page } from "playwright-core";

/** In milliseconds. Only reached when a test fails. */
export const PATIENCE = 60_000;
const EDITORS = ":is(.editor-instance, .notebook-editor)";

export async function eventually(check: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
      await setTimeout(200);
    }
  }
}

export class Workbench {
  constructor(readonly page: Page) {}

  async run(command: string): Promise<void> {
    await this.quickOpen(`>${command}`, command);
  }

  async open(name: string): Promise<void> {
    const base = name.replace(/.*\//, "");
    await this.quickOpen(name, base);
    await this.page.locator(".tab.active", { hasText: base }).waitFor();
    await this.page.locator(`${EDITORS} .view-line:visible`).first().waitFor();
  }

  /** The rows of the list at the top of the window. */
  choices(): Locator {
    return this.page.locator(".quick-input-widget .monaco-list-row:visible");
  }

  notification(text: string): Locator {
    return this.page.locator(".notifications-toasts .notification-list-item", { hasText: text });
  }

  status(text: string): Locator {
    return this.page.locator(".statusbar-item:visible", { hasText: text });
  }

  async showProblems(): Promise<void> {
    await this.run("Problems: Focus on Problems View");
    await this.page.locator(".markers-panel").waitFor();
    // The tree draws only the rows that fit, and each trail takes several.
    await this.page.getByRole("button", { name: "View as Table" }).click();
  }

  /** Waits until the Problems view has just these, each as `code@line`. */
  async expectProblems(...expected: string[]): Promise<void> {
    await eventually(async () => {
      const rows = await this.problem("dllint").allTextContents();
      const shown = rows.map((row) => `${row.match(/LDR\d+/)}@${row.match(/\[Ln (\d+)/)?.[1]}`);
      assert.deepEqual(shown.sort(), expected.sort());
    });
  }

  /** Puts the cursor on the finding. */
  async goToProblem(code: string): Promise<void> {
    await this.problem(code).dblclick({ position: { x: 100, y: 10 } });
    await this.page.locator(`${EDITORS} .monaco-editor.focused`).waitFor();
  }

  async quickFix(title: string): Promise<void> {
    await this.page.keyboard.press("ControlOrMeta+.");
    const menu = this.page.locator(".action-widget");
    await menu.locator(".monaco-list-row", { hasText: title }).waitFor();
    await eventually(async () => {
      const focused = await menu.locator(".monaco-list-row.focused").innerText();
      if (!focused.includes(title)) {
        await this.page.keyboard.press("ArrowDown");
        assert.fail(`the menu is at "${focused}"`);
      }
    });
    await this.page.keyboard.press("Enter");
  }

  async hover(): Promise<Locator> {
    await this.run("Show or Focus Hover");
    return this.page.locator(".monaco-hover:visible");
  }

  /** The start of the selection, as the status bar has it. */
  async expectCursor(line: number, column: number): Promise<void> {
    await this.status(`Ln ${line}, Col ${column}`).waitFor();
  }

  async save(): Promise<void> {
    await this.page.locator(".tab.active.dirty").waitFor();
    await this.page.keyboard.press("ControlOrMeta+s");
    await this.page.locator(".tab.active:not(.dirty)").waitFor();
  }

  /** A row of the Problems view. */
  problem(text: string): Locator {
    return this.page.locator(".markers-panel .monaco-table .monaco-list-row:visible", { hasText: text });
  }

  private async quickOpen(typed: string, label: string): Promise<void> {
    // A command may be registered, or the focus taken, a moment after the list opens.
    await eventually(async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(typed, { timeout: 2000 });
      const labels = this.choices().locator(".label-name");
      await labels
        .filter({ hasText: new RegExp(`^${label}$`) })
        .first()
        .click({ timeout: 3000 });
    });
  }
}
