// Calls, their doubts and their approvals.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { anthropic } from "@ai-sdk/anthropic";
import { isStepCount, streamText, tool } from "ai";
import * as oncelog from "oncelog";
import { guard } from "oncelog-adapters/ai-sdk";
import { z } from "zod";

import { fresh, gate, launch, proxy } from "../../../typescript/tests/harness.js";
import { mailer, resultsOf, text, use } from "./provider.js";
import { agent, log, server, timeOut, user } from "./setup.js";
import { WAYS } from "./ways.js";

const { AwaitingApproval, Client, done, Failed, Fenced, InDoubt, NotDone, StepChanged } = oncelog;

/** A model that makes these calls, and then repeats their results. */
const making =
  (...blocks) =>
  (body) => {
    const results = resultsOf(body).map(({ content }) => content);
    return results.length > 0 ? [text(results.join("|"))] : blocks;
  };
const mailTo = (to, id) => use("mail", { to }, id);

for (const way of Object.keys(WAYS)) {
  test(`${way} stops at a doubt, and goes on once it is settled`, async (t) => {
    const { id, api, sent, ask, calls } = await agent(t, { way, mail: timeOut });
    // On the last step the SDK makes no further request that could fail.
    await assert.rejects(ask({ stopWhen: isStepCount(1) }), InDoubt);
    await assert.rejects(ask(), InDoubt);
    await assert.rejects(ask({ name: "next", prompt: "Try again." }), InDoubt);
    assert.equal(api.requests.length, 1);
    await log.settle(id, (await calls())[0].call, {
      attempt: 1,
      outcome: "done",
      content: "Found it.",
    });
    assert.equal((await ask()).text, "It says: Found it.");
    assert.equal(sent.length, 1);
  });
}

for (const way of ["generateText", "streamText"]) {
  describe(way, () => {
    test("calls run side by side, and a doubt waits for the others", async (t) => {
      const all = gate();
      const mail = async ({ to }) => {
        if (sent.length === 3) all.open();
        await all;
        return to === "bob" && sent.length === 3 ? timeOut() : to;
      };
      const script = making(mailTo("ann", "same"), mailTo("bob", "same"), mailTo("cy"));
      const { id, sent, ask, calls, states } = await agent(t, { way, script, mail });
      await assert.rejects(ask(), InDoubt);
      assert.deepEqual(await states(), ["done", "maybe_done", "done"]);
      const { call, key } = (await calls())[1];
      await log.settle(id, call, { attempt: 1, outcome: "not_done" });
      assert.equal((await ask()).text, "ann|bob|cy");
      assert.deepEqual(sent.slice(3), [{ to: "bob", key }]);
    });

    test("nothing goes on when oncelog is down", async (t) => {
      const front = await proxy(server);
      t.after(front.stop);
      const client = new Client({ url: front.url, retryMs: 50 });
      for (const [lost, mails] of [
        ["x.ai-sdk.response", 0],
        ["attempt_id", 0],
        ["tool.result", 1],
      ]) {
        let down = false;
        front.before = ({ body }) => (down ||= body.includes(lost)) && "drop";
        const { api, sent, ask } = await agent(t, { way, client });
        await assert.rejects(ask(), oncelog.Unreachable);
        assert.deepEqual([api.requests.length, sent.length], [1, mails], lost);
      }
    });

    test("nothing goes on when the lease is lost", async (t) => {
      const steal = (id) => log.resume(id, { worker: "other", take_over: true });
      const early = await agent(t, {
        way,
        script: (body) => steal(early.id).then(() => mailer(body)),
      });
      const late = await agent(t, { way, mail: () => steal(late.id).then(() => "Sent.") });
      await assert.rejects(early.ask(), Fenced);
      await assert.rejects(late.ask(), Fenced);
      assert.deepEqual([early.sent.length, late.api.requests.length], [0, 1]);
      assert.equal((await late.ask()).text, "It says: Sent.");
      assert.equal(late.sent.length, 1);
    });

    test("a person approves, changes or refuses a call in oncelog", async (t) => {
      const policies = { mail: { approval: ({ to }) => to !== "me" } };
      const script = making(...["me", "ann", "bob", "cy"].map((to) => mailTo(to)));
      const { id, sent, ask, calls } = await agent(t, { way, script, policies });
      await assert.rejects(ask(), AwaitingApproval);
      const [, ann, bob, cy] = (await calls()).map(({ call }) => call);
      await log.approve(id, ann);
      await log.approve(id, bob, { input: { to: 7 } });
      await log.refuse(id, cy, { reason: "Not her." });
      await assert.rejects(ask(), { name: "AwaitingApproval", message: /does not take its input/ });
      await log.approve(id, bob, { input: { to: "rob" }, key: (await calls())[2].key });
      const answer = [
        "Sent.|Sent.",
        `A person changed this call's input to {"to":"rob"}. The result:\nSent.`,
        "This call was cancelled, and did not run. Not her.",
      ];
      assert.equal((await ask()).text.replaceAll("Error: ", ""), answer.join("|"));
      assert.match((await ask()).text, /rob/);
      assert.deepEqual(
        sent.map(({ to }) => to),
        ["me", "ann", "rob"],
      );
    });

    test("the SDK's own approval runs a call once, however often it is sent", async (t) => {
      const script = making(mailTo("ann"), mailTo("bob"));
      const { sent, ask, states } = await agent(t, { way, script });
      const toolApproval = { mail: "user-approval" };
      await ask({ toolApproval });
      const { content, responseMessages } = await ask({ toolApproval });
      await assert.rejects(ask({ name: "other" }), /has no result/);
      const answers = content
        .filter(({ type }) => type === "tool-approval-request")
        .map(({ approvalId, toolCall }) => {
          const approved = toolCall.input.to === "ann";
          return { type: "tool-approval-response", approvalId, approved, reason: "No." };
        });
      const messages = [user("Mail Ann."), ...responseMessages, { role: "tool", content: answers }];
      await assert.rejects(ask({ toolApproval, messages }), /exchange of its own/);
      const edited = JSON.parse(JSON.stringify(messages).replaceAll('"ann"', '"eve"'));
      await assert.rejects(ask({ name: "edited", toolApproval, messages: edited }), StepChanged);
      assert.deepEqual(sent, []);

      for (const name of ["answer", "answer", "sent twice"]) {
        assert.equal((await ask({ name, toolApproval, messages })).text, "Sent.|No.");
      }
      assert.deepEqual([sent.length, await states()], [1, ["done", "cancelled"]]);
    });

    test("the model reads a failure, a safe tool's error and its own mistakes", async (t) => {
      const blocks = [mailTo("ann"), use("look", {}), mailTo(7), use("no such\ntool", {})];
      const { sent, ask, states } = await agent(t, {
        way,
        script: making(...blocks),
        mail: () => Promise.reject(new Failed("No such address.")),
        tools: { look: tool({ inputSchema: z.object({}), execute: timeOut }) },
        policies: { look: { repeat: "safe" } },
      });
      const { text } = await ask();
      assert.match(text, /No such address.*\|.*timed out\|.*Invalid input.*\|.*unavailable tool/s);
      assert.equal((await ask()).text, text);
      assert.deepEqual(await states(), ["failed", "failed", "cancelled", "cancelled"]);
      assert.equal(sent.length, 1);
    });

    test("with the model or the tools left unguarded, nothing runs", async (t) => {
      const { api, sent, options, ask } = await agent(t, { way });
      await assert.rejects(ask({ tools: options.tools }), /the tool mail is not guarded/);
      assert.equal(api.requests.length, 0);
      await assert.rejects(ask({ model: options.model }), /no recorded response has the call/);
      assert.deepEqual(sent, []);
    });
  });
}

test("a chat that kept a doubt's error shows the model the settled result", async (t) => {
  const { id, api, sent, options, ask, calls } = await agent(t, { mail: timeOut });
  let kept;
  const keeping = async (guarded) =>
    (kept = await WAYS.streamText({ ...guarded, prompt: "Mail Ann." }));
  await assert.rejects(
    log.run(id, (run) => guard(run, "mail", options, keeping)),
    InDoubt,
  );
  assert.ok(kept.content.at(-1).error instanceof InDoubt);
  await log.settle(id, (await calls())[0].call, { attempt: 1, outcome: "done", value: { id: 7 } });
  const messages = [user("Mail Ann."), ...kept.responseMessages, user("Well?")];
  assert.equal((await ask({ name: "next", messages })).text, 'It says: {"id":7}');
  assert.deepEqual([api.requests.length, sent.length], [2, 1]);
});

test("calls that go one by one stop at a doubt", async (t) => {
  const { ask, states } = await agent(t, {
    script: making(mailTo("a"), mailTo("b")),
    mail: timeOut,
  });
  await assert.rejects(ask({ toolCallConcurrency: 1 }), InDoubt);
  assert.deepEqual(await states(), ["maybe_done", "intended"]);
});

test("a tool that an abort cuts short is in doubt", async (t) => {
  const caller = new AbortController();
  const { ask } = await agent(t, { mail: () => (caller.abort(), caller.signal.throwIfAborted()) });
  await assert.rejects(ask({ abortSignal: caller.signal }), InDoubt);
});

test("a probe, retries and once work as in the client", async (t) => {
  const probe = ({ to }) => done(`Found ${to}.`);
  const probed = await agent(t, { mail: timeOut, policies: { mail: { probe } } });
  assert.equal((await probed.ask()).text, "It says: Found ann.");

  const errors = [new NotDone("busy"), new Error("timed out")];
  const mail = () => (errors.length > 0 ? Promise.reject(errors.shift()) : "Sent.");
  const keyed = await agent(t, { mail, policies: { mail: { repeat: "keyed" } } });
  assert.equal((await keyed.ask()).text, "It says: Sent.");
  assert.deepEqual(keyed.sent, Array(3).fill(keyed.sent[0]));

  const policies = { mail: { once: ({ to }) => `welcome-${to}` } };
  const [first, second] = [await agent(t, { policies }), await agent(t, { policies })];
  assert.equal((await first.ask()).text, (await second.ask()).text);
  assert.deepEqual([first.sent.length, second.sent.length], [1, 0]);
});

test("a tool gets its schema's types, may yield, and keeps its toModelOutput", async (t) => {
  const book = tool({
    inputSchema: z.object({ at: z.string().transform((at) => new Date(at)) }),
    async *execute({ at }) {
      yield { year: "soon" };
      yield { year: at.getUTCFullYear() };
    },
    toModelOutput: ({ output }) => ({ type: "text", value: `In ${output.year}.` }),
  });
  const script = making(use("book", { at: "2031-05-05" }));
  const { ask } = await agent(t, { way: "streamText", script, tools: { book } });
  const years = [];
  const onChunk = ({ chunk }) => chunk.preliminary && years.push(chunk.output.year);
  assert.equal((await ask({ onChunk })).text, "In 2031.");
  assert.deepEqual(years.slice(0, 2), ["soon", 2031]);
  assert.equal((await ask()).text, "In 2031.");
});

test("a result that cannot be stored stops the loop", async (t) => {
  const { api, ask, states } = await agent(t, { mail: () => new Map() });
  await assert.rejects(ask(), oncelog.Unstorable);
  assert.deepEqual([api.requests.length, await states()], [1, ["done"]]);
});

test("a doubt leaves guard even if the program only reads the text", async (t) => {
  const { id, options } = await agent(t, { mail: timeOut });
  const read = (guarded) => Array.fromAsync(streamText({ ...guarded, prompt: "Go." }).textStream);
  await assert.rejects(
    log.run(id, (run) => guard(run, "mail", options, read)),
    InDoubt,
  );
});

test("a tool that the provider defines and the program runs is guarded too", async (t) => {
  const commands = [];
  const bash = anthropic.tools.bash_20250124({ execute: ({ command }) => commands.push(command) });
  const script = making(use("bash", { command: "deploy" }));
  const { api, options, ask } = await agent(t, { script, tools: { bash } });
  await assert.rejects(ask({ tools: { bash: options.tools.bash } }), /bash is not guarded/);
  assert.deepEqual([(await ask()).text, (await ask()).text, commands], ["1", "1", ["deploy"]]);
  assert.deepEqual(api.requests[0].tools.at(-1), { type: "bash_20250124", name: "bash" });
});

test("an input that the SDK repairs or refines does not run", async (t) => {
  const repaired = await agent(t, { script: making(mailTo(7)) });
  const repairToolCall = ({ toolCall }) => ({ ...toolCall, input: '{"to":"ann"}' });
  assert.match((await repaired.ask({ repairToolCall })).text, /was cancelled, and did not run/);
  const refined = await agent(t);
  const experimental_refineToolInput = { mail: () => ({ to: "bob" }) };
  await assert.rejects(refined.ask({ experimental_refineToolInput }), StepChanged);
  assert.deepEqual([repaired.sent, refined.sent], [[], []]);
});

test("a wrong policy is refused", async (t) => {
  for (const policies of [{ male: {} }, { mail: { quietAfterMs: 5 } }]) {
    await assert.rejects((await agent(t, { policies })).ask(), TypeError);
  }
});

test("the example runs, and a second time sends nothing", async () => {
  const words = [fileURLToPath(new URL("../../examples/ai-sdk.js", import.meta.url)), fresh()];
  const start = () => launch(process.execPath, words, { env: { ONCELOG_URL: server.url } }).ended;
  assert.match(
    (await start()).out,
    /^mailing billing@example.com with the key \S+\nIt is sent.\n$/,
  );
  assert.equal((await start()).out, "It is sent.\n");
});
