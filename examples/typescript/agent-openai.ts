// An agent on OpenAI's SDK: MODEL=… OPENAI_API_KEY=… node dist/agent-openai.js [RUN].
import OpenAI from "openai";
import { Client, emit } from "oncelog";

import { pay } from "./bank.js";

type Body = Pick<OpenAI.Responses.ResponseCreateParams, "instructions" | "input" | "tools">;

const openai = new OpenAI();
const model = process.env.MODEL;
if (!model) throw new Error("name a model in MODEL");

await new Client().run(process.argv[2] ?? "agent-openai", { takeOver: true }, async (run) => {
  const answer = await run.agent<Body>("task", {
    prompt: "Pay 4000 cents to paper, and 1250 to ink.",
    format: "openai-responses",
    system: "You pay invoices.",
    tools: [pay],
    async model(body, options) {
      const events = await openai.responses.create(
        { ...body, model, store: false, include: ["reasoning.encrypted_content"], stream: true },
        options,
      );
      for await (const event of events) {
        if (event.type === "response.output_text.delta") emit(event.delta);
        if (
          event.type === "response.completed" ||
          event.type === "response.incomplete" ||
          event.type === "response.failed"
        )
          return event.response;
      }
      throw new Error("the stream ended before the response did");
    },
  });
  console.log(answer);
});
