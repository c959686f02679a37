// The support agent of the examples, through kills, a cancel and a deploy.
import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "oncelog";

import { launch, proxy, ROOT, scratch, serve, Server } from "./harness.js";
import { all, leftAt, standing } from "./programs.js";
import { frames, response } from "./providers.js";

const EXAMPLES = join(ROOT, "examples/typescript");

/** A copy of the example that has a survey before its wait. */
function nextVersion(program) {
  const [dir, old] = [scratch(), readFileSync(program, "utf8")];
  const survey = 'if (await run.patched("survey")) await mail("survey", "How did we do?");';
  const code = old.replace("const reply =", `${survey} $&`);
  assert.notEqual(code, old);
  symlinkSync(join(EXAMPLES, "node_modules"), join(dir, "node_modules"));
  writeFileSync(join(dir, "support.mjs"), code);
  return join(dir, "support.mjs");
}

test("the support agent has each effect once", async (t) => {
  assert.ok(readFileSync(join(EXAMPLES, "support.ts"), "utf8").split("\n").length < 70);
  const server = await new Server().start();
  const log = new Client({ url: server.url });
  const front = await proxy(server);
  // So that a dead worker's lease is soon over.
  front.before = (request) => {
    if (request.url !== "/v1/claim") return;
    request.body = JSON.stringify({ ...JSON.parse(request.body), ttl_ms: 600, wait_ms: 200 });
    request.headers["content-length"] = Buffer.byteLength(request.body);
  };

  let [program, worker] = [join(EXAMPLES, "dist/support.js")];
  async function restart() {
    worker?.kill("SIGKILL");
    await worker?.ended;
    const env = {
      ONCELOG_URL: front.url,
      SHOP_URL: shop.url,
      MODEL: "mock",
      ANTHROPIC_BASE_URL: provider.url,
      ANTHROPIC_API_KEY: "none",
    };
    worker = launch(process.execPath, [program], { env });
  }
  const kills = new Set(["stream", "/refunds", "/mails"]);
  const effects = new Map();
  const shop = await serve(async ({ url, headers, body }, reply) => {
    effects.set(headers["idempotency-key"], [url, ...Object.values(JSON.parse(body))].join(" "));
    if (kills.delete(url)) return restart();
    reply.writeHead(200, { "content-type": "application/json" }).end("{}");
  });
  const provider = await serve(async ({ body }, reply) => {
    const last = JSON.stringify(JSON.parse(body).messages.at(-1));
    const cents = Number(/Refund (\d+)/.exec(last)?.[1]);
    const answer = cents
      ? response("anthropic", "I will refund it.", [["refund", { order: 41, cents }]])
      : response("anthropic", last.includes("Thanks") ? "You are welcome." : "It is refunded.");
    const parts = frames("anthropic", answer, (text) => text.split(/(?= )/));
    reply.writeHead(200, { "content-type": "text/event-stream" });
    if (!kills.delete("stream")) return reply.end(parts.join(""));
    reply.write(
      parts
        .slice(
          0,
          parts.findIndex((part) => part.includes(" will")),
        )
        .join(""),
    );
    await log.watch("large").next();
    await restart();
  });
  t.after(async () => {
    worker.kill("SIGKILL");
    for (const each of [front, shop, provider]) each.stop();
    await server.kill();
  });
  const open = (id, cents) =>
    log.start(id, {
      labels: { pool: "support" },
      input: { to: `${id}@example.com`, text: `Refund ${cents}` },
    });

  await restart();
  await open("large", 12_000);
  const { call } = await leftAt(log, "large", "approve");
  assert.equal(effects.size, 0);
  await log.approve("large", call);
  await leftAt(log, "large", "wait_signal");

  program = nextVersion(program);
  await restart();
  await open("small", 500);
  await log.signal("large", "reply", "Thanks");
  assert.equal(await log.result("large", { timeoutMs: 60_000 }), "answered");
  await leftAt(log, "small", "wait_signal");
  kills.add("/mails");
  await log.cancel("small", { reason: "Withdrawn" });
  await assert.rejects(log.result("small", { timeoutMs: 60_000 }), { name: "RunCancelled" });

  assert.equal(kills.size, 0);
  assert.deepEqual([...effects.values()].sort(), [
    "/mails large@example.com It is refunded.",
    "/mails large@example.com You are welcome.",
    "/mails small@example.com How did we do?",
    "/mails small@example.com It is refunded.",
    "/mails small@example.com We have closed your ticket.",
    "/refunds 41 12000",
    "/refunds 41 500",
  ]);
  assert.deepEqual(await standing(log, "large"), [
    "I will refund it.",
    "It is refunded.",
    "You are welcome.",
  ]);
  assert.ok((await all(log.watch("large"))).some(({ type }) => type === "drop"));
});
