// A pool's worker with an unsafe tool and a probe that cannot seal. It kills itself "before" or
// "after" its effect, which is a line in a file.
import { appendFileSync, readFileSync } from "node:fs";

import { absent, Client, done, tool } from "oncelog";

import { response } from "./providers.js";

const [pool, outbox, how, dies] = process.argv.slice(2);
const dieIf = (now) => dies === now && process.kill(process.pid, "SIGKILL");

const mail = tool({
  name: "mail",
  quietAfterMs: 1500,
  run(_, { key }) {
    dieIf("before");
    appendFileSync(outbox, `${key}\n`);
    dieIf("after");
  },
  probe: (_, { key }) => (readFileSync(outbox, "utf8").includes(key) ? done() : absent()),
});

const model = async ({ messages }) =>
  messages.length > 1
    ? response("anthropic", "Sent.")
    : response("anthropic", "On it.", [["mail", {}]]);

async function handler(run) {
  if (how === "agent") await run.agent({ format: "anthropic", model, tools: [mail] });
  else await run.call("mail", mail);
  await run.end();
}

await new Client().work(handler, { labels: { pool }, ttlMs: 2000 });
