import { drain, projectOf, useModel } from "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

import { query } from "@anthropic-ai/claude-agent-sdk";
import { Client, InDoubt } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

import { launch, scratch, Server, until } from "../../../typescript/tests/harness.js";
import { linesOf, resultsOf, say, use } from "../claude-code/support.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const node = (words, cwd, env) =>
  launch(process.execPath, words, {
    cwd,
    detached: true,
    env: { ONCELOG_URL: server.url, ...env },
  });

// Sends each mail of which no result shows a success, and never describes it in the same words.
function mailer(body) {
  const isSent = (to) => resultsOf(body).some(({ text }) => text.includes(`sent to ${to}`));
  const to = ["ann", "bob"].find((to) => !isSent(to));
  if (!to) return say("Both are sent.");
  return use("Bash", { command: `${here("mail")} ${to}`, description: randomUUID() });
}

// Runs an agent until it is killed around the second mail. The model answers only when the last
// result is safely stored, so that each point has one outcome.
async function killed(point, mode, { orphaned = false } = {}) {
  const [id, cwd] = [randomUUID(), scratch()];
  const isStored = async (sent) => {
    if (mode === "guarded") {
      const delivered = log.events(`claude-agent-${id}`, { type: "tool.delivered" });
      return (await Array.fromAsync(delivered)).length === sent;
    }
    const file = join(process.env.CLAUDE_CONFIG_DIR, "projects", projectOf(cwd), `${id}.jsonl`);
    return linesOf(file).filter((line) => line.includes('"toolUseResult"')).length === sent;
  };
  let alive = true;
  const model = await useModel(async (body) => {
    const sent = resultsOf(body).length;
    if (alive) await until(() => isStored(sent));
    if (alive && point === [undefined, "asking", "answered"][sent]) {
      process.kill(orphaned ? victim.pid : -victim.pid, "SIGKILL");
      await victim.ended;
    }
    return resultsOf(body).some(({ failed }) => failed) && orphaned
      ? say("I give up.")
      : mailer(body);
  });
  const victim = node([here("victim.js"), id, mode], cwd, { POINT: point });
  const { signal, err } = await victim.ended;
  assert.equal(signal, "SIGKILL", err);
  alive = false;
  const goOn = { prompt: "Go on.", options: { allowedTools: ["Bash"], cwd } };
  return { id, goOn, model, victim, mails: () => linesOf(join(cwd, "mails")) };
}

const POINTS = ["asking", "started", "happened", "reported", "answered"];

test("without the adapter, two of five kills repeat the effect", async () => {
  const repeats = [];
  for (const point of POINTS) {
    const { id, goOn, mails } = await killed(point, "plain");
    const options = { ...goOn.options, resume: id };
    assert.equal(await drain(query({ ...goOn, options })), "Both are sent.");
    if (mails().join() !== "ann,bob") repeats.push(`${point} ${mails()}`);
  }
  assert.deepEqual(repeats, ["happened ann,bob,bob", "reported ann,bob,bob"]);
});

test("with it none does, two raise a doubt, and the model hears what it has missed", async () => {
  const [doubts, briefed] = [[], []];
  for (const point of POINTS) {
    const { id, goOn, mails } = await killed(point, "guarded");
    // On another host, which has only the log.
    const model = await useModel(mailer);
    const session = await openSession(log, id, { takeOver: true });
    const answer = await drain(session.query(goOn)).catch(async (error) => {
      assert.ok(error instanceof InDoubt, error);
      assert.match(error.message, /oncelog settle claude-agent-/);
      doubts.push(point);
      const outcome = mails().includes("bob") ? "done" : "not_done";
      const content = outcome === "done" ? "sent to bob" : undefined;
      await log.settle(error.run, error.call.call, { attempt: 1, outcome, content });
      return drain(session.query(goOn));
    });
    await session.close();
    assert.deepEqual([answer, mails()], ["Both are sent.", ["ann", "bob"]], point);
    const first = JSON.stringify(model.requests[0].messages);
    assert.match(first, /Mail Ann and Bob/);
    if (/mail bob\\"} ran and succeeded/.test(first)) briefed.push(point);
  }
  assert.deepEqual(doubts, ["started", "happened"]);
  assert.deepEqual(briefed, ["happened", "reported"]);
});

test("a Claude Code that outlives its agent starts no tool", async () => {
  const { mails, model, victim } = await killed("asking", "guarded", { orphaned: true });
  const isRunning = (pid) => {
    try {
      const [state, , group] = linesOf(`/proc/${pid}/stat`)[0].split(") ")[1].split(" ");
      return state !== "Z" && Number(group) === victim.pid;
    } catch {
      return false; // It has just ended.
    }
  };
  await until(() => !readdirSync("/proc").filter(Number).some(isRunning));
  assert.deepEqual(mails(), ["ann"]);
  assert.match(resultsOf(model.requests.at(-1))[1].text, /The tool call was not executed/);
});

test("the example, run on two hosts, sends each mail once", async () => {
  const [id, cwd] = [randomUUID(), scratch()];
  for (const prompt of ["Mail Ann and Bob.", "Go on."]) {
    await useModel(mailer);
    const example = node([here("../../examples/claude-agent-sdk.js"), id, prompt], cwd);
    const { code, out, err } = await example.ended;
    assert.deepEqual([code, out], [0, "Both are sent.\n"], err);
    assert.deepEqual(linesOf(join(cwd, "mails")), ["ann", "bob"]);
  }
});
