// What the console shows of a session: its prompts, its responses, and all their usage.
import type { SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import type { NewEvent } from "oncelog";

import { isNotice, type Message, textsOf, toolUsesOf } from "./entries.js";

type Counts = Record<string, number>;

const STOPS: Record<string, string> = {
  max_tokens: "length",
  pause_turn: "pause",
  refusal: "refusal",
};

const messageOf = (entry: SessionStoreEntry): Message => entry.message as Message;
const responseOf = (entry: SessionStoreEntry): string | undefined =>
  messageOf(entry).id ?? entry.uuid;
const any = (counts: Counts): boolean => Object.values(counts).some(Boolean);

function countsOf({ usage }: Message): Record<string, number | undefined> {
  return {
    input: usage?.input_tokens,
    output: usage?.output_tokens,
    cache_read: usage?.cache_read_input_tokens,
    cache_write: usage?.cache_creation_input_tokens,
    cache_write_1h: usage?.cache_creation?.ephemeral_1h_input_tokens,
    web_searches: usage?.server_tool_use?.web_search_requests,
  };
}

export class Conversation {
  // A response comes as one entry for each block, and each repeats the usage so far.
  readonly #parts: SessionStoreEntry[] = [];
  readonly #counted = new Map<string | undefined, Counts>();

  /** The batches of events that these entries complete. Of a sub-agent, only the usage counts. */
  *add(entries: SessionStoreEntry[], main: boolean): Generator<NewEvent[]> {
    for (const entry of entries) {
      if (entry.uuid !== undefined && entry.message)
        yield main ? this.#add(entry) : this.#spend(entry);
    }
    const last = this.#parts.at(-1);
    if (main && last && messageOf(last).stop_reason) yield this.endTurn();
  }

  endTurn(): NewEvent[] {
    const parts = this.#parts.splice(0);
    const last = parts.at(-1);
    if (!last) return [];
    const { model, stop_reason } = messageOf(last);
    const isCounted = any(this.#counted.get(responseOf(last)) ?? {});
    const usage = this.#count(last);
    // The SDK's own notice is free, and so is a piece of a response that is counted already.
    const free = !any(usage) && (model === "<synthetic>" || isCounted);
    const stop =
      STOPS[stop_reason ?? ""] ?? (parts.flatMap(toolUsesOf).length > 0 ? "tools" : "end");
    const content = parts.flatMap(textsOf);
    const id = `turn:${last.uuid}`;
    const output = { id: `${id}:output`, type: "model.output", data: { content } };
    return [
      { id, type: "model.request", data: { model } },
      ...(content.length > 0 ? [output] : []),
      { id: `${id}:done`, type: "model.done", data: { stop, usage, ...(free && { cost_usd: 0 }) } },
    ];
  }

  #add(entry: SessionStoreEntry): NewEvent[] {
    if (entry.type === "assistant") {
      const [first] = this.#parts;
      const events = first && responseOf(first) === responseOf(entry) ? [] : this.endTurn();
      this.#parts.push(entry);
      return events;
    }
    if (entry.type !== "user") return [];
    const events = this.endTurn();
    const content = textsOf(entry);
    if (content.length > 0 && entry.isMeta !== true) {
      const data = { content, author: isNotice(entry) ? "claude-code" : undefined };
      events.push({ id: `message:${entry.uuid}`, type: "user.message", data });
    }
    return events;
  }

  #spend(entry: SessionStoreEntry): NewEvent[] {
    if (entry.type !== "assistant") return [];
    const data = { model: messageOf(entry).model, usage: this.#count(entry), for: "sub-agent" };
    return any(data.usage) ? [{ id: `usage:${entry.uuid}`, type: "model.usage", data }] : [];
  }

  // What this entry adds to its response's usage.
  #count(entry: SessionStoreEntry): Counts {
    const counted = this.#counted.get(responseOf(entry)) ?? {};
    this.#counted.set(responseOf(entry), counted);
    const added: Counts = {};
    for (const [name, total] of Object.entries(countsOf(messageOf(entry)))) {
      const before = counted[name] ?? 0;
      counted[name] = Math.max(Number(total) || 0, before);
      added[name] = counted[name] - before;
    }
    return added;
  }
}
