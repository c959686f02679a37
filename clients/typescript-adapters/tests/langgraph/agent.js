// LangGraph's own agent, with a scripted model.
import { randomUUID } from "node:crypto";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { z } from "zod";

process.env.LANGSMITH_TRACING = process.env.LANGCHAIN_TRACING_V2 = "false";

/** Makes the calls of each turn, under new ids each time as a provider does, and then answers. */
class Scripted extends BaseChatModel {
  constructor(turns, before) {
    super({});
    Object.assign(this, { turns, before });
  }

  _llmType() {
    return "scripted";
  }

  bindTools() {
    return this;
  }

  async _generate(messages) {
    const turn = messages.filter(({ type }) => type === "ai").length;
    await this.before?.(turn);
    const calls = this.turns[turn] ?? [];
    const message = new AIMessage({
      id: randomUUID(),
      content: calls.length > 0 ? "" : "Finished.",
      tool_calls: calls.map((call) => ({ id: randomUUID(), name: "mail", ...call })),
      usage_metadata: {
        input_tokens: 10,
        output_tokens: 2,
        total_tokens: 12,
        input_token_details: { cache_read: 3 },
      },
    });
    return { generations: [{ text: message.text, message }] };
  }
}

export const mail = (send, fields) =>
  tool(send, { name: "mail", schema: z.object({ to: z.string() }), ...fields });
export const to = (name, fields) => ({ args: { to: name }, ...fields });
export const ask = () => ({ messages: [{ role: "user", content: "Mail them." }] });
export const on = (thread_id, more) => ({ configurable: { thread_id }, ...more });

export function agent({ turns, beforeModel, ...rest }) {
  return createReactAgent({ llm: new Scripted(turns, beforeModel), ...rest });
}
