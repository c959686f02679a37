import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";

import { CancelRequested, Client, NotDone, RunEnded } from "oncelog";

import { fresh, gate, proxy, Server, until } from "./harness.js";
import { all, counted, leftAt, poolOn } from "./programs.js";
import { response } from "./providers.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());
const pool = poolOn(log);
const DAY_MS = 86_400_000;
const cancelled = (id, reason) => assert.rejects(log.result(id), { name: "RunCancelled", reason });
const endHard = (id) =>
  log.append(id, [{ id: "e", type: "run.ended", data: { outcome: "cancelled" } }]);

/** A handler that does `work`, and after a cancel sleeps and then apologises. */
function tidy(work) {
  const mail = counted("mail");
  const apologise = { name: "mail", run: (_, { cancelRequested }) => mail.run(cancelRequested) };
  const handler = async (run) => {
    try {
      await work(run);
      await run.end();
    } catch (error) {
      if (!(error instanceof CancelRequested)) throw error;
      await run.sleep("breathe", 10);
      await run.call("apologise", apologise);
      throw error;
    }
  };
  return Object.assign(handler, { apologies: mail.effects });
}

test("a cancel wakes a run, is raised at one step on every replay, and ends it", async (t) => {
  const later = counted("later");
  const handler = tidy(async (run) => (await run.sleep("pause", DAY_MS), run.call("later", later)));
  const { start, errors } = pool(t, handler);
  const id = await start();
  await leftAt(log, id, "wait_time");
  await log.cancel(id, { reason: "Withdrawn" });
  await log.cancel(id, { reason: "Again" });
  await cancelled(id, "Withdrawn");
  await log.cancel(id);
  await assert.rejects(log.run(id, handler), { name: "CancelRequested", reason: "Withdrawn" });
  assert.deepEqual([handler.apologies, later.effects, errors], [[false], [], []]);
});

test("a running tool sees the cancel, at no cost to one that never looks", async (t) => {
  const [front, looking, id] = [await proxy(server), gate(), fresh()];
  t.after(front.stop);
  const watches = () => front.requests.filter(({ url }) => url.includes("cancel.requested")).length;
  async function run(_, current) {
    assert.deepEqual([watches(), current.cancelRequested], [0, false]);
    looking.open();
    await once(current.cancelSignal, "abort");
    throw new NotDone(`stopped: ${current.cancelRequested}, ${current.cancelSignal.reason.reason}`);
  }
  const handler = tidy(async (held) => {
    await held.call("blind", counted("blind"));
    await held.call("long", { name: "long", retry: {}, run });
  });
  const program = assert.rejects(new Client({ url: front.url }).run(id, handler), CancelRequested);
  await Promise.race([looking, program]);
  await log.cancel(id, { reason: "Enough" });
  await program;
  await cancelled(id, "Enough");
  const [, { data }] = await all(log.events(id, { type: "tool.result" }));
  assert.match(data.content, /stopped: true, Enough/);
  assert.deepEqual([handler.apologies, watches()], [[false], 1]);
});

test("a doubt beside the cancel is settled before the run ends", async (t) => {
  const pay = { name: "pay", run: () => Promise.reject(new Error("timed out")) };
  const { start, errors } = pool(t, async (run) => {
    const [, sleep] = await Promise.allSettled([run.call("pay", pay), run.sleep("s", DAY_MS)]);
    throw sleep.reason;
  });
  const id = await start();
  await leftAt(log, id, "settle");
  await log.cancel(id);
  await until(async () => (await all(log.events(id, { type: "lease.ended" }))).length === 2);
  assert.notEqual((await log.getRun(id)).status, "ended");
  await log.settle(id, "pay", { attempt: 1, outcome: "done" });
  await cancelled(id, undefined);
  assert.deepEqual(errors, []);
});

test("a retry that is to end a doubt is not shown the cancel", async (t) => {
  const seen = [];
  async function run(_, current) {
    if (current.attempt > 1) return seen.push(current.cancelRequested);
    const aborted = once(current.cancelSignal, "abort");
    await log.cancel(current.run);
    await aborted;
    throw new Error("cut off");
  }
  const pay = { name: "pay", repeat: "keyed", retry: { firstMs: 1 }, run };
  const { start } = pool(
    t,
    tidy(async (held) => (await held.call("pay", pay), held.sleep("s", DAY_MS))),
  );
  const id = await start();
  await cancelled(id, undefined);
  assert.deepEqual([seen, (await log.getCall(id, "pay")).state], [[false], "done"]);
});

test("a safe tool gives way to a cancel at a wait inside it", async (t) => {
  t.mock.method(console, "error", () => {});
  const handler = tidy((run) =>
    run.call("outer", { name: "outer", repeat: "safe", run: () => run.sleep("inner", DAY_MS) }),
  );
  const { start, errors } = pool(t, handler);
  const id = await start();
  await until(async () => (await log.getRun(id)).calls.length === 2);
  await log.cancel(id);
  await cancelled(id, undefined);
  assert.deepEqual([handler.apologies, errors], [[false], []]);
});

for (const name of [["chat"], []]) {
  test(`the agent loop ${name.length ? "with" : "without"} a name raises a cancel on every replay`, async (t) => {
    const pay = counted("pay", { approval: true });
    const model = t.mock.fn(() => response("anthropic", "Paying.", [["pay", {}]]));
    const handler = tidy((run) => run.agent(...name, { format: "anthropic", model, tools: [pay] }));
    const { add, errors } = pool(t, handler);
    const id = await add();
    await leftAt(log, id, "approve");
    await log.cancel(id, { reason: "No" });
    await cancelled(id, "No");
    await assert.rejects(log.run(id, handler), CancelRequested);
    assert.deepEqual(
      [handler.apologies, pay.effects, model.mock.callCount(), errors],
      [[false], [], 1, []],
    );
  });
}

test("a child gets the cancel, and cleans up before its parent", async (t) => {
  const handler = tidy((run) =>
    run.resumed.parent ? run.sleep("s", DAY_MS) : run.child("c", "Go."),
  );
  const { start, errors } = pool(t, handler);
  const id = await start();
  const { child } = await leftAt(log, id, "wait_child");
  await leftAt(log, child, "wait_time");
  await log.cancel(id, { reason: "Stop" });
  await cancelled(id, "Stop");
  await cancelled(child, "Stop");
  assert.deepEqual([handler.apologies.length, errors], [2, []]);
});

test("a handler that returns with no step ends a cancelled run, unless its pool is stopping", async (t) => {
  const [id, labels, stopping] = [fresh(), { pool: fresh() }, new AbortController()];
  await log.start(id, { labels });
  await log.cancel(id, { reason: "Early" });
  await log.work(() => stopping.abort(), { labels, signal: stopping.signal });
  assert.equal((await log.getRun(id)).outcome, undefined);
  pool(t, () => {}, { labels });
  await cancelled(id, "Early");
});

test("a hard end is RunEnded, and no failure in a pool", async (t) => {
  const id = fresh();
  const blocked = log.run(id, (run) => run.sleep("s", DAY_MS));
  const ended = assert.rejects(blocked, { name: "RunEnded", outcome: "cancelled" });
  await until(async () => (await log.getRun(id).catch(() => {}))?.calls.length);
  await endHard(id);
  await ended;

  const [thrown, later] = [gate(), counted("later")];
  const { start, stop, errors } = pool(t, async (run) => {
    await endHard(run.id);
    await run.call("later", later).catch((error) => (thrown.open(error), Promise.reject(error)));
  });
  await start();
  assert.ok((await thrown) instanceof RunEnded);
  await stop();
  assert.deepEqual([later.effects, errors], [[], []]);
});
