// A program's own steps: approval, once, adopt, children, budgets, facts, tasks and files.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import * as oncelog from "oncelog";
import { z } from "zod";

import { BINARY, fresh, gate, Guarded, scratch, Server } from "./harness.js";

const { AwaitingApproval, ChildRunning, Client, InDoubt, OnceTaken, OverBudget, Waiting } = oncelog;
const server = await new Server().start();
const log = new Client({ url: server.url, binary: BINARY });
after(() => server.kill());

/** A tool that returns its input, and keeps those that it got in `inputs`. */
function echo(fields) {
  const inputs = [];
  return { name: "echo", run: (input) => (inputs.push(input), input), inputs, ...fields };
}

async function list(iterator) {
  const items = [];
  for await (const item of iterator) items.push(item);
  return items;
}

const payment = z.object({ cents: z.number(), currency: z.string().default("EUR") });
const timedOut = () => Promise.reject(new Error("timed out"));

test("a call waits for approval with its lease released, and then runs once", async () => {
  const [ids, pay] = [[fresh(), fresh()], echo({ approval: true, approvalTtlMs: 3_600_000 })];
  const job = (id) => log.run(id, (run) => run.call("pay", pay, { cents: 1 }));
  for (const id of ids) {
    const error = await job(id).catch((error) => error);
    assert.ok(error instanceof AwaitingApproval && error instanceof Waiting);
    assert.ok(Date.parse(error.call.approval_expires_at) > Date.now());
    assert.equal((await log.getRun(id)).status, "idle");
  }
  const pending = await list(log.approvals({ limit: 1 }));
  assert.deepEqual(new Set(pending.map(({ run }) => run)), new Set(ids));

  assert.equal((await log.approve(ids[0], "pay")).state, "intended");
  await log.refuse(ids[1], "pay", { reason: "too dear" });
  assert.deepEqual([await job(ids[0]), await job(ids[0])], [{ cents: 1 }, { cents: 1 }]);
  await assert.rejects(job(ids[1]), { name: "Cancelled", message: /too dear/ });
  assert.equal(pay.inputs.length, 1);
});

test("a changed call runs, is probed and replays with its new input", async () => {
  const id = fresh();
  const seen = [];
  const pay = {
    name: "pay",
    approval: true,
    input: payment,
    run: (input) => (seen.push(input), timedOut()),
    probe: (input) => oncelog.done(input),
  };
  const job = (cents) =>
    log.run(id, async (run) => {
      const value = await run.call("pay", pay, { cents });
      await run.end();
      return value;
    });
  await assert.rejects(job(999), AwaitingApproval);
  await log.approve(id, "pay", { input: { cents: 10 } });
  const changed = { cents: 10, currency: "EUR" };
  assert.deepEqual([await job(999), await job(999), seen], [changed, changed, [changed]]);
  await assert.rejects(job(10), oncelog.StepChanged);
});

test("a change that does not fit the schema runs nothing, and goes back to a person", async () => {
  const [id, pay] = [fresh(), echo({ approval: true, input: payment })];
  const job = () => log.run(id, (run) => run.call("pay", pay, { cents: 1 }));
  await assert.rejects(job(), AwaitingApproval);
  await log.approve(id, "pay", { input: { cents: "ten" } });
  await assert.rejects(job(), ({ call, cause }) => call.unfit && cause instanceof oncelog.BadInput);
  assert.deepEqual([(await log.getCall(id, "pay")).state, pay.inputs], ["awaiting_approval", []]);
  await log.approve(id, "pay", { input: { cents: 10 }, key: (await log.getCall(id, "pay")).key });
  await job();
  assert.deepEqual(pay.inputs, [{ cents: 10, currency: "EUR" }]);
});

test("the twin of a call in doubt waits for a person", async () => {
  await log.run(fresh(), async (run) => {
    const send = { name: "send", run: timedOut };
    await assert.rejects(run.call("a", send), InDoubt);
    await assert.rejects(run.call("b", send), { name: "AwaitingApproval", message: /call "a"/ });
  });
});

test("a once that is taken waits, and then has its owner's result", async () => {
  const [owner, other, started, finish] = [fresh(), fresh(), gate(), gate()];
  let runs = 0;
  const remind = {
    name: "remind",
    once: ({ invoice }) => `invoice-${invoice}`,
    run: () => (runs++, started.open(), finish),
  };
  const job = (id, ...rest) => log.run(id, (run) => run.call("c", remind, ...rest));
  const first = job(owner, { invoice: 42 });
  await started;
  const error = await job(other, { invoice: 42 }).catch((error) => error);
  assert.ok(error instanceof OnceTaken);
  assert.deepEqual(error.call.owner, { run: owner, call: "c" });
  finish.open("sent");
  assert.equal(await first, "sent");
  assert.equal(await job(fresh(), { invoice: 7 }, { once: "invoice-42" }), "sent");
  assert.deepEqual([await job(other, { invoice: 42 }), runs], ["sent", 1]);
});

test("adopt answers for an equal call until that is delivered", async () => {
  let runs = 0;
  const send = { name: "send", run: () => (++runs === 1 ? timedOut() : runs) };
  await log.run(fresh(), async (run) => {
    await assert.rejects(run.call("a", send, {}, { adopt: true }), InDoubt);
    const probed = { ...send, probe: () => oncelog.done("found") };
    assert.equal(await run.call("b", probed, {}, { adopt: true }), "found");
    await run.delivered("b");
    assert.equal(await run.call("c", send, {}, { adopt: true }), 2);
  });
});

test("a child is made once, and its end is the step's result", async () => {
  const id = fresh();
  const job = (name, content = "Count.") =>
    log.run(id, (run) =>
      run.child(name, content, { agent: { system: "You count." }, again: true }),
    );
  const childOf = async (name) => {
    const error = await job(name).catch((error) => error);
    assert.ok(error instanceof ChildRunning, error);
    return error.call.child;
  };
  const child = await childOf("a/b");
  assert.equal(await childOf("a/b"), child);
  await log.run(child, async (run) => {
    assert.deepEqual([run.resumed.parent, run.resumed.agent.system], [id, "You count."]);
    await run.end("completed", "Three.");
  });
  assert.equal(await job("a/b"), "Three.");
  await assert.rejects(job("a/b", "Other."), oncelog.StepChanged);
  await log.run(await childOf("bad"), (run) => run.end("failed", "No."));
  await assert.rejects(job("bad"), oncelog.Failed);
  await log.run(id, (run) => run.end());
  assert.deepEqual([await job("a/b"), (await log.getRun(id)).children.length], ["Three.", 2]);
});

test("a sub-agent can need approval, and be changed", async () => {
  const [id, helper] = [fresh(), oncelog.subAgent({ name: "helper", approval: true })];
  const job = () => log.run(id, (run) => run.call("c", helper, { task: "Spend." }));
  await assert.rejects(job(), AwaitingApproval);
  await log.approve(id, "c", { input: { task: "Save." } });
  const { call } = await job().catch((error) => error);
  assert.equal((await log.transcript(call.child)).messages[0].content[0].text, "Save.");
});

test("a spent budget stops new steps until it is raised", async () => {
  const [id, step] = [fresh(), echo()];
  await log.setPolicy(id, { max_steps: 1 });
  const job = () =>
    log.run(id, async (run) => [await run.call("a", step, 1), await run.call("b", step, 2)]);
  await assert.rejects(job(), OverBudget);
  await log.setPolicy(id, { max_steps: 2 });
  assert.deepEqual(await job(), [1, 2]);
  assert.deepEqual(step.inputs, [1, 2]);
});

test("facts, tasks and checkpoints replay, in an ended run too", async () => {
  const id = fresh();
  const job = async (run) => {
    await run.recordFact("balance", 2n ** 70n, { source: "bank" });
    await run.addTask("a", "Write the report", { embedding: [1, 0] });
    await run.addTask("b", "Send it", { parent: "a" });
    await run.closeTask("b");
    return run.checkpoint("planned");
  };
  const first = await log.run(id, job);
  await log.run(id, async (run) => {
    assert.deepEqual(await job(run), first);
    const zombie = await run.addTask("c", "WRITE the report!").catch((error) => error);
    assert.ok(zombie instanceof oncelog.DuplicateTask);
    assert.equal(zombie.problem.task, "a");
    await assert.rejects(run.addTask("d", "Gild it", { cost: 2, value: 1 }), oncelog.NotWorthIt);
    await run.end();
  });
  assert.deepEqual(await log.run(id, job), first);
  const tasks = await list(log.tasks(id, { limit: 1 }));
  assert.deepEqual(
    tasks.map(({ task, state }) => `${task} ${state}`),
    ["a open", "b done"],
  );
  assert.equal((await log.facts(id))[0].value, 2n ** 70n);
  assert.deepEqual(
    (await list(log.events(id, { type: "checkpoint" }))).map(({ seq }) => seq),
    [first.seq],
  );
});

test("any bytes come back from a blob, and move with an export", async (t) => {
  const [id, bytes] = [fresh(), Buffer.from(Array.from({ length: 256 }, (_, i) => i))];
  await log.run(id, (run) => assert.rejects(run.call("c", echo({ approval: true })), Waiting));
  const { sha256 } = await log.putBlob(id, new Uint8Array(bytes));
  assert.equal((await log.putBlob(id, bytes)).new, false);
  assert.equal((await log.blob(id, (await log.putBlob(id, new Uint8Array())).sha256)).length, 0);
  const other = await oncelog.local(":memory:", { binary: BINARY });
  t.after(() => other.close());
  for (const blobs of [false, true])
    await other.importLines(await list(log.exportLines(id, { blobs })));
  assert.deepEqual(await other.blob(id, sha256), bytes);
  // Its hash covers the server's decision that it needs approval.
  assert.deepEqual(await other.getEvent(id, "c"), await log.getEvent(id, "c"));
});

test("a step that edits is checkpointed once, and a rewind brings its files back", async (t) => {
  const guarded = await new Guarded({ worker: "read,write" }).start();
  t.after(() => guarded.kill());
  const log = new Client({ ...guarded.access("worker"), binary: BINARY });
  const [id, dir] = ["--it's $(a) run", scratch()];
  const file = join(dir, "notes");
  writeFileSync(file, "v1");
  const write = { name: "write", edits: dir, run: () => writeFileSync(file, "v2") };
  for (let i = 0; i < 2; i++) await log.run(id, (run) => run.call("-c", write));
  const [{ seq }, ...others] = await list(log.events(id, { type: "checkpoint" }));
  assert.deepEqual(others, []);

  assert.deepEqual((await log.rewind(id, seq, { dir, dryRun: true })).write, ["notes"]);
  assert.equal(readFileSync(file, "utf8"), "v2");
  assert.equal((await log.rewind(id, seq, { dir })).kept_effects[0].call, "-c");
  assert.equal(readFileSync(file, "utf8"), "v1");
});

test("a checkpoint that fails says why, and its tool does not run", async () => {
  const write = echo({ edits: join(scratch(), "missing") });
  await log.run(fresh(), async (run) => {
    await assert.rejects(run.call("c", write), /checkpoint failed: .*missing/);
    const lacking = new Client({ url: server.url, binary: join(scratch(), "none") });
    await assert.rejects(lacking.checkpoint(run.id, { dir: scratch() }), /ENOENT/);
  });
  assert.deepEqual(write.inputs, []);
});

test("a decision for another input is refused", async () => {
  const id = fresh();
  const ask = (run) => run.call("c", echo({ approval: true }));
  const { call } = await log.run(id, ask).catch((error) => error);
  const key = "0".repeat(call.key.length);
  await assert.rejects(log.approve(id, "c", { key }), { code: "wrong_state" });
  await assert.rejects(log.refuse(id, "c", { key }), { code: "wrong_state" });
  await assert.rejects(log.approve(id, "c", { hold: call.hold + 1 }), { code: "wrong_state" });
  await assert.rejects(log.refuse(id, "c", { hold: call.hold + 1 }), { code: "wrong_state" });
  assert.equal((await log.approve(id, "c", { key: call.key })).state, "intended");
});

test("after a restore, a new step goes to its probe first", async (t) => {
  const [id, backup, data, paid] = [fresh(), join(scratch(), "b"), join(scratch(), "d"), []];
  const step = (client, cents, probe) => {
    const pay = { name: "pay", run: () => (paid.push(cents), cents), probe };
    return client.run(id, (run) => run.call(`pay-${cents}`, pay, { cents }));
  };
  await step(log, 1);
  await log.backup(backup);
  execFileSync(BINARY, ["restore", backup, "--data", data], { stdio: "pipe" });
  const restored = await oncelog.local(data, { binary: BINARY });
  t.after(() => restored.close());
  assert.equal(await step(restored, 2, () => oncelog.done("found")), "found");
  assert.equal(await step(restored, 3, () => oncelog.absent({ sealed: true })), 3);
  await assert.rejects(
    step(restored, 4),
    (error) => error instanceof InDoubt && error.call.restored,
  );
  assert.deepEqual(paid, [1, 3]);
});

test("a replay renews no fact, and a new look does", async () => {
  const id = fresh();
  const record = (run, price) => run.recordFact("price", price, { source: "shop" });
  const job = async (...prices) => {
    await log.run(id, async (run) => {
      for (const [n, price] of prices.entries()) {
        const look = { name: "look", run: () => price };
        const name = `look-${n}`;
        await record(run, await (n % 2 ? run.memo(name, look.run) : run.call(name, look)));
      }
    });
    return (await list(log.events(id, { type: "fact.recorded" }))).map(({ data }) => data.value);
  };
  const twice = async (...prices) => {
    for (let n = 0; n < 2; n++) assert.deepEqual(await job(...prices), prices);
  };
  await twice(5, 6);
  await twice(5, 6, 6);
  await log.run(id, (run) => run.memo("look-3", () => 5)); // It stops before it records that.
  await twice(5, 6, 6, 5);
  const looks = [
    () => 5,
    (run) => run.call("again", { name: "look", run: () => 5 }, {}, { again: true }),
    (run) => run.memo("anew", () => 5),
  ];
  for (const look of looks) await log.run(id, async (run) => record(run, await look(run)));
  assert.deepEqual(await job(), [5, 6, 6, 5, 5, 5, 5]);
});

test("a fork's own budget, trust and a dry erasure", async () => {
  const id = fresh();
  await log.setPolicy(id, { max_steps: 1 });
  const { call } = await log.run(id, (run) => run.child("help", "Go.").catch((error) => error));
  const plan = await log.erase(id, { dry_run: true });
  assert.deepEqual(plan, { run: id, erased: false, descendants: [call.child] });
  await log.trust(id, { reason: "Checked." });
  const [trusted] = await list(log.events(id, { type: "run.trusted" }));
  assert.deepEqual(trusted.data, { reason: "Checked." });
  const step = async (own_budget) => {
    const { run: fork } = await log.fork(id, fresh(), { at: 1, own_budget });
    return log.run(fork, (run) => run.call("a", { name: "t", run: () => 1 }));
  };
  await assert.rejects(step(false), OverBudget);
  assert.equal(await step(true), 1);
  assert.deepEqual(await log.erase(id, { reason: "asked" }), { ...plan, erased: true });
});
