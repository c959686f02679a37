// The real harness with a scripted model.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import {
  fauxAssistantMessage,
  fauxProvider,
  fauxToolCall,
} from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable";
import { num, obj } from "@earendil-works/pi-schema";

export { context };

export const says = (text) => ({ output: [{ type: "text", text }] });

export const mailTool = (execute, fields) =>
  defineTool({
    name: "mail",
    description: "Sends",
    parameters: obj({ n: num() }),
    execute,
    ...fields,
  });

/**
 * The model asks for mails 0 to `mails - 1`, always under one provider's id. With `retries` it asks
 * again after an error, and with `together` for all at once. `answer` gives the tools' results as the model saw them.
 */
export async function start(
  storage,
  tool,
  { mails = 1, retries = false, together, hooks, prompt } = {},
) {
  const faux = fauxProvider({ models: [{ id: "script", contextWindow: 1e9 }] });
  const turn = ({ messages }) => {
    const results = messages.filter(({ role }) => role === "toolResult");
    const n = results.filter(({ isError }) => !(retries && isError)).length;
    const calls = together
      ? Array.from({ length: mails }, (_, n) => fauxToolCall("mail", { n }))
      : fauxToolCall("mail", { n }, { id: "call_0" });
    return n < mails
      ? fauxAssistantMessage(calls, { stopReason: "toolUse" })
      : fauxAssistantMessage("All sent.");
  };
  faux.setResponses(Array(20).fill(turn));
  const models = createModels();
  models.setProvider(faux.provider);
  const registry = createRegistry();
  registry.install(defineExtension({ name: "test", tools: [tool], hooks }));
  const harness = await Harness.open(storage, { models, registry }, context);
  const agent = { model: { provider: faux.getModel().provider, modelId: "script" } };
  const conversation = await harness.root(context, { agent });
  const input = { type: "input", content: prompt ?? "Send them.", requestId: "only" };
  const submission = await conversation.submit(input, context);
  const close = () => harness.close(context);

  async function answer() {
    try {
      const { status } = await submission.wait(context);
      const query = { conversationId: conversation.id, order: "ascending" };
      const { items } = await storage.scanEntries(query, 100, undefined, context);
      const results = items
        .filter(({ kind }) => kind === "pi.tool-result")
        .map(({ model }) => {
          const [{ content, isError, details }] = model;
          return { text: content.map(({ text }) => text).join("\n"), isError, details };
        });
      const turns = items.filter(({ kind }) => kind === "pi.assistant");
      return { status, results, usages: turns.map(({ model }) => model[0].usage) };
    } finally {
      await close();
    }
  }
  return { conversation, answer, close };
}
