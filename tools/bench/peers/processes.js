// Child processes, ports and waiting. No child outlives this process.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export { sleep };
export const HOST = "127.0.0.1";
/** build/peers, which holds the packages, the client and a copy of these scripts. */
export const INSTALLED = path.dirname(import.meta.dirname);

const children = new Set();
process.on("exit", () => children.forEach((child) => child.kill(child.stopSignal)));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** Starts a child that logs to `dir`/log. Its `stop()` signals it, and waits for its end. */
export function start(dir, command, args, options = {}) {
  const { env, ipc, stdout, stopSignal = "SIGKILL", ...rest } = options;
  const log = fs.openSync(path.join(dir, "log"), "a");
  const child = spawn(command, args.map(String), {
    cwd: dir,
    stdio: ["ignore", stdout ?? log, log, ...(ipc ? ["ipc"] : [])],
    env: { ...process.env, ...env },
    ...rest,
  });
  fs.closeSync(log);
  children.add(child);
  child.stopSignal = stopSignal;
  child.ended = once(child, "exit").finally(() => children.delete(child));
  child.stop = (signal = stopSignal) => (child.kill(signal), child.ended);
  return child;
}

export async function stopAll() {
  for (const child of [...children].reverse()) await child.stop();
}

/** Runs a command to its end, and returns what it printed. Throws unless it exits 0. */
export function output(command, args, options) {
  const defaults = { encoding: "utf8", stdio: "pipe", timeout: 1_800_000, maxBuffer: 1 << 28 };
  return execFileSync(command, args.map(String), { ...defaults, ...options }).trim();
}

/** As output(), without blocking. Standard error goes to `dir`/log. */
export async function outputAsync(dir, command, args, options) {
  const child = start(dir, command, args, { ...options, stdout: "pipe" });
  const [said, [code, signal]] = await Promise.all([text(child.stdout), child.ended]);
  if (code !== 0) throw new Error(`${command} ended with ${code ?? signal}`);
  return said.trim();
}

export async function until(what, test, everyMs = 50) {
  let cause;
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(everyMs)) {
    try {
      if (await test()) return;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`timed out waiting for ${what}`, { cause });
}

export async function freePort() {
  const server = net.createServer().listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export function filesUnder(dir) {
  return fs
    .readdirSync(dir, { recursive: true })
    .map((name) => path.join(dir, name))
    .map((file) => ({ file, stat: fs.statSync(file, { throwIfNoEntry: false }) }))
    .filter(({ stat }) => stat?.isFile())
    .map(({ file, stat }) => ({ file, bytes: stat.size }));
}

export function packageVersion(name) {
  const file = path.join(INSTALLED, "node_modules", name, "package.json");
  return JSON.parse(fs.readFileSync(file, "utf8")).version;
}
