// An agent on Google's SDK: MODEL=… GEMINI_API_KEY=… node dist/agent-gemini.js [RUN].
import { type Content, GoogleGenAI, type Part, type Tool } from "@google/genai";
import { Client, emit } from "oncelog";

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
    // The response is the last chunk, with the parts of all.
    async model({ contents, ...config }, { signal }) {
      const request = { model, contents, config: { ...config, abortSignal: signal } };
      const parts: Part[] = [];
      let response: object | undefined;
      for await (const chunk of await google.models.generateContentStream(request)) {
        const [candidate] = chunk.candidates ?? [];
        for (const part of candidate?.content?.parts ?? []) {
          parts.push(part);
          if (!part.thought) emit(part.text);
        }
        if (chunk.promptFeedback?.blockReason) return chunk;
        if (!candidate?.finishReason) continue;
        const { responseId, modelVersion, usageMetadata } = chunk;
        const candidates = [{ ...candidate, content: { role: "model", parts } }];
        response = { responseId, modelVersion, usageMetadata, candidates };
      }
      if (!response) throw new Error("the stream ended before the response did");
      return response;
    },
  });
  console.log(answer);
});
