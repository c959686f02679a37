import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { Client } from "./client.js";
import { describe, OncelogError } from "./errors.js";
import type { ClientOptions } from "./transport.js";

export interface LocalOptions extends Omit<ClientOptions, "url"> {
  /** The server's program. Default: `ONCELOG`, else `oncelog` on the `PATH`. */
  binary?: string;
  /** The server's TOML file. */
  config?: string;
}

const READY = "listening on ";

/** A client with a server of its own. The server stops with `close`, or dies with this process. */
export class LocalClient extends Client {
  readonly #server: ChildProcess;

  /** Use `local`. */
  constructor(server: ChildProcess, options: ClientOptions) {
    super(options);
    this.#server = server;
  }

  override async close(): Promise<void> {
    await super.close();
    if (this.#server.exitCode !== null || this.#server.signalCode !== null) return;
    this.#server.ref();
    this.#server.kill();
    await once(this.#server, "exit");
  }
}

/** Starts the installed server on a free port, with its store in `dir` (or `:memory:`). */
export async function local(dir: string, options: LocalOptions = {}): Promise<LocalClient> {
  const binary = options.binary ?? (process.env.ONCELOG || "oncelog");
  // With --child, a worker that is killed leaves no server behind to hold the store's lock.
  const words = ["--child", "serve", "--data", dir, "--listen", "127.0.0.1:0"];
  if (options.config !== undefined) words.push("--config", options.config);
  const server = spawn(binary, words, { stdio: ["ignore", "pipe", "pipe"] });
  let said = "";
  server.stderr
    .setEncoding("utf8")
    .on("data", (text: string) => (said = (said + text).slice(-4000)));
  try {
    await once(server, "spawn");
  } catch (cause) {
    const advice = "install oncelog, or name its program in ONCELOG";
    throw new OncelogError(`cannot start ${binary} (${describe(cause)}); ${advice}`, { cause });
  }

  const closed = once(server, "close");
  for await (const line of createInterface({ input: server.stdout })) {
    if (!line.startsWith(READY)) continue;
    for (const handle of [server, server.stdout, server.stderr]) {
      (handle as { unref(): void }).unref();
    }
    return new LocalClient(server, { ...options, url: line.slice(READY.length) });
  }
  await closed;
  throw new OncelogError(`the server did not start: ${said.trim()}`);
}
