// What the shared scenarios leave to each language: aborts, outages, and JavaScript's own values.
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { after, test } from "node:test";

import * as oncelog from "oncelog";
import { z } from "zod";

import { BINARY, fresh, gate, launch, proxy, Server, until } from "./harness.js";

const { Client, current, Failed, Fenced, InDoubt, tool, Unreachable, Unstorable } = oncelog;
const server = await new Server().start();
const direct = new Client({ url: server.url });
after(() => server.kill());

async function open(t, options = {}) {
  const front = await proxy(server);
  t.after(front.stop);
  const log = new Client({ url: front.url, retryMs: options.retryMs });
  const run = await log.open(fresh(), { ttlMs: 3_600_000, ...options });
  return { front, run, state: async (name) => (await direct.getCall(run.id, name)).state };
}

function counted(run = () => 1, rest = {}) {
  const made = tool({ name: "t", ...rest, run: (...given) => (made.runs++, run(...given)) });
  return Object.assign(made, { runs: 0 });
}

test("a step takes two requests, its replay one, and all share a connection", async (t) => {
  const { front, run } = await open(t);
  const step = counted();
  for (const name of ["a", "b"]) await run.call(name, step);
  const again = await run.client.open(run.id, { takeOver: true, ttlMs: 3_600_000 });
  for (const name of ["a", "b"]) await again.call(name, step);
  const routes = front.requests.map(({ url }) => url.split("?")[0].split("/").at(-1));
  assert.deepEqual(routes, [
    "resume",
    "calls",
    "events",
    "calls",
    "events",
    "resume",
    "calls",
    "calls",
  ]);
  assert.equal(front.connections, 1);
});

test("calls side by side each see their own attempt", async (t) => {
  const { run } = await open(t);
  const all = gate();
  const step = counted(async () => {
    if (step.runs === 20) all.open();
    await all;
    return [current().call, current().headers];
  });
  const names = Array.from({ length: 20 }, (_, i) => `c${i}`);
  const results = await Promise.all(names.map((name) => run.call(name, step)));
  for (const [i, name] of names.entries()) {
    const { key } = await direct.getCall(run.id, name);
    assert.deepEqual(results[i], [name, { "Idempotency-Key": key, "Oncelog-Attempt": "1" }]);
  }
});

test("many steps under one signal raise no warning", async (t) => {
  const warnings = [];
  process.on("warning", (warning) => warnings.push(warning));
  const { run } = await open(t, { signal: new AbortController().signal });
  await Promise.all(Array.from({ length: 20 }, (_, i) => run.memo(`m${i}`, () => i)));
  assert.deepEqual(warnings, []);
});

test("a request that could not even be written does not hold up later calls", async (t) => {
  const { run } = await open(t);
  await assert.rejects(run.call("a", counted(undefined, { keyTtlMs: NaN })), /NaN at key_ttl_ms/);
  assert.equal(await run.call("b", counted()), 1);
});

test("a first run and a replay return equal values", async (t) => {
  const { run } = await open(t);
  const cases = [
    [undefined, null],
    [{ gone: undefined, at: new Date(0) }, { at: "1970-01-01T00:00:00.000Z" }],
    [
      [5n, 2n ** 70n, 1e20, 2 ** 53, -0],
      [5, 2n ** 70n, 1e20, 2 ** 53, 0],
    ],
    [
      new (class {
        id = 1;
      })(),
      { id: 1 },
    ],
    [
      { isLosslessNumber: true, n: 2n ** 60n },
      { isLosslessNumber: true, n: 2n ** 60n },
    ],
    [" 12345678901234567890 \udc00", " 12345678901234567890 \udc00"],
  ];
  for (const pass of ["first", "replay", "ended"]) {
    const again = await run.client.open(run.id, { takeOver: true, ttlMs: 3_600_000 });
    if (pass === "ended") await again.end();
    for (const [i, [given, wanted]] of cases.entries()) {
      const make = () => (pass === "first" ? given : assert.fail());
      assert.deepEqual(await again.call(`c${i}`, counted(make), { given }), wanted);
      assert.deepEqual(await again.memo(`m${i}`, make), wanted);
    }
  }
});

test("what JSON would silently change is refused, and a call that returned it is done", async (t) => {
  const { run, state } = await open(t);
  const getter = {
    get a() {
      throw new Error("no");
    },
  };
  const bad = [
    [undefined],
    new Array(1),
    { a: Infinity },
    new Map(),
    new Error("e"),
    new Uint8Array(1),
    Symbol(),
    getter,
    { a: Promise.resolve() },
  ];
  for (const [i, value] of bad.entries()) {
    const step = counted(() => value);
    await assert.rejects(run.call(`in${i}`, step, { value }), Unstorable);
    await assert.rejects(state(`in${i}`), { code: "no_such_call" });
    await assert.rejects(run.call(`out${i}`, step), Unstorable);
    assert.deepEqual([await state(`out${i}`), step.runs], ["done", 1]);
  }
  await assert.rejects(
    run.memo("m", () => ({ a: [1, NaN] })),
    /NaN at a\.1/,
  );
});

test("a result past the limit of a whole request still leaves the call done", async () => {
  await direct.run(fresh(), async (run) => {
    await assert.rejects(
      run.call(
        "big",
        counted(() => "x".repeat(65 << 20)),
      ),
      Unstorable,
    );
    assert.equal((await direct.getCall(run.id, "big")).state, "done");
  });
});

test("only the tool's own Failed is final, and only a plain yes means not done", async (t) => {
  const { run } = await open(t);
  const throwing = (error, rest) => counted(() => Promise.reject(error), rest);
  // Each call has its own input, or it would be the twin of one in doubt.
  const inner = throwing(new Failed("declined", { value: NaN }));
  await assert.rejects(
    run.call(
      "outer",
      counted(() => run.call("inner", inner)),
    ),
    InDoubt,
  );
  await assert.rejects(run.call("inner", inner), { name: "Failed", message: "declined" });
  for (const [i, notDone] of [
    Error,
    RangeError,
    async () => false,
    class extends Error {},
  ].entries()) {
    await assert.rejects(run.call(`n${i}`, throwing(new TypeError("x"), { notDone }), i), InDoubt);
  }
  const refused = Object.assign(new Error("refused"), { code: "ECONNREFUSED" });
  const notDone = (error) => error.code === "ECONNREFUSED";
  await assert.rejects(run.call("never", throwing(refused, { notDone }), "never"), refused);
  await assert.rejects(run.call("odd", throwing(Object.create(null)), "odd"), InDoubt);
  await assert.rejects(
    run.call("nothing", throwing(undefined, { probe: () => true }), "nothing"),
    InDoubt,
  );
});

test("a schema checks the input before anything is written", async (t) => {
  const { run, state } = await open(t);
  const step = counted((input) => input, {
    input: z.object({ to: z.string(), n: z.int().default(3) }),
  });
  await assert.rejects(run.call("c", step, { to: 1 }), { name: "BadInput", message: /to: / });
  await assert.rejects(state("c"), { code: "no_such_call" });
  assert.deepEqual(await run.call("c", step, { to: "a" }), { to: "a", n: 3 });
  assert.deepEqual((await direct.getCall(run.id, "c")).input, { to: "a" });
});

test("the command in InDoubt works in a shell, whatever the names", async () => {
  const [id, name] = [`-it's $(echo a) "run"`, "--`a` call;"];
  const step = counted(() => Promise.reject(new Error("timed out")));
  const job = () => direct.run(id, (run) => run.call(name, step));
  const doubt = await job().catch((error) => error);
  assert.equal(doubt.cause.message, "timed out");
  const env = { ONCELOG_URL: server.url, PATH: `${dirname(BINARY)}:${process.env.PATH}` };
  const shell = launch("sh", ["-c", doubt.command.replace("OUTCOME", "done")], { env });
  assert.equal((await shell.ended).code, 0, shell.err);
  assert.deepEqual([await job(), step.runs], [null, 1]);
});

test("an abort while permission is on its way takes the attempt back", async (t) => {
  const { front, run, state } = await open(t);
  const [controller, step] = [new AbortController(), counted()];
  front.after = () => controller.abort(new Error("stop"));
  await assert.rejects(run.call("c", step, {}, controller), /stop/);
  assert.deepEqual([await state("c"), step.runs], ["intended", 0]);
});

test("an abort inside a tool is a doubt if it throws, and a result if it returns", async (t) => {
  const { run, state } = await open(t);
  for (const heeds of [true, false]) {
    const controller = new AbortController();
    const step = counted((_, { signal }) => {
      controller.abort(new Error("stop"));
      if (heeds) signal.throwIfAborted();
      return 7;
    });
    const calling = run.call(`${heeds}`, step, { heeds }, controller);
    if (heeds) await assert.rejects(calling, { message: "stop" });
    else assert.equal(await calling, 7);
    assert.equal(await state(`${heeds}`), heeds ? "maybe_done" : "done");
  }
});

test("an aborted run starts nothing, and releases its lease", async () => {
  const [id, controller, step] = [fresh(), new AbortController(), counted()];
  const job = direct.run(id, { signal: controller.signal }, (run) => {
    controller.abort(new Error("stop"));
    return run.call("c", step);
  });
  await assert.rejects(job, /stop/);
  assert.deepEqual([(await direct.getRun(id)).status, step.runs], ["idle", 0]);
});

test("a permission whose reply never came is given back", async (t) => {
  const { front, run } = await open(t, { retryMs: 0 });
  const step = counted(() => current().attempt);
  front.after = () => "drop";
  await assert.rejects(run.call("c", step), Unreachable);
  front.after = undefined;
  assert.deepEqual([await run.call("c", step), step.runs], [2, 1]);
});

for (const next of ["call", "close", "end"]) {
  test(`a result that outlasted the resends is reported by the next ${next}`, async (t) => {
    const { front, run, state } = await open(t, { retryMs: 0 });
    const step = counted(() => ((front.before = () => 503), 5));
    await assert.rejects(run.call("c", step), Unreachable);
    front.before = undefined;
    if (next === "call") assert.equal(await run.call("c", step), 5);
    else await run[next]();
    assert.deepEqual([await state("c"), step.runs], ["done", 1]);
  });
}

test("a resend that finds the lease taken runs nothing", async (t) => {
  const { front, run } = await open(t);
  const step = counted();
  front.after = async () => {
    front.after = undefined;
    await direct.resume(run.id, { worker: "other", take_over: true });
    return "drop";
  };
  await assert.rejects(run.call("c", step), Fenced);
  assert.equal(step.runs, 0);
});

test("leaving a run waits for a call whose sibling threw", async () => {
  const [id, started, finish] = [fresh(), gate(), gate()];
  let left;
  const job = direct.run(id, async (run) => {
    left = run;
    const slow = run.call(
      "slow",
      counted(() => (started.open(), finish)),
    );
    await started;
    setImmediate(() => finish.open(1));
    await Promise.all([slow, Promise.reject(new Error("sibling"))]);
  });
  await assert.rejects(job, /sibling/);
  const types = [];
  for await (const { type } of direct.events(id)) types.push(type);
  assert.deepEqual(types.slice(-2), ["tool.result", "lease.ended"]);
  await assert.rejects(left.call("late", counted()), /was closed/);
});

test("the lease is renewed in the background, which also hears of its loss", async (t) => {
  const { front, run } = await open(t, { ttlMs: 3000 });
  // Four renewals take longer than the lease lasts, and one that is lost is sent again.
  front.before = () => (front.requests.length === 2 ? "drop" : undefined);
  await until(() => front.requests.length > 5);
  assert.equal((await run.view()).status, "running");
  await direct.resume(run.id, { worker: "other", take_over: true });
  await until(() => run.signal.aborted);
  assert.ok(run.signal.reason instanceof Fenced);
  await assert.rejects(run.close(), Fenced);
});

test("a run that ended with a doubt is probed on replay, and never run", async () => {
  const id = fresh();
  const step = counted(() => Promise.reject(new Error("timed out")), { repeat: "safe" });
  await direct.run(id, async (run) => {
    await assert.rejects(run.call("c", step), InDoubt);
    await assert.rejects(run.end(), { code: "calls_open" });
    await run.end("failed");
  });
  await assert.rejects(
    direct.run(id, (run) => run.call("c", step)),
    InDoubt,
  );
  step.probe = () => oncelog.done(9);
  assert.deepEqual([await direct.run(id, (run) => run.call("c", step)), step.runs], [9, 1]);
});
