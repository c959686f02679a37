// Has tsc judge what the server renders by the providers' own types, and our types by their use.
import assert from "node:assert/strict";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { local } from "oncelog";

import { BINARY, fresh, launch, ROOT, scratch } from "./harness.js";
import { FORMATS, response } from "./providers.js";

const MODULES = join(ROOT, "examples/typescript/node_modules");
const HEAD = `
import type Anthropic from "@anthropic-ai/sdk";
import type * as Google from "@google/genai";
import type OpenAI from "openai";
type Bodies = {
  anthropic: Omit<Anthropic.MessageCreateParamsNonStreaming, "model" | "max_tokens">;
  "openai-chat": Omit<OpenAI.ChatCompletionCreateParamsNonStreaming, "model">;
  "openai-responses": OpenAI.Responses.ResponseCreateParamsNonStreaming;
  gemini: { contents: Google.Content[]; systemInstruction?: Google.Content; tools?: Google.Tool[] };
};`;

const text = (words) => ({ type: "text", text: words });
const media = (media_type) => ({ type: "media", media_type, data: "cGl4ZWxz" });
const MEDIA = ["image/png", "image/bmp", "application/pdf", "audio/wav", "text/plain"].map(media);
const TOOLS = [
  {
    name: "look",
    description: "Looks.",
    input_schema: { type: "object", properties: { at: { type: "string" } }, required: ["at"] },
  },
  { name: "files.read" },
  { name: "loose", input_schema: { properties: {} } },
];

// One run whose turns came from `source`, rendered in every format at each stage.
async function render(log, source, bodies) {
  const run = await log.open(fresh(), { ttlMs: 3_600_000 });
  const add = (type, data) => run.append([{ id: fresh(), type, data }]);
  const snapshot = async (stage) => {
    for (const format of FORMATS) {
      const body = await log.transcript(run.id, { format });
      bodies.push({ name: `${stage}, from ${source}, as ${format}`, format, body });
    }
  };
  const turn = async (words, calls) => {
    await add("model.request", { proceed: true });
    const data = { format: source, response: response(source, words, calls) };
    return (await add("model.response", data)).calls;
  };
  const finish = async ({ call }, outcome, said) => {
    await add("tool.call", { call });
    await add("tool.result", { call, attempt: 1, outcome, ...said });
  };

  await run.say("hello", "Hello.");
  await snapshot("bare");
  await run.configure({ agent: { system: [text("Be brief."), text("Be kind.")], tools: TOOLS } });
  await run.say("media", [text("Look."), text(" "), ...MEDIA]);
  const calls = await turn("Looking.", Array(7).fill(["look", { at: "x" }]));
  await finish(calls[0], "done", { value: { n: 1, $ref: "#" } });
  await finish(calls[1], "done", { content: [text("Seen."), ...MEDIA] });
  await finish(calls[2], "failed", { content: [text("Broken \ud83d"), media("image/png")] });
  await finish(calls[3], "failed", {});
  await finish(calls[4], "done", { content: "" });
  await finish(calls[5], "unknown", {});
  await add("tool.settled", { call: calls[6].call, attempt: 0, outcome: "cancelled" });
  await run.say("meanwhile", "Hurry.");
  await snapshot("results");
  const [read] = await turn("", [["files.read", {}]]);
  await finish(read, "done", { content: "A file." });
  await log.settle(run.id, calls[5].call, { attempt: 1, outcome: "done", content: MEDIA });
  await turn("All done.");
  await run.say("thanks", "Thanks.");
  await snapshot("late news");
  for (const format of FORMATS) {
    const { transcript: body, through } = await log.cut(run.id, { keep_tokens: 30, format });
    assert.ok(through > 0);
    bodies.push({ name: `the older part, from ${source}, as ${format}`, format, body });
  }
  const { through } = await log.cut(run.id, { keep_tokens: 30 });
  await add("compaction", { through, summary: [text("So far."), media("image/png")] });
  await snapshot("compacted");
}

// Each spoils a real body, deep inside it, in a way that the provider's types forbid.
const SPOILERS = [
  ["anthropic", '"signature":', '"sig":'],
  ["anthropic", '"image/png"', '"image/bmp"'],
  ["openai-chat", '"tool_call_id":', '"call_id":'],
  ["openai-responses", '"function_call_output"', '"function_result"'],
  ["gemini", '"thoughtSignature":', '"signature":'],
];

const USES = `
import { Client, PostgresGuard, SqliteGuard, subAgent, tool, type Json, type Run } from "oncelog";
import type Database from "libsql";
import { z } from "zod";
type Same<A, B> = [A, B] extends [B, A] ? true : false;
declare const run: Run;
const plain = tool({ name: "a", run: async (input: { to: string }) => ({ at: new Date(), n: 1n, list: [input.to] }) });
const checked = tool({ name: "b", input: z.object({ n: z.number().default(1) }), run: ({ n }) => void n.toFixed() });
const bare = tool({ name: "c", run: (): Json => 1, notDone: [RangeError] });
const results = [await run.call("a", plain, { to: "x" }), await run.call("b", checked, {}), await run.call("c", bare)] as const;
true satisfies Same<typeof results, readonly [{ at: string; n: number | bigint; list: string[] }, null, Json]>;
// @ts-expect-error the input has another type
await run.call("a", plain, { to: 1 });
// @ts-expect-error the input is needed
await run.call("a", plain);
await run.agent("x", { format: "gemini", tools: [plain, checked, bare], model: async () => ({}) });
const helper = subAgent({ name: "d", once: ({ task }) => task });
const single = tool({ name: "e", input: z.object({ id: z.string() }), once: ({ id }) => id, run: () => 1 });
(await run.call("d", helper, { task: "x" }, { once: "y" })) satisfies string;
await run.agent({ format: "gemini", tools: [helper, single], model: async () => ({}), cost: (response: { usd: number }) => response.usd });
// @ts-expect-error a prompt needs a name
await run.agent({ prompt: "x", format: "gemini", model: async () => ({}) });
declare const db: Database.Database;
new SqliteGuard(db).once(() => "x") satisfies string;
// @ts-expect-error a SQLite effect is synchronous
new SqliteGuard(db).once(async () => 1);
declare const connection: import(${JSON.stringify(join(import.meta.dirname, "../node_modules/@types/pg/index.js"))}).PoolClient;
(await new PostgresGuard(connection).once(async () => 1)) satisfies number;
const log = new Client();
(await log.transcript("r", { limit: 1 })).total satisfies number;
for await (const { title } of log.runs({ order: "recent" })) title satisfies string | null;
for await (const { rows = [] } of log.consumePages("c", { rows: true })) for (const row of rows) if (row.table === "calls") row.tool satisfies string;
// @ts-expect-error only pages have rows
log.consume("c", { rows: true });
await using opened = await new Client().open("r");
`;

test("rendered bodies have the SDKs' types, spoilt ones do not, and ours fit their use", async (t) => {
  const log = await local(":memory:", { binary: BINARY });
  t.after(() => log.close());
  const bodies = [];
  for (const source of FORMATS) await render(log, source, bodies);
  const spoilt = SPOILERS.map(([format, right, wrong]) => {
    const { body } = bodies.find(({ name }) => name === `results, from ${format}, as ${format}`);
    assert.ok(JSON.stringify(body).includes(right), `${format} has no ${right}`);
    return {
      name: `${format} with ${wrong}`,
      format,
      body: JSON.parse(JSON.stringify(body).replace(right, wrong)),
    };
  });

  const cwd = scratch();
  const all = [...bodies, ...spoilt];
  const lines = all.map(
    ({ format, body }, i) => `const b${i}: Bodies["${format}"] = ${JSON.stringify(body)};`,
  );
  writeFileSync(join(cwd, "bodies.mts"), `${lines.join("\n")}${HEAD}`);
  writeFileSync(join(cwd, "uses.mts"), USES);
  symlinkSync(MODULES, join(cwd, "node_modules"));
  const flags = "--noEmit --strict --skipLibCheck --module nodenext --target esnext --types node";
  const words = [
    join(MODULES, "typescript/bin/tsc"),
    ...flags.split(" "),
    "bodies.mts",
    "uses.mts",
  ];
  const { out } = await launch(process.execPath, words, { cwd }).ended;

  const faults = out
    .split(/\n(?=\S)/)
    .filter(Boolean)
    .map((fault) => {
      const line = fault.match(/^bodies\.mts\((\d+),/)?.[1];
      return { name: all[line - 1]?.name, fault };
    });
  const expected = new Set(spoilt.map(({ name }) => name));
  assert.deepEqual(
    faults.filter(({ name }) => !expected.has(name)),
    [],
  );
  assert.deepEqual(new Set(faults.map(({ name }) => name)), expected);
});
