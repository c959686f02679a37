// An agent on Anthropic's SDK: MODEL=… ANTHROPIC_API_KEY=… node dist/agent-anthropic.js [RUN].
import Anthropic from "@anthropic-ai/sdk";
import { Client, emit } from "oncelog";

import { pay } from "./bank.js";

type Body = Pick<Anthropic.MessageCreateParams, "system" | "messages" | "tools">;

const anthropic = new Anthropic();
const model = process.env.MODEL;
if (!model) throw new Error("name a model in MODEL");

await new Client().run(process.argv[2] ?? "agent-anthropic", { takeOver: true }, async (run) => {
  const answer = await run.agent<Body>("task", {
    prompt: "Pay 4000 cents to paper, and 1250 to ink.",
    format: "anthropic",
    system: "You pay invoices.",
    tools: [pay],
    // Each turn begins with the last one's request, so the provider's cache has most of it.
    model: (body, options) =>
      anthropic.messages
        .stream({ ...body, model, max_tokens: 4096, cache_control: { type: "ephemeral" } }, options)
        .on("text", emit)
        .finalMessage(),
  });
  console.log(answer);
});
