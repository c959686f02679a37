import { drain, projectOf, useModel } from "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, mock, test } from "node:test";

import * as sdk from "@anthropic-ai/claude-agent-sdk";
import {
  absent,
  AwaitingApproval,
  Client,
  done,
  Fenced,
  InDoubt,
  LeaseHeld,
  Unreachable,
} from "oncelog";
import { OncelogSessionStore, openSession } from "oncelog-adapters/claude-agent-sdk";
import { z } from "zod";

import { gate, proxy, scratch, Server, until } from "../../../typescript/tests/harness.js";
import { linesOf, resultsOf, say, textOf, USAGE, use } from "../claude-code/support.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

// One that is still writing would wait for the server to come back. One that was replaced throws.
const sessions = [];
afterEach(() => Promise.allSettled(sessions.splice(0).map((session) => session.close())));

// Each query has its own model, since a Claude Code that was closed may ask once more.
let model;
async function script(responses, ofSubAgent = []) {
  model = await useModel((body) => {
    const isSub = textOf(body.messages[0].content).includes("A task for you.");
    const step = (isSub ? ofSubAgent : responses).shift() ?? say("Done.");
    return typeof step === "function" ? step(body) : step;
  }, home);
}
const home = scratch();
await script([]);
const told = () => resultsOf(model.requests.at(-1)).map(({ text }) => text);
const lastPrompt = () => JSON.stringify(model.requests.at(-1).messages.at(-1));

const PAY = "mcp__bank__pay";
const pay = (to = "ann") => use(PAY, { to });
const bash = (command, more) => use("Bash", { command, ...more });
const delegate = use("Agent", { description: "Pay", prompt: "A task for you." });

/** `bank` is the tool behind `pay`. It fails for a name that begins with "!", and may `wait`. */
async function open(options, client = log) {
  const session = await openSession(client, randomUUID(), options);
  sessions.push(session);
  session.cwd = scratch();
  session.paid = [];
  session.bank = async ({ to }) => {
    session.paid.push(to);
    await session.wait?.();
    if (to.startsWith("!")) throw new Error(to.slice(1));
    return { content: [say(`paid ${to}`)] };
  };
  return session;
}

/** The model gives `responses` in order: blocks, or functions that give them. */
async function start(session, responses, options, prompt = "Pay.") {
  await script(responses, session.subAgent);
  const tools = [sdk.tool("pay", "Pays.", { to: z.string() }, session.bank)];
  const mcpServers = { bank: sdk.createSdkMcpServer({ name: "bank", tools, alwaysLoad: true }) };
  const usual = { cwd: session.cwd, mcpServers, allowedTools: ["Bash", PAY] };
  return session.query({ prompt, options: { ...usual, ...options } });
}
const turn = (...words) => drain(start(...words));
const hook = (event, handle) => ({
  hooks: { [event]: [{ hooks: [async (input) => (await handle(input)) ?? {}] }] },
});
const calls = ({ run }) => Array.fromAsync(log.calls(run.id));
const states = async (session) => (await calls(session)).map(({ state }) => state);
const stored = ({ id, cwd: dir }) =>
  sdk.getSessionMessages(id, { dir, sessionStore: new OncelogSessionStore(log) });

/** One query of two turns. The first is interrupted when `reached` resolves. */
async function interrupted(session, responses, reached, options) {
  const firstEnded = gate();
  async function* prompts() {
    const message = { type: "user", message: { role: "user", content: "Pay." } };
    yield message;
    await firstEnded;
    yield message;
  }
  const query = await start(session, responses, options, prompts());
  void reached.then(() => query.interrupt());
  for await (const message of query) if (message.type === "result") firstEnded.open();
}

test("the run has the conversation in order, its calls, and all tokens and their cost", async () => {
  const session = await open({ labels: { team: "billing" } });
  const own = mock.fn();
  const responses = [[say("One."), say("Two."), pay()], use("TaskList", {}), delegate];
  session.subAgent = [bash("echo hi", { description: "Greet" })];
  let result;
  for await (const message of await start(session, responses, hook("PreToolUse", own))) {
    if (message.type === "result") result = message;
  }
  await session.close();

  assert.equal(own.mock.callCount(), 4);
  const { labels, usage, status } = await log.getRun(session.run.id);
  assert.deepEqual(
    [labels.team, labels.framework, status],
    ["billing", "claude-agent-sdk", "idle"],
  );
  const { input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens } =
    USAGE;
  assert.deepEqual(
    [usage.input, usage.output, usage.cache_read, usage.cache_write],
    [input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens].map(
      (each) => each * model.requests.length,
    ),
  );
  assert.equal(usage.cost_usd.toFixed(6), result.total_cost_usd.toFixed(6));

  const { messages } = await log.transcript(session.run.id);
  const said = messages.flatMap(({ role, content }) =>
    content.map(({ text }) => `${role} ${text}`),
  );
  assert.deepEqual(said.slice(0, 4), [
    "user Pay.",
    "assistant One.",
    "assistant Two.",
    "assistant Done.",
  ]);
  const events = await Array.fromAsync(log.events(session.run.id));
  const order = events.map(({ type }) => type).filter((type) => /message|output|intent/.test(type));
  assert.deepEqual(order.slice(0, 3), ["user.message", "model.output", "tool.intent"]);
  const typed = events.filter(({ type, data }) => type === "user.message" && !data.author);
  assert.equal(typed.length, 1);
  const [paid, greeted, ...more] = await calls(session);
  assert.deepEqual([paid.tool, paid.input, paid.value], [PAY, { to: "ann" }, [say("paid ann")]]);
  assert.deepEqual([greeted.input, greeted.value.stdout, more], [{ command: "echo hi" }, "hi", []]);
});

test("a repeat that the model means runs: in one response, the next, or the next query", async () => {
  const session = await open();
  await turn(session, [[pay(), pay()], pay()]);
  await turn(session, [pay()]);
  assert.equal(session.paid.length, 4);
  assert.doesNotMatch(JSON.stringify(model.requests.at(-1)), /may not have seen/);
});

test("a result that an interruption hid is not repeated, until the model has read it", async () => {
  const [session, reported] = [await open(), gate()];
  const hold = async () => {
    await until(async () => (await states(session))[0] === "done");
    if (session.paid.length === 1) await (reported.open(), gate());
  };
  const second = () => (assert.match(lastPrompt(), /ann\\"} ran and succeeded/), pay());
  const third = () => (assert.equal(session.paid.length, 1), pay());
  await interrupted(session, [pay(), second, third], reported, hook("PostToolUse", hold));
  assert.match(told()[1], /already ran and succeeded.*paid ann/);
  assert.equal(session.paid.length, 2);
});

test("an interrupted tool is a doubt at once", async () => {
  const session = await open();
  const running = until(() => existsSync(join(session.cwd, "begun")));
  const responses = [bash("touch begun; sleep 600"), pay()];
  await assert.rejects(interrupted(session, responses, running), InDoubt);
  assert.deepEqual([await states(session), session.paid], [["maybe_done"], []]);
});

test("a background sub-agent that is begun anew does not repeat its call", async () => {
  const [session, paid] = [await open(), gate()];
  const isStored = async () =>
    JSON.stringify(await Array.fromAsync(log.events(session.run.id))).includes(
      '"tool_result","content":[{"type":"text","text":"paid',
    );
  session.subAgent = [pay(), () => (until(isStored).then(paid.open), gate())];
  for await (const { type } of await start(session, [
    delegate,
    () => paid.then(() => say("Wait.")),
  ])) {
    if (type === "result") break;
  }
  let heard;
  session.subAgent = [pay(), (body) => ((heard = resultsOf(body)[0].text), say("Paid."))];
  await turn(session, [delegate]);
  assert.match(heard, /already ran/);
  assert.deepEqual(session.paid, ["ann"]);
});

test("of two equal calls at once, the second is told so", async () => {
  const [session, running, refused] = [await open(), gate(), gate()];
  session.wait = () => (running.open(), refused);
  session.subAgent = [pay()];
  const last = (body) => (refused.open(resultsOf(body).at(-1).text), say("I wait."));
  await turn(session, [delegate, () => running.then(() => pay()), last]);
  assert.match(await refused, /an equal call is under way/);
  assert.deepEqual(session.paid, ["ann"]);
});

test("an unexplained error stops the turn, and the next query, with the way to settle it", async () => {
  const session = await open();
  const message = /oncelog settle/;
  await assert.rejects(turn(session, [pay("!timed out"), pay("Ann")]), {
    name: "InDoubt",
    message,
  });
  assert.equal(model.requests.length, 1, "the model is not asked again");
  await assert.rejects(start(session, []), InDoubt);

  const other = await open();
  await assert.rejects(turn(other, [[pay("!timed out"), pay("Ann")]]), InDoubt);
  assert.deepEqual(other.paid, ["!timed out"]);
});

test("with proceed, the model hears of a doubt but not how to settle it; a safe tool repeats", async () => {
  const session = await open({ proceed: true, tools: { [PAY]: { repeat: "safe" } } });
  const command = "echo once >>lines; exit 137";
  const reworded = { description: "Again", timeout: 9000, run_in_background: true };
  await turn(session, [bash(command), bash(command, reworded), pay("!lost"), pay("!lost")]);
  assert.match(told()[1], /may already have happened/);
  assert.doesNotMatch(told()[1], /oncelog settle/);
  assert.deepEqual([linesOf(join(session.cwd, "lines")), session.paid.length], [["once"], 2]);
  assert.equal((await log.getRun(session.run.id)).usage.output, 5 * USAGE.output_tokens);
});

test("only a tool's own final answer is a failure", async () => {
  const policy = {
    failed: (error) => error === "declined",
    notDone: (error) => error === "refused",
  };
  const session = await open({
    proceed: true,
    tools: { [PAY]: policy, Bash: { approval: false } },
  });
  const commands = [bash("ls none"), bash("timeout 0.01 sleep 600")];
  await turn(session, [[pay("!declined"), pay("!refused"), pay("!lost")], ...commands]);
  assert.deepEqual(await states(session), [
    "failed",
    "intended",
    "maybe_done",
    "failed",
    "maybe_done",
  ]);
});

test("a probe settles an error in its turn, and a doubt before the next query", async () => {
  const answers = [
    done("receipt 17"),
    absent({ sealed: true }),
    undefined,
    absent(),
    done("receipt 18"),
  ];
  const probe = mock.fn(() => answers.shift());
  const session = await open({ tools: { [PAY]: { probe } } });
  const second = () => (assert.match(lastPrompt(), /succeeded, despite its error/), pay("!a"));
  await assert.rejects(turn(session, [pay("!a"), second, pay("!b"), pay("!c")]), InDoubt);
  assert.match(told()[1], /already ran and succeeded.*receipt 17/);
  assert.deepEqual(await states(session), ["done", "intended", "maybe_done"]);
  await assert.rejects(start(session, []), InDoubt);
  await turn(session, [pay("!c")]);
  assert.match(told().at(-1), /already ran and succeeded.*receipt 18/);
  assert.deepEqual(session.paid, ["!a", "!b", "!c"]);
  assert.deepEqual(probe.mock.calls.at(-1).arguments[0], { to: "!c" });
});

test("after its quiet time, a probe that finds nothing lets the model ask again", async () => {
  const first = await open();
  const mail = bash("[ -e tried ] || { touch tried; exit 137; }; echo mail >>mails");
  await assert.rejects(turn(first, [mail]), InDoubt);
  await first.close();
  const tools = { Bash: { probe: () => absent(), quietAfterMs: 50 } };
  const session = Object.assign(await openSession(log, first.id, { tools }), { cwd: first.cwd });
  sessions.push(session);
  await turn(session, [mail]);
  assert.deepEqual(
    [linesOf(join(first.cwd, "mails")), await states(session)],
    [["mail"], ["done"]],
  );
});

test("every kind of denied permission takes the attempt back before the turn ends", async () => {
  const session = await open();
  const names = ["rule", "hook", "asked", "thrown"];
  const responses = names.flatMap((name) => [bash(`touch ${name}`), bash(`touch ${name}`)]);
  const verdict = { hookEventName: "PreToolUse", permissionDecision: "deny" };
  await turn(session, responses, {
    allowedTools: [],
    disallowedTools: ["Bash(touch rule)"],
    permissionMode: "default",
    ...hook("PreToolUse", ({ tool_input }) =>
      tool_input.command === "touch hook" ? { hookSpecificOutput: verdict } : {},
    ),
    canUseTool: async (_, { command }) => {
      if (command === "touch thrown") throw new Error("nobody is there");
      return { behavior: "deny", message: "No." };
    },
  });
  assert.doesNotMatch(told().join(), /under way/);
  assert.deepEqual(
    (await calls(session)).map(({ state, attempt }) => [state, attempt]),
    names.map(() => ["intended", 2]),
  );
  assert.deepEqual(
    names.filter((name) => existsSync(join(session.cwd, name))),
    [],
  );
});

test("a rule picks the calls that wait, a person may change one, and a cancel stops the turn", async () => {
  const tools = { [PAY]: { approval: ({ to }) => to !== "bob" } };
  const session = await open({ tools });
  const approve = async (responses, decision) => {
    const waiting = await turn(session, responses).catch((error) => error);
    assert.ok(waiting instanceof AwaitingApproval, waiting);
    await log.approve(waiting.run, waiting.call.call, decision);
  };
  await approve([pay("bob"), pay("ann")]);
  assert.deepEqual(session.paid, ["bob"]);
  await approve([pay("ann"), pay("cy")], { input: { to: "di" } });
  const cancel = () => log.cancel(session.run.id, { reason: "No" }).then(() => pay("bob"));
  await assert.rejects(turn(session, [pay("cy"), cancel]), { name: "CancelRequested" });
  assert.match(told().at(-1), /changed its input to {"to":"di"}/);
  assert.deepEqual(session.paid, ["bob", "ann"]);
  await turn(session, [pay("bob")]);
  assert.deepEqual(session.paid, ["bob", "ann", "bob"], "the next query is the clean-up");
});

test("a directory that a tool edits is checkpointed first", async () => {
  const cwd = scratch();
  writeFileSync(join(cwd, "notes"), "old");
  const session = await open({ tools: { Bash: { edits: cwd } } });
  await turn(session, [bash("echo new >notes")], { cwd });
  const types = (await Array.fromAsync(log.events(session.run.id))).map(({ type }) => type);
  const order = types.filter((type) => /^checkpoint|^tool.call/.test(type));
  assert.deepEqual([order, linesOf(join(cwd, "notes"))], [["checkpoint", "tool.call"], ["new"]]);
});

test("once sees a command's whole input, and the model reads a long result", async () => {
  const session = await open({ tools: { Bash: { once: ({ description }) => description } } });
  const more = { description: randomUUID() };
  await turn(session, [bash("seq 4000", more), bash("touch second", more)]);
  assert.match(told()[1], /already ran.*\\n4000/s);
  assert.equal(existsSync(join(session.cwd, "second")), false);
});

test("closing a session while its tool runs leaves a doubt, and waits for no quiet time", async () => {
  const tools = { [PAY]: { probe: () => absent(), quietAfterMs: 86_400_000 } };
  const [session, running] = [await open({ tools }), gate()];
  session.wait = () => (running.open(), gate());
  await start(session, [pay()]);
  await running;
  await session.close();
  assert.deepEqual(await states(session), ["maybe_done"]);
});

test("a process that was replaced runs no tool and stores no entry", async () => {
  const session = await open();
  await assert.rejects(openSession(log, session.id), LeaseHeld);
  const replace = async () => {
    await until(async () => (await stored(session)).length === 1);
    sessions.push(await openSession(log, session.id, { takeOver: true }));
    return pay();
  };
  await assert.rejects(turn(session, [replace]), Fenced);
  assert.deepEqual([session.paid, (await stored(session)).length], [[], 1]);
});

test("while oncelog is away no tool runs, and afterwards the session has no gap", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const session = await open({}, new Client({ url: front.url, retryMs: 0 }));
  await assert.rejects(turn(session, [() => ((front.before = () => "drop"), pay())]), Unreachable);
  front.before = undefined;
  await session.close();
  const types = (await stored(session)).map(({ type }) => type);
  assert.deepEqual([session.paid, types], [[], ["user", "assistant", "user"]]);
});

test("a query outlasts a restart of the server", async () => {
  const session = await open();
  session.wait = async () => (await server.kill(), void server.start());
  await turn(session, [pay()]);
  assert.deepEqual([await states(session), (await stored(session)).length], [["done"], 4]);
});

test("a session from this disk is taken in, and resumes in another directory", async () => {
  const session = await open();
  await script([say("Hello to you.")]);
  await drain(
    sdk.query({ prompt: "Hello.", options: { sessionId: session.id, cwd: session.cwd } }),
  );
  await turn(session, [say("Still here.")]);
  await turn(session, [], { cwd: scratch() });
  assert.match(JSON.stringify(model.requests.at(-1).messages), /Hello to you.*Still here/);
  assert.equal((await stored(session)).length, 6);
});

test("a session that was killed before its first message begins again", async () => {
  const session = await open();
  const folder = join(process.env.CLAUDE_CONFIG_DIR, "projects", projectOf(session.cwd));
  mkdirSync(folder, { recursive: true });
  const entry = { type: "queue-operation", operation: "enqueue", sessionId: session.id };
  writeFileSync(join(folder, `${session.id}.jsonl`), `${JSON.stringify(entry)}\n`);
  assert.equal(await turn(session, []), "Done.");
  assert.equal((await stored(session)).length, 2);
});

test("a spent budget leaves the stored session whole", async () => {
  const session = await open();
  await log.setPolicy(session.run.id, { max_tokens: 1 });
  await turn(session, [use("TaskList", {})]);
  assert.equal((await stored(session)).length, 4);
});

test("wrong arguments are named", async () => {
  await assert.rejects(openSession(log, "order-1"), /is a UUID, not "order-1"/);
  const wrong = (policy) => open({ tools: { pay: policy } });
  await assert.rejects(wrong({ repeat: "keyed" }), /pay cannot be keyed/);
  await assert.rejects(wrong({ retry: {} }), /pay cannot have retry/);
  await assert.rejects(wrong({ notDone: [TypeError] }), /notDone of the tool pay/);
  await assert.rejects(wrong({ quietAfterMs: 5 }), /needs a probe/);
  await assert.rejects(turn(await open(), [], { resume: randomUUID() }), /the option resume/);
});
