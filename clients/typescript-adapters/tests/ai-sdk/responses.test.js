// Recording and replaying the model.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { customProvider, generateText, Output, streamText, tool, toolSearch } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { CancelRequested, OverBudget, StepChanged } from "oncelog";
import { guard } from "oncelog-adapters/ai-sdk";
import { z } from "zod";

import { fresh, gate, until } from "../../../typescript/tests/harness.js";
import { CLAUDE, gpt, mailer, resultsOf, text, use } from "./provider.js";
import { agent, log, user } from "./setup.js";
import { WAYS } from "./ways.js";

const plain = (value) => JSON.parse(JSON.stringify(value));

async function conversation(id) {
  const { messages } = await log.transcript(id);
  return messages.map(({ role, content }) => `${role}: ${content.map((b) => b.text ?? b.tool)}`);
}

async function sums(run) {
  const { rows } = await until(async () => {
    const stats = await log.stats({ by: "model", run });
    return stats.rows[0]?.turns === 2 && stats;
  });
  return rows[0];
}

for (const way of Object.keys(WAYS)) {
  test(`${way} is recorded, and replays with the same call ids`, async (t) => {
    const { id, api, sent, ask, calls } = await agent(t, { way });
    const first = await ask({ instructions: "Be brief." });
    const again = await ask({ instructions: "Be brief." });
    assert.equal(first.text, "It says: Sent.");
    assert.deepEqual(plain(again.responseMessages), plain(first.responseMessages));
    assert.equal(api.requests.length, 2);
    assert.deepEqual(sent, [{ to: "ann", key: (await calls())[0].key }]);

    assert.deepEqual(await conversation(id), [
      "user: Mail Ann.",
      "assistant: Sending.,mail",
      "tool: Sent.",
      "assistant: It says: Sent.",
    ]);
    assert.equal((await log.transcript(id)).system, "Be brief.");
    const { model, input, output, cache_read, cost_usd } = await sums(id);
    assert.deepEqual([model, input, output, cache_read], [CLAUDE, 2000, 200, 4000]);
    // $3, $15 and $0.30 for a million tokens.
    assert.equal(cost_usd.toFixed(6), "0.010200");
    assert.doesNotMatch(JSON.stringify(await Array.fromAsync(log.events(id))), /secret-key/);
    assert.doesNotMatch(JSON.stringify(api.requests), /oncelog/);
  });
}

for (const way of ["generateText", "streamText"]) {
  describe(way, () => {
    test("works with OpenAI, whose count of input includes the cache", async (t) => {
      const script = ({ messages }) => [
        messages.length > 1 ? text("Done.") : use("mail", { to: "a" }),
      ];
      const { id, api, sent, ask } = await agent(t, { way, script, model: gpt });
      assert.deepEqual([(await ask()).text, (await ask()).text], ["Done.", "Done."]);
      assert.deepEqual([api.requests.length, sent.length], [2, 1]);
      const { model, input, cache_read } = await sums(id);
      assert.deepEqual([model, input, cache_read], ["gpt-4o-2024-08-06", 2000, 4000]);
    });

    test("replayed thinking goes back to the provider with its signature", async (t) => {
      const thinking = { type: "thinking", thinking: "Hm.", signature: "signed" };
      const { api, ask } = await agent(t, { way, script: (body) => [thinking, ...mailer(body)] });
      await ask({ stopWhen: () => true });
      await ask();
      assert.equal(api.requests.length, 2);
      assert.deepEqual(api.requests[1].messages[1].content[0], thinking);
    });

    test("a replay with another prompt gets no answer", async (t) => {
      const { api, sent, ask } = await agent(t, { way });
      await ask();
      const output = Output.object({ schema: z.object({}) });
      for (const [change, message] of [
        [{ prompt: "Mail Bob." }, /other messages/],
        [{ instructions: "Today is Monday." }, /other instructions/],
        [{ output }, /other output/],
      ]) {
        await assert.rejects(ask(change), { name: StepChanged.name, message });
      }
      assert.deepEqual([api.requests.length, sent.length], [2, 1]);
    });

    test("a chat has many exchanges in a run, even if the provider repeats its ids", async (t) => {
      const script = (body) =>
        resultsOf(body).length > 0
          ? mailer(body)
          : [use("mail", { to: body.messages.at(-1).content[0].text }, "call_0")];
      const { id, api, sent, exchange } = await agent(t, { way, script, mail: ({ to }) => to });
      const chat = async (run) => {
        const messages = [];
        for (const [index, words] of ["ann", "bob", "ann"].entries()) {
          messages.push(user(words));
          const result = await exchange(run, { name: `message-${index}`, messages });
          messages.push(...result.responseMessages);
        }
        await run.end();
        return plain(messages);
      };
      assert.deepEqual(await log.run(id, chat), await log.run(id, chat));
      assert.deepEqual([api.requests.length, sent.map(({ to }) => to)], [6, ["ann", "bob", "ann"]]);
      assert.deepEqual(
        await conversation(id),
        ["ann", "bob", "ann"].flatMap((to) => [
          `user: ${to}`,
          "assistant: mail",
          `tool: ${to}`,
          `assistant: It says: ${to}`,
        ]),
      );
    });

    test("the SDK retries a provider's error", async (t) => {
      const script = (body) => (api.requests.length === 1 ? 503 : mailer(body));
      const { api, sent, ask } = await agent(t, { way, script });
      assert.deepEqual([(await ask()).text, (await ask()).text], Array(2).fill("It says: Sent."));
      assert.deepEqual([api.requests.length, sent.length], [3, 1]);
    });

    test("a spent budget and a cancel stop the next request", async (t) => {
      const spender = await agent(t, { way });
      await log.setPolicy(spender.id, { max_tokens: 1 });
      await assert.rejects(spender.ask(), OverBudget);
      const mail = () => log.cancel(cancelled.id).then(() => "Sent.");
      const cancelled = await agent(t, { way, mail });
      await assert.rejects(cancelled.ask(), CancelRequested);
      await assert.rejects(cancelled.ask(), CancelRequested);
      assert.deepEqual([spender.api.requests.length, cancelled.api.requests.length], [1, 1]);
    });
  });
}

test("text streams at once, and a tool call only when it is in the log", async (t) => {
  const { id, api, ask, states } = await agent(t, { way: "streamText" });
  const heard = gate();
  api.edit = (frames) => [...frames.slice(0, -2), heard.then(() => frames.at(-2)), frames.at(-1)];
  const seen = [];
  const onChunk = async ({ chunk }) => {
    if (chunk.type === "tool-input-end") heard.open(seen.push((await log.getRun(id)).cursor.next));
    if (chunk.type === "tool-call") seen.push((await states()).length);
  };
  await ask({ onChunk });
  assert.deepEqual(seen, ["wait_model", 1]);
});

const OVERLOADED = { type: "error", error: { type: "overloaded_error", message: "Busy." } };
for (const [what, end] of Object.entries({
  "is cut off": [],
  "ends with an error": [OVERLOADED],
})) {
  test(`a stream that ${what} runs no tool, and is asked for again`, async (t) => {
    const { api, sent, ask, states } = await agent(t, { way: "streamText" });
    api.edit = (frames) => [...frames.slice(0, -2), ...end];
    const { content } = await ask();
    assert.deepEqual([content.at(-1).type, await states()], ["text", []]);
    api.edit = undefined;
    assert.equal((await ask()).text, "It says: Sent.");
    assert.equal(sent.length, 1);
  });
}

test("a stream that is left closes its turn, and runs no tool later", async (t) => {
  const { id, api, sent, options } = await agent(t);
  const [heard, left] = [gate(), gate()];
  api.edit = (frames) => [...frames.slice(0, 3), left.then(() => frames[3]), ...frames.slice(4)];
  await log.run(id, async (run) => {
    const { read } = await guard(run, "mail", options, async (guarded) => {
      const onChunk = ({ chunk }) => chunk.type === "text-delta" && heard.open();
      const read = streamText({ ...guarded, prompt: "Mail Ann.", onChunk }).content;
      await heard;
      return { read };
    });
    assert.equal((await run.view()).cursor.next, "call_model");
    left.open();
    assert.match((await read).at(-1).error.message, /exchange "mail" is over/);
  });
  assert.deepEqual(sent, []);
});

test("files, a model's name, a second model and unknown tokens", async (t) => {
  const file = {
    type: "file",
    mediaType: "image/png",
    data: { type: "data", data: Uint8Array.of(1, 2) },
  };
  const usage = { inputTokens: {}, outputTokens: {} };
  const result = { content: [file], finishReason: { unified: "stop" }, usage, warnings: [] };
  const [painter, unused] = [
    new MockLanguageModelV4({ doGenerate: result }),
    new MockLanguageModelV4(),
  ];
  globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ languageModels: { painter } });
  t.after(() => delete globalThis.AI_SDK_DEFAULT_PROVIDER);
  const id = fresh();
  const paint = (run) =>
    guard(run, "paint", { model: unused }, (guarded, guardModel) => {
      const prepareStep = () => ({ model: guardModel("painter") });
      return generateText({ ...guarded, prepareStep, prompt: "Paint." });
    });
  await log.run(id, paint);
  assert.deepEqual([...(await log.run(id, paint)).files[0].uint8Array], [1, 2]);
  assert.equal(painter.doGenerateCalls.length, 1);
  const [done] = await Array.fromAsync(log.events(id, { type: "model.done" }));
  assert.deepEqual(done.data, { stop: "end" });
});

test("a tool search and a tool with no execute make no calls", async (t) => {
  const blocks = [use("search", { query: "answer" }), use("answer", { n: 1 })];
  const answer = tool({ deferLoading: true, inputSchema: z.object({ n: z.number() }) });
  const script = () => [blocks.shift()];
  const { id, ask, states } = await agent(t, { script, tools: { search: toolSearch(), answer } });
  assert.deepEqual((await ask()).toolCalls.at(-1).input, { n: 1 });
  assert.deepEqual((await ask()).toolCalls.at(-1).input, { n: 1 });
  assert.deepEqual(await states(), []);
  assert.equal((await conversation(id)).at(-1), 'assistant: [calls answer {"n":1}]');
});

test("a response that the log refuses runs no tool, and closes its turn", async (t) => {
  const deep = JSON.parse("[".repeat(300) + "]".repeat(300));
  const { id, sent, exchange } = await agent(t, { script: () => [use("mail", { to: "a", deep })] });
  await log.run(id, async (run) => {
    await assert.rejects(exchange(run), { code: "invalid" });
    assert.deepEqual([(await run.view()).cursor.next, sent], ["call_model", []]);
  });
});

test("a run takes one exchange, and an exchange one request, at a time", async (t) => {
  const { id, options, exchange } = await agent(t);
  await log.run(id, async (run) => {
    const first = exchange(run);
    await assert.rejects(exchange(run, { name: "other" }), /has an exchange under way/);
    await first;
    const twice = (guarded) =>
      Promise.all(["a", "b"].map((prompt) => generateText({ ...guarded, prompt })));
    await assert.rejects(guard(run, "two", options, twice), /one request at a time/);
  });
});
