import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, emit, InDoubt } from "oncelog";

import { fresh, proxy, Server, until } from "./harness.js";
import { all, standing } from "./programs.js";
import { response } from "./providers.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

test("text is gathered into few appends, whole and in order, and a reader can come back", async () => {
  const [id, words] = [fresh(), Array.from({ length: 200 }, (_, i) => `${i} `)];
  let ms;
  async function run() {
    const began = performance.now();
    emit("First ");
    await until(async () => (await log.watch(id).next()).value.text === "First ");
    for (const word of words) emit(await sleep(2, word));
    ms = performance.now() - began;
  }
  await log.run(id, async (held) => (await held.call("talk", { name: "talk", run }), held.end()));
  const items = await all(log.watch(id));
  const texts = items.filter(({ type, call }) => type === "text" && call === "talk");
  assert.ok(texts.length <= 3 + ms / 250, `${texts.length} appends in ${ms} ms`);
  assert.deepEqual(await standing(log, id), [`First ${words.join("")}`]);
  assert.deepEqual(await all(log.watch(id, { after: items[0].seq })), items.slice(1));
  assert.deepEqual(await all(log.watch(id, { after: items.at(-1).seq })), []);
});

test("a turn or an attempt that is cut off is dropped, and each has its own text", async () => {
  const id = fresh();
  const say = (text, then) => () => (emit(text), emit(undefined), emit("."), then());
  const broken = () => Promise.reject(new Error("cut off"));
  const turns = [
    say("Your ref", broken),
    say("Looking", () => response("anthropic", "Looking.", [["look", {}]])),
    say("Found", () => response("anthropic", "Found.")),
  ];
  const tools = [{ name: "look", run: say("Digging", () => "here") }];
  const loop = (run) =>
    run.agent("a", { prompt: "Go.", format: "anthropic", model: () => turns.shift()(), tools });
  await assert.rejects(log.run(id, loop), /cut off/);
  await log.run(id, async (run) => {
    emit("Nobody hears this.");
    await loop(run);
    await assert.rejects(run.call("c", { name: "c", run: say("Half", broken) }), InDoubt);
    await run.end("failed");
  });
  assert.deepEqual(await standing(log, id), ["Looking.", "Digging.", "Found."]);
  assert.equal((await all(log.watch(id))).filter(({ type }) => type === "drop").length, 2);
});

test("an outage neither fails the tool nor leaves a gap", async (t) => {
  const [front, id] = [await proxy(server), fresh()];
  t.after(front.stop);
  let lost = 0;
  async function run() {
    front.after = ({ body }) => (body.includes("stream.text") ? (lost++, "drop") : undefined);
    emit("one ");
    await until(() => lost >= 2);
    emit("two");
    front.after = undefined;
  }
  const client = new Client({ url: front.url, retryMs: 0 });
  await client.run(id, async (held) => (await held.call("c", { name: "c", run }), held.end()));
  assert.deepEqual(await standing(log, id), ["one two"]);
});
