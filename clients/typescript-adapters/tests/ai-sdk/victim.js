// Mails once, and kills itself at `point`. Without a run's id it uses no oncelog.
import { appendFileSync } from "node:fs";

import { tool } from "ai";
import { Client, InDoubt } from "oncelog";
import { guard } from "oncelog-adapters/ai-sdk";
import { z } from "zod";

import { claude } from "./provider.js";
import { WAYS } from "./ways.js";

const { way, url, outbox, point, id } = JSON.parse(process.argv[2]);
const reach = (here) => here === point && process.kill(process.pid, "SIGKILL");

const mail = tool({
  inputSchema: z.object({ to: z.string() }),
  execute({ to }) {
    reach("in the tool, before its effect");
    appendFileSync(outbox, `${to}\n`);
    reach("in the tool, after its effect");
    return "Sent.";
  },
});
const options = { model: claude(url), tools: { mail } };
const ask = (options) =>
  WAYS[way]({
    ...options,
    prompt: "Mail Ann.",
    onToolExecutionStart: () => reach("before the tool"),
    onToolExecutionEnd: () => reach("after the tool"),
  });

try {
  const guarded = (run) => guard(run, "mail", options, ask);
  const { text } = await (id ? new Client().run(id, { takeOver: true }, guarded) : ask(options));
  console.log(text);
} catch (error) {
  if (!(error instanceof InDoubt)) throw error;
  console.log("in doubt");
}
