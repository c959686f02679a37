// `oncelog hook claude-code` under the real program. tests/tools/test_hook.py has its rules one by
// one.
import { CLAUDE, MODEL, USAGE, environment, linesOf, mockModel } from "./support.js";
import { resultsOf, say, textOf, use } from "./support.js";

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { after, describe, test } from "node:test";

import { BINARY, Server, launch, scratch, until } from "../../../typescript/tests/harness.js";

const server = await new Server().start();
after(() => server.kill());
const get = async (path) => (await fetch(`${server.url}/v1/${path}`)).json();
const oncelog = (...words) => execFileSync(BINARY, words, { encoding: "utf8" });

/** A project, with the hook installed as its page says unless `url` is null. */
async function project(t, script, url = server.url) {
  const [cwd, id] = [scratch(), randomUUID()];
  const model = await mockModel(script);
  t.after(() => model.stop());
  const env = environment(model);
  mkdirSync(`${cwd}/.claude`);
  if (url) {
    const settings = oncelog("hook", "claude-code", "--settings", "--url", url);
    writeFileSync(`${cwd}/.claude/settings.local.json`, settings);
  }
  let begun = false;
  return {
    cwd,
    model,
    run: `claude-code-calls-${id}`,
    history: `claude-code-${id}`,
    effects: () => linesOf(`${cwd}/effects`).length,
    file: `${env.CLAUDE_CONFIG_DIR}/projects/${cwd.replace(/[^A-Za-z0-9]/g, "-")}/${id}.jsonl`,
    start(...flags) {
      const session = [begun ? "--resume" : "--session-id", id];
      const output = ["--output-format", "stream-json", "--verbose"];
      const claude = launch(CLAUDE, ["-p", "Send it.", ...session, ...output, ...flags], {
        env,
        cwd,
      });
      claude.stdin.end();
      begun = true;
      return claude;
    },
  };
}

const ALLOW = ["--allowedTools", "Bash"];
const statesOf = async (run) => (await get(`runs/${run}/calls`)).calls.map(({ state }) => state);
const bash = (command) => use("Bash", { command, description: `Send ${randomUUID()}` });

/** Asks until it has seen the command succeed, as a model does that is told to get it done. */
const insisting = (command) => (body) =>
  resultsOf(body).some(({ text }) => /^sent|SUCCEEDED/m.test(text)) ? say("Done.") : bash(command);

const STOP = "if mkdir stopped 2>/dev/null; then echo $$ >stopped/pid; exec sleep 600; fi";
const SEND = "echo mail >>effects";
// Each is killed while it sleeps. The last has had its effect, and its result is not yet known.
const COMMANDS = {
  before: `${STOP}; ${SEND}; echo sent`,
  during: `{ echo mail; ${STOP}; } >>effects; echo sent`,
  after: `${SEND}; ${STOP}; echo sent`,
};

async function killed(t, moment, url) {
  const agent = await project(t, insisting(COMMANDS[moment]), url);
  const claude = agent.start(...ALLOW);
  const isSaved = () => linesOf(agent.file).some((line) => line.includes('"tool_use"'));
  await until(() => linesOf(`${agent.cwd}/stopped/pid`).length > 0 && isSaved());
  claude.kill("SIGKILL");
  process.kill(Number(linesOf(`${agent.cwd}/stopped/pid`)[0]), "SIGKILL");
  await claude.ended;
  return agent;
}

describe("killed", { concurrency: 2 }, () => {
  for (const moment of Object.keys(COMMANDS)) {
    const happened = moment !== "before";

    test(`${moment} its effect, with no hook`, async (t) => {
      const agent = await killed(t, moment, null);
      await agent.start(...ALLOW).ended;
      assert.equal(agent.effects(), happened ? 2 : 1);
    });

    test(`${moment} its effect`, async (t) => {
      const agent = await killed(t, moment);
      await until(async () => (await statesOf(agent.run))[0] === "maybe_done");
      const { out } = await agent.start(...ALLOW).ended;
      assert.equal(agent.effects(), happened ? 1 : 0);
      const outcome = happened ? "done" : "not_done";
      const [, settle] = out.match(new RegExp(`oncelog (settle \\S+ \\S+ ${outcome} [^\\\\"]*)`));
      oncelog(...settle.split(" "));
      await agent.start(...ALLOW).ended;
      assert.equal(agent.effects(), 1);
      assert.deepEqual(await statesOf(agent.run), ["done"]);
      assert.doesNotMatch(JSON.stringify(agent.model.requests), /oncelog settle/);
    });
  }
});

test("a session shows its conversation, tokens and cost, and each call counts once", async (t) => {
  const steps = [bash(SEND), bash(SEND), bash("exit 3"), say("Done.")];
  const agent = await project(t, (body) => steps[resultsOf(body).length]);
  await agent.start(...ALLOW).ended;
  assert.equal(agent.effects(), 2);
  assert.deepEqual(await statesOf(agent.run), ["done", "done", "failed"]);
  const messages = async () => (await get(`runs/${agent.history}/transcript`)).messages ?? [];
  await until(async () => textOf((await messages()).at(-1)?.content) === "Done.");
  const { usage } = await get(`runs/${agent.history}`);
  assert.deepEqual([usage.output, usage.unpriced_turns], [4 * USAGE.output_tokens, 0]);
  assert.ok(usage.cost_usd > 0, MODEL);
  assert.equal((await get(`runs/${agent.run}`)).labels.parent, agent.history);
  const { calls } = await get(`calls?label=${encodeURIComponent(`project:${agent.cwd}`)}`);
  assert.equal(calls.length, 3);
});

test("a command in the background is recorded by how it ends", async (t) => {
  const behind = (command) => use("Bash", { command, run_in_background: true });
  const steps = [behind("sleep 0.2"), behind("sleep 0.2; exit 7"), bash("sleep 2")];
  const agent = await project(t, (body) => steps[resultsOf(body).length] ?? say("Done."));
  await agent.start(...ALLOW).ended;
  assert.deepEqual(await statesOf(agent.run), ["done", "failed", "done"]);
});

test("it grants no permission, and a denied use leaves no doubt", async (t) => {
  const agent = await project(t, (body) => (resultsOf(body).length ? say("No.") : bash(SEND)));
  await agent.start("--permission-mode", "default").ended;
  assert.ok(!existsSync(`${agent.cwd}/effects`));
  assert.deepEqual(await statesOf(agent.run), ["intended"]);
});

test("while oncelog is down, a read goes on and a command is refused with the cause", async (t) => {
  const stopped = await new Server().start();
  await stopped.kill();
  const steps = () => [use("Read", { file_path: `${agent.cwd}/note` }), bash(SEND), say("No.")];
  const agent = await project(t, (body) => steps()[resultsOf(body).length], stopped.url);
  writeFileSync(`${agent.cwd}/note`, "Hello.");
  await agent.start(...ALLOW).ended;
  const [read, refused] = resultsOf(agent.model.requests.at(-1));
  assert.match(read.text, /Hello\./);
  assert.match(refused.text, /could not be recorded: no server answers/);
  assert.equal(agent.effects(), 0);
});
