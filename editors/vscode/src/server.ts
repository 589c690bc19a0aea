// Starts, restarts and stops `dllint server`.

import { type LogOutputChannel, workspace } from "vscode";
import { DidChangeConfigurationNotification, State } from "vscode-languageclient/node";
import { Client } from "./client";
import { messageOf } from "./messages";
import type { Outage } from "./outage";
import type { Program } from "./program";
import type { SelectedPython } from "./python";
import { findProgram } from "./search";
import { serverSettings } from "./settings";

/** In milliseconds. After two crashes within it, the server is not started again unasked. */
const CRASH_INTERVAL = 60_000;

export class Server {
  private client: Client | undefined;
  private found: Program | undefined;
  private fault = "";
  private lastCrash = 0;
  private lastStep: Promise<void> = Promise.resolve();

  constructor(
    private readonly log: LogOutputChannel,
    private readonly python: SelectedPython,
    private readonly outage: Outage,
  ) {}

  restart(): Promise<void> {
    return this.inTurn(async () => {
      this.outage.clear();
      await this.stopClient();
      await this.startClient();
    });
  }

  stop(): Promise<void> {
    return this.inTurn(() => this.stopClient());
  }

  sendSettings(): Promise<void> {
    return this.inTurn(async () => {
      if (this.client?.isRunning()) {
        const settings = { dllint: serverSettings() };
        await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
      }
    });
  }

  /** If there is none, it looks again, and tells the user why. */
  async program(): Promise<Program | undefined> {
    await this.lastStep;
    if (!this.found) {
      await this.restart();
    }
    return this.found;
  }

  /** Waits for one that is starting, and tries once more to start one that is down. Throws the reason. */
  async running(): Promise<Client> {
    await this.settled();
    if (!this.client?.isRunning()) {
      void this.restart();
      await this.settled();
    }
    if (!this.client?.isRunning()) {
      throw new Error(this.fault);
    }
    return this.client;
  }

  private async settled(): Promise<void> {
    let step: Promise<void>;
    do {
      step = this.lastStep;
      await step;
    } while (step !== this.lastStep);
  }

  /** Two restarts at once would leave two servers. */
  private inTurn(step: () => Promise<void>): Promise<void> {
    this.lastStep = this.lastStep.then(step).catch((error) => this.report(messageOf(error)));
    return this.lastStep;
  }

  private async startClient(): Promise<void> {
    // The manifest already rules this out, but a user's settings can overrule the manifest.
    if (!workspace.isTrusted) {
      throw new Error("dllint does not run until you trust this workspace.");
    }
    const settings = serverSettings();
    this.found = await findProgram(this.python, this.log);
    const client = new Client(this.found, settings, this.log);
    this.client = client;
    await client.start().catch((error) => {
      this.log.error(messageOf(error));
      throw new Error("dllint's server failed as it started. Its log may say why.");
    });
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Stopped && client === this.client) {
        this.recover();
      }
    });
  }

  private recover(): void {
    if (Date.now() - this.lastCrash < CRASH_INTERVAL) {
      this.report("dllint's server keeps crashing. Its log may say why.");
    } else {
      void this.restart();
    }
    this.lastCrash = Date.now();
  }

  private async stopClient(): Promise<void> {
    const client = this.client;
    this.client = this.found = undefined;
    // One that crashed or hangs must not keep the next from starting. The client ends its process.
    await client?.dispose().catch((error) => this.log.warn(`The server did not stop cleanly: ${error}`));
  }

  private report(fault: string): void {
    this.fault = fault;
    this.log.error(fault);
    this.outage.show(fault);
  }
}
