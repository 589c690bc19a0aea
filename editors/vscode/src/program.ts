// A dllint program, and how to run it so that it imports nothing from its working folder.

import { execFile } from "node:child_process";
import { delimiter, isAbsolute } from "node:path";

export interface Program {
  command: string;
  /** Those that come before dllint's own. */
  args: string[];
  /** The selected interpreter, whose packages it reads. */
  python?: string | undefined;
}

export interface Exit {
  stdout: string;
  /** Why it failed, if it did. */
  failure: string | undefined;
}

export function inInterpreter(python: string): Program {
  // `-m` alone looks in the working folder first. A Python that is too old for `-P` is too old for dllint.
  return { command: python, args: ["-P", "-m", "dllint"] };
}

/** Of a list such as PATH. The others, and the empty ones, would lead into the working folder. */
export function absoluteEntries(list: string | undefined): string[] {
  return (list ?? "").split(delimiter).filter((entry) => isAbsolute(entry));
}

export function environment(program: Program): NodeJS.ProcessEnv {
  return {
    ...process.env,
    ...(program.python ? { DLLINT_PYTHON: program.python } : {}),
    // Like `-P`, for wrapper scripts and for the processes that dllint spawns.
    PYTHONSAFEPATH: "1",
    PYTHONPATH: absoluteEntries(process.env.PYTHONPATH).join(delimiter),
    PYTHONIOENCODING: "utf-8",
  };
}

export function run(program: Program, args: string[], cwd: string, signal: AbortSignal): Promise<Exit> {
  const env = environment(program);
  const options = { cwd, env, signal, maxBuffer: Number.POSITIVE_INFINITY, windowsHide: true };
  return new Promise<Exit>((resolve) => {
    const child = execFile(program.command, [...program.args, ...args], options, (error, stdout, stderr) =>
      resolve({ stdout, failure: error ? stderr.trim() || error.message.trim() : undefined }),
    );
    child.stdin?.end();
    // Some failures to start are thrown, and not passed to the callback.
  }).catch((error: Error) => ({ stdout: "", failure: error.message }));
}
