// The console on a store in PostgreSQL: each page, and a decision.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { answer, button, follow, reads, sees, serve, used, user } from "./harness.js";

// The cluster lasts until its standard input ends, so it cannot outlive the test.
const CLUSTER = `
import sys
from cluster import Cluster
with Cluster() as cluster:
    print(cluster.url(cluster.new_database()), flush=True)
    sys.stdin.read()
    print(cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'agents'"))
`;

test("every page works on PostgreSQL, and a decision is recorded", async (t) => {
  const folders = ["support", "postgres"].map((f) => join(import.meta.dirname, "../../tests", f));
  const cluster = spawn("python3", ["-c", CLUSTER], {
    env: { ...process.env, PYTHONPATH: folders.join(":") },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(cluster, "close");
  t.after(() => (cluster.stdin.end(), closed));
  const lines = createInterface({ input: cluster.stdout })[Symbol.asyncIterator]();
  const { value: url } = await lines.next();
  assert.ok(url, "PostgreSQL did not start");

  const server = await serve(`postgres = "${url}"`);
  await server.append("parcel", [
    user("Where is it?"),
    ...used("c1", "track", { order: 7 }, "Held in Zürich."),
    ...answer("At customs.", { cost_usd: 0.25 }),
  ]);
  await server.leave("refund", { id: "pay", tool: "pay_back", approval: true });
  const page = await server.open(t);
  const open = (name) => follow(page.getByRole("navigation", { name: "Console" }), name);
  await button(page, "Approve").click();
  const decided = page.waitForResponse((reply) => reply.request().method() === "POST");
  await page.getByRole("button", { name: /^Confirm/ }).click();
  await decided;
  const { type, data } = await server.last("refund");
  assert.deepEqual([type, data.decision], ["tool.approval", "approve"]);

  await open("Calls");
  await reads(page.locator("tbody .badge"), ["waiting to run", "done"]);
  await open("Charts");
  await page.getByRole("link", { name: /small: \$0\.25/ }).click();
  await reads(page.locator(".breakdown .title"), ["Total", "Where is it?"]);
  await open("Search");
  await page.getByLabel("Words").fill("zurich");
  await page.keyboard.press("Enter");
  await reads(page.locator(".hit"), ["Held in Zürich."]);
  await open("Runs");
  await reads(page.locator(".found"), ["2 runs"]);
  await follow(page, "Where is it?");
  await sees(page, "At customs.");
  for (const [tab, words] of [
    ["sent", "Held in Zürich."],
    ["timeline", "track"],
    ["events", "tool.intent"],
  ]) {
    await page.goto(`${server.url}/#/runs/parcel?tab=${tab}`);
    await sees(page, words);
  }

  cluster.stdin.end();
  assert.ok(Number((await lines.next()).value) > 0, "the server was connected to it");
  await server.stop();
});
