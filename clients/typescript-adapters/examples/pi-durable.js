// A Pi Durable agent that sends one mail, however often it is started. Its model is a script.
//   node examples/pi-durable.js RUN OUTBOX     with a server at ONCELOG_URL
import { appendFile } from "node:fs/promises";

import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import {
  fauxAssistantMessage,
  fauxProvider,
  fauxToolCall,
} from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable";
import { obj, str } from "@earendil-works/pi-schema";
import { Client, current } from "oncelog";
import { OncelogStorage } from "oncelog-adapters/pi-durable";

const [run = "welcome-ada", outbox = "outbox.txt"] = process.argv.slice(2);

const sendMail = defineTool({
  name: "send_mail",
  description: "Sends the welcome mail",
  parameters: obj({ to: str() }),
  async execute({ to }) {
    await appendFile(outbox, `${current().key} ${to}\n`);
    return { output: [{ type: "text", text: "Sent." }] };
  },
});

const faux = fauxProvider({ models: [{ id: "script" }] });
const turn = ({ messages }) =>
  messages.at(-1).role === "toolResult"
    ? fauxAssistantMessage("Ada has her mail.")
    : fauxAssistantMessage(fauxToolCall("send_mail", { to: "ada@example.com" }), {
        stopReason: "toolUse",
      });
faux.setResponses([turn, turn]);
const models = createModels();
models.setProvider(faux.provider);

// The two lines that differ from an agent without oncelog.
const storage = await OncelogStorage.open(new Client(), run, { takeOver: true });
const tools = [storage.guard(sendMail)];

const registry = createRegistry();
registry.install(defineExtension({ name: "mail", tools }));
const harness = await Harness.open(storage, { models, registry }, context);
const agent = { model: { provider: faux.getModel().provider, modelId: "script" } };
const conversation = await harness.root(context, { agent });
const input = { type: "input", content: "Welcome Ada.", requestId: "welcome" };
const submission = await conversation.submit(input, context);
console.log((await submission.wait(context)).status);
await harness.close(context);
