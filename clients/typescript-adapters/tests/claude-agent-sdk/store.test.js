import { projectOf, useModel } from "./setup.js";

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";

import * as sdk from "@anthropic-ai/claude-agent-sdk";
import { runSessionStoreConformance } from "@anthropic-ai/claude-agent-sdk/testing";
import { Client, Erased, Unreachable } from "oncelog";
import { OncelogSessionStore, openSession } from "oncelog-adapters/claude-agent-sdk";

import { fresh, Guarded, proxy, scratch, Server } from "../../../typescript/tests/harness.js";

await useModel(() => assert.fail("the store needs no model"));
const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

// Each method is called on a new store, with a new client.
function reopened(prefix) {
  const reopen =
    (name) =>
    async (...words) => {
      const client = new Client({ url: server.url });
      const store = new OncelogSessionStore(client, { prefix });
      return store[name](...words).finally(() => client.close());
    };
  const names = ["append", "load", "listSessions", "listSubkeys", "delete"];
  return Object.fromEntries(names.map((name) => [name, reopen(name)]));
}

const plain = (prefix) => new OncelogSessionStore(log, { prefix });
for (const make of [plain, reopened]) {
  describe(`the makers' suite, ${make.name}`, () => {
    let passed = 0;
    const counted = (name, run) => test(name, () => run().then(() => passed++));
    runSessionStoreConformance(() => make(`${fresh()}-`), { test: counted });
    test("has 14 cases", () => assert.equal(passed, 14));
  });
}

function session(count) {
  const [dir, sessionId] = [scratch(), randomUUID()];
  const entries = [];
  for (let n = 0; n < count; n++) {
    const type = n % 2 ? "assistant" : "user";
    const message = { role: type, content: `message ${n}` };
    const parentUuid = entries.at(-1)?.uuid ?? null;
    entries.push({ type, uuid: randomUUID(), parentUuid, sessionId, message });
  }
  const sessionStore = new OncelogSessionStore(log);
  const key = { projectKey: projectOf(dir), sessionId };
  return { id: sessionId, key, entries, store: sessionStore, options: { dir, sessionStore } };
}
const texts = async (id, options) =>
  (await sdk.getSessionMessages(id, options)).map(({ message }) => message.content);

test("the SDK reads, renames, forks and deletes a session across a restart of the server", async () => {
  const { id, key, entries, store, options } = session(2);
  await store.append(key, entries);
  await store.append({ ...key, subpath: "subagents/agent-a1" }, session(1).entries);
  await sdk.renameSession(id, "Invoices", options);
  const { sessionId: fork } = await sdk.forkSession(id, options);
  await server.kill();
  await server.start();

  options.sessionStore = new OncelogSessionStore(log);
  assert.deepEqual(await texts(id, options), ["message 0", "message 1"]);
  assert.equal((await sdk.getSessionInfo(id, options)).customTitle, "Invoices");
  assert.deepEqual(await sdk.listSubagents(id, options), ["a1"]);
  await sdk.deleteSession(id, options);
  const listed = await sdk.listSessions(options);
  assert.deepEqual(
    listed.map((each) => each.sessionId),
    [fork],
  );
  assert.deepEqual(await texts(fork, options), ["message 0", "message 1"]);
});

test("a gap hides all before it, and an import fills it without repeats", async () => {
  const { id, key, entries, store, options } = session(4);
  await store.append(key, entries.toSpliced(1, 1));
  assert.deepEqual(await texts(id, options), ["message 2", "message 3"]);

  const folder = join(process.env.CLAUDE_CONFIG_DIR, "projects", key.projectKey);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${id}.jsonl`), entries.map((e) => `${JSON.stringify(e)}\n`).join(""));
  const { version } = await log.getRun(`claude-agent-${id}`);
  await sdk.importSessionToStore(id, store, options);
  assert.deepEqual(
    await texts(id, options),
    entries.map(({ message }) => message.content),
  );
  assert.equal((await log.getRun(`claude-agent-${id}`)).version, version + 1);
});

test("an entry may be written again, changed or after a deletion", async () => {
  const { key, entries, store } = session(2);
  const changed = { ...entries[0], text: "\ud83d\0", large: 1e21 };
  await store.append(key, [...entries, entries[1], changed]);
  assert.deepEqual(await store.load(key), [changed, entries[1]]);
  await store.delete(key);
  await store.append(key, entries);
  assert.deepEqual(await store.load(key), entries);
});

test("appends keep their order, and may be longer than a request", async () => {
  const { key, entries, store } = session(1100);
  await Promise.all([
    store.append(key, entries.slice(0, -1)),
    store.append(key, entries.slice(-1)),
  ]);
  assert.deepEqual(await store.load(key), entries);
});

test("a batch that is sent again after a lost reply is stored once", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const store = new OncelogSessionStore(new Client({ url: front.url, retryMs: 0 }));
  const [{ key }, batch] = [session(0), [{ type: "tag", tag: "a" }]];
  front.after = ({ method }) => method === "POST" && "drop";
  await assert.rejects(store.append(key, batch), Unreachable);
  front.after = undefined;
  await store.append(key, batch);
  assert.deepEqual(await store.load(key), batch);
});

test("a deletion erases, once no other project has the id, and the id can be used again", async () => {
  const { id, key, entries, store, options } = session(2);
  const other = { ...key, projectKey: "other" };
  for (const each of [key, other]) await store.append(each, entries);
  await store.delete(other);
  await store.delete(other);
  assert.deepEqual(await store.load(key), entries);
  for (let n = 0; n < 2; n++) {
    await sdk.deleteSession(id, options);
    await assert.rejects(log.getRun(`claude-agent-${id}`), Erased);
    assert.equal(await store.load(key), null);
    if (n) await (await openSession(log, id)).close();
    await store.append(key, entries);
    assert.deepEqual(await store.load(key), entries);
  }
});

test("a token that may not erase cannot delete", async (t) => {
  const guarded = await new Guarded({ worker: "read,write" }).start();
  t.after(() => guarded.kill());
  const store = new OncelogSessionStore(new Client(guarded.access("worker")));
  const { key, entries } = session(2);
  await store.append(key, entries);
  await assert.rejects(store.delete(key), { code: "forbidden", message: /admin/ });
  assert.deepEqual(await store.load(key), entries);
});
