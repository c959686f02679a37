// A real server, a proxy that can lose its replies, and workers in processes of their own.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../../", import.meta.url));
export const BINARY = resolve(ROOT, process.env.ONCELOG || "build/oncelog");
// It would win over a server's --data.
delete process.env.ONCELOG_POSTGRES;

const SCRATCH = mkdtempSync(join(tmpdir(), "oncelog-ts-"));
const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(SCRATCH, { recursive: true, force: true, maxRetries: 5 });
});

export const scratch = () => mkdtempSync(join(SCRATCH, "t"));
export const fresh = () => `run-${randomUUID()}`;

export async function until(condition, what = String(condition)) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** A promise with its `resolve` on it. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** Starts a program. `ended` gives its exit and all that it printed. */
export function launch(program, words, options = {}) {
  const child = spawn(program, words, { ...options, env: { ...process.env, ...options.env } });
  children.add(child);
  child.out = child.err = "";
  child.stdout.on("data", (text) => (child.out += text));
  child.stderr.on("data", (text) => (child.err += text));
  child.ended = once(child, "close").then(([code, signal]) => {
    children.delete(child);
    return { code, signal, out: child.out, err: child.err };
  });
  return child;
}

export class Server {
  #data = scratch();
  #process;
  url = "http://127.0.0.1:0";

  async start(...options) {
    const listen = new URL(this.url).host;
    this.#process = launch(BINARY, ["serve", "--data", this.#data, "--listen", listen, ...options]);
    for await (const line of createInterface({ input: this.#process.stdout })) {
      this.url = line.replace("listening on ", "");
      return this;
    }
    throw new Error(`the server did not start: ${(await this.#process.ended).err}`);
  }

  reload() {
    this.#process.kill("SIGHUP");
  }

  async kill() {
    this.#process.kill("SIGKILL");
    await this.#process.ended;
  }
}

/** With TLS from a private authority, whose file is `caFile`, and a token for each named grant. */
export class Guarded extends Server {
  #dir = scratch();
  #config = join(this.#dir, "oncelog.toml");
  #tokens = new Map();
  caFile = join(this.#dir, "ca.pem");

  constructor(grants) {
    super();
    const run = (program, words) =>
      execFileSync(program, words.split(" "), { cwd: this.#dir, stdio: "pipe" });
    const request = (name) =>
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes " +
      `-subj /CN=${name} -keyout ${name}.key -out ${name}.pem`;
    run("openssl", request("ca"));
    const signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    run("openssl", `${request("server")} ${signed} -addext subjectAltName=IP:127.0.0.1`);
    for (const [name, grant] of Object.entries(grants)) {
      this.#tokens.set(name, JSON.parse(run(BINARY, `token ${name} --json --scopes ${grant}`)));
    }
    this.#writeConfig();
  }

  start() {
    return super.start("--config", this.#config);
  }

  /** A client's options. */
  access(name) {
    return { url: this.url, caFile: this.caFile, token: this.#tokens.get(name).token };
  }

  /** It takes effect a moment later. */
  revoke(name) {
    this.#tokens.delete(name);
    this.#writeConfig();
    this.reload();
  }

  #writeConfig() {
    const tls = `[tls]\ncertificate = "${this.#dir}/server.pem"\nkey = "${this.#dir}/server.key"`;
    const tables = [...this.#tokens.values()].map(({ config }) => config);
    writeFileSync(this.#config, [tls, ...tables].join("\n"));
  }
}

/** Serves `handle(request, response)`, where `request.body` is the whole body as text. */
export async function serve(handle) {
  const server = http.createServer((request, response) => {
    buffer(request)
      .then((body) => handle(Object.assign(request, { body: body.toString() }), response))
      .catch(() => response.destroy());
  });
  server.connections = 0;
  server.on("connection", () => server.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  server.url = `http://127.0.0.1:${server.address().port}`;
  server.stop = () => server.close().closeAllConnections();
  return server;
}

/**
 * Stands before a server, and keeps the `requests` that it saw, with the `bytes` of their replies.
 * Its hooks `before` and `after` get each one, around the server's answer, and may return
 * "drop" or a status to answer with.
 */
export async function proxy(server) {
  const front = await serve(async (request, response) => {
    front.requests.push(request);
    const interfere = (verdict) => {
      if (verdict === "drop") response.destroy();
      else if (verdict) response.writeHead(verdict).end("<html>a proxy's page</html>");
      return verdict;
    };
    if (interfere(await front.before?.(request))) return;
    const { method, url: path, headers } = request;
    const sent = http.request(server.url, { method, path, headers }).end(request.body);
    const [reply] = await once(sent, "response");
    const body = await buffer(reply);
    request.bytes = body.length;
    if (interfere(await front.after?.(request))) return;
    response.writeHead(reply.statusCode, reply.headers).end(body);
  });
  front.requests = [];
  return front;
}
