// What the console shows of a session: its prompts, and its responses' text and usage.
import type { SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import type { Block, NewEvent } from "oncelog";

interface Message {
  id?: string;
  model?: string;
  content?: string | ({ type?: string; text?: unknown; tool_use_id?: string } | null)[];
  stop_reason?: string | null;
  usage?: Record<string, unknown>;
}

const USAGE = {
  input: "input_tokens",
  output: "output_tokens",
  cache_read: "cache_read_input_tokens",
  cache_write: "cache_creation_input_tokens",
};
const STOPS: Record<string, string> = {
  max_tokens: "length",
  pause_turn: "pause",
  refusal: "refusal",
};

function blocksOf(entry: SessionStoreEntry): Exclude<Message["content"], string | undefined> {
  const content = (entry.message as Message | undefined)?.content;
  if (typeof content === "string") return [{ type: "text", text: content }];
  return Array.isArray(content) ? content : [];
}

function textOf(entry: SessionStoreEntry): Block[] {
  return blocksOf(entry).flatMap((block) =>
    block?.type === "text" && typeof block.text === "string"
      ? [{ type: "text" as const, text: block.text }]
      : [],
  );
}

/** The ids of the tool uses that this entry answers. */
export function answeredBy(entry: SessionStoreEntry): string[] {
  return blocksOf(entry).flatMap((block) =>
    block?.type === "tool_result" && block.tool_use_id ? [block.tool_use_id] : [],
  );
}

export class Conversation {
  // A response comes as one entry for each block, and each repeats the usage so far.
  #parts: SessionStoreEntry[] = [];
  #response: string | undefined;
  #counted: Record<string, number> = {};

  /** The events that are complete once this entry of the main transcript is there. */
  add(entry: SessionStoreEntry): NewEvent[] {
    if (entry.uuid === undefined || !entry.message) return [];
    if (entry.type === "assistant") {
      const { id = entry.uuid } = entry.message as Message;
      const events = id === this.#response ? [] : this.endTurn();
      if (id !== this.#response) [this.#response, this.#counted] = [id, {}];
      this.#parts.push(entry);
      return events;
    }
    if (entry.type !== "user") return [];
    const events = this.endTurn();
    const content = textOf(entry);
    if (content.length > 0 && entry.isMeta !== true) {
      events.push({ id: `message:${entry.uuid}`, type: "user.message", data: { content } });
    }
    return events;
  }

  endTurn(): NewEvent[] {
    const parts = this.#parts.splice(0);
    const last = parts.at(-1);
    if (!last) return [];
    const { model, stop_reason, usage: total } = last.message as Message;
    const usage: Record<string, number> = {};
    for (const [ours, theirs] of Object.entries(USAGE)) {
      const counted = this.#counted[ours] ?? 0;
      this.#counted[ours] = Math.max(Number(total?.[theirs]) || 0, counted);
      usage[ours] = this.#counted[ours] - counted;
    }
    // The SDK's own notice is free, and so is a piece of a response that is counted already.
    const any = (counts: object): boolean => Object.values(counts).some(Boolean);
    const free = !any(usage) && (model === "<synthetic>" || any(this.#counted));
    const usesTools = parts.flatMap(blocksOf).some((block) => block?.type === "tool_use");
    const stop = STOPS[stop_reason ?? ""] ?? (usesTools ? "tools" : "end");
    const content = parts.flatMap(textOf);
    const id = `turn:${last.uuid}`;
    const output = { id: `${id}:output`, type: "model.output", data: { content } };
    return [
      { id, type: "model.request", data: { model } },
      ...(content.length > 0 ? [output] : []),
      { id: `${id}:done`, type: "model.done", data: { stop, usage, ...(free && { cost_usd: 0 }) } },
    ];
  }
}
