import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { Client } from "./client.js";
import { describe, OncelogError } from "./errors.js";
import { binaryOf } from "./program.js";
import { type ClientOptions, pause } from "./transport.js";

export interface LocalOptions extends Omit<ClientOptions, "url"> {
  /** The server's TOML file. */
  config?: string;
}

const READY = "listening on ";
// The server of a script that was just killed may hold the store for a moment longer.
const STORE_WAIT_MS = 2000;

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
  if (!dir) throw new TypeError("local needs a directory, or :memory:");
  const giveUpAt = performance.now() + STORE_WAIT_MS;
  for (;;) {
    const started = await start(dir, options);
    if (started instanceof LocalClient) return started;
    if (performance.now() > giveUpAt)
      throw new OncelogError(`the server did not start: ${started}`);
    await pause(100);
  }
}

// Returns the server's last words if it exits.
async function start(dir: string, options: LocalOptions): Promise<LocalClient | string> {
  const binary = binaryOf(options);
  // With --child, a worker that is killed leaves no server behind to hold the store's lock.
  const words = ["--child", "serve", `--data=${dir}`, "--listen", "127.0.0.1:0"];
  if (options.config !== undefined) words.push(`--config=${options.config}`);
  // ONCELOG_POSTGRES would win over --data.
  const env = { ...process.env, ONCELOG_POSTGRES: undefined };
  // Detached, so that Ctrl-C leaves it up while a run is released.
  const server = spawn(binary, words, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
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
    return new LocalClient(server, { token: "", ...options, url: line.slice(READY.length) });
  }
  await closed;
  return said.trim();
}
