// A server for the test file, and a mail agent for each test.
import { after } from "node:test";

import { tool } from "ai";
import { Client, current } from "oncelog";
import { guard } from "oncelog-adapters/ai-sdk";
import { z } from "zod";

import { fresh, Server } from "../../../typescript/tests/harness.js";
import { claude, mailer, provider } from "./provider.js";
import { WAYS } from "./ways.js";

export const server = await new Server().start();
export const log = new Client({ url: server.url });
after(() => server.kill());

export const user = (content) => ({ role: "user", content });

/** `ask` opens the run, as a new process would, and makes one exchange. */
export async function agent(
  t,
  { way = "generateText", script = mailer, client = log, ...given } = {},
) {
  const api = await provider(script);
  t.after(api.stop);
  const [id, sent] = [fresh(), []];
  const mail = tool({
    description: "Sends a mail.",
    inputSchema: z.object({ to: z.string() }),
    execute(input) {
      sent.push({ ...input, key: current().key });
      return given.mail ? given.mail(input) : "Sent.";
    },
  });
  const model = (given.model ?? claude)(api.url);
  const options = { model, tools: { mail, ...given.tools }, policies: given.policies };
  const exchange = (run, { name = "mail", ...more } = {}) =>
    guard(run, name, options, (guarded) =>
      WAYS[way]({ ...guarded, prompt: more.messages ? undefined : "Mail Ann.", ...more }),
    );
  const ask = (more) => client.run(id, { takeOver: true }, (run) => exchange(run, more));
  const calls = () => Array.fromAsync(log.calls(id));
  const states = async () => (await calls()).map(({ state }) => state);
  return { id, api, sent, options, exchange, ask, calls, states };
}

export function timeOut() {
  throw new Error("timed out");
}
