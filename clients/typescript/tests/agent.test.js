import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import {
  AwaitingApproval,
  ChildRunning,
  Client,
  Failed,
  Fenced,
  InDoubt,
  ModelFailed,
  OverBudget,
  subAgent,
  tool,
  TooManyTurns,
} from "oncelog";
import { z } from "zod";

import { BINARY, fresh, gate, scratch, Server } from "./harness.js";
import { FORMATS, response } from "./providers.js";

const server = await new Server().start();
const log = new Client({ url: server.url, binary: BINARY });
after(() => server.kill());

/** A run with a task, and a model that gives `replies` in turn: [text, calls], or a function. */
async function begin(replies, format = "anthropic") {
  const run = await log.open(fresh(), { ttlMs: 3_600_000 });
  const bodies = [];
  const model = async (body, options) => {
    bodies.push(body);
    const reply = replies.shift() ?? assert.fail("one turn too many");
    return typeof reply === "function" ? reply(options) : response(format, ...reply);
  };
  return {
    run,
    bodies,
    loop: (options) => run.agent("task", { prompt: "Go.", format, model, ...options }),
  };
}

const results = (body) => body.messages.at(-1).content;
const timedOut = () => Promise.reject(new Error("timed out"));

test("responses that end with an error are spaced and bounded", async () => {
  const failed = () => ({ status: "failed", output: [], error: { message: "Overloaded" } });
  const { run, loop, bodies } = await begin(Array(9).fill(failed), "openai-responses");
  const began = performance.now();
  await assert.rejects(loop(), ModelFailed);
  assert.equal(bodies.length, 4);
  assert.ok(performance.now() - began > 3000);
  await run.close();
});

for (const format of FORMATS) {
  test(`${format}: tools run side by side, and a replay calls nothing`, async () => {
    const calls = [
      ["add", { a: 1, b: 2 }],
      ["add", { a: 30, b: 40 }],
    ];
    const { run, bodies, loop } = await begin([["Adding.", calls], ["Done."]], format);
    const both = gate();
    let started = 0;
    const add = tool({
      name: "add",
      input: z.object({ a: z.number().describe("The first term"), b: z.number() }),
      async run({ a, b }) {
        if (++started === 2) both.open();
        await both;
        return `sum=${a + b}`;
      },
    });
    const options = { tools: [add], system: "Be exact." };
    assert.equal(await loop(options), "Done.");
    for (const words of ["Be exact.", "The first term"])
      assert.ok(JSON.stringify(bodies[0]).includes(words));
    assert.match(JSON.stringify(bodies[1]), /"sum=3".*"sum=70"/);
    await assert.rejects(loop(options), { name: "StepRepeated" });
    await run.close();
    const replay = (again) =>
      again.agent("task", { prompt: "Go.", format, model: assert.fail, ...options });
    await log.run(run.id, async (again) => {
      const { version } = await again.view();
      assert.equal(await replay(again), "Done.");
      assert.equal((await again.view()).version, version);
      await again.end();
    });
    assert.deepEqual([await log.run(run.id, replay), started], ["Done.", 2]);
  });
}

test("each exchange replays its own answer", async () => {
  const id = fresh();
  const replies = ["One.", "Two."];
  const options = {
    format: "anthropic",
    model: async () => response("anthropic", replies.shift()),
  };
  const chat = async (run) => {
    const first = await run.agent("a", { ...options, prompt: "Count." });
    return [first, await run.agent("b", { ...options, prompt: `Go on from ${first}` })];
  };
  assert.deepEqual(await log.run(id, chat), ["One.", "Two."]);
  assert.deepEqual(await log.run(id, chat), ["One.", "Two."]);
});

test("the model is told of a failure, a wrong input, an unknown tool and an image", async () => {
  const calls = [
    ["pay", { n: 1 }],
    ["pay", { n: "x" }],
    ["fly", {}],
    ["look", {}],
    ["odd", {}],
  ];
  const { bodies, loop } = await begin([["Trying.", calls], ["Sorry."]]);
  const input = z.object({ n: z.number() });
  const image = (data) => [{ type: "media", media_type: "image/png", data }];
  const tools = [
    { name: "pay", input, run: () => Promise.reject(new Failed("declined")) },
    { name: "look", run: () => "cGl4ZWxz", toContent: image },
    { name: "odd", run: () => NaN },
  ];
  assert.equal(await loop({ tools }), "Sorry.");
  const told = results(bodies[1]).map((result) => JSON.stringify(result));
  const wanted = [
    /declined/,
    /not run.*wrong input.*n: /,
    /not run.*no tool named/,
    /"image".*cGl4ZWxz/,
    /unstorable/,
  ];
  for (const [i, pattern] of wanted.entries()) assert.match(told[i], pattern);
});

test("a doubt stops the loop after its siblings, and a settlement lets it go on", async () => {
  const { run, bodies, loop } = await begin([
    [
      "Paying.",
      [
        ["pay", {}],
        ["note", {}],
      ],
    ],
    ["Paid."],
  ]);
  let payments = 0;
  const tools = [
    { name: "pay", run: () => (payments++, timedOut()) },
    { name: "note", run: () => "noted" },
  ];
  await assert.rejects(loop({ tools }), InDoubt);
  const { call } = await loop({ tools }).catch((error) => error);
  assert.equal((await run.view()).calls.length, 1);
  await log.settle(run.id, call.call, { attempt: 1, outcome: "done", content: "ch_1" });
  assert.deepEqual([await loop({ tools }), payments], ["Paid.", 1]);
  assert.match(JSON.stringify(results(bodies[1])), /ch_1.*noted/);
});

test("with proceed, the model is told of the doubt", async () => {
  const { bodies, loop } = await begin([["Paying.", [["pay", {}]]], ["Not sure."]]);
  assert.equal(await loop({ tools: [{ name: "pay", run: timedOut }], proceed: true }), "Not sure.");
  assert.match(JSON.stringify(results(bodies[1])), /may or may not have happened/);
});

test("a call that was passed over and then compacted away runs once it is cleared", async () => {
  const { run, loop } = await begin([["Paying.", [["pay", {}]]], ["Not sure."]]);
  const tools = [{ name: "pay", run: (_, { attempt }) => (attempt === 1 ? timedOut() : "paid") }];
  await loop({ tools, proceed: true });
  const [{ call }] = (await run.view()).calls;
  const data = { through: (await log.transcript(run.id)).messages.at(-1).seq, summary: "Unsure." };
  await run.append([{ id: "shorter", type: "compaction", data }]);
  await log.settle(run.id, call, { attempt: 1, outcome: "not_done" });
  const model = async () => response("anthropic", "Paid.");
  await run.agent({ format: "anthropic", model, tools });
  assert.equal((await log.getCall(run.id, call)).content, "paid");
});

test("a safe tool is repeated with the same key, up to the server's cap", async () => {
  const { loop } = await begin([["Paying.", [["pay", {}]]]]);
  const keys = [];
  const pay = { name: "pay", repeat: "safe", run: (_, { key }) => (keys.push(key), timedOut()) };
  await assert.rejects(loop({ tools: [pay] }), InDoubt);
  assert.deepEqual([keys.length, new Set(keys).size], [5, 1]);
});

test("after an error of the model, or one that never left a tool, the loop can go on", async () => {
  const { loop } = await begin([timedOut, ["Paying.", [["pay", {}]]], ["Paid."]]);
  const run = (_, { attempt }) => (attempt === 1 ? Promise.reject(new RangeError("down")) : 1);
  const tools = [{ name: "pay", notDone: [RangeError], run }];
  await assert.rejects(loop({ tools }), /timed out/);
  await assert.rejects(loop({ tools }), /down/);
  assert.equal(await loop({ tools }), "Paid.");
});

test("the program's own open steps are left alone", async () => {
  const { run, loop } = await begin([["Hello."]]);
  let runs = 0;
  const own = { name: "own", repeat: "safe", run: () => (runs++, timedOut()) };
  await assert.rejects(run.call("step", own), InDoubt);
  assert.deepEqual([await loop({ tools: [own] }), runs], ["Hello.", 1]);
});

test("a worker that is replaced during a turn runs none of its tools", async () => {
  const { run, loop } = await begin([
    async () => {
      await log.resume(run.id, { worker: "other", take_over: true });
      return response("anthropic", "Paying.", [["pay", {}]]);
    },
  ]);
  await assert.rejects(loop({ tools: [{ name: "pay", run: assert.fail }] }), Fenced);
  assert.deepEqual((await run.view()).calls, []);
});

test("a long transcript is compacted, and maxTurns stops a model that never ends", async () => {
  const { bodies, loop } = await begin(Array(6).fill(["Reading.", [["read", {}]]]));
  let page = 0;
  const tools = [{ name: "read", run: () => `page-${++page} ${"word ".repeat(800)}` }];
  const older = [];
  const summarize = async (body) => (older.push(body), "THE SUMMARY");
  const compact = { aboveTokens: 3000, keepTokens: 1500, summarize };
  await assert.rejects(loop({ tools, compact, maxTurns: 6 }), TooManyTurns);
  assert.deepEqual(Object.keys(older[0]).sort(), ["messages", "tools"]);
  assert.match(JSON.stringify(older[0]), /page-1/);
  const last = JSON.stringify(bodies.at(-1));
  assert.deepEqual(
    [bodies.length, /THE SUMMARY.*page-5/.test(last), /page-1/.test(last)],
    [6, true, false],
  );
});

test("a plain JSON Schema checks what a model and an approver give, and not the program", async () => {
  const inputSchema = {
    type: "object",
    properties: { cents: { type: "integer" } },
    required: ["cents"],
  };
  const paid = [];
  const pay = tool({ name: "pay", inputSchema, run: ({ cents }) => void paid.push(cents) });
  const calls = [{ cents: "five" }, {}, { cents: 5 }].map((input) => ["pay", input]);
  const { run, loop, bodies } = await begin([["Paying.", calls], ["Done."]]);
  await loop({ tools: [pay] });
  const told = results(bodies[1]).map((result) => JSON.stringify(result));
  assert.match(told[0], /not run.*pay: cents: .*integer/);
  assert.match(told[1], /not run.*pay: the input: .*required.*cents/);

  const held = () => run.call("held", { ...pay, approval: true }, { cents: 6 });
  await assert.rejects(held(), AwaitingApproval);
  const data = { call: "held", decision: "change", input: { cents: "six" } };
  await log.append(run.id, [{ id: "change", type: "tool.approval", data }]);
  await assert.rejects(held(), { name: "AwaitingApproval", message: /cents: .*integer/ });
  await run.call("own", pay, { cents: "seven" });
  assert.deepEqual(paid, [5, "seven"]);
});

test("an answer that was given is returned although it spent the budget", async () => {
  const { run, loop } = await begin([["Done."]]);
  await log.setPolicy(run.id, { max_cost_usd: 1 });
  await run.append([{ id: "own", type: "tool.intent", data: { tool: "own", input: {} } }]);
  await run.append([{ id: "m", type: "user.message", data: { content: "Go." } }]);
  await run.append([{ id: "t", type: "model.request", data: {} }]);
  const data = { format: "anthropic", response: response("anthropic", "Done."), cost_usd: 2 };
  await run.append([{ id: "r", type: "model.response", data }]);
  assert.equal((await run.view()).cursor.next, "over_budget");
  assert.equal(await loop({ prompt: undefined }), "Done.");
});

test("each decision reaches its own call, and a wrong input bothers nobody", async () => {
  const calls = [10, 999, 50, "x"].map((n) => ["pay", { n }]);
  const { run, bodies, loop } = await begin([["Paying.", calls], ["Done."]]);
  const paid = [];
  const input = z.object({ n: z.number() });
  const tools = [{ name: "pay", approval: true, input, run: ({ n }) => (paid.push(n), "paid") }];
  await assert.rejects(loop({ tools }), AwaitingApproval);
  const [approved, refused, changed, ...others] = (await run.view()).calls.map(({ call }) => call);
  assert.deepEqual(others, []);
  await log.refuse(run.id, refused, { reason: "too dear" });
  await log.approve(run.id, approved);
  await assert.rejects(loop({ tools }), AwaitingApproval);
  await log.approve(run.id, changed, { input: { n: 5 } });
  assert.deepEqual([await loop({ tools }), paid], ["Done.", [10, 5]]);
  assert.match(JSON.stringify(results(bodies[1])[1]), /too dear/);
});

test("a tool's once holds for a model's calls too, across runs", async () => {
  let runs = 0;
  const tools = [
    { name: "remind", once: ({ id }) => `invoice-${id}`, run: () => `sent-${++runs}` },
  ];
  for (const [id, sent] of [
    [1, /sent-1/],
    [1, /sent-1/],
    [2, /sent-2/],
  ]) {
    const { bodies, loop } = await begin([["Reminding.", [["remind", { id }]]], ["Done."]]);
    assert.equal(await loop({ tools }), "Done.");
    assert.match(JSON.stringify(results(bodies[1])), sent);
  }
});

test("the loop waits for all of a turn's children", async () => {
  const calls = [{ task: "One." }, { task: "Two." }, {}].map((input) => ["helper", input]);
  const { run, bodies, loop } = await begin([["Asking.", calls], ["Done."]]);
  const tools = [subAgent({ name: "helper" })];
  await assert.rejects(loop({ tools }), ChildRunning);
  const model = async ({ messages }) => response("anthropic", `Did ${messages[0].content[0].text}`);
  for (const { child } of (await run.view()).calls) {
    await assert.rejects(loop({ tools }), ChildRunning);
    await log.run(child, (run) => run.agent({ format: "anthropic", model }));
  }
  assert.equal(await loop({ tools }), "Done.");
  assert.match(JSON.stringify(results(bodies[1])), /Did One.*Did Two.*wrong input.*task/);
});

test("a stale fact is verified again, or else the model is told once", async () => {
  const { run, bodies, loop } = await begin([["Looking.", [["look", {}]]], ["Done."]]);
  const old = { source: "bank", verified_at: "2020-01-01T00:00:00Z", ttl_ms: 3_600_000 };
  for (const name of ["balance", "rate"]) await run.recordFact(name, 1, old);
  const verify = ({ name, value }) => (name === "balance" ? value + 1 : undefined);
  await loop({ tools: [{ name: "look", run: () => 1 }], verify });
  for (const body of bodies) assert.equal(JSON.stringify(body).match(/is stale/g).length, 1);
  assert.match(JSON.stringify(bodies[0]), /balance.*It is now 2.*rate.*is stale/);
  const { value, stale, ttl_ms } = (await log.facts(run.id)).find(({ name }) => name === "balance");
  assert.deepEqual([value, stale, ttl_ms], [2, false, old.ttl_ms]);
});

test("a budget counts what turns cost, and a silent turn has no answer", async () => {
  const { run, loop } = await begin([["Looking.", [["look", {}]]], ["NOTHING"]]);
  await log.setPolicy(run.id, { max_cost_usd: 1 });
  const silent = ({ content }) => content.some(({ text }) => text === "NOTHING");
  const options = { tools: [{ name: "look", run: () => 1 }], cost: () => 1, silent };
  await assert.rejects(loop(options), OverBudget);
  await log.setPolicy(run.id, { max_cost_usd: 3 });
  assert.equal(await loop(options), "");
  const { messages } = await log.transcript(run.id);
  assert.deepEqual(
    messages.map(({ silent }) => silent === true),
    [false, false, false, true],
  );
});

test("a turn's edits follow one checkpoint, from which the loop goes on after a rewind", async () => {
  const dir = scratch();
  const file = join(dir, "notes");
  writeFileSync(file, "");
  const calls = ["a", "b"].map((text) => ["add", { text }]);
  const { run, loop } = await begin([["Adding.", calls], ["Done."]]);
  const add = ({ text }) => writeFileSync(file, text, { flag: "a" });
  const tools = [{ name: "add", edits: dir, run: add }];
  await loop({ tools });
  const checkpoints = [];
  for await (const { seq } of log.events(run.id, { type: "checkpoint" })) checkpoints.push(seq);
  assert.deepEqual([checkpoints.length, readFileSync(file).length], [1, 2]);
  await log.rewind(run.id, (await log.getEvent(run.id, "message:task")).seq, { dir });
  const model = async ({ messages }) => response("anthropic", `${messages.length} message.`);
  assert.equal(await run.agent({ format: "anthropic", model, tools }), "1 message.");
  assert.equal(readFileSync(file).length, 0);
});

test("a rewind just before a turn takes that turn away", async () => {
  const { run, bodies, loop } = await begin([["First."]]);
  await loop();
  const { version } = await run.view();
  await run.say("more", "More.");
  await run.recordFact("f", 1, { source: "s", verified_at: "2020-01-01T00:00:00Z", ttl_ms: 1 });
  const verify = async () => (await log.rewind(run.id, version), 1);
  assert.equal(await run.agent({ format: "anthropic", model: assert.fail, verify }), "First.");
  assert.equal(bodies.length, 1);
});
