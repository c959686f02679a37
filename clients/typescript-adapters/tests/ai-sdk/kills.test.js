// SIGKILL at four points around a mail, and then the same program again. The docs have these counts.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { fresh, launch, scratch, Server } from "../../../typescript/tests/harness.js";
import { mailer, provider } from "./provider.js";
import { WAYS } from "./ways.js";

const VICTIM = fileURLToPath(new URL("victim.js", import.meta.url));
const server = await new Server().start();
const model = await provider(mailer);
after(() => (model.stop(), server.kill()));

async function killAndRestart(way, point, id) {
  const outbox = join(scratch(), "outbox");
  writeFileSync(outbox, "");
  const start = (point) => {
    const words = [VICTIM, JSON.stringify({ way, url: model.url, outbox, point, id })];
    return launch(process.execPath, words, { env: { ONCELOG_URL: server.url } }).ended;
  };
  const killed = await start(point);
  assert.equal(killed.signal, "SIGKILL", killed.err);
  const { code, out, err } = await start();
  assert.equal(code, 0, err);
  return [readFileSync(outbox, "utf8").split("\n").length - 1, out.trim()];
}

const SENT = "It says: Sent.";
// The mails and the last words, without oncelog and with it.
const POINTS = [
  ["before the tool", [1, SENT], [1, SENT]],
  ["in the tool, before its effect", [1, SENT], [0, "in doubt"]],
  ["in the tool, after its effect", [2, SENT], [1, "in doubt"]],
  ["after the tool", [2, SENT], [1, SENT]],
];

for (const way of Object.keys(WAYS)) {
  describe(way, () => {
    for (const [point, without, guarded] of POINTS) {
      test(`killed ${point}`, async () => {
        const both = [killAndRestart(way, point), killAndRestart(way, point, fresh())];
        assert.deepEqual(await Promise.all(both), [without, guarded]);
      });
    }
  });
}
