// Finds dllint: in the setting, in the selected Python environment, or on PATH.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, extname, join, resolve } from "node:path";
import { type LogOutputChannel, type Uri, workspace } from "vscode";
import { absoluteEntries, inInterpreter, type Program, run } from "./program";
import type { SelectedPython } from "./python";

const PATIENCE_SECONDS = 30;

/** One server has all the folders of a window, and the first one decides which dllint that is. */
export function firstFolder(): Uri | undefined {
  return workspace.workspaceFolders?.find((folder) => folder.uri.scheme === "file")?.uri;
}

export function workingFolder(): string {
  return firstFolder()?.fsPath ?? homedir();
}

/** What it throws says what to do. */
export async function findProgram(python: SelectedPython, log: LogOutputChannel): Promise<Program> {
  const interpreter = await python.executable(firstFolder());
  return { ...(await firstThatRuns(interpreter, log)), python: interpreter };
}

async function firstThatRuns(interpreter: string | undefined, log: LogOutputChannel): Promise<Program> {
  const setting = workspace.getConfiguration("dllint", firstFolder()).get<unknown>("path") ?? "";
  if (typeof setting !== "string") {
    throw new Error("The setting dllint.path must be a string: the path of the dllint program.");
  }
  if (setting) {
    const program = named(setting);
    const fault = await faultOf(program, log);
    if (fault) {
      throw new Error(
        `The setting dllint.path names ${program.command}, which does not run as dllint: ${fault}`,
      );
    }
    return program;
  }

  const installed = onPath("dllint");
  for (const program of interpreter ? [inInterpreter(interpreter), ...installed] : installed) {
    if (!(await faultOf(program, log))) {
      return program;
    }
  }
  const places = interpreter ? `in the selected Python environment (${interpreter}) or on PATH` : "on PATH";
  throw new Error(
    `dllint was not found ${places}. With Python 3.11 or newer, install it from a checkout or a git URL: ` +
      '"pip install path/to/dllint" or "pip install git+<git-url>". Or name the program in the setting dllint.path.',
  );
}

/** A plain name is looked for on PATH, as a shell would, before it is taken for a relative path. */
function named(setting: string): Program {
  const isPlain = basename(setting) === setting;
  const path = expanded(setting);
  const [program] = [...(isPlain ? onPath(setting) : []), ...programsAt([path])];
  if (!program) {
    const fault = isPlain ? `${setting}, which is not on PATH` : `${path}, which does not exist`;
    throw new Error(`The setting dllint.path names ${fault}.`);
  }
  return program;
}

function onPath(name: string): Program[] {
  return programsAt(absoluteEntries(process.env.PATH).map((folder) => join(folder, name)));
}

/** Those that exist. On Windows, a program is named without its `.exe` too. */
function programsAt(paths: string[]): Program[] {
  return paths
    .map((path) => (process.platform === "win32" && !extname(path) ? `${path}.exe` : path))
    .filter((command) => existsSync(command))
    .map((command) => ({ command, args: [] }));
}

function expanded(path: string): string {
  const folder = workingFolder();
  return resolve(
    folder,
    path.replace(/^~(?=[/\\])/, homedir).replace(/^\$\{workspaceFolder\}/, () => folder),
  );
}

async function faultOf(program: Program, log: LogOutputChannel): Promise<string | undefined> {
  const limit = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  const { stdout, failure } = await run(program, ["--version"], workingFolder(), limit);
  const version = stdout.match(/^dllint \d\S*/m)?.[0];
  const fault = limit.aborted
    ? `it gave no answer in ${PATIENCE_SECONDS} seconds`
    : (failure ?? (version ? undefined : "--version does not print dllint's version"));
  log.info(`${[program.command, ...program.args].join(" ")}: ${fault ?? version}`);
  return fault;
}
