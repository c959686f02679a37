// PostgresGuard against a server of our own, from Debian's package.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chownSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { PostgresGuard } from "oncelog";
import pg from "pg";

import { connect } from "../databases.js";
import { testGuard } from "../guard.js";
import { gate, launch, serve, Server, until } from "../harness.js";
import { load, play } from "../scenarios.js";

const newest = Math.max(...readdirSync("/usr/lib/postgresql").map(Number));
const bin = `/usr/lib/postgresql/${newest}/bin`;
const data = mkdtempSync(join(tmpdir(), "oncelog-pg-"));
const user = { cwd: data };
// PostgreSQL refuses to run as root.
if (process.getuid() === 0) {
  [user.uid, user.gid] = ["-u", "-g"].map((flag) => Number(execFileSync("id", [flag, "postgres"])));
  chownSync(data, user.uid, user.gid);
}
execFileSync(
  `${bin}/initdb`,
  ["-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"],
  user,
);

const free = await serve();
const { port } = free.address();
free.stop();
const postgres = launch(
  `${bin}/postgres`,
  ["-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""],
  user,
);
await until(() => postgres.err.includes("ready to accept connections"));
const address = `postgres://test@127.0.0.1:${port}/postgres`;
const admin = new pg.Client(address);
await admin.connect();

const server = await new Server().start();
after(async () => {
  await admin.end();
  postgres.kill("SIGQUIT");
  await Promise.all([server.kill(), postgres.ended]);
  rmSync(data, { recursive: true });
});

let count = 0;
let creating = Promise.resolve();
async function newAddress() {
  const name = `guard${count++}`;
  await (creating = creating.then(() => admin.query(`CREATE SCHEMA ${name}`)));
  return `${address}?options=-csearch_path%3D${name}`;
}

async function open(t, at) {
  const database = await connect(at ?? (await newAddress()));
  t.after(database.close);
  return database;
}

for (const [name, steps] of load("guard.json")) {
  test(name, async (t) => play(t, server, await open(t), steps));
}
testGuard(server, newAddress);

const attempt = { key: "k", attempt: 1 };
const WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'";

for (const [ending, answer] of [
  ["commits", "done"],
  ["is rolled back", "absent"],
]) {
  test(`a probe waits for an effect that ${ending}`, async (t) => {
    const at = await newAddress();
    const [worker, prober] = [await open(t, at), await open(t, at)];
    await worker.sql("BEGIN");
    await worker.guard.once(() => 1, attempt);
    const probing = prober.probe(attempt);
    await until(async () => (await admin.query(WAITING)).rowCount === 1);
    await worker.sql(answer === "done" ? "COMMIT" : "ROLLBACK");
    assert.equal((await probing).answer, answer);
  });
}

test("of two attempts at once, the second waits and gets the first one's value", async (t) => {
  const at = await newAddress();
  const [one, two] = [await open(t, at), await open(t, at)];
  const [inside, finish] = [gate(), gate()];
  const first = one.once(attempt, () => (inside.open(), finish));
  await inside;
  const second = two.once({ ...attempt, attempt: 2 }, () => "second");
  await until(async () => (await admin.query(WAITING)).rowCount === 1);
  finish.open("first");
  assert.deepEqual([await first, await second, await one.effects()], ["first", "first", 1]);
});

test("an SQL error in the effect leaves the transaction usable", async (t) => {
  const { once, sql, effects } = await open(t);
  await assert.rejects(
    once(attempt, () => sql("SELECT 1/0")),
    /division by zero/,
  );
  assert.equal(await once(attempt, () => 2), 2);
  assert.equal(await effects(), 1);
});

test("a seal that lands in other code's transaction is not announced", async (t) => {
  const { sql, probe } = await open(t);
  const begun = sql("BEGIN");
  await assert.rejects(probe(attempt), /outside any transaction/);
  await begun;
});

test("a pool is refused", () => {
  assert.throws(() => new PostgresGuard(new pg.Pool()), /not a pool/);
});
