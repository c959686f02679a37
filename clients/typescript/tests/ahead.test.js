// A replay reads ahead, and comes to what it would by asking for each step.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import * as oncelog from "oncelog";

import { fresh, Guarded, proxy, Server } from "./harness.js";

const { AwaitingApproval, ChildRunning, Client, Failed, StepChanged } = oncelog;
const server = await new Server().start();
const direct = new Client({ url: server.url });
after(() => server.kill());

const HELD = { ttlMs: 3_600_000, takeOver: true };
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

/** A run behind a proxy, with a clock that stands still unless it is moved. */
async function begin(t) {
  const front = await proxy(server);
  t.after(front.stop);
  const clock = { ms: 0 };
  t.mock.method(performance, "now", () => clock.ms);
  const [log, id, ran] = [new Client({ url: front.url }), fresh(), []];
  const echo = { name: "echo", run: (input) => (ran.push(input), input) };
  return {
    id,
    echo,
    ran,
    clock,
    requests: front.requests,
    async open() {
      const run = await log.open(id, HELD);
      front.requests.length = ran.length = 0;
      return run;
    },
    async steps(run, from, to) {
      for (const i of range(from, to))
        assert.deepEqual(await run.call(`s${i}`, echo, { i }), { i });
    },
  };
}

/** Runs `first` after ten steps, and gives a replay that has the rest of the run at hand. */
async function replayAfter(t, first) {
  const world = await begin(t);
  const { open, steps, requests } = world;
  const run = await open();
  await steps(run, 0, 10);
  await first(run, world);
  await steps(run, 10, 15);
  const replay = await open();
  await steps(replay, 0, 10);
  assert.equal(requests.length, 5);
  requests.length = 0;
  return { ...world, replay };
}

test("a first run makes two requests for each step, and its replays few in all", async (t) => {
  const { open, steps, requests, ran } = await begin(t);
  await steps(await open(), 0, 50);
  assert.equal(requests.length, 100);
  const replay = await open();
  await steps(replay, 0, 50);
  // Four steps, and pages of 32 and 256.
  assert.deepEqual([requests.length, ran], [6, []]);
  await steps(replay, 50, 60);
  assert.deepEqual([requests.length, ran.length], [26, 10]);
  await replay.end();
  await steps(await open(), 0, 60);
  assert.deepEqual([requests.length, ran], [6, []]);
});

test("a replay in another order, or side by side, gets the same values", async (t) => {
  const { open, steps, requests, ran } = await begin(t);
  await steps(await open(), 0, 60);
  let replay = await open();
  for (const i of range(0, 60).reverse()) await steps(replay, i, i + 1);
  assert.ok(requests.length <= 60 + 60 / 4, String(requests.length));
  replay = await open();
  await Promise.all([0, 20, 40].map((from) => steps(replay, from, from + 20)));
  assert.deepEqual(ran, []);
});

test("memos, messages, tasks and waits are read ahead too", async (t) => {
  const { open, requests } = await begin(t);
  const rounds = async (run, compute) => {
    for (const i of range(0, 30)) {
      await run.say(`say${i}`, `Hello ${i}`);
      assert.equal(await run.memo(`memo${i}`, () => compute(i)), i);
      await run.addTask(`task${i}`, `Task ${i}`);
      assert.equal(await run.waitFor(`wait${i}`, "go"), i);
    }
  };
  const run = await open();
  for (const i of range(0, 30)) await direct.signal(run.id, "go", i);
  await rounds(run, (i) => i);
  assert.equal(requests.length, 30 * 5);
  await rounds(await open(), assert.fail);
  assert.equal(requests.length, 4 * 5);

  const replay = await open();
  for (const i of range(0, 10)) await replay.say(`say${i}`, `Hello ${i}`);
  await assert.rejects(replay.say("say10", "Other words"), StepChanged);
});

for (const reopens of [true, false]) {
  const how = reopens ? "under a new lease each time" : "under one lease";
  test(`a parent that waits for its children in turn, ${how}, asks little for each`, async (t) => {
    const { open, requests } = await begin(t);
    let run = await open();
    for (const waitsFor of range(0, 30)) {
      if (reopens) run = await open();
      requests.length = 0;
      for (const i of range(0, waitsFor)) {
        const text = await run.child(`c${i}`, "Go.").catch((error) => error);
        if (i % 2) assert.ok(text instanceof Failed, text);
        else assert.equal(text, `Child ${i}`);
      }
      const error = await run.child(`c${waitsFor}`, "Go.").catch((error) => error);
      assert.ok(error instanceof ChildRunning, error);
      assert.ok(requests.length <= 10, `${requests.length} requests for child ${waitsFor}`);
      const outcome = waitsFor % 2 ? "failed" : "completed";
      await direct.run(error.call.child, (child) => child.end(outcome, `Child ${waitsFor}`));
    }
  });
}

test("another input or tool is refused by the server, and a repeated name by the client", async (t) => {
  const { replay, echo, requests, ran, steps } = await replayAfter(t, () => {});
  await assert.rejects(steps(replay, 9, 10), oncelog.StepRepeated);
  requests.length = 0;
  await assert.rejects(replay.call("s10", echo, { i: "10" }), StepChanged);
  await assert.rejects(replay.call("s11", { ...echo, name: "other" }, { i: 11 }), StepChanged);
  assert.deepEqual([requests.filter(({ method }) => method === "POST").length, ran], [2, []]);
});

test("a value that the program has changed is not given again", async (t) => {
  const { replay, echo } = await replayAfter(t, () => {});
  (await replay.call("s10", echo, { i: 10 })).i = "changed";
  const error = await replay.call("s10", echo, { i: 10 }).catch((error) => error);
  assert.deepEqual(error.value, { i: 10 });
});

for (const [kind, upset] of [
  [oncelog.Fenced, (id) => direct.resume(id, { worker: "other", take_over: true })],
  [
    oncelog.RunEnded,
    (id) => direct.append(id, [{ id: "e", type: "run.ended", data: { outcome: "cancelled" } }]),
  ],
]) {
  test(`${kind.name} stops a replay at its first new step, or after a moment`, async (t) => {
    for (const [ms, step] of [
      [0, 15],
      [101, 10],
    ]) {
      const { replay, id, clock, steps, ran } = await replayAfter(t, () => {});
      await upset(id);
      clock.ms += ms;
      await assert.rejects(steps(replay, step, step + 1), kind);
      await assert.rejects(steps(replay, 11, 12), kind);
      assert.deepEqual(ran, []);
    }
  });
}

test("an undisturbed replay that takes its time keeps its page", async (t) => {
  const { replay, clock, steps, requests } = await replayAfter(t, () => {});
  clock.ms += 101;
  await steps(replay, 10, 15);
  assert.equal(requests.length, 2);
});

test("an abort stops a step that is at hand", async (t) => {
  const { replay, echo } = await replayAfter(t, () => {});
  const signal = AbortSignal.abort(new RangeError());
  await assert.rejects(replay.call("s10", echo, { i: 10 }, { signal }), RangeError);
});

test("what is redacted during a replay is not given from the page", async (t) => {
  const leak = { name: "leak", run: () => "key hunter2-secret" };
  const { replay, id, clock } = await replayAfter(t, (run) => run.call("leak", leak));
  await direct.redact("hunter2-secret", { runs: [id] });
  clock.ms += 101;
  const { value } = await direct.getCall(id, "leak");
  assert.doesNotMatch(value, /hunter2/);
  assert.equal(await replay.call("leak", leak), value);
});

test("a failure, a lost value and a doubt are asked for, and may have changed", async (t) => {
  const tools = {
    fails: { name: "fails", run: () => Promise.reject(new Failed("no")) },
    loses: { name: "loses", run: () => new Map() },
    hangs: { name: "hangs", run: () => Promise.reject(new Error("timed out")) },
  };
  const { replay, id, requests } = await replayAfter(t, async (run) => {
    for (const [name, tool] of Object.entries(tools)) await assert.rejects(run.call(name, tool));
  });
  await direct.settle(id, "loses", { attempt: 1, outcome: "done", value: "supplied" });
  await direct.settle(id, "hangs", { attempt: 1, outcome: "done", value: "settled" });
  await assert.rejects(replay.call("fails", tools.fails), Failed);
  assert.equal(await replay.call("loses", tools.loses), "supplied");
  assert.equal(await replay.call("hangs", tools.hangs), "settled");
  assert.equal(requests.length, 3);
});

test("a call whose input an approver changed replays only under its first input", async (t) => {
  const pay = { name: "pay", approval: true, run: (input) => input };
  const { replay } = await replayAfter(t, async (run) => {
    for (const [i, name] of ["a", "b"].entries()) {
      await assert.rejects(run.call(name, pay, { cents: i }), AwaitingApproval);
      await direct.approve(run.id, name, { input: { cents: 100 + i } });
      await run.call(name, pay, { cents: i });
    }
  });
  assert.deepEqual(await replay.call("a", pay, { cents: 0 }), { cents: 100 });
  await assert.rejects(replay.call("b", pay, { cents: 101 }), StepChanged);
});

test("steps that were read ahead count as passed, and a skipped one holds its twin", async (t) => {
  const { replay, echo, ran } = await replayAfter(t, () => {});
  assert.deepEqual(await replay.call("again", echo, { i: 9 }), { i: 9 });
  const error = await replay.call("renamed", echo, { i: 10 }).catch((error) => error);
  assert.deepEqual([error.call.skipped_twin, ran], [true, [{ i: 9 }]]);
});

test("a once, a rule and a tool with inner steps replay from the page; adopt asks", async (t) => {
  const program = async (run, { echo }, verdict) => [
    await run.call("once", echo, 1, { once: run.id }),
    await run.call("same", echo, 2, { once: run.id }),
    await run.call("rule", { ...echo, approval: verdict }, 3),
    await run.call("outer", { name: "outer", run: () => run.call("inner", echo, 4) }),
    await run.call("adopts", echo, 5, { adopt: true }),
  ];
  const world = await replayAfter(t, (run, world) => program(run, world, () => false));
  assert.deepEqual(await program(world.replay, world, assert.fail), [1, 1, 3, 4, 5]);
  assert.deepEqual(
    [world.requests.map(({ body }) => JSON.parse(body).id), world.ran],
    [["adopts"], []],
  );
});

test("after a rewind and a cancel, done steps replay and the next is cancelled", async (t) => {
  const { replay, id, steps, ran, clock } = await replayAfter(t, () => {});
  await direct.rewind(id, 20);
  await direct.cancel(id);
  clock.ms += 101;
  await steps(replay, 10, 15);
  await assert.rejects(steps(replay, 15, 16), oncelog.CancelRequested);
  assert.deepEqual(ran, []);
});

test("a token that may only write still replays", async (t) => {
  const guarded = await new Guarded({ worker: "write" }).start();
  t.after(() => guarded.kill());
  const [log, id] = [new Client(guarded.access("worker")), fresh()];
  for (const run of [(input) => input, assert.fail]) {
    await log.run(id, async (open) => {
      for (const i of range(0, 10))
        assert.equal(await open.call(`s${i}`, { name: "t", run }, i), i);
    });
  }
});
