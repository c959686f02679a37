import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, local, parseJson, stringifyJson, Unreachable } from "oncelog";

import { BINARY, fresh, launch, proxy, scratch, serve, Server } from "./harness.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

const note = (id, data = {}) => ({ id: String(id), type: "x.note", data });
const step = { name: "t", run: () => 1 };

async function list(iterator, field) {
  const items = [];
  for await (const item of iterator) items.push(field ? item[field] : item);
  return items;
}

async function useOrchestration(api) {
  assert.deepEqual(await list(api.approvals()), []);
  assert.equal(await api.claim({ worker: "w", labels: { no: "such" } }), undefined);
  await api.setTrigger("NAME", { run: "RUN", content: "Go.", cron: "@yearly" });
  const { next } = await api.trigger("NAME", { from: "2040-06-01T02:00:00+02:00" });
  assert.match(next[0], /^2041-01-01T00:00:00/);
  assert.deepEqual(await list(api.triggers(), "name"), ["NAME"]);
  await api.removeTrigger("NAME");
  await assert.rejects(api.trigger("NAME"), { code: "no_such_trigger" });
  await api.setCanonicalTask("NAME", { titles: ["Tidy up"], embedding: [1, 2] });
  assert.equal((await api.canonicalTasks())[0].dimensions, 2);
  await api.removeCanonicalTask("NAME");
  assert.deepEqual(await api.canonicalTasks(), []);
  const { sha256 } = await api.putBlob("RUN", Buffer.from("bytes"));
  assert.equal(String(await api.blob("RUN", sha256)), "bytes");
  assert.deepEqual([await api.facts("RUN"), await list(api.tasks("RUN"))], [[], []]);
  assert.equal((await api.effects("RUN", { after: 0 })).calls[0].call, "CALL");
  assert.equal((await api.fork("RUN", "fork", { at: 2 })).forked_from.at, 2);
  const { epoch } = await api.resume("RUN", { worker: "w" });
  await assert.rejects(api.child("RUN", "CALL", { epoch, content: "Go." }), {
    code: "not_callable",
  });
  await api.release("RUN", epoch);
}

async function useReading(api) {
  await api.setConsumer("NAME", "");
  assert.deepEqual(await api.consumers(), [await api.consumer("NAME")]);
  await api.removeConsumer("NAME");
  assert.deepEqual(await list(api.search("t"), "type"), ["tool.intent"]);
  assert.equal((await api.stats()).total.doubts, 1);
  assert.deepEqual(await list(api.findCalls(), "call"), ["CALL"]);
  assert.deepEqual(await list(api.doubts()), []);
}

test("every route of the server has a method", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const api = new Client({ url: front.url });
  const { epoch } = await api.resume("RUN", { worker: "w" });
  await api.append("RUN", [note("ID")]);
  await api.ask("RUN", { epoch, id: "CALL", attempt_id: "a", tool: "t", input: null });
  await api.renew("RUN", epoch);
  await api.release("RUN", epoch);
  assert.equal((await api.recover("RUN")).cursor.next, "settle");
  assert.equal((await api.settle("RUN", "CALL", { attempt: 1, outcome: "done" })).state, "done");
  assert.equal((await api.getRun("RUN", { at: 1 })).status, "running");
  assert.equal((await api.getCall("RUN", "CALL")).step, 1);
  assert.equal((await api.getEvent("RUN", "ID")).seq, 2);
  assert.deepEqual((await api.transcript("RUN")).messages, []);
  for (const items of [api.runs(), api.calls("RUN"), api.events("RUN"), api.feed()]) {
    assert.notEqual((await list(items)).length, 0);
  }
  assert.equal((await api.importLines(await list(api.exportLines("RUN"))))[0].added, 0);
  assert.deepEqual(await api.alerts(), []);
  assert.equal((await api.health()).status, "ok");
  assert.match(await api.metrics(), /^# HELP/);
  assert.equal((await api.verifyRun("RUN")).ok, true);
  assert.equal((await api.verifyStore()).runs, 1);
  const { size } = await api.proofHead();
  assert.equal((await api.consistencyProof({ from: 1 })).to, size);
  assert.equal((await api.inclusionProof("RUN")).index, size - 1);
  assert.equal((await api.backup(scratch())).backup, 1);
  await useReading(api);
  await useOrchestration(api);
  await api.append("RUN", [{ id: "end", type: "run.ended", data: { outcome: "failed" } }]);
  assert.equal((await list(api.watch("RUN"))).at(-1).outcome, "failed");
  assert.equal((await api.retention({ ended_ms: 3_600_000 })).count, 0);
  assert.deepEqual(await list(api.scan()), []);
  assert.equal((await api.redact("no such text", { dry_run: true })).count, 0);
  assert.deepEqual(await api.eraseRuns(["RUN"], { dry_run: true }).then(([one]) => one.run), "RUN");
  assert.equal((await api.erase("RUN", { reason: "asked" })).erased, true);

  const routes = Object.entries((await api.openapi()).paths).flatMap(([path, item]) =>
    Object.keys(item)
      .filter((method) => method !== "parameters")
      .map((method) => `${method} ${path.replace(/[{}]/g, "")}`),
  );
  const used = front.requests.map(({ method, url }) =>
    `${method} ${url.split("?")[0].replace(/[0-9a-f]{64}/, "sha256")}`.toLowerCase(),
  );
  // That one is used inside the client: see together.test.js.
  const inside = ["post /v1/together"];
  const forBrowsers = ["get /", "get /console.js", "get /console.css", "get /icon.svg"];
  forBrowsers.push("get /v1/caller", "get /v1/waiting");
  assert.deepEqual(new Set([...used, ...inside, ...forBrowsers]), new Set(routes));
});

test("iterators cross pages, in both directions and with filters", async () => {
  const prefix = fresh();
  const ids = ["a", "b", "c"].map((name) => `${prefix} &+${name}`);
  for (const id of ids) {
    await log.run(id, { labels: { "a b": id === ids[1] ? "no" : "x:+y" } }, async (run) => {
      for (const name of ["p", "q", "r"]) await run.call(name, step);
    });
  }
  const [id, limit] = [ids[0], 2];
  assert.deepEqual(await list(log.runs({ prefix: `${prefix} &+`, limit }), "run"), ids);
  const labelled = log.runs({ labels: { "a b": "x:+y" }, limit: 1 });
  assert.deepEqual(await list(labelled, "run"), [ids[0], ids[2]]);
  assert.deepEqual(await list(log.calls(id, { limit }), "call"), ["p", "q", "r"]);
  assert.deepEqual(await list(log.events(id, { limit, type: "tool.call" }), "seq"), [4, 7, 10]);
  const backwards = log.events(id, { limit, after: 2, before: 8, order: "desc" });
  assert.deepEqual(await list(backwards, "seq"), [7, 6, 5, 4, 3]);
  assert.deepEqual(await list(log.events(id, { before: 3, follow: true }), "seq"), [1, 2]);
});

test("a follower misses nothing through a restart, and stops when aborted", async () => {
  const id = fresh();
  await log.append(id, [note(1)]);
  const { cursor } = (await list(log.feedPages())).at(-1);
  const controller = new AbortController();
  const options = { follow: true, signal: controller.signal };
  const followers = [log.events(id, { after: 1, ...options }), log.feed({ cursor, ...options })];
  const next = () => Promise.all(followers.map(async (each) => (await each.next()).value.id));
  const waiting = next();
  await server.kill();
  await server.start();
  await log.append(id, [note(2), note(3)]);
  assert.deepEqual(
    [await waiting, await next()],
    [
      ["2", "2"],
      ["3", "3"],
    ],
  );
  const last = next();
  controller.abort(new Error("enough"));
  await assert.rejects(last, /enough/);
});

test("an export keeps the bytes that its hashes cover", async (t) => {
  const id = fresh();
  await log.run(id, (run) => run.call("c", step));
  const [first] = await list(log.exportLines(id));
  const data = String.raw`{"b":1.0,"1":"\u00e9]","b":[0,${first}]}`;
  const body = `{"events":[{"id":"{","type":"x.odd","data":${data}}]}`;
  const headers = { "content-type": "application/json" };
  assert.ok((await fetch(`${log.url}/v1/runs/${id}/events`, { method: "POST", headers, body })).ok);

  const other = await local(":memory:", { binary: BINARY });
  t.after(() => other.close());
  const lines = await list(log.exportLines(id, { limit: 4 }));
  assert.ok(lines.at(-1).includes(data));
  assert.deepEqual(await other.importLines(lines), [{ run: id, version: 6, added: 6 }]);
  assert.deepEqual(await list(other.events(id)), await list(log.events(id)));
});

test("ids stay one segment, and wrong ones are refused", async () => {
  for (const id of ["..", ".", "a/../b?x=1#", "é 😀%"]) {
    await log.append(id, [note(id)]);
    assert.equal((await log.getEvent(id, id)).run, id);
  }
  for (const id of ["", "\ud83d", undefined]) await assert.rejects(log.getRun(id), TypeError);
  await assert.rejects(log.getRun("nobody"), {
    name: "ApiError",
    status: 404,
    code: "no_such_run",
  });
  assert.throws(() => new Client({ url: "localhost:7447" }), /must begin with http/);
});

test("silence, 502, 503 and half a reply are sent again, byte for byte", async (t) => {
  const bodies = [];
  const replies = [
    () => {},
    (reply) => reply.writeHead(502).end("<html>"),
    (reply) => reply.writeHead(503).end(),
    (reply) => reply.writeHead(200, { "content-length": 99 }).write("{", () => reply.destroy()),
  ];
  const mock = await serve(({ url, headers, body }, reply) => {
    bodies.push([url, headers.authorization, body].join(" "));
    (replies.shift() ?? (() => reply.end('{"epoch":1}')))(reply);
  });
  t.after(mock.stop);
  const client = new Client({ url: `${mock.url}/under/`, token: "secret\n", timeoutMs: 500 });
  assert.equal((await client.resume("r", { worker: "w" })).epoch, 1);
  assert.ok(bodies.length >= 5);
  assert.equal(new Set(bodies).size, 1);
  assert.match(bodies[0], /^\/under\/v1\/runs\/r\/resume Bearer secret \{"worker":"w","id":/);
});

test("a connection is kept, and a closed client connects again", async (t) => {
  const mock = await serve((_, reply) => reply.end("{}"));
  t.after(mock.stop);
  const client = new Client({ url: mock.url });
  for (const connections of [1, 2]) {
    for (let i = 0; i < 3; i++) await client.health();
    assert.equal(mock.connections, connections);
    await client.close();
  }
});

test("a handshake that hangs ends with the time limit, or with an abort", async (t) => {
  const mute = createServer((socket) => socket.resume());
  await once(mute.listen(0, "127.0.0.1"), "listening");
  t.after(() => mute.close());
  const url = `https://127.0.0.1:${mute.address().port}`;
  const controller = new AbortController();
  const asking = new Client({ url, timeoutMs: 0 }).health({ signal: controller.signal });
  const [socket] = await once(mute, "connection");
  controller.abort(new Error("enough"));
  await Promise.all([assert.rejects(asking, { message: "enough" }), once(socket, "close")]);
  const impatient = new Client({ url, timeoutMs: 50, retryMs: 0 });
  await assert.rejects(impatient.health(), /did not answer in time/);
  await assert.rejects(impatient.proofHead(), /did not answer in time\); is it running/);
});

test("Retry-After puts off the next sending", async (t) => {
  let sendings = 0;
  const mock = await serve((_, reply) => {
    sendings++;
    reply.writeHead(503, { "Retry-After": 3600 }).end();
  });
  t.after(mock.stop);
  await assert.rejects(new Client({ url: mock.url, retryMs: 300 }).health(), Unreachable);
  // The first and the last, and one more if a timer ends a moment early.
  assert.ok(sendings <= 3, `${sendings} sendings`);
});

test("a refusal is not sent again, and a server that stays away is named", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const client = new Client({ url: front.url, retryMs: 50 });
  front.before = () => 401;
  await assert.rejects(client.health(), /HTTP 401, and not from oncelog/);
  assert.equal(front.requests.length, 1);
  front.before = () => "drop";
  await assert.rejects(
    client.health(),
    (e) => e instanceof Unreachable && e.message.includes(front.url),
  );
});

test("random values come back from JSON as they were", () => {
  let seed = 1;
  const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const some = (make) => Array.from({ length: below(4) }, make);
  const text = () =>
    some(
      () => ["\ud83d", "\ude00", '"', "\\", "\0", ":12345678901234567", "__proto__"][below(7)],
    ).join("");
  const value = (depth) =>
    [
      text,
      () => (below(2) ? 1n : -1n) * (2n ** 53n + BigInt(below(1e6)) ** BigInt(below(9))),
      () => (1 + below(1e9)) * 10 ** (below(60) - 30),
      () => [null, true, Number.MAX_SAFE_INTEGER, -(2 ** 53)][below(4)],
      () => some(() => value(depth - 1)),
      () => Object.fromEntries(some(() => [text(), value(depth - 1)])),
    ][below(depth ? 6 : 4)]();
  for (let i = 0; i < 5000; i++) {
    const given = value(3);
    assert.deepEqual(parseJson(stringifyJson(given)), given);
  }
});

test("local keeps its store, takes a configuration, and says why it cannot start", async () => {
  const dir = join(scratch(), "a store");
  const config = join(scratch(), "oncelog.toml");
  writeFileSync(config, '[tools.t]\nrepeat = "keyed"\n');
  const first = await local(dir, { binary: BINARY, config });
  await first.run("r", (run) => run.call("c", step));
  await assert.rejects(local(dir, { binary: BINARY }), /did not start: .*a store/);
  await first.close();
  const second = await local(dir, { binary: BINARY });
  assert.equal((await second.getCall("r", "c")).repeat, "keyed");
  await second.close();
  await assert.rejects(local(dir, { binary: join(dir, "none") }), /install oncelog/);
});

test("a script that closes nothing exits, and its local server goes with it", async () => {
  const dir = scratch();
  const script = `import { local } from "oncelog"; await (await local(process.argv[1])).open("r");`;
  const options = { cwd: import.meta.dirname, env: { ONCELOG: BINARY } };
  const child = launch(process.execPath, ["--input-type=module", "-e", script, dir], options);
  assert.equal((await child.ended).code, 0, child.err);
  const again = await local(dir, { binary: BINARY });
  assert.equal((await again.getRun("r")).version, 1);
  await again.close();
});

test("a connection outlasts the time limit while idle, and then has that limit again", async (t) => {
  let requests = 0;
  const mock = await serve((_, reply) => ++requests === 1 && reply.end("{}"));
  t.after(mock.stop);
  const client = new Client({ url: mock.url, timeoutMs: 1000, retryMs: 0 });
  await client.health();
  await sleep(1200);
  await assert.rejects(client.health(), Unreachable);
  assert.deepEqual([requests, mock.connections], [2, 1]);
});
