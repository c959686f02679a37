// Tokens, TLS, erasure, and the routes that keep a store.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { absent, Client, done, Erased, InDoubt, Unauthorized, Unreachable } from "oncelog";

import { BINARY, fresh, Guarded, launch, proxy, scratch, serve, Server, until } from "./harness.js";
import { response } from "./providers.js";

const GRANTS = { worker: "read,write --runs job-", writer: "write", root: "read,admin" };
const guarded = await new Guarded(GRANTS).start();
after(() => guarded.kill());

const HOUR_MS = 3_600_000;
const NOTE = { id: "n", type: "x.note", data: {} };
const FORBIDDEN = { name: "ApiError", status: 403, code: "forbidden" };
const never = () => assert.fail("a worker that had to stop started something");
const boom = { name: "boom", run: () => Promise.reject(new Error("boom")) };
const found = { ...boom, probe: () => done(2) };

async function own(t, server = new Server()) {
  t.after(() => server.kill());
  return server.start();
}

test("a private authority is trusted only when named", async () => {
  const { url, caFile } = guarded;
  assert.equal((await new Client({ url, caFile }).health()).status, "ok");
  for (const options of [{ url }, { url: url.replace("127.0.0.1", "localhost"), caFile }]) {
    const log = new Client({ ...options, retryMs: HOUR_MS });
    await assert.rejects(log.health(), { name: "Unreachable", message: /is not trusted/ });
    await assert.rejects(log.proofHead(), { name: "Unreachable", message: /is not trusted/ });
  }
});

test("a token that is missing, wrong or too narrow is refused", async () => {
  for (const token of ["", "wrong"]) {
    const log = new Client({ ...guarded.access("worker"), token });
    const refusal = { name: "Unauthorized", status: 401, code: "unauthorized" };
    await assert.rejects(log.append("job-1", [NOTE]), refusal);
  }
  const worker = new Client(guarded.access("worker"));
  await assert.rejects(worker.append("other", [NOTE]), FORBIDDEN);
  await assert.rejects(worker.verifyStore(), FORBIDDEN);
});

test("with read and write, a job killed after each effect makes each once", async () => {
  const script = `
    import { appendFileSync, readFileSync } from "node:fs";
    import { Client, done } from "oncelog";
    const file = process.argv[1];
    const make = {
      name: "make",
      run({ what }, { key }) {
        appendFileSync(file, what + " " + key + "\\n");
        process.kill(process.pid, "SIGKILL");
      },
      probe: ({ what }, { key }) => (readFileSync(file).includes(key) ? done(what) : undefined),
    };
    await new Client().run("job-killed", { takeOver: true }, async (run) => {
      for (const what of "ab") console.log(await run.call(what, make, { what }));
      await run.end();
    });`;
  const { url, token, caFile } = guarded.access("worker");
  const env = { ONCELOG_URL: url, ONCELOG_TOKEN: token, NODE_EXTRA_CA_CERTS: caFile };
  const file = join(scratch(), "effects");
  const words = ["--input-type=module", "-e", script, file];
  for (const expected of ["SIGKILL", "SIGKILL", "a\nb\n", "a\nb\n"]) {
    const child = launch(process.execPath, words, { cwd: import.meta.dirname, env });
    const { signal, out, err } = await child.ended;
    assert.equal(signal ?? out, expected, err);
  }
  assert.deepEqual(readFileSync(file, "utf8").match(/^./gm), ["a", "b"]);
});

test("read and write are enough for every step", async () => {
  const log = new Client(guarded.access("worker"));
  const id = `job-${fresh()}`;
  const turns = [response("anthropic", "", [["missing", {}]]), response("anthropic", "Done.")];
  await log.run(id, { env: { a: 1 }, labels: { b: "c" } }, async (run) => {
    assert.equal(await run.memo("memo", () => 1), 1);
    const agent = { prompt: "Go", format: "anthropic", model: async () => turns.shift() };
    assert.equal(await run.agent("task", agent), "Done.");
    assert.equal(await run.call("found", found), 2);
    const sealed = { ...boom, probe: () => absent({ sealed: true }) };
    await assert.rejects(run.call("sealed", sealed), { message: "boom" });
    await assert.rejects(run.call("doubt", boom), InDoubt);
    await assert.rejects(log.settle(id, "doubt", { attempt: 1, outcome: "done" }), FORBIDDEN);
    await run.end("failed");
  });
  for await (const { actor } of log.events(id)) assert.equal(actor, "worker");
});

test("write alone makes calls, but reads nothing back", async () => {
  const log = new Client(guarded.access("writer"));
  const id = fresh();
  assert.equal(await log.run(id, (run) => run.call("c", { name: "t", run: () => 1 })), 1);
  await log.run(id, async (run) => {
    assert.equal(await run.call("c", { name: "t", run: never }), 1);
    await assert.rejects(run.memo("m", never), FORBIDDEN);
    await assert.rejects(run.agent("task", { format: "anthropic", model: never }), FORBIDDEN);
    await assert.rejects(run.call("found", found), FORBIDDEN);
    assert.equal(await run.call("found", found), 2);
    await run.end();
  });
  await assert.rejects(
    log.run(id, (run) => run.call("found", found)),
    FORBIDDEN,
  );
});

for (const Loss of [Erased, Unauthorized]) {
  test(`${Loss.name} stops a worker, in a tool or at rest`, async (t) => {
    const server = await own(t, new Guarded(GRANTS));
    const [log, root] = ["worker", "root"].map((name) => new Client(server.access(name)));
    const busy = await log.open("job-busy", { ttlMs: HOUR_MS });
    const resting = await log.open("job-resting", { ttlMs: 3000 });
    const strike = async () => {
      if (Loss === Unauthorized) server.revoke("worker");
      else for (const { id } of [busy, resting]) await root.erase(id, { reason: "asked" });
      await until(() => resting.signal.aborted);
    };
    await assert.rejects(busy.call("first", { name: "t", run: strike }), Loss);
    for (const run of [busy, resting]) {
      assert.ok(run.signal.reason instanceof Loss);
      await assert.rejects(run.call("second", { name: "t", run: never }), Loss);
      await assert.rejects(run.memo("memo", never), Loss);
      await assert.rejects(run.agent("task", { format: "anthropic", model: never }), Loss);
      await assert.rejects(run.end(), Loss);
      await assert.rejects(run.close(), Loss);
      await assert.rejects(log.run(run.id, never), Loss);
    }
  });
}

test("a worker that has lost its run or its token renews no more", async (t) => {
  for (const [status, code] of [
    [410, "erased"],
    [401, "unauthorized"],
  ]) {
    const routes = [];
    const mock = await serve(({ url }, reply) => {
      routes.push(url.split("/").at(-1));
      const lease = { epoch: 1, ttl_ms: 30 };
      const resumed = { run: "r", epoch: 1, lease, cursor: { step: 0, next: "idle" } };
      if (routes.length === 1) reply.end(JSON.stringify(resumed));
      else reply.writeHead(status).end(JSON.stringify({ code, detail: "" }));
    });
    t.after(mock.stop);
    const run = await new Client({ url: mock.url }).open("r");
    await until(() => run.signal.aborted);
    await sleep(100);
    assert.deepEqual(routes, ["resume", "lease"]);
  }
});

test("a worker that knows of an erasure sends no result to a new run of that id", async (t) => {
  const server = await own(t);
  const front = await proxy(server);
  t.after(front.stop);
  const direct = new Client({ url: server.url });
  const run = await new Client({ url: front.url }).open("r", { ttlMs: 3000 });
  const slow = async () => {
    await direct.erase("r", { reason: "asked" });
    await until(() => run.signal.aborted);
    await direct.append("r", [NOTE], { expect_version: 0 });
    front.requests.length = 0;
    return "personal";
  };
  await assert.rejects(run.call("c", { name: "t", run: slow }), Erased);
  await assert.rejects(run.close(), Erased);
  assert.equal(front.requests.length, 0);
});

test("proofs, verify, backup, erasure and retention take their options", async (t) => {
  const log = new Client({ url: (await own(t)).url });
  for (const id of ["a/é", "ended", "idle"]) await log.append(id, [NOTE]);
  await log.append("ended", [{ id: "e", type: "run.ended", data: { outcome: "completed" } }]);
  assert.deepEqual(await log.verifyStore(), { ok: true, runs: 3, events: 4, findings: [] });
  assert.deepEqual(await log.verifyRun("ended"), { ok: true, runs: 1, events: 2, findings: [] });

  const hashOf = async (id) => (await log.getEvent(id, "n")).hash;
  const leaf = async (id) =>
    createHash("sha256")
      .update(`00${await hashOf(id)}`, "hex")
      .digest("hex");
  assert.equal((await log.proofHead()).size, 4);
  const grew = { from: 1, to: 2, path: [await leaf("ended")] };
  assert.deepEqual(await log.consistencyProof({ from: 1, to: 2 }), grew);
  const [hash, path] = [await hashOf("ended"), [await leaf("a/é")]];
  const included = { run: "ended", seq: 1, hash, index: 1, size: 2, path };
  assert.deepEqual(await log.inclusionProof("ended", { size: 2 }), included);
  assert.equal((await log.inclusionProof("ended", { seq: 1 })).index, 1);

  const directory = scratch();
  await log.backup(directory);
  assert.equal((await log.backup(directory, { keep: 1 })).backup, 2);
  const restore = (backup) =>
    launch(BINARY, ["restore", directory, "--data", scratch(), "--backup", backup]).ended;
  assert.notEqual((await restore("1")).code, 0);
  assert.equal((await restore("2")).code, 0);

  assert.deepEqual(await log.erase("a/é", { reason: "asked" }), { run: "a/é", erased: true });
  await assert.rejects(log.getRun("a/é"), { name: "Erased", status: 410, code: "erased" });
  await until(async () => (await log.retention({ dry_run: true, ended_ms: 1000 })).count === 1);
  const swept = { dry_run: false, count: 1, runs: ["idle"] };
  assert.deepEqual(await log.retention({ idle_ms: 1000 }), swept);
  assert.equal((await log.getRun("ended")).status, "ended");
});

test("a text is found and redacted", async (t) => {
  const log = new Client({ url: (await own(t)).url });
  await log.append("r", [{ id: "m", type: "user.message", data: { content: "to ada@x.test" } }]);
  const { value: found } = await log.scan({ pattern: "\\w+@x\\.test", show: true }).next();
  const done = await log.redact(found.text, { runs: ["r"] });
  assert.deepEqual(done.redacted, [{ run: "r", seq: 1 }]);
  assert.equal((await log.events("r").next()).value.data.content, "to [redacted by oncelog]");
});

const LONG = {
  redact: (log, options) => log.redact("a text", options),
  erase: (log, options) => log.erase("r", { reason: "asked", ...options }),
  retention: (log, options) => log.retention(options),
  backup: (log, options) => log.backup("/backups", options),
  verifyStore: (log, options) => log.verifyStore(options),
  verifyRun: (log, options) => log.verifyRun("r", options),
  proofHead: (log, options) => log.proofHead(options),
  consistencyProof: (log, options) => log.consistencyProof({ from: 1, ...options }),
  inclusionProof: (log, options) => log.inclusionProof("r", options),
};

for (const [name, operation] of Object.entries(LONG)) {
  test(`${name} has no time limit, and is resent only if it never began`, async (t) => {
    const problem = (code) => (reply) =>
      reply.writeHead(503).end(JSON.stringify({ code, detail: "" }));
    const slow = (reply) => sleep(200).then(() => reply.end('{"ok":true}'));
    let replies = [problem("overloaded"), slow];
    const mock = await serve((_, reply) => replies.shift()(reply));
    t.after(mock.stop);
    const log = new Client({ url: mock.url, timeoutMs: 100 });
    assert.deepEqual(await operation(log), { ok: true });
    const drop = (reply) => reply.destroy();
    for (const lost of [drop, problem("outcome_unknown"), (reply) => reply.writeHead(504).end()]) {
      replies = [lost, slow];
      await assert.rejects(operation(log), { name: "Unreachable", message: /not sent again/ });
      assert.deepEqual(replies, [slow]);
    }
    const controller = new AbortController();
    replies = [() => controller.abort(new Error("enough"))];
    await assert.rejects(operation(log, { signal: controller.signal }), { message: "enough" });
  });
}

test("a long operation waits for a server that is away", async (t) => {
  const server = await own(t, new Guarded(GRANTS));
  const log = new Client(server.access("root"));
  const { key } = await log.proofHead();
  await server.kill();
  const impatient = new Client({ ...server.access("root"), retryMs: 50 });
  const waiting = log.proofHead();
  await assert.rejects(impatient.proofHead(), Unreachable);
  await server.start();
  assert.equal((await waiting).key, key);
});
