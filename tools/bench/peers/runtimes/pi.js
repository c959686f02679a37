// Pi Durable, in the worker's own process, on SQLite.
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";

import { packageVersion } from "../processes.js";
import { job, tool } from "../tool.js";

export const settings = () =>
  `pi ${packageVersion("@earendil-works/pi-durable")}: SQLite's WAL with \`synchronous=FULL\`, ` +
  "since by default it does not sync each commit. Its step includes a turn of a scripted model, " +
  "so it does more than the others.";

export function server(dir) {
  const file = path.join(dir, "pi.sqlite");
  function stored() {
    const database = new DatabaseSync(file);
    const results = `SELECT count(*) AS n FROM entries WHERE record LIKE '%"role":"toolResult"%'`;
    const { n } = database.prepare(results).get();
    database.close();
    return n;
  }
  return { config: { file }, stored };
}

export async function worker() {
  const { BACKGROUND_CONTEXT: context } = await import("@earendil-works/chord/context");
  const { createModels } = await import("@earendil-works/pi-ai/models");
  const { fauxAssistantMessage, fauxProvider, fauxToolCall } =
    await import("@earendil-works/pi-ai/providers/faux");
  const { Harness, createRegistry, defineExtension, defineTool } =
    await import("@earendil-works/pi-durable");
  const { SqliteStorage } = await import("@earendil-works/pi-durable/storage/sqlite");
  const { openNodeSqliteDatabase } = await import("@earendil-works/pi-durable/storage/sqlite/node");
  const { num, obj } = await import("@earendil-works/pi-schema");

  // The script always moves on: it does not ask again for a call that came back "interrupted".
  const faux = fauxProvider({ models: [{ id: "script", contextWindow: 1e9 }] });
  const turn = async ({ messages }) => {
    await setImmediate(); // Nothing else here yields to the event loop.
    faux.appendResponses([turn]);
    const step = messages.filter((m) => m.role === "toolResult").length;
    return step < job.steps
      ? fauxAssistantMessage(fauxToolCall("tool", { step }), { stopReason: "toolUse" })
      : fauxAssistantMessage("done");
  };
  faux.setResponses(Array(64).fill(turn));
  const models = createModels();
  models.setProvider(faux.provider);

  const registry = createRegistry();
  const definition = defineTool({
    name: "tool",
    description: "Does one step",
    parameters: obj({ step: num() }),
    execute: async ({ step }) => ({ output: [{ type: "text", text: await tool(step) }] }),
  });
  registry.install(defineExtension({ name: "bench", tools: [definition] }));

  const database = await openNodeSqliteDatabase(job.file);
  await database.exec("PRAGMA synchronous = FULL");
  const harness = await Harness.open(
    await SqliteStorage.open(database),
    { models, registry },
    context,
  );
  const agent = { model: { provider: faux.getModel().provider, modelId: "script" } };

  // Only the run named "run" is ever resumed. It is the root conversation.
  return async (id) => {
    const conversation = await (id === "run"
      ? harness.root(context, { agent })
      : harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context));
    const submission = await conversation.submit(
      { type: "input", content: "go", requestId: id },
      context,
    );
    const settled = await submission.wait(context);
    if (settled.status !== "done") throw new Error(JSON.stringify(settled));
  };
}
