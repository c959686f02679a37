// A Vercel AI SDK agent that mails an invoice. Kill it at any point and run it again: it goes on, and
// either sends no second mail or says that it cannot tell.
//
//   oncelog serve &
//   node examples/ai-sdk.js invoice-17
import { generateText, isStepCount, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Client, current } from "oncelog";
import { guard } from "oncelog-adapters/ai-sdk";
import { z } from "zod";

const sendMail = tool({
  description: "Mails the invoice.",
  inputSchema: z.object({ to: z.string() }),
  execute({ to }) {
    console.log(`mailing ${to} with the key ${current().key}`);
    return "Sent.";
  },
});

// In place of a provider's model, so that this needs no key.
const model = new MockLanguageModelV4({
  async doGenerate({ prompt }) {
    const input = JSON.stringify({ to: "billing@example.com" });
    const call = {
      type: "tool-call",
      toolCallId: crypto.randomUUID(),
      toolName: "sendMail",
      input,
    };
    const first = prompt.length === 1;
    return {
      content: [first ? call : { type: "text", text: "It is sent." }],
      finishReason: { unified: first ? "tool-calls" : "stop" },
      usage: { inputTokens: { total: 50 }, outputTokens: { total: 10 } },
      warnings: [],
    };
  },
});

const log = new Client();
const { text } = await log.run(process.argv[2] ?? "invoice-17", { takeOver: true }, (run) =>
  guard(run, "mail", { model, tools: { sendMail } }, (guarded) =>
    generateText({ ...guarded, prompt: "Mail the invoice.", stopWhen: isStepCount(5) }),
  ),
);
console.log(text);
