import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";

import { Client } from "oncelog";

import { killAtEveryStep, receipts, stripeMock, testAgent } from "./examples.js";
import { BINARY, launch, ROOT, Server, until } from "./harness.js";

const server = await new Server().start();
after(() => server.kill());

test("the job sends each mail once, and leaves to a person what it cannot prove", async () => {
  let doubts = 0;
  const kills = await killAtEveryStep(server, "job.js", {}, async ({ cwd, start }) => {
    let last = await start().ended;
    if (last.err.includes("InDoubt")) {
      // The worker is dead and its mail is not there, so we run the command that the error names.
      doubts++;
      const command = last.err.match(/`(oncelog settle .*?)`/)[1].replace("OUTCOME", "not_done");
      const env = { ONCELOG_URL: server.url, PATH: `${dirname(BINARY)}:${process.env.PATH}` };
      assert.equal((await launch("sh", ["-c", command], { env }).ended).code, 0);
      last = await start().ended;
    }
    assert.equal(last.code, 0, last.err);
    const mails = readFileSync(join(cwd, "outbox.txt"), "utf8").replace(/^\S+ /gm, "");
    assert.equal(mails, `customer@example.com ${last.out}shop@example.com ${last.out}`);
  });
  // Only a kill between a permission and its mail needs a person.
  assert.deepEqual({ kills, doubts }, { kills: 7 + 2, doubts: 2 });
});

test("the payment pays once, and needs nobody", async () => {
  const kills = await killAtEveryStep(server, "payment.js", {}, async ({ cwd, start }) => {
    const { code, out, err } = await start().ended;
    assert.equal(code, 0, err);
    assert.deepEqual(receipts(cwd), { paper: 1, ink: 2 });
    assert.equal(out, "Receipts 1 and 2.\n");
  });
  assert.equal(kills, 6 + 2);
});

test("the refund through Stripe's SDK is made once, and needs nobody", async (t) => {
  const mock = await stripeMock();
  t.after(mock.stop);
  const env = { STRIPE_API_KEY: "none", STRIPE_URL: mock.url };
  const kills = await killAtEveryStep(server, "refund.js", env, async ({ id, start }) => {
    const { code, out, err } = await start().ended;
    assert.equal(code, 0, err);
    assert.deepEqual(
      mock.refundsOf(id).map((refund) => `Refunded as ${refund.id}.\n`),
      [out],
    );
  });
  // Resume, an attempt that is turned away, one that is not, and the end.
  assert.ok(kills >= 6 + 2, `${kills} kills`);
  assert.equal(mock.telemetry, false);
});

test("Stripe's refusal fails the refund, and its SDK sends nothing that the log does not know", async (t) => {
  const mock = await stripeMock();
  t.after(mock.stop);
  const env = { STRIPE_API_KEY: "none", STRIPE_URL: mock.url, ONCELOG_URL: server.url };
  const program = join(ROOT, "examples/typescript/dist/refund.js");
  const refund = (charge) => launch(process.execPath, [program, charge], { env });
  assert.match((await refund("ch_gone").ended).err, /Failed: HTTP 404: No such charge/);

  mock.requests = 0;
  const broken = refund("ch_broken");
  await until(() => mock.requests >= 4);
  broken.kill("SIGKILL");
  await broken.ended;
  const { attempt, state } = await new Client({ url: server.url }).getCall(
    "refund-ch_broken",
    "refund",
  );
  assert.ok(attempt >= mock.requests && state !== "failed", `${state} after ${attempt} attempts`);
});

test("the agent on Anthropic's SDK pays once", (t) =>
  testAgent(t, server, "agent-anthropic.js", "anthropic"));
