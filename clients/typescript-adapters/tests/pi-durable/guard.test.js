import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { hook, SessionFailed, ToolTask } from "@earendil-works/pi-durable";
import {
  absent,
  AwaitingApproval,
  CancelRequested,
  Client,
  current,
  done,
  Fenced,
  InDoubt,
  NotDone,
  OverBudget,
  Unreachable,
} from "oncelog";
import { OncelogStorage } from "oncelog-adapters/pi-durable";

import { fresh, gate, proxy, Server, until } from "../../../typescript/tests/harness.js";
import { context, mailTool, says, start } from "./agent.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

// `runs` counts the times that the tool's code ran, and `held` gives the first hold.
async function guarded(execute, { id = fresh(), client = log, guard, fields, ...options } = {}) {
  const storage = await OncelogStorage.open(client, id, { takeOver: true, labels: { team: "a" } });
  const session = { id, runs: 0, held: gate() };
  const counted = (...parts) => (session.runs++, execute(...parts));
  const tool = storage.guard(mailTool(counted, fields), { onHold: session.held.open, ...guard });
  return Object.assign(session, await start(storage, tool, options));
}

const sends = async () => says("Sent.");
const timesOut = async () => {
  throw new Error("timed out");
};
const texts = async (session) => (await session.answer()).results.map(({ text }) => text);
const states = async (id) => (await Array.fromAsync(log.calls(id))).map(({ state }) => state);
const failedBy = (type) => (error) => error instanceof SessionFailed && error.cause instanceof type;

test("the session is an ordinary run", async () => {
  const session = await guarded(sends, { mails: 2, prompt: "x".repeat(5000) });
  const { usages } = await session.answer();
  const total = (name) => usages.reduce((sum, each) => sum + each[name], 0);
  assert.deepEqual(await states(session.id), ["done", "done"]);
  const { labels, usage, status, cursor } = await log.getRun(session.id);
  assert.deepEqual(labels, { framework: "pi-durable", team: "a" });
  assert.deepEqual([status, cursor.next], ["idle", "idle"]);
  assert.deepEqual(
    [usage.input, usage.output, usage.cache_read, usage.cache_write],
    ["input", "output", "cacheRead", "cacheWrite"].map(total),
  );
  assert.ok(usage.output > 0 && usage.cache_read > 0);
  const { messages } = await log.transcript(session.id);
  assert.deepEqual(
    messages.map(({ role, content }) => `${role}: ${content[0].text}`),
    [
      `user: ${"x".repeat(2000)}…`,
      "assistant: [calls mail]",
      "assistant: [calls mail]",
      "assistant: All sent.",
    ],
  );
});

for (const isError of [false, true]) {
  test(`a replay gives what the tool streamed, with isError ${isError}`, async () => {
    const streams = async (_, api) => {
      api.output("Queued.");
      api.diagnostic({ severity: "info", message: "slow" });
      await api.details({ id: 7 }, context);
      return { isError };
    };
    const { results } = await (await guarded(streams)).answer();
    assert.match(results[0].text, /^Queued\.[^]*slow/);

    const reached = gate();
    const afterTool = (_call, _result, _api, { abortSignal }) =>
      new Promise((_, reject) => {
        abortSignal.addEventListener("abort", () => reject(abortSignal.reason));
        reached.open();
      });
    const first = await guarded(streams, { hooks: [hook(ToolTask, { afterTool })] });
    await reached;
    await first.close();
    const second = await guarded(streams, { id: first.id });
    assert.deepEqual((await second.answer()).results, results);
    assert.deepEqual([first.runs, second.runs], [1, 0]);
    assert.deepEqual(await states(first.id), [isError ? "failed" : "done"]);
  });
}

for (const [settlement, text, isError] of [
  [{ outcome: "done", content: "It arrived." }, /^It arrived\.$/, false],
  [{ outcome: "done", value: { id: 7 } }, /^\{"id":7\}$/, false],
  [{ outcome: "done" }, /is done/, false],
  [{ outcome: "failed", content: "It bounced." }, /It bounced\./, true],
  [{ outcome: "abandoned" }, /nobody knows/, true],
]) {
  test(`a thrown error waits to be settled: ${JSON.stringify(settlement)}`, async () => {
    const session = await guarded(timesOut);
    const doubt = await session.held;
    assert.ok(doubt instanceof InDoubt);
    assert.equal(doubt.cause.message, "timed out");
    await log.settle(session.id, doubt.call.call, { attempt: 1, ...settlement });
    const [result] = (await session.answer()).results;
    assert.match(result.text, text);
    assert.deepEqual([result.isError, session.runs], [isError, 1]);
  });
}

test("by default a doubt is printed, and an abort ends the wait", async (t) => {
  const printed = gate();
  t.mock.method(console, "error", printed.open);
  const session = await guarded(timesOut, { guard: { onHold: undefined } });
  assert.match(await printed, /may have happened.*`oncelog settle run-\S+ pi:task:\d+ .*timed out/);
  await session.conversation.abort(context);
  assert.match((await texts(session))[0], /aborted/);
  assert.deepEqual(await states(session.id), ["maybe_done"]);
});

test("an error is final for a safe tool, and where `failed` says so", async () => {
  for (const options of [{ fields: { replay: "safe" } }, { guard: { failed: () => true } }]) {
    const session = await guarded(timesOut, options);
    assert.match((await texts(session))[0], /timed out/);
    assert.deepEqual([await states(session.id), session.runs], [["failed"], 1]);
  }
});

test("a probe settles a doubt, and a keyed tool is repeated with its key", async () => {
  const probed = await guarded(timesOut, { guard: { probe: ({ n }) => done(`Found ${n}.`) } });
  assert.deepEqual([await texts(probed), probed.runs], [["Found 0."], 1]);

  const keys = [];
  const flaky = () => (keys.push(current().key) === 1 ? timesOut() : sends());
  assert.deepEqual(await texts(await guarded(flaky, { guard: { repeat: "keyed" } })), ["Sent."]);
  assert.deepEqual(keys, [keys[0], keys[0]]);
});

test("a request that is turned away is made again when it is due, and holds nobody", async () => {
  const busy = () => Promise.reject(new NotDone("busy", { retryAfterMs: 400 }));
  const flaky = () => (current().attempt === 1 ? busy() : sends());
  for (const guard of [{ repeat: "safe" }, { retry: {} }]) {
    const session = await guarded(flaky, { guard: { ...guard, onHold: assert.fail } });
    assert.deepEqual([await texts(session), session.runs], [["Sent."], 2]);
    const [first, second] = await Array.fromAsync(log.events(session.id, { type: "tool.call" }));
    assert.ok(Date.parse(second.at) - Date.parse(first.at) >= 400);
  }
});

test("with `proceed` the model hears of the doubt, and its retry waits for a person", async () => {
  const twin = gate();
  const onHold = (reason) => void (reason instanceof AwaitingApproval && twin.open(reason));
  const calls = [];
  const flaky = () => (calls.push(current().call) === 1 ? timesOut() : sends());
  const session = await guarded(flaky, { guard: { proceed: true, onHold }, retries: true });
  const { call } = await twin;
  assert.deepEqual(calls, [call.twin]);
  await log.approve(session.id, call.call);
  const [doubt, sent] = await texts(session);
  assert.match(doubt, /may have happened.*oncelog settle/);
  assert.equal(sent, "Sent.");
});

test("each run of a tool that parks is a call, and gets its own checkpoint", async () => {
  const parks = async (_, { checkpoint = 0, now }) =>
    checkpoint < 2 ? { kind: "sleep", until: now() + 1, checkpoint: checkpoint + 1 } : sends();
  const session = await guarded(parks, { guard: { once: () => "parks" } });
  assert.deepEqual([await texts(session), session.runs], [["Sent."], 3]);
  assert.deepEqual(await states(session.id), ["done", "done", "done"]);
});

for (const [lost, runs] of [
  ["attempt_id", 0],
  ["tool.result", 1],
]) {
  test(`no answer to ${lost} stops the session, and the model never hears of it`, async (t) => {
    const front = await proxy(server);
    t.after(front.stop);
    front.before = ({ body }) => body.includes(`"${lost}"`) && "drop";
    const client = new Client({ url: front.url, retryMs: 50 });
    const first = await guarded(sends, { client, retries: true });
    await assert.rejects(first.answer(), failedBy(Unreachable));
    assert.equal(first.runs, runs);

    const second = await guarded(sends, { id: first.id, guard: { probe: () => done("Sent.") } });
    assert.deepEqual([await texts(second), first.runs + second.runs], [["Sent."], 1]);
  });
}

test("a replaced process reports its running tool, and starts no other", async () => {
  const [running, finish] = [gate(), gate()];
  const first = await guarded(() => (running.open(), finish.then(sends)), { mails: 2 });
  await running;
  const second = await guarded(sends, { id: first.id, mails: 2 });
  await second.held;
  finish.open();
  await assert.rejects(first.answer(), failedBy(Fenced));
  assert.deepEqual([await texts(second), first.runs, second.runs], [["Sent.", "Sent."], 1, 1]);
});

test("a session goes on through a restart of the server inside a tool", async () => {
  let restarted;
  const session = await guarded(async () => {
    await server.kill();
    restarted = server.start();
    return sends();
  });
  assert.deepEqual([await texts(session), session.runs], [["Sent."], 1]);
  await restarted;
  assert.deepEqual(await states(session.id), ["done"]);
});

test("a turn that a budget refuses is still committed", async () => {
  const id = fresh();
  const spends = async () => (await log.setPolicy(id, { max_tokens: 1 }), sends());
  assert.equal((await (await guarded(spends, { id })).answer()).status, "done");
  assert.equal((await log.transcript(id)).messages.length, 2);
});

test("a call that a budget refuses stops the session until that is raised", async () => {
  const id = fresh();
  const spends = async () => (await log.setPolicy(id, { max_steps: 1 }), sends());
  const first = await guarded(spends, { id, mails: 2 });
  await assert.rejects(first.answer(), failedBy(OverBudget));
  await log.setPolicy(id, { max_steps: 5 });
  const second = await guarded(sends, { id, mails: 2 });
  assert.deepEqual([await texts(second), first.runs, second.runs], [["Sent.", "Sent."], 1, 1]);
});

test("a cancel reaches a call that its rule has held, and fails the session", async () => {
  const session = await guarded(sends, { guard: { approval: () => true } });
  assert.ok((await session.held) instanceof AwaitingApproval);
  await log.cancel(session.id);
  await assert.rejects(session.answer(), failedBy(CancelRequested));
  assert.deepEqual([session.runs, await states(session.id)], [0, ["cancelled"]]);
  assert.equal((await log.getRun(session.id)).outcome, "cancelled");
});

test("after a cancel no call of a turn passes for clean-up, and the run ends", async () => {
  for (const [mails, heard] of [
    [3, false],
    [3, true],
    [0, false],
  ]) {
    const id = fresh();
    await log.run(id, () => undefined);
    await log.cancel(id, { reason: "Withdrawn" });
    if (heard) await log.run(id, (run) => assert.rejects(run.sleep("first", 1), CancelRequested));
    const session = await guarded(sends, { id, mails, together: true });
    if (mails > 0) await assert.rejects(session.answer(), failedBy(CancelRequested));
    else await session.answer();
    assert.deepEqual([session.runs, (await log.getRun(id)).outcome], [0, "cancelled"]);
  }
});

test("`notDone`, a safe tool's `retry` and a probe's absence each lead to another attempt", async () => {
  const flaky = () => (current().attempt === 1 ? Promise.reject(new RangeError("no")) : sends());
  for (const guard of [
    { notDone: [RangeError] },
    { notDone: (error) => error instanceof RangeError, repeat: "safe" },
    { repeat: "safe", retry: { firstMs: 1 } },
    { probe: () => absent(), quietAfterMs: 50 },
    { probe: () => absent({ sealed: true }) },
  ]) {
    const session = await guarded(flaky, { guard: { ...guard, onHold: assert.fail } });
    assert.deepEqual([await texts(session), session.runs], [["Sent."], 2]);
  }
});

test("an approver's input that does not fit the tool goes back to a person", async () => {
  const session = await guarded(({ n }) => says(`Sent ${n}.`), { guard: { approval: true } });
  const { call } = (await session.held).call;
  await log.approve(session.id, call, { input: { n: "seven" } });
  await until(async () => (await log.getCall(session.id, call)).unfit);
  await log.approve(session.id, call, {
    input: { n: 7 },
    key: (await log.getCall(session.id, call)).key,
  });
  assert.deepEqual([await texts(session), session.runs], [["Sent 7."], 1]);
});

test("a safe tool whose inner step awaits approval spends no attempts on the wait", async () => {
  const inner = fresh();
  const ask = { name: "ask", approval: true, run: () => "Sent." };
  const asks = async () => says(await log.run(inner, (run) => run.call("ask", ask)));
  const session = await guarded(asks, { guard: { repeat: "safe" } });
  assert.ok((await session.held) instanceof AwaitingApproval);
  await sleep(500);
  await log.approve(inner, "ask");
  assert.deepEqual([await texts(session), session.runs], [["Sent."], 2]);
});
