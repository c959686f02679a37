// A server of the tests' own on loopback, and pages of headless Chromium that are watched for faults.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const BINARY = process.env.ONCELOG ?? join(import.meta.dirname, "../../build/oncelog");
// A build of the console to use in place of the one inside the server.
const BUNDLE = process.env.CONSOLE_BUNDLE;
// It would win over a server's own directory.
delete process.env.ONCELOG_POSTGRES;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const servers = [];
after(async () => {
  await browser.close();
  await Promise.all(servers.map((server) => server.close()));
});

export const oncelog = (...words) => execFileSync(BINARY, words, { encoding: "utf8" });

class Server {
  #dir = mkdtempSync(join(tmpdir(), "oncelog-console-"));
  #process;
  url = "http://127.0.0.1:0";
  token;

  /** Starts it, or after `stop` starts it again at the same address. `config` is TOML. */
  async start(config = "") {
    const file = join(this.#dir, "oncelog.toml");
    writeFileSync(file, `data = "data"\nlisten = "${new URL(this.url).host}"\n${config}`);
    const stdio = ["ignore", "pipe", "pipe"];
    this.#process = spawn(BINARY, ["serve", "--config", file], { stdio });
    let log = "";
    this.#process.stderr.on("data", (text) => (log += text));
    for await (const line of createInterface({ input: this.#process.stdout })) {
      this.url = line.replace("listening on ", "");
      return this;
    }
    throw new Error(`the server did not start: ${log}`);
  }

  async stop() {
    if (this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async close() {
    await this.stop();
    rmSync(this.#dir, { recursive: true });
  }

  /** A GET of a run's route, or with `body` (an object, or JSON text) a POST. */
  async ask(run, route, body) {
    const reply = await fetch(`${this.url}/v1/runs/${encodeURIComponent(run)}${route}`, {
      method: body ? "POST" : "GET",
      body: typeof body === "object" ? JSON.stringify(body) : body,
      headers: {
        "Content-Type": "application/json",
        ...(this.token && { Authorization: `Bearer ${this.token}` }),
      },
    });
    const text = await reply.text();
    assert.equal(reply.status, 200, text);
    return JSON.parse(text);
  }

  append(run, events, more = {}) {
    return this.ask(run, "/events", { events, ...more });
  }

  async resume(run, worker = "w1") {
    return (await this.ask(run, "/resume", { worker, ttl_ms: 600_000, take_over: true })).epoch;
  }

  /** Asks for a call under a lease that then ends: it is in doubt, or with `approval` it waits. */
  async leave(run, call, worker) {
    const epoch = await this.resume(run, worker);
    await this.ask(run, "/calls", { epoch, attempt_id: `attempt-${epoch}`, input: {}, ...call });
    await this.ask(run, "/lease", { epoch, release: true });
  }

  async last(run) {
    return (await this.ask(run, "/events?order=desc&limit=1")).events[0];
  }

  /** Opens a page. The test `t` fails if it throws, breaks its policy or asks another origin. */
  async open(t, hash = "", options = {}) {
    const context = await browser.newContext({ timezoneId: "UTC", ...options });
    context.setDefaultTimeout(20_000);
    const faults = [];
    t.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await context.exposeFunction("violated", (what) => faults.push(what));
    await context.addInitScript(() =>
      addEventListener("securitypolicyviolation", (event) =>
        window.violated(`${event.violatedDirective}: ${event.blockedURI}`),
      ),
    );
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("request", (request) => {
      if (!request.url().startsWith(`${this.url}/`)) faults.push(request.url());
    });
    if (BUNDLE) {
      await context.route(/\/console\.(js|css)$/, (route) =>
        route.fulfill({ path: join(BUNDLE, route.request().url().split("/").at(-1)) }),
      );
    }
    const page = await context.newPage();
    await page.goto(`${this.url}/${hash}`);
    return Object.assign(page, { faults });
  }
}

export function serve(config) {
  servers.push(new Server());
  return servers.at(-1).start(config);
}

let ids = 0;
export const event = (type, data, id = `e${++ids}`) => ({ id, type, data });
export const user = (content) => event("user.message", { content });

/** Three events: a turn that answers. */
export const answer = (content, done = {}) => [
  event("model.request", { model: "small" }),
  event("model.output", { content }),
  event("model.done", { stop: "end", ...done }),
];

/** Five events: a turn that uses a tool, and the result. */
export const used = (call, tool, input, content, outcome = "done") => [
  event("model.request", { model: "small" }),
  event("tool.intent", { tool, input }, call),
  event("model.done", { stop: "tools" }),
  event("tool.call", { call }),
  event("tool.result", { call, attempt: 1, outcome, content }),
];

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const follow = (within, name) => within.getByRole("link", { name, exact: true }).click();
export const sees = (within, text) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();

/** Waits until the elements that `locator` finds have these texts, and no others. */
export async function reads(locator, expected) {
  let found;
  for (let tries = 0; tries < 400; tries++) {
    found = await locator.allTextContents();
    if (JSON.stringify(found) === JSON.stringify(expected)) return;
    await locator.page().waitForTimeout(50);
  }
  assert.deepEqual(found, expected);
}
