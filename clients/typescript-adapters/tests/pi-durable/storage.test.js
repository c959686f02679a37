import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import {
  commitWrites,
  createExpectAssertions,
  createStorageConformance,
} from "@earendil-works/pi-durable/testing";
import { Client, Fenced, LeaseHeld, Unreachable } from "oncelog";
import { OncelogStorage } from "oncelog-adapters/pi-durable";
import { expect } from "vitest";

import { fresh, proxy, Server } from "../../../typescript/tests/harness.js";

const server = await new Server().start();
after(() => server.kill());
const log = new Client({ url: server.url });

async function plain(use) {
  const storage = await OncelogStorage.open(log, fresh());
  await use(storage);
  await storage.close(context);
}

// After each commit, every read goes to a new storage that has only the log.
async function reopened(use) {
  const id = fresh();
  let storage = await OncelogStorage.open(log, id);
  let minted = 0;
  const own = {
    async commit(...parts) {
      const result = await storage.commit(...parts);
      await storage.close(context);
      storage = await OncelogStorage.open(log, id);
      return result;
    },
    // The cases hold ids across commits. A storage may mint an unstored one again once reopened.
    async mintId() {
      let next;
      do next = await storage.mintId();
      while (next <= minted);
      return (minted = next);
    },
  };
  await use(new Proxy({}, { get: (_, name) => own[name] ?? storage[name]?.bind(storage) }));
  await storage.close(context);
}

for (const withStorage of [plain, reopened]) {
  describe(`the makers' suite, ${withStorage.name}`, () => {
    const assertions = createExpectAssertions(expect);
    const cases = createStorageConformance({ assertions, withStorage });
    test("has 33 cases", () => assert.equal(cases.length, 33));
    for (const { name, run } of cases) test(name, () => run());
  });
}

const ROOT = [{ type: "conversation", value: { id: 1 } }];
const note = (id, data = id) => [
  { type: "entry", value: { id, conversationId: 1, kind: "note", data } },
];
const notes = async (storage) =>
  (
    await storage.scanEntries({ conversationId: 1, order: "ascending" }, 100, undefined, context)
  ).items.map(({ data }) => data);

async function begun(client, id) {
  const storage = await OncelogStorage.open(client, id);
  await commitWrites(storage, ROOT, context);
  return storage;
}

test("commits outlast a killed server, and one that meets the outage waits for it", async () => {
  const id = fresh();
  const storage = await begun(log, id);
  const awkward = JSON.parse(
    '{"__proto__":{"a":1},"n":[9007199254740991,1e20],"s":"\\ud83d\\u0000"}',
  );
  await commitWrites(storage, note(2, awkward), context);
  await server.kill();
  const waiting = commitWrites(storage, note(3), context);
  assert.deepEqual(await notes(storage), [awkward]);
  await server.start();
  await waiting;
  await storage.close(context);

  const again = await OncelogStorage.open(log, id);
  assert.deepEqual(await notes(again), [awkward, 3]);
  assert.equal(await again.mintId(), 4);
  await again.close(context);
});

test("a second process is refused, or fences the first", async () => {
  const id = fresh();
  const first = await begun(log, id);
  await assert.rejects(OncelogStorage.open(log, id), LeaseHeld);
  const second = await OncelogStorage.open(log, id, { takeOver: true });
  await assert.rejects(commitWrites(first, note(2, "first"), context), Fenced);
  await commitWrites(second, note(2, "second"), context);
  assert.deepEqual([await notes(first), await notes(second)], [[], ["second"]]);
  await first.close(context);
  await second.close(context);
});

test("after a commit with no answer, only a reopened storage takes another", async (t) => {
  const front = await proxy(server);
  t.after(front.stop);
  const id = fresh();
  const storage = await begun(new Client({ url: front.url, retryMs: 50 }), id);
  front.after = () => "drop";
  await assert.rejects(commitWrites(storage, note(2), context), Unreachable);
  front.after = undefined;
  await assert.rejects(commitWrites(storage, note(3), context), Unreachable);
  await storage.close(context);

  const again = await OncelogStorage.open(log, id);
  assert.deepEqual(await notes(again), [2]);
  await again.close(context);
});

test("a run that lacks a commit is refused, and its lease released", async () => {
  const id = fresh();
  await log.append(id, [{ id: "pi:commit:2", type: "x.pi.commit", data: { writes: ROOT } }]);
  await assert.rejects(OncelogStorage.open(log, id), /pi:commit:2 in place of pi:commit:1/);
  assert.equal((await log.getRun(id)).lease, null);
});
