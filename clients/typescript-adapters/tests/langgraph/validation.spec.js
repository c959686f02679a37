// The makers' suite, for vitest. validation.test.js starts it, and the server.
import { randomUUID } from "node:crypto";

import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { Client } from "oncelog";
import { OncelogSaver } from "oncelog-adapters/langgraph";

const client = new Client();

function plain(prefix = `${randomUUID()}/`) {
  return new OncelogSaver({ client, prefix });
}

// Each use of a method gets a new saver, which knows only what the server has.
function reopened() {
  const prefix = `${randomUUID()}/`;
  return new Proxy(plain(prefix), {
    get(_, name) {
      const saver = plain(prefix);
      return typeof saver[name] === "function" ? saver[name].bind(saver) : saver[name];
    },
  });
}

for (const create of [plain, reopened]) {
  const createCheckpointer = () => create();
  validate({ checkpointerName: create.name, createCheckpointer });
  deltaChannelHistoryTests({ checkpointerName: `delta ${create.name}`, createCheckpointer });
}
