// An oncelog server, a light client for it, and wrk as its load.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { createInterface } from "node:readline";

import { checkStored, sum, text } from "../figures.js";
import { filesUnder, HOST, output, sleep, start } from "../processes.js";

const LEASED_RUNS = 64;
const INDEXING_MS_MAX = 1_800_000;
export const SEARCH_OFF = "search = false\n";

export const settings = () =>
  "oncelog: its defaults, so the search index follows the feed, though it passes over the text " +
  "of `x.*`. `wrk`, with one thread, posts an `x.bench` event under the epoch, each " +
  "with a new id and another payload. wrk adds made-up samples to its latencies for each slow " +
  "reply; they are taken out, since the other generators add none.";

class Server {
  #agent = new http.Agent({ keepAlive: true });

  constructor(dir, child, url, searching) {
    Object.assign(this, { dir, child, url, searching, data: path.join(dir, "data") });
  }

  /** By default a GET, or with a body a POST. Gives headers and chunks; throws unless 200. */
  send(target, { body, method = body ? "POST" : "GET", accept = "application/json" } = {}) {
    const headers = { accept, ...(body && { "content-type": "application/json" }) };
    const options = { agent: this.#agent, method, headers };
    return new Promise((resolve, reject) => {
      const request = http.request(this.url + target, options, (reply) => {
        const chunks = [];
        reply.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
        reply.on("end", () => {
          if (reply.statusCode === 200) resolve({ headers: reply.headers, chunks });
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
    return Number(page.match(new RegExp(`^${name} (\\S+)$`, "m"))[1]);
  }

  /** The events in a store of at most 1,000 runs. */
  async events() {
    return sum((await this.json("/v1/runs?limit=1000")).runs.map(({ version }) => version));
  }

  /** The text that wrk cuts its payloads from, by default random. JSON must need no escape in it. */
  usePayloads(pool) {
    fs.writeFileSync(path.join(this.dir, "payloads"), pool, { flush: true });
  }

  /** Runs a script beside this file under wrk, and returns the JSON that it prints last. */
  wrk(script, clients, seconds, args) {
    const pool = path.join(this.dir, "payloads");
    if (!fs.existsSync(pool)) this.usePayloads(text(32 << 20));
    const said = output(
      "wrk",
      [
        ...["-t1", "-c", clients, "-d", seconds, "--timeout", 60],
        ...["-s", path.join(import.meta.dirname, script), this.url, "--", pool, ...args],
      ],
      { env: { ...process.env, CLIENTS: clients } },
    );
    return JSON.parse(said.split("\n").at(-1));
  }

  /** Appends to run-0, run-1 and so on: in turn under `epoch`, or at random if that is 0. */
  append({ clients, seconds, runs, epoch, type = "x.bench" }) {
    const result = this.wrk("append.lua", clients, seconds, [runs, epoch, randomUUID(), type]);
    if (result.errors > 0) throw new Error(`${result.errors} appends failed`);
    return result;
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

  async stop() {
    this.#agent.destroy();
    const [code, signal] = await this.child.stop("SIGTERM");
    if (code !== 0) throw new Error(`oncelog ended with ${code ?? signal}`);
  }
}

/** Serves the store in `dir`/data, with `config` as its TOML. */
export async function startOncelog(dir, config = "") {
  fs.writeFileSync(path.join(dir, "oncelog.toml"), config);
  const args = ["serve", "--data", "data", "--listen", `${HOST}:0`, "--config", "oncelog.toml"];
  const child = start(dir, process.env.ONCELOG, args, { stdout: "pipe" });
  for await (const line of createInterface({ input: child.stdout })) {
    const url = line.match(/^listening on (\S+)/)?.[1];
    if (url) return new Server(dir, child, url, !config.includes(SEARCH_OFF));
  }
  throw new Error("oncelog did not start");
}

export async function appender(dir, clients, { config, type, pool } = {}) {
  const server = await startOncelog(dir, config);
  if (pool) server.usePayloads(pool);
  for (let run = 0; run < LEASED_RUNS; run++)
    await server.json(`/v1/runs/run-${run}/resume`, { worker: "bench", ttl_ms: 3_600_000 });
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
