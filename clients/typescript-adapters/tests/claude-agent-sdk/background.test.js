import { drain, useModel } from "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { fileURLToPath } from "node:url";

import { Client, InDoubt } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

import { launch, scratch, Server, until } from "../../../typescript/tests/harness.js";
import { linesOf, resultsOf, say, textOf, use } from "../claude-code/support.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });
const sessions = [];
afterEach(() => Promise.allSettled(sessions.splice(0).map((session) => session.close())));

const ASKED = { run_in_background: true };
const TIMED_OUT = { timeout: 100 };
// It mails once the test lets it, and gives up when its directory is gone.
const mail = (how, code = 0) => {
  const wait = 'until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.02; done';
  return use("Bash", { command: `${wait}; echo ann >>mails; exit ${code}`, ...how });
};
const stop = (body) => use("TaskStop", { task_id: /ID: (\w+)/.exec(resultsOf(body)[0].text)[1] });

function agent(id = randomUUID(), cwd = scratch()) {
  const self = {
    id,
    cwd,
    letGo: () => writeFileSync(join(cwd, "go"), ""),
    mails: () => linesOf(join(cwd, "mails")),
    told: () => resultsOf(self.model.requests.at(-1)).map(({ text }) => text),
    async states() {
      const calls = await Array.fromAsync(log.calls(`claude-agent-${id}`));
      return calls.filter(({ tool }) => tool === "Bash").map(({ state }) => state);
    },
    async script(responses, ofSubAgent = []) {
      self.model = await useModel((body) => {
        const isSub = textOf(body.messages[0].content).includes("A task for you.");
        const step = (isSub ? ofSubAgent : responses).shift() ?? say("Done.");
        return typeof step === "function" ? step(body) : step;
      });
    },
    async start(responses, ofSubAgent) {
      await self.script(responses, ofSubAgent);
      if (!self.session)
        sessions.push((self.session = await openSession(log, id, { takeOver: true })));
      const options = { cwd, allowedTools: ["Bash", "TaskStop"] };
      return self.session.query({ prompt: "Mail Ann.", options });
    },
  };
  return self;
}

async function untilResult(messages) {
  while ((await messages.next()).value.type !== "result");
}

for (const [name, how, code, state] of [
  ["asked for", ASKED, 0, "done"],
  ["asked for", ASKED, 3, "failed"],
  ["timed out", TIMED_OUT, 3, "failed"],
  ["timed out", TIMED_OUT, 137, "maybe_done"],
]) {
  test(`${name}: it runs past the turn, denies an equal use, and exit ${code} is ${state}`, async () => {
    const a = agent();
    await untilResult(await a.start([mail(how, code), mail({}, code)]));
    assert.deepEqual(await a.states(), ["running"]);
    assert.match(a.told()[1], /an equal call is under way/);
    a.letGo();
    // Nobody reads the messages meanwhile.
    await until(async () => (await a.states())[0] !== "running");
    await a.session.close();
    assert.deepEqual([await a.states(), a.mails()], [[state], ["ann"]]);
  });
}

test("once the model has heard of its end, an equal use is a new call", async () => {
  const a = agent();
  const messages = await a.start([mail(ASKED), say("I wait."), mail()]);
  await untilResult(messages);
  a.letGo();
  await until(() => a.mails().length === 2);
  await drain(messages);
  assert.deepEqual(
    [await a.states(), a.mails()],
    [
      ["done", "done"],
      ["ann", "ann"],
    ],
  );
});

test("a loop that reads on after the result waits for the command", async () => {
  const a = agent();
  const messages = await a.start([mail(ASKED, 3)]);
  await untilResult(messages);
  const drained = drain(messages);
  a.letGo();
  await drained;
  assert.deepEqual([await a.states(), a.mails()], [["failed"], ["ann"]]);
});

test("before it has heard, an equal use gets the result", async () => {
  const a = agent();
  const again = async () => {
    a.letGo();
    await until(async () => (await a.states())[0] === "done");
    return mail();
  };
  assert.equal(await drain(a.start([mail(ASKED), again])), "Done.");
  assert.match(a.told()[1], /already ran and succeeded/);
  assert.deepEqual([await a.states(), a.mails()], [["done"], ["ann"]]);
});

test("TaskStop fails what the model sent to the background, and leaves the rest in doubt", async () => {
  const [a, b] = [agent(), agent()];
  await drain(a.start([mail(ASKED), stop, () => (a.letGo(), mail())]));
  assert.deepEqual([await a.states(), a.mails()], [["failed", "done"], ["ann"]]);
  await assert.rejects(drain(b.start([mail(TIMED_OUT), stop])), InDoubt);
  assert.deepEqual(await b.states(), ["maybe_done"]);
});

test("so does a clean end", async () => {
  const [a, b, c] = [agent(), agent(), agent()];
  for await (const { type } of await a.start([mail(ASKED)])) if (type === "result") break;
  await untilResult(await b.start([mail(ASKED)]));
  await b.session.close();
  await untilResult(await c.start([mail(TIMED_OUT)]));
  await assert.rejects(c.start([]), InDoubt);
  const states = await Promise.all([a, b, c].map(({ states }) => states()));
  assert.deepEqual(states, [["failed"], ["failed"], ["maybe_done"]]);
});

test("a command that ends with its sub-agent is stopped too", async () => {
  const a = agent();
  const task = { description: "Mail", prompt: "A task for you.", run_in_background: false };
  await drain(a.start([use("Agent", task)], [mail(ASKED)]));
  assert.deepEqual([await a.states(), a.mails()], [["failed"], []]);
});

test("a SIGKILL while it runs leaves a doubt, and the mail is sent once", async () => {
  const a = agent();
  const kill = async () => {
    process.kill(-victim.pid, "SIGKILL");
    await victim.ended;
    return say("Too late.");
  };
  await a.script([mail(ASKED), kill]);
  const program = fileURLToPath(new URL("victim.js", import.meta.url));
  const options = { cwd: a.cwd, detached: true, env: { ONCELOG_URL: server.url } };
  const victim = launch(process.execPath, [program, a.id, "guarded"], options);
  const { signal, err } = await victim.ended;
  assert.equal(signal, "SIGKILL", err);
  a.letGo();
  await until(() => a.mails().length > 0);

  const doubt = await a.start([mail(ASKED)]).catch((error) => error);
  assert.ok(doubt instanceof InDoubt, doubt);
  await log.settle(doubt.run, doubt.call.call, { attempt: 1, outcome: "done" });
  await drain(a.start([mail(ASKED)]));
  assert.match(a.told().at(-1), /already ran and succeeded/);
  assert.deepEqual([await a.states(), a.mails()], [["done"], ["ann"]]);
});
