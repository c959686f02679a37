import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";

import { connect } from "./databases.js";
import { testGuard } from "./guard.js";
import { scratch, Server } from "./harness.js";

const server = await new Server().start();
after(() => server.kill());

testGuard(server, () => join(scratch(), "bank.db"));

test("an async effect, which would outlive a SQLite transaction, is not started", async () => {
  const { guard, sql } = await connect(":memory:");
  await sql("BEGIN");
  let started = false;
  const effect = async () => (started = true);
  assert.throws(() => guard.once(effect, { key: "k", attempt: 1 }), /must not be async/);
  assert.equal(started, false);
});
