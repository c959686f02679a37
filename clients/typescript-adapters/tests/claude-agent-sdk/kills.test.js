import "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

import { query } from "@anthropic-ai/claude-agent-sdk";
import { Client, InDoubt } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

import { launch, scratch, Server } from "../../../typescript/tests/harness.js";
import { drain, linesOf, mailer, scripted } from "./stand-in.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const node = (words, env) =>
  launch(process.execPath, words, { env: { ONCELOG_URL: server.url, ...env } }).ended;

test("kills before, during and after each effect, with the adapter and without", async () => {
  const cases = [true, false].flatMap((guarded) =>
    ["ann", "bob"].flatMap((to) =>
      ["asked", "permitted", "happened", "reported", "answered"].map((point) => {
        return { guarded, to, point, id: randomUUID(), file: join(scratch(), "mails") };
      }),
    ),
  );
  const oldHost = { CLAUDE_CONFIG_DIR: scratch() };
  const { signal, err } = await node([here("victim.js"), JSON.stringify(cases)], oldHost);
  assert.equal(signal, "SIGKILL", err);
  await server.kill();
  await server.start();

  const [repeats, doubts] = [[], []];
  for (const { guarded, to, point, id, file } of cases) {
    const [prompt, options] = ["Go on.", scripted(mailer(file))];
    if (guarded) {
      // On another host, which has only the log.
      const session = await openSession(log, id, { takeOver: true });
      const goOn = () => drain(session.query({ prompt, options }));
      const answer = await goOn().catch(async (error) => {
        assert.ok(error instanceof InDoubt, error);
        assert.match(error.message, /oncelog settle claude-agent-/);
        doubts.push(`${to} ${point}`);
        const outcome = linesOf(file).includes(to) ? "done" : "not_done";
        const { call, attempt } = error.call;
        const content = outcome === "done" ? `sent to ${to}` : undefined;
        await log.settle(error.run, call, { attempt, outcome, content });
        return goOn();
      });
      assert.equal(answer, "Both are sent.");
      await session.close();
      assert.deepEqual(linesOf(file), ["ann", "bob"], `${to} ${point}`);
    } else {
      const env = { ...process.env, ...oldHost };
      await drain(query({ prompt, options: { ...options, env, resume: id } }));
      if (linesOf(file).length > 2) repeats.push(`${to} ${point}`);
    }
  }
  assert.deepEqual(doubts, ["ann permitted", "ann happened", "bob permitted", "bob happened"]);
  assert.deepEqual(repeats, ["ann happened", "ann reported", "bob happened", "bob reported"]);
});

test("the example, run on two hosts, sends each mail once", async () => {
  const [id, MAILS] = [randomUUID(), join(scratch(), "mails")];
  for (const CLAUDE_CONFIG_DIR of [scratch(), scratch()]) {
    const env = { MAILS, CLAUDE_CONFIG_DIR, CLAUDE_CODE_PATH: here("program.js") };
    const { code, out, err } = await node(
      [here("../../examples/claude-agent-sdk.js"), id, "Mail."],
      env,
    );
    assert.deepEqual([code, out], [0, "Both are sent.\n"], err);
    assert.deepEqual(linesOf(MAILS), ["ann", "bob"]);
  }
});
