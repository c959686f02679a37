// An agent on Google's SDK: MODEL=… GEMINI_API_KEY=… node dist/agent-gemini.js [RUN].
import { type Content, GoogleGenAI, type Tool } from "@google/genai";
import { Client } from "oncelog";

import { pay } from "./bank.js";

interface Body {
  contents: Content[];
  systemInstruction?: Content;
  tools?: Tool[];
}

const google = new GoogleGenAI({});
const model = process.env.MODEL;
if (!model) throw new Error("name a model in MODEL");

await new Client().run(process.argv[2] ?? "agent-gemini", { takeOver: true }, async (run) => {
  const answer = await run.agent<Body>("task", {
    prompt: "Pay 4000 cents to paper, and 1250 to ink.",
    format: "gemini",
    system: "You pay invoices.",
    tools: [pay],
    model: ({ contents, ...config }, { signal }) =>
      google.models.generateContent({
        model,
        contents,
        config: { ...config, abortSignal: signal },
      }),
  });
  console.log(answer);
});
