// What the server posts to a webhook, as the Standard Webhooks library sees it.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client, InDoubt } from "oncelog";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

import { scratch, serve, Server, until } from "./harness.js";

const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

/** A server with one recipient, which answers with `statuses` and then with 200. */
async function begin(t, statuses = []) {
  const [secret, posts, config] = [newSecret(), [], join(scratch(), "oncelog.toml")];
  const hook = await serve((request, reply) => {
    posts.push(request);
    reply.writeHead(statuses.shift() ?? 200).end();
  });
  writeFileSync(config, `[notify.test]\nurl = "${hook.url}"\nsecret = "${secret}"`);
  const server = await new Server().start("--config", config);
  t.after(() => server.kill().then(hook.stop));
  const verified = ({ body, headers }) => new Webhook(secret).verify(body, headers);
  return { log: new Client({ url: server.url }), posts, verified };
}

const held = (id) => ({
  id,
  type: "tool.intent",
  data: { tool: "pay", input: {}, approval: true },
});

test("a doubt is posted with a signature that only its secret and its body fit", async (t) => {
  const { log, posts, verified } = await begin(t);
  const mail = { name: "mail", run: () => Promise.reject(new Error("timed out")) };
  await assert.rejects(
    log.run("bücher-1", (run) => run.call("tell", mail)),
    InDoubt,
  );
  const { body, headers } = await until(() => posts[0]);
  const { id, type, run, call, tool } = verified({ body, headers });
  assert.deepEqual(
    [id, type, run, call, tool],
    [headers["webhook-id"], "doubt", "bücher-1", "tell", "mail"],
  );
  assert.throws(() => verified({ body: `${body} `, headers }), WebhookVerificationError);
  assert.throws(() => new Webhook(newSecret()).verify(body, headers), WebhookVerificationError);
});

test("a resend has the same id and body, and a new signature", async (t) => {
  const { log, posts, verified } = await begin(t, [500, 500]);
  await log.append("r", [held("c")]);
  await until(() => posts.length === 3);
  const [first, , last] = posts;
  assert.deepEqual(verified(last), verified(first));
  assert.equal(last.headers["webhook-id"], first.headers["webhook-id"]);
  assert.notEqual(last.headers["webhook-signature"], first.headers["webhook-signature"]);
});

test("many at once come as one signed digest", async (t) => {
  const { log, posts, verified } = await begin(t);
  await log.append(
    "r",
    Array.from({ length: 120 }, (_, i) => held(`c${i}`)),
  );
  const { type, count, counts, items } = verified(await until(() => posts[0]));
  assert.deepEqual([type, count, counts.approval, items.length], ["digest", 120, 120, 100]);
});
