// Kills an example after each of its writes to the log, which is also just before each effect, and
// before each result, which is just after it.
import assert from "node:assert/strict";
import { join } from "node:path";

import Database from "libsql";
import { Client } from "oncelog";

import { fresh, launch, proxy, ROOT, scratch, serve } from "./harness.js";
import { standing } from "./programs.js";
import { frames, response } from "./providers.js";

/** Calls `check({ id, cwd, start })` after each kill. Returns how many kills there were. */
export async function killAtEveryStep(server, example, env, check) {
  const program = join(ROOT, "examples/typescript/dist", example);
  const lanes = ["before", "after"].map(async (hook) => {
    for (let nth = 1; ; nth++) {
      const [id, cwd] = [fresh(), scratch()];
      const start = (url = server.url) =>
        launch(process.execPath, [program, id], { cwd, env: { ...env, ONCELOG_URL: url } });
      const front = await proxy(server);
      const doomed = start(front.url);
      let writes = 0;
      front[hook] = async ({ method, url, body }) => {
        if (method !== "POST") return undefined;
        // Whether two writes share a request depends on timing.
        const bodies = url === "/v1/together" ? JSON.parse(body).requests : [JSON.parse(body)];
        const counts = (each) => hook === "after" || JSON.stringify(each).includes('"tool.result"');
        writes += bodies.filter(counts).length;
        if (writes < nth) return undefined;
        doomed.kill("SIGKILL");
        await doomed.ended;
        return "drop";
      };
      const { code, signal, err } = await doomed.ended;
      front.stop();
      if (signal === null) assert.equal(code, 0, err);
      await check({ id, cwd, start });
      if (signal === null) return nth - 1;
    }
  });
  // A lane that fails must not leave the other to a server that has gone.
  await Promise.allSettled(lanes);
  const [before, after] = await Promise.all(lanes);
  return before + after;
}

/** Stands in for Stripe's refunds. It replays a key's reply, and turns away the first request. */
export async function stripeMock() {
  const [refunds, seen] = [new Map(), new Set()];
  const mock = await serve(({ url, headers, body }, reply) => {
    const send = (status, json, more) =>
      reply
        .writeHead(status, { "content-type": "application/json", ...more })
        .end(JSON.stringify(json));
    const [key, asked] = [headers["idempotency-key"], new URLSearchParams(body)];
    mock.telemetry ||= "x-stripe-client-telemetry" in headers;
    mock.requests++;
    if (asked.get("charge") === "ch_broken") return reply.destroy();
    if (url !== "/v1/refunds") return send(404, { error: { message: "No such route" } });
    if (!seen.has(key)) {
      seen.add(key);
      return send(429, { error: { code: "lock_timeout" } }, { "stripe-should-retry": "true" });
    }
    if (asked.get("charge") === "ch_gone") {
      return send(404, { error: { type: "invalid_request_error", message: "No such charge" } });
    }
    if (refunds.has(key)) return send(200, refunds.get(key), { "idempotent-replayed": "true" });
    refunds.set(key, { id: `re_${refunds.size + 1}`, charge: asked.get("charge") });
    return send(200, refunds.get(key));
  });
  Object.assign(mock, { telemetry: false, requests: 0 });
  mock.refundsOf = (charge) => [...refunds.values()].filter((each) => each.charge === charge);
  return mock;
}

/** The receipts, by payee, after checking that each payment was made once. */
export function receipts(cwd) {
  const db = new Database(join(cwd, "bank.db"));
  const rows = db.prepare("SELECT rowid, payee, cents FROM payments ORDER BY payee").all();
  db.close();
  assert.deepEqual(
    rows.map(({ payee, cents }) => [payee, cents]),
    [
      ["ink", 1250],
      ["paper", 4000],
    ],
  );
  return Object.fromEntries(rows.map(({ payee, rowid }) => [payee, rowid]));
}

export async function testAgent(t, server, example, format) {
  const [log, cached] = [new Client({ url: server.url }), new Set()];
  // It asks for both payments until it is shown receipts, so a lost turn would pay twice.
  const mock = await serve(({ body }, reply) => {
    const seen = [...body.matchAll(/receipt\W+(\d+)/g)].map((match) => match[1]);
    const calls = [
      ["pay", { payee: "paper", cents: 4000 }],
      ["pay", { payee: "ink", cents: 1250 }],
    ];
    const answer = seen.length
      ? response(format, `Receipts ${seen.join(" and ")}.`)
      : response(format, "Paying.", calls);
    reply
      .writeHead(200, { "content-type": "text/event-stream" })
      .end(frames(format, answer).join(""));
    if (format === "anthropic") cached.add(JSON.parse(body).cache_control?.type);
  });
  t.after(mock.stop);
  const env = { MODEL: "mock", GOOGLE_GENAI_USE_VERTEXAI: "false" };
  for (const name of ["ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE"]) env[`${name}_API_KEY`] = "none";
  for (const name of ["ANTHROPIC", "OPENAI", "GOOGLE_GEMINI"]) env[`${name}_BASE_URL`] = mock.url;

  const kills = await killAtEveryStep(server, example, env, async ({ id, cwd, start }) => {
    const { code, out, err } = await start().ended;
    assert.equal(code, 0, err);
    const { paper, ink } = receipts(cwd);
    assert.equal(out, `Receipts ${paper} and ${ink}.\n`);
    await log.run(id, (run) => run.end());
    assert.deepEqual(await standing(log, id), ["Paying.", out.trim()]);
  });
  // Resume, message, configure, two turns and their text, two calls, memo, release.
  assert.equal(kills, 15 + 2);
  if (format === "anthropic") assert.deepEqual([...cached], ["ephemeral"]);
}
