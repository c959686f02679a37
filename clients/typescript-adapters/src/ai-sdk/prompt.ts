// Tells whether a request is the one that a recorded response answered.
import { createHash } from "node:crypto";

import type { Params, Prompt } from "./types.js";

/** Hashes of what decides an answer. The model, its settings and the list of tools may change. */
export type Digest = Record<"instructions" | "messages" | "output", string>;

// A database may give a history back with its keys in another order, and its bytes as base64.
function canonical(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key];
  if (given instanceof Uint8Array) return Buffer.from(given).toString("base64");
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function hashOf(value: unknown): string {
  const text = JSON.stringify([value], canonical);
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

export function systemOf(prompt: Prompt): string {
  return prompt.flatMap((each) => (each.role === "system" ? [each.content] : [])).join("\n\n");
}

export function digestOf({ prompt, responseFormat }: Params): Digest {
  const messages = prompt
    .filter((message) => message.role !== "system")
    .map(({ role, content }) => [
      role,
      content.map((part) => ({ ...part, providerOptions: undefined })),
    ]);
  return {
    instructions: hashOf(systemOf(prompt)),
    messages: hashOf(messages),
    output: hashOf(responseFormat?.type === "json" ? responseFormat : null),
  };
}
