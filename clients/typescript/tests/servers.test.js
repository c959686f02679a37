// Several URLs: one real server behind two proxies, of which the first fails.
import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Client, local } from "oncelog";

import { BINARY, fresh, gate, proxy, scratch, serve, Server, until } from "./harness.js";

const server = await new Server().start();
const direct = new Client({ url: server.url });
after(() => server.kill());

const NOTE = { id: "n", type: "x.note", data: {} };
const FAULTS = { dead: () => "drop", hung: gate, 502: () => 502, 503: () => 503, 504: () => 504 };

async function fronts(t) {
  const pair = [await proxy(server), await proxy(server)];
  for (const { stop } of pair) t.after(stop);
  const counts = () => pair.map(({ requests }) => requests.length);
  return { first: pair[0], second: pair[1], url: pair.map(({ url }) => url), counts };
}

async function refusing(t, code) {
  const mock = await serve((_, reply) => {
    reply.writeHead(503, { "Retry-After": 3600 }).end(JSON.stringify({ code, detail: "" }));
  });
  t.after(mock.stop);
  return mock.url;
}

for (const [name, fault] of Object.entries(FAULTS)) {
  test(`a client keeps to a server until it fails: ${name}`, async (t) => {
    const { first, second, url, counts } = await fronts(t);
    const log = new Client({ url, retryMs: 0, timeoutMs: name === "hung" ? 1000 : undefined });
    const id = fresh();
    await log.health();
    first.before = fault;
    await log.append(id, [NOTE], { expect_version: 0 });
    first.before = undefined;
    assert.equal((await log.getRun(id)).version, 1);
    assert.deepEqual(counts(), [2, 2]);
    second.before = FAULTS.dead;
    await log.health();
    assert.deepEqual(counts(), [3, 3]);
  });
}

test("Retry-After counts only after a round", async (t) => {
  const { first, counts } = await fronts(t);
  const url = [await refusing(t, "unavailable"), first.url];
  const log = () => new Client({ url, retryMs: 3_600_000 });
  await log().health({ signal: AbortSignal.timeout(30_000) });
  first.before = FAULTS.dead;
  await assert.rejects(log().health({ signal: AbortSignal.timeout(300) }), {
    name: "TimeoutError",
  });
  assert.ok(counts()[0] <= 2, String(counts()));
});

test("a hung server does not cost the lease", async (t) => {
  const { first, second, url } = await fronts(t);
  await new Client({ url }).run(fresh(), { ttlMs: 1400 }, async (run) => {
    first.before = FAULTS.hung;
    await until(() => second.requests.length >= 3 || run.signal.aborted);
    assert.equal(await run.call("c", { name: "seven", run: () => 7 }), 7);
  });
});

for (const name of ["dead", 503]) {
  test(`a group of steps moves on as a whole: ${name}`, async (t) => {
    const { first, url } = await fronts(t);
    const log = new Client({ url, retryMs: 0 });
    const numbers = [0, 1, 2, 3, 4];
    const runs = await Promise.all(numbers.map(() => log.open(fresh(), { ttlMs: 3_600_000 })));
    first.requests.length = 0;
    first.before = FAULTS[name];
    const ran = [];
    const echo = { name: "echo", run: (input) => (ran.push(input), input) };
    assert.deepEqual(await Promise.all(runs.map((run, i) => run.call("c", echo, i))), numbers);
    assert.deepEqual(ran.sort(), numbers);
    const routes = first.requests.map(({ url }) => url.split("?")[0].split("/").at(-1));
    assert.deepEqual(routes.sort(), ["calls", "together"]);
  });
}

test("a long operation moves on only if it never began", async (t) => {
  const { first, counts } = await fronts(t);
  const closed = await serve();
  const url = [closed.url, await refusing(t, "unavailable"), first.url];
  const unsure = new Client({ url: [await refusing(t, "outcome_unknown"), first.url] });
  closed.stop();
  assert.ok((await new Client({ url, retryMs: 0 }).proofHead()).root);
  await assert.rejects(unsure.proofHead(), /not sent again/);
  assert.equal(counts()[0], 1);
  assert.ok((await unsure.proofHead()).root);
});

test("the pool and a consumer move on, with no error to hear of", async (t) => {
  const { first, url, counts } = await fronts(t);
  const id = fresh();
  const labels = { queue: id };
  await direct.append(id, [
    { id: "labels", type: "run.configured", data: { labels } },
    { id: "m", type: "user.message", data: { content: "Go." } },
  ]);
  first.before = ({ url }) => (/^\/v1\/(events|claim)/.test(url) ? 503 : undefined);
  const log = () => new Client({ url, retryMs: 0 });
  const onError = assert.ifError;
  assert.ok((await log().consume(id, { onError }).next()).value);
  const stop = new AbortController();
  await log().work(() => stop.abort(), { labels, onError, signal: stop.signal });
  assert.equal(counts()[0], 3);
});

test("all URLs are checked, named and passed on", async (t) => {
  const { first, second, url } = await fronts(t);
  for (const bad of [[], `${first.url},`, [first.url, "nonsense"]]) {
    assert.throws(() => new Client({ url: bad }), /must begin with/);
  }
  const binary = join(scratch(), "program");
  writeFileSync(binary, '#!/bin/sh\necho "$ONCELOG_URL" >&2; exit 1\n', { mode: 0o700 });
  process.env.ONCELOG_URL = `${first.url}/, ${second.url}`;
  const log = new Client({ binary, retryMs: 0 });
  delete process.env.ONCELOG_URL;
  assert.equal(log.url, url.join(","));
  first.before = second.before = FAULTS.dead;
  const namesAll = ({ message }) => message.includes(log.url);
  await assert.rejects(log.health(), namesAll);
  await assert.rejects(log.checkpoint("r", { dir: scratch() }), namesAll);
});

test("a local server keeps to its directory", async (t) => {
  const dir = scratch();
  process.env.ONCELOG_POSTGRES = `postgresql:///none?host=${scratch()}`;
  t.after(() => delete process.env.ONCELOG_POSTGRES);
  const log = await local(dir, { binary: BINARY });
  await log.close();
  assert.notDeepEqual(readdirSync(dir), []);
});
