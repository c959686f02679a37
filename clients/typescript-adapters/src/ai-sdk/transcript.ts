// The conversation and its tokens, for people and for budgets. No replay reads them.
import type { Agent } from "oncelog";

import type { Exchange } from "./exchange.js";
import { hashOf, systemOf } from "./prompt.js";
import type { Content, Generated, Params, Prompt } from "./types.js";

type UserPart = Extract<Prompt[number], { role: "user" }>["content"][number];

const STOPS: Record<string, string> = { length: "length", "content-filter": "refusal" };

export function textOf(parts: (Content | UserPart)[]): string {
  return parts
    .flatMap((part) => {
      if (part.type === "text") return part.text || [];
      if (part.type === "tool-call") return `[calls ${part.toolName} ${part.input}]`;
      return part.type === "file" ? `[${part.mediaType}]` : [];
    })
    .join("\n");
}

/** Adds what the user has said since the model last spoke. */
export async function sayPrompt({ run, nextId }: Exchange, prompt: Prompt): Promise<void> {
  const news = prompt.slice(prompt.findLastIndex(({ role }) => role === "assistant") + 1);
  for (const [index, message] of news.filter((each) => each.role === "user").entries()) {
    const text = textOf(message.content) || "(no text)";
    // A request that got no response may be made again in other words.
    await run.say(`${nextId}:${hashOf([index, text])}`, text);
  }
}

export function agentOf({ prompt, tools = [] }: Params): Agent {
  return {
    system: systemOf(prompt) || undefined,
    tools: tools.map((tool) =>
      tool.type === "function"
        ? { name: tool.name, description: tool.description, input_schema: tool.inputSchema }
        : { name: tool.name },
    ),
  };
}

function usageOf({ inputTokens, outputTokens }: Generated["usage"]): object | undefined {
  const { total, noCache, cacheRead = 0, cacheWrite = 0 } = inputTokens;
  const input = noCache ?? (total && Math.max(0, total - cacheRead - cacheWrite));
  if (input === undefined || outputTokens.total === undefined) return undefined;
  return { input, output: outputTokens.total, cache_read: cacheRead, cache_write: cacheWrite };
}

/** The data of a response's `model.done`. */
export function doneOf({ finishReason, usage, response }: Generated, calls: boolean): object {
  const stop = calls ? "tools" : (STOPS[finishReason.unified] ?? "end");
  return { stop, model: response?.modelId || undefined, usage: usageOf(usage) };
}
