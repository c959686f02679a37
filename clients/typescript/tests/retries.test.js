// Retries, the worker's probes, and lost values: under log.run, in pools and in the agent loop.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, describe, test } from "node:test";

import * as oncelog from "oncelog";

import { BINARY, fresh, launch, proxy, scratch, Server, until } from "./harness.js";
import { response } from "./providers.js";

const { absent, AwaitingApproval, Client, InDoubt, NotDone, RetryLater, tool } = oncelog;
const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

const QUICK = { firstMs: 1, maxMs: 2 };
const HOUR_MS = 3_600_000;
const timedOut = () => new Error("timed out");
const busy = (retryAfterMs) => new NotDone("busy", { retryAfterMs });

/** A tool that throws each of `errors`, and then gives the attempt's number. */
function flaky(errors, fields) {
  const run = (_, { attempt }) =>
    attempt <= errors.length ? Promise.reject(errors[attempt - 1]) : attempt;
  return tool({ name: "flaky", run, ...fields });
}

async function eventsOf(id, type) {
  const found = [];
  for await (const event of log.events(id, { type })) found.push(event);
  return found;
}

async function open(t, client = log) {
  const run = await client.open(fresh());
  t.after(() => run.close());
  return run;
}

async function offer(pool) {
  const id = fresh();
  await log.append(id, [
    { id: "labels", type: "run.configured", data: { labels: { pool } } },
    { id: "m", type: "user.message", data: { content: "Go." } },
  ]);
  return id;
}

/** Runs `work` in a pool. Gives the run's id, and the names of what `work` has thrown. */
async function inPool(t, work) {
  const [pool, stop, thrown] = [fresh(), new AbortController(), []];
  const handler = async (run) => {
    await work(run).catch((error) => (thrown.push(error.name), Promise.reject(error)));
    await run.end();
  };
  const working = log.work(handler, { labels: { pool }, signal: stop.signal, onError() {} });
  t.after(() => (stop.abort(), working));
  return { id: await offer(pool), thrown };
}

const ended = (id) => until(async () => (await log.getRun(id)).status === "ended");

describe("under log.run", { concurrency: true }, () => {
  test("a call makes one attempt, and the next waits until it is due", async (t) => {
    const [run, error] = [await open(t), busy(300)];
    const step = flaky([error, timedOut()], { repeat: "keyed" });
    await assert.rejects(run.call("c", step), (thrown) => thrown === error);
    await assert.rejects(run.call("c", step), { name: "InDoubt", message: /error was.*timed out/ });
    const [first, second] = await eventsOf(run.id, "tool.call");
    assert.ok(Date.parse(second.at) - Date.parse(first.at) >= 300);
  });

  test("a policy goes on past max_attempts, also when its pauses are over at once", async (t) => {
    const errors = [busy(), ...Array(7).fill(timedOut())];
    const step = flaky(errors, { repeat: "keyed", retry: QUICK });
    assert.equal(await (await open(t)).call("c", step), 9);
  });

  test("a policy repeats an unsafe call only after its probe has ruled it out", async (t) => {
    const run = await open(t);
    await assert.rejects(run.call("a", flaky([timedOut()], { retry: QUICK })), InDoubt);
    const probe = () => absent({ sealed: true });
    assert.equal(
      await run.call("b", flaky([timedOut()], { name: "probed", retry: QUICK, probe })),
      2,
    );
  });

  test("when retries run out, a person approves or settles", async (t) => {
    const [run, error] = [await open(t), busy(HOUR_MS)];
    const step = flaky([error], { retry: {} });
    const thrown = await run.call("a", step).catch((each) => each);
    assert.ok(thrown instanceof AwaitingApproval && thrown.cause === error);
    assert.match(thrown.message, /retries have run out.*busy/);
    await log.approve(run.id, "a");
    assert.equal(await run.call("a", step), 2);

    const down = flaky(Array(999).fill(timedOut()), { repeat: "keyed", retry: { forMs: 50 } });
    const message = /Find out, then.*retries have run out.*timed out/;
    await assert.rejects(run.call("b", down), { name: "InDoubt", message });
  });

  test("an abort ends a wait, and so does the loss of the lease", async () => {
    const step = flaky([busy(HOUR_MS)], { retry: { forMs: 2 * HOUR_MS } });
    const [run, stop] = [await log.open(fresh(), { ttlMs: 3000 }), new AbortController()];
    const waiting = run.call("c", step, {}, { signal: stop.signal });
    await until(async () => (await run.view()).calls[0]?.next === "wait_retry");
    stop.abort(new Error("stop"));
    await assert.rejects(waiting, { message: "stop" });
    const fenced = assert.rejects(run.call("c", step), oncelog.Fenced);
    await log.resume(run.id, { worker: "other", take_over: true });
    await fenced;
  });

  test("an inner step's NotDone proves nothing of the tool around it", async (t) => {
    const run = await open(t);
    const outer = { name: "outer", retry: QUICK, run: () => run.call("in", flaky([busy()])) };
    await assert.rejects(run.call("out", outer), InDoubt);
  });

  test("wrong times are refused before the tool runs, or made to fit", async (t) => {
    const run = await open(t);
    const retries = [true, { first_ms: 1 }, { maxMs: 0.5 }, { forMs: Infinity }];
    for (const fields of [{ quietAfterMs: 1 }, ...retries.map((retry) => ({ retry }))]) {
      assert.throws(() => flaky([], fields), TypeError);
      await assert.rejects(run.call("c", { name: "t", run() {}, ...fields }), TypeError);
    }
    for (const ms of [-1, NaN, 0.5, Infinity]) {
      await assert.rejects(run.call(`c${ms}`, flaky([busy(ms)])), NotDone);
    }
  });

  test("an absence counts only from a look that began after the quiet time", async (t) => {
    const front = await proxy(server);
    const run = await open(t, new Client({ url: front.url }));
    t.after(front.stop);
    // The first look begins early, and ends after the quiet time.
    const probe = () => new Promise((resolve) => setTimeout(resolve, 400, absent()));
    const step = flaky([timedOut()], { probe, quietAfterMs: 200, retry: QUICK });
    assert.equal(await run.call("c", step), 2);
    const sent = front.requests.filter(({ url }) => url.endsWith("/recover"));
    const looks = sent.map(({ body }) => JSON.parse(body));
    assert.deepEqual(
      looks.map(({ calls, answers }) => [calls, "looked_after" in answers[0]]),
      [
        [["c"], false],
        [["c"], true],
      ],
    );
  });

  test("a probe's error is recorded, masked, and shown", async (t) => {
    const probe = () => Promise.reject(new Error("no way to db://me:hunter2@db"));
    const message = /probe last answered unknown \(.*db:\/\/me:\*\*\*@db/;
    await assert.rejects((await open(t)).call("c", flaky([timedOut()], { probe })), { message });
  });

  for (const name of ["-c", "1"]) {
    test(`the command in Unstorable supplies the value of the call ${name}`, async (t) => {
      const run = await open(t);
      await run.call("first", flaky([]));
      const call = () => run.call(name, { name: "t", run: () => new Map() });
      const { message } = await call().catch((error) => error);
      const command = message.match(/`(oncelog settle .*)`/)[1].replace("JSON", "'[7]'");
      const env = { ONCELOG_URL: server.url, PATH: `${dirname(BINARY)}:${process.env.PATH}` };
      const { code, err } = await launch("sh", ["-c", command], { env }).ended;
      assert.equal(code, 0, err);
      assert.deepEqual(await call(), [7]);
    });
  }
});

describe("in a pool", { concurrency: true }, () => {
  test("a short wait is slept, and a long one releases the run", async (t) => {
    const step = flaky([timedOut(), busy(3000)], { repeat: "keyed" });
    const { id, thrown } = await inPool(t, (run) => run.call("c", step));
    await ended(id);
    assert.deepEqual(thrown, [RetryLater.name]);
    assert.equal((await log.getCall(id, "c")).value, 3);
  });

  test("retry: false, and a tool that retries cannot help, make one attempt", async (t) => {
    const steps = {
      off: flaky([busy()], { retry: false }),
      safe: flaky([timedOut()], { repeat: "safe" }),
      listed: flaky([timedOut()], { notDone: [Error] }),
    };
    const names = [];
    await inPool(t, async (run) => {
      for (const [name, step] of Object.entries(steps)) {
        names.push(await run.call(name, step, { name }).catch((error) => error.name));
      }
    });
    await until(() => names.length >= 3);
    assert.deepEqual(names.slice(0, 3), ["NotDone", "InDoubt", "Error"]);
  });

  test("a step inside a tool outwaits its retry and its quiet time", async (t) => {
    t.mock.method(console, "error", () => undefined);
    const inner = flaky([busy(1500), timedOut()], { probe: () => absent(), quietAfterMs: 1500 });
    const { id, thrown } = await inPool(t, (run) =>
      run.call("out", { name: "outer", run: () => run.call("in", inner) }),
    );
    await ended(id);
    const { attempt, value } = await log.getCall(id, "out");
    assert.deepEqual([thrown, attempt, value], [[], 1, 3]);
  });

  test("the agent loop finishes a turn's other calls before it lets the run go", async (t) => {
    const slow = { name: "slow", run: () => new Promise((done) => setTimeout(done, 200, "ok")) };
    const tools = [flaky([busy(4000)]), slow];
    const calls = tools.map(({ name }) => [name, {}]);
    const model = async ({ messages }) =>
      messages.length > 1 ? response("anthropic", "Done.") : response("anthropic", "Go.", calls);
    const { id, thrown } = await inPool(t, (run) =>
      run.agent({ format: "anthropic", model, tools }),
    );
    await ended(id);
    const [release] = await eventsOf(id, "lease.ended");
    const results = await eventsOf(id, "tool.result");
    assert.deepEqual(
      results.map(({ seq, data }) => [data.outcome, seq < release.seq]),
      [
        ["not_done", true],
        ["done", true],
        ["done", false],
      ],
    );
    assert.deepEqual(thrown, ["RetryLater"]);
  });

  for (const how of ["program", "agent"]) {
    for (const dies of ["before", "after"]) {
      test(`a worker's probe settles the ${how}'s call after a kill ${dies} its effect`, async (t) => {
        const [pool, outbox] = [fresh(), join(scratch(), "outbox")];
        writeFileSync(outbox, "");
        const words = [join(import.meta.dirname, "mailer.js"), pool, outbox, how];
        const [id, env] = [await offer(pool), { ONCELOG_URL: server.url }];
        assert.equal(
          (await launch(process.execPath, [...words, dies], { env }).ended).signal,
          "SIGKILL",
        );
        const heir = launch(process.execPath, words, { env });
        t.after(() => heir.kill("SIGKILL"));
        await ended(id);
        assert.match(readFileSync(outbox, "utf8"), /^\S+\n$/);
        const [{ data }] = await eventsOf(id, "tool.settled");
        assert.equal(data.outcome, dies === "before" ? "not_done" : "done");
      });
    }
  }
});

test("the agent loop retries a keyed tool by itself, unless it says not to", async (t) => {
  const ask = async (fields) => {
    const replies = [["Go.", [["flaky", {}]]], ["Done."]];
    const model = async () => response("anthropic", ...replies.shift());
    const tools = [flaky([busy(), timedOut()], { repeat: "keyed", ...fields })];
    return (await open(t)).agent("a", { prompt: "Go.", format: "anthropic", model, tools });
  };
  assert.equal(await ask(), "Done.");
  await assert.rejects(ask({ retry: false }), NotDone);
});
