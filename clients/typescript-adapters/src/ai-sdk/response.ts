// A model's response as the log keeps it for replays. It has no request, and no headers.
import type { Content, Generated, ToolCall } from "./types.js";

export function isClientCall(part: { type: string; providerExecuted?: boolean }): part is ToolCall {
  return part.type === "tool-call" && !part.providerExecuted;
}

/** Such a response is not kept, so that the next pass asks again. */
export function isBroken({ finishReason: { unified, raw }, usage }: Generated): boolean {
  // Not every provider says `interrupted` of a stream that was cut off.
  const cutOff = unified === "other" && !raw && !usage.outputTokens.total;
  return unified === "error" || unified === "interrupted" || cutOff;
}

/** A tool is told only its call's id, and some providers give the same one twice in a response. */
export function withDistinctIds(content: Content[]): Content[] {
  const taken = new Set<string>();
  return content.map((part) => {
    if (!isClientCall(part)) return part;
    let toolCallId = part.toolCallId || "call";
    while (taken.has(toolCallId)) toolCallId += `_${taken.size}`;
    taken.add(toolCallId);
    return { ...part, toolCallId };
  });
}

export function keep(result: Generated): unknown {
  const { structuredOutputText, finishReason, usage, providerMetadata } = result;
  const { id, modelId, timestamp } = result.response ?? {};
  const content = result.content.map((part) => {
    if (part.type !== "file" && part.type !== "reasoning-file") return part;
    if (part.data.type !== "data" || typeof part.data.data === "string") return part;
    const data = Buffer.from(part.data.data).toString("base64");
    return { ...part, data: { type: "data", data } };
  });
  const response = { id, modelId, timestamp };
  const kept = { content, structuredOutputText, finishReason, usage, providerMetadata, response };
  return JSON.parse(JSON.stringify(kept));
}

export function restore(kept: unknown): Generated {
  const result = kept as Generated;
  for (const part of result.content) {
    if (part.type !== "file" && part.type !== "reasoning-file") continue;
    if (part.data.type === "url") part.data.url = new URL(part.data.url);
  }
  if (result.response?.timestamp) result.response.timestamp = new Date(result.response.timestamp);
  return { ...result, warnings: [] };
}
