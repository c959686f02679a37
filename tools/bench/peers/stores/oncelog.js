// An oncelog server, a light client for it, and wrk as its load.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { createInterface } from "node:readline";

import { checkStored, sum, text } from "../figures.js";
import { filesUnder, HOST, output, outputAsync, sleep, start, until } from "../processes.js";

export const LEASED_RUNS = 64;
const INDEXING_MS_MAX = 1_800_000;
export const SEARCH_OFF = "search = false\n";

export const settings = () =>
  "oncelog: its defaults, so the search index follows the feed, though it passes over the text " +
  "of `x.*`. `wrk`, with one thread, posts an `x.bench` event under the epoch, each " +
  "with a new id and another payload. wrk adds made-up samples to its latencies for each slow " +
  "reply; they are taken out, since the other generators add none.";

const lastJson = (said) => JSON.parse(said.split("\n").at(-1));

function appended(said) {
  const result = lastJson(said);
  if (result.errors > 0) throw new Error(`${result.errors} appends failed`);
  return result;
}

class Server {
  #agent = new http.Agent({ keepAlive: true });
  /** If set, it goes with each request. */
  token;

  constructor(dir, child, url, searching) {
    Object.assign(this, { dir, child, url, searching, data: path.join(dir, "data") });
  }

  /** By default a GET, or with a body a POST. Gives headers and chunks; throws unless `status`. */
  send(
    target,
    { body, method = body ? "POST" : "GET", accept = "application/json", status = 200 } = {},
  ) {
    const headers = {
      accept,
      ...(body && { "content-type": "application/json" }),
      ...(this.token && { authorization: `Bearer ${this.token}` }),
    };
    const options = { agent: this.#agent, method, headers };
    return new Promise((resolve, reject) => {
      const request = http.request(this.url + target, options, (reply) => {
        const chunks = [];
        reply.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
        reply.on("end", () => {
          if (reply.statusCode === status) resolve({ headers: reply.headers, chunks });
          else reject(new Error(`${target}: ${reply.statusCode} ${Buffer.concat(chunks)}`));
        });
      });
      request.on("error", reject).end(body && JSON.stringify(body));
    });
  }

  async json(target, body) {
    return JSON.parse(Buffer.concat((await this.send(target, { body })).chunks));
  }

  async metric(name) {
    const page = Buffer.concat((await this.send("/metrics")).chunks).toString();
    return Number(page.match(new RegExp(`^${RegExp.escape(name)} (\\S+)$`, "m"))[1]);
  }

  /** The events in a store of at most 1,000 runs. */
  async events() {
    return sum((await this.json("/v1/runs?limit=1000")).runs.map(({ version }) => version));
  }

  /** The text that wrk cuts its payloads from, by default random. JSON must need no escape in it. */
  usePayloads(pool) {
    fs.writeFileSync(path.join(this.dir, "payloads"), pool, { flush: true });
  }

  #wrkCommand(script, clients, seconds, args) {
    const pool = path.join(this.dir, "payloads");
    if (!fs.existsSync(pool)) this.usePayloads(text(32 << 20));
    return [
      "wrk",
      [
        ...["-t1", "-c", clients, "-d", seconds, "--timeout", 60],
        ...["-s", path.join(import.meta.dirname, script), this.url, "--", pool, ...args],
      ],
      { env: { ...process.env, CLIENTS: clients } },
    ];
  }

  #appendCommand({ clients, seconds, runs, first = 0, epoch, type = "x.bench" }) {
    const args = [runs, epoch, randomUUID(), type, first];
    return this.#wrkCommand("append.lua", clients, seconds, args);
  }

  /** Runs a script beside this file under wrk, and returns the JSON that it prints last. */
  wrk(script, clients, seconds, args) {
    return lastJson(output(...this.#wrkCommand(script, clients, seconds, args)));
  }

  /** Appends to run-`first` and those after it: in turn under `epoch`, or at random if that is 0. */
  append(load) {
    return appended(output(...this.#appendCommand(load)));
  }

  /** As append(), but other loads can run beside it. */
  async appendAsync(load) {
    return appended(await outputAsync(this.dir, ...this.#appendCommand(load)));
  }

  /** Takes run-`first` and those after it, each under epoch 1 and with one event. */
  async lease(runs, first = 0) {
    for (let run = first; run < first + runs; run++)
      await this.json(`/v1/runs/run-${run}/resume`, { worker: "bench", ttl_ms: 3_600_000 });
  }

  peakMiB() {
    return (
      fs.readFileSync(`/proc/${this.child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024
    );
  }

  cpuUs() {
    const tasks = `/proc/${this.child.pid}/task`;
    const ns = (task) => parseInt(fs.readFileSync(`${tasks}/${task}/schedstat`, "utf8"));
    return sum(fs.readdirSync(tasks).map(ns)) / 1000;
  }

  writtenBytes() {
    return Number(
      fs.readFileSync(`/proc/${this.child.pid}/io`, "utf8").match(/^write_bytes: (\d+)/m)[1],
    );
  }

  sockets() {
    const open = `/proc/${this.child.pid}/fd`;
    const stat = (fd) => fs.statSync(`${open}/${fd}`, { throwIfNoEntry: false });
    return fs.readdirSync(open).filter((fd) => stat(fd)?.isSocket()).length;
  }

  bytes() {
    return sum(filesUnder(this.data).map(({ bytes }) => bytes));
  }

  indexBytes() {
    return sum(filesUnder(path.join(this.data, "search")).map(({ bytes }) => bytes));
  }

  /** All of the store but its search index. */
  logBytes() {
    return this.bytes() - this.indexBytes();
  }

  /** Waits until the search index, if there is one, has read the whole feed. */
  async indexed() {
    const end = Date.now() + INDEXING_MS_MAX;
    while (this.searching && (await this.metric("oncelog_search_lag")) > 0) {
      if (Date.now() > end) throw new Error("the search index did not catch up");
      await sleep(50);
    }
  }

  /** Waits for the search index, and until RocksDB has stopped flushing and compacting. */
  async quiet() {
    await this.indexed();
    for (let before; before !== this.bytes(); await sleep(400)) before = this.bytes();
  }

  /** Waits until the server has spent `ms` on less than a tenth of a core. */
  async still(ms = 30) {
    await until(
      "the server to be idle",
      async () => {
        const before = this.cpuUs();
        await sleep(ms);
        return this.cpuUs() - before < 100 * ms;
      },
      0,
    );
  }

  async stop() {
    this.#agent.destroy();
    const [code, signal] = await this.child.stop("SIGTERM");
    if (code !== 0) throw new Error(`oncelog ended with ${code ?? signal}`);
  }
}

/**
 * Serves the store in `dir`/data, or the one at the URL `postgres`, with `config` as its TOML.
 * `under` is a command to run the server with.
 */
export async function startOncelog(dir, config = "", { postgres, under = [] } = {}) {
  fs.writeFileSync(path.join(dir, "oncelog.toml"), config);
  const store = postgres ? ["--postgres", postgres] : ["--data", "data"];
  const args = ["serve", ...store, "--listen", `${HOST}:0`, "--config", "oncelog.toml"];
  const [command, ...words] = [...under, process.env.ONCELOG, ...args];
  const child = start(dir, command, words, { stdout: "pipe" });
  for await (const line of createInterface({ input: child.stdout })) {
    const url = line.match(/^listening on (\S+)/)?.[1];
    if (url) return new Server(dir, child, url, !config.includes(SEARCH_OFF));
  }
  throw new Error("oncelog did not start");
}

export async function appender(dir, clients, { config, type, pool } = {}) {
  const server = await startOncelog(dir, config);
  if (pool) server.usePayloads(pool);
  await server.lease(LEASED_RUNS);
  let [counted, windows] = [0, 0];
  return {
    server,
    load(seconds) {
      const { count, perSecond, p99Ms } = server.append({
        clients,
        seconds,
        runs: LEASED_RUNS,
        epoch: 1,
        type,
      });
      counted += count;
      windows++;
      return { perSecond, p99Ms };
    },
    async check() {
      checkStored((await server.events()) - LEASED_RUNS, counted, counted + windows * clients);
    },
  };
}
