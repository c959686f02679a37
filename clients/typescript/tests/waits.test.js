// Starting a program, its waits and its result.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";

import * as oncelog from "oncelog";

import { BINARY, fresh, Server, until } from "./harness.js";
import { all, counted, leftAt, poolOn } from "./programs.js";
import { response } from "./providers.js";

const { Client, TimedOut } = oncelog;
const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());
const pool = poolOn(log);
const DAY_MS = 86_400_000;
const begun = (id) => until(async () => (await log.getRun(id).catch(() => {}))?.calls.length);

test("a run is started once, and its result is how it ended", async (t) => {
  const labels = { pool: fresh() };
  pool(t, (run) => run.end(run.input), { labels });
  const start = (id, input) => log.start(id, { input, labels }).then(() => log.result(id));
  assert.deepEqual(await start("once", { value: [2n ** 60n] }), [2n ** 60n]);
  assert.deepEqual(await start("once", { value: [2n ** 60n] }), [2n ** 60n]);
  await assert.rejects(start("once", {}), /started with another input/);
  const failed = { name: "RunFailed", outcome: "failed", reason: "No stock" };
  await assert.rejects(start(fresh(), { outcome: "failed", reason: "No stock" }), failed);

  await log.start("untaken");
  for (const timeoutMs of [0, 50])
    await assert.rejects(log.result("untaken", { timeoutMs }), TimedOut);
  await assert.rejects(log.result("untaken", { signal: AbortSignal.timeout(20) }), {
    name: "TimeoutError",
  });
  await assert.rejects(log.result("nowhere"), { code: "no_such_run" });
});

test("in a pool a wait holds no worker, and signals are taken once and in order", async (t) => {
  const { start, errors } = pool(t, async (run) => {
    const replies = [];
    for (const name of "abcd")
      replies.push(await run.waitFor(name, "reply", { timeoutMs: DAY_MS }));
    await run.sleep("pause", 30);
    await run.sleep("past", new Date(0));
    await assert.rejects(run.waitFor("none", "other", { timeoutMs: 0 }), TimedOut);
    await run.end({ value: replies });
  });
  const id = await start();
  const { wait } = await leftAt(log, id, "wait_signal");
  assert.ok(Math.abs(Date.parse(wait.until) - Date.now() - DAY_MS) < 120_000);
  const long = "x".repeat(300);
  for (const [value, name] of [
    [1, long],
    [1, long],
    [undefined, "m"],
    [null, "m"],
  ])
    await log.signal(id, "reply", value, { id: name });
  execFileSync(BINARY, ["signal", id, "reply", "2", "--id", "n", "--url", server.url]);
  await log.signal(id, "reply", 2, { id: "n" });
  await log.signal(id, "reply", { text: "Thanks" });
  assert.deepEqual([await log.result(id), errors], [[1, null, 2, { text: "Thanks" }], []]);
});

test("a deadline stays as it was first set, and a bad one is refused", async () => {
  const id = fresh();
  const sleep = (ms) =>
    log.run(id, async (run) => {
      const asleep = run.sleep("pause", ms).catch((error) => error);
      await begun(id);
      return { asleep }; // Leaving the run ends the blocking, and not the sleep.
    });
  const [first, second] = [await (await sleep(DAY_MS)).asleep, await (await sleep(1)).asleep];
  assert.ok(first instanceof oncelog.Asleep);
  assert.equal(second.message, first.message);
  await log.run(id, async (run) => {
    for (const time of [NaN, Infinity, "3", undefined, new Date(NaN)])
      await assert.rejects(run.sleep("bad", time), TypeError);
    await assert.rejects(run.waitFor("bad", { signal: "x" }), TypeError);
  });
});

test("under log.run a wait blocks without polling, and through an outage", async (t) => {
  const own = await new Server().start();
  t.after(() => own.kill());
  t.mock.method(console, "error", () => {});
  const [client, id] = [new Client({ url: own.url, retryMs: 50 }), fresh()];
  const reads = t.mock.method(client, "getRun");
  const program = client.run(id, async (run) => run.end({ value: await run.waitFor("w", "go") }));
  await until(() => reads.mock.callCount() > 0);
  const [outages, reader] = [[], new Client({ url: own.url, retryMs: 50 })];
  const onError = (error) => outages.push(error);
  const [result, watched] = [reader.result(id, { onError }), all(reader.watch(id, { onError }))];
  assert.equal(reads.mock.callCount(), 1);
  await own.kill();
  await until(() => outages.length >= 2);
  await assert.rejects(reader.result(id, { timeoutMs: 0, onError }), TimedOut);
  await own.start();
  await new Client({ url: own.url }).signal(id, "go", 7);
  await program;
  assert.deepEqual([await result, (await watched).at(-1).type], [7, "end"]);
});

test("an abort ends the blocking, and a name that timed out is not waited for again", async () => {
  await log.run(fresh(), async (run) => {
    const signal = AbortSignal.timeout(50);
    await assert.rejects(run.waitFor("w", "go", { signal }), { name: "TimeoutError" });
    await assert.rejects(run.waitFor("round", "go", { timeoutMs: 20 }), TimedOut);
    await assert.rejects(run.waitFor("round", "go", { timeoutMs: 20 }), oncelog.StepRepeated);
  });
});

test("a tool that has had its effect stays for a wait inside it", async (t) => {
  t.mock.method(console, "error", () => {});
  const charge = counted("charge");
  const { start } = pool(t, async (run) => {
    const both = { name: "both", run: () => (charge.run({}), run.waitFor("inner", "go")) };
    await run.end({ value: await run.call("outer", both) });
  });
  const id = await start();
  await until(async () => (await log.getRun(id)).calls.some((call) => call.wait && call.inner));
  await log.signal(id, "go", 3);
  assert.deepEqual([await log.result(id), charge.effects.length], [3, 1]);
});

test("a model sleeps and waits through tools", async (t) => {
  const tools = [
    oncelog.sleepTool(),
    oncelog.waitTool("reply"),
    oncelog.waitTool("none", { name: "brief", timeoutMs: 1 }),
  ];
  const calls = [
    ["sleep", { seconds: 0.02 }],
    ["sleep", { seconds: -1 }],
    ["wait_for_reply", {}],
    ["brief", {}],
  ];
  let read;
  const model = ({ messages }) => {
    if (messages.length === 1) return response("anthropic", "Wait.", calls);
    read = messages.at(-1).content.map(({ content }) => JSON.stringify(content));
    return response("anthropic", "Done.");
  };
  const { start, errors } = pool(t, async (run) =>
    run.end({ value: await run.agent("a", { prompt: "Go.", format: "anthropic", model, tools }) }),
  );
  const id = await start();
  await leftAt(log, id, "wait_signal");
  await log.signal(id, "reply", "Thanks");
  assert.deepEqual([await log.result(id), errors], ["Done.", []]);
  [/time has passed/, /wrong input/, /Thanks/, /No signal came/].forEach((said, i) =>
    assert.match(read[i], said),
  );
});
