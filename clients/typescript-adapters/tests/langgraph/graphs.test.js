import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { AIMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  START,
  StateGraph,
} from "@langchain/langgraph";
import {
  absent,
  AwaitingApproval,
  CancelRequested,
  Client,
  current,
  done,
  Erased,
  Failed,
  Fenced,
  InDoubt,
  LeaseHeld,
  NotDone,
  RunEnded,
  Unreachable,
} from "oncelog";
import { OncelogSaver, OncelogToolNode } from "oncelog-adapters/langgraph";
import { z } from "zod";

import {
  fresh,
  gate,
  Guarded,
  launch,
  proxy,
  scratch,
  Server,
  until,
} from "../../../typescript/tests/harness.js";
import { agent, ask, mail, on, to } from "./agent.js";
import { CASES, mailer } from "./victim.js";

const server = await new Server().start();
const client = new Client({ url: server.url });
const savers = [];
after(async () => {
  await Promise.allSettled(savers.map((each) => each.close()));
  await server.kill();
});

function saver(options) {
  savers.push(new OncelogSaver({ client, ...options }));
  return savers.at(-1);
}

function node(file, ...words) {
  const path = fileURLToPath(new URL(file, import.meta.url));
  const env = { ONCELOG_URL: server.url, LANGSMITH_TRACING: "false" };
  return launch(process.execPath, [path, ...words], { env }).ended;
}

/** `graph()` gives the agent as a new process would have it. `sent` has the effects. */
function setUp(turns, { send, fields, options, ...rest } = {}) {
  const sent = [];
  const effect = mail((input, config) => {
    if (send) return send(input, sent, config);
    sent.push(input.to);
    return `Sent to ${input.to}.`;
  }, fields);
  const graph = (more) => {
    const tools = new OncelogToolNode([effect], options);
    return agent({ turns, tools, checkpointer: saver(), ...rest, ...more });
  };
  return { id: fresh(), sent, graph };
}

const results = ({ messages }) => messages.filter(({ type }) => type === "tool");
const texts = (state) => results(state).map(({ content }) => content);
const outcomeOf = async (id) => (await client.getRun(id)).outcome;
const caught = (promise) => promise.then(() => assert.fail("it did not throw")).catch((e) => e);
const around = (inner, checkpointer) =>
  new StateGraph(MessagesAnnotation)
    .addNode("inner", inner)
    .addEdge(START, "inner")
    .compile({ checkpointer });

/** A saver that loses all from a tool's result on, as a crash would. */
function losing() {
  const lossy = saver();
  const has = (messages) => JSON.stringify(messages ?? "").includes("ToolMessage");
  const [put, putWrites] = [lossy.put.bind(lossy), lossy.putWrites.bind(lossy)];
  const lost = () => Promise.reject(new Error("lost"));
  lossy.put = (...given) => (has(given[1].channel_values) ? lost() : put(...given));
  lossy.putWrites = (...given) => (has(given[1]) ? lost() : putWrites(...given));
  return lossy;
}

test("after a kill and a restart of the server, no effect repeats or is skipped", async () => {
  const file = join(scratch(), "effects");
  const { signal, err } = await node("victim.js", file);
  assert.equal(signal, "SIGKILL", err);
  await server.kill();
  await server.start();

  const count = (line) =>
    readFileSync(file, "utf8")
      .split("\n")
      .filter((each) => each === line).length;
  const seen = { true: {}, false: {} };
  for (const each of CASES) {
    const { id, wrapped, moment, target } = each;
    const tally = (seen[wrapped][moment] ??= { repeats: 0, doubts: 0 });
    const resume = () => mailer(each, file, saver()).invoke(null, on(id));
    const state = await resume().catch(async (error) => {
      assert.ok(error instanceof InDoubt, error);
      assert.ok(error.message.includes(`oncelog settle ${id} ${error.call.call} OUTCOME`));
      tally.doubts++;
      const found = count(`${id} ${target}`) > 0;
      const said = found
        ? { outcome: "done", content: `Sent to ${target}.` }
        : { outcome: "not_done" };
      await client.settle(id, error.call.call, { attempt: 1, ...said });
      return resume();
    });
    assert.deepEqual(texts(state), ["Sent to a.", "Sent to b."], id);
    for (const name of "ab") {
      assert.ok(count(`${id} ${name}`) > 0, id);
      tally.repeats += count(`${id} ${name}`) - 1;
    }
  }
  const [none, doubts, repeats] = [
    { repeats: 0, doubts: 0 },
    { repeats: 0, doubts: 2 },
    { repeats: 2, doubts: 0 },
  ];
  assert.deepEqual(seen, {
    true: { before: none, started: doubts, sent: doubts, returned: none, slow: none },
    false: { before: none, started: none, sent: repeats, returned: repeats, slow: repeats },
  });
});

test("the example mails once in two runs, and releases its lease", async () => {
  const id = fresh();
  for (const expected of ["mailing billing@example.com\nIt is sent.\n", "It is sent.\n"]) {
    const { out, err } = await node("../../examples/langgraph.js", id);
    assert.equal(out, expected, err);
    assert.equal((await client.getRun(id)).status, "idle");
  }
});

for (const version of ["v1", "v2"]) {
  test(`${version}: a thread is an ordinary run`, async () => {
    const { id, graph } = setUp([[to("a"), to("b")], [to("c")]], { version });
    await graph({ checkpointer: saver({ labels: { team: "x" } }) }).invoke(ask(), on(id));
    const { labels, usage, cursor } = await client.getRun(id);
    assert.deepEqual(labels, { team: "x", framework: "langgraph" });
    assert.deepEqual([usage.input, usage.cache_read, usage.output], [21, 9, 6]);
    assert.equal(cursor.next, "idle");
    const { messages } = await client.transcript(id);
    assert.deepEqual(
      messages.map(({ role, content }) => `${role}: ${content.map((b) => b.text ?? b.input.to)}`),
      [
        ...["user: Mail them.", "assistant: a,b", "tool: Sent to a.", "tool: Sent to b."],
        ...["assistant: c", "tool: Sent to c.", "assistant: Finished."],
      ],
    );
  });

  test(`${version}: ten times the steps take about ten times the bytes`, async (t) => {
    const bytes = async (steps) => {
      const turns = Array.from({ length: steps }, (_, step) => [to(`${step}`.padEnd(300, "x"))]);
      const { id, graph } = setUp(turns, { version });
      const state = await graph().invoke(ask(), on(id, { recursionLimit: 1000 }));
      const { values } = await graph().getState(on(id));
      assert.deepEqual(texts(values), texts(state));
      let sum = 0;
      for await (const { data } of client.events(id)) sum += JSON.stringify(data).length;
      return sum;
    };
    const [few, many] = [await bytes(3), await bytes(30)];
    t.diagnostic(`${few} and ${many} bytes`);
    assert.ok(many < 11 * few, `${few} and ${many} bytes`);
  });
}

test("a provider's id may repeat, in a message and across turns", async () => {
  const same = { id: "call_0" };
  const once = setUp([[to("a", same), to("a", same)]]);
  await once.graph().invoke(ask(), on(once.id));
  assert.deepEqual(once.sent, ["a", "a"]);
  const twice = setUp([[to("a", same)], [to("a", same)]], { version: "v2" });
  await twice.graph().invoke(ask(), on(twice.id));
  assert.deepEqual(twice.sent, ["a", "a"]);
});

for (const version of ["v1", "v2"])
  test(`${version}: an error is a doubt in spite of handleToolErrors, and other calls finish`, async () => {
    const send = async ({ to }, sent) => {
      if (to === "b") {
        await until(async () =>
          (await client.getRun(id)).calls.some(({ state }) => state === "maybe_done"),
        );
        await sleep(200);
      }
      sent.push(to);
      if (to === "a") throw new Error("timed out");
      return "Sent.";
    };
    const { id, sent, graph } = setUp([[to("a"), to("b")]], { send, version });
    const doubt = await caught(graph().invoke(ask(), on(id)));
    assert.ok(doubt instanceof InDoubt, doubt);
    assert.equal(doubt.cause.message, "timed out");
    await assert.rejects(graph().invoke(null, on(id)), InDoubt);
    await client.settle(id, doubt.call.call, { attempt: 1, outcome: "abandoned" });
    const [first, second] = texts(await graph().invoke(null, on(id)));
    assert.match(first, /nobody knows whether it happened/);
    assert.deepEqual([second, sent], ["Sent.", ["a", "b"]]);
  });

test("the model hears of a failure, a wrong input, an unknown tool and a safe tool's error", async () => {
  const fail = (error) => () => Promise.reject(error);
  for (const [call, given, expected] of [
    [to("a"), { send: fail(new Failed("no such box")) }, /no such box/],
    [to(7), {}, /did not match expected schema/],
    [to("a", { name: "fax" }), {}, /"fax" not found/],
    [
      to("a"),
      { send: fail(new Error("busy")), options: { policies: { mail: { repeat: "safe" } } } },
      /busy/,
    ],
  ]) {
    const { id, graph } = setUp([[call]], given);
    const [result] = results(await graph().invoke(ask(), on(id)));
    assert.equal(result.status, "error");
    assert.match(result.content, expected);
    assert.deepEqual((await client.getRun(id)).calls, []);
  }
});

test("a model that asks again for a call in doubt has to wait for a person", async () => {
  const send = ({ to }, sent) => (sent.push(to), Promise.reject(new Error("timed out")));
  const { id, sent, graph } = setUp([[to("a")], [to("a")]], { send });
  await assert.rejects(graph().invoke(ask(), on(id)), InDoubt);
  await assert.rejects(graph().invoke(ask(), on(id)), AwaitingApproval);
  assert.deepEqual(sent, ["a"]);
});

test("a wrong input to a tool inside the tool is a doubt", async () => {
  const { id, graph } = setUp([[to("a")]], { send: () => mail(() => "").invoke({ to: 7 }) });
  await assert.rejects(graph().invoke(ask(), on(id)), InDoubt);
});

test("a policy's probe settles a doubt by the key that the tool had", async () => {
  const keys = [];
  const send = () => (keys.push(current().key), Promise.reject(new Error("timed out")));
  const probe = (_, { key }) => (keys.includes(key) ? done("Found.") : undefined);
  const { id, graph } = setUp([[to("a")]], { send, options: { policies: { mail: { probe } } } });
  assert.deepEqual(texts(await graph().invoke(ask(), on(id))), ["Found."]);
  assert.throws(() => new OncelogToolNode([], { policies: { mail: {} } }), /none of the tools/);
});

test("a call waits for approval, and runs on the changed input", async () => {
  const options = { policies: { mail: { approval: true } } };
  const { id, sent, graph } = setUp([[to("a")]], { options });
  const waiting = await caught(graph().invoke(ask(), on(id)));
  assert.ok(waiting instanceof AwaitingApproval, waiting);
  await client.approve(id, waiting.call.call, { input: { to: "z" } });
  await graph().invoke(null, on(id));
  assert.deepEqual(sent, ["z"]);
});

test("a rule picks the calls that wait, and sees no wrong input", async () => {
  const asked = [];
  const options = { policies: { mail: { approval: ({ to }) => (asked.push(to), to === "b") } } };
  const { id, sent, graph } = setUp([[to("a"), to(7)], [to("b")]], { options });
  const waiting = await caught(graph().invoke(ask(), on(id)));
  assert.deepEqual([waiting.name, sent], ["AwaitingApproval", ["a"]]);
  await client.approve(id, waiting.call.call);
  assert.match(texts(await graph().invoke(null, on(id)))[1], /wrong input/);
  assert.deepEqual(
    [asked, sent],
    [
      ["a", "b"],
      ["a", "b"],
    ],
  );
});

test("an approved call goes back to a person if its tool gains a parameter", async () => {
  const options = { policies: { mail: { approval: true } } };
  const { id, graph } = setUp([[to("a")]], { options });
  const { call } = await caught(graph().invoke(ask(), on(id)));
  await client.approve(id, call.call);
  const fields = { schema: z.object({ to: z.string(), cc: z.string() }) };
  const next = setUp([[to("a")]], { options, fields });
  assert.equal((await caught(next.graph().invoke(null, on(id)))).call.unfit, true);
  await client.approve(id, call.call, { input: { to: "a", cc: "b" } });
  await next.graph().invoke(null, on(id));
  assert.deepEqual(next.sent, ["a"]);
});

test("a cancel or a hard end stops the graph before its next call", async () => {
  const end = { id: "end", type: "run.ended", data: { outcome: "cancelled" } };
  for (const [stop, type] of [
    [(id) => client.cancel(id), CancelRequested],
    [(id) => client.append(id, [end]), RunEnded],
  ]) {
    const beforeModel = (turn) => turn === 1 && stop(id);
    const { id, sent, graph } = setUp([[to("a")], [to("b")]], { beforeModel });
    await assert.rejects(graph().invoke(ask(), on(id, { durability: "sync" })), type);
    assert.deepEqual([sent, await outcomeOf(id)], [["a"], "cancelled"]);
  }
});

for (const version of ["v1", "v2"]) {
  test(`${version}: a cancel lets a running call finish, and then ends the run`, async () => {
    const states = async () => (await Array.fromAsync(client.calls(id))).map(({ state }) => state);
    const send = async ({ to }, sent) => {
      if (to !== "a") throw new NotDone("busy", { retryAfterMs: 200 });
      await until(async () => (await client.getRun(id)).calls.some((call) => call.retry_at));
      await client.cancel(id, { reason: "Withdrawn" });
      await until(async () => (await states()).filter((each) => each === "cancelled").length === 2);
      await sleep(400);
      sent.push(to);
      return "Sent.";
    };
    const options = { policies: { mail: { retry: {} } } };
    const { id, sent, graph } = setUp([[to("a"), to("b"), to("c")]], { send, options, version });
    await assert.rejects(graph().invoke(ask(), on(id)), {
      name: "CancelRequested",
      reason: "Withdrawn",
    });
    assert.deepEqual((await states()).sort(), ["cancelled", "cancelled", "done"]);
    assert.deepEqual([sent, await outcomeOf(id)], [["a"], "cancelled"]);
  });
}

test("after a cancel, no call outside a turn passes for clean-up", async () => {
  const [id, sent] = [fresh(), []];
  const tool_calls = ["a", "b"].map((name) => to(name, { id: name, name: "mail" }));
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("model", async () => {
      await client.cancel(id);
      return { messages: [new AIMessage({ content: "", tool_calls }), ...ask().messages] };
    })
    .addNode("tools", new OncelogToolNode([mail(({ to }) => (sent.push(to), "Sent."))]))
    .addEdge(START, "model")
    .addEdge("model", "tools")
    .compile({ checkpointer: saver() });
  await assert.rejects(graph.invoke(ask(), on(id)), CancelRequested);
  assert.deepEqual([sent, await outcomeOf(id)], [[], "cancelled"]);
});

test("a cancelled run stays open for its doubt, and ends without a further call", async () => {
  const send = () => client.cancel(id).then(() => Promise.reject(new Error("timed out")));
  const { id, graph } = setUp([[to("a")]], { send });
  const checkpointer = saver();
  const doubt = await caught(graph({ checkpointer }).invoke(ask(), on(id)));
  await checkpointer.close();
  assert.deepEqual([doubt.name, await outcomeOf(id)], ["InDoubt", undefined]);
  await client.settle(id, doubt.call.call, { attempt: 1, outcome: "done" });
  await graph({ checkpointer }).invoke(null, on(id));
  await checkpointer.close();
  assert.equal(await outcomeOf(id), "cancelled");
});

test("a cancel passes through an agent inside a safe tool", async () => {
  const inner = setUp([[to("a")]], { beforeModel: () => client.cancel(id) });
  const send = async () => texts(await inner.graph({ checkpointer: undefined }).invoke(ask()))[0];
  const options = { policies: { mail: { repeat: "safe" } } };
  const { id, graph } = setUp([[to("outer")]], { send, options });
  await assert.rejects(graph().invoke(ask(), on(id)), CancelRequested);
  assert.deepEqual([inner.sent, await outcomeOf(id)], [[], "cancelled"]);
});

test("a rule and a probe get the input as the tool does, and `once` no wrong one", async () => {
  const seen = [];
  const fields = { schema: z.object({ to: z.string().toLowerCase(), n: z.number().default(9) }) };
  const send = (input) => (seen.push(input), Promise.reject(new Error("timed out")));
  const policy = {
    approval: (input) => (seen.push(input), false),
    probe: (input) => (seen.push(input), done({ id: 7 })),
    once: ({ to }) => id + to.trim(),
  };
  const options = { policies: { mail: policy } };
  const { id, graph } = setUp([[to("Ada")], [to(7)]], { send, fields, options });
  const [found, wrong] = texts(await graph().invoke(ask(), on(id)));
  assert.deepEqual([found, seen], ['{"id":7}', Array(3).fill({ to: "ada", n: 9 })]);
  assert.match(wrong, /wrong input/);
});

test("`retry` repeats a safe tool's error, and an unsafe one's after its quiet time", async () => {
  const send = () => (current().attempt === 1 ? Promise.reject(new Error("timed out")) : "Sent.");
  for (const policy of [{ repeat: "safe" }, { probe: () => absent(), quietAfterMs: 50 }]) {
    const options = { policies: { mail: { ...policy, retry: { firstMs: 1 } } } };
    const { id, graph } = setUp([[to("a")]], { send, options });
    assert.deepEqual(texts(await graph().invoke(ask(), on(id))), ["Sent."]);
  }
});

test("an artifact and a command come back from the log", async () => {
  const artifact = { pages: [1, 2] };
  const commanded = ({ toolCall }) => {
    const message = new ToolMessage({ content: "Sent.", artifact, tool_call_id: toolCall.id });
    return new Command({ update: { messages: [message] } });
  };
  for (const [output, fields] of [
    [() => ["Sent.", artifact], { responseFormat: "content_and_artifact" }],
    [commanded],
  ]) {
    const send = ({ to }, sent, config) => (sent.push(to), output(config));
    const { id, sent, graph } = setUp([[to("a")]], { send, fields });
    await assert.rejects(graph({ checkpointer: losing() }).invoke(ask(), on(id)), /lost/);
    const [result] = results(await graph().invoke(null, on(id)));
    assert.deepEqual([result.content, result.artifact, sent], ["Sent.", artifact, ["a"]]);
  }
});

test("a tool may interrupt, but not two of one task", async () => {
  const send = ({ to }, sent) => (sent.push(to === "a" ? to : interrupt(to)), "Sent.");
  const one = setUp([[to("a"), to("b")]], { send });
  assert.equal((await one.graph().invoke(ask(), on(one.id))).__interrupt__[0].value, "b");
  await one.graph().invoke(new Command({ resume: "yes" }), on(one.id));
  assert.deepEqual(one.sent, ["a", "yes"]);
  const two = setUp([[to("b"), to("c")]], { send });
  await assert.rejects(two.graph().invoke(ask(), on(two.id)), /two calls of one task/);
});

test("a subgraph's call waits for its parent's checkpoint, and is replayed", async () => {
  const { id, sent, graph } = setUp([[to("a")]]);
  const [slow, asked, stored] = [losing(), gate(), gate()];
  const put = slow.put;
  slow.put = async (config, ...rest) => {
    if (!config.configurable.checkpoint_ns) await stored;
    const saved = await put(config, ...rest);
    if (rest[0].channel_values.messages?.at(-1)?.tool_calls) asked.open();
    return saved;
  };
  const inner = () => graph({ checkpointer: undefined });
  const failed = assert.rejects(around(inner(), slow).invoke(ask(), on(id)), /lost/);
  await Promise.race([asked, failed]);
  await sleep(100);
  assert.deepEqual(sent, []);
  stored.open();
  await failed;
  assert.deepEqual(texts(await around(inner(), saver()).invoke(null, on(id))), ["Sent to a."]);
  assert.deepEqual(sent, ["a"]);
});

test("an agent inside a tool shares the lease", async () => {
  const inner = setUp([[to("a")]]);
  const send = async () => texts(await inner.graph({ checkpointer: undefined }).invoke(ask()))[0];
  const { id, graph } = setUp([[to("outer")]], { send });
  assert.deepEqual(texts(await graph().invoke(ask(), on(id))), ["Sent to a."]);
  assert.equal((await client.getRun(id)).lease.epoch, 1);
});

test("where a checkpoint would not be stored, the tool is not called", async () => {
  const { sent, graph } = setUp([[to("a")]]);
  for (const [made, config, expected] of [
    [graph(), { durability: "exit" }, /durability "exit"/],
    [graph(), { checkpointDuring: false }, /durability "exit"/],
    [graph({ checkpointer: new MemorySaver() }), {}, /needs a graph with an OncelogSaver/],
    [around(graph({ checkpointer: false }), saver()), {}, /saves no checkpoints/],
  ]) {
    await assert.rejects(made.invoke(ask(), on(fresh(), config)), expected);
  }
  assert.deepEqual(sent, []);
});

test("if oncelog goes away, the tool is not called", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  for (const from of ["tool_calls", "tool.intent", "attempt_id"]) {
    let away = false;
    front.before = ({ body }) => {
      away ||= body.includes(from);
      return away && "drop";
    };
    const { id, sent, graph } = setUp([[to("a")]]);
    const checkpointer = saver({ client: new Client({ url: front.url, retryMs: 20 }) });
    await assert.rejects(graph({ checkpointer }).invoke(ask(), on(id)), Unreachable);
    assert.deepEqual(sent, []);
  }
});

for (const idleMs of [30_000, 1]) {
  const state = idleMs === 1 ? "released" : "held";
  test(`an invocation that was replaced while its lease was ${state} is fenced`, async () => {
    const { id, sent, graph } = setUp([[to("a")]]);
    const [thinking, go] = [gate(), gate()];
    const beforeModel = () => (thinking.open(), go);
    const first = graph({ beforeModel, checkpointer: saver({ idleMs }) });
    const fenced = assert.rejects(first.invoke(ask(), on(id, { durability: "sync" })), Fenced);
    await thinking;
    if (idleMs === 1) {
      await until(async () => (await client.getRun(id)).status === "idle");
    } else {
      const polite = graph({ checkpointer: saver({ takeOver: false }) });
      await assert.rejects(polite.invoke(null, on(id)), LeaseHeld);
    }
    await graph().invoke(null, on(id));
    // Neither a read nor a later invocation gives the old one its lease back.
    await first.getState(on(id));
    await first.invoke(null, on(id));
    go.open();
    await fenced;
    assert.deepEqual(sent, ["a"]);
  });
}

test("an idle lease is released, and taken again", async () => {
  const { id, sent, graph } = setUp([[to("a")]]);
  const beforeModel = () => until(async () => (await client.getRun(id)).status === "idle");
  await graph({ beforeModel, checkpointer: saver({ idleMs: 1 }) }).invoke(ask(), on(id));
  assert.deepEqual(sent, ["a"]);
});

test("branches keep their own values, and any value comes back", async () => {
  const State = Annotation.Root({ value: Annotation(), other: Annotation() });
  const graph = () =>
    new StateGraph(State)
      .addNode("step", () => ({ other: 1 }))
      .addEdge(START, "step")
      .compile({ checkpointer: saver() });
  const id = fresh();
  await graph().invoke({ value: 0 }, on(id));
  const { config } = await graph().getState(on(id));
  const values = [
    ["piece", "x"],
    [["list", null], [], "\ud83d\u0000".repeat(200), 1e300, 2 ** 60, new Set([undefined])],
    new Uint8Array(500).fill(255),
    Array.from({ length: 5000 }, (_, index) => index),
  ];
  const branches = [];
  for (const value of values) branches.push(await graph().updateState(config, { value }));
  for (const [index, branch] of branches.entries()) {
    const next = await graph().updateState(branch, { other: 2 });
    assert.deepEqual((await graph().getState(next)).values, { value: values[index], other: 2 });
  }
});

test("an inner step's doubt is not the failure of a safe tool", async () => {
  const lost = { name: "pay", run: () => Promise.reject(new Error("timed out")) };
  const send = () => client.run(fresh(), (run) => run.call("pay", lost));
  const options = { policies: { mail: { repeat: "safe" } } };
  const { id, graph } = setUp([[to("a")]], { send, options });
  assert.ok((await caught(graph().invoke(ask(), on(id)))) instanceof InDoubt);
});

test("no event has the password in an error", async () => {
  const send = () => Promise.reject(new RangeError("no redis://:marmalade@cache"));
  const options = { policies: { mail: { notDone: [RangeError] } } };
  const { id, graph } = setUp([[to("a")]], { send, options });
  await assert.rejects(graph().invoke(ask(), on(id)), RangeError);
  const { pendingWrites } = await saver().getTuple(on(id));
  assert.match(JSON.stringify(pendingWrites), /redis:\/\/:\*\*\*@cache/);
  assert.doesNotMatch(JSON.stringify(await Array.fromAsync(client.events(id))), /marmalade/);
});

test("a deleted thread is erased, and its id can be used again", async () => {
  const { id, sent, graph } = setUp([[to("ada")]]);
  const [one, two] = [graph(), graph()];
  for (const each of [one, two, one]) {
    assert.equal((await each.invoke(ask(), on(id))).messages.length, 4);
    await one.checkpointer.deleteThread(id);
    await assert.rejects(client.getRun(id), Erased);
    assert.equal(await two.checkpointer.getTuple(on(id)), undefined);
  }
  await one.checkpointer.deleteThread(id);
  assert.deepEqual(sent, ["ada", "ada", "ada"]);
});

test("an invocation under way does not bring a deleted thread back", async () => {
  const { id, sent, graph } = setUp([[to("ada")]]);
  const running = graph({ beforeModel: () => saver().deleteThread(id) });
  await assert.rejects(running.invoke(ask(), on(id, { durability: "sync" })), Erased);
  await assert.rejects(client.getRun(id), Erased);
  assert.deepEqual(sent, []);
});

test("a token that may not erase cannot delete a thread", async (t) => {
  const guarded = await new Guarded({ worker: "read,write" }).start();
  t.after(() => guarded.kill());
  const checkpointer = new OncelogSaver({ client: new Client(guarded.access("worker")) });
  await agent({ turns: [], tools: [], checkpointer }).invoke(ask(), on("t"));
  await checkpointer.close();
  await assert.rejects(checkpointer.deleteThread("t"), { code: "forbidden", message: /admin/ });
  assert.ok(await checkpointer.getTuple(on("t")));
});

test("a tool that is turned away is retried by its policy, or when the graph is resumed", async () => {
  const busy = () => Promise.reject(new NotDone("busy", { retryAfterMs: 300 }));
  const send = () => (current().attempt === 1 ? busy() : "Sent.");
  const withPolicy = (mail) => setUp([[to("a")]], { send, options: { policies: { mail } } });
  const retried = withPolicy({ retry: {} });
  assert.deepEqual(texts(await retried.graph().invoke(ask(), on(retried.id))), ["Sent."]);
  const { id, graph } = withPolicy({ repeat: "safe" });
  await assert.rejects(graph().invoke(ask(), on(id)), NotDone);
  assert.deepEqual(texts(await graph().invoke(null, on(id))), ["Sent."]);
});
