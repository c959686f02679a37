// Runs the `oncelog` program for what it alone does: reading and writing a directory's files.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { describe, OncelogError } from "./errors.js";
import { parse } from "./json.js";

export interface Program {
  binary: string;
  /** Added to this process's own. It carries the token, which an argument would show to everyone. */
  env: NodeJS.ProcessEnv;
}

export type Words = [
  command: string,
  run: string,
  options: Record<string, string | number | boolean | undefined>,
];

export function binaryOf(options: { binary?: string }): string {
  return options.binary ?? (process.env.ONCELOG || "oncelog");
}

/** Gives what the command prints with `--json`. No shell is involved. */
export async function runProgram<T>(
  { binary, env }: Program,
  [command, run, options]: Words,
  signal?: AbortSignal,
): Promise<T> {
  const flags = Object.entries(options).flatMap(([name, value]) => {
    if (value === "") throw new TypeError(`${name} must not be empty`);
    if (value === undefined || value === false) return [];
    return value === true ? `--${name}` : `--${name}=${value}`;
  });
  try {
    const words = [command, "--json", ...flags, "--", run];
    const how = { env: { ...process.env, ...env }, maxBuffer: Infinity, signal };
    return parse((await promisify(execFile)(binary, words, how)).stdout) as T;
  } catch (cause) {
    signal?.throwIfAborted();
    const said = (cause as { stderr?: string }).stderr?.trim() || describe(cause);
    throw new OncelogError(`${binary} ${command} failed: ${said}`, { cause });
  }
}
