import "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, mock, test } from "node:test";

import { getSessionMessages, query } from "@anthropic-ai/claude-agent-sdk";
import { AwaitingApproval, Client, Fenced, InDoubt, LeaseHeld, Unreachable } from "oncelog";
import { OncelogSessionStore, openSession } from "oncelog-adapters/claude-agent-sdk";

import { gate, proxy, scratch, Server, until } from "../../../typescript/tests/harness.js";
import { drain, scripted } from "./stand-in.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

const PAY = ["mcp__bank__pay", { to: "ann" }];
const effect = () => mock.fn(() => "paid");
const failing = (message, fields) =>
  mock.fn(() => Promise.reject(Object.assign(new Error(message), fields)));
const open = (options, client = log) => openSession(client, randomUUID(), options);
const turn = (session, script, options) =>
  drain(session.query({ prompt: "Pay.", options: { ...scripted(script), ...options } }));
const states = async ({ run }) => (await Array.fromAsync(log.calls(run.id))).map((c) => c.state);
const stored = ({ id }) => getSessionMessages(id, { sessionStore: new OncelogSessionStore(log) });

test("the run has labels, calls, messages, and each response's usage once", async () => {
  const session = await open({ labels: { team: "billing" } });
  const own = mock.fn(async () => ({}));
  const script = async (claude) => {
    for (const [text, output_tokens] of [
      ["One.", 1],
      ["Two.", 7],
    ]) {
      const usage = { input_tokens: 10, cache_read_input_tokens: 3, output_tokens };
      claude.write("assistant", { id: "m1", model: "m", usage, content: [{ type: "text", text }] });
    }
    await claude.use("Read", { file_path: "a" }, effect());
    await claude.use(...PAY, effect());
  };
  await turn(session, script, { hooks: { PreToolUse: [{ hooks: [own] }] } });
  await session.close();

  assert.equal(own.mock.callCount(), 2);
  const { labels, usage, status } = await log.getRun(session.run.id);
  assert.deepEqual(
    [labels.team, labels.framework, status],
    ["billing", "claude-agent-sdk", "idle"],
  );
  assert.deepEqual([usage.input, usage.output, usage.cache_read], [10, 7, 3]);
  const { messages } = await log.transcript(session.run.id);
  const said = messages.flatMap(({ role, content }) =>
    content.map(({ text }) => `${role} ${text}`),
  );
  assert.deepEqual(said, ["user Pay.", "assistant One.", "assistant Two."]);
  const calls = await Array.fromAsync(log.calls(session.run.id));
  assert.deepEqual(
    calls.map(({ tool, input, value }) => [tool, input, value]),
    [[...PAY, "paid"]],
  );
});

test("a repeat that the model means runs, if the mirror lags or the id repeats too", async () => {
  const [session, pay] = [await open(), effect()];
  await turn(session, async (claude) => {
    claude.lagging = [];
    await claude.use(...PAY, pay);
    setTimeout(() => {
      claude.lagging.forEach(claude.send);
      claude.lagging = undefined;
    }, 50);
    await claude.use(...PAY, pay);
    await claude.use(...PAY, pay, { id: "same" });
    await claude.use(...PAY, pay, { id: "same" });
  });
  await turn(session, (claude) => claude.use(...PAY, pay));
  assert.equal(pay.mock.callCount(), 5);
});

test("a result that the mirror lost is told to the model, once", async () => {
  const [session, pay] = [await open(), effect()];
  await turn(session, (claude) => ((claude.lagging = []), claude.use(...PAY, pay)));
  assert.match(await turn(session, (claude) => claude.use(...PAY, pay)), /already ran.*"paid"/);
  assert.equal(pay.mock.callCount(), 1);
  await turn(session, (claude) => claude.use(...PAY, pay));
  assert.equal(pay.mock.callCount(), 2);
});

test("a sub-agent that is begun anew does not repeat its call", async () => {
  const [session, pay, reached] = [await open(), effect(), gate()];
  const options = scripted(async (claude) => {
    await claude.use(...PAY, pay, { agent: "a1" });
    reached.open();
    await gate();
  });
  await session.query({ prompt: "Pay.", options });
  await reached;
  assert.match(
    await turn(session, (claude) => claude.use(...PAY, pay, { agent: "a2" })),
    /already ran/,
  );
  await turn(session, (claude) => claude.use(...PAY, pay, { agent: "a3" }));
  assert.equal(pay.mock.callCount(), 2);
});

test("of two equal calls at once, the second is told so", async () => {
  const [session, second] = [await open(), effect()];
  const told = await turn(session, (claude) =>
    claude.use(...PAY, () => claude.use(...PAY, second)),
  );
  assert.match(told, /an equal call is under way/);
  assert.equal(second.mock.callCount(), 0);
});

test("an unexplained error stops the turn, and the next query, with the way to settle it", async () => {
  const [session, reworded] = [await open(), effect()];
  let stopped;
  const script = async (claude) => {
    await claude.use(...PAY, failing("timed out"));
    stopped = claude.stopped;
    await claude.use(PAY[0], { to: "Ann" }, reworded);
  };
  await assert.rejects(turn(session, script), { name: "InDoubt", message: /oncelog settle/ });
  assert.deepEqual([stopped, reworded.mock.callCount()], [true, 0]);
  await assert.rejects(session.query({ prompt: "Pay.", options: scripted(script) }), InDoubt);
});

test("with proceed, the model hears of a doubt but not how to settle it; a safe tool repeats", async () => {
  const [session, pay] = [
    await open({ proceed: true, tools: { look: { repeat: "safe" } } }),
    effect(),
  ];
  await turn(session, (claude) => claude.use(...PAY, failing("timed out")));
  const told = await turn(session, (claude) => claude.use(...PAY, pay));
  assert.match(told, /may already have happened/);
  assert.doesNotMatch(told, /oncelog settle/);
  await turn(session, (claude) => claude.use("look", {}, failing("timed out")));
  await turn(session, (claude) => claude.use("look", {}, effect()));
  assert.deepEqual([pay.mock.callCount(), await states(session)], [0, ["maybe_done", "done"]]);
});

test("only a tool's own final answer is a failure", async () => {
  const tools = { [PAY[0]]: { failed: (error) => error === "declined" } };
  const session = await open({ proceed: true, tools });
  await turn(session, async (claude) => {
    await claude.use(...PAY, failing("declined"));
    await claude.use(...PAY, failing("declined", { interrupt: true }));
    await claude.use("Bash", { command: "a" }, failing("Exit code 1\nno such file"));
    await claude.use("Bash", { command: "b" }, failing("Exit code 143\ntimed out"));
    await claude.use("Bash", { command: "c" }, failing("the shell died"));
  });
  const expected = ["failed", "maybe_done", "failed", "maybe_done", "maybe_done"];
  assert.deepEqual(await states(session), expected);
});

test("a denied permission takes the attempt back, and silence is a doubt", async () => {
  const [session, pay] = [await open(), effect()];
  const canUseTool = async () => ({ behavior: "deny", message: "no" });
  for (const permission of ["ask", "rule", "mode"]) {
    await turn(session, (claude) => claude.use(...PAY, pay, { permission }), { canUseTool });
    assert.deepEqual(await states(session), ["intended"]);
  }
  const silent = (claude) => claude.use(...PAY, pay, { permission: "unexplained" });
  await assert.rejects(turn(session, silent), InDoubt);
  assert.equal(pay.mock.callCount(), 0);
});

test("a call waits for approval", async () => {
  const [session, pay] = [await open({ tools: { [PAY[0]]: { approval: true } } }), effect()];
  const waiting = await turn(session, (claude) => claude.use(...PAY, pay)).catch((error) => error);
  assert.ok(waiting instanceof AwaitingApproval);
  assert.equal(pay.mock.callCount(), 0);
  await log.approve(waiting.run, waiting.call.call);
  await turn(session, (claude) => claude.use(...PAY, pay));
  assert.deepEqual([pay.mock.callCount(), await states(session)], [1, ["done"]]);
});

test("a rule picks the calls that wait, and a cancel stops the turn", async () => {
  const approval = ({ to }) => to === "ann";
  const [session, pay] = [await open({ tools: { [PAY[0]]: { approval } } }), effect()];
  await turn(session, (claude) => claude.use(PAY[0], { to: "bob" }, pay));
  const payAnn = () => turn(session, (claude) => claude.use(...PAY, pay));
  await assert.rejects(payAnn(), AwaitingApproval);
  await log.cancel(session.run.id, { reason: "No" });
  await assert.rejects(payAnn(), { name: "CancelRequested", reason: "No" });
  assert.deepEqual([pay.mock.callCount(), await states(session)], [1, ["done", "cancelled"]]);
});

test("a call whose input a person changed does not run on the old one", async () => {
  const [session, pay] = [await open({ tools: { [PAY[0]]: { approval: true } } }), effect()];
  const waiting = await turn(session, (claude) => claude.use(...PAY, pay)).catch((error) => error);
  await log.approve(waiting.run, waiting.call.call, { input: { to: "bob" } });
  const told = await turn(session, (claude) => claude.use(...PAY, pay));
  assert.match(told, /changed its input to {"to":"bob"}/);
  assert.equal(pay.mock.callCount(), 0);
});

test("closing a session while its tool runs leaves a doubt", async () => {
  const [session, running] = [await open(), gate()];
  const options = scripted((claude) => claude.use(...PAY, () => (running.open(), gate())));
  await session.query({ prompt: "Pay.", options });
  await running;
  await session.close();
  assert.deepEqual(await states(session), ["maybe_done"]);
});

test("a process that was replaced runs no tool and stores no entry", async () => {
  const [session, pay] = [await open(), effect()];
  await assert.rejects(openSession(log, session.id), LeaseHeld);
  const script = async (claude) => {
    await until(async () => (await stored(session)).length === 1);
    await openSession(log, session.id, { takeOver: true });
    await claude.use(...PAY, pay);
  };
  await assert.rejects(turn(session, script), Fenced);
  assert.deepEqual([pay.mock.callCount(), (await stored(session)).length], [0, 1]);
});

test("while oncelog is away no tool runs, and afterwards the session has no gap", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const [session, pay] = [await open({}, new Client({ url: front.url, retryMs: 0 })), effect()];
  const script = (claude) => ((front.before = () => "drop"), claude.use(...PAY, pay));
  await assert.rejects(turn(session, script), Unreachable);
  front.before = undefined;
  await session.close();
  assert.equal(pay.mock.callCount(), 0);
  assert.deepEqual(
    (await stored(session)).map(({ type }) => type),
    ["user", "assistant", "user"],
  );
});

test("a query outlasts a restart of the server", async () => {
  const session = await open();
  const restart = async () => (await server.kill(), void server.start(), "paid");
  await turn(session, (claude) => claude.use(...PAY, restart));
  assert.deepEqual([await states(session), (await stored(session)).length], [["done"], 3]);
});

test("a session from this disk is taken in, and resumes in another directory", async () => {
  const sessionId = randomUUID();
  await drain(query({ prompt: "Hello.", options: { ...scripted(() => ""), sessionId } }));
  const session = await openSession(log, sessionId);
  const count = (claude) => String(claude.history.length);
  assert.equal(await turn(session, count), "1");
  assert.equal(await turn(session, count, { cwd: scratch() }), "2");
  assert.equal((await stored(session)).length, 3);
});

test("a spent budget leaves the stored session whole", async () => {
  const session = await open();
  await log.setPolicy(session.run.id, { max_tokens: 1 });
  await turn(session, (claude) => {
    for (const id of ["m1", "m2"])
      claude.write("assistant", { id, content: "Hm.", usage: { input_tokens: 5 } });
  });
  assert.equal((await stored(session)).length, 3);
});

test("wrong arguments are named", async () => {
  await assert.rejects(openSession(log, "order-1"), /is a UUID, not "order-1"/);
  await assert.rejects(open({ tools: { pay: { repeat: "keyed" } } }), /pay cannot be keyed/);
  await assert.rejects(turn(await open(), effect(), { resume: randomUUID() }), /the option resume/);
});
