// Consumers, search, statistics, and the lists that a person reads.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import {
  Client,
  CursorConflict,
  CursorLost,
  NoSuchConsumer,
  SearchOff,
  Unreachable,
} from "oncelog";

import { fresh, gate, launch, proxy, serve, Server, until } from "./harness.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

async function list(iterator) {
  const items = [];
  for await (const item of iterator) items.push(item);
  return items;
}

const ids = async (events) => (await list(events)).map(({ id }) => id).join("");

/** A run whose events have a type of their own. Its id also serves as a consumer's name. */
async function notes(letters) {
  const name = fresh();
  const type = `x.${name}`;
  const add = (more) =>
    log.append(
      name,
      [...more].map((id) => ({ id, type, data: {} })),
    );
  await add(letters);
  const rest = (options) => ids(log.consume(name, { type, follow: false, ...options }));
  return { name, type, add, rest };
}

/** Imports a message, a turn of 10 and 2 tokens, and a call. */
function history(run, word, day, outcome = "done", labels = {}) {
  const events = [
    ["u", "user.message", { content: `Find ${word}.` }],
    ["t", "model.request", { model: "m" }],
    ["c", "tool.intent", { tool: "look", input: {} }],
    ["d", "model.done", { stop: "tools", usage: { input: 10, output: 2 }, cost_usd: 0.5 }],
    ["a", "tool.call", { call: "c" }],
    ["r", "tool.result", { call: "c", attempt: 1, outcome, content: `${word} café` }],
    ["l", "run.configured", { labels }],
  ].map(([id, type, data]) => ({ id, type, data, meta: { at: `${day}T10:00:00Z` } }));
  return log.append(run, events, { imported: true });
}

test("a consumer's place is set, compared, listed and removed", async () => {
  const { name, type, rest } = await notes("abc");
  await assert.rejects(log.consumer(name), NoSuchConsumer);
  const [first, second] = await list(log.feedPages({ type, limit: 1 }));
  assert.equal((await log.setConsumer(name, first.cursor, { expect: "" })).lag, 2);
  await assert.rejects(
    log.setConsumer(name, "", { expect: second.cursor }),
    (error) => error instanceof CursorConflict && error.problem.cursor === first.cursor,
  );
  assert.deepEqual(await log.consumers(), [await log.consumer(name)]);
  assert.equal(await rest(), "bc");
  await log.setConsumer(name, "");
  assert.equal(await rest(), "abc");
  await log.removeConsumer(name);
  assert.deepEqual(await log.consumers(), []);
});

test("a loop that is left saves only whole pages", async () => {
  const { name, type, rest } = await notes("abcde");
  for await (const { id } of log.consume(name, { type, limit: 2 })) if (id === "d") break;
  await assert.rejects(async () => {
    for await (const { id } of log.consume(name, { type, limit: 2 })) throw new Error(`at ${id}`);
  }, /at c/);
  assert.deepEqual([await rest(), await rest()], ["cde", ""]);
});

test("an abort ends the loop, and does not save the page in hand", async () => {
  for (const method of ["consume", "consumePages"]) {
    const { name, type, rest } = await notes("abc");
    const controller = new AbortController();
    const items = log[method](name, { type, signal: controller.signal });
    await items.next();
    controller.abort(new Error("enough"));
    await assert.rejects(items.next(), /enough/);
    assert.equal(await rest(), "abc");
  }
});

test("the place moves past what the filter leaves out", async () => {
  const { name, rest } = await notes("ab");
  assert.equal(await rest({ type: "x.none" }), "");
  assert.equal((await log.consumer(name)).lag, 0);
});

test("a killed consumer skips nothing, and repeats a page at most", async () => {
  const script = `
    import { writeSync } from "node:fs";
    import { Client } from "oncelog";
    const [name, type, fatal] = process.argv.slice(1);
    for await (const { id } of new Client().consume(name, { type, follow: false, limit: 2 })) {
      if (id === fatal) process.kill(process.pid, "SIGKILL");
      writeSync(1, id);
    }`;
  const { name, type } = await notes("abcdefg");
  const options = { cwd: import.meta.dirname, env: { ONCELOG_URL: server.url } };
  const lives = [];
  for (const fatal of "dezz") {
    const words = ["--input-type=module", "-e", script, name, type, fatal];
    const { out, signal, code } = await launch(process.execPath, words, options).ended;
    lives.push(`${out} ${signal ?? code}`);
  }
  assert.deepEqual(lives, ["abc SIGKILL", "cd SIGKILL", "efg 0", " 0"]);
});

test("the slower of two readers is told, whether or not they read the same page", async () => {
  for (const limit of [1, 2]) {
    const { name, type } = await notes("abcde");
    const first = log.consumePages(name, { type, limit: 1 });
    const second = log.consumePages(name, { type, limit });
    const next = async (pages) => (await pages.next()).value.events[0].id;
    assert.deepEqual([await next(first), await next(second), await next(first)], ["a", "a", "b"]);
    assert.deepEqual([await next(first), await next(first)], ["c", "d"]);
    await assert.rejects(next(second), CursorConflict);
    assert.equal(await next(first), "e");
  }
});

test("a save whose reply is lost is no conflict", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const saves = new Set();
  front.after = ({ method, body }) =>
    method === "PUT" && !saves.has(body) && saves.add(body) && "drop";
  const { name, type } = await notes("ab");
  const events = new Client({ url: front.url }).consume(name, { type, follow: false, limit: 1 });
  assert.equal(await ids(events), "ab");
  assert.equal(front.requests.filter(({ method }) => method === "PUT").length, 4);
});

test("a follower outlasts a restart, and an abort ends its wait", async () => {
  const { name, type, add } = await notes("a");
  const impatient = new Client({ url: server.url, retryMs: 0 });
  const [controller, told] = [new AbortController(), gate()];
  const events = impatient.consume(name, { type, signal: controller.signal, onError: told.open });
  assert.equal((await events.next()).value.id, "a");
  await server.kill();
  const waiting = events.next();
  assert.ok((await told) instanceof Unreachable);
  await assert.rejects(impatient.consume(name).next(), Unreachable);
  await server.start();
  await add("b");
  assert.equal((await waiting).value.id, "b");
  const last = events.next();
  await until(async () => (await log.consumer(name)).lag === 0);
  controller.abort(new Error("enough"));
  await assert.rejects(last, /enough/);
});

test("a follower does not pass over a lost cursor", async (t) => {
  const mock = await serve(({ url }, reply) => {
    if (url.startsWith("/v1/consumers")) reply.end('{"cursor":"gone"}');
    else reply.writeHead(409).end('{"code":"cursor_lost","detail":"lost"}');
  });
  t.after(mock.stop);
  await assert.rejects(new Client({ url: mock.url }).consume("c").next(), CursorLost);
});

test("pages have rows on request", async () => {
  const id = fresh();
  await history(id, "rows", "2026-03-01", "failed");
  const options = { rows: true, follow: false };
  for (const pages of [log.feedPages(options), log.consumePages(id, options)]) {
    const rows = (await list(pages)).flatMap(({ rows }) => rows).filter(({ run }) => run === id);
    assert.deepEqual(
      rows.map((row) => `${row.table} ${row.input ?? row.outcome}`),
      ["turns 10", "calls failed"],
    );
  }
});

test("search, statistics and recent runs take their filters, and cross pages", async () => {
  const prefix = fresh();
  const [word, a, b] = [prefix.replaceAll("-", ""), `${prefix}a`, `${prefix}b`];
  await history(a, word, "2026-03-02", "failed");
  await history(b, word, "2026-03-01", "done", { "a b": "x:+y" });

  const found = async (query, words = word) =>
    (await list(log.search(words, { limit: 1, ...query })))
      .map(({ run, seq }) => run.at(-1) + seq)
      .join(" ");
  assert.equal(await found({}), "b6 b1 a6 a1");
  assert.equal(await found({}, `${word} & CAFE \ud83d`), "b6 a6");
  assert.equal(await found({ tool: "look" }), "b6 a6");
  assert.equal(await found({ run: a, type: "user.message" }), "a1");
  assert.equal(await found({ since: "2026-03-02" }), "a6 a1");
  assert.equal(await found({ until: "2026-03-02T11:00:00+02:00" }), "b6 b1");
  assert.deepEqual(await list(log.searchPages("")), [{ hits: [], cursor: null, lag: 0 }]);

  const { rows, total } = await log.stats({ by: ["day", "model"], prefix });
  const days = rows.map(({ day, model, failures }) => `${day} ${model} ${failures}`);
  assert.deepEqual(days, ["2026-03-01 m 0", "2026-03-02 m 1"]);
  assert.deepEqual([total.input, total.cost_usd], [20, 1]);
  const labelled = await log.stats({ by: "run", labels: { "a b": "x:+y" } });
  assert.deepEqual(
    labelled.rows.map(({ run }) => run),
    [b],
  );
  assert.equal((await log.stats({ run: b, tz: "-11:00" })).rows[0].day, "2026-02-28");
  assert.equal(await found({ order: "latest", type: "user.message" }), "a1 b1");

  const calls = await list(log.findCalls({ prefix, state: ["done", "failed"], limit: 1 }));
  assert.deepEqual(
    calls.map(({ run, state }) => [run, state]),
    [
      [a, "failed"],
      [b, "done"],
    ],
  );
  const dear = await list(log.runs({ prefix, order: "cost", until: "2026-03-02" }));
  assert.deepEqual(
    dear.map(({ run, sums }) => [run, sums.cost_usd]),
    [[b, 0.5]],
  );
  await log.append(a, [{ id: "sum", type: "compaction", data: { through: 2, summary: "All." } }]);
  assert.equal((await log.transcript(a, { full: true })).messages.length, 4);

  await log.append(b, [{ id: "now", type: "user.message", data: { content: "Again." } }]);
  const recent = await list(log.runs({ prefix, order: "recent", limit: 1 }));
  assert.deepEqual(
    recent.map(({ run, title }) => [run, title]),
    [b, a].map((run) => [run, `Find ${word}.`]),
  );
});

test("a server with no index says so", async (t) => {
  const bare = await new Server().start("--no-search");
  t.after(() => bare.kill());
  await assert.rejects(new Client({ url: bare.url }).stats(), SearchOff);
});

test("doubts are listed, less those of imported history", async () => {
  const run = fresh();
  const { epoch } = await log.resume(run, { worker: "w" });
  for (const id of "ab")
    await log.ask(run, { epoch, id, attempt_id: `${id}1`, tool: "t", input: null });
  await log.release(run, epoch);
  await history(fresh(), "doubts", "2026-03-01", "unknown");
  const calls = async (query) => (await list(log.doubts(query))).map(({ call }) => call).sort();
  assert.deepEqual(await calls({ limit: 1 }), ["a", "b"]);
});

test("a transcript comes in pages", async () => {
  const run = fresh();
  await log.append(
    run,
    [..."abcde"].map((id) => ({ id, type: "user.message", data: { content: id } })),
  );
  const page = async (query) => {
    const { messages, offset, total } = await log.transcript(run, { limit: 2, ...query });
    return [messages.map(({ seq }) => seq), offset, total];
  };
  assert.deepEqual(await page({}), [[4, 5], 3, 5]);
  assert.deepEqual(await page({ offset: 0 }), [[1, 2], 0, 5]);
  assert.deepEqual(await page({ at: 3 }), [[2, 3], 1, 3]);
});
