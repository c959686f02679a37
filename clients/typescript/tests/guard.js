// What both guards must do besides the shared scenarios.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";

import { Client, tool } from "oncelog";

import { connect } from "./databases.js";
import { fresh, launch, until } from "./harness.js";

const SLEEPER = join(import.meta.dirname, "sleeper.js");

const alertsOf = async (log, id) => (await log.alerts()).filter(({ run }) => run === id);

export function testGuard(server, newAddress) {
  async function open(t) {
    const address = await newAddress();
    const database = await connect(address);
    t.after(database.close);
    return { address, ...database };
  }
  const attempt = { key: "k", attempt: 1 };

  describe("a worker paused past its lease repeats nothing", { concurrency: true }, () => {
    for (const when of ["before", "after"]) {
      test(`paused ${when} its effect`, async (t) => {
        const database = await open(t);
        const log = new Client({ url: server.url });
        const id = fresh();
        const env = { ONCELOG_URL: server.url };
        const sleeper = launch(process.execPath, [SLEEPER, id, database.address, when], { env });
        t.after(() => sleeper.kill("SIGKILL"));
        await until(() => sleeper.out.includes("asleep"));
        await until(async () => (await log.getRun(id)).status === "interrupted");

        const pay = tool({
          name: "pay",
          run: () => database.once(undefined, () => "the successor's"),
          probe: () => database.probe(),
        });
        const receipt = when === "before" ? "the successor's" : "the sleeper's";
        assert.equal(await log.run(id, (run) => run.call("first", pay)), receipt);

        sleeper.kill("SIGCONT");
        assert.equal((await sleeper.ended).out, "asleep\nFenced\n");
        assert.equal(await database.effects(), 1);
        assert.equal((await log.getCall(id, "first")).value, receipt);
        assert.deepEqual(await alertsOf(log, id), []);
        await assert.rejects(log.getCall(id, "second"), { code: "no_such_call" });
      });
    }

    test("woken between the seal and the next attempt", async (t) => {
      const database = await open(t);
      const log = new Client({ url: server.url });
      const id = fresh();
      const env = { ONCELOG_URL: server.url };
      const sleeper = launch(process.execPath, [SLEEPER, id, database.address, "before"], { env });
      t.after(() => sleeper.kill("SIGKILL"));
      await until(() => sleeper.out.includes("asleep"));
      await until(async () => (await log.getRun(id)).status === "interrupted");

      let effectsOfSleeper;
      const pay = tool({
        name: "pay",
        async run() {
          sleeper.kill("SIGCONT");
          await sleeper.ended;
          effectsOfSleeper = await database.effects();
          return database.once(undefined, () => "the successor's");
        },
        probe: () => database.probe(),
      });
      assert.equal(await log.run(id, (run) => run.call("first", pay)), "the successor's");
      assert.equal(sleeper.out, "asleep\nFenced\n");
      assert.deepEqual([effectsOfSleeper, await database.effects()], [0, 1]);
      assert.deepEqual(await alertsOf(log, id), []);
    });
  });

  test("once needs a transaction, and probe needs none", async (t) => {
    const { guard, sql } = await open(t);
    await assert.rejects(async () => guard.once(assert.fail, attempt), /inside your transaction/);
    await sql("BEGIN");
    await assert.rejects(async () => guard.probe(attempt), /outside any transaction/);
  });

  test("a transaction that is rolled back keeps nothing", async (t) => {
    const { guard, sql, probe } = await open(t);
    await sql("BEGIN");
    assert.equal(await guard.once(() => 1, attempt), 1);
    await sql("ROLLBACK");
    assert.deepEqual(await probe(attempt), { answer: "absent", sealed: true });
  });

  test("an effect that commits halfway counts as done", async (t) => {
    const { guard, connection, sql, probe } = await open(t);
    await sql("BEGIN");
    const commit = () => (connection.exec ?? connection.query).call(connection, "COMMIT");
    const boom = () => assert.fail("boom");
    const effect = connection.exec ? () => (commit(), boom()) : () => commit().then(boom);
    await assert.rejects(async () => guard.once(effect, attempt), /boom/);
    assert.equal((await probe(attempt)).answer, "done");
  });

  test("a missing header cannot slip past a seal", async (t) => {
    const { once, effects } = await open(t);
    for (const wrong of [{ attempt: NaN }, { attempt: "2" }, { attempt: 0 }, { key: undefined }]) {
      await assert.rejects(once({ ...attempt, ...wrong }, assert.fail), TypeError);
    }
    await assert.rejects(once(undefined, assert.fail), /only inside a tool/);
    assert.equal(await effects(), 0);
  });
}
