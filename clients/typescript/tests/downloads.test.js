// A worker downloads nothing that it already has.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Client, Failed } from "oncelog";

import { fresh, proxy, Server } from "./harness.js";
import { FORMATS, response } from "./providers.js";

const server = await new Server().start();
const direct = new Client({ url: server.url });
after(() => server.kill());

async function open(t) {
  const front = await proxy(server);
  t.after(front.stop);
  const run = await new Client({ url: front.url }).open(fresh(), { ttlMs: 3_600_000 });
  const downloaded = () => front.requests.splice(0).reduce((sum, { bytes }) => sum + bytes, 0);
  downloaded();
  return { run, downloaded };
}

const LARGE = "x".repeat(20_000);
const read = { name: "read", repeat: "safe", run: () => LARGE };

test("a step's input and result do not come back, and its errors still have them", async (t) => {
  const { run, downloaded } = await open(t);
  assert.equal(await run.call("a", read, { LARGE }), LARGE);
  const fails = {
    name: "fails",
    run(input) {
      input.LARGE = "changed by the tool";
      throw new Failed("no", { value: [LARGE] });
    },
  };
  const error = await run.call("b", fails, { LARGE }).catch((error) => error);
  assert.ok(downloaded() < 3000);
  assert.deepEqual(error.call, await direct.getCall(run.id, "b"));
  assert.deepEqual([error.message, error.value], ["no", [LARGE]]);
});

function spoil(value) {
  if (typeof value !== "object" || value === null) return;
  for (const name of Object.keys(value)) {
    spoil(value[name]);
    value[name] = "spoiled";
  }
}

/** Has the model use `read` for so many turns. It checks each body, and then spoils it. */
function talk(run, name, turns, { format = "anthropic", each, ...options }) {
  let turn = 0;
  const model = async (body) => {
    const { version } = await direct.getRun(run.id);
    assert.deepEqual(body, await direct.transcript(run.id, { format, at: version }));
    spoil(body);
    each?.();
    return ++turn < turns ? response(format, "", [["read", { turn }]]) : response(format, "Done.");
  };
  return run.agent(name, { prompt: "Go.", format, model, tools: [read], ...options });
}

for (const format of FORMATS) {
  test(`a turn in the format ${format} downloads only its news`, async (t) => {
    const { run, downloaded } = await open(t);
    const sizes = [];
    const compact = { aboveTokens: Infinity, keepTokens: 10, summarize: assert.fail };
    const options = { format, compact, each: () => sizes.push(downloaded()) };
    assert.equal(await talk(run, "one", 8, options), "Done.");
    assert.equal(await talk(run, "two", 3, options), "Done.");
    sizes.push(downloaded());
    // A result may come twice, since the last message can yet grow. The whole has nine.
    assert.ok(Math.max(...sizes) < 1.5 * LARGE.length, String(sizes));
  });
}

test("the model gets the right body after a compaction, a rewind and in another format", async (t) => {
  const { run } = await open(t);
  let summaries = 0;
  const summarize = async () => `Summary ${++summaries}`;
  await talk(run, "one", 8, { compact: { aboveTokens: 18_000, keepTokens: 6000, summarize } });
  assert.ok(summaries > 0);
  const { seq } = await direct.checkpoint(run.id);
  await talk(run, "two", 3, {});
  await direct.rewind(run.id, seq);
  await talk(run, "three", 2, {});
  assert.equal(await talk(run, "four", 2, { format: "openai-chat" }), "Done.");
});
