import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setImmediate as tick } from "node:timers/promises";

import { Client, subAgent } from "oncelog";

import { gate, proxy, Server, until } from "./harness.js";
import { poolOn } from "./programs.js";
import { response } from "./providers.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

const pool = poolOn(log);

const ended = (id) => until(async () => (await log.getRun(id)).status === "ended");
// Work that leaves the cursor idle once it is done.
const STEP = { name: "step", run: () => 1 };
const INTENT = { id: "first", type: "tool.intent", data: { tool: "step", input: {} } };

test("it takes runs side by side up to its limit, and a stop waits for them", async (t) => {
  const [seen, finish] = [[], gate()];
  const handler = async (run) => (seen.push(run.id), await finish, run.end());
  const { add, stop, errors } = pool(t, handler, { concurrency: 2 });
  const ids = [await add(), await add(), await add()];
  await until(() => seen.length === 2);
  let stopped = false;
  const stopping = stop().then(() => (stopped = true));
  await tick();
  assert.equal(stopped, false);
  finish.open();
  await stopping;
  const statuses = await Promise.all(ids.map(async (id) => (await log.getRun(id)).status));
  assert.deepEqual([statuses.sort(), errors], [["ended", "ended", "idle"], []]);
});

test("a run whose handler threw comes back, even if its cursor is idle", async (t) => {
  const { add, errors } = pool(
    t,
    async (run) => {
      await run.call("first", STEP);
      if (run.epoch === 1) throw new Error("a bug");
      await run.end();
    },
    { ttlMs: 1000 },
  );
  const id = await add([INTENT]);
  await ended(id);
  assert.deepEqual(errors, [["a bug", id]]);
});

const endings = async (id) => {
  const found = [];
  for await (const { data } of log.events(id, { type: "lease.ended" })) found.push(data);
  return found;
};

test("a failure is recorded with the release, masked and cut", async (t) => {
  const { add } = pool(t, (run) => {
    if (run.epoch > 1) return run.end();
    throw new Error(`no redis://:marmalade@cache \ud83d${"é".repeat(4000)}`);
  });
  const id = await add();
  await ended(id);
  assert.ok((await endings(id))[0].error.startsWith("Error: no redis://:***@cache"));
});

for (const caught of [false, true]) {
  test(`a run that is out of turns is parked, caught: ${caught}`, async (t) => {
    let turns = 0;
    const model = async () => response("anthropic", "So.", ++turns > 2 ? [] : [["missing", {}]]);
    const { add } = pool(t, (run) =>
      run.agent({ format: "anthropic", model, maxTurns: 2 }).then(
        () => run.end(),
        (error) => caught || Promise.reject(error),
      ),
    );
    const id = await add();
    const alert = await until(async () => (await log.alerts()).find(({ run }) => run === id));
    assert.deepEqual([alert.kind, turns], ["parked", 2]);
    assert.match((await endings(id))[0].error, /TooManyTurns/);
    await log.append(id, [{ id: "on", type: "user.message", data: { content: "Go on." } }]);
    await ended(id);
  });
}

test("a tool that waits for a child does not keep the pool from it", async (t) => {
  let effects = 0;
  const { add, errors } = pool(t, async (run) => {
    if (run.resumed.parent) return run.end("completed", "Found.");
    await run.call("charge", {
      name: "charge",
      run: () => (effects++, run.child("look", "Look.")),
    });
    await run.end();
  });
  const id = await add();
  await ended(id);
  assert.deepEqual([effects, (await log.getCall(id, "charge")).value, errors], [1, "Found.", []]);
});

for (const [repeat, state] of Object.entries({ unsafe: "maybe_done", safe: "intended" })) {
  test(`a stop ends a wait inside a tool that is ${repeat}`, async (t) => {
    const ask = { name: "ask", approval: true, run: assert.fail };
    const { add, stop } = pool(t, (run) =>
      run.call("charge", { name: "charge", repeat, run: () => run.call("ask", ask) }),
    );
    const id = await add();
    await until(async () => (await log.getRun(id)).cursor.next === "approve");
    await stop();
    assert.equal((await log.getCall(id, "charge")).state, state);
    assert.deepEqual(
      (await endings(id)).map(({ error }) => error),
      [undefined],
    );
  });
}

test("a lost reply to a claim gets the same lease, and a restart is outlived", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  front.after = () => ((front.after = undefined), "drop");
  const epochs = [];
  const client = new Client({ url: front.url, retryMs: 0 });
  const handler = (run) => (epochs.push(run.epoch), run.end());
  const { add, stop } = pool(t, handler, { client, ttlMs: 3_600_000 });
  await ended(await add());
  await until(() => front.requests.filter(({ url }) => url === "/v1/claim").length === 3);
  await server.kill();
  await server.start();
  await ended(await add());
  await stop();
  assert.deepEqual(epochs, [1, 1]);
});

test("a call that closes just before the release is not slept through", async (t) => {
  const { add, errors } = pool(t, async (run) => {
    await run.call("first", STEP);
    await run
      .call("risky", { name: "risky", approval: true, run: assert.fail })
      .catch(async (error) => {
        if (error.name === "Cancelled") return;
        await log.refuse(run.id, "risky");
        throw error;
      });
    await run.end();
  });
  await ended(await add([INTENT]));
  assert.deepEqual(errors, []);
});

test("a program that a budget stopped between its steps comes back once that is raised", async (t) => {
  const made = [];
  const step = { name: "step", run: (input) => made.push(input) };
  const { add, errors } = pool(t, async (run) => {
    await run.call("first", step);
    await run.call("second", step, 2);
    await run.end();
  });
  const policy = { id: "policy", type: "run.configured", data: { policy: { max_steps: 1 } } };
  const id = await add([policy, INTENT]);
  await until(async () => made.length === 1 && (await log.getRun(id)).status === "idle");
  assert.equal((await log.getRun(id)).cursor.next, "over_budget");
  await log.setPolicy(id, { max_steps: 2 });
  await ended(id);
  assert.deepEqual([made, errors], [[{}, 2], []]);
});

test("a claim that is refused for good stops the pool", async () => {
  await assert.rejects(log.work(assert.fail, { ttlMs: 1, concurrency: 2 }), { code: "invalid" });
  await assert.rejects(log.work(assert.fail, { concurrency: 0 }), TypeError);
});

test("one worker takes a trigger through a sub-agent, an approval and a budget", async (t) => {
  const paid = [];
  const pay = { name: "pay", approval: true, run: ({ cents }) => (paid.push(cents), "receipt") };
  const helper = subAgent({ name: "helper", agent: { system: "You look things up." } });
  const model = async ({ system, messages }) => {
    const said = JSON.stringify([system, messages]);
    if (said.includes("You look things up.")) return response("anthropic", "It costs 40.");
    if (said.includes("receipt")) return response("anthropic", "Paid.");
    if (said.includes("It costs 40.")) return response("anthropic", "", [["pay", { cents: 40 }]]);
    return response("anthropic", "", [["helper", { task: "Find the price." }]]);
  };
  const answers = [];
  const { add, errors } = pool(t, async (run) => {
    answers.push(await run.agent({ format: "anthropic", model, tools: [pay, helper] }));
  });
  const id = await add([]);
  await log.setPolicy(id, { max_steps: 2 });
  await log.setTrigger(id, {
    run: id,
    content: "Pay.",
    at: new Date(Date.now() + 100).toISOString(),
  });
  const waitsFor = (next) =>
    until(async () => {
      const view = await log.getRun(id);
      return view.status === "idle" && view.cursor.next === next && view;
    });
  await log.approve(id, (await waitsFor("approve")).calls[0].call);
  await waitsFor("over_budget");
  await log.setPolicy(id, {});
  await until(() => answers.length === 2);
  assert.deepEqual([answers, paid, errors], [["It costs 40.", "Paid."], [40], []]);
});
